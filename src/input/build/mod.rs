//! Everything that one run has read, as flat lists in a fixed order.

mod excuse;
mod gather;
mod packages;
mod variants;
mod world;

use std::collections::BTreeSet;
use std::sync::Arc;

use gather::Gathering;
pub(crate) use packages::Package;
pub(crate) use world::{World, WorldFiles, WorldKind};

use super::format::Unopened;
use super::name::Place;
use super::owners::Rival;
use super::read::{self, Discovery, Match, Options, Searches};
use super::tree::NodeId;
use crate::fault::Fault;
use crate::inventory::{Host, Inventory};
use crate::names::DemanglingBudget;
use crate::parse::Reader;

/// A compiled file, with device code or without.
pub(crate) struct Binary {
    /// In `Build::binaries`.
    pub index: usize,
    pub place: Place,
    /// In the tree of the folder or archive that holds it.
    pub node: Option<NodeId>,
    /// The other names that links give it.
    pub aliases: Vec<Place>,
    pub bytes: u64,
    pub inventory: Inventory,
    pub in_static_library: bool,
    /// What each image costs in its package. Empty unless `Extras` asked for it.
    pub costs: Vec<u64>,
    /// Its index in `Build::packages`.
    pub package: usize,
    /// Whether it was copied in by auditwheel or delvewheel, or is one of NVIDIA's own libraries.
    pub is_vendored: bool,
    /// If it has variants, the index of the first of them.
    pub variant_of: Option<usize>,
    /// Empty unless several packages have installed different files here.
    pub rivals: Vec<Rival>,
}

/// A file on disk, as it turned out.
pub(crate) struct Opened {
    pub place: Place,
    pub bytes: u64,
    /// Of its files, with the archives among them unpacked too.
    pub unpacked_bytes: u64,
    /// The indexes of the patterns that led to it.
    pub patterns: Vec<usize>,
    /// Whether it is a package that someone means to ship, and so must hold device code itself.
    pub is_release: bool,
    /// Whether device code was found in it, or it may have had some and could not be read.
    pub is_answered: bool,
}

#[derive(Default)]
pub(crate) struct Build {
    pub matches: Vec<Match>,
    pub searches: Searches,
    /// The indexes of the patterns that must find device code.
    pub patterns_found: Vec<usize>,
    pub opened: Vec<Opened>,
    /// The packages that must hold device code, and hold none. None lies in another.
    pub releases_without_code: Vec<Place>,
    /// Those with device code come first.
    binaries: Vec<Binary>,
    with_code: usize,
    pub packages: Vec<Package>,
    pub worlds: Vec<World>,
    /// What supplies libraries to every world, and is not judged.
    pub lenders: Option<Box<Build>>,
    /// The large members of packages that have no device code, and their sizes.
    pub large_members: Vec<(Place, u64)>,
    /// Files that were seen to have no device code, host binaries included.
    pub skipped: usize,
    pub excluded: Vec<Place>,
    pub unopened: Vec<(Place, Unopened)>,
    /// Test data of installed software that could not be read, as is often its purpose.
    pub samples: Vec<Place>,
    /// Everything that was not read in full, faults inside `files` included.
    pub unreadable: Vec<(Place, Fault)>,
    /// What demangling the names in `files` may cost.
    pub demangling: DemanglingBudget,
    /// Whether all code for AMD's GPUs was only named.
    pub skips_amd: bool,
    rest_refused: Vec<(Place, Fault)>,
}

impl Binary {
    /// The static library that it is an object of, or else the file itself.
    pub fn library(&self) -> Place {
        if self.in_static_library { self.place.around() } else { self.place.clone() }
    }

    fn has_images(&self) -> bool {
        self.inventory.images().next().is_some()
    }
}

impl Build {
    pub fn read(discovery: Discovery, options: &Options) -> Self {
        let reader = Reader::new(options.limits.image);
        let visited = read::all(&discovery, options, &reader);
        let Discovery {
            artifacts,
            matches,
            searches,
            patterns_found,
            excluded,
            unreadable,
            tree,
            ..
        } = discovery;
        let demangling = reader.names.budget();
        let build = Self {
            matches,
            searches,
            patterns_found,
            excluded,
            unreadable,
            demangling,
            skips_amd: options.extras.skips_amd,
            ..Self::default()
        };
        let mut gathering = Gathering::new(build);
        let tree = Arc::new(tree);
        for (artifact, visited) in artifacts.iter().zip(visited) {
            gathering.add_artifact(artifact, visited, &tree);
        }
        let mut build = gathering.finish(&artifacts, &tree);
        // The same order as in the unpacked folder.
        build
            .binaries
            .sort_by(|a, b| (!a.has_images(), &a.place).cmp(&(!b.has_images(), &b.place)));
        build.with_code = build.binaries.partition_point(Binary::has_images);
        for (index, binary) in build.binaries.iter_mut().enumerate() {
            binary.index = index;
            let world = &mut build.worlds[build.packages[binary.package].world];
            if let (Some(files), Some(node)) = (&mut world.files, binary.node) {
                files.binaries.insert(node, index);
            }
        }
        variants::settle(&mut build.binaries);
        build
    }

    pub fn binaries(&self) -> &[Binary] {
        &self.binaries
    }

    /// The binaries that hold at least one image.
    pub fn files(&self) -> &[Binary] {
        &self.binaries[..self.with_code]
    }

    pub fn host_only(&self) -> &[Binary] {
        &self.binaries[self.with_code..]
    }

    pub fn package(&self, binary: &Binary) -> &Package {
        &self.packages[binary.package]
    }

    pub fn world(&self, binary: &Binary) -> &World {
        &self.worlds[self.package(binary).world]
    }

    pub fn holds_code(&self) -> bool {
        self.files().iter().any(|file| file.inventory.holds_code())
    }

    /// Whether it must be read again with AMD's code, since it has no other.
    pub fn has_only_skipped_code(&self) -> bool {
        self.skips_amd && !self.holds_code() && self.amd().next().is_some()
    }

    /// The files with code for AMD's GPUs that was not read, and its targets.
    pub fn amd(&self) -> impl Iterator<Item = (&Place, &BTreeSet<String>)> {
        self.binaries.iter().filter_map(|it| Some((&it.place, it.inventory.amd_targets.as_ref()?)))
    }

    /// Every host binary whose headers could be read, those with device code first.
    pub fn hosts(&self) -> impl Iterator<Item = (&Binary, &Host)> {
        with_hosts(&self.binaries)
    }

    pub fn hosts_without_code(&self) -> impl Iterator<Item = (&Binary, &Host)> {
        with_hosts(self.host_only())
    }

    /// The binaries without device code, and the files that stand where one might be.
    pub fn without_code(&self) -> impl Iterator<Item = &Place> {
        let host_only = self.host_only().iter().map(|binary| &binary.place);
        host_only.chain(self.unopened.iter().map(|entry| &entry.0))
    }

    /// Takes in the images that were read for a report alone, and gives the faults found in them.
    pub fn take_in_the_rest(&mut self) -> Vec<(Place, Fault)> {
        let mut faults = std::mem::take(&mut self.rest_refused);
        for file in &mut self.binaries {
            let found = file.inventory.take_in_the_rest().into_iter();
            faults.extend(found.map(|fault| (file.place.clone(), fault)));
        }
        faults
    }
}

fn with_hosts(binaries: &[Binary]) -> impl Iterator<Item = (&Binary, &Host)> {
    binaries.iter().filter_map(|binary| Some((binary, binary.inventory.host.as_ref()?)))
}
