//! Host binaries and fatbins.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| cudagate::fuzzing::file(bytes));
