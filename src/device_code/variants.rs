//! Variants are files of one package whose paths differ only in the release that they are built
//! for: `libops_cuda118.so` and `libops_cuda128.so`, or `cuda_v12/libops.so` and `cuda_v13/libops.so`.
//! Nothing else stands in for a file: not another version, nor a build for another Python.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::input::{Binary, NESTING, without_versions};

static RELEASES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [
        r"(?i-u)(cuda|cu)[-_.]?v?1\d(?:[._]?\d(?:\.\d+)?)?x?((?u:[^0-9])|$)",
        r"(?i-u)(torch|rocm)[-_.]?v?\d+(?:\.\d+){0,2}(?:_\d\d?)?((?u:[^0-9])|$)",
    ]
    .map(|pattern| Regex::new(pattern).expect("a fixed pattern"))
});

/// A package, and a path in it without the release.
type Family = (usize, String);

/// For each library that has variants, the index of the first of them. A static library is given
/// by one of its objects.
pub(super) fn find(libraries: &[&Binary]) -> Vec<Option<usize>> {
    if libraries.len() < 2 {
        return vec![None; libraries.len()];
    }
    let mut families: HashMap<Family, Vec<usize>> = HashMap::new();
    for (index, library) in libraries.iter().enumerate() {
        if let Some(family) = family(library) {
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
fn family(binary: &Binary) -> Option<Family> {
    let place = binary.library();
    let inner =
        place.member.as_ref().and_then(|it| it.rsplit(NESTING).next()).unwrap_or(&place.file);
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
    Some((binary.package, path))
}
