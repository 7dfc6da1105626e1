name: cudagate
description: Stop a broken CUDA build before it ships. Checks architectures, PTX, registers and stack without a toolkit or a GPU.
branding:
  icon: cpu
  color: green

inputs:
  policy:
    description: The policy file. By default cudagate.yml, cudagate.yaml or .github/cudagate.yml.
  paths:
    description: Files, folders or globs to check, one per line. They replace the policy's `artifacts`.
  archs:
    description: Architectures that every kernel must be built for, such as "7.5 8.0 9.0+PTX".
  gpus:
    description: GPUs that every kernel must load on, such as "T4,A100,H100".
  require-ptx:
    description: If true, every kernel needs PTX for future GPUs. If false, no PTX is required.
  driver:
    description: The oldest driver that must load the code, such as "535".
  cuda:
    description: The oldest CUDA runtime that the artifacts must run with, such as "12.1".
  max-registers:
    description: The most registers per thread that a kernel may use.
  max-local:
    description: The most local memory per thread that a kernel may use, such as "0" or "1KB".
  baseline:
    description: "A snapshot or an earlier artifact to compare with. With auto, a push saves its snapshot and a pull request compares with its base commit's, which needs `actions: read`."
  key:
    description: Names this use of the Action, for its snapshots and its part of the comment. By default the workflow file, the job and the matrix values.
  comment:
    description: "Whether a pull request gets a comment on what changed, which needs `pull-requests: write`. With auto, only under `baseline: auto`."
    default: auto
  token:
    description: The token that reads snapshots and writes the comment.
    default: ${{ github.token }}
  with:
    description: Wheels, folders or images that supply libraries and are not judged, one per line.
  deny-warnings:
    description: If true, warnings fail the gate too.
  jobs:
    description: The number of threads. By default one per core.
  working-directory:
    description: The folder that the policy, paths and baseline are relative to.
    default: .
  upload-sarif:
    description: "Whether findings go to code scanning, which needs `security-events: write`. With auto, a refused upload is a warning. With true, it fails the step."
    default: auto
  sarif-category:
    description: The code scanning category. By default each use in each job has its own.
  binary:
    description: A cudagate to run instead of installing one, as a command on PATH or a path from the workspace.

outputs:
  verdict:
    description: pass, fail, or error when the gate could not judge.
    value: ${{ steps.check.outputs.verdict }}
  errors:
    description: The number of findings at level error.
    value: ${{ steps.check.outputs.errors }}
  warnings:
    description: The number of findings at level warning.
    value: ${{ steps.check.outputs.warnings }}
  sarif-file:
    description: The path of the SARIF report. Empty when nothing was judged.
    value: ${{ steps.check.outputs.sarif-file }}
  json-file:
    description: The path of the JSON report. Empty when none was written.
    value: ${{ steps.check.outputs.json-file }}
  snapshot-file:
    description: "The path of this build's snapshot, under `baseline: auto`. Empty when the gate could not judge."
    value: ${{ steps.check.outputs.snapshot-file }}

