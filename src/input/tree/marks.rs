//! What shows a folder to be a root file system, an environment or an unpacked package.

use std::path::Path;

use super::resolve::Unresolved;
use super::{NodeId, Origin, Tree};

/// Either shows a root file system.
const ROOT_MARKS: [&str; 2] = ["etc/os-release", "usr/lib/os-release"];

/// A Debian or conda package has the folders of an installation, and is none.
const PACKAGE_MARKS: [&str; 2] = ["DEBIAN/control", "info/index.json"];

/// In a root file system, the kernel fills these.
pub(super) const KERNEL_FOLDERS: [&str; 2] = ["proc", "sys"];

/// The root file system or environment that a file lies in.
#[derive(Clone, Copy)]
pub(in crate::input) struct Installation {
    /// The top of the outermost one.
    pub top: NodeId,
    /// Whether that is a root file system, and so has all that its programs will get.
    pub is_whole: bool,
    /// Where in the file's path the part below `top` starts.
    pub below_top: u32,
    /// Where in the file's path the part below the innermost one starts.
    pub below: u32,
}

/// Whether a link at `path` from a root is one that Linux distributions make. Such links give most
/// of `usr` a second name, which would bring back what `exclude` leaves out, so they are not followed.
pub(super) fn is_distributions_link(path: &str) -> bool {
    let merged = ["bin", "sbin", "lib", "lib32", "lib64", "libx32"];
    path.starts_with("etc/alternatives/") || merged.contains(&path)
}

impl Tree {
    /// Through no link.
    fn has_any(&self, folder: NodeId, paths: &[&str]) -> Result<bool, Unresolved> {
        for path in paths {
            let mut at = Some(folder);
            for part in Path::new(path) {
                at = at.map_or(Ok(None), |folder| self.known_child(folder, part))?;
            }
            if at.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn is_root(&self, folder: NodeId) -> Result<bool, Unresolved> {
        Ok(folder == Self::TOP && self.origin == Origin::Image
            || self.has_any(folder, &ROOT_MARKS)?)
    }

    /// The innermost root file system that `folder` lies in, unless that is this machine's.
    pub(super) fn root_of(&self, folder: NodeId) -> Result<Option<NodeId>, Unresolved> {
        for above in self.upwards(folder) {
            self.steps.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            if (above != Self::TOP || self.origin != Origin::Disk) && self.is_root(above)? {
                return Ok(Some(above));
            }
        }
        Ok(None)
    }

    /// Whether it is a conda prefix, or holds Python's packages.
    pub(super) fn is_environment(&self, folder: NodeId) -> Result<bool, Unresolved> {
        let name = &*self.node(folder).name;
        // `pip install --target` gives the folder no name of its own. A wheel has only one.
        let mut installed = self.names_in(folder).filter(|name| name.ends_with(".dist-info"));
        Ok(name == "site-packages"
            || installed.nth(1).is_some()
            || name == "dist-packages"
            || self.has_any(folder, &["conda-meta"])?)
    }

    pub(super) fn is_unpacked_package(&self, folder: NodeId) -> Result<bool, Unresolved> {
        self.has_any(folder, &PACKAGE_MARKS)
    }
}
