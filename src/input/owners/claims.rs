//! Which package claims which path. A path here is whole: from the disk's root, through packages.
//!
//! One file names a package, such as `torch-2.9.dist-info/METADATA`, and another lists its files, such
//! as `RECORD` beside it. A wheel, a conda package, a deb or an rpm also owns all that is in it. Where
//! several claim a file, the innermost does.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::{Claim, Metadata, MetadataKind, Owner};
use crate::input::name::{NESTING, Place, file_name};
use crate::paths;

const SEPARATORS: [char; 2] = ['/', NESTING];

struct Claimant<'a> {
    owner: &'a Owner,
    /// The file that names it.
    named_in: &'a str,
    /// The folder or package that it was installed into, with the separator that follows.
    root: &'a str,
}

#[derive(Default)]
pub(super) struct Claims<'a> {
    packages: Vec<Claimant<'a>>,
    /// The packages that list a file, the innermost first.
    files: HashMap<String, Vec<usize>>,
    /// The package that owns all below a root.
    trees: HashMap<&'a str, usize>,
}

impl<'a> Claims<'a> {
    /// Of the files that packages list, keeps those that matter to the owners of `wanted`.
    pub fn new(metadata: &'a [(String, &Metadata)], wanted: impl Iterator<Item = &'a str>) -> Self {
        let mut claims = Self::default();
        let mut by_home: HashMap<(&str, &str), usize> = HashMap::new();
        for (path, metadata) in metadata {
            for owner in &metadata.owners {
                let index = claims.packages.len();
                let root = root(path, metadata.kind);
                claims.packages.push(Claimant { owner, named_in: path, root });
                by_home.insert(home(path, metadata.kind, &owner.name), index);
                if owns_its_root(path, metadata.kind) {
                    claims.trees.insert(root, index);
                }
            }
        }
        let paths = wanted.chain(metadata.iter().map(|(path, _)| path.as_str()));
        let names: HashSet<&str> = paths.flat_map(|it| it.split(NESTING)).map(file_name).collect();
        for (path, Metadata { kind, files, .. }) in metadata {
            let stem = file_name(path).rsplit_once('.').map_or("", |(stem, _)| stem);
            let without_architecture = stem.split(':').next().unwrap_or(stem);
            let Some(&index) = by_home.get(&home(path, *kind, without_architecture)) else {
                continue;
            };
            let base =
                if *kind == MetadataKind::EggFiles { up(path, 1) } else { root(path, *kind) };
            for file in files.lines() {
                if !names.contains(file.rsplit(['/', '\\', NESTING]).next().unwrap_or(file)) {
                    continue;
                }
                let file = file.replace('\\', "/");
                // dpkg lists files in `/lib`, which is a link to `/usr/lib`.
                if matches!(kind, MetadataKind::DpkgList | MetadataKind::DpkgSums) {
                    claims
                        .files
                        .entry(joined(base, &format!("usr/{file}")))
                        .or_default()
                        .push(index);
                }
                claims.files.entry(joined(base, &file)).or_default().push(index);
            }
        }
        for listing in claims.files.values_mut() {
            listing.sort_by_key(|&index| Reverse(claims.packages[index].root.len()));
            listing.dedup();
        }
        claims
    }

    /// A package whose own metadata is another's file is part of that other: Python's metadata in a
    /// conda or Debian package, or a vendored copy. A package that is one file stays itself.
    pub fn on(&self, path: &str) -> Option<Claim> {
        let mut package = self.claimants(path).next()?;
        while !package.root.ends_with(NESTING)
            && let Some(outer) =
                self.claimants(package.named_in).find(|it| it.root.len() < package.root.len())
        {
            package = outer;
        }
        Some(Claim { owner: package.owner.clone(), root: package.root.into() })
    }

    /// The innermost first.
    fn claimants(&self, path: &str) -> impl Iterator<Item = &Claimant<'a>> {
        let listing = |file: &str| self.files.get(file).into_iter().flatten();
        let around = path.rmatch_indices(SEPARATORS).flat_map(move |(at, separator)| {
            let as_file = (separator != "/").then(|| listing(&path[..at]));
            self.trees.get(&path[..=at]).into_iter().chain(as_file.into_iter().flatten())
        });
        listing(path).chain(around).map(|&index| &self.packages[index])
    }
}

/// What is left of `path` without its last parts, with the separator that follows.
pub(super) fn up(path: &str, parts: usize) -> &str {
    path.rmatch_indices(SEPARATORS).nth(parts - 1).map_or("", |(at, _)| &path[..=at])
}

fn root(path: &str, kind: MetadataKind) -> &str {
    let folder = file_name(up(path, 1).trim_end_matches('/'));
    match kind {
        MetadataKind::RpmHeader => up(path, 1),
        // A `.conda` keeps `info` in one tarball, and the files in another beside it.
        MetadataKind::CondaIndex if is_in_conda_info(path) => up(path, 3),
        MetadataKind::DpkgStatus if folder == "dpkg" => up(path, 4),
        MetadataKind::DpkgStatus | MetadataKind::DpkgList | MetadataKind::DpkgSums => up(path, 5),
        _ => up(path, 2),
    }
}

fn is_in_conda_info(path: &str) -> bool {
    let tarball = up(path, 2).strip_suffix(NESTING).map(file_name);
    let is_nested = up(path, 3).ends_with(NESTING);
    is_nested && tarball.is_some_and(|name| name.starts_with("info-") && name.contains(".tar"))
}

/// What a list of files has in common with the file that names its package.
fn home<'a>(path: &'a str, kind: MetadataKind, name: &'a str) -> (&'a str, &'a str) {
    match kind {
        MetadataKind::PythonName | MetadataKind::PythonRecord | MetadataKind::EggFiles => {
            (up(path, 1), "")
        }
        MetadataKind::DpkgStatus | MetadataKind::DpkgList | MetadataKind::DpkgSums => {
            (root(path, kind), name)
        }
        _ => (path, ""),
    }
}

fn owns_its_root(path: &str, kind: MetadataKind) -> bool {
    match kind {
        MetadataKind::CondaIndex | MetadataKind::DebianControl | MetadataKind::RpmHeader => true,
        MetadataKind::PythonName => {
            let package = up(path, 2).strip_suffix(NESTING);
            path.ends_with("EGG-INFO/PKG-INFO")
                || package.is_some_and(|package| Place::on_disk(package).ends_in(&["whl"]))
        }
        _ => false,
    }
}

/// `base` ends in a separator. `..` does not lead out of a package.
pub(super) fn joined(base: &str, relative: &str) -> String {
    let (package, folder) = base.split_at(base.rfind(NESTING).map_or(0, |at| at + 1));
    format!("{package}{}", paths::tidy(&format!("{folder}./{relative}")))
}
