//! Globs, folders and packages to inventories, in parallel.

mod budget;
mod digest;
mod discover;
mod distinct;
mod found;
mod glob;
mod head;
mod image;
mod installation;
mod owners;
mod package;
mod place;
mod spool;
mod unopened;
mod versions;
mod visit;
mod walk;
mod weigh;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::OnceLock;

use rayon::prelude::*;

#[cfg(any(test, fuzzing))]
pub(crate) use budget::Unwatched;
pub(crate) use budget::{Progress, SizeLimits};
use discover::Artifact;
pub(crate) use discover::{Discovery, Match, Searches};
pub(crate) use distinct::{ending, shortest_names};
use found::Found;
pub(crate) use glob::{Exclusion, Exclusions, PathGlob, PathGlobs};
use owners::Metadata;
pub(crate) use owners::Owner;
pub(crate) use place::{NESTING, Place, file_name};
pub(crate) use unopened::Unopened;
pub(crate) use versions::{lasting_glob, without_versions};
use visit::Visited;

use crate::gpu::Target;
use crate::inventory::{Host, Inventory};
use crate::names::DemanglingBudget;
use crate::parse::format::BinaryFormat;
use crate::parse::{Depth, Reader};

/// Chooses how much of each image of a file to read.
pub(crate) type ChooseDepths<'a> = dyn Fn(&Place, &Inventory) -> Vec<Vec<Depth>> + Sync + 'a;

pub(crate) struct Options<'a> {
    pub exclude: &'a Exclusions,
    pub limits: SizeLimits,
    pub plan: &'a ChooseDepths<'a>,
    pub extras: Extras,
    pub progress: &'a dyn Progress,
}

/// What to read for the wording of a report. No verdict depends on it.
#[derive(Default)]
pub(crate) struct Extras {
    /// Whether to read the images that the plan leaves, and set them aside.
    pub the_rest: bool,
    /// The size from which to find out what a kernel's stack holds.
    pub stacks_from: Option<u64>,
    /// Asks for `CudaFile::costs`, in a package from which these images are to go.
    pub weigh_without: Option<Vec<Target>>,
}

/// A file that holds at least one image.
#[derive(Clone)]
pub(crate) struct CudaFile {
    pub place: Place,
    pub inventory: Inventory,
    pub in_static_library: bool,
    /// What each image costs in its package. Empty unless `Extras` asked for it.
    pub costs: Vec<u64>,
}

/// A file on disk, as it turned out.
pub(crate) struct Opened {
    pub place: Place,
    pub bytes: u64,
    /// The indexes of the patterns that led to it.
    pub patterns: Vec<usize>,
    pub is_package: bool,
    /// Whether it is a package that someone means to ship, and so must hold device code itself.
    pub is_release: bool,
}

/// Everything read in one run, in a fixed order.
#[derive(Default)]
pub(crate) struct Build {
    pub matches: Vec<Match>,
    pub searches: Searches,
    /// The indexes of the patterns that must find device code.
    pub patterns_found: Vec<usize>,
    pub opened: Vec<Opened>,
    /// The container images that share an archive or a layout with another.
    pub images: Vec<Place>,
    pub files: Vec<CudaFile>,
    /// Binaries without CUDA device code.
    pub host_only: Vec<(Place, Option<Host>)>,
    /// Files with code for AMD's GPUs, and its targets.
    pub amd: Vec<(Place, BTreeSet<String>)>,
    /// Files that were seen to have no device code, host binaries included.
    pub skipped: usize,
    pub excluded: Vec<Place>,
    pub unopened: Vec<(Place, Unopened)>,
    /// Test data of installed software that could not be read, as is often its purpose.
    pub samples: Vec<Place>,
    /// Everything that was not read in full, faults inside `files` included.
    pub unreadable: Vec<(Place, String)>,
    /// What demangling the names in `files` may cost.
    pub demangling: DemanglingBudget,
    rest_refused: Vec<(Place, String)>,
    artifacts: Vec<Artifact>,
    metadata: Vec<(Place, Metadata)>,
    /// Found when first asked for, since that reads the lists of everything installed.
    owners: OnceLock<HashMap<Place, Owner>>,
}

/// Whether a file that starts with `head` is a binary, a package or device code.
pub(crate) fn is_artifact(head: &[u8]) -> bool {
    package::PackageReader::of(head).is_some()
        || BinaryFormat::of(head).is_some()
        || Unopened::of(head, &Place::default()).is_some()
}

impl Build {
    pub fn read(discovery: Discovery, options: &Options) -> Self {
        let reader = Reader::new(options.limits.image);
        let read = |artifact| visit::read(artifact, &discovery, options, &reader);
        let results: Vec<_> = discovery.artifacts.par_iter().with_max_len(1).map(read).collect();
        let Discovery {
            artifacts, matches, searches, patterns_found, excluded, unreadable, ..
        } = discovery;
        let demangling = reader.names.allowance();
        let mut build = Self {
            matches,
            searches,
            patterns_found,
            excluded,
            unreadable,
            demangling,
            ..Self::default()
        };
        for (artifact, visited) in artifacts.iter().zip(results) {
            build.add(artifact, visited);
        }
        build.artifacts = artifacts;
        // The same order as in the unpacked folder.
        build.files.sort_by(|a, b| a.place.cmp(&b.place));
        build.host_only.sort_by(|a, b| a.0.cmp(&b.0));
        build
    }

