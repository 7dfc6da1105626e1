# For kernels whose speed matters. If many already break these, add a baseline:
# `cudagate snapshot build -o cudagate.lock`, then `baseline: cudagate.lock`.
artifacts: build

limits:
  registers: 128
  local: 0 # no arrays, spills or calls on the stack
  shared: 48KB

# Each kernel must launch with this many threads, or with its own bound if that is lower.
block-size: 256
min-occupancy: 25%

# Give each exception its reason:
# overrides:
#   - kernels: "sort::*"
#     limits: {local: 1KB}
#     reason: scratch space for the merge
