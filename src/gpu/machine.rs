//! The machine on which code is to load: a GPU, and its driver.

use super::driver::Driver;
use super::{Gpu, Vendor};

/// What a host binary is built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Processor {
    X86,
    Arm,
    Power,
}

impl Processor {
    const ALL: [Self; 3] = [Self::X86, Self::Arm, Self::Power];

    /// As `Host::machine` and a snapshot spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86 => "x86_64",
            Self::Arm => "aarch64",
            Self::Power => "ppc64",
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|processor| processor.name() == name)
    }

    /// For a sentence.
    pub fn described(self) -> &'static str {
        match self {
            Self::X86 => "x86-64",
            Self::Arm => "Arm",
            Self::Power => "POWER",
        }
    }
}

/// The drivers that a question is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Drivers {
    /// Whichever it takes, of those that know the GPU.
    Any,
    /// A policy's promise: every driver from this one that knows the GPU.
    From(Driver),
    /// The one that is installed.
    Only(Driver),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Machine {
    pub gpu: Gpu,
    pub drivers: Drivers,
    /// Without it, a cubin that may load goes before PTX that does.
    pub allows_jit: bool,
}

impl Machine {
    pub fn new(gpu: Gpu, drivers: Drivers) -> Self {
        Self { gpu, drivers, allows_jit: true }
    }

    /// The oldest driver that it may have, if one was stated.
    pub fn driver(self) -> Option<Driver> {
        let device = self.gpu.device;
        match self.drivers {
            _ if device.vendor() == Vendor::Amd => None,
            Drivers::Any => None,
            Drivers::Only(driver) => Some(driver),
            Drivers::From(driver) => {
                let known = driver.max(device.first_driver());
                Some(device.last_driver().map_or(known, |last| known.min(last)))
            }
        }
    }
}
