//! Shared memory that one thread writes and another reads, with no barrier between.
//!
//! The read may come too early and miss the write, or the write may come too early and overtake the read.

use std::collections::HashSet;
use std::ops::Range;

use super::Spotted;
use super::race::{AccessPair, Prover, RaceSide};
use crate::facts::{Mode, Space, SyncScope};
use crate::files::Position;
use crate::trace::{Action, Trace};

/// How many events before an access are searched for another.
const LOOK_BACK: usize = 512;
/// How many of the accesses found there are compared with it.
const MOST_COMPARED: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingBarrier {
    pub array: String,
    /// The finding is a write, and the earlier access a read; otherwise it is the other way round.
    pub overtakes: bool,
    pub earlier: Position,
    /// The earlier access is made in the previous round of a loop.
    pub in_previous_round: bool,
}

pub(super) fn find(trace: &Trace) -> Spotted<MissingBarrier> {
    let mut found = Vec::new();
    let mut prover = Prover::new(trace);
    // The cure for a finding is a barrier before it, so the accesses that follow are judged as if it stood there.
    let mut cured = HashSet::new();
    for (index, event, element, mode) in trace.accesses() {
        let region = &trace.regions[element.region];
        if region.space != Space::Shared || trace.is_dead(event.guard) {
            continue;
        }
        let later = RaceSide { index, event, element, mode };
        let unordered = unordered(trace, later, &cured);
        let mut seen = HashSet::new();
        let candidates = conflicts(&unordered, later).into_iter().filter(|pair| {
            let RaceSide { element, event, .. } = pair.earlier;
            seen.insert((
                &element.indices,
                &element.member,
                event.guard,
                pair.carried_by,
                pair.overtakes,
            ))
        });
        let Some(pair) = candidates.take(MOST_COMPARED).find(|pair| prover.shows(pair)) else {
            continue;
        };
        cured.insert(index);
        let seen_from_loop = |spot| {
            pair.carried_by.map_or(spot, |id| trace.in_one_frame(spot, trace.loops[id].spot).0)
        };
        let (here, earlier) =
            trace.in_one_frame(seen_from_loop(event.spot), seen_from_loop(pair.earlier.event.spot));
        let details = MissingBarrier {
            array: region.name.clone(),
            overtakes: pair.overtakes,
            earlier: earlier.position,
            in_previous_round: pair.carried_by.is_some(),
        };
        found.push((here, details));
    }
    found
}

/// The pairs in which one side writes what the other may read.
fn conflicts<'t>(unordered: &[AccessPair<'t>], later: RaceSide<'t>) -> Vec<AccessPair<'t>> {
    let reads_its_own = unordered.iter().any(|AccessPair { earlier, carried_by, .. }| {
        matches!(earlier.mode, Mode::Write | Mode::Update)
            && earlier.element.indices == later.element.indices
            && earlier.element.member == later.element.member
            && earlier.element.bytes == later.element.bytes
            && earlier.event.guard == later.event.guard
            && carried_by.is_none()
    });
    let mut missed_writes = Vec::new();
    let mut overtaken_reads = Vec::new();
    for &pair in unordered {
        // Atomics do not race with each other, and a loop that reads an atomic counter means to watch it change.
        let is_intended = pair.earlier.mode == Mode::Atomic
            && (later.mode == Mode::Atomic || pair.carried_by.is_some());
        if pair.earlier.mode == Mode::Read {
            if matches!(later.mode, Mode::Write | Mode::Update) {
                overtaken_reads.push(AccessPair { overtakes: true, ..pair });
            }
        } else if later.mode != Mode::Write && !is_intended && !reads_its_own {
            missed_writes.push(pair);
        }
    }
    [missed_writes, overtaken_reads].concat()
}

/// The earlier accesses to the same array that no block barrier separates from this one, nearest first.
/// At the start of each loop around it, the search also goes back from that loop's end.
fn unordered<'t>(
    trace: &'t Trace,
    later: RaceSide<'t>,
    cured: &HashSet<usize>,
) -> Vec<AccessPair<'t>> {
    let mut search = Search { trace, later, cured, pairs: Vec::new() };
    let mut end = later.index;
    let mut in_loop = later.event.in_loop;
    let mut passed = Passed::default();
    while let Some(id) = in_loop {
        let body = &trace.loops[id].events;
        let Some(at_start) = search.back(body.start..end, None, passed) else {
            return search.pairs;
        };
        search.back(body.clone(), Some(id), at_start);
        end = body.start;
        in_loop = trace.loops[id].outer;
        passed = at_start;
    }
    search.back(0..end, None, passed);
    search.pairs
}

struct Search<'t, 'c> {
    trace: &'t Trace,
    later: RaceSide<'t>,
    cured: &'c HashSet<usize>,
    pairs: Vec<AccessPair<'t>>,
}

/// What holds the threads of a warp together between two accesses.
#[derive(Clone, Copy, Default)]
pub(super) struct Passed {
    pub warp_barrier: bool,
    pub exchange: bool,
}

impl Search<'_, '_> {
    /// `None` if it ends at a barrier, which counts even if it is conditional.
    fn back(
        &mut self,
        events: Range<usize>,
        carried_by: Option<usize>,
        mut passed: Passed,
    ) -> Option<Passed> {
        let reaches_start = events.len() <= LOOK_BACK;
        for index in events.rev().take(LOOK_BACK) {
            let event = &self.trace.events[index];
            match &event.action {
                _ if self.trace.is_dead(event.guard) => {}
                Action::Wait { scope: SyncScope::Warp, .. } => passed.warp_barrier = true,
                Action::Exchange => passed.exchange = true,
                Action::Wait { .. } | Action::Unseen => return None,
                Action::Access(element, mode) if element.region == self.later.element.region => {
                    let earlier = RaceSide { index, event, element, mode: *mode };
                    self.pairs.push(AccessPair {
                        earlier,
                        later: self.later,
                        overtakes: false,
                        carried_by,
                        passed,
                    });
                }
                _ => {}
            }
            if self.cured.contains(&index) {
                return None;
            }
        }
        reaches_start.then_some(passed)
    }
}
