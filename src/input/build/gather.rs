//! Gives places to all that was read, and settles what each thing means where it lies.
//!
//! Reading says what a file is, and its surroundings say what that means. A wheel without device code
//! fails the gate in `dist/`, where it is a release. In a container image it is only pip's own wheel.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use super::excuse::{Excuse, Installed};
use super::{Binary, Build, Opened, World, WorldFiles, WorldKind, packages, world};
use crate::fault::Fault;
use crate::input::format::Unopened;
use crate::input::image;
use crate::input::name::Place;
use crate::input::owners::{Metadata, MetadataKind};
use crate::input::read::{
    Artifact, Content, Cut, Holder, LARGE_BYTES, Member, Members, Parsed, Visited,
};
use crate::input::tree::{Installation, NodeId, Tree};
use crate::paths::with_slashes;

pub(super) struct Gathering {
    build: Build,
    metadata: Vec<(Place, Arc<Metadata>)>,
    /// For each binary, the world that it lies in.
    worlds: Vec<usize>,
    /// The worlds of the installations on disk, by their tops.
    disk_worlds: HashMap<NodeId, usize>,
    /// For each folder, how many tar files in it are named by their digests, and whether one has device code.
    loose_layers: BTreeMap<Place, (usize, bool)>,
}

/// What lies around a file.
#[derive(Clone, Copy, Default)]
struct Around {
    /// The first is that of all packages and files that lie in no installation.
    world: usize,
    /// Where in its path the part below the top of its installation starts.
    installed: Option<usize>,
    is_in_distribution: bool,
    /// Whether its package is of a kind that is split, so that one part links to files in another.
    may_link_out: bool,
    in_static_library: bool,
}

/// A file, and the place that it is judged under.
struct File<'a> {
    place: Place,
    aliases: Vec<Place>,
    bytes: u64,
    content: Content,
    node: Option<(&'a Tree, NodeId)>,
    around: Around,
}

/// What was found in a file, at any depth.
#[derive(Clone, Copy, Default)]
struct Outcome {
    has_code: bool,
    has_fault: bool,
    /// Whether it is or holds a package that must have device code.
    has_release: bool,
    is_read_elsewhere: bool,
    unpacked_bytes: u64,
}

impl Outcome {
    fn is_answered(self) -> bool {
        self.has_code || self.has_fault
    }

    fn add(&mut self, other: Self) {
        self.has_code |= other.has_code;
        self.has_fault |= other.has_fault;
        self.has_release |= other.has_release;
        self.is_read_elsewhere |= other.is_read_elsewhere;
        self.unpacked_bytes = self.unpacked_bytes.saturating_add(other.unpacked_bytes);
    }
}

impl File<'_> {
    /// Whether its name alone makes it a release.
    fn is_distribution(&self) -> bool {
        self.place.has_distribution_name()
            && self.around.installed.is_none()
            && !self.around.is_in_distribution
    }

    /// With its first bytes damaged, a package would pass for a file to skip.
    fn expect_package(&mut self) {
        let what = match self.content {
            Content::Other => "damaged or something else",
            Content::Unopened(why @ (Unopened::Empty | Unopened::LfsPointer)) => why.description(),
            _ => return,
        };
        self.content = Content::unreadable(Fault::damage(format!(
            "it is named like a package, but is {what}"
        )));
    }
}

impl Gathering {
    pub fn new(mut build: Build) -> Self {
        build.worlds.push(World::default());
        Self {
            build,
            metadata: Vec::new(),
            worlds: Vec::new(),
            disk_worlds: HashMap::new(),
            loose_layers: BTreeMap::new(),
        }
    }

    pub fn add_artifact(&mut self, artifact: &Artifact, visited: Visited, tree: &Arc<Tree>) {
        let Visited { content, is_package, rest_refused } = visited;
        let Artifact { place, bytes, is_named, .. } = artifact;
        self.build.rest_refused.extend(rest_refused.map(|fault| (place.clone(), fault)));
        let mut around = Around::default();
        if let Some(installation) = artifact.installation {
            around.world = *self.disk_worlds.entry(installation.top).or_insert_with(|| {
                let above = place.relative.get(..installation.below_top as usize);
                let top = format!("{}{}", place.base(), above.unwrap_or_default());
                let top = Place::on_disk(&with_slashes(
                    top.strip_suffix('/').filter(|it| !it.is_empty()).unwrap_or(&top),
                ));
                add_world(&mut self.build, installed(top, tree, installation))
            });
            around.installed = Some(installation.below as usize);
        }
        let aliases = artifact.aliases.clone();
        let node = Some((&**tree, artifact.node));
        let mut file = File { place: place.clone(), aliases, bytes: *bytes, content, node, around };
        let is_distribution = file.is_distribution();
        if !is_package && (is_distribution || *is_named && place.has_package_name()) {
            file.expect_package();
        }
        self.build.skipped += usize::from(matches!(file.content, Content::Other));
        let is_release = is_package && (*is_named || is_distribution);
        let outcome = self.add(file, is_release);
        self.build.opened.push(Opened {
            place: place.clone(),
            bytes: *bytes,
            unpacked_bytes: outcome.unpacked_bytes,
            patterns: artifact.patterns.clone(),
            is_release: is_release && !outcome.is_read_elsewhere,
            is_answered: outcome.is_answered() || outcome.has_release,
        });
    }

