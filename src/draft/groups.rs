//! Files that one `files` glob stands for.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use crate::device_code::{BuildCode, FileCode};
use crate::input::{NESTING, file_name, lasting_glob};

pub(super) struct FileGroup<'a> {
    pub glob: String,
    pub files: Vec<&'a FileCode<'a>>,
    pub is_vendored: bool,
}

impl<'a> FileGroup<'a> {
    /// The project's own largest library comes first.
    pub fn all(build_code: &'a BuildCode, by_file: bool) -> Vec<Self> {
        let own_exists = build_code.files.iter().any(|code| !code.file.is_vendored);
        let forms: Vec<_> = build_code.files.iter().map(globs).collect();
        // The shortest form that keeps apart all the files that the longest does.
        let distinct =
            [0, 1, 2].map(|form| forms.iter().map(|it| &it[form]).collect::<HashSet<_>>().len());
        let form = distinct.iter().position(|&count| count == distinct[2]).unwrap_or(2);
        let mut by_glob: BTreeMap<(bool, &str), Vec<&FileCode>> = BTreeMap::new();
        for (code, forms) in build_code.files.iter().zip(&forms) {
            let has_unknown_image =
                code.file.inventory.images().any(|image| image.target().is_none());
            if !code.sets.is_empty() || has_unknown_image {
                let is_vendored = own_exists && code.file.is_vendored && by_file;
                let glob = if by_file { &forms[form] } else { "*" };
                by_glob.entry((is_vendored, glob)).or_default().push(code);
            }
        }
        let mut groups = Vec::new();
        for ((is_vendored, glob), files) in by_glob {
            groups.push(Self { glob: glob.into(), files, is_vendored });
        }
        groups.sort_by_cached_key(|group| {
            (
                group.is_vendored,
                Reverse(group.files.iter().map(|file| file.own_kernel_count()).sum::<usize>()),
            )
        });
        groups
    }
}

/// By file name, by path, and by package and path. A static library stands for its objects.
pub(super) fn globs(code: &FileCode) -> [String; 3] {
    let whole = code.library().path();
    let path = whole.rsplit(NESTING).next().unwrap_or(&whole);
    [file_name(path), path, &whole].map(lasting_glob)
}
