//! Lists of globs that must each match something, and the files in which to look.

use std::collections::BTreeMap;

use super::context::{BuildContext, FileContext};
use super::ledger::RuleOutput;
use crate::diagnostic::Level;
use crate::gpu::SmSelector;
use crate::input::Place;
use crate::policy::{Key, Setting, SettingValue};

pub(in crate::rules) struct GlobList<'a, T> {
    pub globs: &'a T,
    pub setting: &'a Setting,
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
        self.files.iter().any(|file| file.settings().added(key).any(|it| it == glob))
            || self.without_code.iter().any(|place| {
                context.policy.merged_for(place).settings().added(key).any(|it| it == glob)
            })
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
    output: &mut RuleOutput<'a>,
    key: &Key<T>,
) -> Vec<GlobList<'a, T>> {
    let mut lists: BTreeMap<usize, GlobList<T>> = BTreeMap::new();
    let with_code = context.files.iter().map(|file| (file.place(), Some(file)));
    for (place, file) in with_code.chain(context.build.without_code().map(|place| (place, None))) {
        let merged = context.policy.merged_for(place);
        for (SettingValue { value: globs, setting }, sm) in merged.all(key) {
            let Some(level) = output.level(merged.settings()) else { continue };
            let empty =
                GlobList { globs, setting, sm, level, files: Vec::new(), without_code: Vec::new() };
            let list = lists.entry(setting.id).or_insert(empty);
            list.level = list.level.min(level);
            match file {
                Some(file) => list.files.push(file),
                None => list.without_code.push(place),
            }
        }
    }
    if let Some(top) = context.policy.top.get(key).and_then(|top| lists.get_mut(&top.setting.id)) {
        top.files = context.files.iter().collect();
    }
    lists.into_values().collect()
}
