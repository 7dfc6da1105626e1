//! Looks for a witness to a race between two accesses: two threads, both running, and one element.
//!
//! For `s[tid] = x; y = s[tid + 1];` it works out both subscripts for each thread of a small block.
//! Thread 0 reads the element that thread 1 writes, so they are the witness. Where a condition or a
//! subscript cannot be worked out there is no witness, and so no finding.
//!
//! Each array of two here is for the earlier access, then the later.

use std::collections::HashMap;

use super::addresses::Addresses;
use super::missing_barrier::Passed;
use crate::facts::{Mode, SyncScope};
use crate::op::Operator;
use crate::threads::{Block, MAX_BLOCK_THREADS, WARP};
use crate::trace::{Action, Element, Event, Guard, Reason, Trace};
use crate::value::{Atom, Spread, Value};

/// How many threads are simulated for one function. The pairs after that are not judged.
const MOST_THREADS: i64 = 1 << 18;
/// A loop with more rounds than this is not followed to its last.
const MOST_ROUNDS: i64 = 64;

/// One access.
#[derive(Clone, Copy)]
pub(super) struct RaceSide<'t> {
    /// Its place among the events.
    pub index: usize,
    pub event: &'t Event,
    pub element: &'t Element,
    pub mode: Mode,
}

/// Two accesses that no block barrier separates.
#[derive(Clone, Copy)]
pub(super) struct AccessPair<'t> {
    pub earlier: RaceSide<'t>,
    pub later: RaceSide<'t>,
    /// The later one is the write.
    pub overtakes: bool,
    /// The loop in whose previous round the earlier one is made.
    pub carried_by: Option<usize>,
    pub passed: Passed,
}

/// One access, as the threads of a block make it.
struct Simulated<'t, 'p> {
    element: &'t Element,
    indices: &'p [Value],
    divisor: i64,
    guards: &'p [&'t Guard],
}

pub(super) struct Prover<'t> {
    trace: &'t Trace,
    /// For each event, how many before it may hold a block barrier.
    barriers_before: Vec<usize>,
    threads_left: i64,
}

