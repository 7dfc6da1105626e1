//! What one group of files achieves today.
//!
//! The architectures that most templates have become the group's list, and the other templates get
//! overrides. The worst figures become its ceilings. If only `a` and `b` have a stack, the ceiling on
//! local memory is 0, with an override for those two.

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
        let kernels = Vec::from_iter(group.files.iter().flat_map(|file| file.kernels()));
        let names: BTreeSet<&str> =
            kernels.iter().map(|(_, kernel)| kernel.name.template()).collect();
        let mut all = BTreeSet::new();
        let mut templates = Templates::new();
        for (set, kernel) in kernels {
            let name = selected_as(kernel, &names);
            all.insert(name);
            // A gap among raw cubins fails nothing.
            if !set.is_raw() {
                templates.entry(name).or_default().push((set, kernel));
            }
        }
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
            is_free_of_stubs: is_free_of_stubs(&templates),
        };
        if has_limits {
            let mut worst: BTreeMap<&str, Limits> = BTreeMap::new();
            let mut unmeasured = BTreeSet::new();
            for row in group.files.iter().flat_map(|file| file.rows()) {
                let figures = Resource::GROWING.map(|resource| row.figure(resource));
                if figures.iter().any(Result::is_err) {
                    unmeasured.insert(selected_as(row.kernel, &names));
                } else if row.is_measured() {
                    let known = worst.entry(selected_as(row.kernel, &names)).or_default();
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
        let local = Resource::Local as usize;
        let mut names = BTreeSet::new();
        let mut unbounded = BTreeSet::new();
        for (&name, figures) in worst {
            for (limit, &figure) in self.limits.iter_mut().zip(figures) {
                if figure != Some(UNBOUNDED) {
                    *limit = figure.max(*limit);
                }
            }
            match figures[local] {
                None | Some(0) => {}
                Some(UNBOUNDED) => _ = unbounded.insert(name),
                Some(_) => _ = names.insert(name),
            }
        }
        if let Some(most) = &mut self.limits[Resource::Registers as usize] {
            *most = most.next_multiple_of(REGISTER_STEP).min((*most).max(MAX_REGISTERS.into()));
        }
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
        if !unbounded.is_empty() {
            self.stacks.push((patterns::covering(&unbounded, all), None));
        }
    }
}

/// The template by whose name an override selects a kernel. A glob for `k` also matches `ns::k`, so the
/// two cannot be told apart.
fn selected_as<'a>(kernel: &Kernel, templates: &BTreeSet<&'a str>) -> &'a str {
    let name = templates.get(kernel.name.identifier()).or(templates.get(kernel.name.template()));
    name.copied().unwrap_or_default()
}

fn is_free_of_stubs(templates: &Templates) -> bool {
    for &(set, kernel) in templates.values().flatten() {
        for (slot, function) in set.builds(kernel) {
            if function.class.is_none() || (Row { set, kernel, slot, function }).is_stub() {
                return false;
            }
        }
    }
    !templates.is_empty()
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
    let mut by_sm: BTreeMap<Device, BTreeSet<&str>> = BTreeMap::new();
    for (&name, members) in templates {
        let cubins = in_every_module(members).into_iter().filter(|target| !target.is_ptx());
        let common: BTreeSet<Device> = cubins.map(Target::device).collect();
        for (slot, _) in members.iter().flat_map(|(set, kernel)| set.builds(kernel)) {
            let sm = slot.target.device();
            if slot.is_own && !slot.target.is_ptx() && !common.contains(&sm) && sm.is_plausible() {
                by_sm.entry(sm).or_default().insert(name);
            }
        }
    }
    let mut split = Vec::new();
    for (sm, names) in by_sm {
        let globs = match names.len() {
            ..=MOST_NAMED => names.into_iter().map(patterns::literal).collect(),
            _ => patterns::covering(&names, all),
        };
        split.push((sm, globs));
    }
    split
}

fn lowered(group: &FileGroup, has_limits: bool) -> Vec<(&'static Rule, &'static str)> {
    let images = Vec::from_iter(group.files.iter().flat_map(|file| file.file.inventory.images()));
    let mut lowered = Vec::new();
    if images.iter().any(|image| image.debug) {
        lowered.push((&debug_build::RULE, "built with -G"));
    }
    if images.iter().any(|image| image.unknown_form().is_some()) {
        lowered.push((&unknown_image::RULE, "has code in an unknown form"));
    }
    if group.files.iter().any(|file| has_unmeasured(file, has_limits)) {
        lowered.push((&unmeasured::RULE, "has LTO-IR or Tile IR, which shows no kernels"));
    }
    lowered
}

fn has_unmeasured(file: &FileCode, has_limits: bool) -> bool {
    file.sets.iter().any(|set| set.opaque.is_some() && (has_limits || !file.links_at_run_time(set)))
}
