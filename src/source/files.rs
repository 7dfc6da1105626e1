//! Finds and reads source files.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rayon::prelude::*;
use serde::Serialize;

use super::outline::Outline;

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
    lines: OnceLock<Lines>,
    outline: OnceLock<Result<Outline, String>>,
}

struct Lines {
    starts: Vec<usize>,
    /// Offsets of the bytes that do not start a character, so that a column costs no scan.
    continuations: Vec<usize>,
}

impl SourceFile {
    pub fn new(path: String, bytes: &[u8]) -> Self {
        Self {
            path,
            text: encoding_rs::UTF_8.decode(bytes).0.into_owned(),
            lines: OnceLock::new(),
            outline: OnceLock::new(),
        }
    }

    /// Reads the file at `location`, to be known as `path`.
    pub fn read(location: &Path, path: String) -> Result<Self, Unreadable> {
        let mut bytes = Vec::new();
        let read = File::open(location)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        let reason = match read {
            Ok(size) if size as u64 <= MAX_FILE_BYTES => return Ok(Self::new(path, &bytes)),
            Ok(_) => {
                format!("larger than {} MB, the limit for a source file", MAX_FILE_BYTES >> 20)
            }
            Err(error) => error.to_string(),
        };
        Err(Unreadable { path, reason })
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
            Lines {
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

/// Which files of a folder to read. Either way, only CUDA and C++ files are.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    /// Those that no `.gitignore` excludes.
    NotIgnored,
    /// Those whose relative path the caller accepts, ignored or not.
    Matching(&'a (dyn Fn(&str) -> bool + Sync)),
}

/// Reads the selected files under `root`, in path order. Links to folders are not followed.
pub(super) fn discover(root: &Path, selection: Selection) -> Vec<Result<SourceFile, Unreadable>> {
    let relative = |path: &Path| {
        let parts = path.strip_prefix(root).unwrap_or(path).iter();
        parts.map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
    };
    let honour_ignores = matches!(selection, Selection::NotIgnored);
    let walk = ignore::WalkBuilder::new(root)
        .standard_filters(false)
        .git_ignore(honour_ignores)
        .git_exclude(honour_ignores)
        .require_git(false)
        .filter_entry(|entry| entry.file_name() != ".git")
        .build();
    let mut found: Vec<(String, PathBuf)> = Vec::new();
    let mut failures = Vec::new();
    for entry in walk {
        match entry {
            Ok(entry) => {
                let path = relative(entry.path());
                let selected = match selection {
                    Selection::NotIgnored => true,
                    Selection::Matching(accepts) => accepts(&path),
                };
                if selected && is_source_name(&path) && entry.path().is_file() {
                    found.push((path, entry.into_path()));
                }
            }
            Err(ignore::Error::WithPath { path, err }) => {
                failures.push(Unreadable { path: relative(&path), reason: err.to_string() })
            }
            Err(error) => failures.push(Unreadable { path: ".".into(), reason: error.to_string() }),
        }
    }
    found.sort();
    failures.sort();
    let read = found.into_par_iter().map(|(path, location)| SourceFile::read(&location, path));
    read.chain(failures.into_par_iter().map(Err)).collect()
}
