//! How the figures of each template changed between two builds.

use std::cmp::Reverse;

use super::{FileRecord, KernelRecord, Known};
use crate::gpu::Target;
use crate::gpu::occupancy::LaunchNeeds;
use crate::inventory::resource::Resource;
use crate::inventory::saturate;

/// Occupancy is compared at this block size where nothing gives a kernel's own.
pub(crate) const USUAL_BLOCK_SIZE: u32 = 256;

/// One figure of one template, by the kernel in which it changed the most for the worse.
pub(crate) struct ResourceChange {
    pub template: String,
    pub resource: Resource,
    pub worse: usize,
    pub better: usize,
    pub label: String,
    pub image: Target,
    pub figures: [u64; 2],
    /// Whether that kernel is new, and the old figure is the worst of its template.
    pub is_by_template: bool,
    /// Where the change crosses a step.
    pub occupancy: Option<OccupancyStep>,
}

pub(crate) struct OccupancyStep {
    pub block_size: u32,
    /// Whether the kernel declares no size, so that the usual one stands for it.
    pub is_assumed: bool,
    pub percents: [f64; 2],
}

/// The greatest is the worst.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    kind: ChangeKind,
    worse_kernels: usize,
    step: i128,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum ChangeKind {
    Improvement,
    Rise,
    LostOccupancy,
    LargerStack,
    NewStack,
}

/// A kernel, and what it is compared with.
struct Comparison<'a> {
    old: &'a KernelRecord,
    new: &'a KernelRecord,
    is_by_template: bool,
}

/// The worst first.
pub(super) fn changes(before: &Known, now: &FileRecord) -> Vec<ResourceChange> {
    let mut changes = Vec::new();
    for kernels in now.templates() {
        let worst = KernelRecord::worst_of(before.template(&kernels[0].template));
        let mut comparisons = Vec::new();
        for new in kernels {
            let own = before.kernel(new.identity);
            let Some(old) = own.or(worst.as_ref()) else { continue };
            comparisons.push(Comparison { old, new, is_by_template: own.is_none() });
        }
        changes.extend(
            Resource::GROWING.into_iter().filter_map(|it| ResourceChange::of(&comparisons, it)),
        );
    }
    changes.sort_by_key(|change| Reverse(change.rank()));
    changes
}

impl ResourceChange {
    fn of(kernels: &[Comparison], resource: Resource) -> Option<Self> {
        let mut worse = 0;
        let mut better = 0;
        let mut worst: Option<Self> = None;
        for comparison in kernels {
            let cubins = comparison.new.figures().filter(|(image, _)| !image.is_ptx());
            // A stub that gains a body has not grown.
            let cubins =
                cubins.filter(|(image, it)| !comparison.old.is_outdone_by(it.class, *image));
            let steps = cubins.filter_map(|(image, _)| Self::single(comparison, resource, image));
            let Some(change) = steps.max_by_key(Self::rank) else { continue };
            match change.step() {
                1.. => worse += 1,
                // Most instantiations are lighter than their template's worst.
                _ if comparison.is_by_template => continue,
                // A stub or a slower path needs fewer registers, and that is no gain.
                _ if comparison.new.has_worse_code_than(comparison.old) => continue,
                _ => better += 1,
            }
            if worst.as_ref().is_none_or(|worst| change.rank() >= worst.rank()) {
                worst = Some(change);
            }
        }
        worst.map(|worst| Self { worse, better, ..worst })
    }

    fn single(comparison: &Comparison, resource: Resource, image: Target) -> Option<Self> {
        let &Comparison { old, new, is_by_template } = comparison;
        let figures = [old.figure(image, resource)?, new.figure(image, resource)?];
        if figures[0] == figures[1] {
            return None;
        }
        let block_size = new.threads.unwrap_or(USUAL_BLOCK_SIZE);
        let barriers = new.code(image).and_then(|figures| figures.barriers).unwrap_or(0);
        let now = LaunchNeeds {
            device: image.device(),
            block_size,
            registers: saturate(new.figure(image, Resource::Registers).unwrap_or(0)),
            shared_bytes: saturate(new.figure(image, Resource::Shared).unwrap_or(0)),
            barriers,
            scalar_registers: 0,
        };
        let before = match resource {
            Resource::Registers => LaunchNeeds { registers: saturate(figures[0]), ..now },
            Resource::Shared => LaunchNeeds { shared_bytes: saturate(figures[0]), ..now },
            _ => now,
        };
        let percents = [before.occupancy().percent(), now.occupancy().percent()];
        let step = OccupancyStep { block_size, is_assumed: new.threads.is_none(), percents };
        Some(Self {
            template: new.template.clone(),
            resource,
            worse: 0,
            better: 0,
            label: new.label.clone(),
            image,
            figures,
            is_by_template,
            occupancy: (percents[0] != percents[1]).then_some(step),
        })
    }

    pub fn step(&self) -> i128 {
        i128::from(self.figures[1]) - i128::from(self.figures[0])
    }

    /// Those that moved in its direction.
    pub fn kernels(&self) -> usize {
        if self.step() > 0 { self.worse } else { self.better }
    }

    fn rank(&self) -> Rank {
        let kind = match self.resource {
            _ if self.step() < 0 => ChangeKind::Improvement,
            Resource::Local if self.figures[0] == 0 => ChangeKind::NewStack,
            Resource::Local => ChangeKind::LargerStack,
            _ if self.occupancy.is_some() => ChangeKind::LostOccupancy,
            _ => ChangeKind::Rise,
        };
        Rank { kind, worse_kernels: self.worse, step: self.step().abs() }
    }
}
