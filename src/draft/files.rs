//! The files that a build must go on having.

use std::collections::{BTreeMap, BTreeSet};

use super::groups;
use crate::device_code::{BuildCode, FileCode};
use crate::input::{Build, file_name, lasting_glob};

/// More would bury the rest of the policy.
const MOST_GLOBS: usize = 40;

/// A list for `require-files`, and the package that it is for if there are several.
pub(super) struct Required {
    pub package: Option<String>,
    pub globs: Vec<String>,
}

pub(super) fn required(build: &Build, build_code: &BuildCode) -> Vec<Required> {
    // Each pattern must find device code, which is enough for a file that is its only match.
    let mut matched: BTreeMap<usize, usize> = BTreeMap::new();
    for &pattern in build.opened.iter().flat_map(|opened| &opened.patterns) {
        *matched.entry(pattern).or_default() += 1;
    }
    let mut named = BTreeSet::new();
    for opened in &build.opened {
        let file = &opened.place.file;
        if opened.patterns.iter().any(|pattern| matched[pattern] == 1)
            && build.matches.binary_search_by(|found| found.place.file.cmp(file)).is_ok()
        {
            named.insert(file.as_str());
        }
    }
    let own_exists = build_code.files.iter().any(|code| !code.file.is_vendored);
    let mut by_package: BTreeMap<Option<String>, Vec<&FileCode>> = BTreeMap::new();
    for code in build_code.files.iter().filter(|code| code.file.inventory.holds_code()) {
        let place = code.place();
        let is_in_package =
            place.member.is_some() && !crate::input::Place::on_disk(&place.file).has_binary_name();
        if own_exists && code.file.is_vendored
            || !is_in_package && named.contains(place.file.as_str())
        {
            continue;
        }
        let package = is_in_package.then(|| lasting_glob(file_name(&place.file)));
        by_package.entry(package).or_default().push(code);
    }
    // A job may check one of several packages, and must not then miss the files of the others.
    let is_alone = by_package.len() == 1
        && build.opened.iter().filter(|opened| opened.is_release).count() <= 1;
    let mut lists = Vec::new();
    for (package, files) in by_package {
        lists.push(Required {
            package: if is_alone { None } else { package },
            globs: globs(&files),
        });
    }
    lists
}
/// One for each file or, if those are too many, for each kind of file in each folder.
fn globs(files: &[&FileCode]) -> Vec<String> {
    let mut names = BTreeSet::new();
    let mut paths = BTreeSet::new();
    for code in files {
        let [name, path, _] = groups::globs(code);
        names.insert(name);
        paths.insert(path);
    }
    let globs = match paths.len() {
        ..=MOST_GLOBS if names.len() == paths.len() => names,
        ..=MOST_GLOBS => paths,
        _ => paths.iter().map(|path| of_its_kind(path)).collect(),
    };
    globs.into_iter().take(MOST_GLOBS).collect()
}

/// `cubins/*.cubin` for `cubins/gemm.cubin`.
fn of_its_kind(path: &str) -> String {
    let (folder, name) = path.split_at(path.len() - file_name(path).len());
    format!("{folder}*{}", name.rfind('.').map_or("", |dot| &name[dot..]))
}
