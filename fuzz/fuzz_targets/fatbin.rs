//! Host binaries, fatbins, and AMD's bundles and code objects.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| cudagate::fuzzing::file(bytes));
