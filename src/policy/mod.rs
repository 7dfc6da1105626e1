//! YAML with spans to checked settings, and the overrides that refine them.
//!
//! This module knows no rule. It reads the keys in the `Vocabulary` that it is given.

mod entry;
mod kernel_glob;
mod key;
mod read;
mod resolve;
mod schema;
mod settings;
pub(crate) mod values;
pub(crate) mod write;
mod yaml;

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use jiff::civil::Date;

pub(crate) use entry::Typed;
pub(crate) use kernel_glob::{KernelForms, KernelGlob, KernelGlobs};
pub(crate) use key::{
    AnyKey, Counted, Demand, IfIdle, Key, KeyGroup, Prerequisite, RuleName, Selectors, Shape,
    Vocabulary,
};
pub(crate) use resolve::{FileMatch, FileSelections, GlobAt};
pub(crate) use schema::schema;
pub(crate) use settings::{LevelSetting, Merged, Setting, SettingValue, Settings, SettingsLayer};
pub(crate) use values::Tolerance;

use crate::gpu::SmSelector;
use yaml::MapEntry;

use crate::diagnostic::{Location, Origin, Problem};
use crate::files::{decode, open, read_capped};
use crate::input::{Exclusions, PathGlob};
use crate::paths::with_slashes;

/// Where a policy is looked for, in order.
pub(crate) const USUAL_PATHS: [&str; 3] = ["cudagate.yml", "cudagate.yaml", ".github/cudagate.yml"];

const MAX_POLICY_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(crate) struct Policy {
    /// The file's first line, for findings that no one setting causes.
    pub start: Option<Location>,
    pub artifacts: Vec<Typed<String>>,
    pub exclude: Exclusions,
    pub top: SettingsLayer,
    pub overrides: Vec<Override>,
    /// Overrides whose day has passed. They apply to nothing.
    pub expired: Vec<Override>,
    pub ignored: Vec<Ignored>,
    /// What was read otherwise than YAML would have it.
    pub notes: Vec<String>,
    /// The run saves the first snapshot, so it has a use even if it judges nothing.
    pub awaits_baseline: bool,
    index: resolve::OverrideIndex,
}

/// An empty list of selectors selects everything.
pub(crate) struct Override {
    pub origin: Origin,
    /// The selectors as they were typed, to name the override by.
    pub selectors: String,
    pub files: Vec<Typed<PathGlob>>,
    pub kernels: Vec<Typed<KernelGlob>>,
    pub sm: Vec<SmSelector>,
    pub layer: SettingsLayer,
    pub reason: Option<String>,
    pub until: Option<Typed<Date>>,
}

impl Override {
    fn new(origin: Origin, selectors: String) -> Self {
        Self {
            origin,
            selectors,
            files: Vec::new(),
            kernels: Vec::new(),
            sm: Vec::new(),
            layer: SettingsLayer::default(),
            reason: None,
            until: None,
        }
    }
}

/// Something that was written and can have no effect, whatever the artifacts are.
#[derive(Clone)]
pub(crate) struct Ignored {
    pub message: String,
    pub cure: String,
    pub origin: Origin,
    /// Tells it from others in every release.
    pub subject: String,
    pub details: Vec<String>,
    /// The items of a list that it concerns.
    pub items: Vec<String>,
}

impl Ignored {
    pub fn new(message: String, cure: &str, origin: Origin) -> Self {
        let subject = message.clone();
        Self { message, cure: cure.into(), origin, subject, details: Vec::new(), items: Vec::new() }
    }
}

/// A command-line flag that replaces one key.
pub(crate) struct Flag {
    /// Without its dashes.
    pub name: &'static str,
    /// Like `limits.local`.
    pub key: &'static str,
    pub values: Vec<String>,
}

/// Its path as reports show it, and its bytes.
pub(crate) fn read_file(path: &Path) -> Result<(String, Vec<u8>), Problem> {
    let shown = with_slashes(&path.to_string_lossy());
    match open(path).and_then(|file| read_capped(file, MAX_POLICY_BYTES, "policy")) {
        Ok(bytes) => Ok((shown, bytes)),
        Err(error) => Err(Problem::new(format!("cannot read the policy {shown}: {error}"))),
    }
}

