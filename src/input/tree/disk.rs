//! Fills a tree from the disk, as far as it is asked about.

use std::fs::FileType;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::resolve::{Root, Unresolved};
use super::{NodeId, NodeKind, Origin, StoredAt, Tree};

fn kind_of(file_type: FileType, path: impl FnOnce() -> std::path::PathBuf) -> io::Result<NodeKind> {
    Ok(match () {
        () if file_type.is_dir() => NodeKind::folder(),
        () if file_type.is_file() => NodeKind::File(StoredAt::default()),
        () if file_type.is_symlink() => NodeKind::Symlink(path().read_link()?.into()),
        () => NodeKind::Special,
    })
}

impl Tree {
    /// Answers a question that may need more of the disk. `None` if it leads nowhere.
    pub(in crate::input) fn ask<T>(
        &mut self,
        question: impl Fn(&Self) -> Result<T, Unresolved>,
    ) -> io::Result<Option<T>> {
        loop {
            let (folder, name) = match question(self) {
                Err(Unresolved::Unknown(folder, name)) => (folder, name),
                answer => return Ok(answer.ok()),
            };
            let path = self.path(folder).join(&name);
            let kind = match path.symlink_metadata() {
                Ok(metadata) => kind_of(metadata.file_type(), || path)?,
                Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(error),
                Err(_) => NodeKind::Absent,
            };
            self.push(Some(folder), &name, kind);
        }
    }

    /// The folder at a path that the user gave.
    pub(in crate::input) fn folder_at(&mut self, path: &Path) -> NodeId {
        let root = Root { folder: Self::TOP, is_whole: true };
        let found = std::path::absolute(path)
            .and_then(|whole| self.ask(|tree| tree.find(root, Self::TOP, &whole)));
        let found = found.ok().flatten().filter(|&node| self.folder(node).is_some());
        // The working directory can be open to a user to whom the folders above it are not.
        found.unwrap_or_else(|| self.push(None, path.as_os_str(), NodeKind::folder()))
    }

    /// The node of a file's name and, if that leads to a file, the node of the file.
    pub(in crate::input) fn file_at(&mut self, path: &Path) -> (NodeId, Option<NodeId>) {
        let folder =
            path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let folder = self.folder_at(folder);
        let name = path.file_name().unwrap_or_default();
        let Ok(Some(Some(named))) = self.ask(|tree| tree.known_child(folder, name)) else {
            return (self.push(None, path.as_os_str(), NodeKind::Special), None);
        };
        let file = self.ask(|tree| tree.find_beside(named, Path::new(name), folder)).ok().flatten();
        (named, file.filter(|&file| self.stored_at(file).is_some()))
    }

    /// Makes sure that all of a folder's names are known.
    pub(in crate::input) fn list(&mut self, folder: NodeId) -> io::Result<()> {
        if self.origin != Origin::Disk || self.folder(folder).is_none_or(|it| it.is_listed) {
            return Ok(());
        }
        for entry in self.path(folder).read_dir()? {
            let entry = entry?;
            let name = entry.file_name();
            if self.child(folder, &name).is_none() {
                self.push(Some(folder), &name, kind_of(entry.file_type()?, || entry.path())?);
            }
        }
        if let Some(folder) = self.folder_mut(folder) {
            folder.is_listed = true;
        }
        Ok(())
    }

    /// Lists all that lies below those of a folder's names that `is_wanted` takes, through no link.
    /// Gives the files. What cannot be listed stays unknown.
    pub(in crate::input) fn list_below(
        &mut self,
        folder: NodeId,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Vec<NodeId> {
        let has_wanted_name =
            |&child: &NodeId| self.node(child).name.to_str().is_some_and(&is_wanted);
        let mut ahead = Vec::from_iter(self.children(folder).filter(has_wanted_name));
        let mut files = Vec::new();
        while let Some(node) = ahead.pop() {
            files.extend(self.stored_at(node).map(|_| node));
            if self.list(node).is_ok() {
                ahead.extend(self.children(node));
            }
        }
        files
    }
}
