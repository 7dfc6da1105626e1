# A Python wheel, checked just before it is uploaded.
artifacts: "dist/*.whl"

# Libraries that auditwheel or delvewheel copied in are not yours to fix.
exclude: "*.libs/**"

# The same as TORCH_CUDA_ARCH_LIST.
archs: "7.5 8.0 9.0 12.0+PTX"

# Any other cubin is nvcc's default leaking into one file.
allowed-archs: [75, 80, 90, 120]

# PyPI's default limit on a file.
size: {artifact: 100MB}
