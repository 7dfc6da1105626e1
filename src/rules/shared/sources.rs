//! The source files that a policy asks to have checked, each read and parsed once.

use std::collections::HashSet;
use std::path::Path;

use cudagate_source::{
    AnalysisMode, KernelName, Launch, Listing, Position, SourceFile, is_source_name,
};

use super::keys::{LINT, SOURCES};
use crate::diagnostic::{Location, Origin, Problem};
use crate::input::{Discovery, Place};
use crate::names::Name;
use crate::names::readable::NameParts;
use crate::policy::{Policy, Typed};
use crate::prose;
use crate::source_files::{SearchBudget, SourceFiles};

/// Empty unless the policy sets `sources` or `lint`.
#[derive(Default)]
pub(crate) struct CheckedSources {
    pub is_read: bool,
    pub all: SourceFiles,
    /// In the order of the files; `None` for one that could not be parsed.
    listings: Vec<Option<Listing>>,
    pub problems: Vec<Problem>,
}

impl CheckedSources {
    pub fn read(policy: &Policy) -> Self {
        let mut sources = Self { is_read: true, ..Self::default() };
        let lint = policy.top.get(&LINT).filter(|lint| *lint.value);
        match (policy.top.get(&SOURCES), &lint) {
            (Some(globs), _) => sources.read_listed(policy, globs.value),
            (None, Some(lint)) => sources.read_working_directory(policy, &lint.setting.origin),
            (None, None) => return Self::default(),
        }
        let mode = if lint.is_some() { AnalysisMode::Full } else { AnalysisMode::Launches };
        sources.listings = sources.all.analyse(mode);
        sources
    }

    fn read_listed(&mut self, policy: &Policy, globs: &[Typed<String>]) {
        let found = Discovery::of(globs.iter().map(|glob| glob.value.as_str()), &policy.exclude);
        let mut matched = HashSet::new();
        let mut files = Vec::new();
        for file in found.artifacts {
            if is_source_name(&file.place.file) {
                matched.extend(file.patterns);
                files.push((file.place.file, file.path));
            }
        }
        for (index, glob) in globs.iter().enumerate() {
            if !matched.contains(&index) {
                let problem = Problem::new(format!("`{}` matches no CUDA or C++ file", glob.value));
                self.problems.push(problem.at(&glob.origin));
            }
        }
        self.all = SourceFiles::read(&files);
        self.all.unreadable.splice(..0, found.unreadable);
    }

    fn read_working_directory(&mut self, policy: &Policy, origin: &Origin) {
        let problem = match working_directory(policy) {
            Some(found) if found.sources.files.is_empty() && found.unreadable.is_empty() => {
                "`lint` finds no CUDA or C++ file in the working directory"
            }
            Some(found) => return self.all = found,
            None => "the working directory is too large to search for sources",
        };
        self.problems
            .push(Problem::new(problem).at(origin).with_hint("list the files under `sources`"));
    }
    /// The files that were parsed.
    pub fn files(&self) -> impl Iterator<Item = (&SourceFile, &Listing)> {
        let files = self.all.sources.files.iter().zip(&self.listings);
        files.filter_map(|(file, listing)| Some((file, listing.as_ref()?)))
    }

    pub fn launches(&self) -> impl Iterator<Item = (&SourceFile, &Launch)> {
        self.files()
            .flat_map(|(file, listing)| listing.launches.iter().map(move |launch| (file, launch)))
    }

    /// Says which functions were checked only in part.
    pub fn note(&self) -> Option<String> {
        let mut functions = Vec::new();
        for (file, listing) in self.files() {
            for at in &listing.partly_parsed {
                functions.push(format!("{}:{}", file.path, at.line));
            }
        }
        let count = prose::count(functions.len(), "function");
        let first = prose::some_of(3, "function", functions)?;
        Some(format!("{count} could be parsed only in part: {first}"))
    }
}

/// The sources when the policy lists none; `None` in a folder, such as a home folder, too large to search quickly.
pub(in crate::rules) fn working_directory(policy: &Policy) -> Option<SourceFiles> {
    let budget = SearchBudget { entries: 50_000, bytes: 256 << 20 };
    let mut found = SourceFiles::search(Path::new("."), budget)?;
    found.sources.files.retain(|file| !policy.exclude.excludes(&Place::on_disk(&file.path)));
    found.unreadable.retain(|(place, _)| !policy.exclude.excludes(place));
    Some(found)
}

/// The name that starts at a position.
pub(in crate::rules) fn location(file: &SourceFile, position: Position) -> Location {
    let text = file.line(position.line);
    let name = text
        .chars()
        .skip(position.column - 1)
        .take_while(|&c| c.is_alphanumeric() || "_:.".contains(c));
    Location {
        path: file.path.as_str().into(),
        line: position.line as u32,
        column: position.column as u32,
        width: name.count().max(1) as u32,
        text,
    }
}

/// A compiled kernel's name, in the form that the sources are searched by.
pub(in crate::rules) fn parts_of(name: &Name) -> KernelName {
    let NameParts { qualified, arguments, parameters } = name.signature();
    KernelName::new(qualified, arguments.as_deref(), parameters.as_deref(), name.file_hint())
}
