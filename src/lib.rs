//! Reads the CUDA device code in a binary, with no toolkit and no GPU.
