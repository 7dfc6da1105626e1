# The least that is worth a gate. Debug builds and builds with no device code always fail.
artifacts: build

# The list that you give nvcc, CMake or TORCH_CUDA_ARCH_LIST.
archs: "8.0 9.0"

# Without PTX, nothing loads on the next generation of GPUs.
require-ptx: true
