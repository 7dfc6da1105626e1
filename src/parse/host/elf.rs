use std::io;

use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Endianness, ReadRef, elf};

use super::dynamic::{self, DynamicSegment, MAX_TABLE_BYTES};
use super::tables::Tables;
use crate::bytes::invalid;
use crate::fields::c_string;
use crate::inventory::{Host, HostFormat, HostKind};

const SHT_LLVM_OFFLOADING: u32 = 0x6FFF_4C0B;

const MAX_SECTION_NAME_BYTES: usize = 256;

pub(in crate::parse) fn read<'a, Elf: FileHeader<Endian = Endianness>>(
    data: impl ReadRef<'a>,
) -> io::Result<Host> {
    let header = Elf::parse(data).map_err(invalid)?;
    let endian = header.endian().map_err(invalid)?;
    let segments = header.program_headers(endian, data).map_err(invalid)?;
    let mut has_interpreter = false;
    let mut dynamic_address = None;
    let mut stack_flags = None;
    // Backwards, so that the first of each type counts.
    for segment in segments.iter().rev() {
        match segment.p_type(endian) {
            elf::PT_INTERP => has_interpreter = true,
            elf::PT_DYNAMIC => dynamic_address = Some(segment.p_vaddr(endian).into()),
            elf::PT_GNU_STACK => stack_flags = Some(segment.p_flags(endian)),
            _ => {}
        }
    }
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
        for segment in segments {
            let (offset, size) = segment.file_range(endian);
            if size > 0 && offset.saturating_add(size) > length {
                return Err(invalid("a segment runs past the end of the file"));
            }
        }
    } else {
        note_sections(&mut host, header, sections, data, endian)?;
    }
    let mut symbols = None;
    let mut dynamic_symbols = None;
    let mut has_dynamic_section = false;
    let mut is_dynamic_dropped = false;
    for section in sections.iter().rev() {
        match section.sh_type(endian) {
            elf::SHT_SYMTAB => symbols = Some(section),
            elf::SHT_DYNSYM => {
                dynamic_symbols =
                    Some(section.sh_size(endian).into() / size_of::<Elf::Sym>() as u64)
            }
            elf::SHT_DYNAMIC => has_dynamic_section = true,
            elf::SHT_NOBITS => {
                is_dynamic_dropped |= Some(section.sh_addr(endian).into()) == dynamic_address
            }
            _ => {}
        }
    }
    if kind == HostKind::Object {
        let Some(symbols) = symbols else { return Ok(host) };
        let strings = sections.get(symbols.sh_link(endian) as usize);
        return Ok(host.with(object_tables::<Elf>(symbols, strings, data, endian)?));
    }
    // A debug-only file keeps the segments of its original, and not their bytes.
    let is_debug_only = !has_dynamic_section && is_dynamic_dropped;
    let segments = if is_debug_only { &[] } else { segments };
    let Some(segment) = DynamicSegment::<Elf, _>::find(segments, data, endian)? else {
        return Ok(host);
    };
    if segment.is_program() {
        host.kind = HostKind::Executable;
    }
    let mut tables = segment.read(dynamic_symbols, machine != "other")?;
    tables.dynamic.wants_executable_stack = match stack_flags {
        Some(flags) => flags.contains(elf::PF_X),
        // On x86-64, a file that does not say is taken to want one.
        None => machine == "x86_64",
    };
    Ok(host.with(tables))
}

fn note_sections<'a, Elf: FileHeader<Endian = Endianness>>(
    host: &mut Host,
    header: &Elf,
    sections: &[Elf::SectionHeader],
    data: impl ReadRef<'a>,
    endian: Endianness,
) -> io::Result<()> {
    let names = section_names(header, sections, data, endian);
    let names = names.ok_or_else(|| invalid("the section names cannot be read"))?;
    for section in sections {
        let name = match section.sh_type(endian).0 {
            SHT_LLVM_OFFLOADING => Some(super::OFFLOADING.as_bytes()),
            _ => c_string(names, section.sh_name(endian) as usize, MAX_SECTION_NAME_BYTES),
        };
        if let Some(name) = name {
            let offset = section.file_range(endian).map(|(offset, _)| offset);
            host.note_section(name, offset, section.sh_size(endian).into());
        }
    }
    Ok(())
}

/// `None` unless the table is whole, since a damaged one could hide a section with device code.
fn section_names<'a, Elf: FileHeader<Endian = Endianness>>(
    header: &Elf,
    sections: &[Elf::SectionHeader],
    data: impl ReadRef<'a>,
    endian: Endianness,
) -> Option<&'a [u8]> {
    let table = sections.get(header.shstrndx(endian, data).ok()? as usize)?;
    if table.sh_size(endian).into() > MAX_TABLE_BYTES {
        return None;
    }
    let names = table.data(endian, data).ok()?;
    let own_name = c_string(names, table.sh_name(endian) as usize, MAX_SECTION_NAME_BYTES)?;
    let is_whole = sections.iter().all(|section| (section.sh_name(endian) as usize) < names.len());
    (is_whole && names.starts_with(b"\0") && own_name.ends_with(b"strtab")).then_some(names)
}

fn object_tables<'a, Elf: FileHeader<Endian = Endianness>>(
    symbols: &Elf::SectionHeader,
    strings: Option<&Elf::SectionHeader>,
    data: impl ReadRef<'a>,
    endian: Endianness,
) -> io::Result<Tables> {
    let unreadable = || dynamic::unreadable("symbols");
    let strings = strings.ok_or_else(unreadable)?;
    for table in [symbols, strings] {
        dynamic::check_size(table.sh_size(endian).into(), "symbols")?;
    }
    let symbols: &[Elf::Sym] = symbols.data_as_array(endian, data).map_err(|_| unreadable())?;
    let strings = strings.data(endian, data).map_err(|_| unreadable())?;
    let mut tables = Tables::new(strings.len() as u64);
    for symbol in symbols.iter().filter(|symbol| !symbol.is_local()) {
        let name = dynamic::name(strings, symbol.st_name(endian))?;
        tables.add_of_object(name, !symbol.is_undefined(endian), symbol.is_weak())?;
    }
    Ok(tables)
}
