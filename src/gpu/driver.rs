//! Driver branches, and the oldest one that each feature of an image needs.

use std::fmt;

use super::Version;

/// A CUDA release, the newest PTX ISA that its driver compiles, and that driver's branch.
struct Release {
    cuda: Version,
    ptx: Version,
    branch: u32,
}

const fn release(cuda: (u16, u16), ptx: (u16, u16), branch: u32) -> Release {
    Release { cuda: Version::new(cuda.0, cuda.1), ptx: Version::new(ptx.0, ptx.1), branch }
}

static RELEASES: [Release; 28] = [
    release((10, 0), (6, 3), 410),
    release((10, 1), (6, 4), 418),
    release((10, 2), (6, 5), 440),
    release((11, 0), (7, 0), 450),
    release((11, 1), (7, 1), 455),
    release((11, 2), (7, 2), 460),
    release((11, 3), (7, 3), 465),
    release((11, 4), (7, 4), 470),
    release((11, 5), (7, 5), 495),
    release((11, 6), (7, 6), 510),
    release((11, 7), (7, 7), 515),
    release((11, 8), (7, 8), 520),
    release((12, 0), (8, 0), 525),
    release((12, 1), (8, 1), 530),
    release((12, 2), (8, 2), 535),
    release((12, 3), (8, 3), 545),
    release((12, 4), (8, 4), 550),
    release((12, 5), (8, 5), 555),
    release((12, 6), (8, 5), 560),
    release((12, 7), (8, 6), 565),
    release((12, 8), (8, 7), 570),
    release((12, 9), (8, 8), 575),
    release((13, 0), (9, 0), 580),
    release((13, 1), (9, 1), 590),
    release((13, 2), (9, 2), 595),
    release((13, 3), (9, 3), 610),
    release((13, 4), (9, 4), 615),
    release((13, 5), (9, 5), 620),
];

/// A driver, known by the CUDA release that it supports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Driver(pub Version);

impl Driver {
    /// The floor on one of AMD's GPUs, whose drivers are not judged.
    pub const NONE: Self = Self(Version::new(0, 0));

    pub fn in_a_policy(self) -> String {
        self.branch().map_or(format!("\"{}\"", self.0), |branch| branch.to_string())
    }

    /// Reads `535`, `r535`, `535.104.05`, or a CUDA version such as `12.2`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_ascii_lowercase();
        let digits = lower.trim_start_matches("cuda").trim_start_matches([' ', '-', '_', 'r']);
        let numbers: Result<Vec<u16>, _> = digits.split('.').map(str::parse).collect();
        let oldest = &RELEASES[0];
        let driver = match numbers.as_deref() {
            // JetPack 6 has a branch of its own, whose CUDA release rises within it.
            Ok(&[540, minor, ..]) if minor >= 4 => Some(Version::new(12, 6)),
            Ok(&[32..40, ..]) => {
                return Err(format!(
                    "`{text}` reads like a Jetson Linux release; write the CUDA release that \
                     `nvidia-smi` or `nvcc --version` prints there, such as 12.6"
                ));
            }
            Ok(&[branch @ 100..2000, ..]) => {
                let known = RELEASES.iter().rfind(|release| release.branch <= branch.into());
                known.map(|release| release.cuda)
            }
            Ok(&[major @ ..30]) => Some(Version::new(major, 0)),
            Ok(&[major @ ..30, minor, ..]) => Some(Version::new(major, minor)),
            _ => {
                return Err(format!(
                    "`{text}` is not a driver; write a branch (535, r535), \
                     a version (535.104.05) or a CUDA release (12.2)"
                ));
            }
        };
        match driver.filter(|&cuda| cuda >= oldest.cuda).map(Self) {
            None => Err(format!("`{text}` is older than {}, the oldest known", Self(oldest.cuda))),
            Some(driver) if driver.branch().is_none() && driver <= Self::newest() => {
                Err(format!("there is no CUDA {}", driver.0))
            }
            Some(driver) => Ok(driver),
        }
    }

    pub fn newest() -> Self {
        Self(RELEASES[RELEASES.len() - 1].cuda)
    }

    /// The oldest that compiles the PTX that a toolkit writes.
    pub fn for_ptx_of(toolkit: Version) -> Self {
        let release = RELEASES.iter().find(|release| release.cuda == toolkit);
        release.map_or(Self(toolkit), |release| Need::Ptx(release.ptx).driver())
    }

    pub fn branch(self) -> Option<u32> {
        RELEASES.iter().find(|release| release.cuda == self.0).map(|release| release.branch)
    }

    /// `r535`, or the CUDA release where the branch is not known.
    pub fn short(self) -> String {
        self.branch().map_or_else(|| format!("CUDA {}", self.0), |branch| format!("r{branch}"))
    }
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.branch() {
            Some(branch) => write!(f, "r{branch} (CUDA {})", self.0),
            None => write!(f, "CUDA {}", self.0),
        }
    }
}

