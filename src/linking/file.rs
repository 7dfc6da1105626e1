//! A host binary as the loader sees it: the libraries that it needs, and what is reached through them.

use std::collections::{BTreeSet, HashMap};

use super::supplier::Supplier;
use crate::gpu::family::{Apis, FamilyKind};
use crate::gpu::library::{Library, last_part};
use crate::input::{Binary, Build, Owner, Place};
use crate::inventory::dynamic::Dynamic;
use crate::inventory::{Host, HostFormat};

/// A library or a program.
pub(crate) struct File<'a> {
    pub id: usize,
    pub build: &'a Build,
    pub binary: &'a Binary,
    pub host: &'a Host,
    pub is_lent: bool,
    /// These two are numbered over the judged and the lent.
    pub(super) package: usize,
    pub(super) project: usize,
    /// Without those that are loaded only when first called.
    pub dependencies: Vec<Dependency<'a>>,
    pub(super) reach: Reach,
    /// Whether it has kernels, or a file that has cannot do without it.
    pub(super) is_for_kernels: bool,
}

pub(crate) struct Dependency<'a> {
    pub name: &'a str,
    pub library: Library,
    pub supplier: Supplier,
    /// The files that could be loaded for it.
    pub copies: Vec<usize>,
    /// Whether there is also one whose contents are not known.
    pub has_unread_copy: bool,
}

/// What holds of a file, or of a library that it needs, directly or not.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Reach {
    pub uses_gpu: bool,
    /// Whether the contents of a library are not known that could define torch's names, or other C++ names.
    pub lacks_torch: bool,
    pub lacks_cxx: bool,
    pub defined: Apis,
    pub lacking: Apis,
}

impl Reach {
    pub(super) fn and(self, other: Self) -> Self {
        Self {
            uses_gpu: self.uses_gpu || other.uses_gpu,
            lacks_torch: self.lacks_torch || other.lacks_torch,
            lacks_cxx: self.lacks_cxx || other.lacks_cxx,
            defined: self.defined.and(other.defined),
            lacking: self.lacking.and(other.lacking),
        }
    }
}

impl Dependency<'_> {
    /// Whether no file has its name. The driver and the system are not expected to be here.
    pub fn is_absent(&self) -> bool {
        let is_expected = !matches!(self.supplier, Supplier::System | Supplier::Driver);
        is_expected && self.copies.is_empty() && !self.has_unread_copy
    }

    /// Whether all that it could define is known.
    pub(super) fn is_known(&self) -> bool {
        !self.copies.is_empty() && !self.has_unread_copy
    }

    /// The files through which other libraries are reached.
    pub(super) fn followed(&self) -> &[usize] {
        if self.supplier == Supplier::System { &[] } else { &self.copies }
    }

    pub(super) fn reach(&self) -> Reach {
        let uses_gpu = matches!(self.supplier, Supplier::Driver | Supplier::Cuda | Supplier::Torch);
        if self.is_known() || matches!(self.supplier, Supplier::System | Supplier::Driver) {
            return Reach { uses_gpu, ..Reach::default() };
        }
        Reach {
            uses_gpu,
            lacks_torch: self.supplier == Supplier::Torch
                || self.library.stem().starts_with("torch"),
            lacks_cxx: self.supplier == Supplier::Unknown
                || self.library.kind() == Some(FamilyKind::Cxx),
            lacking: Apis::of_library(last_part(self.name)),
            defined: Apis::default(),
        }
    }
}

impl<'a> File<'a> {
    pub fn dynamic(&self) -> &'a Dynamic {
        &self.host.dynamic
    }

    pub fn owner(&self) -> Option<&'a Owner> {
        self.build.package(self.binary).owner.as_ref()
    }

    /// Whether it has device code, or needs a library of CUDA's, the driver's or torch's, directly or not.
    pub fn is_gpu_file(&self) -> bool {
        self.reach.uses_gpu
    }

    /// The toolkit's stubs are for linkers, and define nothing that works.
    pub(super) fn is_stub(&self) -> bool {
        is_in_stubs(&self.binary.place)
    }

    /// Whether `with` names it, or a package or folder that installs it where the system's lie.
    pub(super) fn is_lent_to_the_system(&self) -> bool {
        let inner = self.binary.place.short().rsplit('!').next().unwrap_or_default();
        let folders = inner.rsplit('/').skip(1).filter(|it| !it.ends_with("-linux-gnu"));
        let is_usual = folders.take(3).all(|folder| ["usr", "lib", "lib64"].contains(&folder));
        let is_package = !self.build.world(self.binary).is_installed()
            && !self.build.package(self.binary).is_wheel();
        self.is_lent && self.host.format == HostFormat::Elf && is_package && is_usual
    }

    /// As the loader compares them.
    pub(super) fn key(&self, name: &str) -> String {
        let name = last_part(name);
        if self.host.format == HostFormat::Pe { name.to_ascii_lowercase() } else { name.into() }
    }

    /// Those by which another file can need it.
    pub(super) fn names(&self) -> BTreeSet<String> {
        let places = self.binary.aliases.iter().chain([&self.binary.place]);
        let names = places.map(Place::file_name).chain(self.dynamic().soname.as_deref());
        names.map(|name| self.key(name)).collect()
    }
}

pub(super) fn is_in_stubs(place: &Place) -> bool {
    let path = place.member.as_deref().unwrap_or(&place.file);
    path.rsplit(['/', '!']).nth(1) == Some("stubs")
}

/// One for each of the build's binaries, and then for each lent one. `None` if no loader takes it.
pub(super) fn files<'a>(judged: &'a Build) -> Vec<Option<File<'a>>> {
    let mut builds = vec![(judged, false)];
    if let Some(lenders) = judged.lenders.as_deref() {
        builds.push((lenders, true));
    }
    let mut files = Vec::new();
    let mut first_package = 0;
    let mut by_name: HashMap<String, usize> = HashMap::new();
    for (build, is_lent) in builds {
        // A project is known by the number of its first package.
        let mut projects = Vec::new();
        for (own, package) in (first_package..).zip(&build.packages) {
            projects.push(match package.project() {
                Some(name) => *by_name.entry(name).or_insert(own),
                None => own,
            });
        }
        for binary in build.binaries() {
            let host = binary.inventory.host.as_ref().filter(|host| host.dynamic.is_loadable);
            let id = files.len();
            files.push(host.map(|host| File {
                id,
                build,
                binary,
                host,
                is_lent,
                package: first_package + binary.package,
                project: projects[binary.package],
                dependencies: Vec::new(),
                reach: Reach {
                    uses_gpu: binary.inventory.images().next().is_some(),
                    ..Reach::default()
                },
                is_for_kernels: binary.inventory.holds_code(),
            }));
        }
        first_package += build.packages.len();
    }
    files
}
