use std::fmt;

use super::Gfx;

/// An architecture as nvcc names it, without the `sm_` or `compute_` prefix: `80`, `90a`, `120f`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Arch {
    /// For one of AMD's, which only the command line reads. The other fields are then empty.
    pub(crate) gfx: Option<Gfx>,
    /// Ten times the major compute capability, plus the minor.
    pub number: u32,
    /// The letter that confines the code to one GPU or one family, if any.
    pub suffix: Option<Suffix>,
}

/// The letter after an architecture's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Suffix {
    /// `f`: loads on this GPU and later ones of its family.
    Family,
    /// `a`: loads on this GPU alone.
    Specific,
}

impl Arch {
    pub(crate) const fn new(number: u32, suffix: Option<Suffix>) -> Self {
        Self { gfx: None, number, suffix }
    }

    #[cfg(feature = "cli")]
    pub(crate) const fn of_amd(gfx: Gfx) -> Self {
        Self { gfx: Some(gfx), number: 0, suffix: None }
    }

    /// Reads `90`, `90a` or `100f`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (digits, suffix) = match text.as_bytes().last()? {
            b'a' => (text.strip_suffix('a')?, Some(Suffix::Specific)),
            b'f' => (text.strip_suffix('f')?, Some(Suffix::Family)),
            _ => (text, None),
        };
        let plain_digits = digits.bytes().all(|byte| byte.is_ascii_digit());
        Some(Self::new(digits.parse().ok().filter(|_| plain_digits)?, suffix))
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(gfx) = self.gfx {
            return gfx.fmt(f);
        }
        let letter = match self.suffix {
            None => "",
            Some(Suffix::Family) => "f",
            Some(Suffix::Specific) => "a",
        };
        write!(f, "{}{letter}", self.number)
    }
}