pub(crate) const MAX_PLAIN_PARAMETER_BYTES: u32 = 4096;

/// A feature of an image, or of host code, that older drivers refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Need {
    Zstd,
    Concat,
    /// A kernel with more than `MAX_PLAIN_PARAMETER_BYTES`.
    Parameters,
    /// Older drivers may take PTX that its suffix bars from the GPU, and then try no other.
    HiddenPtx,
    Toolkit(Version),
    Ptx(Version),
    /// The shared runtime of this major release.
    Runtime(u16),
    /// The file is one of NVIDIA's libraries of this major release, or runs what its NVRTC writes.
    Release(u16),
    /// A function of the driver, and the release that added it.
    Import(&'static str, Version),
}

impl Need {
    pub fn driver(self) -> Driver {
        let oldest = &RELEASES[0];
        Driver(match self {
            Self::Zstd => Version::new(12, 4),
            // Undocumented; taken as the first toolkit that is known to write such groups.
            Self::Concat => Version::new(13, 5),
            Self::Parameters => Version::new(12, 1),
            Self::HiddenPtx => Version::new(13, 0),
            // Minor-version compatibility, which began with 11.0.
            Self::Toolkit(toolkit) if toolkit.major >= 11 => Version::new(toolkit.major, 0),
            Self::Toolkit(toolkit) => toolkit.max(oldest.cuda),
            Self::Runtime(major) | Self::Release(major) => Version::new(major, 0),
            Self::Import(_, release) => release,
            Self::Ptx(isa) => match RELEASES.iter().find(|release| release.ptx >= isa) {
                Some(release) => release.cuda,
                // Since 9.0, the ISA's minor version has been the release's.
                None => Version::new(isa.major.saturating_add(4), isa.minor),
            },
        })
    }

    /// Whether the host file has it, and so every kernel there alike.
    pub fn is_of_host(self) -> bool {
        matches!(self, Self::Runtime(_) | Self::Release(_) | Self::Import(..))
    }

    pub fn is_of_nvml(self) -> bool {
        matches!(self, Self::Import(symbol, _) if symbol.starts_with("nvml"))
    }

    pub fn stricter(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        match (one, other) {
            (Some(one), Some(other)) => Self::strictest([one, other]),
            _ => one.or(other),
        }
    }

    /// Of several needs, the one that asks for the newest driver.
    pub fn strictest(needs: impl IntoIterator<Item = Self>) -> Option<Self> {
        needs.into_iter().max_by_key(|&need| (need.driver(), need))
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Zstd => f.write_str("zstd compression"),
            Self::Concat => f.write_str("-concat compression"),
            Self::Parameters => f.write_str("over 4 KB of parameters"),
            Self::HiddenPtx => f.write_str("plain PTX behind PTX with a suffix"),
            Self::Release(major) => write!(f, "a library of CUDA {major}"),
            Self::Toolkit(toolkit) => write!(f, "cubins from CUDA {toolkit}"),
            Self::Ptx(isa) => write!(f, "PTX ISA {isa}"),
            Self::Runtime(major) => write!(f, "the CUDA {major} runtime"),
            Self::Import(symbol, _) => write!(f, "the import of `{symbol}`"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_driver_agrees() {
        for text in ["535", "R535", "535.104.05", "537.13", "12.2", "CUDA 12.2", "12.2.1"] {
            assert_eq!(Driver::parse(text).unwrap().branch(), Some(535), "{text}");
        }
        for (jetson, cuda) in [("540.3.0", "12.2"), ("540.4.0", "12.6"), ("540.5.0", "12.6")] {
            assert_eq!(Driver::parse(jetson), Driver::parse(cuda), "{jetson}");
        }
        for text in ["36.4.4", "12.10", "390", "9.2", "latest", "53"] {
            assert!(Driver::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn each_need_sets_its_documented_floor() {
        let floor = |need: Need| need.driver().short();
        assert_eq!(floor(Need::Ptx(Version::new(8, 5))), "r555");
        assert_eq!(floor(Need::Ptx(Version::new(9, 7))), "CUDA 13.7");
        assert_eq!(floor(Need::Toolkit(Version::new(12, 9))), "r525");
        assert_eq!(floor(Need::Toolkit(Version::new(10, 2))), "r440");
        assert_eq!(floor(Need::Zstd), "r550");
    }
}
