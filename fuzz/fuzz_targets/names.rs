//! Kernel symbols.
#![no_main]

libfuzzer_sys::fuzz_target!(|symbol: &[u8]| cudagate::fuzzing::name(symbol));