    /// The package that a binary, or a file that was not read, belongs to.
    pub fn owner(&self, place: &Place) -> Option<&Owner> {
        self.owners.get_or_init(|| self.find_owners()).get(place)
    }

    pub fn holds_code(&self) -> bool {
        self.files.iter().any(|file| file.inventory.holds_code())
    }

    /// The files on disk in which device code was found, or which may have had some and could not be read.
    pub fn answered(&self) -> HashSet<&str> {
        let with_code = self.files.iter().filter(|file| file.inventory.holds_code());
        let places =
            with_code.map(|file| &file.place).chain(self.unreadable.iter().map(|it| &it.0));
        places.map(|place| place.file.as_str()).collect()
    }

    pub fn releases_without_code(&self) -> impl Iterator<Item = &Opened> {
        let answered = self.answered();
        self.opened.iter().filter(move |it| it.is_release && !answered.contains(&*it.place.file))
    }

    /// Those of `host_only` whose headers could be read.
    pub fn hosts_without_code(&self) -> impl Iterator<Item = (&Place, &Host)> {
        self.host_only.iter().filter_map(|(place, host)| Some((place, host.as_ref()?)))
    }

    /// Every host binary, those with device code first.
    pub fn hosts(&self) -> impl Iterator<Item = (&Place, &Host)> {
        let with_code =
            self.files.iter().filter_map(|file| Some((&file.place, file.inventory.host.as_ref()?)));
        with_code.chain(self.hosts_without_code())
    }

    /// The binaries without device code, and the files that stand where one might be.
    pub fn without_code(&self) -> impl Iterator<Item = &Place> {
        let host_only = self.host_only.iter().map(|entry| &entry.0);
        host_only.chain(self.unopened.iter().map(|entry| &entry.0))
    }

    /// Takes in the images that were read for a report alone, and gives the faults found in them.
    pub fn take_in_the_rest(&mut self) -> Vec<(Place, String)> {
        let mut faults = std::mem::take(&mut self.rest_refused);
        for file in &mut self.files {
            let found = file.inventory.take_in_the_rest();
            faults.extend(found.into_iter().map(|fault| (file.place.clone(), fault)));
        }
        faults
    }

    fn find_owners(&self) -> HashMap<Place, Owner> {
        let unreadable = self.unreadable.iter().map(|entry| &entry.0);
        let places = self.files.iter().map(|file| &file.place).chain(self.without_code());
        owners::of(places.chain(unreadable), self.metadata.clone(), &self.artifacts)
    }

    fn add(&mut self, artifact: &Artifact, visited: Visited) {
        let &Artifact { bytes, named, .. } = artifact;
        let (place, patterns) = (artifact.place.clone(), artifact.patterns.clone());
        let Visited { mut found, is_package, rest_refused } = visited;
        self.rest_refused.extend(rest_refused.map(|reason| (place.clone(), reason)));
        let is_distribution = place.has_distribution_name() && !artifact.is_installed;
        let mut is_release = is_package && (named || is_distribution);
        // With its first bytes damaged, a package would pass for a file to skip.
        if !is_package && (is_distribution || named && place.has_package_name()) {
            let what = match found[..] {
                [Found::Other] => Some("damaged or something else"),
                [Found::Unopened(_, why @ (Unopened::Empty | Unopened::LfsPointer))] => {
                    Some(why.description())
                }
                _ => None,
            };
            if let Some(what) = what {
                let reason = format!("it is named like a package, but is {what}");
                found = vec![Found::Unreadable(place.clone(), reason)];
            }
        }
        let (mut binaries, mut thin_members) = (HashSet::new(), Vec::new());
        for found in found {
            match found {
                Found::Device(file) => {
                    let problems = file.inventory.problems();
                    self.unreadable
                        .extend(problems.map(|problem| (file.place.clone(), problem.into())));
                    let amd_targets = file.inventory.amd_targets.clone();
                    self.amd.extend(amd_targets.map(|targets| (file.place.clone(), targets)));
                    binaries.insert(file.place.clone());
                    self.files.push(*file);
                }
                Found::Binary(place, inventory) => {
                    let Inventory { host, amd_targets, .. } = *inventory;
                    self.skipped += usize::from(amd_targets.is_none());
                    self.amd.extend(amd_targets.map(|targets| (place.clone(), targets)));
                    binaries.insert(place.clone());
                    self.host_only.push((place, host));
                }
                Found::Other => self.skipped += 1,
                Found::Metadata(place, metadata) => self.metadata.push((place, *metadata)),
                Found::Unreadable(place, reason) => self.unreadable.push((place, reason)),
                Found::Cut { package, member, reason } => {
                    self.unreadable.push((package.inside(&member), reason));
                }
                Found::Unopened(place, why) => self.unopened.push((place, why)),
                Found::Sample(place) => self.samples.push(place),
                Found::Image(place) => self.images.push(place),
                Found::Excluded(place) => self.excluded.push(place),
                Found::Link(_) => {}
                Found::ThinMember { archive, name } => thin_members.push((archive, name)),
                Found::ReadElsewhere => is_release = false,
            }
        }
        for (archive, name) in thin_members {
            if !archive.beside(&name).is_some_and(|member| binaries.contains(&member)) {
                let reason = "a thin archive names this file, which is not in the package";
                self.unreadable.push((archive.inside(&name), reason.into()));
            }
        }
        self.opened.push(Opened { place, bytes, patterns, is_package, is_release });
    }
}
