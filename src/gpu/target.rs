use std::fmt;

use super::{Arch, Device, Gfx, Vendor};

/// What an image was compiled to, in one of the two forms that a driver can load. AMD's code objects
/// count as cubins, and SPIR-V as PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Target {
    Cubin(Arch),
    Ptx(Arch),
}

impl Target {
    pub fn of_amd(gfx: Gfx) -> Self {
        if gfx.is_spirv() { Self::Ptx(Arch::of_amd(gfx)) } else { Self::Cubin(Arch::of_amd(gfx)) }
    }

    pub fn vendor(self) -> Vendor {
        self.device().vendor()
    }

    pub fn arch(self) -> Arch {
        match self {
            Self::Cubin(arch) | Self::Ptx(arch) => arch,
        }
    }

    pub fn device(self) -> Device {
        self.arch().device()
    }

    pub fn is_ptx(self) -> bool {
        matches!(self, Self::Ptx(_))
    }

    /// Whether this is PTX that GPUs not yet released can compile.
    pub fn is_portable_ptx(self) -> bool {
        self.is_ptx() && self.arch().suffix.is_none()
    }

    /// Under the number that its SM has today.
    pub fn renamed(self) -> Self {
        let arch = Arch { number: self.device().renamed().sm, ..self.arch() };
        if self.is_ptx() { Self::Ptx(arch) } else { Self::Cubin(arch) }
    }

    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(gfx) = Gfx::parse(text) {
            return Some(Self::of_amd(gfx));
        }
        match text.split_once('_')? {
            ("sm", arch) => Arch::parse(arch).map(Self::Cubin),
            ("compute", arch) => Arch::parse(arch).map(Self::Ptx),
            _ => None,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            _ if self.vendor() == Vendor::Amd => self.arch().fmt(f),
            Self::Cubin(arch) => write!(f, "sm_{arch}"),
            Self::Ptx(arch) => write!(f, "compute_{arch}"),
        }
    }
}
