//! The per-kernel figures that a policy can cap.

use super::Function;
use crate::prose;

/// The figure of a stack that has no bound. It exceeds every ceiling.
pub(crate) const UNBOUNDED: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resource {
    Registers,
    Local,
    Shared,
    Spills,
    Code,
}

impl Resource {
    pub const ALL: [Self; 5] =
        [Self::Registers, Self::Local, Self::Shared, Self::Spills, Self::Code];

    /// Those that `growth` can hold to a baseline.
    pub const GROWING: [Self; 3] = [Self::Registers, Self::Local, Self::Shared];

    /// Its name in a policy.
    pub const fn key(self) -> &'static str {
        match self {
            Self::Registers => "registers",
            Self::Local => "local",
            Self::Shared => "shared",
            Self::Spills => "spill-instructions",
            Self::Code => "code",
        }
    }

    pub const fn is_bytes(self) -> bool {
        !matches!(self, Self::Registers | Self::Spills)
    }

    pub fn of(self, function: &Function) -> Option<u64> {
        let figure = match self {
            Self::Registers => function.registers,
            Self::Local if function.local_unbounded => return Some(UNBOUNDED),
            Self::Local => function.local_bytes,
            Self::Shared => function.shared_bytes,
            Self::Spills => function.spill_instructions,
            Self::Code => function.code_bytes,
        };
        figure.map(u64::from)
    }

    /// `168`, `1,024 B` or `unbounded`.
    pub fn figure(self, value: u64) -> String {
        match value {
            UNBOUNDED => "unbounded".into(),
            _ if self.is_bytes() => format!("{} B", prose::number(value)),
            _ => prose::number(value),
        }
    }

    /// `168 registers`, `1,024 B of local memory`.
    pub fn amount(self, value: u64) -> String {
        let of = if self.is_bytes() && value != UNBOUNDED { "of " } else { "" };
        format!("{} {of}{}", self.figure(value), self.noun())
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Registers => "registers",
            Self::Local => "local memory",
            Self::Shared => "static shared memory",
            Self::Spills => "spill instructions",
            Self::Code => "machine code",
        }
    }
}