runs:
  using: composite
  steps:
    - name: Find cudagate
      id: locate
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/locate.sh"
      env:
        INPUT_BINARY: ${{ inputs.binary }}

    - name: Download cudagate
      id: download
      if: steps.locate.outputs.url != ''
      uses: actions/github-script@ed597411d8f924073f98dfc5c65a23a2325f34cd # v8.0.0
      with:
        script: require(`${process.env.SCRIPTS}/start.js`)("download.js")
      env:
        SCRIPTS: ${{ steps.locate.outputs.scripts }}
        URL: ${{ steps.locate.outputs.url }}
        SHA256: ${{ steps.locate.outputs.sha256 }}
        BINARY: ${{ steps.locate.outputs.binary }}

    - name: Restore an earlier build
      id: cache
      if: steps.locate.outputs.cache-key != '' && steps.download.outputs.installed != 'true'
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.locate.outputs.binary }}
        key: ${{ steps.locate.outputs.cache-key }}

    - name: Build cudagate
      id: build
      if: steps.cache.outcome == 'success' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/build.sh"
      env:
        BINARY: ${{ steps.locate.outputs.binary }}

    # Saved here, because the post step of actions/cache is skipped whenever the gate fails.
    - name: Save the build
      if: steps.build.outcome == 'success'
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.locate.outputs.binary }}
        key: ${{ steps.locate.outputs.cache-key }}

    - name: Find the baseline
      id: base
      if: inputs.baseline == 'auto'
      uses: actions/github-script@ed597411d8f924073f98dfc5c65a23a2325f34cd # v8.0.0
      with:
        script: require(`${process.env.SCRIPTS}/start.js`)("baseline.js")
      env:
        SCRIPTS: ${{ steps.locate.outputs.scripts }}
        TOKEN: ${{ inputs.token }}
        KEY: ${{ inputs.key }}
        MATRIX: ${{ toJSON(matrix) }}
        USE: ${{ steps.locate.outputs.use }}
        REPORTS: ${{ steps.locate.outputs.reports }}
        WORKING_DIRECTORY: ${{ inputs.working-directory }}

    # If it fails, the next step says so, with the verdict `error`.
    - name: Download the baseline
      if: steps.base.outputs.artifact != ''
      continue-on-error: true
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        artifact-ids: ${{ steps.base.outputs.artifact }}
        run-id: ${{ steps.base.outputs.run }}
        github-token: ${{ inputs.token }}
        path: ${{ steps.locate.outputs.reports }}/base
        merge-multiple: true

    - name: Check
      id: check
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/check.sh"
      env:
        BINARY: ${{ steps.locate.outputs.binary }}
        REPORTS: ${{ steps.locate.outputs.reports }}
        USE: ${{ steps.locate.outputs.use }}
        BUILT: ${{ steps.base.outputs.built }}
        BASE_ARTIFACT: ${{ steps.base.outputs.artifact }}
        BASE_ABOUT: ${{ steps.base.outputs.about }}
        BASE_FLAG: ${{ steps.base.outputs.flag }}
        BASE_FAILURE: ${{ steps.base.outputs.failure }}
        MATRIX_INDEX: ${{ strategy.job-index }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_ARCHS: ${{ inputs.archs }}
        INPUT_GPUS: ${{ inputs.gpus }}
        INPUT_REQUIRE_PTX: ${{ inputs.require-ptx }}
        INPUT_DRIVER: ${{ inputs.driver }}
        INPUT_CUDA: ${{ inputs.cuda }}
        INPUT_MAX_REGISTERS: ${{ inputs.max-registers }}
        INPUT_MAX_LOCAL: ${{ inputs.max-local }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_WITH: ${{ inputs.with }}
        INPUT_DENY_WARNINGS: ${{ inputs.deny-warnings }}
        INPUT_JOBS: ${{ inputs.jobs }}
        INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        INPUT_UPLOAD_SARIF: ${{ inputs.upload-sarif }}
        INPUT_SARIF_CATEGORY: ${{ inputs.sarif-category }}

    # Also when the gate fails, so that a regression on the branch is red once and not for ever.
    - name: Save the snapshot
      id: save
      if: ${{ !cancelled() && steps.base.outputs.saves == 'true' && steps.check.outputs.snapshot-file != '' }}
      continue-on-error: true
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ steps.base.outputs.name }}
        path: ${{ steps.check.outputs.snapshot-file }}

    - name: Explain a snapshot that was not saved
      if: ${{ !cancelled() && steps.save.outcome == 'failure' }}
      shell: bash
      run: echo "::warning title=cudagate::$WARNING"
      env:
        WARNING: >-
          The snapshot was not saved, so pull requests will compare with an older one. If two calls of one workflow
          have the same job and matrix, give each its own `key`. Otherwise look at the storage quota.

    - name: Comment
      if: ${{ !cancelled() && steps.check.outputs.comment != '' }}
      continue-on-error: true
      uses: actions/github-script@ed597411d8f924073f98dfc5c65a23a2325f34cd # v8.0.0
      with:
        script: require(`${process.env.SCRIPTS}/start.js`)("comment.js")
      env:
        SCRIPTS: ${{ steps.locate.outputs.scripts }}
        TOKEN: ${{ inputs.token }}
        KEY: ${{ inputs.key }}
        MATRIX: ${{ toJSON(matrix) }}
        USE: ${{ steps.locate.outputs.use }}
        REPORT: ${{ steps.check.outputs.comment }}
        VERDICT: ${{ steps.check.outputs.verdict }}
        ABOUT: ${{ steps.base.outputs.about }}

    - name: Prepare the upload
      id: prepare
      if: ${{ !cancelled() && steps.check.outputs.upload != '' }}
      uses: actions/github-script@ed597411d8f924073f98dfc5c65a23a2325f34cd # v8.0.0
      with:
        script: require(`${process.env.SCRIPTS}/upload.js`)(core, process.env)
      env:
        SCRIPTS: ${{ steps.locate.outputs.scripts }}
        SARIF: ${{ steps.check.outputs.sarif-file }}
        CATEGORY: ${{ steps.check.outputs.category }}
        CHECKOUT: ${{ steps.check.outputs.checkout }}

    - name: Upload SARIF
      id: upload
      if: ${{ !cancelled() && steps.prepare.outcome == 'success' }}
      continue-on-error: ${{ steps.check.outputs.upload == 'auto' }}
      uses: github/codeql-action/upload-sarif@5595ccaf912efad79be6eef63a5619ff05969be3 # v4.37.6
      with:
        sarif_file: ${{ steps.prepare.outputs.file }}
        category: ${{ steps.prepare.outputs.category }}
        checkout_path: ${{ steps.prepare.outputs.checkout }}

    - name: Explain a refused upload
      if: ${{ !cancelled() && steps.upload.outcome == 'failure' }}
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/refused.sh"
      env:
        IS_PRIVATE: ${{ github.event.repository.private }}
