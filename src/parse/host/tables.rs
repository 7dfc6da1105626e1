//! Gathers a host binary's libraries and symbols, within limits.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use crate::fault::past_limit;
use crate::gpu::family::Apis;
use crate::gpu::library::Library;
use crate::inventory::dynamic::{Dynamic, Export, Import, ImportedFrom, Needed};
use crate::inventory::host::DEVICE_LINK;
use crate::inventory::{Host, HostFormat, HostKind};

/// The most seen is 3,500.
const MAX_IMPORTS: usize = 250_000;

/// The most seen is 110,000.
const MAX_EXPORTS: usize = 5_000_000;

/// Of needed libraries, of needed versions and of defined ones.
const MAX_LISTED: usize = 4096;

/// Names can share their bytes, so a table's size does not bound theirs.
const MAX_SHARING: u64 = 8;

pub(super) struct Tables {
    pub dynamic: Dynamic,
    is_device_link: bool,
    /// Of the names that may still be read.
    bytes_left: u64,
}

fn check_count(count: usize, limit: usize, noun: &str) -> io::Result<()> {
    if count >= limit {
        Err(past_limit(format!("it exceeds the limit of {limit} {noun}")))
    } else {
        Ok(())
    }
}

/// The index that the next item of a list of libraries or versions gets.
pub(super) fn next_index<T>(list: &[T], noun: &str) -> io::Result<u16> {
    check_count(list.len(), MAX_LISTED, noun).map(|()| list.len() as u16)
}

/// Whether `name` goes on with a capital after one of these.
fn has_start(name: &[u8], starts: &[&str]) -> bool {
    let next = |start: &&str| name.strip_prefix(start.as_bytes()).and_then(<[u8]>::first);
    starts.iter().filter_map(next).any(u8::is_ascii_uppercase)
}

impl Tables {
    /// `bytes` is the size of the table or file that the names lie in.
    pub fn new(bytes: u64) -> Self {
        let bytes_left = bytes.saturating_mul(MAX_SHARING).saturating_add(1 << 16);
        Self { dynamic: Dynamic::default(), is_device_link: false, bytes_left }
    }

    pub fn charge(&mut self, name: &[u8]) -> io::Result<()> {
        let too_long =
            || past_limit(format!("its names exceed the limit of {MAX_SHARING} times their table"));
        self.bytes_left = self.bytes_left.checked_sub(name.len() as u64).ok_or_else(too_long)?;
        Ok(())
    }

    pub fn text(&mut self, name: &[u8]) -> io::Result<String> {
        self.charge(name).map(|()| String::from_utf8_lossy(name).into())
    }

    /// Gives its index.
    pub fn add_needed(&mut self, name: &[u8], is_delayed: bool) -> io::Result<u16> {
        let index = next_index(&self.dynamic.needed, "libraries")?;
        let name = self.text(name)?;
        self.dynamic.needed.push(Needed { name, is_delayed });
        Ok(index)
    }

    pub fn add_import(
        &mut self,
        name: &[u8],
        from: ImportedFrom,
        is_required: bool,
    ) -> io::Result<()> {
        check_count(self.dynamic.imports.len(), MAX_IMPORTS, "imports")?;
        let name = self.text(name)?.into();
        self.dynamic.imports.push(Import { name, from, is_required });
        Ok(())
    }

    pub fn add_export(&mut self, name: &[u8], version: Option<u16>) -> io::Result<()> {
        check_count(self.dynamic.exports.len(), MAX_EXPORTS, "exports")?;
        self.charge(name)?;
        let dynamic = &mut self.dynamic;
        // As an import of that name is kept.
        let text = String::from_utf8_lossy(name);
        dynamic.exports.push(Export::new(text.as_bytes(), version));
        dynamic.apis = dynamic.apis.and(Apis::of_symbol(name));
        dynamic.has_new_torch_abi |= text.starts_with("_ZN3c10") && text.contains("cxx11");
        Ok(())
    }

    /// A global symbol of an object file. Only what it takes from CUDA tells what it will need.
    pub fn add_of_object(
        &mut self,
        name: &[u8],
        is_defined: bool,
        is_weak: bool,
    ) -> io::Result<()> {
        self.is_device_link |= is_defined && name.starts_with(DEVICE_LINK.as_bytes());
        if !is_defined && has_start(name, &["cu", "cuda", "__cuda", "nvml", "__nvJitLink"]) {
            return self.add_import(name, ImportedFrom::Anywhere, !is_weak);
        }
        self.charge(name)
    }
}

impl Host {
    pub(super) fn new(format: HostFormat, kind: HostKind, machine: &'static str) -> Self {
        Self {
            format,
            kind,
            machine,
            sections: Vec::new(),
            libraries: Vec::new(),
            driver_imports: Vec::new(),
            runtime_imports: Vec::new(),
            dynamic: Arc::default(),
            read_only: Vec::new(),
            without_strings: Vec::new(),
            is_device_link: false,
            has_lto_code: false,
        }
    }

    pub(super) fn with(self, Tables { mut dynamic, is_device_link, .. }: Tables) -> Self {
        let imports = |starts: &[&str]| {
            let names = dynamic.imports.iter().map(|import| &*import.name);
            sorted(names.filter(|name| has_start(name.as_bytes(), starts)))
        };
        let driver_imports = imports(&["cu"]);
        let runtime_imports = imports(&["cuda", "__cuda"]);
        let needed = dynamic.needed.iter().map(|it| it.name.as_str());
        let libraries = sorted(needed.filter(|name| Library::named(name).is_nvidias()));
        dynamic.imports.shrink_to_fit();
        dynamic.exports.shrink_to_fit();
        let dynamic = Arc::new(dynamic);
        Self { libraries, driver_imports, runtime_imports, dynamic, is_device_link, ..self }
    }
}

fn sorted<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    BTreeSet::from_iter(names).into_iter().map(String::from).collect()
}
