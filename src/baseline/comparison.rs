//! Each file's counterpart in an earlier build.
//!
//! Packages are paired first: `ops-1.1-cp312.whl` is `ops-1.0-cp312.whl`. Then the files in each pair
//! are, and then whatever is left on both sides, since a wheel may be compared with its unpacked folder.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::pairing::{Candidate, Fit, Pairing};
use super::{FileRecord, Snapshot, moves, stored};
use crate::input::{Place, without_versions};

pub(crate) struct Comparison<'a> {
    pub(super) old: Side<'a>,
    pub(super) new: Side<'a>,
    /// For each of the new side's records.
    pub(super) fits: Vec<Fit>,
    /// For each of the new side's packages.
    pub(super) package_fits: Vec<Fit>,
    /// What new files are compared with, where kernels have moved between files.
    revised: HashMap<usize, FileRecord>,
}

/// One of the two builds.
pub(super) struct Side<'a> {
    pub snapshot: &'a Snapshot,
    /// The files with device code, and then the libraries and programs without.
    pub records: Vec<&'a FileRecord>,
    /// One for each record.
    pub names: Vec<Candidate>,
    pub packages: Vec<PackageFiles>,
}

pub(super) struct PackageFiles {
    pub place: Place,
    pub name: Candidate,
    pub records: Vec<usize>,
}

/// A file or package that is compared with nothing, since no one counterpart fits it best.
pub(crate) struct Tie {
    pub place: Place,
    pub candidates: Vec<String>,
}

impl<'a> Side<'a> {
    fn of(snapshot: &'a Snapshot) -> Self {
        let hosts = snapshot.host_only.iter().filter(|file| file.links.is_some());
        let records = Vec::from_iter(snapshot.files.iter().chain(hosts));
        let mut members: BTreeMap<Place, Vec<usize>> = BTreeMap::new();
        members.extend(snapshot.packages.iter().map(|it| (it.place.clone(), Vec::new())));
        for (index, file) in records.iter().enumerate() {
            if let Some(package) = file.package() {
                members.entry(package).or_default().push(index);
            }
        }
        let mut names = Vec::new();
        for file in &records {
            let path = stored(&file.place.to_string());
            names.push(Candidate::new(path, &file.place.path(), !file.kernels.is_empty()));
        }
        let mut packages = Vec::new();
        for (place, records) in members {
            let has_code = records.first().is_some_and(|&first| first < snapshot.files.len());
            let name = Candidate::new(stored(&place.to_string()), place.file_name(), has_code);
            packages.push(PackageFiles { name, place, records });
        }
        Self { snapshot, records, names, packages }
    }
    fn with_code(&self, records: &[usize]) -> Vec<usize> {
        records.iter().copied().filter(|&index| index < self.snapshot.files.len()).collect()
    }

    fn package_fingerprint(&self, package: usize) -> u64 {
        let mut hasher = DefaultHasher::new();
        let mut members = BTreeSet::new();
        for &index in &self.packages[package].records {
            let file = self.records[index];
            members.insert((without_versions(file.place.short()), file.fingerprint()));
        }
        members.hash(&mut hasher);
        hasher.finish()
    }
}

impl<'a> Comparison<'a> {
    /// With `are_named`, the user has asked for these two, so lone files are compared whatever they hold.
    pub fn new(old: &'a Snapshot, new: &'a Snapshot, are_named: bool) -> Self {
        let old = Side::of(old);
        let new = Side::of(new);
        let fits = vec![Fit::None; new.records.len()];
        let mut this = Self { old, new, fits, package_fits: Vec::new(), revised: HashMap::new() };
        this.pair_in_order();
        this.pair_packages();
        let mut old_left = BTreeSet::from_iter(0..this.old.records.len());
        let mut new_left = BTreeSet::from_iter(0..this.new.records.len());
        for (package, fit) in this.package_fits.clone().into_iter().enumerate() {
            let new = this.new.packages[package].records.clone();
            for old in fit.indexes().iter().flat_map(|&old| &this.old.packages[old].records) {
                old_left.remove(old);
            }
            if fit != Fit::None {
                for index in &new {
                    new_left.remove(index);
                }
            }
            if let Some(old) = fit.one() {
                let old = this.old.packages[old].records.clone();
                this.pair_files(&old, &new);
                this.pair_lone_files(&old, &new, false);
            }
        }
        this.pair_files(&Vec::from_iter(old_left), &Vec::from_iter(new_left));
        let [old, new] = [&this.old, &this.new].map(|side| Vec::from_iter(0..side.records.len()));
        this.pair_lone_files(&old, &new, are_named);
        this.revised = moves::follow(&this);
        this
    }

    /// What the new file at `index` is compared with.
    pub fn before(&self, index: usize) -> Option<&FileRecord> {
        self.revised.get(&index).or_else(|| self.counterpart(index))
    }

