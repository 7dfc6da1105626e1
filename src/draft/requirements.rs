//! What one group of files achieves today.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::groups::Group;
use super::{Detail, patterns};
use crate::catalog::{Kernel, Unit};
use crate::finding::Rule;
use crate::gpu::Target;
use crate::gpu::load::Route;
use crate::gpu::occupancy::MAX_REGISTERS;
use crate::inventory::ImageKind;
use crate::inventory::resource::{Resource, UNBOUNDED};

/// The hardware hands out registers in steps of this many, so rounding up to one costs nothing.
const REGISTER_STEP: u64 = 8;

const CHARACTERS_PER_LINE: usize = 84;

/// For `Resource::GROWING`. `None` is no ceiling.
pub(super) type Limits = [Option<u64>; Resource::GROWING.len()];

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Reach {
    /// What every instantiation's module holds.
    pub archs: BTreeSet<Target>,
    /// SMs that only some instantiations are built for.
    pub split_sms: BTreeSet<u32>,
}

pub(super) struct Requirements {
    pub glob: String,
    pub is_vendored: bool,
    pub archs: BTreeSet<Target>,
    pub limits: Limits,
    /// Rules that these files break whatever the policy asks.
    pub lowered: Vec<Rule>,
    pub other_archs: Vec<(Vec<String>, Reach)>,
    /// Kernels with a stack in a file that otherwise has none; `None` if it has no bound.
    pub stacks: Vec<(Vec<String>, Option<u64>)>,
    pub unmeasured: Vec<String>,
}

type Templates<'a> = BTreeMap<&'a str, Vec<(&'a Unit<'a>, &'a Kernel<'a>)>>;

impl Requirements {
    pub fn of(group: &Group, detail: Detail) -> Self {
        let kernels = || group.files.iter().flat_map(|file| file.kernels());
        // A glob for `k` also matches `ns::k`, so the two cannot be told apart.
        let unqualified: BTreeSet<&str> =
            kernels().map(|(_, kernel)| kernel.name.template()).collect();
        let key = |kernel: &Kernel<'_>| {
            unqualified
                .get(kernel.name.identifier())
                .or(unqualified.get(kernel.name.template()))
                .copied()
                .unwrap_or_default()
        };
        let mut templates = Templates::new();
        kernels().for_each(|(unit, kernel)| {
            templates.entry(key(kernel)).or_default().push((unit, kernel))
        });
        let all: BTreeSet<&str> = templates.keys().copied().collect();

        let (archs, other_archs) = architectures(group, &templates, detail);
        let mut this = Self {
            glob: group.glob.clone(),
            is_vendored: group.is_vendored,
            archs,
            limits: Limits::default(),
            lowered: lowered(group),
            other_archs: other_archs
                .into_iter()
                .map(|(reach, names)| (patterns::covering(&names, &all), reach))
                .collect(),
            stacks: Vec::new(),
            unmeasured: Vec::new(),
        };
        if !group.is_vendored {
            let mut worst: BTreeMap<&str, Limits> = BTreeMap::new();
            let mut unmeasured = BTreeSet::new();
            for row in group.files.iter().flat_map(|file| file.rows()) {
                let figures = Resource::GROWING.map(|resource| resource.of(row.function));
                if row.is_measured() && figures.iter().all(Option::is_some) {
                    let known = worst.entry(key(row.kernel)).or_default();
                    known
                        .iter_mut()
                        .zip(figures)
                        .for_each(|(known, figure)| *known = figure.max(*known));
                } else if !row.slot.target.is_ptx()
                    || row.unit.is_prelink
                    || row.unit.is_ptx_only(row.kernel)
                {
                    unmeasured.insert(key(row.kernel));
                }
            }
            worst.retain(|name, _| !unmeasured.contains(name));
            this.set_ceilings(&worst, &all, detail);
            this.unmeasured =
                if worst.is_empty() { Vec::new() } else { patterns::covering(&unmeasured, &all) };
        }
        this
    }

    fn set_ceilings(
        &mut self,
        worst: &BTreeMap<&str, Limits>,
        all: &BTreeSet<&str>,
        detail: Detail,
    ) {
        let [registers, local] = [Resource::Registers as usize, Resource::Local as usize];
        let bounded = |at: usize| {
            worst
                .values()
                .filter_map(|figures| figures[at])
                .filter(|&figure| figure != UNBOUNDED)
                .max()
        };
        self.limits = std::array::from_fn(bounded);
        self.limits[registers] = bounded(registers)
            .map(|most| most.next_multiple_of(REGISTER_STEP).min(most.max(MAX_REGISTERS.into())));

        let with_stack = |is_wanted: &dyn Fn(u64) -> bool| -> BTreeSet<&str> {
            worst
                .iter()
                .filter(|(_, figures)| figures[local].is_some_and(is_wanted))
                .map(|(&name, _)| name)
                .collect()
        };
        let names = with_stack(&|bytes| bytes > 0 && bytes != UNBOUNDED);
        let globs = patterns::covering(&names, all);
        let is_short = globs.iter().map(|glob| glob.len() + 4).sum::<usize>()
            <= detail.ceiling_lines * CHARACTERS_PER_LINE;
        if is_short && !names.is_empty() && names.len() < worst.len() {
            let largest = self.limits[local].replace(0);
            self.stacks = match names.len() {
                ..=3 => names
                    .iter()
                    .map(|&name| (patterns::covering(&[name].into(), all), worst[name][local]))
                    .collect(),
                _ => vec![(globs, largest)],
            };
        }
        let unbounded = with_stack(&|bytes| bytes == UNBOUNDED);
        self.stacks
            .extend((!unbounded.is_empty()).then(|| (patterns::covering(&unbounded, all), None)));
    }
}

