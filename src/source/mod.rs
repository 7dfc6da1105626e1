//! An index of CUDA source text: where kernels are defined, what each file holds, and the hazards it shows.
//!
//! A file is split into `tokens`, its directives are read (`preprocess`) and its definitions found (`outline`); that is
//! enough to `place` a kernel. For the rest, each body is parsed (`syntax`) and followed (`walk`) into a `trace`, which
//! gives the `facts` and the `hazards`.

mod analyse;
pub mod facts;
mod files;
pub mod hazards;
mod outline;
mod parsable;
mod place;
mod preprocess;
mod signature;
mod symbols;
mod syntax;
mod threads;
mod tokens;
mod trace;
mod types;
mod value;
mod walk;

use std::path::Path;

pub use self::files::{Position, Selection, SourceFile, Unreadable, is_source_name};
pub use self::place::{KernelName, Place};

/// A set of source files that may include each other.
#[derive(Default)]
pub struct Sources {
    pub files: Vec<SourceFile>,
    pub unreadable: Vec<Unreadable>,
}

impl Sources {
    /// Reads the selected files under `root`, with paths relative to it.
    pub fn discover(root: &Path, selection: Selection) -> Self {
        files::discover(root, selection).into_iter().collect()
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

#[cfg(test)]
mod tests;
