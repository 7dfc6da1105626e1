name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  all-checks:
    name: All checks
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      # Warnings are denied, and each new clippy brings more.
      RUSTUP_TOOLCHAIN: 1.95.0
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@6323deb102c322ba6fcbdcafc7e3dddab59af2b6 # v2.9.2
      - run: bash .ci/run
        env:
          CI_CONDA: conda

  test:
    name: Test on ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: Swatinem/rust-cache@6323deb102c322ba6fcbdcafc7e3dddab59af2b6 # v2.9.2
      - run: bash .ci/run tests

  minimum-rust:
    name: Minimum Rust version
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install the version that Cargo.toml states
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal
          rustup default "$version"
      - uses: Swatinem/rust-cache@6323deb102c322ba6fcbdcafc7e3dddab59af2b6 # v2.9.2
      - run: bash .ci/run tests

  action:
    name: Action on ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    permissions:
      contents: read
      security-events: write # to upload the passing run's SARIF
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Pass a complete library
        uses: ./
        with:
          paths: tests/fixtures/bin/coverage/complete.so
          archs: 7.5 8.0 9.0+PTX
      - name: Fail one that dropped sm_75
        id: dropped
        continue-on-error: true
        uses: ./
        with:
          working-directory: tests/fixtures/bin
          paths: coverage/dropped-sm75.so
          archs: 7.5 8.0 9.0+PTX
          upload-sarif: false
      - name: See that it failed
        run: test "$RESULT" = "failure fail 1"
        env:
          RESULT: ${{ steps.dropped.outcome }} ${{ steps.dropped.outputs.verdict }} ${{ steps.dropped.outputs.errors }}