impl<'t> Prover<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let mut barriers_before = vec![0];
        let mut count = 0;
        for event in &trace.events {
            let is_barrier = match event.action {
                Action::Wait { scope, .. } => scope != SyncScope::Warp,
                Action::Unseen => true,
                _ => false,
            };
            count += usize::from(is_barrier && !trace.is_dead(event.guard));
            barriers_before.push(count);
        }
        Self { trace, barriers_before, threads_left: MOST_THREADS }
    }

    pub fn shows(&mut self, pair: &AccessPair<'t>) -> bool {
        self.threads_left > 0 && self.witness(pair).is_some()
    }

    fn witness(&mut self, pair: &AccessPair<'t>) -> Option<()> {
        let trace = self.trace;
        let sides = [pair.earlier, pair.later];
        let guards = [
            trace.live_guards(pair.earlier.event.guard)?,
            trace.live_guards(pair.later.event.guard)?,
        ];
        let addresses = Addresses::of(trace, pair, &guards)?;
        let (writer, reader) = if pair.overtakes { (1, 0) } else { (0, 1) };

        // Volatile accesses are the old way for a warp to stay in step. A shuffle needs the values that were read before it.
        let is_warp_in_step =
            pair.passed.warp_barrier || sides.iter().any(|side| side.element.volatile);
        let across_warps_only = is_warp_in_step || pair.overtakes && pair.passed.exchange;
        let counts_warps =
            addresses.indices.iter().flatten().any(|it| trace.atoms.mentions(it, &is_warp_number))
                || guards
                    .iter()
                    .flatten()
                    .any(|it| trace.atoms.mentions(&it.condition, &is_warp_number));
        let has_several_warps = trace.knows_shape() || counts_warps && !trace.uses_rows;
        if is_warp_in_step && !has_several_warps {
            return None;
        }
        let block = self.smallest_block(&addresses, &guards, counts_warps || across_warps_only);
        let block = if addresses.need_a_guess { block.guessing() } else { block };
        let moments = self.moments(pair, block, &guards[0]);
        let doubts =
            [0, 1].map(|side| Doubts::of(moments[side][0], &guards[side], &guards[1 - side]));
        let is_too_doubtful = doubts
            .iter()
            .any(|doubts| doubts.picks_threads || across_warps_only && doubts.is_unsettled)
            || doubts.iter().all(|doubts| doubts.has_own_choice)
            || pair.carried_by.is_some_and(|id| self.may_be_last_round(id, &guards[0]));
        if is_too_doubtful {
            return None;
        }
        self.threads_left -= block.size() * moments.iter().map(Vec::len).sum::<usize>() as i64;

        let simulated = [0, 1].map(|side| Simulated {
            element: sides[side].element,
            indices: &addresses.indices[side],
            divisor: addresses.divisors[side],
            guards: &guards[side],
        });
        let mut writers_of: HashMap<Vec<i64>, Vec<i64>> = HashMap::new();
        for block in &moments[writer] {
            for thread in 0..block.size() {
                if let Some(address) = simulated[writer].address(block, thread) {
                    writers_of.entry(address).or_default().push(thread);
                }
            }
        }
        if writers_of.is_empty() {
            return None;
        }
        // Where data decides who writes an element, a reader that might is no less in a race.
        let is_writer_certain = sides[writer].mode != Mode::Atomic
            && !addresses.are_from_data[writer]
            && !doubts[writer].depends_on_data;
        let in_step = if across_warps_only { WARP } else { 1 };
        for block in &moments[reader] {
            for thread in 0..block.size() {
                if let Some(address) = simulated[reader].address(block, thread)
                    && let Some(writers) = writers_of.get(&address)
                    && !(is_writer_certain && writers.contains(&thread))
                    && writers.iter().any(|writer| writer / in_step != thread / in_step)
                {
                    return Some(());
                }
            }
        }
        None
    }
    /// The block as launched, or else the fewest threads that the code is sure to be meant for.
    fn smallest_block(
        &self,
        addresses: &Addresses,
        guards: &[Vec<&Guard>; 2],
        has_warps: bool,
    ) -> Block<'t> {
        let trace = self.trace;
        if trace.uses_rows {
            let mut indices = addresses.indices.iter().flatten();
            let depth = 1 + i64::from(
                indices.any(|index| trace.atoms.mentions(index, &|atom| *atom == Atom::Thread(2))),
            );
            return Block::new(trace, if has_warps { [WARP, 2, depth] } else { [8, 4, depth] });
        }
        let mut threads = if has_warps { 2 * WARP } else { WARP };
        for guard in guards.iter().flatten() {
            // `if (tid < 128)` is written for a block with more threads than that.
            if let Some(bound) = thread_bound(trace, guard) {
                threads = threads.max(2 * bound);
            }
        }
        Block::new(trace, [addresses.mirrored_size.unwrap_or(threads), 1, 1])
    }
    /// The rounds in which the earlier and the later access are simulated.
    fn moments(
        &self,
        pair: &AccessPair,
        block: Block<'t>,
        earlier_guards: &[&Guard],
    ) -> [Vec<Block<'t>>; 2] {
        let ended = self.own_loops(pair, pair.earlier, pair.later);
        let begun = self.own_loops(pair, pair.later, pair.earlier);
        // A barrier in a loop leaves only its last round unordered with what follows, and its first with what precedes.
        let mut earlier = block;
        for &id in ended.iter().rev() {
            if self.has_barrier(id) {
                earlier = earlier.in_round(id, last_round(earlier, id, earlier_guards));
            }
        }
        let later = pair.carried_by.map_or(block, |id| block.in_round(id, 1));
        [self.with_next_rounds(earlier, &ended), self.with_next_rounds(later, &begun)]
    }

    fn has_barrier(&self, of_loop: usize) -> bool {
        let events = &self.trace.loops[of_loop].events;
        self.barriers_before[events.start] < self.barriers_before[events.end]
    }

    /// The loops around one access that start anew, or end, on the way to the other.
    fn own_loops(&self, pair: &AccessPair, side: RaceSide, other: RaceSide) -> Vec<usize> {
        let mut own = Vec::new();
        let mut around = side.event.in_loop;
        while let Some(id) = around {
            let is_shared = match pair.carried_by {
                Some(carrier) => id == carrier,
                None => self.trace.loops[id].events.contains(&other.index),
            };
            if is_shared {
                break;
            }
            own.push(id);
            around = self.trace.loops[id].outer;
        }
        own
    }

    /// `first`, and the second round of up to two of these loops that have no barrier.
    fn with_next_rounds(&self, first: Block<'t>, loops: &[usize]) -> Vec<Block<'t>> {
        let mut moments = vec![first];
        for &id in loops {
            if moments.len() <= 2 && !self.has_barrier(id) {
                moments.push(first.in_round(id, 1));
            }
        }
        moments
    }
    /// Whether an access stands under a test that picks one round of a loop, or after which the loop is left.
    fn may_be_last_round(&self, of_loop: usize, guards: &[&Guard]) -> bool {
        let atoms = &self.trace.atoms;
        for guard in guards {
            if guard.reason != Reason::Branch {
                continue;
            }
            let condition = &guard.condition;
            let picks_a_round = matches!(
                atoms.single(condition),
                Some(Atom::Apply(Operator::Equal, ..))
            ) && atoms.mentions(condition, &|atom| {
                matches!(atom, Atom::Runtime(_) | Atom::Hidden(_) | Atom::Opaque(_))
            }) && atoms.mentions(
                condition,
                &|atom| matches!(atom, Atom::Counter { of_loop: own, .. } if *own == of_loop),
            );
            if guard.ends_in_jump || picks_a_round {
                return true;
            }
        }
        false
    }
}

