//! The metadata in the folders around files on disk.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Metadata, MetadataKind};
use crate::files::open;
use crate::paths::with_slashes;

/// The folders that hold metadata, from the root of what it describes.
const FOLDERS: [&str; 4] = ["conda-meta", "info", "EGG-INFO", "DEBIAN"];

const DPKG_FOLDERS: [&str; 3] = ["var/lib/dpkg", "var/lib/dpkg/info", "var/lib/dpkg/status.d"];

/// Where Debian packages put binaries. This machine's own lists are long, and are read only for these.
const DPKG_TOPS: [&str; 6] = ["/usr", "/opt", "/lib", "/lib64", "/bin", "/sbin"];

pub(super) fn key(path: &Path) -> String {
    with_slashes(&path.to_string_lossy())
}

/// All metadata whose root is a folder above one of `files`, with its path.
pub(super) fn around<'a>(files: impl Iterator<Item = &'a PathBuf>) -> Vec<(String, Metadata)> {
    // The fuzzer would read its own machine's list of packages for every input.
    if cfg!(fuzzing) {
        return Vec::new();
    }
    let files = Vec::from_iter(files);
    let roots: BTreeSet<&Path> = files.iter().flat_map(|file| file.ancestors().skip(1)).collect();
    let may_be_dpkgs = |file: &&PathBuf| DPKG_TOPS.iter().any(|top| file.starts_with(top));
    let has_system_file = files.iter().any(may_be_dpkgs);
    let mut found = Vec::new();
    for root in roots {
        let is_pythons = |path: &PathBuf| {
            path.extension().is_some_and(|ending| ending == "dist-info" || ending == "egg-info")
        };
        let of_dpkg = DPKG_FOLDERS.iter().filter(|_| has_system_file || root.parent().is_some());
        let folders = FOLDERS.iter().chain(of_dpkg).map(|name| root.join(name));
        let folders = children(root).filter(is_pythons).chain(folders);
        for path in folders.flat_map(|folder| children(&folder)) {
            let key = key(&path);
            let metadata = MetadataKind::of(&key).and_then(|kind| kind.read(open(&path).ok()?));
            found.extend(metadata.map(|metadata| (key, metadata)));
        }
    }
    found
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
