//! Lists of globs that must each match something, and the files in which to look.

use std::collections::BTreeMap;

use super::context::{BuildContext, FileContext};
use super::ledger::Sheet;
use crate::diagnostic::Level;
use crate::gpu::SmSelector;
use crate::input::Place;
use crate::policy::{Key, Merged, Written};

pub(in crate::rules) struct GlobList<'a, T> {
    pub globs: &'a T,
    pub written: &'a Written,
    pub sm: &'a [SmSelector],
    pub level: Level,
    /// At the top of a policy, every file. In an override, those that it holds for.
    pub files: Vec<&'a FileContext<'a>>,
    /// The binaries that it holds for, and that have no device code.
    pub without_code: Vec<&'a Place>,
}

impl<'a, T> GlobList<'a, T> {
    /// Whether an override for any of its files has this glob under `except`.
    pub fn excepts(&self, context: &BuildContext, key: &Key<Vec<String>>, glob: &str) -> bool {
        let has_it = |merged: &Merged| merged.settings().added(key).any(|it| it == glob);
        self.files.iter().any(|file| has_it(&file.selections.all[0].merged))
            || self.without_code.iter().any(|place| has_it(&context.policy.merged_for(place)))
    }

    /// The one file that it concerns, if there is only one.
    pub fn sole_place(&self) -> Option<Place> {
        match (&self.files[..], &self.without_code[..]) {
            ([file], _) => Some(file.place().clone()),
            ([], [place]) => Some((*place).clone()),
            _ => None,
        }
    }
}

/// Each list that holds for some binary, be it one that was built without CUDA.
pub(in crate::rules) fn in_force<'a, T: Send + Sync + 'static>(
    context: &'a BuildContext<'a>,
    sheet: &mut Sheet<'a>,
    key: &Key<T>,
) -> Vec<GlobList<'a, T>> {
    let mut lists: BTreeMap<usize, GlobList<T>> = BTreeMap::new();
    let mut add = |merged: &Merged<'a>, file: Option<&'a FileContext<'a>>, place: &'a Place| {
        for (setting, sm) in merged.all(key) {
            let Some(level) = sheet.level(merged.settings()) else { continue };
            let (globs, written, files, without_code) =
                (setting.value, setting.written, Vec::new(), Vec::new());
            let list = lists.entry(written.id).or_insert(GlobList {
                globs,
                written,
                sm,
                level,
                files,
                without_code,
            });
            list.level = list.level.min(level);
            match file {
                Some(file) => list.files.push(file),
                None => list.without_code.push(place),
            }
        }
    };
    for file in context.files {
        add(&file.selections.all[0].merged, Some(file), file.place());
    }
    for place in context.build.without_code() {
        add(&context.policy.merged_for(place), None, place);
    }
    if let Some(top) = context.policy.top.get(key).and_then(|top| lists.get_mut(&top.written.id)) {
        top.files = context.files.iter().collect();
    }
    lists.into_values().collect()
}