    pub fn finish(mut self, artifacts: &[Artifact], tree: &Tree) -> Build {
        for (folder, (count, has_code)) in self.loose_layers {
            if count > 1 && has_code {
                let reason = "it holds the layers of a container image, and no manifest that gives their order";
                self.build.unreadable.push((folder, Fault::damage(reason)));
            }
        }
        let Build { worlds, excluded, unreadable, .. } = &mut self.build;
        world::share_out(worlds, excluded.iter().chain(unreadable.iter().map(|it| &it.0)));
        packages::settle(&mut self.build, &self.worlds, &self.metadata, artifacts, tree);
        self.build
    }

    fn add(&mut self, file: File, is_release: bool) -> Outcome {
        let File { place, aliases, bytes, content, node, around } = file;
        let release = is_release.then(|| place.clone());
        let mut outcome = Outcome::default();
        let has_no_code = match &content {
            Content::Binary(parsed) => parsed.inventory.images().next().is_none(),
            content => matches!(content, Content::Other),
        };
        if has_no_code && bytes >= LARGE_BYTES && place.member.is_some() {
            self.build.large_members.push((place.clone(), bytes));
        }
        match content {
            Content::Other | Content::ThinMember => {}
            Content::Metadata(metadata) if metadata.kind == MetadataKind::LoaderConfig => {
                if let (Some(files), Some((_, node))) =
                    (&mut self.build.worlds[around.world].files, node)
                {
                    files.packed.insert(node, metadata);
                }
            }
            Content::Metadata(metadata) => self.metadata.push((place, metadata)),
            Content::ReadElsewhere => outcome.is_read_elsewhere = true,
            Content::Unopened(why) => self.add_unopened(place, why, around),
            Content::Unreadable(fault) => {
                outcome = self.add_fault(&place, "", Arc::unwrap_or_clone(fault), around)
            }
            Content::Archive(members) => {
                outcome = self.add_members(&place, Arc::unwrap_or_clone(members), node, around)
            }
            Content::Binary(parsed) => {
                let Parsed { inventory, costs } = Arc::unwrap_or_clone(parsed);
                for fault in inventory.faults() {
                    self.build.unreadable.push((place.clone(), fault));
                    outcome.has_fault = true;
                }
                outcome.has_code = inventory.holds_code();
                let Around { in_static_library, .. } = around;
                let binary = Binary {
                    index: 0,
                    place,
                    node: node.map(|(_, node)| node),
                    aliases,
                    bytes,
                    inventory,
                    in_static_library,
                    costs,
                    package: 0,
                    is_vendored: false,
                    variant_of: None,
                    rivals: Vec::new(),
                };
                self.build.skipped +=
                    usize::from(has_no_code && binary.inventory.amd_targets.is_none());
                self.build.binaries.push(binary);
                self.worlds.push(around.world);
            }
        }
        if let Some(place) = release.filter(|_| !outcome.is_read_elsewhere) {
            self.build
                .releases_without_code
                .extend((!outcome.is_answered() && !outcome.has_release).then_some(place));
            outcome.has_release = true;
        }
        outcome
    }

    fn add_unopened(&mut self, place: Place, why: Unopened, around: Around) {
        match around.installed.and_then(|below| Installed { place: &place, below }.excuse_for(why))
        {
            _ if why == Unopened::DanglingLink && around.may_link_out => {}
            Some(Excuse::NoLoss) => self.build.skipped += usize::from(why == Unopened::Empty),
            Some(Excuse::Sample) => self.build.samples.push(place),
            None => self.build.unopened.push((place, why)),
        }
    }

