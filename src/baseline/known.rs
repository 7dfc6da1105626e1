//! What a baseline knows of the kernels of one file.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::kernel::{Figures, KernelRecord};
use super::record::FileRecord;
use super::stored;
use crate::device_code::Row;
use crate::gpu::Device;
use crate::inventory::code::Class;
use crate::inventory::resource::Resource;
use crate::names::{Identity, Name};

/// Registers move by a few with any compiler change, so a smaller step says nothing.
pub(crate) const REGISTER_NOISE: u64 = 8;

pub(crate) struct Known<'a> {
    pub file: &'a FileRecord,
    /// By the identity that each has in the other build.
    kernels: HashMap<Identity, &'a KernelRecord>,
    templates: HashMap<&'a str, KnownTemplate<'a>>,
    /// The name that each renamed template has in `file`, by its name in the other build.
    pub renamed: BTreeMap<String, &'a str>,
}

struct KnownTemplate<'a> {
    kernels: &'a [KernelRecord],
    worst: Figures,
    /// Those that the worst figures come from, each with whether any kernel had a body there.
    devices: HashMap<Device, bool>,
}

/// Whose figure stands for a kernel's earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Basis {
    /// Its own, on the same SM.
    Kernel,
    /// The worst of its template, as the kernel is a new instantiation.
    Template,
    /// The worst on other SMs, as it had no body on this one. It can excuse a figure, but shows no growth.
    OtherArchitectures,
}

impl<'a> Known<'a> {
    /// A kernel of `other` is one of `file` if it has the same signature. Failing that, it is the
    /// one with its name and template arguments, and failing that, the one with its arguments and
    /// parameters whose template the other build lacks. Neither build may have a second candidate.
    pub fn new(file: &'a FileRecord, other: &FileRecord) -> Self {
        let mut templates = HashMap::new();
        for kernels in file.templates() {
            let mut worst = Figures::default();
            let mut devices = HashMap::new();
            let figures = kernels.iter().flat_map(KernelRecord::figures);
            for (target, figures) in figures.filter(|(target, _)| !target.is_ptx()) {
                worst.raise_to(figures);
                *devices.entry(target.device().renamed()).or_default() |= !figures.is_idle();
            }
            templates
                .insert(kernels[0].template.as_str(), KnownTemplate { kernels, worst, devices });
        }
        let mut kernels: HashMap<_, _> = file.kernels.iter().map(|it| (it.identity, it)).collect();
        for (old, new) in sole_pairs(&unmatched(file, other), &unmatched(other, file)) {
            kernels.insert(new.identity, old);
        }
        let mut renamed = BTreeMap::new();
        for (old, new) in sole_pairs(&of_own_templates(file, other), &of_own_templates(other, file))
        {
            kernels.insert(new.identity, old);
            renamed.insert(new.template.clone(), old.template.as_str());
        }
        Self { file, kernels, templates, renamed }
    }

    /// Empty for a new template.
    pub fn template(&self, name: &str) -> &'a [KernelRecord] {
        self.known_template(name).map_or(&[], |template| template.kernels)
    }

    fn known_template(&self, name: &str) -> Option<&KnownTemplate<'a>> {
        let name = stored(name);
        self.templates.get(self.renamed.get(&name).copied().unwrap_or(&name))
    }

    pub fn kernel(&self, identity: Identity) -> Option<&'a KernelRecord> {
        self.kernels.get(&identity).copied()
    }

    pub fn has_template(&self, name: &Name) -> bool {
        self.kernels.contains_key(&name.identity())
            || self.known_template(name.template()).is_some()
    }

    /// Kernels whose figures fell far enough that the baseline would let a real regression through,
    /// and that got worse in nothing.
    pub fn improved_kernels(&self, now: &FileRecord) -> usize {
        let mut improved = 0;
        for kernel in &now.kernels {
            if let Some(old) = self.kernel(kernel.identity)
                && kernel.figures_since(old).into_iter().any(has_fallen)
                && !kernel.is_worse_than(old)
            {
                improved += 1;
            }
        }
        improved
    }

    /// What a row's figure is compared with. `None` for a kernel of a new template, or a figure that
    /// was not measured.
    pub fn figure(&self, row: &Row, resource: Resource) -> Option<(u64, Basis)> {
        let found = self.find_figure(row, resource)?;
        // The baseline may have taken the cubin's word for a stack that has no bound.
        let understated = row.function.understated_local().map(u64::from);
        let is_in_doubt = resource == Resource::Local && !self.file.recorded.load;
        (!is_in_doubt || understated != Some(found.0)).then_some(found)
    }

    fn find_figure(&self, row: &Row, resource: Resource) -> Option<(u64, Basis)> {
        let name = row.kernel.name;
        let target = row.slot.target;
        let class = row.function.class;
        if let Some(kernel) = self.kernel(name.identity()) {
            if let Some(figure) = kernel.figure(target, resource)
                && !kernel.is_outdone_by(class, target)
            {
                return Some((figure, Basis::Kernel));
            }
            let elsewhere =
                kernel.figures().filter_map(|(_, figures)| figures.get(resource)).max()?;
            return Some((elsewhere, Basis::OtherArchitectures));
        }
        let template = self.known_template(name.template())?;
        let basis = match template.devices.get(&target.device().renamed()) {
            Some(&had_body) if had_body || class != Some(Class::Real) => Basis::Template,
            _ => Basis::OtherArchitectures,
        };
        Some((template.worst.get(resource)?, basis))
    }
}

type Groups<'a> = BTreeMap<Identity, Vec<&'a KernelRecord>>;

fn grouped<'a>(
    kernels: impl Iterator<Item = &'a KernelRecord>,
    key: fn(&KernelRecord) -> Option<Identity>,
) -> Groups<'a> {
    let mut groups = Groups::new();
    for kernel in kernels {
        if let Some(key) = key(kernel) {
            groups.entry(key).or_default().push(kernel);
        }
    }
    groups
}

/// The kernels that are alone under their key on both sides.
fn sole_pairs<'a, 'b>(
    old: &Groups<'a>,
    new: &Groups<'b>,
) -> impl Iterator<Item = (&'a KernelRecord, &'b KernelRecord)> {
    new.iter().filter_map(|(key, new)| match (&old.get(key)?[..], &new[..]) {
        ([old], [new]) => Some((*old, *new)),
        _ => None,
    })
}

/// The kernels of `file` that `other` lacks, by their identity without parameters.
fn unmatched<'a>(file: &'a FileRecord, other: &FileRecord) -> Groups<'a> {
    let known: HashSet<Identity> = other.kernels.iter().map(|kernel| kernel.identity).collect();
    grouped(file.kernels.iter().filter(|it| !known.contains(&it.identity)), |it| it.instance)
}

/// The kernels of the templates that only `file` has, by their identity without a name.
fn of_own_templates<'a>(file: &'a FileRecord, other: &FileRecord) -> Groups<'a> {
    let known: HashSet<&str> =
        other.templates().map(|kernels| kernels[0].template.as_str()).collect();
    let own = file.templates().filter(|kernels| !known.contains(kernels[0].template.as_str()));
    grouped(own.flatten(), |it| it.signature)
}

fn has_fallen((resource, [known, now]): (Resource, [u64; 2])) -> bool {
    match resource {
        Resource::Registers => now.saturating_add(REGISTER_NOISE) < known,
        Resource::Local | Resource::Shared => now < known,
        Resource::Spills | Resource::Code => false,
    }
}
