//! YAML with spans to checked settings, and the overrides that refine them.

mod kernel_glob;
mod keys;
mod read;
mod resolve;
mod schema;
mod settings;
pub(crate) mod values;
mod yaml;

use std::io::Read;
use std::path::Path;

use jiff::civil::Date;

pub(crate) use kernel_glob::KernelGlob;
pub(crate) use resolve::{FileRules, Scope};
pub(crate) use schema::schema;
pub(crate) use settings::{Coverage, Set, Settings};
pub(crate) use values::{SmSelector, Tolerance};

use crate::finding::{Location, Origin, Problem};
use crate::input::{PathGlob, with_slashes};
use crate::parse::bytes::open;
use crate::prose;

/// Where a policy is looked for, in order.
pub(crate) const USUAL_PATHS: [&str; 3] = ["cudagate.yml", "cudagate.yaml", ".github/cudagate.yml"];

const MAX_POLICY_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(crate) struct Policy {
    /// The file's first line, for findings that no one setting causes.
    pub start: Option<Location>,
    pub artifacts: Vec<Set<String>>,
    pub exclude: Vec<PathGlob>,
    pub baseline: Option<Set<String>>,
    pub sources: Vec<Set<String>>,
    /// Present only when true.
    pub lint: Option<Set<bool>>,
    pub settings: Settings,
    pub overrides: Vec<Override>,
    /// Overrides whose day has passed. They apply to nothing.
    pub expired: Vec<Override>,
}

/// An empty list of selectors selects everything.
pub(crate) struct Override {
    pub origin: Origin,
    /// The selectors as they were typed, to name the override by.
    pub selectors: String,
    pub files: Vec<PathGlob>,
    pub kernels: Vec<KernelGlob>,
    pub sm: Vec<SmSelector>,
    pub settings: Settings,
    pub reason: Option<String>,
    pub until: Option<Set<Date>>,
}

impl Override {
    fn new(origin: Origin, selectors: String) -> Self {
        let (files, kernels, sm) = Default::default();
        Self {
            origin,
            selectors,
            files,
            kernels,
            sm,
            settings: Settings::default(),
            reason: None,
            until: None,
        }
    }
}

/// A command-line flag that replaces one key.
pub(crate) struct Flag {
    /// Without its dashes.
    pub name: &'static str,
    /// The path to the key: `["limits", "local"]`.
    pub keys: &'static [&'static str],
    pub value: String,
}

impl Policy {
    pub fn load(path: Option<&Path>, flags: &[Flag], today: Date) -> Result<Self, Vec<Problem>> {
        let Some(path) = path else {
            return Self::parse(None, flags, today);
        };
        let shown = with_slashes(&path.to_string_lossy());
        let mut bytes = Vec::new();
        let problem = match open(path)
            .and_then(|file| file.take(MAX_POLICY_BYTES + 1).read_to_end(&mut bytes))
        {
            Ok(size) if size as u64 <= MAX_POLICY_BYTES => {
                return Self::parse(Some((&shown, &prose::decode(&bytes))), flags, today);
            }
            Ok(_) => {
                format!("it exceeds the policy size limit of {}", prose::size(MAX_POLICY_BYTES))
            }
            Err(error) => error.to_string(),
        };
        Err(vec![Problem::new(format!("cannot read the policy {shown}: {problem}"))])
    }

    /// `file` is a path and its text.
    pub fn parse(
        file: Option<(&str, &str)>,
        flags: &[Flag],
        today: Date,
    ) -> Result<Self, Vec<Problem>> {
        let (mut policy, mut reader) = (Self::default(), read::Reader::default());
        if let Some((path, text)) = file {
            let first_line = text.lines().next().unwrap_or_default().into();
            policy.start = Some(Location {
                path: path.into(),
                line: 1,
                column: 1,
                width: 1,
                text: first_line,
            });
            reader.policy(&yaml::parse(path, text).map_err(|problem| vec![problem])?, &mut policy);
        }
        for flag in flags {
            let entry = read::flag_entry(
                flag.keys,
                &flag.value,
                &Origin::Flag(format!("--{}={}", flag.name, flag.value).into()),
            );
            entry.iter().for_each(|entry| reader.top_entry(entry, &mut policy));
        }
        let problems =
            if reader.problems.is_empty() { policy.contradictions() } else { reader.problems };
        if !problems.is_empty() {
            return Err(problems);
        }
        let has_expired =
            |item: &mut Override| item.until.as_ref().is_some_and(|until| until.value < today);
        policy.expired = policy.overrides.extract_if(.., has_expired).collect();
        Ok(policy)
    }

    /// The top-level settings, then each override's.
    pub fn layers(&self) -> impl Iterator<Item = &Settings> {
        [&self.settings].into_iter().chain(self.overrides.iter().map(|item| &item.settings))
    }

    /// Whether anything is asked of artifacts, as opposed to sources.
    pub fn judges_artifacts(&self) -> bool {
        // The launches in `sources` are held against artifacts, which only a lint run may lack.
        let has_launches =
            !self.sources.is_empty() && (self.lint.is_none() || !self.artifacts.is_empty());
        has_launches || self.baseline.is_some() || self.layers().any(Settings::has_requirement)
    }

    /// Settings that would do nothing, and so let a build pass unchecked.
    fn contradictions(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        if self.baseline.is_none() {
            let growth = self.layers().find_map(Settings::growth_origin);
            let problem = Problem::new("`growth` needs a baseline")
                .with_hint("set `baseline`, or pass --baseline");
            problems.extend(growth.map(|origin| problem.at(origin)));

            let no_jit = self.layers().filter_map(|layer| layer.jit.get()).find(|jit| !jit.value);
            let no_gpus = self.layers().all(|layer| layer.gpus.get().is_none());
            let problem = Problem::new("`jit: false` needs `gpus`")
                .with_hint("list the GPUs that must have a cubin");
            problems.extend(no_jit.filter(|_| no_gpus).map(|jit| problem.at(&jit.origin)));
        }
        if problems.is_empty() && !self.judges_artifacts() && self.lint.is_none() {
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
