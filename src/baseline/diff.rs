//! What changed between two builds.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use rayon::prelude::*;

use super::figures::{self, ResourceChange};
use super::host::HostChange;
use super::package::PackageChange;
use super::setback::{Change, Setback};
use super::{Comparison, FileRecord, KernelRecord, Known, Recorded};
use crate::gpu::driver::{Driver, Need};
use crate::gpu::{Drivers, Gpu, Machine, Route, Target};
use crate::inventory::resource::Resource;
use crate::load::{self, Loading, load_kernel};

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

/// Kernels that now reach some GPUs in another way.
pub(crate) struct CoverageChange {
    pub gpus: Vec<Gpu>,
    /// `None` where they do not work.
    pub routes: [Option<Route>; 2],
    pub kernels: usize,
}

#[derive(Clone)]
pub(crate) struct DriverChange {
    pub gpus: Vec<Gpu>,
    pub drivers: [Driver; 2],
    /// What asks for each, unless the GPU itself does.
    pub needs: [Option<Need>; 2],
}

impl Diff {
    pub fn new(comparison: &Comparison, hosts: &[HostChange]) -> Self {
        let (old, new) = (comparison.old.snapshot, comparison.new.snapshot);
        let ties = comparison.ties();
        let mut diff = Self {
            packages: comparison.package_changes(),
            ties: ties.iter().map(|tie| tie.sentence()).collect(),
            hosts: hosts.iter().filter(|change| change.is_change()).cloned().collect(),
            recorded: old.recorded().and(new.recorded()),
            ..Self::default()
        };
        let tied: HashSet<_> = ties.iter().map(|tie| &tie.place).collect();
        let (mut in_both, mut accounted) = (Vec::new(), HashSet::<usize>::new());
        for (index, file) in new.files.iter().enumerate() {
            let is_tied =
                tied.contains(&file.place) || file.package().is_some_and(|it| tied.contains(&it));
            if comparison.counterpart(index).is_none() && !is_tied {
                diff.added_files.push(LoneFile::of(file));
            }
            in_both.extend(comparison.before(index).map(|old| (old, file)));
            accounted.extend(comparison.fits[index].indexes());
        }
        diff.removed_hosts = comparison.removed_hosts().map(LoneFile::of).collect();
        for fit in comparison.package_fits.iter().filter(|fit| fit.one().is_none()) {
            accounted
                .extend(fit.indexes().iter().flat_map(|&it| &comparison.old.packages[it].records));
        }
        for (_, file) in old.files.iter().enumerate().filter(|(at, _)| !accounted.contains(at)) {
            diff.removed_files.push(LoneFile::of(file));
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
        let (name, shown_name) = (file.name.clone(), file.shown_name());
        Self { name, shown_name, kernels: file.kernel_count() }
    }
}

type Survivor<'a> = [&'a KernelRecord; 2];

