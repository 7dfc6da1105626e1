//! Line tables, put in place of the one in a real `-lineinfo` cubin.
#![no_main]

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};

const FATBIN: &[u8] = include_bytes!("../../tests/fixtures/bin/lines/lineinfo-13.5.fatbin");

libfuzzer_sys::fuzz_target!(|table: &[u8]| {
    let start = FATBIN.windows(4).position(|bytes| bytes == b"\x7fELF").unwrap();
    let mut cubin = FATBIN[start..].to_vec();
    let elf = ElfFile64::<LittleEndian>::parse(&cubin[..]).unwrap();
    let index = elf.section_by_name(".debug_line").unwrap().index().0;
    let header = elf.elf_header().e_shoff.get(LittleEndian) as usize + 64 * index;
    let offset_and_size = [cubin.len(), table.len()].map(|field| (field as u64).to_le_bytes());
    cubin[header + 24..header + 40].copy_from_slice(offset_and_size.as_flattened());
    cubin.extend(table);
    cudagate::fuzzing::file(&cubin);
});
