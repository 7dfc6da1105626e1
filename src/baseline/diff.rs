//! What changed between two builds.
//!
//! A `Comparison` says which file is which. This groups the differences as a reader wants them, and judges
//! none: if 40 instantiations of `gemm` gain registers on three architectures, that is one entry, with
//! the worst of them as its example.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use rayon::prelude::*;

use super::figures::{self, ResourceChange};
use super::gpu_changes::{CoverageChange, DriverChange, coverage, driver_changes};
use super::host::HostChange;
use super::package::PackageChange;
use super::pairing::Fit;
use super::setback::{Change, Setback};
use super::{Comparison, FileRecord, KernelRecord, Known, Recorded};
use crate::gpu::{Gpu, Target};
use crate::inventory::resource::Resource;

#[derive(Default)]
pub(crate) struct Diff {
    /// Only those that changed.
    pub files: Vec<FileDiff>,
    pub unchanged_files: usize,
    pub packages: Vec<PackageChange>,
    /// A sentence for each file or package that no one counterpart fits best.
    pub ties: Vec<String>,
    pub added_files: Vec<LoneFile>,
    pub removed_files: Vec<LoneFile>,
    /// The libraries and programs without device code that have left their package.
    pub removed_hosts: Vec<LoneFile>,
    /// Only those that changed.
    pub hosts: Vec<HostChange>,
    /// The facts that both sides have.
    pub recorded: Recorded,
}

/// A file that only one of the builds has.
pub(crate) struct LoneFile {
    pub name: String,
    pub shown_name: String,
    pub kernels: usize,
}

pub(crate) struct FileDiff {
    /// Without versions.
    pub name: String,
    pub shown_name: String,
    pub stored_bytes: [u64; 2],
    pub kernels: [usize; 2],
    pub sizes: Vec<(Target, [u64; 2])>,
    /// The machine code of the templates that have over 1% more of it, the most growth first.
    pub grown: Vec<(String, [u64; 2])>,
    pub coverage: Vec<CoverageChange>,
    pub drivers: Vec<DriverChange>,
    /// Kernels by template, the most first.
    pub added: Vec<(String, usize)>,
    pub removed: Vec<(String, usize)>,
    /// Those of `added` that have nothing to be compared with.
    pub new_templates: Vec<NewTemplate>,
    /// The old name of a template, and its new one.
    pub renamed: Vec<[String; 2]>,
    /// The worst first.
    pub resources: Vec<ResourceChange>,
    pub instructions: Vec<InstructionChange>,
    /// The setbacks that the old build has against the new.
    pub gains: Vec<InstructionChange>,
}

pub(crate) struct NewTemplate {
    pub name: String,
    pub kernels: usize,
    /// The worst of each of `Resource::GROWING`.
    pub figures: [Option<u64>; 3],
}

/// One setback of one template, by the first kernel and image that has it.
pub(crate) struct InstructionChange {
    pub template: String,
    pub kernels: usize,
    pub label: String,
    pub change: Change,
}

impl Diff {
    pub fn new(comparison: &Comparison, hosts: &[HostChange]) -> Self {
        let old = comparison.old.snapshot;
        let new = comparison.new.snapshot;
        let ties = comparison.ties();
        let mut diff = Self {
            packages: comparison.package_changes(),
            ties: ties.iter().map(|tie| tie.sentence()).collect(),
            hosts: hosts.iter().filter(|change| change.is_change()).cloned().collect(),
            recorded: old.recorded().and(new.recorded()),
            ..Self::default()
        };
        let tied: HashSet<_> = ties.iter().map(|tie| &tie.place).collect();
        let mut in_both = Vec::new();
        let mut accounted: HashSet<usize> = HashSet::new();
        for (index, file) in new.files.iter().enumerate() {
            let is_tied =
                tied.contains(&file.place) || file.package().is_some_and(|it| tied.contains(&it));
            if comparison.counterpart(index).is_none() && !is_tied {
                diff.added_files.push(LoneFile::of(file));
            }
            if let Some(old) = comparison.before(index) {
                in_both.push((old, file));
            }
            accounted.extend(comparison.fits[index].indexes());
        }
        diff.removed_hosts = comparison.removed_hosts().into_iter().map(LoneFile::of).collect();
        for fit in &comparison.package_fits {
            let Fit::Tie(packages) = fit else { continue };
            for &package in packages {
                accounted.extend(&comparison.old.packages[package].records);
            }
        }
        for (index, file) in old.files.iter().enumerate() {
            if !accounted.contains(&index) {
                diff.removed_files.push(LoneFile::of(file));
            }
        }
        let compared = in_both.par_iter().map(|(old, new)| FileDiff::new(old, new));
        diff.files = compared.filter(FileDiff::has_changes).collect();
        diff.unchanged_files = in_both.len() - diff.files.len();
        diff.files.sort_by_cached_key(|file| Reverse(file.gravity()));
        diff
    }
}

impl LoneFile {
    fn of(file: &FileRecord) -> Self {
        Self {
            name: file.name.clone(),
            shown_name: file.shown_name(),
            kernels: file.kernel_count(),
        }
    }
}

