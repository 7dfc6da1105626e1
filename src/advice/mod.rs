//! What would make a kernel faster, from its own figures.
//!
//! Each piece of advice states what was counted and what follows from it by arithmetic. None states a
//! speed-up, since counts do not say how often an instruction runs.

pub(crate) mod stack;

use crate::baseline::figures::USUAL_BLOCK_SIZE;
use crate::baseline::signals::{self, Signal};
use crate::device_code::Row;
use crate::gpu::occupancy::{LaunchNeeds, Limiter};
use crate::inventory::Function;
use crate::inventory::code::{Counts, InstructionKind as Kind};
use crate::prose::{self, count, number};

/// In the time that a byte takes to come from memory, an A100 runs about 6 instructions for a thread,
/// and an RTX 4090 about 40. Between these bounds, it depends on the GPU.
const MEMORY_BOUND_BELOW: f64 = 5.0;
const COMPUTE_BOUND_ABOVE: f64 = 50.0;

const WIDE_BYTES: u64 = 16;

/// In the order of what each usually costs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    Stack,
    Atomics,
    Fp64,
    Division64,
    Calls,
    Occupancy,
    NarrowAccesses,
    IeeeDivision,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Bound {
    Memory,
    Compute,
    Either,
}

pub(crate) struct Advice {
    /// What bounds the kernel, if its counts can tell.
    pub bound: Option<String>,
    /// The likeliest gain first.
    pub steps: Vec<String>,
}

impl Advice {
    /// `None` for a kernel whose instructions were not counted.
    pub fn of(row: &Row) -> Option<Self> {
        let function = row.function;
        let counts = row.function.counts.as_deref()?;
        let bound = bound(function, counts);
        let mut steps = Vec::new();
        if let Some(text) = of_stack(function) {
            steps.push((Topic::Stack, text));
        }
        if let Some(text) = of_occupancy(row) {
            steps.push((Topic::Occupancy, text));
        }
        for (topic, signal, noun) in [
            (Topic::Atomics, &signals::ATOMIC_IN_LOOP, "atomic in a loop"),
            (Topic::Fp64, &signals::FP64, "FP64 instruction"),
            (Topic::Division64, &signals::DIVISION_64, "64-bit division"),
            (Topic::Calls, &signals::MALLOC, "call of malloc"),
            (Topic::Calls, &signals::PRINTF, "call of printf"),
            (Topic::IeeeDivision, &signals::IEEE_DIVISION, "exact division or root"),
        ] {
            // A kernel with no FP32 at all computes in doubles on purpose.
            let is_meant =
                topic == Topic::Fp64 && counts.get(Kind::Fp32) == 0 && counts.get(Kind::Fp64) > 4;
            let found = counts.sum(signal.kinds);
            if found > 0 && !is_meant {
                steps.push((topic, explained(&format!("{} × {noun}", number(found)), signal)));
            }
        }
        for (kinds, signal, noun) in [
            (&Kind::LOADS, &signals::WIDE_LOADS, "load"),
            (&Kind::STORES, &signals::WIDE_STORES, "store"),
        ] {
            if let Some(text) = of_width(counts, kinds, signal, noun) {
                steps.push((Topic::NarrowAccesses, text));
            }
        }
        let (bound, sentence) = bound.unzip();
        let beside_the_point: &[Topic] = match bound {
            Some(Bound::Memory) => &[Topic::Division64, Topic::IeeeDivision],
            Some(Bound::Compute) => &[Topic::NarrowAccesses],
            _ => &[],
        };
        steps.sort_by_key(|&(topic, _)| (beside_the_point.contains(&topic), topic));
        Some(Self { bound: sentence, steps: steps.into_iter().map(|(_, text)| text).collect() })
    }
}

fn explained(found: &str, signal: &Signal) -> String {
    format!("{found}. {}. To fix it, {}.", signal.cost, signal.cure)
}

fn of_stack(function: &Function) -> Option<String> {
    let stack = function.stack.as_ref()?;
    let main = stack.uses.first()?;
    let instructions =
        count(stack.uses.iter().map(|it| it.instructions as usize).sum(), "instruction");
    Some(format!(
        "{instructions} on local memory, for {}. To fix it, {}.",
        stack::described(main.cause, stack),
        stack::cure(main.cause, function)
    ))
}

