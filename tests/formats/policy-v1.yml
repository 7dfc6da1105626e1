# Every key of version 1. Never edit this file: policies like it must keep their meaning.
version: 1
artifacts: ["dist/*.so"]
exclude: ["libidentity.so", "same-name.so"]
archs: "7.5 8.0 9.0"
allowed-archs: [75, 80, 90, 120]
require-ptx: true
gpus: [T4, A100, L4, sm_90]
coverage: kernel
jit: false
driver: r620
limits: {registers: 128, local: 0, shared: 48KB, spill-instructions: 0, code: 1MB}
block-size: 256
min-occupancy: 25%
require-kernels: ["ops::removed", "sample::axpy<*>"]
size: {artifact: 400MB, device-code: 300MiB}
baseline: snapshot-v1.lock
growth: {registers: 8, local: 0, shared: 0, size: 5%}
sources: ["src/**"]
lint: true
rules: {debug-build: warning, driver-raised: off, unused-override: error}
overrides:
  - files: "linked.so"
    required-from: sm_80
    reason: needs Ampere
    until: 2027-06-30
  - kernels: ["row_mode"]
    sm: ">=90"
    limits: {local: none}
