//! Finds and reads source files, and gives them to the analyser.

use std::path::Path;

use cudagate_source::{AnalysisMode, Listing, SourceFile, Sources, is_source_name};
use rayon::prelude::*;

use crate::fault::Fault;
use crate::files::{decode, open, read_capped};
use crate::input::Place;
use crate::paths;

/// The largest source file that is read.
const MAX_FILE_BYTES: u64 = 8 << 20;

/// How much the search of a folder may take on.
#[derive(Clone, Copy)]
pub(crate) struct SearchBudget {
    /// Files and folders of any kind.
    pub entries: usize,
    /// Of source text.
    pub bytes: u64,
}

/// Source files, and those that could not be read.
pub(crate) struct SourceFiles {
    pub sources: Sources,
    pub unreadable: Vec<(Place, Fault)>,
}

impl Default for SourceFiles {
    fn default() -> Self {
        Self { sources: Sources::new(Vec::new(), paths::beside), unreadable: Vec::new() }
    }
}

/// Reads the file at `location`, to be known as `path`.
pub(crate) fn read(location: &Path, path: &str) -> std::io::Result<SourceFile> {
    let bytes = read_capped(open(location)?, MAX_FILE_BYTES, "source")?;
    Ok(SourceFile::new(path.into(), decode(&bytes).into_owned()))
}

impl SourceFiles {
    /// Each file is given as the path to know it by, and its location.
    pub fn read(files: &[(String, impl AsRef<Path> + Sync)]) -> Self {
        let results: Vec<_> = files.par_iter().map(|(path, at)| read(at.as_ref(), path)).collect();
        let mut all = Self::default();
        for ((path, _), result) in files.iter().zip(results) {
            match result {
                Ok(file) => all.sources.files.push(file),
                Err(error) => all.unreadable.push(unreadable(path, error)),
            }
        }
        all
    }

    /// Reads the files under `root` that git does not ignore, in path order and with paths relative to
    /// it. `None` if they exceed the budget. Links to folders are not followed.
    pub fn search(root: &Path, budget: SearchBudget) -> Option<Self> {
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
        let mut found = Vec::new();
        let mut failures = Vec::new();
        let mut bytes = 0u64;
        for (seen, entry) in walk.enumerate() {
            match entry {
                Ok(entry) if is_source_name(&entry.file_name().to_string_lossy()) => {
                    if let Ok(file) = entry.path().metadata()
                        && file.is_file()
                    {
                        bytes = bytes.saturating_add(file.len().min(MAX_FILE_BYTES));
                        found.push((relative(entry.path(), root), entry.into_path()));
                    }
                }
                Ok(_) => {}
                Err(ignore::Error::WithPath { path, err }) => {
                    failures.push((relative(&path, root), err.to_string()))
                }
                Err(error) => failures.push((".".into(), error.to_string())),
            }
            if seen >= budget.entries || bytes > budget.bytes {
                return None;
            }
        }
        found.sort();
        failures.sort();
        let mut all = Self::read(&found);
        for (path, reason) in failures {
            all.unreadable.push(unreadable(&path, reason));
        }
        Some(all)
    }

    /// The listing of each file, in order. A file that cannot be parsed has none, and joins the unreadable.
    pub fn analyse(&mut self, mode: AnalysisMode) -> Vec<Option<Listing>> {
        self.sources.read_headers(|path| read(Path::new(path), path).ok());
        let mut listings = Vec::new();
        for (file, result) in self.sources.files.iter().zip(self.sources.analyse(mode)) {
            if let Err(reason) = &result {
                self.unreadable.push(unreadable(&file.path, reason));
            }
            listings.push(result.ok());
        }
        listings
    }
}

fn unreadable(path: &str, reason: impl ToString) -> (Place, Fault) {
    (Place::on_disk(path), Fault::damage(reason.to_string()))
}

fn relative(path: &Path, root: &Path) -> String {
    let parts = path.strip_prefix(root).unwrap_or(path).iter();
    crate::prose::join(parts.map(|part| part.to_string_lossy()), "/")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        root
    }

    fn discover(root: &Path) -> SourceFiles {
        SourceFiles::search(root, SearchBudget { entries: 100, bytes: 2 * MAX_FILE_BYTES }).unwrap()
    }

    fn paths(sources: &SourceFiles) -> Vec<&str> {
        sources.sources.files.iter().map(|file| file.path.as_str()).collect()
    }

    #[test]
    fn ignored_files_are_left_out() {
        let root = folder(&[
            (".gitignore", "build/\n"),
            ("z.cu", ""),
            ("csrc/a.cuh", ""),
            ("csrc/a.py", ""),
            ("build/b.cu", ""),
            (".git/c.cu", ""),
        ]);
        assert_eq!(paths(&discover(root.path())), ["csrc/a.cuh", "z.cu"]);
    }

    #[test]
    fn a_gitignore_above_counts_only_inside_its_repository() {
        let files =
            [(".gitignore", "*.cuh\n"), ("csrc/a.cu", ""), ("csrc/b.cuh", ""), (".git/HEAD", "")];
        assert_eq!(paths(&discover(&folder(&files).path().join("csrc"))), ["a.cu"]);
        let nested = [&files[..3], &[("csrc/.git/HEAD", "")]].concat();
        assert_eq!(paths(&discover(&folder(&nested).path().join("csrc"))), ["a.cu", "b.cuh"]);
    }

    #[test]
    fn a_byte_order_mark_is_no_part_of_the_text() {
        let root = folder(&[("a.cu", "\u{feff}#define N 1")]);
        assert_eq!(discover(root.path()).sources.files[0].text, "#define N 1");
    }

    #[test]
    fn a_search_stops_at_its_budget() {
        let root = folder(&[("a.cu", "1234"), ("b.txt", "1234")]);
        let fits = |entries, bytes| {
            SourceFiles::search(root.path(), SearchBudget { entries, bytes }).is_some()
        };
        assert_eq!([fits(3, 4), fits(2, 4), fits(3, 3)], [true, false, false]);
    }

    #[test]
    fn a_file_past_the_limit_is_reported() {
        let largest = " ".repeat(MAX_FILE_BYTES as usize);
        let root = folder(&[("fits.cu", &largest), ("large.cu", &format!("{largest} "))]);
        let sources = discover(root.path());
        assert_eq!(paths(&sources), ["fits.cu"]);
        assert_eq!(sources.unreadable[0].0.file, "large.cu");
        assert!(sources.unreadable[0].1.reason.contains("limit of 8.0 MiB"));
    }
}
