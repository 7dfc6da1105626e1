//! Turns paths, folders and globs into the files on disk to read.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::place::{PathGlob, Place, file_name, is_excluded, with_slashes};

/// A file on disk.
pub(crate) struct Artifact {
    pub path: PathBuf,
    pub place: Place,
    pub bytes: u64,
    /// The indexes of the patterns that led to it.
    pub patterns: Vec<usize>,
    /// Whether a pattern named it, and not just a folder above it.
    pub named: bool,
}

/// A file or folder that a pattern matched.
pub(crate) struct Match {
    pub place: Place,
    /// For a folder, all that it holds.
    pub bytes: u64,
}

impl Match {
    pub fn holds(&self, file: &Place) -> bool {
        self.place.file == "." || Path::new(&file.file).starts_with(&self.place.file)
    }
}

#[derive(Default)]
pub(crate) struct Discovery {
    pub artifacts: Vec<Artifact>,
    pub matches: Vec<Match>,
    /// A pattern's index, and why it gave nothing.
    pub failures: Vec<(usize, String)>,
    /// The indexes of the patterns that must find device code.
    pub patterns_found: Vec<usize>,
    pub unreadable: Vec<(Place, String)>,
    by_real_path: HashMap<PathBuf, usize>,
}

impl Discovery {
    pub fn of<'a>(patterns: impl IntoIterator<Item = &'a str>, exclude: &[PathGlob]) -> Self {
        let mut found = Self::default();
        for (pattern, text) in patterns.into_iter().enumerate() {
            match found.expand(text) {
                Ok(paths) if paths.is_empty() => {
                    found.failures.push((pattern, format!("`{text}` matches nothing")))
                }
                Ok(paths) => {
                    // A shell can expand a glob to files that the policy excludes.
                    let is_excluded_file = matches!(&paths[..], [(path, base)] if path == Path::new(text) && path.is_file() && is_excluded(&place_of(path, base), exclude));
                    found.patterns_found.extend((!is_excluded_file).then_some(pattern));
                    paths
                        .iter()
                        .for_each(|(path, base)| found.add_match(path, base, pattern, exclude));
                }
                Err(problem) => found.failures.push((pattern, problem)),
            }
        }
        found.artifacts.sort_by(|a, b| a.place.cmp(&b.place));
        found.matches.sort_by(|a, b| a.place.cmp(&b.place));
        found.matches.dedup_by(|a, b| a.place.file == b.place.file);
        found
    }

    /// Each matching path, with the folder that was searched for it.
    fn expand(&mut self, text: &str) -> Result<Vec<(PathBuf, PathBuf)>, String> {
        let slashed = with_slashes(text);
        let exists = |path: &&Path| !matches!(path.symlink_metadata(), Err(error) if error.kind() != io::ErrorKind::PermissionDenied);
        if let Some(path) = [Path::new(text), Path::new(&slashed)].into_iter().find(exists) {
            let base = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
            return Ok(vec![(path.into(), base.into())]);
        }
        let Some(wildcard) = slashed.find(['*', '?', '[', '{']) else {
            return Ok(Vec::new());
        };
        let glob = PathGlob::new(text)?;
        let (base, rest) =
            slashed.split_at(slashed[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        let is_bounded = text.contains(['/', '\\']) && !rest.contains("**") && !rest.ends_with('/');
        let depth = if is_bounded { rest.split('/').count() } else { usize::MAX };
        let base = Path::new(if base.is_empty() { "." } else { base });
        if !base.is_dir() {
            return Ok(Vec::new());
        }
        // `**` reaches the files of a folder itself, and they would then count as named.
        let entries = self.walk(base, depth).into_iter();
        let matching = entries.filter(|entry| glob.matches_path(&display(entry.path())));
        let wanted = matching.filter(|entry| !(rest.ends_with("**") && entry.file_type().is_dir()));
        let base_of = |entry: &DirEntry| {
            if entry.file_type().is_dir() { entry.path().into() } else { base.into() }
        };
        Ok(wanted.map(|entry| (entry.path().into(), base_of(&entry))).collect())
    }

    fn add_match(&mut self, path: &Path, base: &Path, pattern: usize, exclude: &[PathGlob]) {
        let named = !path.is_dir();
        let files = if named {
            vec![path.into()]
        } else {
            let entries = self.walk(path, usize::MAX).into_iter();
            entries.filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path).collect()
        };

        let (mut bytes, mut counted) = (0, HashSet::new());
        for file in files {
            let place = place_of(&file, base);
            if !is_excluded(&place, exclude) {
                let index = self.add_file(file, place, pattern, named);
                bytes += if counted.insert(index) { self.artifacts[index].bytes } else { 0 };
            }
        }
        let place = place_of(path, base);
        if !is_excluded(&place, exclude) {
            self.matches.push(Match { place, bytes });
        }
    }

    /// A file with several names is kept once, under its real one if that is among them.
    fn add_file(&mut self, path: PathBuf, place: Place, pattern: usize, named: bool) -> usize {
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        let index = *self.by_real_path.entry(real).or_insert(self.artifacts.len());
        match self.artifacts.get_mut(index) {
            Some(known) => {
                known.patterns.push(pattern);
                known.named |= named;
                if known.path.is_symlink() && !path.is_symlink() {
                    (known.path, known.place) = (path, place);
                }
            }
            None => {
                let bytes = path.metadata().map_or(0, |metadata| metadata.len());
                self.artifacts.push(Artifact {
                    path,
                    place,
                    bytes,
                    patterns: vec![pattern],
                    named,
                });
            }
        }
        index
    }

    pub(super) fn contains(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| self.by_real_path.contains_key(&real))
    }

    /// Follows each link to a folder once, so that neither a loop nor a lattice of links runs on.
    fn walk(&mut self, folder: &Path, depth: usize) -> Vec<DirEntry> {
        let mut followed = HashSet::new();
        let is_new = |entry: &DirEntry| {
            let link = || Some(entry.path().parent()?.canonicalize().ok()?.join(entry.file_name()));
            let is_folder_link = entry.path_is_symlink() && entry.file_type().is_dir();
            entry.file_name() != ".git" && (!is_folder_link || followed.insert(link()))
        };
        let walker = WalkDir::new(folder)
            .follow_links(true)
            .min_depth(1)
            .max_depth(depth)
            .sort_by_file_name();
        let mut entries = Vec::new();
        for entry in walker.into_iter().filter_entry(is_new) {
            match entry {
                Ok(entry) => entries.push(entry),
                // A link that loops or leads nowhere hides no file.
                Err(error)
                    if error.path().is_some_and(|path| path.is_symlink() && !is_denied(&error)) => {
                }
                Err(error) => {
                    let place = place_of(error.path().unwrap_or(folder), folder);
                    self.unreadable
                        .extend(error.io_error().map(|error| (place, error.to_string())));
                }
            }
        }
        entries
    }
}

fn is_denied(error: &walkdir::Error) -> bool {
    error.io_error().is_some_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
}

fn display(path: &Path) -> String {
    with_slashes(&path.to_string_lossy())
}

fn place_of(path: &Path, base: &Path) -> Place {
    let file = display(path);
    let relative = path.strip_prefix(base).ok().filter(|rest| !rest.as_os_str().is_empty());
    let relative = relative.map_or_else(|| file_name(file.trim_end_matches('/')).into(), display);
    Place { file, member: None, relative }
}
