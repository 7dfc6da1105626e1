//! Globs, folders and packages to inventories, in parallel.

mod budget;
mod discover;
mod package;
mod place;
mod spool;
mod versions;
mod visit;

use std::collections::HashSet;

use rayon::prelude::*;

use budget::Budget;
pub(crate) use budget::{MAX_MEMBER_BYTES, Progress, SizeLimits};
use discover::Artifact;
pub(crate) use discover::{Discovery, Match};
pub(crate) use place::{NESTING, PathGlob, Place, file_name, with_slashes};
pub(crate) use versions::{lasting_glob, without_versions};
use visit::{Found, Visitor};

use crate::inventory::{Host, Inventory};
use crate::parse::{Depth, Reader};

/// Packages that are releases even when they are only found in a folder.
const DISTRIBUTIONS: [&str; 4] = [".whl", ".conda", ".deb", ".nupkg"];

/// Other endings of packages. With its first bytes damaged, one would pass for a file to skip.
const ARCHIVES: [&str; 9] = [".zip", ".jar", ".tar", ".tgz", ".gz", ".zst", ".xz", ".txz", ".bz2"];

/// Chooses how much of each image of a file to read.
pub(crate) type Plan<'a> = dyn Fn(&Place, &Inventory) -> Vec<Vec<Depth>> + Sync + 'a;

pub(crate) struct Options<'a> {
    pub exclude: &'a [PathGlob],
    pub limits: SizeLimits,
    pub plan: &'a Plan<'a>,
    pub progress: &'a dyn Progress,
}

/// A file that holds at least one image.
pub(crate) struct CudaFile {
    pub place: Place,
    pub inventory: Inventory,
    pub in_static_library: bool,
}

/// A file on disk, as it turned out.
pub(crate) struct Opened {
    pub place: Place,
    /// The indexes of the patterns that led to it.
    pub patterns: Vec<usize>,
    /// Whether it is a package that someone means to ship, and so must hold device code itself.
    pub is_release: bool,
}

/// Everything read in one run, in a fixed order.
#[derive(Default)]
pub(crate) struct Build {
    pub matches: Vec<Match>,
    /// The indexes of the patterns that must find device code.
    pub patterns_found: Vec<usize>,
    pub opened: Vec<Opened>,
    pub files: Vec<CudaFile>,
    pub host_only: Vec<(Place, Host)>,
    /// Files without device code, host binaries included.
    pub skipped: usize,
    /// Everything that was not read in full, faults inside `files` included.
    pub unreadable: Vec<(Place, String)>,
}

impl Build {
    pub fn read(mut discovery: Discovery, options: &Options) -> Self {
        let reader = Reader::new(options.limits.image);
        let read = |artifact| {
            let budget = Budget::new(options.limits, options.progress);
            Visitor { artifact, discovery: &discovery, options, reader: &reader, budget }.artifact()
        };
        let results: Vec<_> = discovery.artifacts.par_iter().with_max_len(1).map(read).collect();
        let mut build =
            Self { unreadable: std::mem::take(&mut discovery.unreadable), ..Self::default() };
        for (artifact, (found, is_package)) in discovery.artifacts.into_iter().zip(results) {
            build.add(artifact, found, is_package);
        }
        // The same order as in the unpacked folder.
        build.files.sort_by(|a, b| a.place.cmp(&b.place));
        Self { matches: discovery.matches, patterns_found: discovery.patterns_found, ..build }
    }

    fn add(&mut self, artifact: Artifact, mut found: Vec<Found>, is_package: bool) {
        let name = artifact.place.file.to_ascii_lowercase();
        let is_named_like = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        let is_distribution = is_named_like(&DISTRIBUTIONS);
        let mut is_release = is_package && (artifact.named || is_distribution);
        let should_be_package = is_distribution || artifact.named && is_named_like(&ARCHIVES);
        if should_be_package && !is_package && matches!(found[..], [Found::Other]) {
            let reason = "it is named like a package, but is empty, damaged or something else";
            found = vec![Found::Unreadable(artifact.place.clone(), reason.into())];
        }
        let (mut binaries, mut thin_members) = (HashSet::new(), Vec::new());
        for found in found {
            match found {
                Found::Device(file) => {
                    let problems = file.inventory.problems();
                    self.unreadable
                        .extend(problems.map(|problem| (file.place.clone(), problem.into())));
                    binaries.insert(file.place.member.clone());
                    self.files.push(*file);
                }
                Found::HostOnly(place, host) => {
                    binaries.insert(place.member.clone());
                    self.host_only.push((place, *host));
                    self.skipped += 1;
                }
                Found::Other => self.skipped += 1,
                Found::Unreadable(place, reason) => self.unreadable.push((place, reason)),
                Found::ThinMember { archive, name } => thin_members.push((archive, name)),
                Found::ReadElsewhere => is_release = false,
            }
        }
        for (archive, name) in thin_members {
            if !binaries.contains(&beside(archive.member.as_deref(), &name)) {
                let reason = "a thin archive names this file, which is not in the package";
                self.unreadable.push((archive.inside(&name), reason.into()));
            }
        }
        self.opened.push(Opened { place: artifact.place, patterns: artifact.patterns, is_release });
    }
}

/// The member that `name` means when it is relative to the member `neighbour`.
fn beside(neighbour: Option<&str>, name: &str) -> Option<String> {
    let neighbour = neighbour?;
    let (package, path) = neighbour.split_at(neighbour.rfind(NESTING).map_or(0, |at| at + 1));
    let mut parts: Vec<&str> = path.split('/').collect();
    parts.pop();
    for part in name.split('/') {
        match part {
            "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    Some(format!("{package}{}", parts.join("/")))
}
