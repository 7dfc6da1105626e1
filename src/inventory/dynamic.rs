//! What a host binary asks of the loader, and what it offers to other files.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

use std::hash::{DefaultHasher, Hasher};

use crate::gpu::family::Apis;

/// An object file has only its imports from CUDA here, since no loader sees it.
#[derive(Debug, Default)]
pub(crate) struct Dynamic {
    /// Whether it has the tables that a loader reads.
    pub is_loadable: bool,
    pub soname: Option<String>,
    pub needed: Vec<Needed>,
    pub rpath: Option<String>,
    pub runpath: Option<String>,
    pub imports: Vec<Import>,
    pub exports: Vec<Export>,
    pub needed_versions: Vec<NeededVersion>,
    pub defined_versions: Vec<String>,
    /// Those of NVIDIA's that it defines functions of.
    pub apis: Apis,
    /// Whether a name that it defines in `c10::` has a type of libstdc++'s newer ABI.
    pub has_new_torch_abi: bool,
    pub wants_executable_stack: bool,
}

#[derive(Debug)]
pub(crate) struct Needed {
    pub name: String,
    /// Whether it is loaded only when first called.
    pub is_delayed: bool,
}

#[derive(Debug)]
pub(crate) struct NeededVersion {
    pub library: String,
    pub name: String,
    pub is_weak: bool,
}

#[derive(Debug)]
pub(crate) struct Import {
    pub name: Box<str>,
    pub from: ImportedFrom,
    /// Not if it is weak, delay-loaded, or named by no relocation.
    pub is_required: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ImportedFrom {
    Anywhere,
    /// An index into `needed_versions`.
    Version(u16),
    /// An index into `needed`. PE names the DLL of each import.
    Library(u16),
}

/// 48 bits of a name's hash. An environment has half a million exports, in 50 MB of names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SymbolHash(u64);

/// A `SymbolHash` and, below it, 0 or one more than an index into `defined_versions`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Export(u64);

impl SymbolHash {
    pub fn of(name: &[u8]) -> Self {
        let mut hasher = DefaultHasher::new();
        hasher.write(name);
        Self(hasher.finish() >> 16)
    }
}

impl Export {
    pub fn new(name: &[u8], version: Option<u16>) -> Self {
        Self(SymbolHash::of(name).0 << 16 | version.map_or(0, |at| at.saturating_add(1).into()))
    }

    pub fn symbol(self) -> SymbolHash {
        SymbolHash(self.0 >> 16)
    }

    pub fn version(self) -> Option<u16> {
        (self.0 as u16).checked_sub(1)
    }
}

impl Dynamic {
    pub fn required_imports(&self) -> impl Iterator<Item = &Import> {
        self.imports.iter().filter(|import| import.is_required)
    }

    /// The names of the libraries without which it cannot be loaded.
    pub fn required_libraries(&self) -> impl Iterator<Item = &str> {
        self.needed.iter().filter(|it| !it.is_delayed).map(|it| it.name.as_str())
    }

    /// The library that an import names, if it names one.
    pub fn library_of(&self, import: &Import) -> Option<&str> {
        match import.from {
            ImportedFrom::Anywhere => None,
            ImportedFrom::Version(at) => Some(&self.needed_versions[usize::from(at)].library),
            ImportedFrom::Library(at) => Some(&self.needed[usize::from(at)].name),
        }
    }

    pub fn defines(&self, name: &str) -> bool {
        let wanted = SymbolHash::of(name.as_bytes());
        self.exports.iter().any(|export| export.symbol() == wanted)
    }

    /// About the memory that it takes.
    pub fn cost(&self) -> usize {
        let imports = self.imports.iter().map(|it| it.name.len());
        let needed = self.needed.iter().map(|it| it.name.len());
        let versions = self.needed_versions.iter().map(|it| it.library.len() + it.name.len());
        let others = self.defined_versions.iter().chain(&self.rpath).chain(&self.runpath);
        let texts = imports.chain(needed).chain(versions).chain(others.map(String::len));
        size_of_val(&self.exports[..]) + texts.map(|bytes| bytes + 64).sum::<usize>()
    }
}
