//! The size of each package on disk, and where its growth lies.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Snapshot;
use super::comparison::Comparison;
use crate::input::{Place, without_versions};

#[derive(Default)]
pub(crate) struct PackageRecord {
    /// Without versions.
    pub name: String,
    pub place: Place,
    pub bytes: u64,
    /// `None` if that was not recorded, and then neither were `members`.
    pub unpacked_bytes: Option<u64>,
    /// The large ones that have no device code, each with its size.
    pub members: Vec<(String, u64)>,
}

/// A package that is in both builds and changed in size.
pub(crate) struct PackageChange {
    pub name: String,
    pub bytes: [u64; 2],
    pub parts: Option<[Parts; 2]>,
    /// Those without device code that changed by over 1%, the greatest change first. A size is 0
    /// where the member is absent or small.
    pub members: Vec<(String, [u64; 2])>,
}

/// All of a package, unpacked.
#[derive(Clone, Copy)]
pub(crate) struct Parts {
    pub device_code: u64,
    /// The rest of the files that have device code.
    pub host_code: u64,
    pub other_files: u64,
}

impl PackageRecord {
    fn parts(&self, snapshot: &Snapshot) -> Option<Parts> {
        let mut device_code = 0_u64;
        let mut files = 0_u64;
        for file in snapshot.files.iter().filter(|file| file.place.file == self.place.file) {
            device_code = device_code.saturating_add(file.stored_bytes);
            files = files.saturating_add(file.file_bytes);
        }
        let other_files = self.unpacked_bytes?.saturating_sub(files);
        Some(Parts { device_code, host_code: files.saturating_sub(device_code), other_files })
    }
}

impl Comparison<'_> {
    pub(super) fn package_changes(&self) -> Vec<PackageChange> {
        let old = self.old.snapshot;
        let new = self.new.snapshot;
        let by_place = BTreeMap::from_iter(old.packages.iter().map(|it| (&it.place, it)));
        let mut changes = Vec::new();
        for now in &new.packages {
            let paired = || {
                let at = self.new.packages.binary_search_by(|it| it.place.cmp(&now.place)).ok()?;
                let place = &self.old.packages[self.package_fits[at].one()?].place;
                by_place.get(place).copied().filter(|it| !self.is_unsure_of(it))
            };
            let are_lone = (old.packages.len(), new.packages.len()) == (1, 1);
            let Some(before) = if are_lone { old.packages.first() } else { paired() }
                .filter(|it| it.bytes != now.bytes)
            else {
                continue;
            };
            let parts = before.parts(old).zip(now.parts(new)).map(<[Parts; 2]>::from);
            let members = if parts.is_some() { member_changes(before, now) } else { Vec::new() };
            changes.push(PackageChange {
                name: now.name.clone(),
                bytes: [before.bytes, now.bytes],
                parts,
                members,
            });
        }
        changes
    }

    /// A snapshot without versions can have two packages of one name.
    fn is_unsure_of(&self, old: &PackageRecord) -> bool {
        let all = &self.old.snapshot.packages;
        old.unpacked_bytes.is_none() && all.iter().filter(|it| it.name == old.name).count() > 1
    }
}

fn member_changes(old: &PackageRecord, new: &PackageRecord) -> Vec<(String, [u64; 2])> {
    let mut sizes: BTreeMap<String, (&str, [u64; 2])> = BTreeMap::new();
    for (side, package) in [old, new].into_iter().enumerate() {
        for (name, bytes) in &package.members {
            let entry = sizes.entry(without_versions(name)).or_default();
            entry.0 = name;
            entry.1[side] = entry.1[side].saturating_add(*bytes);
        }
    }
    let changed = sizes.into_values().filter(|(_, [old, new])| old.abs_diff(*new) > old / 100);
    let mut changes = Vec::from_iter(changed.map(|(name, bytes)| (name.to_owned(), bytes)));
    changes.sort_by_key(|(_, [old, new])| Reverse(old.abs_diff(*new)));
    changes
}
