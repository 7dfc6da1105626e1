//! Brings the subscripts of two accesses into a form in which single threads can compare them.
//!
//! `s[base + tid]` and `s[base + tid + 1]` become `tid` and `tid + 1`: what both have and all threads
//! share cannot keep them apart, and need not be known.

use super::race::AccessPair;
use crate::op::Operator;
use crate::threads::MAX_BLOCK_THREADS;
use crate::trace::{Element, Guard, Trace};
use crate::value::{Atom, AtomId, Spread, Value};

/// Each pair of fields is for the earlier access, then the later.
pub(super) struct Addresses {
    /// Without what both have and all threads share.
    pub indices: [Vec<Value>; 2],
    /// Brings the indices of a narrow view to those of a wide one.
    pub divisors: [i64; 2],
    /// They hold data from memory.
    pub are_from_data: [bool; 2],
    /// They hold such data, or sizes that are not known.
    pub need_a_guess: bool,
    /// For `s[tid]` and `s[63 - tid]`, the 64 threads that they are meant for.
    pub mirrored_size: Option<i64>,
}

impl Addresses {
    /// `None` if the two cannot be compared, or cannot meet.
    pub fn of(trace: &Trace, pair: &AccessPair, guards: &[Vec<&Guard>; 2]) -> Option<Self> {
        let (subscripts, divisors) = in_one_view([pair.earlier.element, pair.later.element])?;
        let mut indices = [Vec::new(), Vec::new()];
        for (earlier, later) in subscripts[0].iter().zip(subscripts[1]) {
            let [earlier, later] =
                without_common_base(trace, [earlier, later], divisors, pair.carried_by.is_some());
            if let Some(first) = earlier.constant()
                && let Some(second) = later.constant()
                && first / divisors[0] != second / divisors[1]
            {
                return None;
            }
            indices[0].push(earlier);
            indices[1].push(later);
        }
        let are_from_data = [0, 1].map(|side| mention(trace, &indices[side], &Atom::is_loaded));
        if are_from_data == [true; 2]
            || divisors == [1, 1]
                && subscripts[0] == subscripts[1]
                && stays_with_its_thread(trace, pair, &indices[0])
        {
            return None;
        }
        // In `s[n - 1 - tid]` after `s[tid]`, `n` can only be meant as the number of threads.
        let mirror = match (&indices[0][..], &indices[1][..]) {
            ([earlier], [later]) if slope(trace, earlier) * slope(trace, later) == -1 => {
                earlier.plus(1, later)
            }
            _ => None,
        };
        let mut need_a_guess = false;
        for (own, guards) in indices.iter().zip(guards) {
            if mirror.is_none() && own.iter().any(|index| has_own_base(trace, index, guards)) {
                return None;
            }
            if mention(trace, own, &|atom| is_quotient_of_guesses(trace, atom)) {
                return None;
            }
            let has_choice = mention(trace, own, &|atom| is_choice_for_all(trace, atom));
            // A guess is the same in every round, which a choice between two buffers is not.
            if pair.carried_by.is_some() && has_choice && mention(trace, own, &may_alternate) {
                return None;
            }
            need_a_guess |= has_choice || mention(trace, own, &is_guessed);
        }
        let last = mirror
            .and_then(|sum| sum.constant())
            .filter(|last| (1..MAX_BLOCK_THREADS).contains(last));
        Some(Self {
            indices,
            divisors,
            are_from_data,
            need_a_guess,
            mirrored_size: last.map(|last| last + 1),
        })
    }
}

fn is_guessed(atom: &Atom) -> bool {
    matches!(atom, Atom::Runtime(_) | Atom::Hidden(_) | Atom::Loaded(..))
}

fn may_alternate(atom: &Atom) -> bool {
    matches!(atom, Atom::Opaque(_) | Atom::Drifting { .. } | Atom::Loaded(..))
}

fn is_same_in_every_round(atom: &Atom) -> bool {
    matches!(
        atom,
        Atom::Runtime(_) | Atom::Hidden(_) | Atom::Block(_) | Atom::BlockDim(_) | Atom::Apply(..)
    )
}

/// One guess for all sizes says nothing of the quotient of two.
fn is_quotient_of_guesses(trace: &Trace, atom: &Atom) -> bool {
    let Atom::Apply(Operator::Div, dividend, divisor) = atom else { return false };
    trace.atoms.mentions(dividend, &is_guessed) && trace.atoms.mentions(divisor, &is_guessed)
}

