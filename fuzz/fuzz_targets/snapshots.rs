//! Snapshots, as they come and with the checksum that lets them past it.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    cudagate::fuzzing::snapshot(bytes);
    let text = String::from_utf8_lossy(bytes);
    let is_fact =
        |line: &&str| !(line.is_empty() || line.starts_with('#') || line.starts_with("end "));
    let facts: String =
        text.lines().map(str::trim).filter(is_fact).flat_map(|line| [line, "\n"]).collect();
    let sealed = format!("{facts}end {:08x}\n", crc32fast::hash(facts.as_bytes()));
    cudagate::fuzzing::snapshot(sealed.as_bytes());
});
