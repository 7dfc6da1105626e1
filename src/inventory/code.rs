//! What the instructions of a kernel show.

#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only the commands read these"))]

use std::collections::{BTreeSet, HashMap};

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

/// A kind of instruction that is counted. Loads, stores and asynchronous copies are of global
/// memory, and are named by their bytes. One instruction can be of several kinds.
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
    // Those from here on are not counted in PTX, nor in the toolkit's own subroutines.
    Store1,
    Store2,
    Store4,
    Store8,
    Store16,
    Store32,
    Async4,
    Async8,
    Async16,
    BulkLoad,
    BulkStore,
    ReadOnlyLoad,
    /// A load with no hint for any cache.
    PlainLoad,
    /// Counted in subroutines too.
    Barrier,
    SharedRead,
    SharedWrite,
    /// Without compare-and-swap, which brings its own loop.
    Atomic,
    LoadInLoop,
    AtomicInLoop,
    Fp32,
    /// Those of `Fp32` that flush denormals to zero, as fast math has it.
    Fp32Flushing,
    Division64,
    IeeeDivision,
}

impl InstructionKind {
    /// Each with its name in JSON and in a snapshot.
    pub const ALL: [(Self, &str); 34] = [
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
        (Self::Store1, "store1"),
        (Self::Store2, "store2"),
        (Self::Store4, "store4"),
        (Self::Store8, "store8"),
        (Self::Store16, "store16"),
        (Self::Store32, "store32"),
        (Self::Async4, "async4"),
        (Self::Async8, "async8"),
        (Self::Async16, "async16"),
        (Self::BulkLoad, "bulk_load"),
        (Self::BulkStore, "bulk_store"),
        (Self::ReadOnlyLoad, "readonly"),
        (Self::PlainLoad, "plain"),
        (Self::Barrier, "sync"),
        (Self::SharedRead, "lds"),
        (Self::SharedWrite, "sts"),
        (Self::Atomic, "atomic"),
        (Self::LoadInLoop, "loop_load"),
        (Self::AtomicInLoop, "loop_atomic"),
        (Self::Fp32, "fp32"),
        (Self::Fp32Flushing, "ftz"),
        (Self::Division64, "div64"),
        (Self::IeeeDivision, "ieee"),
    ];

    /// These three are in the order of their bytes.
    pub const LOADS: [Self; 6] =
        [Self::Load1, Self::Load2, Self::Load4, Self::Load8, Self::Load16, Self::Load32];
    pub const STORES: [Self; 6] =
        [Self::Store1, Self::Store2, Self::Store4, Self::Store8, Self::Store16, Self::Store32];
    pub const ASYNC_COPIES: [Self; 3] = [Self::Async4, Self::Async8, Self::Async16];

    /// The one of `kinds` that moves so many bytes.
    pub fn sized(kinds: &[Self], bytes: u32) -> Option<Self> {
        kinds.iter().copied().find(|kind| kind.bytes() == bytes)
    }

    /// What a load, a store or a copy moves for each thread; 0 for any other.
    pub fn bytes(self) -> u32 {
        match self {
            Self::Load1 | Self::Store1 => 1,
            Self::Load2 | Self::Store2 => 2,
            Self::Load4 | Self::Store4 | Self::Async4 => 4,
            Self::Load8 | Self::Store8 | Self::Async8 => 8,
            Self::Load16 | Self::Store16 | Self::Async16 => 16,
            Self::Load32 | Self::Store32 => 32,
            _ => 0,
        }
    }
}

/// Static counts: each instruction once, however often it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Counts {
    counts: [u32; InstructionKind::ALL.len()],
    /// Not for PTX, or from an older snapshot, which have only the kinds up to `Malloc`.
    pub has_all_kinds: bool,
}

impl Counts {
    pub fn new(has_all_kinds: bool) -> Self {
        Self { counts: [0; InstructionKind::ALL.len()], has_all_kinds }
    }

    pub fn get(&self, kind: InstructionKind) -> u32 {
        self.counts[kind as usize]
    }

    pub fn known(&self, kind: InstructionKind) -> Option<u32> {
        (self.has_all_kinds || kind <= InstructionKind::Malloc).then(|| self.get(kind))
    }

    pub fn sum(&self, kinds: &[InstructionKind]) -> u64 {
        kinds.iter().map(|&kind| u64::from(self.get(kind))).sum()
    }

    /// What the instructions of these kinds move together, for one thread.
    pub fn bytes(&self, kinds: impl IntoIterator<Item = InstructionKind>) -> u64 {
        kinds.into_iter().map(|kind| u64::from(self.get(kind)) * u64::from(kind.bytes())).sum()
    }

    pub fn add(&mut self, kind: InstructionKind, count: u32) {
        self.counts[kind as usize] = self.get(kind).saturating_add(count);
    }

    pub fn raise_to(&mut self, other: &Self) {
        for (own, other) in self.counts.iter_mut().zip(other.counts) {
            *own = other.max(*own);
        }
        self.has_all_kinds &= other.has_all_kinds;
    }
}

/// The lines that a change has added, by the names of their files.
pub(crate) type WatchedLines = HashMap<String, BTreeSet<u32>>;

/// One of those that a kernel has code from.
#[derive(Clone, Debug)]
pub(crate) struct WatchedLine {
    pub line: SourceLine,
    /// Of the instructions that it, or what it inlines, compiles to.
    pub kinds: BTreeSet<InstructionKind>,
    pub uses_stack: bool,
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
