//! The ways in which one kernel can get worse between two builds.

use super::kernel::KernelRecord;
use super::signals::{SIGNALS, Signal};
use crate::gpu::Target;
use crate::inventory::code::Class;
use crate::inventory::resource::Resource;

/// The gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Setback {
    /// It was real, and is not now.
    Work,
    /// An index into `SIGNALS`.
    Signal(usize),
}

/// One kernel, between two builds for one target.
#[derive(Clone, Copy)]
pub(crate) struct Change {
    pub setback: Setback,
    pub image: Target,
    /// How many instructions of its kind there were, and are. `None` for `Work`.
    pub counts: Option<[u64; 2]>,
}

impl Setback {
    pub fn signal(self) -> Option<&'static Signal> {
        match self {
            Self::Work => None,
            Self::Signal(index) => Some(SIGNALS[index]),
        }
    }

    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        self.signal().map_or("work", |signal| signal.name)
    }

    /// To follow a kernel's name.
    pub fn described(self) -> &'static str {
        self.signal().map_or("became a stub", |signal| signal.described)
    }

    /// The same of the opposite change, if that is worth telling.
    pub fn reversed(self) -> Option<&'static str> {
        self.signal().map_or(Some("is no longer a stub"), |signal| signal.reversed)
    }
}

impl KernelRecord {
    /// What got worse since `old` in one image. `None` if either build has no counts there.
    pub fn setbacks_in(&self, old: &Self, image: Target) -> Option<Vec<Change>> {
        let before = old.code(image)?;
        let now = self.code(image)?;
        let is_real = now.class? == Class::Real;
        let mut changes = Vec::new();
        // A stub's instructions say nothing of speed.
        if before.class? != Class::Real {
            return Some(changes);
        }
        if !is_real {
            return Some(vec![Change { setback: Setback::Work, image, counts: None }]);
        }
        // PTX is optimised again on its way to a cubin.
        if image.is_ptx() && self.figures().any(|(own, it)| !own.is_ptx() && it.counts.is_some()) {
            return Some(changes);
        }
        let old_counts = before.counts?;
        let new_counts = now.counts?;
        if old_counts != new_counts {
            for (at, signal) in SIGNALS.iter().enumerate() {
                if let counts @ Some(_) = signal.between(&old_counts, &new_counts) {
                    changes.push(Change { setback: Setback::Signal(at), image, counts });
                }
            }
        }
        Some(changes)
    }

    pub fn setbacks(&self, old: &Self) -> impl Iterator<Item = Change> {
        self.figures().filter_map(move |(image, _)| self.setbacks_in(old, image)).flatten()
    }

    /// Each figure that both builds have for an image: the old one, and this one.
    pub fn figures_since(&self, old: &Self) -> Vec<(Resource, [u64; 2])> {
        let mut pairs = Vec::new();
        for (image, figures) in self.figures() {
            if old.is_outdone_by(figures.class, image) {
                continue;
            }
            for resource in Resource::ALL {
                if let Some(known) = old.figure(image, resource)
                    && let Some(now) = self.figure(image, resource)
                {
                    pairs.push((resource, [known, now]));
                }
            }
        }
        pairs
    }

    /// Whether it got worse in any way but the size of its code, which grows with unrolling.
    pub fn is_worse_than(&self, old: &Self) -> bool {
        let mut figures = self.figures_since(old).into_iter();
        figures.any(|(resource, [known, now])| resource != Resource::Code && now > known)
            || self.has_worse_code_than(old)
    }

    /// Whether it has a setback, or does no work in an image for which `old` has no class.
    pub fn has_worse_code_than(&self, old: &Self) -> bool {
        for (image, figures) in self.figures() {
            if figures.is_idle() && old.code(image).is_some_and(|old| old.class.is_none()) {
                return true;
            }
        }
        self.setbacks(old).next().is_some()
    }
}
