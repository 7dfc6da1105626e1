//! Shared memory that one thread writes and another reads, with no barrier between.
//!
//! A finding needs a witness: two threads, both running, and one element.

use std::collections::HashMap;

use super::Found;
use crate::source::facts::{Mode, Space, SyncScope};
use crate::source::files::Position;
use crate::source::threads::{Block, MAX_BLOCK_THREADS, Moment, WARP};
use crate::source::trace::{Action, Element, Event, Guard, Reason, Trace};
use crate::source::value::{Atom, Spread, Value};

/// How many events before a read are searched for a write.
const LOOK_BACK: usize = 128;
/// How many of the writes found there are compared with it.
const WRITES_COMPARED: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingBarrier {
    pub array: String,
    pub write: Position,
    /// The write is made in the previous round of a loop.
    pub in_previous_round: bool,
}

/// A write that no block barrier separates from a read.
struct Pending<'t> {
    /// Its place among the events.
    index: usize,
    event: &'t Event,
    element: &'t Element,
    mode: Mode,
    /// The loop in whose previous round it is made.
    carried_by: Option<usize>,
    /// Threads of one warp have waited for each other since.
    warp_waited: bool,
}

pub(super) fn find(trace: &Trace) -> Found<MissingBarrier> {
    let reads = trace.accesses().filter(|&(_, _, element, mode)| {
        mode != Mode::Write && trace.regions[element.region].space == Space::Shared
    });
    let found = reads.filter_map(|(index, read, element, mode)| {
        let comparable = |write: &Pending| {
            let same_view = write.element.bytes == element.bytes
                && write.element.indices.len() == element.indices.len();
            // Atomics do not race with each other, and a loop that reads an atomic counter means to watch it change.
            let intended =
                write.mode == Mode::Atomic && (mode == Mode::Atomic || write.carried_by.is_some());
            same_view && write.element.member == element.member && !intended
        };
        let mut writes = pending_writes(trace, index, element.region);
        writes.retain(comparable);
        let is_own = |write: &Pending| {
            write.element.indices == element.indices
                && write.carried_by.is_none()
                && write.event.guard == read.guard
                && write.mode != Mode::Atomic
        };
        if writes.iter().any(is_own) {
            return None;
        }
        let write = writes
            .iter()
            .take(WRITES_COMPARED)
            .find(|write| races(trace, write, read, element).is_some())?;
        let details = MissingBarrier {
            array: trace.regions[element.region].name.clone(),
            write: write.event.position,
            in_previous_round: write.carried_by.is_some(),
        };
        Some((read.position, details))
    });
    found.collect()
}

/// Searches back from a read, and at the start of each loop around it also back from that loop's end.
/// A barrier counts even if it is conditional.
fn pending_writes(trace: &Trace, read: usize, region: usize) -> Vec<Pending<'_>> {
    let mut writes = Vec::new();
    let mut search = |events: std::ops::Range<usize>, carried_by, mut warp_waited| {
        let reaches_start = events.len() <= LOOK_BACK;
        for index in events.rev().take(LOOK_BACK) {
            let event = &trace.events[index];
            match &event.action {
                Action::Wait { scope: SyncScope::Warp, .. } => warp_waited = true,
                Action::Wait { .. } | Action::Unseen => return None,
                Action::Access(element, mode)
                    if element.region == region && *mode != Mode::Read =>
                {
                    writes.push(Pending {
                        index,
                        event,
                        element,
                        mode: *mode,
                        carried_by,
                        warp_waited,
                    })
                }
                _ => {}
            }
        }
        reaches_start.then_some(warp_waited)
    };
    let (mut end, mut in_loop, mut warp_waited) = (read, trace.events[read].in_loop, Some(false));
    while let Some(waited) = warp_waited {
        let Some(id) = in_loop else {
            search(0..end, None, waited);
            break;
        };
        let body = &trace.loops[id].events;
        warp_waited = search(body.start..end, None, waited);
        if let Some(waited) = warp_waited {
            search(body.clone(), Some(id), waited);
        }
        (end, in_loop) = (body.start, trace.loops[id].outer);
    }
    writes
}

