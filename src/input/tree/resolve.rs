//! Follows paths and links. Nothing else does.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Component, Path};
use std::sync::atomic::Ordering::Relaxed;

use super::{NodeId, NodeKind, Origin, Tree};
use crate::fault::past_limit;

/// As on Linux.
const MAX_LINKS: usize = 40;

/// Of a path, with those of the links that it leads through.
const MAX_PARTS: usize = 4096;

const MAX_STEPS: u64 = 100_000_000;

/// A root file system with no mark is looked for this far below the top of a search.
const MAX_GUESSES: usize = 8;

/// What `/` means.
#[derive(Clone, Copy)]
pub(super) struct Root {
    pub folder: NodeId,
    /// If not, `..` leads out of it. In a root file system it leads nowhere new.
    pub is_whole: bool,
}

pub(in crate::input) enum Unresolved {
    Missing,
    /// It leads out of the archive or folder.
    Outside,
    Loop,
    /// The disk was not yet asked for this name in this folder.
    Unknown(NodeId, OsString),
}

/// As far as a path exists.
pub(super) struct Located<'a> {
    /// Never a link.
    pub node: NodeId,
    /// The parts after it.
    pub rest: Vec<&'a OsStr>,
    /// Whether a `..` came back out of a folder that is not there.
    has_gap: bool,
}

/// Puts the parts of `path` on a stack, and says whether it starts at the root.
fn push_parts<'a>(path: &'a Path, ahead: &mut Vec<&'a OsStr>) -> bool {
    let is_part = |part: &Component| matches!(part, Component::Normal(_) | Component::ParentDir);
    ahead.extend(path.components().rev().filter(is_part).map(Component::as_os_str));
    // Each drive of Windows is a folder in the root.
    if let Some(Component::Prefix(_)) = path.components().next() {
        ahead.extend(path.ancestors().last().map(Path::as_os_str));
    }
    path.has_root()
}

impl Tree {
    pub(super) fn locate<'a>(
        &'a self,
        root: Root,
        from: NodeId,
        path: &'a Path,
    ) -> Result<Located<'a>, Unresolved> {
        let mut ahead = Vec::new();
        let start = if push_parts(path, &mut ahead) { root.folder } else { from };
        let mut at = Located { node: start, rest: Vec::new(), has_gap: false };
        let mut parts = 0;
        let mut links = 0;
        while let Some(part) = ahead.pop() {
            parts += 1;
            self.steps.fetch_add(1, Relaxed);
            if parts + ahead.len() > MAX_PARTS || links > MAX_LINKS {
                return Err(Unresolved::Loop);
            }
            if part == ".." {
                match at.rest.pop() {
                    Some(_) => at.has_gap = true,
                    None if at.node != root.folder => at.node = self.parent(at.node),
                    None if root.is_whole => {}
                    None => return Err(Unresolved::Outside),
                }
                continue;
            }
            let child = if at.rest.is_empty() { self.known_child(at.node, part)? } else { None };
            match child.map(|child| (child, &self.node(child).kind)) {
                Some((_, NodeKind::Symlink(target))) => {
                    links += 1;
                    if push_parts(target, &mut ahead) {
                        at.node = root.folder;
                    }
                }
                Some((child, NodeKind::Folder(_))) => at.node = child,
                Some((child, _)) if ahead.is_empty() => at.node = child,
                _ => at.rest.push(part),
            }
        }
        Ok(at)
    }

    /// What `path` leads to, which is never a symbolic link.
    pub(super) fn find(&self, root: Root, from: NodeId, path: &Path) -> Result<NodeId, Unresolved> {
        let at = self.locate(root, from, path)?;
        if at.rest.is_empty() && !at.has_gap { Ok(at.node) } else { Err(Unresolved::Missing) }
    }

    /// What `path` leads to without leaving `folder`.
    pub(in crate::input) fn find_within(
        &self,
        folder: NodeId,
        path: impl AsRef<Path>,
    ) -> Result<NodeId, Unresolved> {
        self.find(Root { folder, is_whole: false }, folder, path.as_ref())
    }

    /// What `path` means in `folder`, for which `top` is `/`.
    pub(in crate::input) fn find_below(
        &self,
        top: NodeId,
        is_whole: bool,
        folder: NodeId,
        path: &str,
    ) -> Option<NodeId> {
        self.find(Root { folder: top, is_whole }, folder, path.as_ref()).ok()
    }

    /// What `path` means to the file at `node`. In a root file system, `/` is that root and not this
    /// machine's. A root need have no mark, so the folders at the top of the `searched` one are tried too.
    pub(in crate::input) fn find_beside(
        &self,
        node: NodeId,
        path: &Path,
        searched: NodeId,
    ) -> Result<NodeId, Unresolved> {
        let from = self.parent(node);
        if let Some(folder) = self.root_of(from)? {
            return self.find(Root { folder, is_whole: true }, from, path);
        }
        let top = Root { folder: Self::TOP, is_whole: self.origin == Origin::Disk };
        let mut found = self.find(top, from, path);
        let above = Vec::from_iter(self.upwards(from));
        let below_top =
            above.iter().position(|&it| it == searched).map_or(&[][..], |at| &above[..=at]);
        for &folder in &below_top[below_top.len().saturating_sub(MAX_GUESSES)..] {
            if matches!(found, Ok(_) | Err(Unresolved::Unknown(..))) {
                break;
            }
            found = self.find(Root { folder, is_whole: false }, from, path);
        }
        found
    }

    pub(super) fn known_child(
        &self,
        folder: NodeId,
        name: &OsStr,
    ) -> Result<Option<NodeId>, Unresolved> {
        let is_open =
            self.origin == Origin::Disk && self.folder(folder).is_some_and(|it| !it.is_listed);
        match self.child(folder, name) {
            None if is_open => Err(Unresolved::Unknown(folder, name.into())),
            child => Ok(child.filter(|&it| !matches!(self.node(it).kind, NodeKind::Absent))),
        }
    }

    /// Counts `more` steps, and refuses a tree that has taken too many.
    pub(super) fn check_steps(&self, more: usize) -> io::Result<()> {
        if self.steps.fetch_add(more as u64, Relaxed) > MAX_STEPS {
            return Err(past_limit(format!("its links exceed the limit of {MAX_STEPS} steps")));
        }
        Ok(())
    }
}
