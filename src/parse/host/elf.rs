use std::io;

use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Endianness, ReadCache, ReadRef, elf};

use super::signs::MAX_SIGN_BYTES;
use crate::inventory::{Host, HostFormat, HostKind};
use crate::parse::bytes::{Cursor, c_string, invalid};

type Cache<'a, 'b> = &'a ReadCache<Cursor<'b>>;

/// A table that is larger is left unread: it gives only signs of CUDA use, never device code.
const MAX_TABLE_BYTES: u64 = 128 << 20;

const SHT_LLVM_OFFLOADING: u32 = 0x6FFF_4C0B;

pub(super) fn read<Elf: FileHeader<Endian = Endianness>>(data: Cache) -> io::Result<Host> {
    let header = Elf::parse(data).map_err(invalid)?;
    let endian = header.endian().map_err(invalid)?;
    let segments = header.program_headers(endian, data).map_err(invalid)?;
    let has_interpreter = segments.iter().any(|segment| segment.p_type(endian) == elf::PT_INTERP);
    let kind = match header.e_type(endian) {
        elf::ET_REL => HostKind::Object,
        elf::ET_DYN if !has_interpreter => HostKind::Library,
        _ => HostKind::Executable,
    };
    let machine = match header.e_machine(endian) {
        elf::EM_X86_64 => "x86_64",
        elf::EM_AARCH64 => "aarch64",
        elf::EM_PPC64 => "ppc64",
        _ => "other",
    };
    let mut host = Host::new(HostFormat::Elf, kind, machine);

    let sections = header.section_headers(endian, data).map_err(invalid)?;
    if sections.is_empty() {
        let is_stripped = header.e_shnum(endian) == 0 && header.e_shoff(endian).into() == 0;
        if !is_stripped || segments.is_empty() {
            return Err(invalid("the section table is missing"));
        }
        let length = data.len().unwrap_or(0);
        let mut ranges = segments.iter().map(|segment| segment.file_range(endian));
        if ranges.any(|(offset, size)| size > 0 && offset.saturating_add(size) > length) {
            return Err(invalid("a segment runs past the end of the file"));
        }
        return Ok(host);
    }
    let table = |index: u32| {
        let section = sections.get(index as usize)?;
        let fits = section.sh_size(endian).into() <= MAX_TABLE_BYTES;
        fits.then(|| section.data(endian, data).ok()).flatten()
    };
    let names = header.shstrndx(endian, data).ok().and_then(|index| {
        let names = table(index)?;
        let name_at = |section: &Elf::SectionHeader| section.sh_name(endian) as usize;
        let own_name = c_string(names, name_at(sections.get(index as usize)?), MAX_SIGN_BYTES)?;
        let is_whole = sections.iter().all(|section| name_at(section) < names.len());
        (is_whole && names.starts_with(b"\0") && own_name.ends_with(b"strtab")).then_some(names)
    });
    let names = names.ok_or_else(|| invalid("the section names cannot be read"))?;
    for section in sections {
        let name = match section.sh_type(endian).0 {
            SHT_LLVM_OFFLOADING => Some(&b".llvm.offloading"[..]),
            _ => c_string(names, section.sh_name(endian) as usize, MAX_SIGN_BYTES),
        };
        if let Some(name) = name {
            let offset = section.file_range(endian).map(|(offset, _)| offset);
            host.note_section(name, offset, section.sh_size(endian).into());
        }
    }

    let with_strings = |wanted| {
        let index = sections.iter().position(|section| section.sh_type(endian) == wanted)?;
        Some((table(u32::try_from(index).ok()?)?, table(sections[index].sh_link(endian))?))
    };
    let symbol_table = if kind == HostKind::Object { elf::SHT_SYMTAB } else { elf::SHT_DYNSYM };
    if let Some((symbols, strings)) = with_strings(symbol_table) {
        for symbol in object::slice_from_all_bytes::<Elf::Sym>(symbols).unwrap_or_default() {
            if let Some(name) = c_string(strings, symbol.st_name(endian) as usize, MAX_SIGN_BYTES) {
                host.note_symbol(name, symbol.is_undefined(endian));
            }
        }
    }
    if let Some((entries, strings)) = with_strings(elf::SHT_DYNAMIC) {
        let entries = object::slice_from_all_bytes::<Elf::Dyn>(entries).unwrap_or_default();
        for entry in entries.iter().filter(|entry| entry.tag(endian) == elf::DT_NEEDED) {
            if let Some(name) = c_string(strings, entry.val(endian) as usize, MAX_SIGN_BYTES) {
                host.note_library(name);
            }
        }
    }
    Ok(host)
}
