//! Finds and reads source files.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use serde::Serialize;

use super::outline::{FunctionDefinition, Outline};
use crate::files::{decode, open, read_capped};

/// The largest source file that is read.
pub const MAX_FILE_BYTES: u64 = 8 << 20;

const EXTENSIONS: &[&str] =
    &["cu", "cuh", "h", "hh", "hpp", "hxx", "inl", "inc", "ipp", "tpp", "cc", "cpp", "cxx"];

/// A line and a column in characters, both counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// A file that could not be read, and why.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unreadable {
    pub path: String,
    pub reason: String,
}

/// The text of one source file.
pub struct SourceFile {
    pub path: String,
    pub text: String,
    lines: OnceLock<LineStarts>,
    quoted: OnceLock<Vec<Arc<str>>>,
    outline: OnceLock<Result<Outline, String>>,
}

struct LineStarts {
    starts: Vec<usize>,
    /// Offsets of the bytes that do not start a character, so that a column costs no scan.
    continuations: Vec<usize>,
}

impl SourceFile {
    pub fn new(path: String, bytes: &[u8]) -> Self {
        Self {
            path,
            text: decode(bytes).into_owned(),
            quoted: OnceLock::new(),
            lines: OnceLock::new(),
            outline: OnceLock::new(),
        }
    }

    /// Reads the file at `location`, to be known as `path`.
    pub fn read(location: &Path, path: String) -> Result<Self, Unreadable> {
        match open(location).and_then(|file| read_capped(file, MAX_FILE_BYTES, "source")) {
            Ok(bytes) => Ok(Self::new(path, &bytes)),
            Err(error) => Err(Unreadable { path, reason: error.to_string() }),
        }
    }

    /// The text of a line, without its ending.
    pub fn line(&self, number: usize) -> Arc<str> {
        let lines = self.quoted.get_or_init(|| self.text.lines().map(Arc::from).collect());
        lines.get(number.wrapping_sub(1)).cloned().unwrap_or_default()
    }

    /// The lines of the function around a line, from its name's to its closing brace's.
    pub fn function_around(&self, line: usize) -> Option<RangeInclusive<usize>> {
        let functions = &self.outline().ok()?.functions;
        let lines = |it: &FunctionDefinition| {
            self.position(it.signature.at).line..=self.position(it.body.end.saturating_sub(1)).line
        };
        let (mut first, last) =
            functions.iter().map(lines).rfind(|lines| lines.contains(&line))?.into_inner();
        // Its specifiers, its bounds and `template` can stand on lines of their own.
        let ends_another = |text: &str| {
            text.trim().is_empty()
                || text.contains([';', '}', '{', '#'])
                || text.trim_start().starts_with(['/', '*'])
        };
        while first > 1 && !ends_another(&self.line(first - 1)) {
            first -= 1;
        }
        Some(first..=last)
    }

    pub(super) fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub(super) fn outline(&self) -> Result<&Outline, &String> {
        self.outline.get_or_init(|| Outline::of(&self.text)).as_ref()
    }

    pub(super) fn position(&self, offset: usize) -> Position {
        let lines = self.lines.get_or_init(|| {
            let bytes = self.text.as_bytes();
            let breaks = memchr::memchr_iter(b'\n', bytes).map(|at| at + 1);
            LineStarts {
                starts: [0].into_iter().chain(breaks).collect(),
                continuations: (0..bytes.len())
                    .filter(|&at| !self.text.is_char_boundary(at))
                    .collect(),
            }
        });
        let line = lines.starts.partition_point(|&start| start <= offset);
        let characters = |end: usize| end - lines.continuations.partition_point(|&at| at < end);
        Position { line, column: characters(offset) - characters(lines.starts[line - 1]) + 1 }
    }
}

/// Whether the name is that of a CUDA or C++ file.
pub fn is_source_name(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| {
        EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension))
    })
}

/// How much the search of a folder may take on.
#[derive(Clone, Copy)]
pub struct SearchBudget {
    /// Files and folders of any kind.
    pub entries: usize,
    /// Of source text.
    pub bytes: u64,
}

/// Reads the source files under `root` that git does not ignore, in path order.
/// `None` if they exceed the budget. Links to folders are not followed.
pub(super) fn discover(
    root: &Path,
    budget: SearchBudget,
) -> Option<Vec<Result<SourceFile, Unreadable>>> {
    let relative = |path: &Path| {
        let parts = path.strip_prefix(root).unwrap_or(path).iter();
        parts.map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
    };
    // Outside a repository, as in an unpacked release, only the folder's own `.gitignore` files count.
    let in_repository = root
        .canonicalize()
        .is_ok_and(|root| root.ancestors().any(|folder| folder.join(".git").exists()));
    let walk = ignore::WalkBuilder::new(root)
        .standard_filters(false)
        .git_ignore(true)
        .git_exclude(true)
        .parents(in_repository)
        .require_git(in_repository)
        .filter_entry(|entry| entry.file_name() != ".git")
        .build();
    let (mut found, mut failures, mut bytes) = (Vec::new(), Vec::new(), 0u64);
    for (seen, entry) in walk.enumerate() {
        match entry {
            Ok(entry) if is_source_name(&entry.file_name().to_string_lossy()) => {
                if let Some(file) = entry.path().metadata().ok().filter(|file| file.is_file()) {
                    bytes = bytes.saturating_add(file.len().min(MAX_FILE_BYTES));
                    found.push((relative(entry.path()), entry.into_path()));
                }
            }
            Ok(_) => {}
            Err(ignore::Error::WithPath { path, err }) => {
                failures.push(Unreadable { path: relative(&path), reason: err.to_string() })
            }
            Err(error) => failures.push(Unreadable { path: ".".into(), reason: error.to_string() }),
        }
        if seen >= budget.entries || bytes > budget.bytes {
            return None;
        }
    }
    found.sort();
    failures.sort();
    let read = found.into_par_iter().map(|(path, location)| SourceFile::read(&location, path));
    Some(read.chain(failures.into_par_iter().map(Err)).collect())
}
