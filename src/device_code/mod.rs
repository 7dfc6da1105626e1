//! Which kernels a build holds, and which images can carry each to a GPU.
//!
//! An inventory lists modules as they are stored. This module regroups them as they are loaded:
//! pre-link code gives way to its linked form, and lone images are pooled.

pub(crate) mod cut;
mod hosts;
mod image_set;
pub(crate) mod link;
pub(crate) mod matrix;
mod measure;
pub(crate) mod packages;
mod pool;
pub(crate) mod probe;
pub(crate) mod sizes;
pub(crate) mod support;
pub(crate) mod support_table;
mod twins;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

pub(crate) use image_set::{ImageSet, Kernel, Registration, Slot};
pub(crate) use measure::NoFigure;
use packages::Packages;

use crate::gpu::{Device, Gpu, Vendor};
use crate::input::{Binary, Build, Place};
use crate::inventory::{Function, Role};
use crate::linking::Links;
use crate::load::{Code, FileFacts, HostFile};
use crate::names::Name;
use crate::names::readable::{apart, shorten_apart};

pub(crate) struct BuildCode<'a> {
    pub build: &'a Build,
    /// In the order of the build's files.
    pub files: Vec<FileCode<'a>>,
    /// In the order of `Build::hosts`.
    pub hosts: Vec<HostCode>,
    pub links: Links<'a>,
    packages: OnceLock<Packages>,
}

/// A file and its image sets.
pub(crate) struct FileCode<'a> {
    pub file: &'a Binary,
    pub sets: Vec<ImageSet<'a>>,
    /// Each kernel once, though several modules may hold it.
    pub names: Vec<&'a Name>,
    pub facts: FileFacts,
    pub host: HostFile,
    own_kernels: OnceLock<KernelsByCode>,
}

/// A host binary, with or without device code.
pub(crate) struct HostCode {
    pub file: HostFile,
    pub has_code: bool,
}

/// How many kernels have each set of copies. A kernel has a copy in each module that holds it.
pub(crate) type KernelsByCode = BTreeMap<Vec<Arc<Code>>, usize>;

/// One kernel in one of its own file's images.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub set: &'a ImageSet<'a>,
    pub kernel: &'a Kernel<'a>,
    pub slot: &'a Slot<'a>,
    pub function: &'a Function,
}

impl<'a> BuildCode<'a> {
    pub fn new(build: &'a Build) -> Self {
        let files = build.files();
        let device_links = link::DeviceLinks::new(files);
        let bare = pool::bare(files);
        let all = files.par_iter().zip(bare).enumerate().map(|(index, (file, bare))| {
            FileCode::new(file, image_sets(file, index, bare, &device_links))
        });
        let (mut files, links) =
            rayon::join(|| all.collect::<Vec<FileCode>>(), || Links::of(build));

        let facts = hosts::facts(build, &files, &links);
        let tied = HostFile::all(&facts);
        let mut hosts = Vec::new();
        for (index, (facts, host)) in facts.into_iter().zip(tied).enumerate() {
            let file = files.get_mut(index);
            if file.as_ref().is_none_or(|file| file.file.inventory.host.is_some()) {
                hosts.push(HostCode { file: host.clone(), has_code: !facts.codes.is_empty() });
            }
            if let Some(file) = file {
                file.facts = facts;
                file.host = host;
            }
        }
        Self { build, files, hosts, links, packages: OnceLock::new() }
    }

    pub fn packages(&self) -> &Packages {
        self.packages.get_or_init(|| Packages::of(self))
    }

    /// The GPUs that a table shows unless it is asked for others.
    pub fn usual_gpus(&self) -> Vec<Gpu> {
        let mut gpus = Vec::new();
        if self.has_code_for(Vendor::Nvidia) || !self.has_code_for(Vendor::Amd) {
            for gpu in Gpu::common() {
                if gpu.processor.is_none()
                    || self.files.iter().any(|it| gpu.runs(it.facts.host.processor))
                {
                    gpus.push(gpu);
                }
            }
        }
        if self.has_code_for(Vendor::Amd) {
            gpus.extend(Gpu::common_of_amd());
        }
        gpus
    }

    fn has_code_for(&self, vendor: Vendor) -> bool {
        self.files.iter().flat_map(|file| &file.sets).any(|set| set.vendor() == vendor)
    }
}

/// Adds the sets of a file's modules to those of its `bare` images.
fn image_sets<'a>(
    file: &'a Binary,
    index: usize,
    bare: Vec<ImageSet<'a>>,
    links: &link::DeviceLinks<'a>,
) -> Vec<ImageSet<'a>> {
    let mut sets = bare;
    sets.par_extend(file.inventory.modules.par_iter().filter_map(|module| match module.role {
        Role::Linked => {
            let mut set = links.linked_set(index, module);
            if let Some(unregistered) = &file.inventory.unregistered {
                set.note_registration(unregistered);
            }
            Some(set)
        }
        Role::Prelink => links.prelink_set(index, module),
        Role::Embedded | Role::Bare => None,
    }));
    sets.extend(pool::embedded(&file.inventory));
    sets.retain(|set| set.needs_coverage() || set.opaque.is_some());
    sets
}

/// Each file alone, but the objects of a static library together.
fn libraries<'b, 'a>(files: &'b [FileCode<'a>]) -> impl Iterator<Item = &'b [FileCode<'a>]> {
    files.chunk_by(|a, b| a.file.in_static_library && a.library() == b.library())
}

