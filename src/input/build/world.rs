//! The files that can be loaded together.

use std::collections::HashMap;
use std::sync::Arc;

use crate::input::name::Place;
use crate::input::owners::{Metadata, MetadataKind};
use crate::input::tree::{NodeId, Tree};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum WorldKind {
    /// Packages and files that rely on what is installed beside them.
    #[default]
    Packages,
    /// Python's or conda's. It relies on its machine for the rest.
    Environment,
    /// A root file system, which has all that its programs will get but the driver.
    Image,
}

/// One image, one environment, or all the packages and files that lie in neither.
#[derive(Default)]
pub(crate) struct World {
    pub kind: WorldKind,
    /// Its top. `None` for packages that only the run brings together.
    pub place: Option<Place>,
    /// What an image's config sets, as `NAME=value`.
    pub(super) variables: Vec<String>,
    /// The files that were excluded, or could not be read.
    pub unread: Vec<Place>,
    /// For an environment or an image.
    pub files: Option<WorldFiles>,
}

/// Follows paths within an environment or an image.
pub(crate) struct WorldFiles {
    pub(super) tree: Arc<Tree>,
    pub top: NodeId,
    pub(super) is_whole: bool,
    /// Indexes into `Build::binaries`.
    pub(super) binaries: HashMap<NodeId, usize>,
    pub(super) packed: HashMap<NodeId, Arc<Metadata>>,
}

impl World {
    pub fn is_installed(&self) -> bool {
        self.kind != WorldKind::Packages
    }

    pub fn variables(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.variables.iter().filter_map(|variable| variable.split_once('='))
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables().rfind(|variable| variable.0 == name).map(|(_, value)| value)
    }
}

impl WorldFiles {
    /// `None` also for a path that leads out of an environment.
    pub fn find(&self, folder: NodeId, path: &str) -> Option<NodeId> {
        let stays = self.is_whole || !path.starts_with('/');
        stays.then(|| self.tree.find_below(self.top, self.is_whole, folder, path)).flatten()
    }

    pub fn folder_of(&self, node: NodeId) -> NodeId {
        self.tree.parent(node)
    }

    /// In the order of the alphabet.
    pub fn names_in(&self, folder: NodeId) -> impl Iterator<Item = &str> {
        self.tree.names_in(folder)
    }

    pub fn binary_at(&self, node: NodeId) -> Option<usize> {
        self.binaries.get(&node).copied()
    }

    /// The innermost one around a file, or around the top.
    pub fn conda_prefix(&self, node: NodeId) -> Option<NodeId> {
        let mut folder = node;
        while self.find(folder, "conda-meta").is_none() {
            let above = self.tree.parent(folder);
            folder = Some(above).filter(|_| folder != self.top && folder != above)?;
        }
        Some(folder)
    }

    /// The text of `ld.so.conf`, or of a file that it includes.
    pub fn loader_config(&self, node: NodeId) -> Option<String> {
        let Some(path) = self.tree.path_on_disk(node) else {
            return self.packed.get(&node).map(|metadata| metadata.files.clone());
        };
        Some(MetadataKind::LoaderConfig.read(crate::files::open(&path).ok()?)?.files)
    }
}

/// Gives each of `unread` to the innermost world around it. The first takes those in no other.
pub(super) fn share_out<'a>(worlds: &mut [World], unread: impl Iterator<Item = &'a Place>) {
    let tops =
        worlds.iter().enumerate().filter_map(|(at, it)| Some((it.place.as_ref()?.to_string(), at)));
    let tops: HashMap<String, usize> = tops.collect();
    for place in unread.filter(|place| place.ends_in(&["so", "dll", "pyd"])) {
        let path = place.to_string();
        let mut around =
            path.rmatch_indices(['/', '!']).map(|(at, _)| &path[..at.max(1)]).chain(["."]);
        let world = around.find_map(|top| tops.get(top)).copied();
        worlds[world.unwrap_or(0)].unread.push(place.clone());
    }
}
