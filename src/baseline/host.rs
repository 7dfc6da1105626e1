//! How host code changed between two builds.

use std::collections::BTreeSet;

use super::{FileRecord, Snapshot, pair};
use crate::gpu::driver::Need;
use crate::gpu::library::Library;

/// One host binary that is in both builds, with or without device code in either.
#[derive(Clone)]
pub(crate) struct HostChange {
    pub name: String,
    pub shown_name: String,
    /// Among the new build's `Build::hosts`.
    pub index: usize,
    pub added: Vec<Library>,
    pub removed: Vec<Library>,
    pub needs: [Option<Need>; 2],
}

impl HostChange {
    pub fn moves_the_floor(&self) -> bool {
        let [old, new] = self.needs.map(|need| need.map(Need::driver));
        old != new
    }

    pub fn is_change(&self) -> bool {
        !self.added.is_empty() || !self.removed.is_empty() || self.moves_the_floor()
    }
}

impl Snapshot {
    /// Each with its file, and its index among `Build::hosts`.
    fn hosts(&self) -> Vec<(&FileRecord, usize, &BTreeSet<Library>)> {
        let files =
            self.files.iter().filter(|file| file.libraries.is_some()).chain(&self.host_only);
        let hosts = files.enumerate();
        hosts.filter_map(|(index, file)| Some((file, index, file.libraries.as_ref()?))).collect()
    }

    /// With `are_lone`, each snapshot is of one file, and the two are compared whatever their names.
    pub fn hosts_since(&self, old: &Self, are_lone: bool) -> Vec<HostChange> {
        let (old, new) = (old.hosts(), self.hosts());
        let [old_names, new_names] =
            [&old, &new].map(|hosts| Vec::from_iter(hosts.iter().map(|host| host.0.name.as_str())));
        let pairs = if are_lone && (old.len(), new.len()) == (1, 1) {
            vec![Some(0)]
        } else {
            pair(&old_names, &new_names)
        };
        let change =
            |(at, &(file, index, new)): (Option<usize>, &(&FileRecord, _, &BTreeSet<Library>))| {
                let (old_file, _, old) = old[at?];
                Some(HostChange {
                    name: file.name.clone(),
                    shown_name: file.shown_name().into(),
                    index,
                    added: new.difference(old).cloned().collect(),
                    removed: old.difference(new).cloned().collect(),
                    needs: [old_file.facts.need, file.facts.need],
                })
            };
        pairs.into_iter().zip(&new).filter_map(change).collect()
    }
}
