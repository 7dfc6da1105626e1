//! Will it import? Holds host binaries against the other files of their world.
//!
//! The loader is not simulated. Python preloads libraries by path, and packages ship files that are
//! meant to fail, so only what no load order could cure is a failure. A needed name is any file of
//! the world that has it, and an import is missing only if no file defines it and its owner is here.
//!
//! `resolver` answers which files supply a name. The other modules each ask it one question.

pub(crate) mod container;
mod drivers;
mod failure;
mod file;
mod index;
mod libraries;
mod needs;
mod resolver;
mod search;
mod supplier;
mod symbols;
pub(crate) mod wheel;

use std::collections::{BTreeMap, HashSet};

pub(crate) use failure::{Failure, FailureKind};
pub(crate) use file::File;
pub(crate) use libraries::is_whole;
pub(crate) use needs::{HostNeeds, RunTimePtx};
pub(crate) use resolver::Resolver;
pub(crate) use supplier::Supplier;

use crate::input::{Binary, Build};
use crate::prose;

pub(crate) struct Links<'a> {
    pub resolver: Resolver<'a>,
    failures: Vec<Failure>,
    /// For each binary, the failure that is sure to stop its import.
    stops: Vec<Option<usize>>,
    needs: Vec<HostNeeds<'a>>,
}

impl<'a> Links<'a> {
    pub fn of(build: &'a Build) -> Self {
        let resolver = Resolver::new(build);
        let mut failures = Vec::new();
        for file in resolver.judged() {
            failures.extend(libraries::missing(&resolver, file));
            failures.extend(symbols::missing(&resolver, file));
            failures.extend(libraries::overwritten(&resolver, file));
        }
        excuse_variants(build, &mut failures);
        failures.extend(drivers::bundled(&resolver));
        failures.extend(drivers::shadowing(&resolver));
        failures.extend(wheel::mismatches(&resolver));
        let needs =
            build.binaries().iter().map(|binary| HostNeeds::of(&resolver, binary)).collect();
        Self { stops: stops(&resolver, &failures), resolver, failures, needs }
    }

    /// Without those of variants that another one excuses.
    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.failures.iter().filter(|failure| !failure.is_excused)
    }

    pub fn excused(&self) -> impl Iterator<Item = &Failure> {
        self.failures.iter().filter(|failure| failure.is_excused)
    }

    /// Why a file cannot be imported, if that is certain. The fault may lie in another file.
    pub fn stop(&self, binary: usize) -> Option<&Failure> {
        self.stops[binary].map(|index| &self.failures[index])
    }

    pub fn needs(&self, binary: usize) -> &HostNeeds<'a> {
        &self.needs[binary]
    }
}

/// A package picks one of its variants, so one that loads excuses the rest. If none does, one speaks for all.
fn excuse_variants(build: &Build, failures: &mut [Failure]) {
    let failing: HashSet<usize> =
        failures.iter().filter(|it| is_excusable(it)).map(|it| it.file).collect();
    let mut sets: BTreeMap<usize, Vec<&Binary>> = BTreeMap::new();
    for binary in build.binaries() {
        if let Some(first) = binary.variant_of {
            sets.entry(first).or_default().push(binary);
        }
    }
    sets.retain(|_, variants| variants.iter().all(|it| failing.contains(&it.index)));
    for failure in failures.iter_mut().filter(|it| is_excusable(it)) {
        let binary = &build.binaries()[failure.file];
        let Some(first) = binary.variant_of else { continue };
        let is_installed = build.world(binary).is_installed();
        match sets.get(&first).map(Vec::as_slice) {
            Some([others @ .., last]) if last.index == binary.index => {
                let others = prose::count(others.len(), "other variant");
                failure.details.push(format!("none of its {others} loads either"));
                failure.is_error &= !is_installed;
            }
            _ => failure.is_excused = true,
        }
        // Installed software often has a way without such files, but none without its kernels.
        failure.stops &= !is_installed || binary.inventory.holds_code();
    }
}

fn is_excusable(failure: &Failure) -> bool {
    matches!(failure.kind, FailureKind::Symbol | FailureKind::Library)
}

fn stops(resolver: &Resolver, failures: &[Failure]) -> Vec<Option<usize>> {
    let build = resolver.build;
    let mut stops = vec![None; build.binaries().len()];
    let mut of_packages = vec![None; build.packages.len()];
    let mut of_worlds = vec![None; build.worlds.len()];
    let mut ahead = Vec::new();
    for (index, failure) in failures.iter().enumerate().filter(|(_, it)| it.stops) {
        let binary = &build.binaries()[failure.file];
        let stop = match failure.kind {
            FailureKind::BundledDriver | FailureKind::Release => &mut of_packages[binary.package],
            FailureKind::ShadowedDriver => &mut of_worlds[build.package(binary).world],
            _ => {
                if !failure.is_excused {
                    ahead.push(failure.file);
                }
                &mut stops[failure.file]
            }
        };
        stop.get_or_insert(index);
    }
    // A file falls with a library of which it has no other copy.
    while let Some(library) = ahead.pop() {
        for &user in resolver.sole_users(library) {
            if resolver.file(user).is_some_and(|it| it.is_gpu_file())
                && stops.get(user) == Some(&None)
            {
                stops[user] = stops[library];
                ahead.push(user);
            }
        }
    }
    for (binary, stop) in build.binaries().iter().zip(&mut stops) {
        let uses_gpu = resolver.file(binary.index).is_none_or(|file| file.is_gpu_file());
        let of_world = of_worlds[build.package(binary).world].filter(|_| uses_gpu);
        *stop = stop.or(of_packages[binary.package]).or(of_world);
    }
    stops
}
