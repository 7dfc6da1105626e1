//! A build's libraries, by the package that each belongs to.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::BuildCode;
use super::support::{Shortfall, Support};
use crate::gpu::Machine;
use crate::input::{Binary, Build, Owner, Place};
use crate::inventory::{Host, HostKind};
use crate::load::{HostFile, Status};

pub(crate) struct Packages {
    /// Those that have device code, or host code that asks something of the machine.
    pub all: Vec<Package>,
    /// For each of the build's files, an index into `all`.
    of_file: HashMap<usize, usize>,
    /// By package and machine. A rule asks once for each kernel.
    refusals: Mutex<HashMap<(usize, Machine), Option<Refusal>>>,
}

/// Why `support` says no, as far as a rule needs to know.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refusal {
    OnlyStubs,
    Other,
}

pub(crate) struct Package {
    /// `None` if no metadata claims its files.
    pub owner: Option<Owner>,
    /// The file or folder that stands for it where its name does not.
    pub place: Place,
    /// Each with its variants.
    pub libraries: Vec<Vec<PackageLibrary>>,
    /// Whether a file that its metadata claims could not be read or opened.
    pub has_unjudged: bool,
}

/// A file, or the objects of a static library.
pub(crate) struct PackageLibrary {
    pub place: Place,
    pub host: HostFile,
    pub is_vendored: bool,
    /// Among the build's files. Empty for host code alone.
    pub files: Range<usize>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PackageKey<'a> {
    /// These come last.
    is_unclaimed: bool,
    owner: Option<&'a Owner>,
    place: Place,
    has_unjudged: bool,
}

impl Packages {
    pub(super) fn of(build_code: &BuildCode) -> Self {
        let all = Package::all(build_code);
        let mut of_file = HashMap::new();
        for (index, package) in all.iter().enumerate() {
            of_file.extend(package.files().map(|file| (file, index)));
        }
        Self { all, of_file, refusals: Mutex::default() }
    }
}

impl BuildCode<'_> {
    /// Why the package of the file at `index` is of no use on a machine, if so.
    pub fn refusal(&self, index: usize, machine: Machine) -> Option<Refusal> {
        let packages = self.packages();
        let package = *packages.of_file.get(&index)?;
        let mut refusals = packages.refusals.lock().unwrap_or_else(PoisonError::into_inner);
        *refusals.entry((package, machine)).or_insert_with(|| {
            let support = Support::of(&packages.all[package], self, machine)?;
            match support.shortfall {
                Some(Shortfall::OnlyStubs) => Some(Refusal::OnlyStubs),
                _ => (support.status == Status::None).then_some(Refusal::Other),
            }
        })
    }
}

impl Package {
    fn all(build_code: &BuildCode) -> Vec<Self> {
        let build = build_code.build;
        let mut libraries = Vec::new();
        let mut start = 0;
        for objects in super::libraries(&build_code.files) {
            let (first, files) = (&objects[0], start..start + objects.len());
            start = files.end;
            if objects.iter().any(|file| file.covered_sets().next().is_some()) {
                let is_whole =
                    first.file.in_static_library || is_linked(&first.file.inventory.host);
                let key = PackageKey::of(build, first.file, is_whole);
                let library = PackageLibrary {
                    place: first.library(),
                    host: first.host.clone(),
                    is_vendored: first.file.is_vendored,
                    files,
                };
                libraries.push((key, first.facts.variant_of, library));
            }
        }
        for ((binary, host), code) in build.hosts().zip(&build_code.hosts) {
            let facts = code.file.facts;
            let asks = facts.need.is_some() || facts.fault.is_some() || code.variant_of.is_some();
            if asks && !code.has_code {
                let key = PackageKey::of(build, binary, host.kind != HostKind::Object);
                let host = code.file.clone();
                let library = PackageLibrary {
                    place: binary.place.clone(),
                    host,
                    is_vendored: binary.is_vendored,
                    files: 0..0,
                };
                libraries.push((key, code.variant_of, library));
            }
        }

        // A variant joins the first of its kind, whose package it so shares even without an owner.
        let mut packages: BTreeMap<PackageKey, Vec<Vec<PackageLibrary>>> = BTreeMap::new();
        let mut variants: BTreeMap<usize, (PackageKey, Vec<PackageLibrary>)> = BTreeMap::new();
        for (key, variant_of, library) in libraries {
            match variant_of {
                Some(first) => variants.entry(first).or_insert((key, Vec::new())).1.push(library),
                None => packages.entry(key).or_default().push(vec![library]),
            }
        }
        for (key, variants) in variants.into_values() {
            packages.entry(key).or_default().push(variants);
        }
        let package = |(key, libraries): (PackageKey, _)| Self {
            owner: key.owner.cloned(),
            place: key.place,
            has_unjudged: key.has_unjudged,
            libraries,
        };
        packages.into_iter().map(package).collect()
    }

    /// The indexes of its files with device code.
    pub fn files(&self) -> impl Iterator<Item = usize> {
        self.libraries.iter().flatten().flat_map(|library| library.files.clone())
    }
}

fn is_linked(host: &Option<Host>) -> bool {
    host.as_ref().is_some_and(|host| host.kind != HostKind::Object)
}

impl<'a> PackageKey<'a> {
    /// A file's owner, and the package or folder in which that is installed. Without an owner, a
    /// whole library is a package of its own, and loose images and objects go by what was named.
    fn of(build: &'a Build, file: &Binary, is_whole: bool) -> Self {
        let (package, library) = (build.package(file), file.library());
        let owner = package.owner.as_ref();
        let place = match &package.archive {
            _ if owner.is_none() && is_whole => library,
            Some(archive) => archive.clone(),
            None if library.base().is_empty() => Place::on_disk("."),
            None => Place::on_disk(library.base().trim_end_matches('/')),
        };
        Self { is_unclaimed: owner.is_none(), owner, place, has_unjudged: package.has_unjudged }
    }
}
