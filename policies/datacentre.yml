# Servers, from Ampere to Blackwell.
artifacts: build
gpus: [A100, L4, L40S, H100, B200]

# Compiling PTX can delay each start by minutes, so ask for machine code.
jit: false
require-ptx: true

# The oldest driver in your fleet. CUDA 13 needs 580; CUDA 12 needs 525.
driver: 580
