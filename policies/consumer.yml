# GeForce cards, from the RTX 20 series on. PTX may stand in for a missing cubin.
artifacts: build
gpus: [RTX 2080, RTX 3090, RTX 4090, RTX 5090]
require-ptx: true

# The oldest driver that you ask users to have. CUDA 13 needs 580; CUDA 12 needs 525.
driver: 580
