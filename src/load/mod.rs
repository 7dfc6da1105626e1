//! Does it load? The one answer, which every command and rule only groups and words.
//!
//! [`load`] takes a kernel's [`Code`], the [`HostFile`] around it and a machine. Say that a library
//! for x86-64 has a kernel as `sm_80` and as `compute_80`, both from CUDA 12.9:
//!
//! ```text
//! A100, r535    loads sm_80 natively, from r525
//! H100, r535    would compile compute_80, but that takes r575: `Obstacle::OldDriver`
//! T4            `Obstacle::NoImage`
//! DGX Spark     `Obstacle::Processor`
//! ```
//!
//! A fresh build and a snapshot both come to these types, so a comparison asks the same of each side.

mod change;
mod code;
mod group;
mod host;
mod tally;

pub(crate) use change::Change;
pub(crate) use code::{Candidate, Code, Form};
pub(crate) use group::Group;
pub(crate) use host::{FileFacts, HostFacts, HostFile};
pub(crate) use tally::{Status, Tally};

use std::fmt;
use std::sync::Arc;

use crate::gpu::driver::{Driver, Need};
use crate::gpu::{Machine, Processor, Route, Target, Vendor, route};
use crate::inventory::code::Class;

/// How some code fares on one machine.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loading {
    /// The image that the driver takes, even if an obstacle then stops it. Curing one cause must not
    /// uncover the next, and a rule that is turned off must hide no other.
    pub image: Option<Picked>,
    pub floor: Floor,
    pub obstacle: Option<Obstacle>,
    pub spared: Option<Spared>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Picked {
    pub target: Target,
    pub route: Route,
    /// `None` if the instructions were not read, or cannot be.
    pub class: Option<Class>,
    pub is_stub: bool,
    /// For a stub in PTX, a newer image with a body, whose PTX the GPU could have compiled.
    pub newer_body: Option<Target>,
}

/// The oldest driver that knows the GPU, and loads both the host file and the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Floor {
    pub driver: Driver,
    /// What asks for it, unless the GPU itself does.
    pub need: Option<Need>,
}

/// What stops a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Obstacle {
    /// The file is built for this one, which no machine with the GPU has.
    Processor(Processor),
    /// No image suits the GPU, or the one that the driver takes lacks the kernel.
    NoImage,
    /// The last driver that knows the GPU is too old for this.
    Retired { need: Need, last: Driver },
    /// The installed driver is newer than the last that knows the GPU.
    Dropped { last: Driver },
    /// The machine's driver is too old for this or, with `None`, for the GPU itself.
    OldDriver { need: Option<Need>, driver: Driver },
    /// Its stack is larger than a thread can have.
    Stack,
    /// Its host file cannot be imported.
    Import,
}

/// Why nothing relies on some code on a machine, whether or not it loads there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spared {
    /// Host code never registers it.
    Dead,
    /// It is a raw cubin beside other code. Host code picks one of those, and usually has a fallback.
    Optional,
    /// Another file of the run is built for the GPU's processor.
    OtherProcessor,
    /// Its toolkit cannot serve the machine, and another variant of its file does.
    OtherVariant,
    /// It is for the other vendor's GPUs, and the run has code for this one's.
    OtherVendor,
}

/// With no `code`, this is whether the host file itself loads.
pub(crate) fn load(code: Option<&Code>, host: &HostFile, machine: Machine) -> Loading {
    let (machine, spared) = host.duty(machine);
    let spared = match code {
        Some(code) if host.leaves_to_others(code.vendor(), machine.gpu.vendor()) => {
            Some(Spared::OtherVendor)
        }
        Some(code) if code.is_dead => Some(Spared::Dead),
        Some(code) if code.is_optional => spared.or(Some(Spared::Optional)),
        _ => spared,
    };
    Loading { spared, ..load_alone(code, &host.facts, machine) }
}

/// A kernel that several modules of a file hold, each with its own code, is as good as the worst.
pub(crate) fn load_copies<'a>(
    copies: impl IntoIterator<Item = &'a Arc<Code>>,
    host: &HostFile,
    machine: Machine,
) -> Option<Loading> {
    let loadings = copies.into_iter().map(|code| load(Some(code), host, machine));
    loadings.reduce(Loading::worse)
}

/// Like `load_copies`, but in a library that chooses its kernels, a better one stands in for it.
pub(crate) fn load_kernel<'a>(
    copies: impl IntoIterator<Item = &'a Arc<Code>>,
    host: &HostFile,
    machine: Machine,
) -> Option<Loading> {
    Some(load_copies(copies, host, machine)?.or_stand_in(host.stand_in(machine)))
}

