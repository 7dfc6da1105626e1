//! Puts an archive's entries into a tree, as unpacking it would.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;

use super::resolve::Root;
use super::{NodeId, NodeKind, Origin, StoredAt, Tree};
use crate::bytes::invalid;
use crate::input::format::{Entry, EntryKind};
use crate::input::limit::Budget;
use crate::paths::from_root;

/// Hides the name that follows it, in the layers below.
pub(super) const WHITEOUT: &str = ".wh.";

/// Hides all that its folder held in the layers below.
pub(super) const OPAQUE: &str = ".wh..wh..opq";

const ROOT: Root = Root { folder: Tree::TOP, is_whole: true };

pub(super) fn split_last(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

impl Tree {
    /// Of two entries with one name, the later stays. Only an image has whiteouts.
    pub(in crate::input) fn add_layer(
        &mut self,
        layer: u32,
        entries: &[Entry],
        budget: &Budget,
    ) -> io::Result<()> {
        self.round += 1;
        for (entry, Entry { name, kind }) in (0..).zip(entries) {
            let path = self.tidy(name);
            let (folder, name) = split_last(&path);
            if let Some(hidden) =
                name.strip_prefix(WHITEOUT).filter(|_| self.origin == Origin::Image)
            {
                if let Ok(folder) = self.find(ROOT, Self::TOP, Path::new(folder)) {
                    self.hide(folder, (name != OPAQUE).then_some(hidden.as_ref()));
                }
                continue;
            }
            let kind = match kind {
                EntryKind::File => NodeKind::File(StoredAt { layer, entry }),
                _ if name.is_empty() => continue,
                EntryKind::Folder => NodeKind::folder(),
                EntryKind::Symlink(target) => NodeKind::Symlink(Path::new(&**target).into()),
                EntryKind::HardLink(target) => self.linked(&self.tidy(target)),
                EntryKind::Special => NodeKind::Special,
            };
            let folder = self.make_folder(folder, budget)?;
            self.write(folder, OsStr::new(if name.is_empty() { "." } else { name }), kind)?;
            self.check_steps(0)?;
        }
        Ok(())
    }

    /// A container runtime keeps every name within the root. Other tools differ on `..`, so in a
    /// plain archive that stays a folder's name, and no member hides another.
    fn tidy(&self, name: &str) -> String {
        if self.origin == Origin::Image {
            return from_root(name);
        }
        Vec::from_iter(name.split(['/', '\\']).filter(|part| !["", "."].contains(part))).join("/")
    }

    /// What a hard link to `path` holds. It keeps that when `path` is deleted or replaced.
    fn linked(&self, path: &str) -> NodeKind {
        let (folder, name) = split_last(path);
        let folder = self.find(ROOT, Self::TOP, Path::new(folder)).ok();
        match folder.and_then(|it| self.child(it, name.as_ref())).map(|it| &self.node(it).kind) {
            None | Some(NodeKind::Folder(_)) => NodeKind::BrokenLink,
            Some(kind) => kind.clone(),
        }
    }

    fn make_folder(&mut self, path: &str, budget: &Budget) -> io::Result<NodeId> {
        let (mut folder, rest): (_, Vec<OsString>) = if path.split('/').any(|part| part == "..") {
            (Self::TOP, path.split('/').map(Into::into).collect())
        } else {
            let looping = |_| invalid(format!("{path:.200} leads through a loop of links"));
            let at = self.locate(ROOT, Self::TOP, Path::new(path)).map_err(looping)?;
            match self.folder(at.node) {
                Some(_) => (at.node, at.rest.into_iter().map(Into::into).collect()),
                None => (self.parent(at.node), vec![self.node(at.node).name.to_os_string()]),
            }
        };
        budget.admit_members(rest.len() as u64)?;
        for name in rest {
            budget.admit_name(name.len())?;
            folder = self.write(folder, &name, NodeKind::folder())?;
        }
        Ok(folder)
    }

    /// A folder merges with a folder. Anything else replaces what was there.
    fn write(&mut self, folder: NodeId, name: &OsStr, kind: NodeKind) -> io::Result<NodeId> {
        let is_folder = matches!(kind, NodeKind::Folder(_));
        let old = self.child(folder, name);
        // Tools differ on which of the two stays.
        let clashes = |old: NodeId| match is_folder {
            true => self.stored_at(old).is_some(),
            false => self.children(old).next().is_some(),
        };
        if self.origin == Origin::Archive && old.is_some_and(clashes) {
            return Err(invalid(format!(
                "{:.200} in it is both a file and a folder",
                name.to_string_lossy()
            )));
        }
        let merged = old.filter(|&old| is_folder && self.folder(old).is_some());
        let node = merged.unwrap_or_else(|| self.push(Some(folder), name, kind));
        let mut above = node;
        let round = self.round;
        while self.node(above).written_in != round {
            self.node_mut(above).written_in = round;
            above = self.parent(above);
        }
        Ok(node)
    }

    /// Removes what earlier layers put at `name` in `folder`, or anywhere in it. What this layer has
    /// put there stays, since a whiteout can come before or after it.
    fn hide(&mut self, folder: NodeId, name: Option<&OsStr>) {
        let round = self.round;
        let mut to_clear = vec![folder];
        if let Some(name) = name {
            let Some(node) = self.child(folder, name) else { return };
            if self.node(node).written_in != round {
                self.folder_mut(folder).and_then(|folder| folder.children.remove(name));
                return;
            }
            to_clear = vec![node];
        }
        while let Some(node) = to_clear.pop() {
            let Some(folder) = self.folder_mut(node).filter(|it| it.cleared_in != round) else {
                continue;
            };
            folder.cleared_in = round;
            let mut children = std::mem::take(&mut folder.children);
            children.retain(|_, child| self.node(*child).written_in == round);
            to_clear.extend(children.values());
            if let Some(folder) = self.folder_mut(node) {
                folder.children = children;
            }
        }
    }
}
