//! Variants are files of one package whose paths differ only in the release that they are built
//! for: `libops_cuda118.so` and `libops_cuda128.so`, or `cuda_v12/libops.so` and `cuda_v13/libops.so`.
//! Nothing else stands in for a file: not another version, nor a build for another Python.

use std::collections::HashMap;

use super::Binary;
use crate::input::name::{NESTING, without_releases, without_versions};

/// A package, and a path in it without the release.
type Family = (usize, String);

/// A build with no device code stands in for none that has some.
pub(super) fn settle(binaries: &mut [Binary]) {
    let mut families: HashMap<(Family, bool), Vec<usize>> = HashMap::new();
    for (index, binary) in binaries.iter().enumerate() {
        let has_code = binary.has_images();
        if let Some(family) = family(binary).filter(|_| has_code || binary.inventory.host.is_some())
        {
            families.entry((family, has_code)).or_default().push(index);
        }
    }
    for members in families.values() {
        let first = binaries[members[0]].library();
        // The objects of one static library are no variants of each other.
        if members.iter().any(|&index| binaries[index].library() != first) {
            for &index in members.iter() {
                binaries[index].variant_of = Some(members[0]);
            }
        }
    }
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
