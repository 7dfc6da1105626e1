# Jetson modules, which do not load cubins as other GPUs of their generation do.
artifacts: build
gpus: [Jetson Orin, Jetson Thor]

# Whether Orin loads an sm_80 cubin depends on its driver. Insist on sm_87 or PTX.
rules: {uncertain-gpu: error}