/// The resource that limits it, and the next step.
fn of_occupancy(row: &Row) -> Option<String> {
    let function = row.function;
    let declared = function.required_threads.or(function.max_threads);
    let launch = LaunchNeeds {
        device: row.slot.target.device(),
        block_size: declared.unwrap_or(USUAL_BLOCK_SIZE),
        registers: function.registers?,
        shared_bytes: function.shared_bytes?,
        barriers: function.barriers.unwrap_or(0),
        scalar_registers: function.scalar_registers,
    };
    let now = launch.occupancy();
    let mut next = launch;
    let mut needs = Vec::new();
    for limiter in &now.limiters {
        let is_higher = |launch: LaunchNeeds| launch.occupancy().active_blocks > now.active_blocks;
        match limiter {
            Limiter::Registers => {
                let alone = LaunchNeeds { shared_bytes: 0, ..launch };
                next.registers = alone.registers_for(|it| it.active_blocks > now.active_blocks)?;
                needs
                    .push(format!("{} registers in place of {}", next.registers, launch.registers));
            }
            Limiter::Shared => {
                let mut sizes = (0..launch.shared_bytes.min(launch.max_shared_bytes()) / 128 + 1)
                    .rev()
                    .map(|it| it * 128);
                next.shared_bytes = sizes.find(|&shared_bytes| {
                    is_higher(LaunchNeeds { shared_bytes, registers: 0, ..launch })
                })?;
                needs.push(format!(
                    "{} B of shared memory in place of {} B",
                    number(next.shared_bytes),
                    number(launch.shared_bytes)
                ));
            }
            Limiter::Warps => return None,
            Limiter::Blocks | Limiter::Barriers => {
                next.block_size = launch.block_size.saturating_mul(2);
                needs.push(format!("blocks of {} threads", next.block_size));
            }
        }
    }
    let then = next.occupancy();
    needs.dedup();
    (then.active_warps > now.active_warps).then(|| {
        format!(
            "Occupancy is {} at {} {} threads, limited by {}. With {} it would be {}, not counting dynamic shared memory.",
            prose::percent(now.percent()),
            if declared.is_some() { "its declared" } else { "an assumed" },
            launch.block_size,
            prose::list(now.limiter_names()),
            prose::list(needs),
            prose::percent(then.percent())
        )
    })
}

/// Only where several are alike and none is wide, since one access cannot be joined with another.
fn of_width(counts: &Counts, kinds: &[Kind; 6], signal: &Signal, noun: &str) -> Option<String> {
    let (narrow, wide): (Vec<Kind>, Vec<Kind>) =
        kinds.iter().partition(|it| u64::from(it.bytes()) < WIDE_BYTES);
    let kind = narrow.into_iter().max_by_key(|&kind| counts.get(kind))?;
    let found = counts.get(kind) as usize;
    let bytes = counts.bytes([kind]);
    (found >= 4 && counts.sum(&wide) == 0).then(|| {
        format!(
            "{} of {} B each, and no wide one. If a thread's are next to each other, {} of {WIDE_BYTES} B would do: {}.",
            count(found, &format!("global {noun}")),
            kind.bytes(),
            number(bytes.div_ceil(WIDE_BYTES)),
            signal.cure
        )
    })
}

/// By all its instructions, since integer work bounds a kernel as floating point does. Where it has
/// loops, those are what it runs.
fn bound(function: &Function, counts: &Counts) -> Option<(Bound, String)> {
    let unseen =
        [Kind::Tensor, Kind::BulkLoad, Kind::BulkStore, Kind::Async4, Kind::Async8, Kind::Async16];
    if counts.sum(&unseen) > 0 || !counts.has_all_kinds {
        return None;
    }
    let loaded = counts.bytes(Kind::LOADS);
    let (part, instructions, bytes, verb) = match function.looped_instructions {
        0 => ("It has", function.instructions?, loaded + counts.bytes(Kind::STORES), "moves"),
        looped => (
            "Its loops have",
            looped,
            loaded * u64::from(counts.get(Kind::LoadInLoop)) / counts.sum(&Kind::LOADS).max(1),
            "load",
        ),
    };
    let counted = format!("{part} {} and {verb}", count(instructions as usize, "instruction"));
    if bytes == 0 {
        // A loop that only writes, or only updates, can still wait for memory.
        let is_plain = function.looped_instructions > 0
            && counts.get(Kind::AtomicInLoop) == 0
            && instructions > 100;
        return is_plain.then(|| {
            (
                Bound::Compute,
                format!(
                    "{counted} nothing from global memory, so arithmetic is likely to bound it."
                ),
            )
        });
    }
    let ratio = f64::from(instructions) / bytes as f64;
    let (bound, verdict) = match ratio {
        ..MEMORY_BOUND_BELOW => {
            (Bound::Memory, "memory is likely to bound it, unless its data is in a cache")
        }
        COMPUTE_BOUND_ABOVE.. => (Bound::Compute, "arithmetic is likely to bound it"),
        _ => (Bound::Either, "memory or arithmetic may bound it, depending on the GPU"),
    };
    let about = if function.looped_instructions > 0 { "about " } else { "" };
    Some((
        bound,
        format!(
            "{counted} {about}{} B of global memory, which is {ratio:.1} for each byte, so {verdict}.",
            number(bytes)
        ),
    ))
}
