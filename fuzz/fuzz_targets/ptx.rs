//! PTX text after a valid opening.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    cudagate::fuzzing::file(&[b".version 8.0\n.target sm_80", bytes].concat());
});
