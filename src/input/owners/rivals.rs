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
    let names = metadata.iter().filter_map(|(path, it)| Some((up(path, 1), it.owners.first()?)));
    let names: HashMap<&str, &Owner> = names.collect();
    let mut copies: HashMap<String, Vec<(&str, Rival)>> = HashMap::new();
    for (path, record) in metadata.iter().filter(|(_, it)| !it.libraries.is_empty()) {
        let folder = up(path, 1);
        let by_folder = || {
            let (name, version) = file_name(folder.strip_suffix(".dist-info/")?).split_once('-')?;
            Owner::new(name, version)
        };
        let Some(owner) = names.get(folder).copied().cloned().or_else(by_folder) else { continue };
        for library in &record.libraries {
            let rival = Rival { owner: owner.clone(), bytes: library.bytes };
            let path = joined(up(path, 2), &library.path.replace('\\', "/"));
            copies.entry(path).or_default().push((&library.hash, rival));
        }
    }
    // Hashes of two kinds differ whatever the contents are.
    let differ = |(a, b): (&str, &str)| a != b && a.split('=').next() == b.split('=').next();
    copies.retain(|_, copies| copies.iter().any(|copy| differ((copies[0].0, copy.0))));
    let rivals = |copies: Vec<(_, Rival)>| copies.into_iter().map(|(_, rival)| rival).collect();
    copies.into_iter().map(|(path, copies)| (path, rivals(copies))).collect()
}
