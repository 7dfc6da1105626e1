//! What one group of files achieves today.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::DraftDetail;
use super::groups::FileGroup;
use crate::device_code::{FileCode, ImageSet, Kernel, Row};
use crate::gpu::occupancy::MAX_REGISTERS;
use crate::gpu::{Device, Target};
use crate::inventory::resource::{Resource, UNBOUNDED};
use crate::rules::{Rule, debug_build, unknown_image, unmeasured};
use crate::waiver::templates as patterns;

/// The hardware hands out registers in steps of this many, so rounding up to one costs nothing.
const REGISTER_STEP: u64 = 8;

const CHARACTERS_PER_LINE: usize = 84;

/// For `Resource::GROWING`. `None` is no ceiling.
pub(super) type Limits = [Option<u64>; Resource::GROWING.len()];

/// More templates than this are required by their prefixes.
const MOST_NAMED: usize = 12;

pub(super) type Archs = BTreeSet<Target>;

pub(super) struct DraftRequirements {
    pub glob: String,
    pub is_vendored: bool,
    /// `None` if no code here can be held to an architecture.
    pub archs: Option<Archs>,
    pub limits: Limits,
    /// Rules that these files break whatever the policy asks, each with the reason.
    pub lowered: Vec<(&'static Rule, &'static str)>,
    pub other_archs: Vec<(Vec<String>, Archs)>,
    /// For an SM, the templates of which only some instantiations are built for it.
    pub split: Vec<(Device, Vec<String>)>,
    /// Kernels with a stack in a file that otherwise has none; `None` if it has no bound.
    pub stacks: Vec<(Vec<String>, Option<u64>)>,
    pub unmeasured: Vec<String>,
    /// Whether it has kernels, and each is known to be no stub in any image.
    pub is_free_of_stubs: bool,
}

type Templates<'a> = BTreeMap<&'a str, Vec<(&'a ImageSet<'a>, &'a Kernel<'a>)>>;

