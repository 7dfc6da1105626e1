//! A set of source files, and the headers that they include.

use std::collections::HashSet;
use std::path::Path;

use rayon::prelude::*;

use super::cuda_words::has_cuda;
use super::files::{self, SearchBudget, SourceFile, Unreadable, is_source_name};
use crate::paths;

const MAX_INCLUDE_DEPTH: usize = 3;

/// A set of source files that may include each other.
#[derive(Default)]
pub struct Sources {
    pub files: Vec<SourceFile>,
    pub unreadable: Vec<Unreadable>,
    /// Other files that these include, read only for their definitions.
    pub(super) headers: Vec<SourceFile>,
}

impl Sources {
    /// Reads the files under `root` that git does not ignore, with paths relative to it.
    /// `None` if they exceed the budget.
    pub fn discover(root: &Path, budget: SearchBudget) -> Option<Self> {
        files::discover(root, budget).map(Self::from_iter)
    }

    /// Also reads the headers that are included by a path from the including file.
    pub fn read_included_headers(&mut self) {
        let included = |file: &SourceFile| -> Vec<String> {
            let includes = file.outline().into_iter().flat_map(|outline| &outline.includes);
            includes
                .filter(|include| is_source_name(include))
                .map(|include| paths::beside(&file.path, include))
                .collect()
        };
        let mut known: HashSet<String> = self.files.iter().map(|file| file.path.clone()).collect();
        let mut wanted: Vec<String> =
            self.files.par_iter().filter(|file| has_cuda(file)).flat_map_iter(included).collect();
        for _ in 0..MAX_INCLUDE_DEPTH {
            wanted.retain(|path| known.insert(path.clone()));
            let read = wanted
                .par_iter()
                .filter_map(|path| SourceFile::read(Path::new(path), path.clone()).ok());
            let headers: Vec<SourceFile> = read.collect();
            wanted = headers.par_iter().flat_map_iter(included).collect();
            self.headers.extend(headers);
        }
    }
}

impl FromIterator<Result<SourceFile, Unreadable>> for Sources {
    fn from_iter<I: IntoIterator<Item = Result<SourceFile, Unreadable>>>(files: I) -> Self {
        let mut sources = Self::default();
        for file in files {
            match file {
                Ok(file) => sources.files.push(file),
                Err(unreadable) => sources.unreadable.push(unreadable),
            }
        }
        sources
    }
}
