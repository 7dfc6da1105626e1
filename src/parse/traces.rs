//! Tells from one pass over a stream that a host binary has no device code, and what it imports.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::LazyLock;

use object::elf::{FileHeader64, PT_DYNAMIC};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadRef};
use regex::bytes::Regex;

use super::fatbin::SIGNATURE;
use super::format::BinaryFormat;
use super::host::{elf, section_name_starts};
use crate::inventory::Host;

const CHUNK_BYTES: usize = 128 << 10;

/// How much is kept of each end. A file whose tables lie elsewhere is unpacked after all.
const START_BYTES: u64 = 24 << 20;
const END_BYTES: u64 = 12 << 20;

/// Longer than any trace, so that none is lost between two chunks.
const OVERLAP: usize = 32;

/// A container, a cubin, PTX, or the name of anything that goes with one. The registration call stands near the
/// start of a library, which ends the pass early.
static TRACES: LazyLock<Regex> = LazyLock::new(|| {
    let signature: String = SIGNATURE.iter().map(|byte| format!(r"\x{byte:02x}")).collect();
    let names = section_name_starts().chain(["__cudaRegister"]).map(regex::escape);
    let names = Vec::from_iter(names).join("|");
    let cubin = r"\x7fELF\x02\x01\x01(?:\x33\x07|\x41\x08)";
    let ptx = r"\.version\s{1,16}[0-9]{1,2}\.[0-9]";
    Regex::new(&format!("(?-u){signature}|{cubin}|{ptx}|{names}")).expect("a fixed pattern")
});

/// The parts of a file that hold its headers and the tables of its imports, as linkers and patchelf
/// lay them out.
struct Excerpts {
    size: u64,
    parts: Vec<(Range<u64>, Vec<u8>)>,
}

impl Excerpts {
    fn new(head: &[u8], size: u64) -> Self {
        let header = FileHeader64::<Endianness>::parse(head);
        let segments = header.and_then(|header| header.program_headers(Endianness::Little, head));
        let dynamic = segments
            .into_iter()
            .flatten()
            .find(|segment| segment.p_type(Endianness::Little) == PT_DYNAMIC);
        let dynamic = dynamic.map(|segment| segment.file_range(Endianness::Little));
        let dynamic =
            dynamic.map(|(offset, bytes)| offset..offset.saturating_add(bytes.min(END_BYTES)));
        let ranges =
            [0..START_BYTES, size.saturating_sub(END_BYTES)..size].into_iter().chain(dynamic);
        Self { size, parts: ranges.map(|range| (range, Vec::new())).collect() }
    }

    /// `bytes` start at `offset`, and follow those given last.
    fn take_from(&mut self, offset: u64, bytes: &[u8]) {
        for (range, kept) in &mut self.parts {
            let within = |at: u64| at.saturating_sub(offset).min(bytes.len() as u64) as usize;
            kept.extend(&bytes[within(range.start)..within(range.end)]);
        }
    }
}

impl<'a> ReadRef<'a> for &'a Excerpts {
    fn len(self) -> Result<u64, ()> {
        Ok(self.size)
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        let read = |(range, kept): &'a (Range<u64>, Vec<u8>)| {
            kept.as_slice().read_bytes_at(offset.checked_sub(range.start)?, size).ok()
        };
        self.parts.iter().find_map(read).ok_or(())
    }

    fn read_bytes_at_until(self, _range: Range<u64>, _delimiter: u8) -> Result<&'a [u8], ()> {
        Err(())
    }
}

/// `Some` only for a whole 64-bit ELF host binary of `size` bytes with no trace of device code.
pub(crate) fn host_only(stream: &mut impl Read, size: u64) -> io::Result<Option<Host>> {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    stream.take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
    if !chunk.starts_with(b"\x7fELF\x02\x01") || BinaryFormat::of(&chunk) != Some(BinaryFormat::Elf)
    {
        return Ok(None);
    }
    let mut excerpts = Excerpts::new(&chunk, size);
    let mut kept = 0;
    let mut filled = chunk.len();
    let mut offset = 0;
    chunk.resize(CHUNK_BYTES, 0);
    while !TRACES.is_match(&chunk[..filled]) {
        if filled == kept {
            return Ok(elf::read::<FileHeader64<_>>(&excerpts).ok());
        }
        excerpts.take_from(offset, &chunk[kept..filled]);
        offset += (filled - kept) as u64;
        kept = filled.min(OVERLAP);
        chunk.copy_within(filled - kept..filled, 0);
        filled = kept + stream.read(&mut chunk[kept..])?;
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST_ONLY: &[u8] = include_bytes!("../../tests/fixtures/bin/containers/host-only.so");

    fn verdict(bytes: &[u8]) -> bool {
        host_only(&mut &*bytes, bytes.len() as u64).unwrap().is_some()
    }

    #[test]
    fn a_signature_is_found_wherever_a_chunk_ends() {
        assert!(verdict(HOST_ONLY));
        assert!(!verdict(&HOST_ONLY[..HOST_ONLY.len() - 1]));
        let boundary = CHUNK_BYTES;
        for at in boundary - SIGNATURE.len()..=boundary {
            let mut bytes = HOST_ONLY.to_vec();
            bytes.resize(at, 0);
            bytes.extend(SIGNATURE);
            assert!(!verdict(&bytes), "{at}");
        }
    }

    #[test]
    fn imports_are_read_on_the_way() {
        let bytes = include_bytes!("../../tests/fixtures/bin/containers/host-imports.so");
        let host = host_only(&mut &bytes[..], bytes.len() as u64).unwrap().unwrap();
        let required = host.dynamic.required_imports().map(|import| &*import.name);
        let required = std::collections::BTreeSet::from_iter(required);
        assert_eq!(required, ["cuLaunchKernel", "cudaMalloc"].into());
        assert_eq!(host.libraries, ["libcudart.so.13"]);
    }

    #[test]
    fn every_fixture_with_device_code_leaves_a_trace() {
        let files = walkdir::WalkDir::new("tests/fixtures/bin").into_iter().map(Result::unwrap);
        let mut with_code = 0;
        for bytes in files.filter_map(|file| std::fs::read(file.path()).ok()) {
            if crate::read_bytes(&bytes).is_ok_and(|inventory| !inventory.modules.is_empty()) {
                assert!(!verdict(&bytes));
                with_code += 1;
            }
        }
        assert!(with_code > 50, "{with_code}");
    }
}
