//! The changes in a kernel's instructions that cost speed or show a fault: one table for the rule,
//! `diff`, the manual and `inspect`.
//!
//! Counts drift with every compiler, so most signals are a kind that appears or disappears.

use crate::inventory::code::{Counts, InstructionKind as Kind};

pub(crate) struct Signal {
    /// Its name in JSON.
    pub name: &'static str,
    /// To follow a kernel's name, as is `reversed`.
    pub described: &'static str,
    pub reversed: Option<&'static str>,
    pub counted: &'static str,
    pub cost: &'static str,
    pub cure: &'static str,
    pub level: SignalLevel,
    /// The instructions whose lines are to blame.
    pub kinds: &'static [Kind],
    /// How many instructions of its kind there were and are, if it is found between two builds.
    find: fn([&Counts; 2]) -> Option<[u64; 2]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SignalLevel {
    Warning,
    /// Another toolkit alone can bring it about, and it is then a note.
    WarningWithinAToolkit,
    /// A flag brings it about, so it is one warning for a file.
    WarningForAFile,
    Note,
}

/// From this many bytes, an access is wide.
const WIDE: u32 = 16;

const LOADS_AND_COPIES: [Kind; 9] = [
    Kind::Load1,
    Kind::Load2,
    Kind::Load4,
    Kind::Load8,
    Kind::Load16,
    Kind::Load32,
    Kind::Async4,
    Kind::Async8,
    Kind::Async16,
];
const COPIES: [Kind; 4] = [Kind::Async4, Kind::Async8, Kind::Async16, Kind::BulkLoad];
const NARROW_LOADS: [Kind; 6] =
    [Kind::Load1, Kind::Load2, Kind::Load4, Kind::Load8, Kind::Async4, Kind::Async8];
const NARROW_STORES: [Kind; 4] = [Kind::Store1, Kind::Store2, Kind::Store4, Kind::Store8];

/// The gravest first.
pub(crate) static SIGNALS: [&Signal; 14] = [
    &BARRIER,
    &TENSOR,
    &FP64,
    &ASYNC_COPY,
    &WIDE_LOADS,
    &WIDE_STORES,
    &ATOMIC_IN_LOOP,
    &DIVISION_64,
    &FAST_MATH,
    &MALLOC,
    &PRINTF,
    &ASSERT,
    &IEEE_DIVISION,
    &READ_ONLY_LOADS,
];

static BARRIER: Signal = Signal {
    name: "barrier",
    described: "lost a barrier",
    reversed: None,
    counted: "It has fewer barriers, and reads and writes shared memory no less than before",
    cost: "Threads can then read what others have not yet written",
    cure: "put the `__syncthreads()` back, unless no thread reads another's shared memory across it",
    level: SignalLevel::Warning,
    kinds: &[],
    find: |both| {
        let [reads, writes] = [
            sums(both, &[Kind::SharedRead]),
            sums(both, &[&COPIES[..], &[Kind::SharedWrite]].concat()),
        ];
        let is_kept = |[old, new]: [u64; 2]| new > 0 && new >= old;
        Some(sums(both, &[Kind::Barrier]))
            .filter(|[old, new]| new < old && is_kept(reads) && is_kept(writes))
    },
};

static TENSOR: Signal = Signal {
    name: "tensor",
    described: "lost its tensor-core instructions",
    reversed: Some("now uses tensor cores"),
    counted: "It had some, and has none",
    cost: "Matrix products run on far slower units",
    cure: "check the types, shapes and `#if __CUDA_ARCH__` that select the tensor-core path",
    level: SignalLevel::Warning,
    kinds: &[],
    find: |both| lost(both, &[Kind::Tensor]),
};

pub(crate) static FP64: Signal = Signal {
    name: "fp64",
    described: "gained FP64 instructions",
    reversed: Some("no longer has FP64 instructions"),
    counted: "It had none, and has one",
    cost: "Most GPUs have one FP64 unit for each 32 or 64 of FP32",
    cure: "look for a literal without its `f`, or a function of doubles such as `pow`",
    level: SignalLevel::Warning,
    kinds: &[Kind::Fp64],
    find: |both| gained(both, Kind::Fp64),
};

static ASYNC_COPY: Signal = Signal {
    name: "async-copy",
    described: "lost its asynchronous copies",
    reversed: Some("now copies asynchronously"),
    counted: "It had `cp.async` or a bulk copy, has none, and has a plain load",
    cost: "Data then goes through registers, and the copy no longer overlaps with work",
    cure: "copy to shared memory with `cp.async` or TMA again, and check the alignment and `#if` that select that path",
    level: SignalLevel::Warning,
    kinds: &Kind::LOADS,
    find: |both| lost(both, &COPIES).filter(|_| both[1].sum(&Kind::LOADS) > 0),
};

pub(crate) static WIDE_LOADS: Signal = Signal {
    name: "wide-loads",
    described: "narrowed its loads",
    reversed: Some("widened its loads"),
    counted: "Its last load or copy of 16 bytes or more went while others remain, or narrower ones took over the bytes of some",
    cost: "The same bytes take more instructions and more requests",
    cure: "load through a vector type such as `float4`, from an address known to be aligned",
    level: SignalLevel::WarningWithinAToolkit,
    kinds: &NARROW_LOADS,
    find: |both| narrowed(both, &LOADS_AND_COPIES, Kind::BulkLoad),
};

pub(crate) static WIDE_STORES: Signal = Signal {
    name: "wide-stores",
    described: "narrowed its stores",
    reversed: Some("widened its stores"),
    counted: "As for loads",
    cure: "store through a vector type such as `float4`, to an address known to be aligned",
    kinds: &NARROW_STORES,
    find: |both| {
        narrowed(both, &Kind::STORES, Kind::BulkStore)
            .filter(|_| both.iter().all(|it| it.has_all_kinds))
    },
    ..WIDE_LOADS
};

pub(crate) static ATOMIC_IN_LOOP: Signal = Signal {
    name: "atomic-in-loop",
    described: "gained an atomic in a loop",
    reversed: Some("no longer has an atomic in a loop"),
    counted: "It had a loop with a load and no atomic in any loop, and has one now",
    cost: "Threads that update one address wait for each other in every round",
    cure: "sum in a register or in shared memory, and make one atomic after the loop",
    level: SignalLevel::Warning,
    kinds: &[Kind::AtomicInLoop],
    find: |both| gained(both, Kind::AtomicInLoop).filter(|_| both[0].get(Kind::LoadInLoop) > 0),
};

pub(crate) static DIVISION_64: Signal = Signal {
    name: "division-64",
    described: "gained a 64-bit division",
    reversed: Some("no longer has a 64-bit division"),
    counted: "It had no call of the toolkit's routine for one, and has one",
    cost: "No GPU has an instruction for it, so each is a call of about a hundred",
    cure: "divide in 32 bits where the values fit, or by a constant, or by a reciprocal that the host works out",
    level: SignalLevel::Warning,
    kinds: &[Kind::Division64],
    find: |both| gained(both, Kind::Division64),
};

static FAST_MATH: Signal = Signal {
    name: "fast-math",
    described: "lost fast math",
    reversed: Some("now uses fast math"),
    counted: "All its FP32 arithmetic flushed denormals, and under half does",
    cost: "Divisions, roots and functions such as `expf` take their exact, slower forms",
    cure: "pass `--use_fast_math` or `-ftz=true` to nvcc again",
    level: SignalLevel::WarningForAFile,
    kinds: &[],
    find: |both| {
        let [all_before, all] = sums(both, &[Kind::Fp32]);
        let [before, now] = sums(both, &[Kind::Fp32Flushing]);
        (before > 0 && before == all_before && 2 * now < all).then_some([before, now])
    },
};

pub(crate) static MALLOC: Signal = Signal {
    name: "malloc",
    described: "gained a malloc",
    reversed: Some("no longer calls malloc"),
    counted: "It had no call, and has one",
    cost: "The device's heap is small, and all threads share it",
    cure: "allocate on the host, and pass the buffer in",
    level: SignalLevel::Warning,
    kinds: &[Kind::Malloc],
    find: |both| gained(both, Kind::Malloc),
};

pub(crate) static PRINTF: Signal = Signal {
    name: "printf",
    described: "gained a printf",
    reversed: Some("no longer calls printf"),
    cost: "It takes a stack and registers, even where it never runs",
    cure: "remove the printf, or keep it to debug builds",
    kinds: &[Kind::Printf],
    find: |both| gained(both, Kind::Printf),
    ..MALLOC
};

static ASSERT: Signal = Signal {
    name: "assert",
    described: "gained an assert",
    reversed: None,
    cost: "It takes a branch, and registers for the call",
    cure: "build releases with `-DNDEBUG`, or remove the assert",
    level: SignalLevel::Note,
    kinds: &[Kind::Assert],
    find: |both| gained(both, Kind::Assert),
    ..MALLOC
};

pub(crate) static IEEE_DIVISION: Signal = Signal {
    name: "ieee-division",
    described: "gained an exact division or root",
    reversed: None,
    cost: "It takes a check and about ten instructions, where the fast form takes two",
    cure: "use `__fdividef` or `rsqrtf`, or multiply by a reciprocal, where the last bits do not matter",
    level: SignalLevel::Note,
    kinds: &[Kind::IeeeDivision],
    find: |both| gained(both, Kind::IeeeDivision),
    ..DIVISION_64
};

static READ_ONLY_LOADS: Signal = Signal {
    name: "read-only-loads",
    described: "lost its read-only loads",
    reversed: None,
    counted: "It had some and has none, with more plain loads and no more asynchronous copies",
    cost: "The compiler can no longer move its loads ahead of its stores",
    cure: "mark its pointers `const` and `__restrict__`, or load with `__ldg`",
    level: SignalLevel::Note,
    kinds: &[Kind::PlainLoad],
    find: |both| {
        let [plain_before, plain] = sums(both, &[Kind::PlainLoad]);
        let [copies_before, copies] = sums(both, &COPIES);
        lost(both, &[Kind::ReadOnlyLoad])
            .filter(|_| plain > plain_before && copies <= copies_before)
    },
};

impl Signal {
    pub fn between(&self, old: &Counts, new: &Counts) -> Option<[u64; 2]> {
        (self.find)([old, new])
    }
}

fn sums(both: [&Counts; 2], kinds: &[Kind]) -> [u64; 2] {
    both.map(|counts| counts.sum(kinds))
}

fn gained([old, new]: [&Counts; 2], kind: Kind) -> Option<[u64; 2]> {
    (old.known(kind)? == 0 && new.known(kind)? > 0).then(|| sums([old, new], &[kind]))
}

fn lost(both: [&Counts; 2], kinds: &[Kind]) -> Option<[u64; 2]> {
    both[1].known(kinds[0])?;
    Some(sums(both, kinds)).filter(|&[old, new]| old > 0 && new == 0)
}

/// Gives the number of wide ones. A `bulk` access is wide, and has no size to count.
fn narrowed(both: [&Counts; 2], kinds: &[Kind], bulk: Kind) -> Option<[u64; 2]> {
    let (mut wide, narrow): (Vec<Kind>, Vec<Kind>) =
        kinds.iter().partition(|kind| kind.bytes() >= WIDE);
    wide.push(bulk);
    let bytes = |kinds: &[Kind]| both.map(|counts| counts.bytes(kinds.iter().copied()));
    let [wide_before, wide_now] = bytes(&wide);
    let [narrow_before, narrow_now] = bytes(&narrow);
    let [before, now] = sums(both, &wide);
    let [bulk_before, bulk_now] = sums(both, &[bulk]);
    let is_narrowed = if both.iter().all(|counts| counts.has_all_kinds) {
        let is_taken_over =
            wide_now < wide_before && narrow_now >= narrow_before + (wide_before - wide_now);
        before > 0 && now == 0 && narrow_now > 0 || is_taken_over && bulk_now <= bulk_before
    } else {
        // The loads may have given way to copies that were not counted.
        before > 0 && now == 0 && narrow_now > narrow_before
    };
    is_narrowed.then_some([before, now])
}