/// `Some` if a thread is shown to read what another wrote.
fn races(trace: &Trace, write: &Pending, read: &Event, element: &Element) -> Option<()> {
    // Volatile accesses are the old way for a warp to stay in step.
    let across_warps_only = write.warp_waited || write.element.volatile || element.volatile;
    if across_warps_only && !trace.knows_shape() {
        return None;
    }
    let (written, wanted): (Vec<Value>, Vec<Value>) = write
        .element
        .indices
        .iter()
        .zip(&element.indices)
        .map(|(written, wanted)| without_common_base(trace, written, wanted, write.carried_by))
        .unzip();
    let (write_guards, read_guards) =
        (trace.live_guards(write.event.guard)?, trace.live_guards(read.guard)?);

    // In `s[n - 1 - tid]` after `s[tid]`, `n` can only be meant as the number of threads.
    let mirrored = matches!((&written[..], &wanted[..]), ([written], [wanted]) if slope(trace, written) == 1 && slope(trace, wanted) == -1);
    let last = mirrored.then(|| written[0].plus(1, &wanted[0])?.constant()).flatten();
    let writers = match last {
        Some(last @ 1..MAX_BLOCK_THREADS) if !trace.uses_rows => {
            Block::new(trace, [last + 1, 1, 1])
        }
        _ => smallest_block(trace, &written),
    };
    let readers = write.carried_by.map_or(writers, |id| writers.in_round(id, 1));
    if has_own_choice(writers, &write_guards, &read_guards)
        && has_own_choice(readers, &read_guards, &write_guards)
    {
        return None;
    }
    let address =
        |block: Block, guards: &[&Guard], element: &Element, indices: &[Value], thread| {
            let runs = block.admits(guards, thread)
                && block.in_bounds(element, thread)
                && block.settles(guards, thread);
            let moment = block
                .moment
                .map(|moment| Moment { symbols: mirrored.then_some(block.size()), ..moment });
            let block = Block { moment, ..block };
            runs.then(|| {
                indices.iter().map(|index| block.value(index, thread)).collect::<Option<Vec<i64>>>()
            })?
        };
    let mut writers_of: HashMap<Vec<i64>, Vec<i64>> = HashMap::new();
    for thread in 0..writers.size() {
        if let Some(address) = address(writers, &write_guards, write.element, &written, thread) {
            writers_of.entry(address).or_default().push(thread);
        }
    }
    // A loop that holds only the read may start at the thread's own element, and go on to its neighbour's.
    let own_loop = read
        .in_loop
        .filter(|&id| write.carried_by.is_none() && trace.loops[id].events.start > write.index);
    let rounds = [Some(readers), own_loop.map(|id| readers.in_round(id, 1))].into_iter().flatten();
    let mut threads = rounds
        .filter(|_| !writers_of.is_empty())
        .flat_map(|readers| (0..readers.size()).map(move |reader| (readers, reader)));
    threads.find_map(|(readers, reader)| {
        let writers = writers_of.get(&address(readers, &read_guards, element, &wanted, reader)?)?;
        let wrote_it_too = write.mode != Mode::Atomic && writers.binary_search(&reader).is_ok();
        let apart = |&writer: &i64| {
            if across_warps_only { writer / WARP != reader / WARP } else { writer != reader }
        };
        (!wrote_it_too && writers.iter().any(apart)).then_some(())
    })
}

/// The block as launched, or else the fewest threads that the code is sure to be meant for.
fn smallest_block<'t>(trace: &'t Trace, written: &[Value]) -> Block<'t> {
    if trace.uses_rows {
        return Block::new(trace, [8, 4, 1]);
    }
    let two_warps = Block::new(trace, [2 * WARP, 1, 1]);
    let one_element_per_warp = written.iter().any(|index| {
        let at = |thread| two_warps.value(index, thread);
        at(0) == at(WARP - 1) && at(0) != at(WARP)
    });
    if one_element_per_warp { two_warps } else { Block::new(trace, [WARP, 1, 1]) }
}

/// Drops the terms that both indices have and that are the same for every thread.
fn without_common_base(
    trace: &Trace,
    written: &Value,
    wanted: &Value,
    carried_by: Option<usize>,
) -> (Value, Value) {
    let difference = written.plus(-1, wanted).unwrap_or_else(|| written.clone());
    let keep = |product: &[usize]| {
        let moves_on = carried_by.is_some()
            && product.iter().any(|&id| {
                !matches!(
                    trace.atoms.get(id),
                    Atom::Runtime(_) | Atom::Hidden(_) | Atom::Block(_) | Atom::BlockDim(_)
                )
            });
        moves_on
            || !trace.atoms.is_uniform(product)
            || difference.terms().iter().any(|(other, _)| other == product)
    };
    (written.filter(keep), wanted.filter(keep))
}

/// Whether the block as a whole decides on one access by a test that the other is not under.
/// Two such tests may exclude each other.
fn has_own_choice(block: Block, guards: &[&Guard], others: &[&Guard]) -> bool {
    guards.iter().any(|guard| {
        let undecided = block.trace.atoms.spread(&guard.condition) == Spread::Uniform
            && block.passes(guard, 0).is_none();
        undecided
            && !matches!(guard.reason, Reason::Loop(_))
            && others.iter().all(|other| other.condition != guard.condition)
    })
}

/// The coefficient of `threadIdx.x`.
fn slope(trace: &Trace, index: &Value) -> i64 {
    let term = index.terms().iter().find(
        |(product, _)| matches!(product[..], [id] if *trace.atoms.get(id) == Atom::Thread(0)),
    );
    term.map_or(0, |(_, factor)| *factor)
}