/// Leaves aside the run's other files.
fn load_alone(code: Option<&Code>, host: &HostFacts, machine: Machine) -> Loading {
    let device = machine.gpu.device;
    let mut image = None;
    let mut image_need = None;
    let mut has_huge_stack = false;
    if let Some(code) = code
        && let Some((candidate, mut route)) = code.pick(machine)
    {
        image_need = candidate.need;
        has_huge_stack = candidate.has_huge_stack;
        if code.targets().any(|other| route::hides(other, candidate.target, device)) {
            match machine.driver() {
                Some(driver) if driver < Need::HiddenPtx.driver() => route = Route::Uncertain,
                _ => image_need = Need::stricter(image_need, Some(Need::HiddenPtx)),
            }
        }
        image = Some(code.describe(candidate, route, device));
    }

    // The image comes first, so that it is named where the host file asks for the same driver.
    let needs = match device.vendor() {
        Vendor::Nvidia => [image_need, host.strictest_need(), host.release.map(Need::Release)],
        Vendor::Amd => [None; 3],
    };
    let mut floor = Floor { driver: device.first_driver(), need: None };
    for need in needs.into_iter().flatten() {
        if need.driver() > floor.driver {
            floor = Floor { driver: need.driver(), need: Some(need) };
        }
    }

    let obstacle = match host.processor {
        Some(processor) if !machine.gpu.runs(host.processor) => {
            Some(Obstacle::Processor(processor))
        }
        _ if code.is_some() && image.is_none() => Some(Obstacle::NoImage),
        _ => of_driver(needs, floor, machine)
            .or(has_huge_stack.then_some(Obstacle::Stack))
            .or(host.cannot_import.then_some(Obstacle::Import)),
    };
    Loading { image, floor, obstacle, spared: None }
}

fn of_driver(needs: [Option<Need>; 3], floor: Floor, machine: Machine) -> Option<Obstacle> {
    if let Some(last) = machine.gpu.device.last_driver() {
        if let Some(need) = first_beyond(needs, last) {
            return Some(Obstacle::Retired { need, last });
        }
        if machine.driver() > Some(last) {
            return Some(Obstacle::Dropped { last });
        }
    }
    let driver = machine.driver().filter(|&driver| driver < floor.driver)?;
    Some(Obstacle::OldDriver { need: floor.need.and(first_beyond(needs, driver)), driver })
}

fn first_beyond(needs: [Option<Need>; 3], driver: Driver) -> Option<Need> {
    needs.into_iter().flatten().find(|need| need.driver() > driver)
}

impl fmt::Display for Obstacle {
    /// A clause that can follow "since".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Processor(processor) => {
                write!(
                    f,
                    "it is built for {}, and the processor there is Arm",
                    processor.described()
                )
            }
            Self::NoImage => f.write_str("it has no image that loads there"),
            Self::Retired { need, last } => {
                write!(f, "{need} takes driver {}, and the last there is {last}", need.driver())
            }
            Self::Dropped { last } => write!(f, "the last driver that knows the GPU is {last}"),
            Self::OldDriver { driver, .. } => write!(f, "driver {driver} is too old"),
            Self::Stack => f.write_str("its stack is larger than a thread can have"),
            Self::Import => f.write_str("its file cannot be imported"),
        }
    }
}

/// How well a kernel that reaches a GPU serves it. The greater is the better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Merit {
    is_no_stub: bool,
    /// Unlike a kernel that only ever waits or prints.
    may_work: bool,
    route: Route,
}

impl Spared {
    /// Whether the code is no part of what a table counts for the GPU.
    pub fn is_uncounted(self) -> bool {
        matches!(self, Self::Dead | Self::Optional | Self::OtherVendor)
    }
}

impl Floor {
    /// `None` on one of AMD's GPUs.
    pub fn if_any(self) -> Option<Self> {
        Some(self).filter(|floor| floor.driver != Driver::NONE)
    }
}

impl Loading {
    /// Its image, unless the kernel can never run on this GPU. An old driver or a fault of the host
    /// file is no such thing: each is cured without a change to the device code.
    pub fn reach(&self) -> Option<Picked> {
        let is_curable =
            matches!(self.obstacle, None | Some(Obstacle::OldDriver { .. } | Obstacle::Import));
        if is_curable { self.image } else { None }
    }

    /// What a cubin needs that was built for a GPU whose last driver is too old for it. PTX reaches
    /// such GPUs without being meant for them.
    pub fn outlived_cubin(&self) -> Option<Need> {
        match self.obstacle? {
            Obstacle::Retired { need, .. } if !self.image?.target.is_ptx() => Some(need),
            _ => None,
        }
    }

    /// Whether nothing relies on it at all. A rule still has a note for what raw cubins lack.
    pub fn is_unused(&self) -> bool {
        self.spared.is_some_and(|why| why != Spared::Optional)
    }

    pub fn merit(&self) -> Option<Merit> {
        self.reach().map(|image| Merit {
            is_no_stub: !image.is_stub,
            may_work: image.class <= Some(Class::Real),
            route: image.route,
        })
    }

    /// Of two copies of a kernel, the one that fares worse, with the floor of both.
    fn worse(self, other: Self) -> Self {
        if self.spared.is_some() != other.spared.is_some() {
            return if self.spared.is_some() { other } else { self };
        }
        let is_other_worse = other.merit() < self.merit()
            || other.merit() == self.merit() && self.obstacle.is_none();
        let mut worse = if is_other_worse { other } else { self };
        worse.floor = self.floor.max(other.floor);
        worse.obstacle = worse.obstacle.or(self.obstacle).or(other.obstacle);
        if let Some(image) = &mut worse.image {
            let of_either = [self.image, other.image].into_iter().flatten();
            image.newer_body = of_either.filter_map(|image| image.newer_body).max();
        }
        worse
    }

    /// `stand_in`, if that serves the GPU better than the kernel itself.
    pub fn or_stand_in(self, stand_in: Option<Self>) -> Self {
        match stand_in {
            Some(better) if better.merit() > self.merit() => Self { spared: self.spared, ..better },
            _ => self,
        }
    }
}
