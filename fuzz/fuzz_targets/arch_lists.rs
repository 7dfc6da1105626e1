//! Lists of architectures and GPUs, and driver versions.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| cudagate::fuzzing::arch_list(text));
