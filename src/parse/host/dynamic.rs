//! An ELF file's dynamic tables, found as the loader finds them.
//!
//! Sections can be stripped, and patchelf moves tables. So each table is found by its address in the
//! dynamic segment: `DT_SYMTAB` gives an address, and the `PT_LOAD` segment around it gives the offset.

use std::collections::HashMap;
use std::io;

use object::read::elf::{Dyn, FileHeader, GnuHashTable, HashTable, ProgramHeader, Rela, Sym};
use object::{Endianness, Pod, ReadRef, elf};

use super::tables::{Tables, next_index};
use crate::bytes::invalid;
use crate::fault::past_limit;
use crate::inventory::dynamic::{ImportedFrom, NeededVersion};

pub(super) const MAX_TABLE_BYTES: u64 = 128 << 20;

const MAX_HASH_BYTES: u64 = 16 << 20;

/// The search for each address goes through them.
const MAX_LOADED_SEGMENTS: usize = 256;

/// A symbol with this bit is not the default of its name.
const HIDDEN_VERSION: u16 = 0x8000;

pub(super) fn unreadable(table: &str) -> io::Error {
    invalid(format!("its {table} cannot be read"))
}

pub(super) fn check_size(bytes: u64, table: &str) -> io::Result<()> {
    if bytes > MAX_TABLE_BYTES {
        let limit = format!("the table size limit of {MAX_TABLE_BYTES} bytes");
        return Err(past_limit(format!("its {table} exceed {limit}")));
    }
    Ok(())
}

pub(super) fn name(strings: &[u8], offset: impl Into<u64>) -> io::Result<&[u8]> {
    let rest = usize::try_from(offset.into()).ok().and_then(|at| strings.get(at..));
    let name = rest.and_then(|rest| rest.get(..memchr::memchr(0, rest)?));
    name.ok_or_else(|| unreadable("symbol names"))
}

pub(super) struct DynamicSegment<'a, Elf: FileHeader, R> {
    data: R,
    endian: Endianness,
    loaded: Vec<&'a Elf::ProgramHeader>,
    entries: &'a [Elf::Dyn],
}

/// What each number in the table of symbols' versions stands for.
#[derive(Default)]
struct Versions {
    needed: HashMap<u16, u16>,
    defined: HashMap<u16, u16>,
}

