//! The libraries that two of pip's packages have both installed. pip lets the later one win.

use std::collections::HashMap;

use super::claims::{joined, up};
use super::{Metadata, Owner};
use crate::input::name::file_name;

/// One of the packages that give a library different contents.
#[derive(Clone)]
pub(crate) struct Rival {
    pub owner: Owner,
    /// Of its copy.
    pub bytes: Option<u64>,
}

/// By the library's whole path.
pub(super) fn all(metadata: &[(String, &Metadata)]) -> HashMap<String, Vec<Rival>> {
    let mut owners: HashMap<&str, &Owner> = HashMap::new();
    for (path, record) in metadata {
        if let Some(owner) = record.owners.first() {
            owners.insert(up(path, 1), owner);
        }
    }
    let mut copies: HashMap<String, Vec<(&str, Rival)>> = HashMap::new();
    for (path, record) in metadata.iter().filter(|(_, it)| !it.libraries.is_empty()) {
        let folder = up(path, 1);
        let Some(owner) = owners.get(folder).copied().cloned().or_else(|| owner_by_name(folder))
        else {
            continue;
        };
        for library in &record.libraries {
            let rival = Rival { owner: owner.clone(), bytes: library.bytes };
            let path = joined(up(path, 2), &library.path.replace('\\', "/"));
            copies.entry(path).or_default().push((&library.hash, rival));
        }
    }
    let mut rivals = HashMap::new();
    for (path, copies) in copies {
        if copies.iter().any(|(hash, _)| contents_differ(copies[0].0, hash)) {
            rivals.insert(path, copies.into_iter().map(|(_, rival)| rival).collect());
        }
    }
    rivals
}

fn owner_by_name(folder: &str) -> Option<Owner> {
    let (name, version) = file_name(folder.strip_suffix(".dist-info/")?).split_once('-')?;
    Owner::new(name, version)
}

/// Hashes of two kinds differ whatever the contents are.
fn contents_differ(hash: &str, other: &str) -> bool {
    hash != other && hash.split('=').next() == other.split('=').next()
}
