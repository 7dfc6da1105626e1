//! Decides, from a file's headers and what the rules declare, which payloads to read.
//!
//! Expanding images is most of a run's time. Under `archs: 80` the headers settle nearly everything, so
//! only a module that lacks sm_80 is expanded, to name its kernels. Under `limits` every cubin is, and
//! no PTX that a cubin stands for.

use crate::device_code::link;
use crate::input::{Discovery, Place};
use crate::inventory::{Image, ImageKind, Inventory, Module, Role};
use crate::parse::Depth;
use crate::policy::{AnyKey, Policy, Settings};
use crate::rules::ALL;
use crate::rules::shared::rule::{Reads, Rule};

/// Images read in the first round of looking for a kernel.
const FIRST_PROBES: usize = 2;

pub(crate) struct Plan<'a> {
    policy: &'a Policy,
    /// For every image of every file.
    everywhere: Option<Depth>,
    /// Whether a finding will say what each image costs in its package.
    pub weighs: bool,
}

impl<'a> Plan<'a> {
    pub fn new(policy: &'a Policy, discovery: &Discovery) -> Self {
        let mut plan = Self { policy, everywhere: None, weighs: false };
        for rule in ALL {
            match rule.reads {
                // Even where an override lifts it: a kernel in any file can meet `require-kernels`.
                Reads::Everything(depth) if rule.runs_under(policy.top.requirements()) => {
                    plan.everywhere = plan.everywhere.max(Some(depth));
                }
                Reads::EverythingIf { in_all, .. }
                    if rule.runs_under(policy.requirements()) && in_all(policy, discovery) =>
                {
                    plan.everywhere = plan.everywhere.max(Some(Depth::Classes));
                    plan.weighs = true;
                }
                _ => {}
            }
        }
        plan
    }

    pub fn depths(&self, place: &Place, inventory: &Inventory) -> Vec<Vec<Depth>> {
        let matched = self.policy.match_file(place);
        let merged = matched.selection(&[]).merged;
        let settings = merged.settings();
        let rules: Vec<&Rule> =
            ALL.iter().copied().filter(|rule| rule.runs_under(merged.requirements())).collect();
        let mut throughout = self.everywhere;
        for rule in &rules {
            match rule.reads {
                Reads::Everything(depth) => throughout = throughout.max(Some(depth)),
                Reads::EverythingIf { in_file, .. } if in_file(inventory, settings) => {
                    throughout = throughout.max(Some(Depth::Classes));
                }
                _ => {}
            }
        }
        if matched.selects_kernels() {
            throughout = throughout.max(Some(self.for_any_kernel()));
        }
        if let Some(depth) = throughout {
            return depth.throughout(inventory);
        }
        let mut depths = Needs::of(&rules, settings).depths(inventory);
        probe_for_a_kernel(inventory, &mut depths);
        if rules.iter().any(|rule| matches!(rule.reads, Reads::Toolkit))
            && let Some((module, image)) = inventory.sample_cubin()
        {
            depths[module][image] = Depth::Figures;
        }
        depths
    }
    pub fn stacks_from(&self) -> Option<u64> {
        let sizes = self.running_anywhere().filter_map(|rule| match rule.reads {
            Reads::Stacks(from) => Some(from(self.policy)),
            _ => None,
        });
        sizes.min()
    }

    fn running_anywhere(&self) -> impl Iterator<Item = &&Rule> {
        ALL.iter().filter(|rule| rule.runs_under(self.policy.requirements()))
    }

    /// Which overrides select a file's kernels is not known until they are read.
    fn for_any_kernel(&self) -> Depth {
        self.running_anywhere().fold(Depth::Figures, |most, rule| match rule.reads {
            Reads::Everything(depth) => depth.max(most),
            _ => most,
        })
    }
}

/// What the rules that do not read everything need of one file.
struct Needs<'a> {
    settings: Settings<'a>,
    fault_tests: Vec<fn(&Module, Settings) -> bool>,
    reliance_tests: Vec<fn(&Image, Settings) -> bool>,
    figure_keys: Vec<&'static dyn AnyKey>,
}