impl<'a, Elf: FileHeader<Endian = Endianness>, R: ReadRef<'a>> DynamicSegment<'a, Elf, R> {
    /// `None` for a static program, an object or a debug-only file.
    pub fn find(
        segments: &'a [Elf::ProgramHeader],
        data: R,
        endian: Endianness,
    ) -> io::Result<Option<Self>> {
        let of_type = |wanted| segments.iter().filter(move |it| it.p_type(endian) == wanted);
        let range = of_type(elf::PT_DYNAMIC).next().map(|segment| segment.file_range(endian));
        let Some((offset, bytes @ 1..)) = range else { return Ok(None) };
        check_size(bytes, "dynamic entries")?;
        let entries =
            data.read_slice_at::<Elf::Dyn>(offset, bytes as usize / size_of::<Elf::Dyn>());
        let entries = entries.map_err(|()| unreadable("dynamic entries"))?;
        let entries = entries.split(|it| it.tag(endian) == elf::DT_NULL).next().unwrap_or_default();
        let loaded = of_type(elf::PT_LOAD).take(MAX_LOADED_SEGMENTS).collect();
        Ok(Some(Self { data, endian, loaded, entries }))
    }

    /// Whether it is a program that names no loader.
    pub fn is_program(&self) -> bool {
        self.value(elf::DT_FLAGS_1).is_some_and(|flags| flags & elf::DF_1_PIE.0 != 0)
    }

    /// `symbol_count` is the section table's. With `has_rela`, all its relocations are of that form.
    pub fn read(&self, symbol_count: Option<u64>, has_rela: bool) -> io::Result<Tables> {
        let endian = self.endian;
        let string_bytes = self.value(elf::DT_STRSZ).unwrap_or(0);
        let strings: &[u8] =
            self.table(self.value(elf::DT_STRTAB), string_bytes, "symbol names")?;
        let mut tables = Tables::new(string_bytes);
        tables.dynamic.is_loadable = true;
        for entry in self.entries {
            let text = || name(strings, entry.val(endian));
            match entry.tag(endian) {
                elf::DT_NEEDED => drop(tables.add_needed(text()?, false)?),
                elf::DT_SONAME => tables.dynamic.soname = Some(tables.text(text()?)?),
                elf::DT_RPATH => tables.dynamic.rpath = Some(tables.text(text()?)?),
                elf::DT_RUNPATH => tables.dynamic.runpath = Some(tables.text(text()?)?),
                _ => {}
            }
        }
        let Some(count) = symbol_count.or_else(|| self.count_by_hash()) else {
            // A static program can have a dynamic segment, and no symbols.
            return if tables.dynamic.needed.is_empty() {
                Ok(tables)
            } else {
                Err(unreadable("symbols"))
            };
        };
        let symbols: &[Elf::Sym] = self.table(self.value(elf::DT_SYMTAB), count, "symbols")?;
        let numbers: &[elf::Versym<Endianness>] = match self.value(elf::DT_VERSYM) {
            None => &[],
            address => self.table(address, count, "symbol versions")?,
        };
        let mut versions = Versions::default();
        self.read_needed_versions(strings, &mut tables, &mut versions)?;
        self.read_defined_versions(strings, &mut tables, &mut versions)?;

        // Imports are kept in the order in which the loader binds them, so the first that is missing
        // is the one that its message names.
        let mut is_left =
            Vec::from_iter(symbols.iter().map(|it| it.is_undefined(endian) && !it.is_local()));
        let relocated = if has_rela { self.relocations()? } else { [&[][..]; 2] };
        let bound =
            relocated.into_iter().flatten().map(|it| (it.r_sym(endian, false) as usize, true));
        for (index, is_bound) in bound.chain((0..symbols.len()).map(|index| (index, !has_rela))) {
            if is_left.get_mut(index).is_some_and(std::mem::take) {
                let symbol = &symbols[index];
                let from = versions.needed.get(&version_of(index, numbers, endian));
                let from = from.map_or(ImportedFrom::Anywhere, |&at| ImportedFrom::Version(at));
                tables.add_import(
                    name(strings, symbol.st_name(endian))?,
                    from,
                    is_bound && !symbol.is_weak(),
                )?;
            }
        }
        for (index, symbol) in symbols.iter().enumerate() {
            if !symbol.is_undefined(endian) && !symbol.is_local() {
                let version = versions.defined.get(&version_of(index, numbers, endian)).copied();
                tables.add_export(name(strings, symbol.st_name(endian))?, version)?;
            }
        }
        Ok(tables)
    }

    fn value(&self, tag: elf::DynamicTag) -> Option<u64> {
        let entry = self.entries.iter().rfind(|entry| entry.tag(self.endian) == tag)?;
        Some(entry.val(self.endian))
    }

    /// The offset of an address, and how many bytes its segment has from there.
    fn locate(&self, address: u64) -> Option<(u64, u64)> {
        self.loaded.iter().find_map(|segment| {
            let (offset, size) = segment.file_range(self.endian);
            let into = address.checked_sub(segment.p_vaddr(self.endian).into())?;
            Some((offset.checked_add(into)?, size.checked_sub(into).filter(|&left| left > 0)?))
        })
    }

    fn table<T: Pod>(&self, address: Option<u64>, count: u64, what: &str) -> io::Result<&'a [T]> {
        if count == 0 {
            return Ok(&[]);
        }
        let (offset, _) = address.and_then(|it| self.locate(it)).ok_or_else(|| unreadable(what))?;
        let bytes = count.saturating_mul(size_of::<T>() as u64);
        if self.data.len().is_ok_and(|length| offset.saturating_add(bytes) <= length) {
            check_size(bytes, what)?;
        }
        self.data.read_slice_at(offset, count as usize).map_err(|()| unreadable(what))
    }

    fn record<T: Pod>(&self, address: u64) -> io::Result<&'a T> {
        Ok(&self.table(Some(address), 1, "symbol versions")?[0])
    }

    /// Without sections, only a hash table says how many symbols there are.
    fn count_by_hash(&self) -> Option<u64> {
        if let Some(bytes) = self.hash_table(elf::DT_HASH)
            && let Ok(hash) = HashTable::<Elf>::parse(self.endian, bytes)
        {
            return Some(hash.symbol_table_length().into());
        }
        // GNU's leaves out the undefined ones.
        let hash =
            GnuHashTable::<Elf>::parse(self.endian, self.hash_table(elf::DT_GNU_HASH)?).ok()?;
        Some(hash.symbol_table_length(self.endian).unwrap_or(hash.symbol_base()).into())
    }

    fn hash_table(&self, tag: elf::DynamicTag) -> Option<&'a [u8]> {
        let (offset, left) = self.locate(self.value(tag)?)?;
        self.data.read_bytes_at(offset, left.min(MAX_HASH_BYTES)).ok()
    }

    fn read_needed_versions(
        &self,
        strings: &[u8],
        tables: &mut Tables,
        versions: &mut Versions,
    ) -> io::Result<()> {
        let endian = self.endian;
        let mut next_library = self.value(elf::DT_VERNEED);
        while let Some(address) = next_library {
            let library: &elf::Verneed<Endianness> = self.record(address)?;
            next_library = step(address, library.vn_next.get(endian));
            let mut next = Some(address.saturating_add(library.vn_aux.get(endian).into()));
            while let Some(address) = next {
                let version: &elf::Vernaux<Endianness> = self.record(address)?;
                next = step(address, version.vna_next.get(endian));
                let index = next_index(&tables.dynamic.needed_versions, "needed versions")?;
                versions.needed.insert(version.vna_other.get(endian).0 & !HIDDEN_VERSION, index);
                let needed = NeededVersion {
                    library: tables.text(name(strings, library.vn_file.get(endian))?)?,
                    name: tables.text(name(strings, version.vna_name.get(endian))?)?,
                    is_weak: version.vna_flags.get(endian).contains(elf::VER_FLG_WEAK),
                };
                tables.dynamic.needed_versions.push(needed);
            }
        }
        Ok(())
    }

    fn read_defined_versions(
        &self,
        strings: &[u8],
        tables: &mut Tables,
        versions: &mut Versions,
    ) -> io::Result<()> {
        let endian = self.endian;
        let mut next = self.value(elf::DT_VERDEF);
        while let Some(address) = next {
            let version: &elf::Verdef<Endianness> = self.record(address)?;
            next = step(address, version.vd_next.get(endian));
            let first: &elf::Verdaux<Endianness> =
                self.record(address.saturating_add(version.vd_aux.get(endian).into()))?;
            let index = next_index(&tables.dynamic.defined_versions, "defined versions")?;
            // The first names the file, and a symbol that has it has no version.
            if !version.vd_flags.get(endian).contains(elf::VER_FLG_BASE) {
                versions.defined.insert(version.vd_ndx.get(endian).0 & !HIDDEN_VERSION, index);
            }
            let name = tables.text(name(strings, first.vda_name.get(endian))?)?;
            tables.dynamic.defined_versions.push(name);
        }
        Ok(())
    }

    /// Those of data and those of calls, without the relative ones, which come first and name no symbol.
    fn relocations(&self) -> io::Result<[&'a [Elf::Rela]; 2]> {
        let size = size_of::<Elf::Rela>() as u64;
        let relative = self.value(elf::DT_RELACOUNT).unwrap_or(0);
        let start =
            self.value(elf::DT_RELA).map(|it| it.saturating_add(relative.saturating_mul(size)));
        let of_data = (self.value(elf::DT_RELASZ).unwrap_or(0) / size).saturating_sub(relative);
        let of_calls = self.value(elf::DT_PLTRELSZ).unwrap_or(0) / size;
        Ok([
            self.table(start, of_data, "relocations")?,
            self.table(self.value(elf::DT_JMPREL), of_calls, "relocations")?,
        ])
    }
}

/// The next record of a chain, which ends at a step of 0.
fn step(address: u64, bytes: u32) -> Option<u64> {
    (bytes > 0).then(|| address.saturating_add(bytes.into()))
}

fn version_of(symbol: usize, numbers: &[elf::Versym<Endianness>], endian: Endianness) -> u16 {
    numbers.get(symbol).map_or(0, |it| it.0.get(endian).0 & !HIDDEN_VERSION)
}
