//! Variants are files of one package whose paths differ only in the release that they are built
//! for: `libops_cuda118.so` and `libops_cuda128.so`, or `cuda_v12/libops.so` and `cuda_v13/libops.so`.
//! Nothing else stands in for a file: not another version, nor a build for another Python.

use std::collections::HashMap;

use crate::input::{Binary, NESTING, without_releases, without_versions};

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
    let mut path = Some(without_releases(inner)).filter(|path| path != inner)?;
    // Each toolkit's copy of these has its own number: cuda_v12/libcublas.so.12.
    if place.is_nvidias() {
        path = without_versions(&path);
    }
    Some((binary.package, path))
}
