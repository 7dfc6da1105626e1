//! The package that each file belongs to, by the package's own metadata.

mod claims;
mod disk;
mod metadata;
mod rivals;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use claims::Claims;
pub(super) use metadata::{Metadata, MetadataKind};
pub(crate) use rivals::Rival;

use super::name::{NESTING, Place};

/// A longer name or version is taken for damage.
const MAX_FIELD_BYTES: usize = 256;

/// A package, as its metadata names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Owner {
    pub name: String,
    pub version: String,
}

impl Owner {
    pub(super) fn new(name: &str, version: &str) -> Option<Self> {
        let fields = [name.trim(), version.trim()];
        let is_sound = fields.iter().all(|field| (1..=MAX_FIELD_BYTES).contains(&field.len()));
        is_sound.then(|| Self { name: fields[0].into(), version: fields[1].into() })
    }
}

/// One installed copy of a package.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Claim {
    pub owner: Owner,
    /// The whole path of the folder or archive that it was installed into.
    root: String,
}

/// What metadata says of one file.
pub(super) struct Ownership {
    pub claim: Option<Claim>,
    pub rivals: Vec<Rival>,
}

impl Ownership {
    /// Of rivals, the owner is the one whose copy is there.
    pub fn claim_on(&self, bytes: u64) -> Option<Claim> {
        let mut claim = self.claim.clone()?;
        if self.rivals.iter().any(|rival| rival.owner == claim.owner)
            && let Some(winner) = self.rivals.iter().find(|rival| rival.bytes == Some(bytes))
        {
            claim.owner = winner.owner.clone();
        }
        Some(claim)
    }
}

/// One for each of `places`. `packed` is the metadata that archives held, and `true_paths` has,
/// for each `Place::file`, the paths from the disk's root that metadata could give it.
pub(super) fn of(
    places: &[&Place],
    packed: &[(Place, Arc<Metadata>)],
    true_paths: &HashMap<String, Vec<PathBuf>>,
) -> Vec<Ownership> {
    let whole_paths = |place: &Place| -> Vec<String> {
        let member = place.member.as_ref().map(|member| format!("{NESTING}{member}"));
        let paths = true_paths.get(place.file.as_str()).into_iter().flatten();
        paths.map(|path| disk::key(path) + member.as_deref().unwrap_or_default()).collect()
    };
    let on_disk = disk::around(true_paths.values().flatten());
    let mut metadata = Vec::from_iter(on_disk.iter().map(|(path, it)| (path.clone(), it)));
    for (place, packed) in packed {
        metadata.extend(whole_paths(place).into_iter().next().map(|path| (path, &**packed)));
    }
    metadata.sort_by(|a, b| a.0.cmp(&b.0));
    let wanted: Vec<Vec<String>> = places.iter().map(|place| whole_paths(place)).collect();
    let claims = Claims::new(&metadata, wanted.iter().flatten().map(String::as_str));
    let rivals = rivals::all(&metadata);
    let ownership = |paths: &Vec<String>| Ownership {
        claim: paths.iter().find_map(|path| claims.on(path)),
        rivals: paths.iter().find_map(|path| rivals.get(path)).cloned().unwrap_or_default(),
    };
    wanted.iter().map(ownership).collect()
}
