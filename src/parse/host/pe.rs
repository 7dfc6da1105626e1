//! A DLL's imports and exports. Each address is looked up by itself, since delvewheel writes a
//! renamed DLL's name into a section of its own.

use std::io;

use object::pe::{
    IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT, IMAGE_DIRECTORY_ENTRY_EXPORT, IMAGE_DIRECTORY_ENTRY_IMPORT,
};
use object::read::pe::{DataDirectories, SectionTable};
use object::{LittleEndian, pe};

use super::dynamic::{check_size, unreadable};
use super::tables::Tables;
use crate::bytes::Bytes;
use crate::fields::Fields;
use crate::inventory::dynamic::ImportedFrom;

/// What Windows's loader accepts. The search for each address goes through them.
const MAX_SECTIONS: usize = 96;

/// MSVC hashes a name that is longer than 4,096 bytes. Other compilers do not.
const MAX_NAME_BYTES: usize = 1 << 20;

/// Imports by ordinal have no name to charge for.
const ORDINAL_COST: &[u8] = &[0; 16];

/// Where the fields of a directory's entry are.
struct Descriptor {
    directory: usize,
    bytes: usize,
    name: usize,
    /// The list of names, and the one that stands in where a linker left that out.
    lists: [usize; 2],
    is_delayed: bool,
}

const DESCRIPTORS: [Descriptor; 2] = [
    Descriptor {
        directory: IMAGE_DIRECTORY_ENTRY_IMPORT,
        bytes: 20,
        name: 12,
        lists: [0, 16],
        is_delayed: false,
    },
    Descriptor {
        directory: IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT,
        bytes: 32,
        name: 4,
        lists: [16, 16],
        is_delayed: true,
    },
];

pub(super) struct PeImage<'a> {
    pub bytes: Bytes<'a>,
    pub sections: SectionTable<'a>,
    pub directories: DataDirectories<'a>,
    /// Of an entry in a list of imports.
    pub pointer_bytes: usize,
}

impl PeImage<'_> {
    pub fn tables(&self) -> io::Result<Tables> {
        let mut tables = Tables::new(self.bytes.len().min(super::dynamic::MAX_TABLE_BYTES));
        tables.dynamic.is_loadable = true;
        for descriptor in &DESCRIPTORS {
            self.read_imports(descriptor, &mut tables)?;
        }
        self.read_exports(&mut tables).map(|()| tables)
    }

    fn directory(&self, index: usize) -> Option<u64> {
        Some(self.directories.get(index)?.virtual_address.get(LittleEndian).into())
    }

    /// Up to `most` bytes at an address. A section is filled up with zeros as it is loaded.
    fn at(&self, address: u64, most: usize, what: &str) -> io::Result<Vec<u8>> {
        let within = |section: &pe::ImageSectionHeader| {
            let into = address.checked_sub(section.virtual_address.get(LittleEndian).into())?;
            let stored = u64::from(section.size_of_raw_data.get(LittleEndian));
            let loaded = stored.max(section.virtual_size.get(LittleEndian).into());
            let offset = u64::from(section.pointer_to_raw_data.get(LittleEndian)) + into;
            (into < loaded).then(|| (offset, stored.saturating_sub(into), loaded - into))
        };
        let found = self.sections.iter().take(MAX_SECTIONS).find_map(within);
        let (offset, stored, loaded) = found.ok_or_else(|| unreadable(what))?;
        let mut bytes = vec![0; loaded.min(most as u64) as usize];
        let stored = stored.min(bytes.len() as u64) as usize;
        if stored > 0 {
            self.bytes.fill(offset, &mut bytes[..stored])?;
        }
        Ok(bytes)
    }

    fn exactly(&self, address: u64, count: usize, what: &str) -> io::Result<Vec<u8>> {
        Some(self.at(address, count, what)?)
            .filter(|it| it.len() == count)
            .ok_or_else(|| unreadable(what))
    }

    fn name(&self, address: u64, what: &str) -> io::Result<Vec<u8>> {
        let mut most = 256;
        loop {
            let mut bytes = self.at(address, most, what)?;
            if let Some(end) = memchr::memchr(0, &bytes) {
                bytes.truncate(end);
                return Ok(bytes);
            }
            if bytes.len() < most || most >= MAX_NAME_BYTES {
                return Err(unreadable(what));
            }
            most *= 4;
        }
    }

    fn read_imports(&self, form: &Descriptor, tables: &mut Tables) -> io::Result<()> {
        let Some(start) = self.directory(form.directory) else { return Ok(()) };
        for address in (start..).step_by(form.bytes) {
            let entry = self.exactly(address, form.bytes, "imports")?;
            let name = entry.u32_at(form.name);
            if name == 0 {
                break;
            }
            let library =
                tables.add_needed(&self.name(name.into(), "imports")?, form.is_delayed)?;
            let list = form.lists.into_iter().map(|at| entry.u32_at(at)).find(|&it| it != 0);
            for address in (u64::from(list.ok_or_else(|| unreadable("imports"))?)..)
                .step_by(self.pointer_bytes)
            {
                let pointer = self.exactly(address, self.pointer_bytes, "imports")?;
                if pointer.iter().all(|&byte| byte == 0) {
                    break;
                }
                if pointer[self.pointer_bytes - 1] & 0x80 != 0 {
                    tables.charge(ORDINAL_COST)?;
                    continue;
                }
                // The name follows a hint of two bytes.
                let name = self.name(u64::from(pointer.u32_at(0)) + 2, "imports")?;
                tables.add_import(&name, ImportedFrom::Library(library), !form.is_delayed)?;
            }
        }
        Ok(())
    }

    fn read_exports(&self, tables: &mut Tables) -> io::Result<()> {
        let Some(start) = self.directory(IMAGE_DIRECTORY_ENTRY_EXPORT) else { return Ok(()) };
        let directory = self.exactly(start, size_of::<pe::ImageExportDirectory>(), "exports")?;
        let bytes = 4 * u64::from(directory.u32_at(24));
        let names = directory.u32_at(32);
        if bytes == 0 {
            return Ok(());
        }
        if bytes > self.bytes.len() {
            return Err(unreadable("exports"));
        }
        check_size(bytes, "exports")?;
        for pointer in self.exactly(names.into(), bytes as usize, "exports")?.chunks(4) {
            tables.add_export(&self.name(pointer.u32_at(0).into(), "exports")?, None)?;
        }
        Ok(())
    }
}
