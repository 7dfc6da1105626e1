//! The generations in which machine code is laid out differently.

use super::Arch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Generation {
    Kepler,
    /// With Pascal.
    Maxwell,
    /// With Turing.
    Volta,
    /// With Ada.
    Ampere,
    /// And all that came later.
    Hopper,
}

/// The SMs whose instructions the parser knows. A new SM adds stores, which would pass for doing
/// nothing. So each is listed only once nvdisasm has shown that the parser has all of its stores.
const DECODED: [u32; 21] =
    [50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 110, 120, 121];

impl Arch {
    pub(crate) fn generation(self) -> Generation {
        match self.number {
            ..50 => Generation::Kepler,
            50..70 => Generation::Maxwell,
            70..80 => Generation::Volta,
            80..90 => Generation::Ampere,
            90.. => Generation::Hopper,
        }
    }

    /// Its generation, if the parser knows its instructions.
    pub(crate) fn encoding(self) -> Option<Generation> {
        DECODED.contains(&self.number).then(|| self.generation())
    }
}
