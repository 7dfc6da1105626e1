//! A build's libraries, by the package that each belongs to.

use std::collections::{BTreeMap, HashMap, HashSet};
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
    /// An index into the build's binaries. For a static library, that of its first object.
    pub binary: usize,
    pub rank: Rank,
    pub host: HostFile,
    pub is_vendored: bool,
    /// Among the build's files. Empty for host code alone.
    pub files: Range<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rank {
    /// Of its package's own libraries, the one with the most kernels.
    Main,
    /// It needs the main one, directly or not.
    Helper,
    Other,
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
            let first = &objects[0];
            let files = start..start + objects.len();
            start = files.end;
            if objects.iter().any(|file| file.covered_sets().next().is_some()) {
                let is_whole =
                    first.file.in_static_library || is_linked(&first.file.inventory.host);
                let key = PackageKey::of(build, first.file, is_whole);
                let library = PackageLibrary {
                    place: first.library(),
                    binary: first.file.index,
                    rank: Rank::Other,
                    host: first.host.clone(),
                    is_vendored: first.file.is_vendored,
                    files,
                };
                libraries.push((key, first.facts.variant_of, library));
            }
        }
        for ((binary, host), code) in build.hosts().zip(&build_code.hosts) {
            let facts = code.file.facts;
            let needs = build_code.links.needs(binary.index);
            let asks = facts.strictest_need().is_some()
                || facts.cannot_import
                || binary.variant_of.is_some()
                || needs.makes_kernels
                || !needs.absent.is_empty()
                || build.files().is_empty() && !host.driver_imports.is_empty();
            if asks && !code.has_code {
                let key = PackageKey::of(build, binary, host.kind != HostKind::Object);
                let host = code.file.clone();
                let library = PackageLibrary {
                    place: binary.place.clone(),
                    binary: binary.index,
                    rank: Rank::Other,
                    host,
                    is_vendored: binary.is_vendored,
                    files: 0..0,
                };
                libraries.push((key, binary.variant_of, library));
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
        let mut all = Vec::new();
        for (PackageKey { owner, place, has_unjudged, .. }, mut libraries) in packages {
            rank(&mut libraries, build_code);
            all.push(Self { owner: owner.cloned(), place, libraries, has_unjudged });
        }
        all
    }
    /// The indexes of its files with device code.
    pub fn files(&self) -> impl Iterator<Item = usize> {
        self.libraries.iter().flatten().flat_map(|library| library.files.clone())
    }
}

/// Finds the main library of a package that has several, and its helpers.
fn rank(libraries: &mut [Vec<PackageLibrary>], build_code: &BuildCode) {
    const MOST_EQUALS: usize = 8;
    let mut counts = vec![0; libraries.len()];
    for (count, variants) in counts.iter_mut().zip(&*libraries) {
        for library in variants.iter().filter(|library| !library.is_vendored) {
            let files = &build_code.files[library.files.clone()];
            *count = files.iter().map(|file| file.names.len()).sum::<usize>().max(*count);
        }
    }
    let most = counts.iter().copied().max().unwrap_or(0);
    if libraries.len() < 2 || most == 0 {
        return;
    }
    // Of equals, one that the others need.
    let mut main = 0;
    let mut helpers = HashSet::new();
    for at in (0..libraries.len()).filter(|&at| counts[at] == most).take(MOST_EQUALS) {
        let users = users_of(&libraries[at], build_code);
        if users.len() >= helpers.len() {
            main = at;
            helpers = users;
        }
    }
    for (at, variants) in libraries.iter_mut().enumerate() {
        for library in variants {
            if at == main {
                library.rank = Rank::Main;
            } else if helpers.contains(&library.binary) {
                library.rank = Rank::Helper;
            }
        }
    }
}

/// The binaries of their package that need these variants, directly or not.
fn users_of(variants: &[PackageLibrary], build_code: &BuildCode) -> HashSet<usize> {
    let binaries = build_code.build.binaries();
    let package = binaries[variants[0].binary].package;
    let mut users = HashSet::new();
    let mut ahead = Vec::from_iter(variants.iter().map(|it| it.binary));
    while let Some(library) = ahead.pop() {
        for &user in build_code.links.resolver.sole_users(library) {
            if binaries.get(user).is_some_and(|it| it.package == package) && users.insert(user) {
                ahead.push(user);
            }
        }
    }
    users
}

fn is_linked(host: &Option<Host>) -> bool {
    host.as_ref().is_some_and(|host| host.kind != HostKind::Object)
}

impl<'a> PackageKey<'a> {
    /// A file's owner, and the package or folder in which that is installed. Without an owner, a
    /// whole library is a package of its own, and loose images and objects go by what was named.
    fn of(build: &'a Build, file: &Binary, is_whole: bool) -> Self {
        let package = build.package(file);
        let library = file.library();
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
