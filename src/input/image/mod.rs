//! Layouts of container images: which folders are one, and which layers make up each image.

mod labels;
mod manifest;

use std::fs::File;
use std::io;
use std::ops::Range;

pub(super) use labels::labels;
pub(super) use manifest::{Blob, ContainerImage, StoredImages, worded};
use manifest::{DOCKER_MANIFEST, INDEX};

use super::format::{Digest, LAYOUT_MARKER};
use super::limit::Spool;
use super::name::{Place, file_name};
use super::tree::{NodeId, Tree, Unresolved};
use crate::bytes::{Bytes, invalid};

const BLOBS: &str = "blobs";

/// The name of each layer in Docker's old layout, in a folder of its own.
const OLD_LAYER: &str = "layer.tar";

/// skopeo writes this first.
const SKOPEO_MARKER: &str = "version";

/// The files at the top of a layout that are no blobs.
const LISTS: [&str; 5] = [LAYOUT_MARKER, INDEX, DOCKER_MANIFEST, "repositories", SKOPEO_MARKER];

/// A file whose bytes can be read in any order.
pub(super) enum Held<'a> {
    File(File),
    Member(Bytes<'a>),
    Spooled(Spool, Range<u64>),
}

impl Held<'_> {
    pub fn bytes(&self) -> io::Result<Bytes<'_>> {
        match self {
            Self::File(file) => Bytes::whole(file),
            Self::Member(bytes) => Ok(*bytes),
            Self::Spooled(spool, range) => spool.bytes(range),
        }
    }
}

/// The bytes of the files in a tree.
pub(super) trait Files: Sync {
    fn open(&self, tree: &Tree, file: NodeId) -> io::Result<Held<'_>>;
    fn size(&self, tree: &Tree, file: NodeId) -> u64;
}

/// A folder that may hold images. No path leads out of it.
#[derive(Clone, Copy)]
pub(super) struct Layout<'a> {
    pub tree: &'a Tree,
    pub top: NodeId,
    pub files: &'a dyn Files,
}

impl<'a> Layout<'a> {
    pub fn size(&self, path: &str) -> u64 {
        self.tree.find_within(self.top, path).map_or(0, |file| self.files.size(self.tree, file))
    }

    pub fn file(&self, path: &str) -> io::Result<Held<'a>> {
        match self.tree.find_within(self.top, path) {
            Ok(node) if self.tree.stored_at(node).is_some() => self.files.open(self.tree, node),
            Err(Unresolved::Outside) => Err(invalid("it lies outside the image's folder")),
            _ => Err(invalid("it is missing")),
        }
    }

    fn has(&self, path: &str) -> bool {
        !matches!(self.tree.find_within(self.top, path), Err(Unresolved::Missing))
    }

    /// Whether it is one, even if its manifest is lost or damaged.
    pub fn is_layout(&self) -> bool {
        let hashes = || self.tree.names_in(self.top).filter(|name| is_named_by_hash(name));
        let is_skopeos = || {
            let text = self.file(SKOPEO_MARKER).and_then(|it| it.bytes()?.up_to(0, 32));
            text.is_ok_and(|text| text.starts_with(b"Directory Transport Version"))
        };
        self.has(LAYOUT_MARKER) && (self.has(BLOBS) || self.has(INDEX))
            || self.has(INDEX) && self.has(BLOBS) && manifest::lists_images(self, INDEX)
            || self.has(DOCKER_MANIFEST) && manifest::lists_images(self, DOCKER_MANIFEST)
            || hashes().any(|name| self.has(&format!("{name}/{OLD_LAYER}")))
            || hashes().next().is_some() && is_skopeos()
    }

    /// The files that `docker save` lists, which need not be named as parts are.
    pub fn listed_files(&self) -> Vec<NodeId> {
        let paths = manifest::saved_paths(self);
        paths.iter().filter_map(|path| self.tree.find_within(self.top, path).ok()).collect()
    }
}

/// Whether the file or folder `name` at the top of a layout belongs to that layout.
/// Blobs that no manifest names are left over from earlier builds, and are in no image.
pub(super) fn is_part(name: &str) -> bool {
    name == BLOBS || LISTS.contains(&name) || is_named_by_hash(name)
}

fn is_named_by_hash(name: &str) -> bool {
    let stem = name.trim_start_matches("sha256:").split('.').next().unwrap_or(name);
    Digest::new("sha256", stem).is_some()
}

/// Whether a file has a path that tools give to an image's blobs.
pub(super) fn is_blob(path: &str) -> bool {
    let parts = Vec::from_iter(path.rsplit('/').take(3));
    is_named_by_hash(parts[0])
        || matches!(parts[..], ["VERSION" | "json", folder, ..] if is_named_by_hash(folder))
        || matches!(parts[..], [OLD_LAYER, ..] | [_, "sha256" | "sha512", BLOBS])
}

/// Whether a member could turn out to be part of a layout, whose manifests come last.
pub(super) fn may_be_part(path: &str) -> bool {
    let name = file_name(path);
    is_blob(path)
        || LISTS.contains(&name)
        || name.ends_with(".tar")
        || name.ends_with(".json") && path.trim_start_matches("./") == name
        || name.contains("layer") && Place::on_disk(name).has_package_name()
}
