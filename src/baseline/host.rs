//! How host code changed between two builds.

use std::collections::{BTreeMap, HashSet};

use super::comparison::Comparison;
use super::pairing::Fit;
use super::{FileRecord, Snapshot};
use crate::gpu::Version;
use crate::gpu::driver::Need;
use crate::gpu::library::Library;
use crate::input::Binary;
use crate::linking::{self, Links, Supplier};

/// What a host binary needs of other files.
#[derive(Clone, Default, Hash)]
pub(crate) struct HostRecord {
    /// Each with whether its own package has it. Those that every system has are left out.
    pub libraries: BTreeMap<Library, bool>,
    /// Whether all of its package was read, so that a library that is not carried is not there.
    pub is_whole: bool,
    /// The newest function that it imports from another package's runtime.
    pub runtime: Option<(String, Version)>,
}

/// One host binary that is in both builds, with or without device code in either.
#[derive(Clone)]
pub(crate) struct HostChange {
    pub name: String,
    pub shown_name: String,
    /// Among the new build's `Build::hosts`.
    pub index: usize,
    pub added: Vec<Library>,
    pub removed: Vec<Library>,
    /// Those of `added` that nothing in its package meets.
    pub unmet: Vec<Library>,
    /// It needed these before, and its package no longer has them.
    pub dropped: Vec<Library>,
    pub needs: [Option<Need>; 2],
    pub runtimes: [Option<(String, Version)>; 2],
}

impl HostRecord {
    pub(super) fn of(binary: &Binary, links: &Links) -> Self {
        let runtime = links.needs(binary.index).runtime.first();
        let mut record = Self {
            runtime: runtime.map(|&(name, release)| (name.into(), release)),
            ..Self::default()
        };
        let Some(file) = links.resolver.file(binary.index) else { return record };
        record.is_whole = linking::is_whole(file);
        for dependency in &file.dependencies {
            // Slim images lack OpenMP.
            if dependency.supplier != Supplier::System || dependency.library.stem() == "gomp" {
                // A snapshot parts its words by blanks.
                let name = super::stored(dependency.name)
                    .replace(|c: char| c.is_whitespace() || c == '|', "?");
                record
                    .libraries
                    .insert(Library::named(&name), links.resolver.is_carried(file, dependency));
            }
        }
        record
    }

    fn only_here(&self, other: &Self) -> Vec<Library> {
        self.libraries.keys().filter(|it| !other.libraries.contains_key(it)).cloned().collect()
    }
}

impl HostChange {
    pub fn moves_the_floor(&self) -> bool {
        let [old, new] = self.needs.map(|need| need.map(Need::driver));
        old != new
    }

    /// The function that asks for a later release of the runtime than before, and that release.
    pub fn raised_runtime(&self) -> Option<&(String, Version)> {
        let [old, new] = &self.runtimes;
        // Another major release is a new library, and is told as that.
        let (_, release) = new.as_ref()?;
        let is_later =
            old.as_ref().is_none_or(|(_, old)| old < release && old.major == release.major);
        if is_later && !self.added.iter().any(|it| it.is("cudart")) { new.as_ref() } else { None }
    }
    pub fn is_change(&self) -> bool {
        let lists = [&self.added, &self.removed, &self.dropped];
        lists.iter().any(|list| !list.is_empty())
            || self.moves_the_floor()
            || self.raised_runtime().is_some()
    }
}

impl Comparison<'_> {
    /// The old files without device code that have no counterpart, although their package has one.
    pub(super) fn removed_hosts(&self) -> Vec<&FileRecord> {
        let paired: HashSet<&usize> = self.fits.iter().flat_map(Fit::indexes).collect();
        let packages = self.package_fits.iter().filter_map(Fit::one);
        let packages: HashSet<_> = packages.map(|index| &self.old.packages[index].place).collect();
        let has_whole =
            self.new.records.iter().filter_map(|it| it.links.as_ref()).any(|it| it.is_whole);
        let is_loose = self.old.packages.len() + self.new.packages.len() < 2;
        let mut removed = Vec::new();
        for (at, &file) in self.old.records.iter().enumerate().skip(self.old.snapshot.files.len()) {
            let is_searched = match file.package() {
                Some(package) => packages.contains(&package) || is_loose && has_whole,
                None => has_whole,
            };
            if is_searched && !paired.contains(&at) {
                removed.push(file);
            }
        }
        removed
    }

    /// In the order of the new build's `Build::hosts`.
    pub fn host_changes(&self) -> Vec<HostChange> {
        let Snapshot { files, host_only, .. } = self.new.snapshot;
        let all = files.iter().filter(|file| file.links.is_some()).chain(host_only);
        let indexes = all.enumerate().filter(|(_, file)| file.links.is_some()).map(|it| it.0);
        let hosts =
            self.new.records.iter().zip(&self.fits).filter(|(file, _)| file.links.is_some());
        let mut changes = Vec::new();
        for (index, (file, fit)) in indexes.zip(hosts) {
            let Some(old_file) = fit.one().map(|old| self.old.records[old]) else { continue };
            let Some((old, new)) = old_file.links.as_ref().zip(file.links.as_ref()) else {
                continue;
            };
            let added = new.only_here(old);
            let mut dropped = Vec::new();
            for (library, is_carried) in &new.libraries {
                if new.is_whole && !is_carried && old.libraries.get(library) == Some(&true) {
                    dropped.push(library.clone());
                }
            }
            changes.push(HostChange {
                name: file.name.clone(),
                shown_name: file.shown_name(),
                index,
                unmet: added.iter().filter(|library| !new.libraries[library]).cloned().collect(),
                dropped,
                added,
                removed: old.only_here(new),
                needs: [old_file.facts.strictest_need(), file.facts.strictest_need()],
                runtimes: [old.runtime.clone(), new.runtime.clone()],
            });
        }
        changes
    }
}