    /// The fault lies in `member`, and spoils the whole file at `place`.
    fn add_fault(&mut self, place: &Place, member: &str, fault: Fault, around: Around) -> Outcome {
        let excuse =
            around.installed.and_then(|below| Installed { place, below }.excuse_for_fault(&fault));
        match excuse {
            Some(_) => self.build.samples.push(place.clone()),
            None => self.build.unreadable.push((place.inside(member), fault)),
        }
        Outcome { has_fault: excuse.is_none(), ..Outcome::default() }
    }

    fn add_members(
        &mut self,
        place: &Place,
        members: Members,
        node: Option<(&Tree, NodeId)>,
        outer: Around,
    ) -> Outcome {
        let Members { holder, tree, kept, skipped, excluded, bytes, cut, mut variables } = members;
        self.build.skipped += skipped;
        self.build.excluded.extend(excluded.iter().map(|name| place.inside(name)));
        let is_split = place.ends_in(&["deb", "rpm", "conda", "bz2"]);
        let in_static_library = holder == Holder::StaticLibrary;
        // An archive that lies in an installation is not installed there.
        let is_apart = outer.installed.is_some() && !in_static_library;
        let apart = || World { place: Some(place.clone()), ..World::default() };
        let inner = Around {
            world: if is_apart { add_world(&mut self.build, apart()) } else { outer.world },
            installed: outer.installed,
            is_in_distribution: outer.is_in_distribution || place.is_distributed(),
            may_link_out: outer.may_link_out || is_split,
            in_static_library,
        };
        let mut outcome = Outcome { unpacked_bytes: bytes, ..Outcome::default() };
        let mut worlds = HashMap::new();
        let start = place.path().len() + 1;
        for Member { name, aliases, bytes, content, node: inner_node, installation } in kept {
            let mut around = inner;
            if let Some((installation, tree)) = installation.zip(tree.as_ref())
                && (holder == Holder::Image || !inner.is_in_distribution)
            {
                around.world = *worlds.entry(installation.top).or_insert_with(|| {
                    let above = name.get(..installation.below_top as usize).unwrap_or_default();
                    let mut world =
                        installed(place.inside(above.trim_end_matches('/')), tree, installation);
                    world.variables = std::mem::take(&mut variables);
                    add_world(&mut self.build, world)
                });
                around.installed = Some(start + installation.below as usize);
                around.may_link_out &= holder != Holder::Image;
            }
            let mut file = File {
                place: place.inside(&name),
                aliases: aliases.iter().map(|alias| place.inside(alias)).collect(),
                bytes,
                content,
                node: tree.as_deref().zip(inner_node),
                around,
            };
            let is_beside = |(tree, node): (&Tree, NodeId)| {
                tree.find_beside(node, Path::new(&name), Tree::TOP)
                    .is_ok_and(|it| tree.stored_at(it).is_some())
            };
            if matches!(file.content, Content::ThinMember) && !node.is_some_and(is_beside) {
                let reason = "a thin archive names this file, which is not in the package";
                file.content = Content::unreadable(Fault::damage(reason));
            }
            let is_distribution = !name.is_empty() && file.is_distribution();
            if is_distribution {
                file.expect_package();
            }
            let is_release = match &file.content {
                Content::Archive(inner) => {
                    is_distribution || inner.holder == Holder::Image && !name.is_empty()
                }
                _ => false,
            };
            if matches!(file.content, Content::Archive(_)) {
                outcome.unpacked_bytes = outcome.unpacked_bytes.saturating_sub(bytes);
            }
            outcome.add(self.add(file, is_release));
        }
        if let Some(Cut { member, fault }) = cut {
            outcome.add(self.add_fault(place, &member, fault, outer));
        }
        if holder == Holder::Tar && outer.installed.is_none() && image::is_blob(&place.to_string())
        {
            let (count, has_code) = self.loose_layers.entry(place.folder()).or_default();
            *count += 1;
            *has_code = *has_code || outcome.has_code;
        }
        outcome
    }
}

fn add_world(build: &mut Build, world: World) -> usize {
    build.worlds.push(world);
    build.worlds.len() - 1
}

fn installed(
    place: Place,
    tree: &Arc<Tree>,
    Installation { top, is_whole, .. }: Installation,
) -> World {
    let (binaries, packed) = Default::default();
    World {
        kind: if is_whole { WorldKind::Image } else { WorldKind::Environment },
        place: Some(place),
        files: Some(WorldFiles { tree: tree.clone(), top, is_whole, binaries, packed }),
        ..World::default()
    }
}