/// The first, where the number of rounds is not known and so may be one.
fn last_round(block: Block, of_loop: usize, guards: &[&Guard]) -> i64 {
    for round in 1..=MOST_ROUNDS {
        for guard in guards {
            if guard.reason != Reason::Loop(of_loop) {
                continue;
            }
            match block.in_round(of_loop, round).passes_by_guess(guard, 0) {
                Some(true) => {}
                Some(false) => return round - 1,
                None => return 0,
            }
        }
    }
    0
}

/// The 128 of `if (threadIdx.x < 128)`, where it is a power of two that a block can exceed.
fn thread_bound(trace: &Trace, guard: &Guard) -> Option<i64> {
    let Atom::Apply(Operator::Less, difference, _) = trace.atoms.single(&guard.condition)? else {
        return None;
    };
    let thread = difference.filter(|product| !product.is_empty());
    let bound = difference.filter(<[_]>::is_empty).constant()?.checked_neg()?;
    let is_bound = guard.reason == Reason::Branch
        && trace.atoms.single(&thread) == Some(&Atom::Thread(0))
        && bound.count_ones() == 1
        && (WARP..MAX_BLOCK_THREADS).contains(&bound);
    is_bound.then_some(bound)
}

fn is_warp_number(atom: &Atom) -> bool {
    matches!(atom, Atom::Apply(Operator::Div, _, by) if by.constant() == Some(WARP))
}

impl Simulated<'_, '_> {
    /// `None` if the thread does not make the access, or it is not known where.
    fn address(&self, block: &Block, thread: i64) -> Option<Vec<i64>> {
        if !block.admits(self.guards, thread) || !block.in_bounds(self.element, thread) {
            return None;
        }
        let mut address = Vec::new();
        for index in self.indices {
            address.push(block.value(index, thread)?.div_euclid(self.divisor));
        }
        Some(address)
    }
}

/// What the conditions of one access leave open.
#[derive(Default)]
struct Doubts {
    /// A test that the other access is not under could go either way for the whole block. Two such may exclude each other.
    has_own_choice: bool,
    /// Such a test may single out threads, as `if (is_leader())` does.
    picks_threads: bool,
    /// Such a test is of data in memory.
    depends_on_data: bool,
    /// Any of its tests leaves open which threads take part.
    is_unsettled: bool,
}

impl Doubts {
    fn of(block: Block, guards: &[&Guard], others: &[&Guard]) -> Self {
        let atoms = &block.trace.atoms;
        let mut doubts = Self::default();
        for guard in guards {
            if block.passes(guard, 0).is_some() && block.passes(guard, block.size() - 1).is_some() {
                continue;
            }
            let is_bound = block.is_bound(&guard.condition);
            let is_of_data = atoms.mentions(&guard.condition, &Atom::is_loaded);
            // In `if (rank < stride)` the test keeps the threads apart, whatever `rank` is.
            let is_step = guard.reason == Reason::Branch
                && atoms.mentions(&guard.condition, &Atom::is_counter)
                && atoms.mentions(&guard.condition, &|atom| matches!(atom, Atom::Opaque(_)));
            doubts.is_unsettled |= !is_bound;
            doubts.picks_threads |= is_step && !is_of_data;
            if matches!(guard.reason, Reason::Loop(_))
                || others.iter().any(|other| other.condition == guard.condition)
            {
                continue;
            }
            let spread = atoms.spread(&guard.condition);
            let is_inequality = matches!(
                atoms.single(&guard.condition),
                Some(Atom::Apply(Operator::Less | Operator::AtLeast, ..))
            );
            doubts.has_own_choice |= spread == Spread::Uniform || !is_bound;
            doubts.depends_on_data |= is_of_data && spread != Spread::Uniform;
            doubts.picks_threads |= !is_bound && !is_of_data && !is_inequality;
        }
        doubts
    }
}