/// A kernel that both builds have: as it was, and as it is.
pub(super) type Survivor<'a> = [&'a KernelRecord; 2];

/// The greatest is shown first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Gravity {
    has_lost_a_gpu: bool,
    worse_kernels: usize,
}

impl FileDiff {
    fn new(old: &FileRecord, new: &FileRecord) -> Self {
        let before = Known::new(old, new);
        let after = Known::new(new, old);
        let survivors: Vec<Survivor> = new
            .kernels
            .iter()
            .filter_map(|kernel| Some([before.kernel(kernel.identity)?, kernel]))
            .collect();
        let mut sizes: BTreeMap<Target, [u64; 2]> = BTreeMap::new();
        for (side, file) in [old, new].into_iter().enumerate() {
            for (&target, image) in &file.images {
                let is_renamed = new.images.contains_key(&target.renamed());
                let target = if is_renamed { target.renamed() } else { target };
                sizes.entry(target).or_default()[side] += image.stored_bytes;
            }
        }
        Self {
            name: new.name.clone(),
            stored_bytes: [old.stored_bytes, new.stored_bytes],
            kernels: [old, new].map(FileRecord::kernel_count),
            shown_name: new.shown_name(),
            sizes: sizes.into_iter().filter(|(_, [old, new])| old != new).collect(),
            grown: grown(&before, new),
            coverage: coverage(&survivors, &before, new),
            drivers: driver_changes(old, new, Gpu::known()),
            added: only_in(new, &before),
            removed: only_in(old, &after),
            resources: figures::changes(&before, new),
            new_templates: new_templates(new, &before),
            renamed: before.renamed.iter().map(|(new, &old)| [old.into(), new.clone()]).collect(),
            instructions: instructions(survivors.iter().copied()),
            gains: instructions(survivors.iter().map(|&[old, new]| [new, old])),
        }
    }

    fn gravity(&self) -> Gravity {
        let in_figures: usize = self.resources.iter().map(|change| change.worse).sum();
        let in_code: usize = self.instructions.iter().map(|change| change.kernels).sum();
        Gravity {
            has_lost_a_gpu: self.coverage.iter().any(|change| change.routes[1].is_none()),
            worse_kernels: in_figures + in_code,
        }
    }

    fn has_changes(&self) -> bool {
        let lists = [
            self.sizes.len(),
            self.grown.len(),
            self.coverage.len(),
            self.drivers.len(),
            self.added.len(),
            self.removed.len(),
            self.resources.len(),
            self.instructions.len(),
            self.gains.len(),
            self.renamed.len(),
        ];
        lists.iter().any(|&length| length > 0)
    }
}

fn only_in(file: &FileRecord, other: &Known) -> Vec<(String, usize)> {
    let mut counts = Vec::new();
    for kernels in file.templates() {
        let count = count_unknown(kernels, other);
        if count > 0 {
            counts.push((kernels[0].template.clone(), count));
        }
    }
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts
}

pub(super) fn count_unknown(kernels: &[KernelRecord], other: &Known) -> usize {
    kernels.iter().filter(|kernel| other.kernel(kernel.identity).is_none()).count()
}

/// Of each kernel in each of its images.
fn figures_of(kernels: &[KernelRecord], resource: Resource) -> impl Iterator<Item = u64> {
    kernels.iter().flat_map(KernelRecord::figures).filter_map(move |(_, it)| it.get(resource))
}

fn new_templates(file: &FileRecord, before: &Known) -> Vec<NewTemplate> {
    let mut new = Vec::new();
    for kernels in file.templates() {
        let name = &kernels[0].template;
        if !name.is_empty() && before.template(name).is_empty() {
            let figures = Resource::GROWING.map(|resource| figures_of(kernels, resource).max());
            new.push(NewTemplate { name: name.clone(), kernels: kernels.len(), figures });
        }
    }
    new
}

fn grown(before: &Known, now: &FileRecord) -> Vec<(String, [u64; 2])> {
    let mut grown = Vec::new();
    for kernels in now.templates() {
        let name = &kernels[0].template;
        let old = figures_of(before.template(name), Resource::Code).fold(0, u64::saturating_add);
        let new = figures_of(kernels, Resource::Code).fold(0, u64::saturating_add);
        if new > old.saturating_add(old / 100) {
            grown.push((name.clone(), [old, new]));
        }
    }
    grown.sort_by_key(|(_, [old, new])| Reverse(new - old));
    grown
}

fn instructions<'a>(survivors: impl Iterator<Item = Survivor<'a>>) -> Vec<InstructionChange> {
    let mut changes: BTreeMap<(Setback, &str), InstructionChange> = BTreeMap::new();
    for [old, new] in survivors {
        let mut seen = BTreeSet::new();
        for change in new.setbacks(old).filter(|change| seen.insert(change.setback)) {
            let entry = changes.entry((change.setback, &new.template));
            let all = entry.or_insert_with(|| InstructionChange {
                template: new.template.clone(),
                kernels: 0,
                label: new.label.clone(),
                change,
            });
            all.kernels += 1;
        }
    }
    changes.into_values().collect()
}