impl DraftRequirements {
    pub fn of(group: &FileGroup, mut detail: DraftDetail, has_limits: bool) -> Self {
        // NVIDIA's kernels change with every release, and no reader knows them by name.
        if group.files.iter().all(|file| file.place().is_nvidias()) {
            detail.arch_sets = 0;
        }
        let has_limits = has_limits && !group.is_vendored;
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
        kernels().for_each(|(set, kernel)| {
            templates.entry(key(kernel)).or_default().push((set, kernel))
        });
        let all: BTreeSet<&str> = templates.keys().copied().collect();

        // A gap among raw cubins fails nothing.
        templates.values_mut().for_each(|members| members.retain(|(set, _)| !set.is_raw()));
        templates.retain(|_, members| !members.is_empty());
        let (archs, other_archs) = architectures(group, &templates, detail);
        let mut this = Self {
            glob: group.glob.clone(),
            is_vendored: group.is_vendored,
            archs,
            limits: Limits::default(),
            lowered: lowered(group, has_limits),
            other_archs: other_archs
                .into_iter()
                .map(|(archs, names)| (patterns::covering(&names, &all), archs))
                .collect(),
            split: if detail.arch_sets > 1 { split(&templates, &all) } else { Vec::new() },
            stacks: Vec::new(),
            unmeasured: Vec::new(),
            is_free_of_stubs: !templates.is_empty()
                && templates.values().flatten().all(|(set, kernel)| {
                    set.builds(kernel).all(|(slot, function)| {
                        function.class.is_some() && !Row { set, kernel, slot, function }.is_stub()
                    })
                }),
        };
        if has_limits {
            let mut worst: BTreeMap<&str, Limits> = BTreeMap::new();
            let mut unmeasured = BTreeSet::new();
            for row in group.files.iter().flat_map(|file| file.rows()) {
                let figures = Resource::GROWING.map(|resource| row.figure(resource));
                if figures.iter().any(Result::is_err) {
                    unmeasured.insert(key(row.kernel));
                } else if row.is_measured() {
                    let known = worst.entry(key(row.kernel)).or_default();
                    for (known, figure) in known.iter_mut().zip(figures.into_iter().flatten()) {
                        *known = figure.max(*known);
                    }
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
        detail: DraftDetail,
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
    group: &FileGroup,
    templates: &Templates<'a>,
    detail: DraftDetail,
) -> (Option<Archs>, Vec<(Archs, BTreeSet<&'a str>)>) {
    let mut sets: BTreeMap<Archs, BTreeSet<&str>> = BTreeMap::new();
    for (&name, members) in templates {
        sets.entry(in_every_module(members)).or_default().insert(name);
    }
    let mut sets: Vec<_> = sets.into_iter().collect();
    sets.sort_by_key(|(_, names)| Reverse(names.len()));
    let rare = sets.split_off(sets.len().min(detail.arch_sets));
    let usual = sets.first().map(|(archs, _)| archs.clone());
    // Modules of device functions have no name to scope an override by.
    let covered = group.files.iter().flat_map(|file| file.covered_sets());
    let nameless = covered.filter(|set| set.kernels.is_empty()).map(|set| set.targets().collect());
    let archs =
        common(usual.into_iter().chain(rare.into_iter().map(|(archs, _)| archs)).chain(nameless));
    sets.retain(|(own, _)| Some(own) != archs.as_ref());
    (archs, sets)
}

pub(super) fn common(sets: impl Iterator<Item = Archs>) -> Option<Archs> {
    sets.reduce(|common, set| &common & &set)
}

fn in_every_module(members: &[(&ImageSet, &Kernel)]) -> Archs {
    let sets: BTreeSet<Archs> = members.iter().map(|(set, _)| set.targets().collect()).collect();
    common(sets.into_iter()).unwrap_or_default()
}

fn split(templates: &Templates, all: &BTreeSet<&str>) -> Vec<(Device, Vec<String>)> {
    let sm_of = |target: Target| (!target.is_ptx()).then_some(target.device());
    let mut by_sm: BTreeMap<Device, BTreeSet<&str>> = BTreeMap::new();
    for (&name, members) in templates {
        let common: BTreeSet<Device> =
            in_every_module(members).into_iter().filter_map(sm_of).collect();
        let builds = members.iter().flat_map(|(set, kernel)| set.builds(kernel));
        let own = builds.filter(|(slot, _)| slot.is_own).filter_map(|(slot, _)| sm_of(slot.target));
        for sm in own.filter(|&sm| !common.contains(&sm) && sm.is_plausible()) {
            by_sm.entry(sm).or_default().insert(name);
        }
    }
    let globs = |names: BTreeSet<&str>| match names.len() {
        ..=MOST_NAMED => names.into_iter().map(patterns::literal).collect(),
        _ => patterns::covering(&names, all),
    };
    by_sm.into_iter().map(|(sm, names)| (sm, globs(names))).collect()
}

fn lowered(group: &FileGroup, has_limits: bool) -> Vec<(&'static Rule, &'static str)> {
    let images = || group.files.iter().flat_map(|file| file.file.inventory.images());
    let has_unmeasured = |file: &&FileCode| {
        let mut opaque = file.sets.iter().filter(|set| set.opaque.is_some());
        opaque.any(|set| has_limits || !file.links_at_run_time(set))
    };
    let faults = [
        (&debug_build::RULE, "built with -G", images().any(|image| image.debug)),
        (
            &unknown_image::RULE,
            "has code in an unknown form",
            images().any(|it| it.unknown_form().is_some()),
        ),
        (
            &unmeasured::RULE,
            "has LTO-IR or Tile IR, which shows no kernels",
            group.files.iter().any(has_unmeasured),
        ),
    ];
    faults.into_iter().filter_map(|(rule, why, is_there)| is_there.then_some((rule, why))).collect()
}
