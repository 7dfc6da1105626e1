//! What the instructions of a kernel show.

#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the commands read these"))]

use super::SourceLine;

/// What a kernel can do. Work is a write to memory that outlasts the kernel, or a call of unknown code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Class {
    /// Some path does work and does not trap.
    Real,
    /// It neither works nor traps.
    Empty,
    /// Like `Empty`, but it calls printf.
    Print,
    /// Some paths exit without work, and the others trap.
    Check,
    /// No path exits.
    Trap,
}

impl Class {
    pub const ALL: [Self; 5] = [Self::Real, Self::Empty, Self::Print, Self::Check, Self::Trap];

    /// Its name in JSON and in a snapshot.
    pub fn name(self) -> &'static str {
        match self {
            Self::Real => "real",
            Self::Empty => "empty",
            Self::Print => "print",
            Self::Check => "check",
            Self::Trap => "trap",
        }
    }

    /// To follow "it".
    pub fn described(self) -> &'static str {
        match self {
            Self::Real => "works",
            Self::Empty => "does nothing",
            Self::Print => "only prints",
            Self::Check => "returns early or traps",
            Self::Trap => "always traps",
        }
    }
}

/// A kind of instruction that is counted. A load is from global memory, and is named by its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum InstructionKind {
    Fp64,
    Tensor,
    Load1,
    Load2,
    Load4,
    Load8,
    Load16,
    Load32,
    Printf,
    Assert,
    Malloc,
}

impl InstructionKind {
    /// Each with its name in JSON and in a snapshot.
    pub const ALL: [(Self, &str); 11] = [
        (Self::Fp64, "fp64"),
        (Self::Tensor, "tensor"),
        (Self::Load1, "load1"),
        (Self::Load2, "load2"),
        (Self::Load4, "load4"),
        (Self::Load8, "load8"),
        (Self::Load16, "load16"),
        (Self::Load32, "load32"),
        (Self::Printf, "printf"),
        (Self::Assert, "assert"),
        (Self::Malloc, "malloc"),
    ];

    pub const NARROW_LOADS: [Self; 4] = [Self::Load1, Self::Load2, Self::Load4, Self::Load8];
    pub const WIDE_LOADS: [Self; 2] = [Self::Load16, Self::Load32];

    pub fn load(bytes: u32) -> Option<Self> {
        let mut loads = Self::NARROW_LOADS.into_iter().chain(Self::WIDE_LOADS);
        loads.nth(bytes.checked_ilog2()? as usize)
    }
}

/// Static counts: each instruction once, however often it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Counts([u32; InstructionKind::ALL.len()]);

impl Counts {
    pub fn get(&self, kind: InstructionKind) -> u32 {
        self.0[kind as usize]
    }

    pub fn sum(&self, kinds: &[InstructionKind]) -> u64 {
        kinds.iter().map(|&kind| u64::from(self.get(kind))).sum()
    }

    pub fn add(&mut self, kind: InstructionKind, count: u32) {
        self.0[kind as usize] = self.get(kind).saturating_add(count);
    }

    pub fn raise_to(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own = other.max(*own));
    }
}

/// What a kernel keeps in local memory.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stack {
    /// As `ptxas -v` gives them, with those of the callees that lie inside the kernel's code.
    pub spill_store_bytes: u32,
    pub spill_load_bytes: u32,
    /// The one with the most instructions is first.
    pub uses: Vec<StackUse>,
}

#[derive(Clone, Debug)]
pub(crate) struct StackUse {
    pub cause: StackCause,
    pub instructions: u32,
    /// The lines with the most of those, in that order. Empty without `-lineinfo`.
    pub lines: Vec<BusyLine>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum StackCause {
    Spills,
    Array,
    /// Only a toolkit that lists spills tells these two apart.
    SpillsOrArray,
    Printf,
    Call,
}

impl StackCause {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Spills => "spills",
            Self::Array => "array",
            Self::SpillsOrArray => "spills-or-array",
            Self::Printf => "printf",
            Self::Call => "call",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct BusyLine {
    pub instructions: u32,
    /// The line itself, and then each call through which it was inlined.
    pub chain: Vec<SourceLine>,
}