impl FileDiff {
    fn new(old: &FileRecord, new: &FileRecord) -> Self {
        let (before, after) = (Known::new(old, new), Known::new(new, old));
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

    /// Whether it lost a GPU, and then how many of its kernels got worse.
    fn gravity(&self) -> (bool, usize) {
        let has_lost = self.coverage.iter().any(|change| change.routes[1].is_none());
        let in_figures: usize = self.resources.iter().map(|change| change.worse).sum();
        let in_code: usize = self.instructions.iter().map(|change| change.kernels).sum();
        (has_lost, in_figures + in_code)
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
    let count_new = |kernels: &[KernelRecord]| {
        let count = kernels.iter().filter(|kernel| other.kernel(kernel.identity).is_none()).count();
        (count > 0).then(|| (kernels[0].template.clone(), count))
    };
    let mut counts: Vec<_> = file.templates().filter_map(count_new).collect();
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts
}

fn new_templates(file: &FileRecord, before: &Known) -> Vec<NewTemplate> {
    let mut new = Vec::new();
    for kernels in
        file.templates().filter(|kernels| before.template(&kernels[0].template).is_empty())
    {
        let worst = |resource| {
            kernels
                .iter()
                .flat_map(KernelRecord::figures)
                .filter_map(|(_, it)| it.get(resource))
                .max()
        };
        let name = kernels[0].template.clone();
        new.extend((!name.is_empty()).then(|| NewTemplate {
            name,
            kernels: kernels.len(),
            figures: Resource::GROWING.map(worst),
        }));
    }
    new
}

fn grown(before: &Known, new: &FileRecord) -> Vec<(String, [u64; 2])> {
    let code = |kernels: &[KernelRecord]| {
        let figures = kernels.iter().flat_map(KernelRecord::figures);
        figures.filter_map(|(_, it)| it.get(Resource::Code)).fold(0, u64::saturating_add)
    };
    let mut grown = Vec::new();
    for kernels in new.templates() {
        let bytes = [before.template(&kernels[0].template), kernels].map(code);
        grown.extend(
            (bytes[1] > bytes[0].saturating_add(bytes[0] / 100))
                .then(|| (kernels[0].template.clone(), bytes)),
        );
    }
    grown.sort_by_key(|(_, [old, new])| Reverse(new - old));
    grown
}

/// A new kernel is compared as its template is as a whole, and a new template as its file is.
fn coverage(survivors: &[Survivor], before: &Known, new: &FileRecord) -> Vec<CoverageChange> {
    let old = before.file;
    let (mut renewed, mut of_new_templates) = (Vec::new(), 0);
    for kernels in new.templates() {
        let known = before.template(&kernels[0].template);
        let count =
            kernels.iter().filter(|kernel| before.kernel(kernel.identity).is_none()).count();
        if known.is_empty() {
            of_new_templates += count;
        } else if count > 0 {
            renewed.push(([known, kernels], count));
        }
    }
    renewed.extend(
        (of_new_templates > 0).then_some(([&old.kernels[..], &new.kernels], of_new_templates)),
    );
    let mut by_codes: BTreeMap<[Vec<_>; 2], usize> = BTreeMap::new();
    for pair in survivors {
        *by_codes.entry(pair.map(|kernel| kernel.codes().collect())).or_default() += 1;
    }

    let mut grouped: BTreeMap<_, Vec<Gpu>> = BTreeMap::new();
    for gpu in new.compared_gpus(old) {
        let machine = Machine::new(gpu, Drivers::Any);
        let mut counts: BTreeMap<[Option<Route>; 2], usize> = BTreeMap::new();
        let mut add = |was: Option<Loading>, is: Option<Loading>, kernels: usize| {
            if let Some((was, is)) = was.zip(is)
                && let Some(change) = load::Change::between(was, is, gpu.device)
            {
                *counts.entry(change.routes()).or_default() += kernels;
            }
        };
        for ([was, is], &kernels) in &by_codes {
            let was = load_kernel(was.iter().copied(), &old.host, machine);
            add(was, load_kernel(is.iter().copied(), &new.host, machine), kernels);
        }
        for &([was, is], kernels) in &renewed {
            add(old.best(was, machine), new.best(is, machine), kernels);
        }
        for ([old, new], kernels) in counts.into_iter().filter(|([old, new], _)| old != new) {
            grouped.entry((new > old, new, old, Reverse(kernels))).or_default().push(gpu);
        }
    }
    let change = |((_, new, old, Reverse(kernels)), gpus)| CoverageChange {
        gpus,
        routes: [old, new],
        kernels,
    };
    grouped.into_iter().map(change).collect()
}

/// For the GPUs that both files reach; rises first.
pub(crate) fn driver_changes(
    old: &FileRecord,
    new: &FileRecord,
    gpus: impl Iterator<Item = Gpu>,
) -> Vec<DriverChange> {
    let mut grouped: BTreeMap<_, DriverChange> = BTreeMap::new();
    for gpu in gpus {
        let machine = Machine::new(gpu, Drivers::Any);
        let Some((was, is)) = old.floor(machine).zip(new.floor(machine)) else { continue };
        // Without each module's needs, a floor is only known to be no higher than this.
        if is.driver > was.driver || is.driver < was.driver && old.recorded.load {
            let (drivers, needs) = ([was.driver, is.driver], [was.need, is.need]);
            let change = DriverChange { gpus: Vec::new(), drivers, needs };
            let key = (is.driver < was.driver, Reverse(is), was);
            grouped.entry(key).or_insert(change).gpus.push(gpu);
        }
    }
    grouped.into_values().collect()
}

/// Joins the changes that differ only in what set the old driver.
pub(crate) fn by_new_cause(mut changes: Vec<DriverChange>) -> Vec<DriverChange> {
    changes.dedup_by(|later, kept| {
        let is_same = (later.drivers, later.needs[1]) == (kept.drivers, kept.needs[1]);
        if is_same {
            kept.gpus.append(&mut later.gpus);
            kept.gpus.sort_by_key(|gpu| gpu.device);
        }
        is_same
    });
    changes
}

fn instructions<'a>(survivors: impl Iterator<Item = Survivor<'a>>) -> Vec<InstructionChange> {
    let mut changes: BTreeMap<(Setback, &str), InstructionChange> = BTreeMap::new();
    for [old, new] in survivors {
        let mut seen = BTreeSet::new();
        for change in new.setbacks(old).filter(|change| seen.insert(change.setback)) {
            let first = || {
                let (template, label) = (new.template.clone(), new.label.clone());
                InstructionChange { template, kernels: 0, label, change }
            };
            changes.entry((change.setback, &new.template)).or_insert_with(first).kernels += 1;
        }
    }
    changes.into_values().collect()
}