impl<'a> FileCode<'a> {
    /// Numbers the image sets and their kernels.
    fn new(file: &'a Binary, mut sets: Vec<ImageSet<'a>>) -> Self {
        let has_fallback = sets.iter().any(|set| !set.is_raw());
        sets.par_iter_mut().for_each(|set| set.describe_code(has_fallback && set.is_raw()));
        let mut names = Vec::new();
        let mut indexes = HashMap::new();
        let is_alone = sets.len() == 1;
        for (index, set) in sets.iter_mut().enumerate() {
            set.index = index;
            for kernel in &mut set.kernels {
                // An image set has each name once.
                kernel.index = if is_alone {
                    names.len()
                } else {
                    *indexes.entry(kernel.name).or_insert(names.len())
                };
                if kernel.index == names.len() {
                    names.push(kernel.name);
                }
            }
        }
        Self {
            file,
            sets,
            names,
            facts: FileFacts::default(),
            host: HostFile::default(),
            own_kernels: OnceLock::new(),
        }
    }

    pub fn place(&self) -> &'a Place {
        &self.file.place
    }

    /// Its place, or that of the static library that it is an object of.
    pub fn library(&self) -> Place {
        self.file.library()
    }

    /// One of its kernels, by a name that cannot be taken for another of its template.
    pub fn label(&self, name: &Name, width: usize) -> String {
        let others =
            self.names.iter().filter(|&&it| it != name && it.template() == name.template());
        let all: Vec<&Name> = [name].into_iter().chain(others.copied()).collect();
        shorten_apart(&apart(&all), width).swap_remove(0)
    }

    /// Whether an image set is LTO-IR that is shipped in order to be linked on the user's machine.
    pub fn links_at_run_time(&self, set: &ImageSet) -> bool {
        set.lto_ir_in.is_some_and(|role| role == Role::Embedded || self.place().is_nvidias())
    }

    /// The image sets whose coverage is this file's to answer for.
    pub fn covered_sets(&self) -> impl Iterator<Item = &ImageSet<'a>> {
        self.sets.iter().filter(|set| set.is_primary && set.needs_coverage())
    }

    pub fn kernels(&self) -> impl Iterator<Item = (&ImageSet<'a>, &Kernel<'a>)> {
        self.sets.iter().flat_map(|set| set.kernels.iter().map(move |kernel| (set, kernel)))
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.kernels().flat_map(|(set, kernel)| {
            let own = set.builds(kernel).filter(|(slot, _)| slot.is_own);
            own.map(move |(slot, function)| Row { set, kernel, slot, function })
        })
    }

    /// Those that its images are named for.
    pub fn devices(&self) -> BTreeSet<Device> {
        self.file.inventory.images().filter_map(|image| Some(image.target()?.device())).collect()
    }

    /// The GPUs that `driver` holds it to without `gpus`: the known ones, and any other that it is built for.
    pub fn possible_gpus(&self) -> Vec<Gpu> {
        let mut gpus: BTreeSet<Gpu> = Gpu::known().collect();
        gpus.extend(
            self.devices()
                .into_iter()
                .filter(|it| it.is_plausible() && it.vendor() == Vendor::Nvidia)
                .map(Gpu::from),
        );
        gpus.into_iter().collect()
    }

    /// The kernels of `sets`. Its modules without a kernel count together as one more.
    pub fn count_by_code<'b>(&self, sets: impl Iterator<Item = &'b ImageSet<'b>>) -> KernelsByCode {
        let mut copies: Vec<Vec<Arc<Code>>> = vec![Vec::new(); self.names.len() + 1];
        for set in sets.filter(|set| set.needs_coverage()) {
            for kernel in set.members() {
                let index = kernel.map_or(self.names.len(), |kernel| kernel.index);
                copies[index].push(set.code(kernel).clone());
            }
        }
        let mut counts = KernelsByCode::new();
        for mut copies in copies.into_iter().filter(|copies| !copies.is_empty()) {
            copies.sort_unstable();
            copies.dedup();
            *counts.entry(copies).or_default() += 1;
        }
        counts
    }

    /// Those of `covered_sets`.
    pub fn own_kernels_by_code(&self) -> &KernelsByCode {
        self.own_kernels.get_or_init(|| self.count_by_code(self.covered_sets()))
    }

    /// The number that every report gives for this file. Like cuobjdump's, it has CUB's placeholders.
    pub fn kernel_count(&self) -> usize {
        let functions =
            self.file.inventory.images().flat_map(|image| image.functions.iter().flatten());
        let placeholders: HashSet<&Name> = functions
            .map(|function| &function.name)
            .filter(|name| name.is_cub_placeholder())
            .collect();
        self.names.len() + placeholders.len()
    }

    /// For a sum over files, in which a kernel that is pooled over several counts once.
    pub fn own_kernel_count(&self) -> usize {
        let mut is_elsewhere = vec![true; self.names.len()];
        for kernel in self.covered_sets().flat_map(|set| &set.kernels) {
            is_elsewhere[kernel.index] = false;
        }
        self.kernel_count() - is_elsewhere.into_iter().filter(|&is_so| is_so).count()
    }
}

impl Row<'_> {
    pub fn is_stub(&self) -> bool {
        let code = self.set.code(Some(self.kernel));
        !code.is_dead && code.is_stub_as(self.function.class)
    }
}