fn is_choice_for_all(trace: &Trace, atom: &Atom) -> bool {
    matches!(atom, Atom::Select([condition, ..]) if trace.atoms.spread(condition) != Spread::Varying)
}

fn mention(trace: &Trace, indices: &[Value], test: &dyn Fn(&Atom) -> bool) -> bool {
    indices.iter().any(|index| trace.atoms.mentions(index, test))
}

/// The subscripts where both see the array alike, and otherwise the offsets.
fn in_one_view(elements: [&Element; 2]) -> Option<([&[Value]; 2], [i64; 2])> {
    let [first, second] = elements;
    let is_same_member = first.member == second.member;
    let is_whole_and_part = first.member.is_none() != second.member.is_none();
    if first.bytes == second.bytes && first.indices.len() == second.indices.len() {
        return (is_same_member || is_whole_and_part)
            .then_some(([&first.indices, &second.indices], [1, 1]));
    }
    let sizes = [first.bytes?, second.bytes?];
    let widest = sizes[0].max(sizes[1]);
    let fits = sizes.iter().all(|size| widest % size == 0)
        && first.member.is_none()
        && second.member.is_none();
    fits.then(|| {
        (
            elements.map(|element| std::slice::from_ref(&element.offset)),
            sizes.map(|size| widest / size),
        )
    })
}

/// Drops the terms that both indices have and that are the same for every thread.
fn without_common_base(
    trace: &Trace,
    indices: [&Value; 2],
    divisors: [i64; 2],
    is_carried: bool,
) -> [Value; 2] {
    let scaled = Value::default().plus(divisors[1], indices[0]);
    let difference = scaled
        .and_then(|scaled| scaled.plus(-divisors[0], indices[1]))
        .unwrap_or_else(|| indices[0].clone());
    indices.map(|index| {
        index.filter(|product| {
            is_carried && trace.atoms.mentions_in(product, &|atom| !is_same_in_every_round(atom))
                || product.is_empty() && divisors != [1, 1]
                || !trace.atoms.is_uniform(product)
                || has_term(&difference, product)
        })
    })
}

fn has_term(value: &Value, product: &[AtomId]) -> bool {
    value.terms().iter().any(|(own, _)| own == product)
}
/// Whether two accesses with these same subscripts give each thread an element of its own.
fn stays_with_its_thread(trace: &Trace, pair: &AccessPair, indices: &[Value]) -> bool {
    // A loop such as `for (i = tid; i < n; i += 16)` may be written for just as many threads.
    if pair.carried_by.is_some()
        && trace.knows_shape()
        && mention(trace, indices, &Atom::is_counter)
    {
        return false;
    }
    let axes = if trace.uses_rows { 2 } else { 1 };
    (0..axes).all(|axis| indices.iter().any(|index| coefficient(trace, index, axis) != 0))
}

/// Whether an index starts at an offset that is not known, as a second array in one buffer does.
/// A distance that also bounds the threads, as in `if (tid < half) s[tid + half]`, is no such offset.
fn has_own_base(trace: &Trace, index: &Value, guards: &[&Guard]) -> bool {
    let atoms = &trace.atoms;
    if atoms.spread(index) == Spread::Uniform && !atoms.mentions(index, &Atom::is_counter) {
        return false;
    }
    for (product, _) in index.terms() {
        if atoms.is_uniform(product)
            && atoms.mentions_in(product, &is_guessed)
            && !atoms.mentions_in(product, &Atom::is_counter)
            && !bounds_the_threads(trace, product, guards)
        {
            return true;
        }
    }
    false
}

fn bounds_the_threads(trace: &Trace, product: &[AtomId], guards: &[&Guard]) -> bool {
    for guard in guards {
        if trace.atoms.spread(&guard.condition) == Spread::Varying
            && let Some(Atom::Apply(_, difference, _)) = trace.atoms.single(&guard.condition)
            && has_term(difference, product)
        {
            return true;
        }
    }
    false
}

fn slope(trace: &Trace, index: &Value) -> i64 {
    coefficient(trace, index, 0).clamp(-2, 2)
}

/// That of `threadIdx` along an axis.
fn coefficient(trace: &Trace, index: &Value, axis: usize) -> i64 {
    for (product, factor) in index.terms() {
        if let [id] = product[..]
            && *trace.atoms.get(id) == Atom::Thread(axis)
        {
            return *factor;
        }
    }
    0
}