/// The commonest set, and the templates that have each other one.
fn architectures<'a>(
    group: &Group,
    templates: &Templates<'a>,
    detail: Detail,
) -> (BTreeSet<Target>, Vec<(Reach, BTreeSet<&'a str>)>) {
    let mut sets: BTreeMap<Reach, BTreeSet<&str>> = BTreeMap::new();
    for (&name, members) in templates {
        sets.entry(reach(members)).or_default().insert(name);
    }
    let mut sets: Vec<_> = sets.into_iter().collect();
    sets.sort_by_key(|(reach, names)| (!reach.split_sms.is_empty(), Reverse(names.len())));
    let rare = sets.split_off(sets.len().min(detail.arch_sets));
    let usual = sets.first().map(|(reach, _)| reach.archs.clone());
    // Modules of device functions have no name to scope an override by.
    let nameless = group
        .files
        .iter()
        .flat_map(|file| file.covered_units())
        .filter(|unit| unit.kernels.is_empty());
    let bounds = rare
        .into_iter()
        .map(|(reach, _)| reach.archs)
        .chain(nameless.map(|unit| unit.targets().into_iter().collect()));
    let archs = common(usual.into_iter().chain(bounds));
    sets.retain(|(reach, _)| reach.archs != archs || !reach.split_sms.is_empty());
    (archs, sets)
}

fn common(sets: impl Iterator<Item = BTreeSet<Target>>) -> BTreeSet<Target> {
    sets.reduce(|common, set| &common & &set).unwrap_or_default()
}

fn reach(members: &[(&Unit, &Kernel)]) -> Reach {
    let sets: BTreeSet<Vec<Target>> = members.iter().map(|(unit, _)| unit.targets()).collect();
    let archs = common(sets.iter().map(|set| set.iter().copied().collect()));
    let is_common =
        |sm: u32| archs.iter().any(|target| !target.is_ptx() && target.arch().number == sm);
    let is_reached = |&sm: &u32| {
        members.iter().any(|(unit, kernel)| {
            unit.reach(Some(kernel), sm, None).is_some_and(|(route, _)| route == Route::Native)
        })
    };
    let sms: BTreeSet<u32> = sets
        .iter()
        .flatten()
        .map(|target| target.arch().number)
        .filter(|&sm| !is_common(sm))
        .collect();
    Reach { split_sms: sms.into_iter().filter(is_reached).collect(), archs }
}

fn lowered(group: &Group) -> Vec<Rule> {
    let images = || group.files.iter().flat_map(|file| file.file.inventory.images());
    let is_unknown =
        |kind| matches!(kind, ImageKind::Unknown | ImageKind::OldFatbin | ImageKind::Offload);
    let faults = [
        (Rule::DebugBuild, images().any(|image| image.debug)),
        (Rule::UnknownImage, images().any(|image| is_unknown(image.kind))),
        (
            Rule::Unmeasured,
            group.files.iter().flat_map(|file| &file.units).any(|unit| unit.is_opaque),
        ),
    ];
    faults.into_iter().filter_map(|(rule, is_there)| is_there.then_some(rule)).collect()
}
