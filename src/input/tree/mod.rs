//! Names, links and folders, without contents. The disk, an archive and an image all come to this.

mod disk;
mod marks;
mod resolve;
mod stack;
#[cfg(test)]
mod tests;
mod walk;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub(super) use marks::Installation;
pub(super) use resolve::Unresolved;
pub(super) use walk::{Step, StepKind, Walk};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(u32);

/// The entry that holds a file's bytes: of which layer, and which of its entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StoredAt {
    pub layer: u32,
    pub entry: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// Filled as it is searched.
    Disk,
    Archive,
    /// Its top is a root file system, whether or not anything in it says so.
    Image,
}

pub(crate) struct Tree {
    origin: Origin,
    /// A node that is removed stays here, and no folder leads to it.
    nodes: Vec<Node>,
    /// How many layers have been begun.
    round: u32,
    /// The parts of paths that were followed. A few links can make each lookup long.
    steps: AtomicU64,
}

struct Node {
    /// A top is its own parent.
    parent: NodeId,
    name: Arc<OsStr>,
    kind: NodeKind,
    /// The last round that wrote it, or anything below it.
    written_in: u32,
}

#[derive(Clone)]
enum NodeKind {
    Folder(Box<Folder>),
    File(StoredAt),
    Symlink(Arc<Path>),
    /// A hard link to no file.
    BrokenLink,
    /// A device, a pipe or a socket.
    Special,
    /// Looked for on disk, and not there.
    Absent,
}

#[derive(Clone, Default)]
struct Folder {
    children: BTreeMap<Arc<OsStr>, NodeId>,
    /// On disk, whether `children` has them all.
    is_listed: bool,
    /// The last round that hid what earlier ones had put in it.
    cleared_in: u32,
}

impl Tree {
    pub(super) const TOP: NodeId = NodeId(0);

    pub(super) fn new(origin: Origin) -> Self {
        let mut tree = Self { origin, nodes: Vec::new(), round: 0, steps: AtomicU64::new(0) };
        let name = if origin == Origin::Disk { "/" } else { "" };
        tree.push(None, name.as_ref(), NodeKind::folder());
        tree
    }

    /// For one on disk, the path to open.
    pub(super) fn path(&self, node: NodeId) -> PathBuf {
        let names = Vec::from_iter(self.upwards(node).map(|node| &*self.node(node).name));
        names.into_iter().rev().collect()
    }

    pub(super) fn path_on_disk(&self, node: NodeId) -> Option<PathBuf> {
        (self.origin == Origin::Disk).then(|| self.path(node))
    }

    pub(super) fn parent(&self, node: NodeId) -> NodeId {
        self.node(node).parent
    }

    /// `None` unless it is a file.
    pub(super) fn stored_at(&self, node: NodeId) -> Option<StoredAt> {
        if let NodeKind::File(stored) = self.node(node).kind { Some(stored) } else { None }
    }

    /// The names in a folder that are text.
    pub(super) fn names_in(&self, folder: NodeId) -> impl Iterator<Item = &str> {
        self.children(folder).filter_map(|child| self.node(child).name.to_str())
    }

    fn node(&self, node: NodeId) -> &Node {
        &self.nodes[node.0 as usize]
    }

    fn node_mut(&mut self, node: NodeId) -> &mut Node {
        &mut self.nodes[node.0 as usize]
    }

    fn folder(&self, node: NodeId) -> Option<&Folder> {
        if let NodeKind::Folder(folder) = &self.node(node).kind { Some(folder) } else { None }
    }

    fn folder_mut(&mut self, node: NodeId) -> Option<&mut Folder> {
        if let NodeKind::Folder(folder) = &mut self.node_mut(node).kind {
            Some(folder)
        } else {
            None
        }
    }

    /// In the order of their names.
    fn children(&self, folder: NodeId) -> impl DoubleEndedIterator<Item = NodeId> {
        let all = self.folder(folder).into_iter().flat_map(|folder| folder.children.values());
        all.copied().filter(|&child| !matches!(self.node(child).kind, NodeKind::Absent))
    }

    fn child(&self, folder: NodeId, name: &OsStr) -> Option<NodeId> {
        self.folder(folder)?.children.get(name).copied()
    }

    /// The node itself, and then each folder above it.
    fn upwards(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(node), |&node| Some(self.parent(node)).filter(|&it| it != node))
    }

    /// Replaces whatever had that name. With no `folder`, it is a new top.
    fn push(&mut self, folder: Option<NodeId>, name: &OsStr, kind: NodeKind) -> NodeId {
        let node = NodeId(self.nodes.len() as u32);
        let name: Arc<OsStr> = name.into();
        if let Some(folder) = folder.and_then(|folder| self.folder_mut(folder)) {
            folder.children.insert(name.clone(), node);
        }
        self.nodes.push(Node { parent: folder.unwrap_or(node), name, kind, written_in: 0 });
        node
    }
}

impl NodeKind {
    fn folder() -> Self {
        Self::Folder(Box::default())
    }
}
