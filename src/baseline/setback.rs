//! The ways in which one kernel can get worse between two builds.

use super::kernel::{Figures, KernelRecord};
use super::signals::{SIGNALS, Signal};
use crate::gpu::Target;
use crate::inventory::code::{Class, Counts};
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

    /// Each with its counts.
    fn between(old: &Counts, new: &Counts) -> impl Iterator<Item = (Self, [u64; 2])> {
        let signals = if old == new { &[][..] } else { &SIGNALS };
        signals
            .iter()
            .enumerate()
            .filter_map(|(at, it)| Some((Self::Signal(at), it.between(old, new)?)))
    }
}

impl KernelRecord {
    /// What got worse since `old` in one image. `None` if either build has no counts there.
    pub fn setbacks_in(&self, old: &Self, image: Target) -> Option<Vec<Change>> {
        let (before, now) = (old.code(image)?, self.code(image)?);
        let change = |setback, counts| Change { setback, image, counts };
        let has_cubin = || self.figures().any(|(own, it)| !own.is_ptx() && it.counts.is_some());
        // A stub's instructions say nothing of speed, and PTX is optimised again on its way to a cubin.
        Some(match [before.class?, now.class?].map(|class| class == Class::Real) {
            [true, false] => vec![change(Setback::Work, None)],
            [true, true] if image.is_ptx() && has_cubin() => Vec::new(),
            [true, true] => Setback::between(&before.counts?, &now.counts?)
                .map(|(setback, counts)| change(setback, Some(counts)))
                .collect(),
            [false, _] => Vec::new(),
        })
    }

    pub fn setbacks(&self, old: &Self) -> impl Iterator<Item = Change> {
        self.figures().filter_map(move |(image, _)| self.setbacks_in(old, image)).flatten()
    }

    /// Each figure that both builds have for an image: the old one, and this one.
    pub fn figures_since(&self, old: &Self) -> impl Iterator<Item = (Resource, [u64; 2])> {
        let comparable = self.figures().filter(|(image, it)| !old.is_outdone_by(it.class, *image));
        comparable.flat_map(move |(image, _)| {
            Resource::ALL.into_iter().filter_map(move |resource| {
                Some((resource, [old.figure(image, resource)?, self.figure(image, resource)?]))
            })
        })
    }

    /// Whether it got worse in any way but the size of its code, which grows with unrolling.
    pub fn is_worse_than(&self, old: &Self) -> bool {
        let has_risen =
            |(resource, [known, now]): (_, [u64; 2])| resource != Resource::Code && now > known;
        self.figures_since(old).any(has_risen) || self.has_worse_code_than(old)
    }

    /// Whether it has a setback, or does no work in an image for which `old` has no class.
    pub fn has_worse_code_than(&self, old: &Self) -> bool {
        let may_have_stopped = |(image, figures): (Target, &Figures)| {
            figures.is_idle() && old.code(image).is_some_and(|old| old.class.is_none())
        };
        self.setbacks(old).next().is_some() || self.figures().any(may_have_stopped)
    }
}
