//! Variants are files of one package whose paths differ only in the release that they are built
//! for: `libops_cuda118.so` and `libops_cuda128.so`, or `cuda_v12/libops.so` and `cuda_v13/libops.so`.
//! Nothing else stands in for a file: not another version, nor a build for another Python.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::input::{Build, NESTING, Owner, Place, without_versions};

static RELEASES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [
        r"(?i-u)(cuda|cu)[-_.]?v?1\d(?:[._]?\d(?:\.\d+)?)?x?((?u:[^0-9])|$)",
        r"(?i-u)(torch|rocm)[-_.]?v?\d+(?:\.\d+){0,2}(?:_\d\d?)?((?u:[^0-9])|$)",
    ]
    .map(|pattern| Regex::new(pattern).expect("a fixed pattern"))
});

#[derive(PartialEq, Eq, Hash)]
struct Family<'a> {
    /// The archive directly around it, or the folder that was searched.
    package: String,
    owner: Option<&'a Owner>,
    path: String,
}

/// For each library that has variants, the index of the first of them.
pub(super) fn find(build: &Build, libraries: &[Place]) -> Vec<Option<usize>> {
    if libraries.len() < 2 {
        return vec![None; libraries.len()];
    }
    let mut families: HashMap<Family, Vec<usize>> = HashMap::new();
    for (index, place) in libraries.iter().enumerate() {
        if let Some(family) = family(build, place) {
            families.entry(family).or_default().push(index);
        }
    }
    let mut firsts = vec![None; libraries.len()];
    for members in families.values().filter(|members| members.len() > 1) {
        for &index in members {
            firsts[index] = Some(members[0]);
        }
    }
    firsts
}

/// `None` if its path names no release.
fn family<'a>(build: &'a Build, place: &Place) -> Option<Family<'a>> {
    let short = place.short();
    let inner = short.rsplit(NESTING).next().filter(|_| place.member.is_some()).unwrap_or(short);
    if !RELEASES.iter().any(|release| release.is_match(inner)) {
        return None;
    }
    let mut path = inner.to_owned();
    for release in &*RELEASES {
        path = release.replace_all(&path, "${1}${2}").into();
    }
    // Each toolkit's copy of these has its own number: cuda_v12/libcublas.so.12.
    if place.is_nvidias() {
        path = without_versions(&path);
    }
    let package = place.innermost_package().unwrap_or_else(|| place.base().into());
    Some(Family { package, owner: build.owner(place), path })
}
