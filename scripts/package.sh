#!/usr/bin/env bash
# Usage: scripts/package.sh TARGET
# Builds one target's release binary and wheel into dist/. Needs maturin, and musl-gcc for Linux.
set -euo pipefail

target=$1
suffix=
options=(--release --target "$target" --out dist)
case $target in
*-linux-musl)
    export TARGET_CC=musl-gcc
    # A static binary needs no C library, so one wheel serves both kinds of Linux.
    options+=(--compatibility manylinux2014 musllinux_1_1)
    ;;
*-windows-msvc)
    suffix=.exe
    # So that it runs without the Visual C++ runtime installed.
    export RUSTFLAGS='-C target-feature=+crt-static'
    ;;
esac

maturin build "${options[@]}"
cp "target/$target/release/cudagate$suffix" "dist/cudagate-$target$suffix"
