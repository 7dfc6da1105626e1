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
    let is_named = |opened: &&crate::input::Opened| {
        opened.patterns.iter().any(|pattern| matched[pattern] == 1)
            && build
                .matches
                .binary_search_by(|found| found.place.file.cmp(&opened.place.file))
                .is_ok()
    };
    let named: BTreeSet<&str> =
        build.opened.iter().filter(is_named).map(|opened| opened.place.file.as_str()).collect();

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
    let list = |(package, files): (Option<String>, Vec<&FileCode>)| Required {
        package: package.filter(|_| !is_alone),
        globs: globs(&files),
    };
    by_package.into_iter().map(list).collect()
}

/// One for each file or, if those are too many, for each kind of file in each folder.
fn globs(files: &[&FileCode]) -> Vec<String> {
    let forms: Vec<[String; 3]> = files.iter().map(|code| groups::globs(code)).collect();
    let distinct = |form: usize| -> BTreeSet<String> {
        forms.iter().map(|forms| forms[form].clone()).collect()
    };
    let (names, paths) = (distinct(0), distinct(1));
    let mut globs = if names.len() == paths.len() { names } else { paths.clone() };
    if globs.len() > MOST_GLOBS {
        let of_its_kind = |path: &String| {
            let (folder, name) = path.split_at(path.len() - file_name(path).len());
            format!("{folder}*{}", name.rfind('.').map_or("", |dot| &name[dot..]))
        };
        globs = paths.iter().map(of_its_kind).collect();
    }
    globs.into_iter().take(MOST_GLOBS).collect()
}
