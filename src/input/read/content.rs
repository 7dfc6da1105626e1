//! What a file turned out to be. Nothing here says where it lies, so one file can have many names.

use std::sync::Arc;

use crate::fault::Fault;
use crate::input::format::Unopened;
use crate::input::owners::Metadata;
use crate::input::tree::{Installation, NodeId, Tree};
use crate::inventory::Inventory;

#[derive(Clone)]
pub(in crate::input) enum Content {
    Other,
    /// What a file says of its package.
    Metadata(Arc<Metadata>),
    Binary(Arc<Parsed>),
    Archive(Arc<Members>),
    /// Named by a thin archive inside a package, and so never opened by that name.
    ThinMember,
    /// Named by a thin archive on disk, and an artifact in its own right.
    ReadElsewhere,
    Unopened(Unopened),
    Unreadable(Arc<Fault>),
}

#[derive(Clone)]
pub(in crate::input) struct Parsed {
    pub inventory: Inventory,
    pub costs: Vec<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::input) enum Holder {
    StaticLibrary,
    Tar,
    /// The file system that one image's layers add up to.
    Image,
    #[default]
    Other,
}

/// What an archive, an image or a layout of images holds.
#[derive(Clone, Default)]
pub(in crate::input) struct Members {
    pub holder: Holder,
    pub tree: Option<Arc<Tree>>,
    /// Without the small files that hold no code.
    pub kept: Vec<Member>,
    /// How many files hold no code, kept or not.
    pub skipped: usize,
    pub excluded: Vec<String>,
    /// Of all its files.
    pub bytes: u64,
    pub cut: Option<Cut>,
    /// What an image's config sets.
    pub variables: Vec<String>,
}

#[derive(Clone)]
pub(in crate::input) struct Member {
    /// Empty for the only image of a layout, and for a layout at the top of its archive.
    pub name: String,
    /// The other names that links give it.
    pub aliases: Vec<String>,
    pub bytes: u64,
    pub content: Content,
    pub node: Option<NodeId>,
    pub installation: Option<Installation>,
}

/// A fault after which nothing more of an archive can be read.
#[derive(Clone)]
pub(in crate::input) struct Cut {
    /// The member in which it lies. Empty if it is in none.
    pub member: String,
    pub fault: Fault,
}

impl Content {
    pub fn unreadable(fault: impl Into<Fault>) -> Self {
        Self::Unreadable(Arc::new(fault.into()))
    }
}

impl From<Members> for Content {
    fn from(members: Members) -> Self {
        Self::Archive(Arc::new(members))
    }
}

impl Member {
    pub(super) fn new(name: &str, bytes: u64, content: Content) -> Self {
        Self {
            name: name.into(),
            aliases: Vec::new(),
            bytes,
            content,
            node: None,
            installation: None,
        }
    }
}
