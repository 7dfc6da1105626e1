//! A GPU's chip, which settles what code it runs and which drivers know it.

use std::fmt;

use super::driver::Driver;
use super::{Arch, Gfx, Processor, Version, table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vendor {
    Nvidia,
    Amd,
}

/// An SM as hardware, where later ones sort after earlier ones, or one of AMD's processors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Device {
    pub(super) gfx: Option<Gfx>,
    /// 0 for AMD's.
    pub(super) sm: u32,
}

impl Arch {
    /// The chip that this code is named for.
    pub(crate) fn device(self) -> Device {
        Device { gfx: self.gfx.map(Gfx::without_features), sm: self.number }
    }
}

impl Device {
    /// Stands for any GPU that is not released yet: only PTX without a suffix reaches it.
    pub const FUTURE: Self = Self::sm(990);

    pub(super) const fn sm(sm: u32) -> Self {
        Self { gfx: None, sm }
    }

    pub(super) fn amd(gfx: Gfx) -> Self {
        Self { gfx: Some(gfx), sm: 0 }
    }

    pub fn vendor(self) -> Vendor {
        if self.gfx.is_some() { Vendor::Amd } else { Vendor::Nvidia }
    }

    /// What `90` means in the name of a file or a kernel.
    pub fn from_digits(digits: &str) -> Option<Self> {
        digits.parse().ok().map(Self::sm)
    }

    /// Its own architecture, without a suffix.
    pub fn arch(self) -> Arch {
        Arch { gfx: self.gfx, ..Arch::new(self.sm, None) }
    }

    /// Under the number that it has today.
    pub fn renamed(self) -> Self {
        Self { sm: table::current_number(self.sm), ..self }
    }

    pub fn is_known(self) -> bool {
        table::find(self.sm).is_some() || self.gfx.is_some_and(Gfx::is_known)
    }

    /// Whether it is known, or could be a newer one.
    pub fn is_plausible(self) -> bool {
        table::is_plausible(self.sm) || self.gfx.is_some_and(|gfx| !gfx.is_spirv())
    }

    /// What a report says of one that is newer than the tables.
    pub fn caveat(self) -> Option<String> {
        if self.gfx.is_some() {
            let is_new = self.is_plausible() && !self.is_known();
            return is_new.then(|| format!("{self} is not in this version's tables, so only its own name and SPIR-V match it"));
        }
        let nearest = Self::sm(table::nearest(self.sm).number);
        (self.is_plausible() && !self.is_known()).then(|| {
            format!(
                "{self} is newer than this version's tables: it follows the general load rules, with {nearest}'s limits"
            )
        })
    }

    /// The processor that it is part of, if it is never sold without one.
    pub(super) fn processor(self) -> Option<Processor> {
        matches!(self.sm, 32 | 53 | 62 | 72 | 87 | 101 | 110 | 121).then_some(Processor::Arm)
    }

    /// The first driver that knew it. One that we do not know came after every known driver.
    pub fn first_driver(self) -> Driver {
        match table::find(self.sm) {
            // Thor under the name that it has only in CUDA 12.
            Some(_) if self.sm == 101 => Driver(Version::new(12, 8)),
            Some(sm) => Driver(sm.since),
            None if self.gfx.is_some() => Driver::NONE,
            None => Driver::newest(),
        }
    }

    /// `None` unless it is retired.
    pub fn last_driver(self) -> Option<Driver> {
        Some(Driver(match self.sm {
            // The TK1 ended before the oldest release that we know.
            32 => Version::new(10, 0),
            53 | 62 => Version::new(10, 2),
            30 | 35 | 37 => Version::new(11, 4),
            // JetPack 5 has CUDA 11.4, and upgrade packages up to this one.
            72 => Version::new(12, 2),
            50 | 52 | 60 | 61 | 70 => Version::new(13, 0),
            _ => return None,
        }))
    }

    /// The first toolkit that can target it.
    pub fn first_toolkit(self) -> Option<Version> {
        Some(match self.sm {
            // These toolkits came before the first driver.
            101 => Version::new(12, 8),
            103 | 121 => Version::new(12, 9),
            _ => table::find(self.sm)?.since,
        })
    }

    /// The last major release that can target it, if a later one cannot.
    pub fn last_toolkit_major(self) -> Option<u16> {
        match self.sm {
            ..35 => Some(10),
            35..50 => Some(11),
            50..75 | 101 => Some(12),
            _ => None,
        }
    }

    pub fn is_target_of(self, toolkit: Version) -> bool {
        self.first_toolkit().is_some_and(|first| first <= toolkit)
            && self.last_toolkit_major().is_none_or(|last| toolkit.major <= last)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.gfx {
            Some(gfx) => gfx.fmt(f),
            None => f.pad(&format!("sm_{}", self.sm)),
        }
    }
}
