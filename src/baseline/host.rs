//! How host code changed between two builds.

use super::Snapshot;
use super::comparison::Comparison;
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

impl Comparison<'_> {
    /// In the order of the new build's `Build::hosts`.
    pub fn host_changes(&self) -> Vec<HostChange> {
        let Snapshot { files, host_only, .. } = self.new.snapshot;
        let all = files.iter().filter(|file| file.libraries.is_some()).chain(host_only);
        let indexes = all.enumerate().filter(|(_, file)| file.libraries.is_some()).map(|it| it.0);
        let hosts =
            self.new.records.iter().zip(&self.fits).filter(|(file, _)| file.libraries.is_some());
        let mut changes = Vec::new();
        for (index, (file, fit)) in indexes.zip(hosts) {
            let Some(old_file) = fit.one().map(|old| self.old.records[old]) else { continue };
            let (Some(old), Some(new)) = (&old_file.libraries, &file.libraries) else { continue };
            changes.push(HostChange {
                name: file.name.clone(),
                shown_name: file.shown_name(),
                index,
                added: new.difference(old).cloned().collect(),
                removed: old.difference(new).cloned().collect(),
                needs: [old_file.facts.need, file.facts.need],
            });
        }
        changes
    }
}
