//! A block barrier that only some of the running threads reach.

use super::Spotted;
use crate::facts::SyncScope;
use crate::files::Position;
use crate::op::Operator;
use crate::threads::{Block, MAX_BLOCK_THREADS, WARP};
use crate::trace::{Action, Guard, Reason, Trace};
use crate::value::{Atom, Spread, Value};

/// How many rounds of a loop are tried in search of one that only some threads make.
const ROUNDS_TRIED: i64 = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DivergentBarrier {
    pub barrier: String,
    /// The condition that differs between threads, and where it stands.
    pub condition: String,
    pub condition_position: Position,
    /// The finding stands at a call that leads to the barrier.
    pub is_in_call: bool,
}

pub(super) fn find(trace: &Trace) -> Spotted<DivergentBarrier> {
    let found = trace.events.iter().filter_map(|event| {
        let Action::Wait { call, scope: SyncScope::Block } = &event.action else {
            return None;
        };
        let guards = trace.live_guards(event.guard)?;
        let (returns, others): (Vec<&Guard>, Vec<&Guard>) =
            guards.iter().partition(|guard| guard.reason == Reason::Returned);
        let guard = others.into_iter().rev().find(|guard| parts_threads(trace, guard, &returns))?;
        let (barrier, condition) = trace.in_one_frame(event.spot, guard.spot);
        let details = DivergentBarrier {
            barrier: call.clone(),
            condition: guard.text.clone(),
            condition_position: condition.position,
            is_in_call: barrier != event.spot,
        };
        Some((barrier, details))
    });
    found.collect()
}

fn parts_threads(trace: &Trace, guard: &Guard, returns: &[&Guard]) -> bool {
    let condition = &guard.condition;
    let all_remaining_pass = returns.iter().any(|earlier| earlier.condition == *condition);
    if trace.atoms.spread(condition) != Spread::Varying
        || trace.atoms.mentions(condition, &|atom| matches!(atom, Atom::Hidden(_)))
        || all_remaining_pass
        || !trace.knows_shape() && !may_part_a_small_block(trace, condition)
    {
        return false;
    }
    let names_block = trace.atoms.mentions(condition, &|atom| matches!(atom, Atom::Block(_)));
    let moves = names_block
        || trace.atoms.mentions(condition, &|atom| matches!(atom, Atom::Counter { .. }));
    if moves && parts_whole_blocks(trace, condition) {
        return false;
    }
    match guard.reason {
        // With the block's size unknown, a constant bound may be a multiple of it, unless it parts a warp.
        Reason::Loop(id) if !names_block => {
            let block = Block::new(trace, [WARP, if trace.uses_rows { 2 } else { 1 }, 1]);
            for round in 0..ROUNDS_TRIED {
                match passing(block.in_round(id, round), guard, returns) {
                    Passing::All => {}
                    Passing::None => return false,
                    Passing::Some | Passing::Unknown => return true,
                }
            }
            false
        }
        // The first block and the first round stand for the others only if the condition names neither.
        _ if moves => true,
        _ => {
            let largest = Block::new(
                trace,
                if trace.uses_rows { [WARP, 16, 2] } else { [MAX_BLOCK_THREADS, 1, 1] },
            );
            matches!(passing(largest, guard, returns), Passing::Some | Passing::Unknown)
        }
    }
}

/// Which of a block's running threads pass a guard.
enum Passing {
    All,
    Some,
    None,
    Unknown,
}

fn passing(block: Block, guard: &Guard, returns: &[&Guard]) -> Passing {
    let mut some_pass = false;
    let mut some_fail = false;
    for thread in 0..block.size() {
        if block.admits(returns, thread) {
            match block.passes(guard, thread) {
                Some(true) => some_pass = true,
                Some(false) => some_fail = true,
                None => return Passing::Unknown,
            }
        }
    }
    match (some_pass, some_fail) {
        (false, _) => Passing::None,
        (true, false) => Passing::All,
        (true, true) => Passing::Some,
    }
}

/// False for a test of `index / 256` alone, on which a block of a size that is not known may be meant to agree.
fn may_part_a_small_block(trace: &Trace, value: &Value) -> bool {
    let mut atoms =
        value.terms().iter().flat_map(|(product, _)| product).map(|&id| trace.atoms.get(id));
    atoms.any(|atom| match atom {
        Atom::Thread(_) => true,
        Atom::Apply(Operator::Div, _, by) if by.constant() > Some(WARP) => false,
        atom => atom.operands().into_iter().any(|operand| may_part_a_small_block(trace, operand)),
    })
}

/// Whether a condition compares a thread's index with a multiple of the block's size, as `256 * blockIdx.x + tid < 1024` does.
fn parts_whole_blocks(trace: &Trace, condition: &Value) -> bool {
    let Some(Atom::Apply(Operator::Less | Operator::AtLeast, difference, _)) =
        trace.atoms.single(condition)
    else {
        return false;
    };
    let varying = difference.filter(|product| !trace.atoms.is_uniform(product));
    let Some(&Atom::Thread(axis)) = trace.atoms.single(&varying) else {
        return false;
    };
    is_multiple(trace, &difference.filter(|product| trace.atoms.is_uniform(product)), axis)
}

/// Whether a value is a multiple of the block's size along an axis, or likely so if that is not known.
fn is_multiple(trace: &Trace, value: &Value, axis: usize) -> bool {
    let size = trace.atoms.axes[axis].unwrap_or(Block::typical(trace).shape[axis].max(WARP));
    value.terms().iter().all(|(product, factor)| {
        factor % size == 0
            || product.iter().any(|&id| match trace.atoms.get(id) {
                Atom::BlockDim(own) => *own == axis,
                Atom::Counter { op: Operator::Add, by, .. } => is_multiple(trace, by, axis),
                _ => false,
            })
    })
}
