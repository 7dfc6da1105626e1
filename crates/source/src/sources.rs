//! A set of source files, and the headers that they include.

use std::collections::HashSet;

use rayon::prelude::*;

use crate::cuda_words::has_cuda;
use crate::files::{SourceFile, is_source_name};

const MAX_INCLUDE_DEPTH: usize = 3;

/// Gives the path that an `#include` means, from the including file's path and the included name.
pub type IncludePath = fn(&str, &str) -> String;

/// A set of source files that may include each other.
pub struct Sources {
    pub files: Vec<SourceFile>,
    /// Other files that these include, read only for their definitions.
    pub(crate) headers: Vec<SourceFile>,
    pub(crate) include_path: IncludePath,
}

impl Sources {
    pub fn new(files: Vec<SourceFile>, include_path: IncludePath) -> Self {
        Self { files, headers: Vec::new(), include_path }
    }

    /// Asks `read` for each header that is included by a path from the including file.
    pub fn read_headers(&mut self, read: impl Fn(&str) -> Option<SourceFile> + Sync) {
        let mut known: HashSet<String> = self.files.iter().map(|file| file.path.clone()).collect();
        let with_cuda = self.files.par_iter().filter(|file| has_cuda(file));
        let mut wanted: Vec<String> = with_cuda.flat_map_iter(|it| self.includes(it)).collect();
        for _ in 0..MAX_INCLUDE_DEPTH {
            wanted.retain(|path| known.insert(path.clone()));
            let headers: Vec<SourceFile> = wanted.par_iter().filter_map(|it| read(it)).collect();
            wanted = headers.par_iter().flat_map_iter(|it| self.includes(it)).collect();
            self.headers.extend(headers);
        }
    }

    fn includes(&self, file: &SourceFile) -> Vec<String> {
        let mut paths = Vec::new();
        let Ok(outline) = file.outline() else { return paths };
        for include in &outline.includes {
            if is_source_name(include) {
                paths.push((self.include_path)(&file.path, include));
            }
        }
        paths
    }
}
