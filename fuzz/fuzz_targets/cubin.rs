//! Lone cubins. The bytes that make a file a cubin are put back after each mutation.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut cubin = bytes.to_vec();
    if cubin.len() >= 64 {
        cubin[..4].copy_from_slice(b"\x7fELF");
        cubin[0x12..0x14].copy_from_slice(&190_u16.to_le_bytes());
        cudagate::fuzzing::file(&cubin);
    }
});
