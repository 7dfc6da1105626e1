//! Which package each binary belongs to.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::Build;
use crate::input::name::{Place, without_releases};
use crate::input::owners::{self, Claim, Metadata, Owner};
use crate::input::read::Artifact;
use crate::input::tree::Tree;

/// What one owner has installed in one place, or else all the unowned files of one archive or
/// image. The unowned files on disk are one package, whichever folders were named.
pub(crate) struct Package {
    /// The archive or image that its files lie in. A static library is none.
    pub archive: Option<Place>,
    pub owner: Option<Owner>,
    /// Its index in `Build::worlds`.
    pub world: usize,
    /// Whether a file that its metadata claims could not be read or opened.
    pub has_unjudged: bool,
}

impl Package {
    pub fn is_wheel(&self) -> bool {
        self.archive.as_ref().is_some_and(|archive| archive.ends_in(&["whl"]))
    }

    /// The same for the builds and releases of one project, of which a user installs one.
    pub fn project(&self) -> Option<String> {
        let by_archive = || self.archive.as_ref()?.file_name().split(['-', '.']).next();
        let name = self.owner.as_ref().map(|owner| owner.name.as_str()).or_else(by_archive)?;
        Some(without_releases(&name.to_lowercase().replace(['-', '.'], "_")))
    }
}

/// `worlds` has one for each binary.
pub(super) fn settle(
    build: &mut Build,
    worlds: &[usize],
    metadata: &[(Place, Arc<Metadata>)],
    artifacts: &[Artifact],
    tree: &Tree,
) {
    let unjudged =
        build.unreadable.iter().map(|it| &it.0).chain(build.unopened.iter().map(|it| &it.0));
    let places = Vec::from_iter(build.binaries.iter().map(|it| &it.place).chain(unjudged));
    let files: HashSet<&str> = places.iter().map(|place| place.file.as_str()).collect();
    // Metadata may list a link to a file, or the file itself.
    let mut true_paths: HashMap<String, Vec<PathBuf>> = HashMap::new();
    for artifact in artifacts.iter().filter(|it| files.contains(it.place.file.as_str())) {
        let mut paths = vec![tree.path(artifact.named), tree.path(artifact.node)];
        paths.dedup();
        true_paths.insert(artifact.place.file.clone(), paths);
    }
    let mut claims = owners::of(&places, metadata, &true_paths);
    let unjudged: HashSet<Claim> =
        claims.drain(build.binaries.len()..).filter_map(|it| it.claim).collect();

    let mut indexes = HashMap::new();
    for ((binary, ownership), &world) in build.binaries.iter_mut().zip(claims).zip(worlds) {
        let library = binary.library();
        binary.is_vendored = binary.place.is_nvidias() || is_copied_in(&library, &true_paths);
        let archive = library.package();
        let key = (archive, ownership.claim_on(binary.bytes), world);
        binary.rivals = ownership.rivals;
        binary.package = *indexes.entry(key).or_insert_with_key(|(archive, claim, world)| {
            build.packages.push(Package {
                archive: archive.clone(),
                owner: claim.as_ref().map(|claim| claim.owner.clone()),
                world: *world,
                has_unjudged: claim.as_ref().is_some_and(|claim| unjudged.contains(claim)),
            });
            build.packages.len() - 1
        });
    }
}

/// Whether auditwheel or delvewheel put it where it is. A folder named just `.libs` is libtool's.
fn is_copied_in(library: &Place, true_paths: &HashMap<String, Vec<PathBuf>>) -> bool {
    let on_disk =
        true_paths.get(&library.file).and_then(|paths| paths[0].parent()?.file_name()?.to_str());
    let folder = match &library.member {
        Some(member) => member.rsplit('/').nth(1),
        None => on_disk,
    };
    folder.is_some_and(|folder| folder.ends_with(".libs") && folder != ".libs")
}
