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
            |form: usize| forms.iter().map(|forms| &forms[form]).collect::<HashSet<_>>().len();
        let form = (0..2).find(|&form| distinct(form) == distinct(2)).unwrap_or(2);
        let mut groups: BTreeMap<(bool, &str), Vec<&FileCode>> = BTreeMap::new();
        let has_requirements = |code: &FileCode| {
            !code.sets.is_empty()
                || code.file.inventory.images().any(|image| image.target().is_none())
        };
        for (code, forms) in
            build_code.files.iter().zip(&forms).filter(|(code, _)| has_requirements(code))
        {
            let is_vendored = own_exists && code.file.is_vendored && by_file;
            groups
                .entry((is_vendored, if by_file { &forms[form] } else { "*" }))
                .or_default()
                .push(code);
        }
        let group = |((is_vendored, glob), files): ((bool, &str), _)| Self {
            glob: glob.into(),
            files,
            is_vendored,
        };
        let mut groups: Vec<Self> = groups.into_iter().map(group).collect();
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