impl<'a> Needs<'a> {
    fn of(rules: &[&Rule], settings: Settings<'a>) -> Self {
        let mut needs = Self {
            settings,
            fault_tests: Vec::new(),
            reliance_tests: Vec::new(),
            figure_keys: Vec::new(),
        };
        for rule in rules {
            match rule.reads {
                Reads::Targets { is_faulty, rests_on } => {
                    needs.fault_tests.push(is_faulty);
                    needs.reliance_tests.push(rests_on);
                }
                Reads::Figures | Reads::Stacks(_) => needs.figure_keys.extend_from_slice(rule.keys),
                _ => {}
            }
        }
        needs
    }

    fn depths(&self, inventory: &Inventory) -> Vec<Vec<Depth>> {
        let mut faults = Vec::new();
        let mut linked_is_faulty = false;
        let mut embedded_is_faulty = false;
        for module in &inventory.modules {
            let is_faulty = self.fault_tests.iter().any(|test| test(module, self.settings));
            linked_is_faulty |= is_faulty && module.role == Role::Linked;
            embedded_is_faulty |= is_faulty && module.role == Role::Embedded;
            faults.push(is_faulty);
        }
        let is_fully_linked = link::is_fully_linked(inventory);
        let has_prelink = inventory.modules.iter().any(|module| module.role == Role::Prelink);
        let mut depths = Vec::new();
        for (module, is_faulty) in inventory.modules.iter().zip(faults) {
            // Kernel names are what ties pre-link code to linked code, and pooled images to each other.
            let needs_names = match module.role {
                Role::Prelink => !is_fully_linked || linked_is_faulty,
                Role::Linked => {
                    is_faulty || link::is_device_link(inventory) || has_prelink && !is_fully_linked
                }
                Role::Embedded | Role::Bare => embedded_is_faulty,
            };
            let is_judged = module.role != Role::Prelink;
            // Such PTX may hold a kernel that no cubin does, unless a cubin that is not capped has it.
            let has_lone_ptx =
                module.distinct_images().any(|it| it.kind == ImageKind::Ptx && self.is_capped(it));
            if needs_names || has_lone_ptx && is_judged {
                depths.push(vec![Depth::Figures; module.images.len()]);
            } else {
                depths.push(module.images.iter().map(|it| self.depth(it, is_judged)).collect());
            }
        }
        depths
    }

    fn depth(&self, image: &Image, is_judged: bool) -> Depth {
        if is_judged && image.kind == ImageKind::Cubin && self.is_capped(image) {
            return Depth::Figures;
        }
        // A damaged SM number or kind could have taken it out of a limit's reach.
        let may_be_capped = is_judged && !self.figure_keys.is_empty();
        if may_be_capped || self.reliance_tests.iter().any(|test| test(image, self.settings)) {
            return Depth::Confirm;
        }
        Depth::Header
    }

    fn is_capped(&self, image: &Image) -> bool {
        let Some(arch) = image.arch else { return false };
        self.figure_keys.iter().any(|&key| self.settings.at(arch).requirement(key).is_some())
    }
}

/// Headers cannot show that a file has any kernel, so images are read until one turns up.
fn probe_for_a_kernel(inventory: &Inventory, depths: &mut [Vec<Depth>]) {
    if inventory.images().any(|image| image.kernels().next().is_some()) {
        return;
    }
    let mut unread: Vec<(usize, &mut Depth)> = Vec::new();
    for (module, depths) in inventory.modules.iter().zip(depths) {
        for (rank, (image, depth)) in module.images.iter().zip(depths).enumerate() {
            if image.is_unread() {
                unread.push((rank, depth));
            }
        }
    }
    if unread.iter().all(|(_, depth)| **depth != Depth::Figures) {
        // One image of each module before a second of any, and each round as many as all before it.
        let tried = inventory.images().count() - unread.len();
        unread.sort_by_key(|&(rank, _)| rank);
        for (_, depth) in unread.into_iter().take(tried.max(FIRST_PROBES)) {
            *depth = Depth::Figures;
        }
    }
}