impl Policy {
    pub fn load(
        path: Option<&Path>,
        flags: &[Flag],
        today: Date,
        vocabulary: &Vocabulary,
    ) -> Result<Self, Vec<Problem>> {
        let Some(path) = path else {
            return Self::parse(None, flags, today, vocabulary);
        };
        let (shown, bytes) = read_file(path).map_err(|problem| vec![problem])?;
        Self::parse(Some((&shown, &decode(&bytes))), flags, today, vocabulary)
    }

    /// `file` is a path and its text.
    pub fn parse(
        file: Option<(&str, &str)>,
        flags: &[Flag],
        today: Date,
        vocabulary: &Vocabulary,
    ) -> Result<Self, Vec<Problem>> {
        let mut policy = Self::default();
        let mut reader = read::PolicyReader::new(vocabulary);
        if let Some((path, text)) = file {
            let first_line = text.lines().next().unwrap_or_default().into();
            policy.start = Some(Location {
                path: path.into(),
                line: 1,
                column: 1,
                width: 1,
                text: first_line,
            });
            let (root, note) = yaml::parse(path, text).map_err(|problem| vec![problem])?;
            policy.notes.extend(note);
            reader.policy(&root, &mut policy);
        }
        for flag in flags {
            let origin = Origin::Flag(format!("--{}={}", flag.name, flag.values.join(",")).into());
            reader.top_entry(&MapEntry::of_flag(flag.key, &flag.values, &origin), &mut policy);
        }
        if !reader.problems.is_empty() {
            return Err(reader.problems);
        }
        let expired = policy
            .overrides
            .extract_if(.., |item| item.until.as_ref().is_some_and(|it| it.value < today));
        policy.expired = expired.collect();
        policy.index = resolve::OverrideIndex::new(&policy.overrides);
        policy.ignored = reader.ignored;
        Ok(policy)
    }

    /// The top-level settings, then each override's.
    pub fn layers(&self) -> impl Iterator<Item = &SettingsLayer> {
        [&self.top].into_iter().chain(self.overrides.iter().map(|item| &item.layer))
    }

    pub fn requirements(&self) -> impl Iterator<Item = &Setting> {
        self.layers().flat_map(SettingsLayer::requirements)
    }

    pub fn replace_artifacts(&mut self, arguments: &[String]) {
        self.artifacts.clear();
        for path in arguments {
            self.artifacts
                .push(Typed { value: path.clone(), origin: Origin::Flag(path.as_str().into()) });
        }
    }

    fn required_keys(&self) -> HashSet<String> {
        self.requirements().map(|setting| setting.key.info().path()).collect()
    }

    /// Takes out a key, and the requirements that can do nothing without it. Gives the names of those.
    pub fn drop_key(&mut self, key: &str) -> BTreeSet<&'static str> {
        let mut required = self.required_keys();
        required.remove(key);
        let mut dropped = BTreeSet::new();
        for layer in self.overrides.iter_mut().map(|item| &mut item.layer).chain([&mut self.top]) {
            layer.settings.retain(|setting| {
                let info = setting.key.info();
                let needs_it = unmet(setting, &required).is_some_and(|it| it.keys.contains(&key));
                if needs_it {
                    dropped.insert(info.outer_name());
                }
                !needs_it && info.path() != key
            });
        }
        dropped
    }

    /// Settings that would do nothing, and so let a build pass unchecked.
    pub fn contradictions(&self) -> Vec<Problem> {
        let required = self.required_keys();
        let mut problems = Vec::new();
        let mut told = HashSet::new();
        for setting in self.requirements() {
            let name = setting.key.info().outer_name();
            if let Some(Prerequisite { keys, hint }) = unmet(setting, &required)
                && told.insert(name)
            {
                let problem = Problem::new(format!("`{name}` needs `{}`", keys.join("` or `")));
                problems.push(problem.at(&setting.origin).with_hint(hint));
            }
        }
        if required.is_empty() && !self.awaits_baseline {
            let problem = Problem::new(match self.start {
                Some(_) => "the policy has no requirement, so nothing could fail it",
                None => "there is no policy and no flag with a requirement, so nothing could fail",
            });
            problems.push(problem.with_hint(
                "set `archs`, `gpus`, `limits` or `baseline`, or run `cudagate init PATH`",
            ));
        }
        problems
    }
}

/// The setting's prerequisite, if none of its keys is among those that are `required`.
fn unmet(setting: &Setting, required: &HashSet<String>) -> Option<Prerequisite> {
    let needs = setting.demand.as_ref()?.needs?;
    if needs.keys.iter().any(|&key| required.contains(key)) { None } else { Some(needs) }
}
