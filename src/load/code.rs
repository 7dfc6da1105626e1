//! One kernel in one module, as far as loading it goes.

use super::Picked;
use crate::gpu::driver::Need;
use crate::gpu::{Device, Machine, Route, Target, Vendor, route};
use crate::inventory::code::Class;

/// Thousands of kernels have the same, so it is shared among them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Code {
    /// The images among which one is chosen, in the order of their targets.
    pub candidates: Vec<Candidate>,
    pub form: Form,
    /// A variant that only old images have, and that nothing launches.
    pub is_dead: bool,
    /// A raw cubin in a file that has other code too.
    pub is_optional: bool,
    /// Whether it does work in any image.
    pub is_ever_real: bool,
}

/// The images for one target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Candidate {
    pub target: Target,
    /// The rest is empty without this.
    pub has_kernel: bool,
    pub need: Option<Need>,
    pub class: Option<Class>,
    pub has_huge_stack: bool,
}

/// How code is shipped. A library is known by the first of these that it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Form {
    /// In a container, or as a file of its own.
    #[default]
    Kernel,
    RawCubin,
    PtxString,
    /// A module that matters without a known kernel: as device functions, or as unread.
    NoKernel,
}

impl Candidate {
    pub fn lacking(target: Target) -> Self {
        Self { target, has_kernel: false, need: None, class: None, has_huge_stack: false }
    }
}

impl Code {
    pub fn vendor(&self) -> Vendor {
        self.targets().next().map_or(Vendor::Nvidia, Target::vendor)
    }

    pub fn targets(&self) -> impl Iterator<Item = Target> {
        self.candidates.iter().map(|candidate| candidate.target)
    }

    pub fn candidate(&self, target: Target) -> Option<&Candidate> {
        self.candidates.iter().find(|candidate| candidate.target == target)
    }

    /// The images in which it does work.
    pub fn real_in(&self) -> impl Iterator<Item = Target> {
        let real = self.candidates.iter().filter(|it| it.class == Some(Class::Real));
        real.map(|candidate| candidate.target)
    }

    /// Some kernels only wait, print or assert, so doing no work makes a stub only if another image
    /// has a real body. One that always traps is a stub anyway.
    pub fn is_stub_as(&self, class: Option<Class>) -> bool {
        match class {
            None | Some(Class::Real) => false,
            Some(Class::Trap) => true,
            Some(_) => self.is_ever_real,
        }
    }

    /// As it would be if it were not built for `dropped`.
    pub fn without(&self, dropped: &[Target]) -> Self {
        let mut rest = self.clone();
        rest.candidates.retain(|candidate| !dropped.contains(&candidate.target));
        rest
    }

    /// The kernel is lost if the image that is picked lacks it, even though another has it.
    pub(super) fn pick(&self, machine: Machine) -> Option<(&Candidate, Route)> {
        let (index, route) = route::pick(self.targets(), machine)?;
        let candidate = &self.candidates[index];
        candidate.has_kernel.then_some((candidate, route))
    }

    pub(super) fn describe(&self, candidate: &Candidate, route: Route, device: Device) -> Picked {
        let Candidate { target, class, .. } = *candidate;
        let is_stub = self.is_stub_as(class);
        let mut newer_body = None;
        if is_stub && target.is_ptx() {
            let mut usable = Vec::from_iter(self.real_in());
            usable.retain(|real| target.device() < real.device() && real.device() <= device);
            // PTX with a suffix would not reach a later GPU.
            if usable.iter().any(|real| real.arch().suffix.is_none()) {
                usable.retain(|real| real.arch().suffix.is_none());
            }
            newer_body = usable.into_iter().max_by_key(|real| real.device());
        }
        Picked { target, route, class, is_stub, newer_body }
    }
}
