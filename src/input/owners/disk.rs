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
    let mut roots: BTreeSet<&Path> = BTreeSet::new();
    let mut has_system_file = false;
    for file in files {
        roots.extend(file.ancestors().skip(1));
        has_system_file |= DPKG_TOPS.iter().any(|top| file.starts_with(top));
    }
    let mut found = Vec::new();
    for root in roots {
        let mut folders = Vec::from_iter(children(root));
        folders.retain(|path| {
            path.extension().is_some_and(|it| it == "dist-info" || it == "egg-info")
        });
        folders.extend(FOLDERS.iter().map(|name| root.join(name)));
        if has_system_file || root.parent().is_some() {
            folders.extend(DPKG_FOLDERS.iter().map(|name| root.join(name)));
        }
        for folder in folders {
            for path in children(&folder) {
                let key = key(&path);
                if let Some(kind) = MetadataKind::of(&key)
                    && let Ok(file) = open(&path)
                    && let Some(metadata) = kind.read(file)
                {
                    found.push((key, metadata));
                }
            }
        }
    }
    found
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