    /// As the old build has it. `None` if that has no device code.
    pub(super) fn counterpart(&self, index: usize) -> Option<&'a FileRecord> {
        self.old.snapshot.files.get(self.fits[index].one()?)
    }

    pub fn is_empty(&self) -> bool {
        (0..self.new.snapshot.files.len()).all(|index| self.counterpart(index).is_none())
    }

    pub fn ties(&self) -> Vec<Tie> {
        let mut ties = Vec::new();
        for (package, fit) in self.new.packages.iter().zip(&self.package_fits) {
            if let Fit::Tie(old) = fit
                && self
                    .new
                    .with_code(&package.records)
                    .iter()
                    .any(|&index| self.fits[index] == Fit::None)
            {
                let candidates =
                    old.iter().map(|&old| self.old.packages[old].place.path()).collect();
                ties.push(Tie { place: package.place.clone(), candidates });
            }
        }
        for (file, fit) in self.new.snapshot.files.iter().zip(&self.fits) {
            if let Fit::Tie(old) = fit {
                let candidates =
                    old.iter().map(|&old| self.old.records[old].shown_name()).collect();
                ties.push(Tie { place: file.place.clone(), candidates });
            }
        }
        ties
    }

    /// A snapshot without versions has its namesakes in the order of their lost paths.
    fn pair_in_order(&mut self) {
        if self.old.snapshot.has_versions() && self.new.snapshot.has_versions() {
            return;
        }
        let mut by_name: HashMap<&str, [Vec<usize>; 2]> = HashMap::new();
        for (at, side) in [&self.old, &self.new].into_iter().enumerate() {
            for (index, file) in side.records.iter().enumerate() {
                by_name.entry(&file.name).or_default()[at].push(index);
            }
        }
        for [old, new] in by_name.into_values().filter(|[old, new]| old.len() == new.len()) {
            for (old, new) in old.into_iter().zip(new) {
                self.fits[new] = Fit::One(old);
            }
        }
    }

    fn pairing<'p>(
        &self,
        old: &'p [&Candidate],
        new: &'p [&Candidate],
        fingerprint: &'p dyn Fn(usize) -> u64,
    ) -> Vec<Fit> {
        let has_versions = self.old.snapshot.has_versions() && self.new.snapshot.has_versions();
        Pairing { old, new, has_versions, fingerprint }.fits()
    }

    fn pair_packages(&mut self) {
        let [old, new] = [&self.old, &self.new]
            .map(|side| Vec::from_iter(side.packages.iter().map(|it| &it.name)));
        self.package_fits = self.pairing(&old, &new, &|index| self.old.package_fingerprint(index));
    }

    fn pair_files(&mut self, old: &[usize], new: &[usize]) {
        let taken: HashSet<usize> =
            new.iter().filter_map(|&index| self.fits[index].one()).collect();
        let old = Vec::from_iter(old.iter().copied().filter(|index| !taken.contains(index)));
        let new =
            Vec::from_iter(new.iter().copied().filter(|&index| self.fits[index] == Fit::None));
        let old_names = Vec::from_iter(old.iter().map(|&index| &self.old.names[index]));
        let new_names = Vec::from_iter(new.iter().map(|&index| &self.new.names[index]));
        let fits =
            self.pairing(&old_names, &new_names, &|at| self.old.records[old[at]].fingerprint());
        for (index, fit) in new.into_iter().zip(fits) {
            self.fits[index] = fit.widened(&old);
        }
    }

    /// The only library on each side is one library, if a kernel's name shows that.
    fn pair_lone_files(&mut self, old: &[usize], new: &[usize], are_named: bool) {
        let [was] = self.old.with_code(old)[..] else { return };
        let [is] = self.new.with_code(new)[..] else { return };
        let is_free =
            self.fits[is] == Fit::None && !new.iter().any(|&it| self.fits[it].one() == Some(was));
        if are_named || is_free && share_a_kernel_name(self.old.records[was], self.new.records[is])
        {
            self.fits[is] = Fit::One(was);
        }
    }
}

impl Tie {
    pub fn sentence(&self) -> String {
        let name = self.place.short();
        let all = crate::prose::first(3, "name", self.candidates.iter().cloned());
        match &all[..] {
            [one] => format!(
                "{name} is compared with nothing, since another name is as close to {one} in the baseline"
            ),
            _ => format!(
                "{name} is compared with nothing, since these fit it equally in the baseline: {}",
                all.join(", ")
            ),
        }
    }
}

/// Whatever their namespaces.
fn share_a_kernel_name(old: &FileRecord, new: &FileRecord) -> bool {
    let known: HashSet<_> = old.kernels.iter().map(|it| it.template.rsplit("::").next()).collect();
    new.kernels.iter().any(|it| known.contains(&it.template.rsplit("::").next()))
}
