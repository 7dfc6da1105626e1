//! Evaluates values for the single threads of a block.
//!
//! A walk leaves each subscript as an expression in the thread index, such as `32 * threadIdx.x + n`.
//! Here it is worked out for threads 0, 1, 2 and so on. Its `Footprint` is then 0, 32, 64, whatever `n`
//! is, which shows a stride of 32.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use crate::facts::Pattern;
use crate::op::Operator;
use crate::trace::{Element, Event, Guard, Trace};
use crate::value::{Atom, AtomId, Spread, Value};

pub const WARP: i64 = 32;
pub const MAX_BLOCK_THREADS: i64 = 1024;
/// How many warps are tried in search of one that takes part in an access.
const WARPS_TRIED: i64 = 8;

/// A block whose threads can be asked for a value.
#[derive(Clone, Copy)]
pub struct Block<'t> {
    pub trace: &'t Trace,
    pub shape: [i64; 3],
    /// Set to picture one moment of the first block; otherwise only what follows from the thread index has a value.
    pub moment: Option<Iteration>,
}

#[derive(Clone, Copy, Default)]
pub struct Iteration {
    /// Some loops and their rounds. All others are in their first.
    rounds: [Option<(usize, i64)>; 3],
    /// Takes every size that is not known to be the block's, and all data to be zero.
    guesses: bool,
}

impl<'t> Block<'t> {
    /// The block as launched, or failing that with the given shape.
    pub fn new(trace: &'t Trace, assumed: [i64; 3]) -> Self {
        Self {
            trace,
            shape: [0, 1, 2].map(|axis| trace.atoms.axes[axis].unwrap_or(assumed[axis])),
            moment: Some(Iteration::default()),
        }
    }

    /// The block as launched, or failing that one of 256 threads whose rows are whole warps.
    pub fn typical(trace: &'t Trace) -> Self {
        Self::new(trace, if trace.uses_rows { [WARP, 8, 1] } else { [256, 1, 1] })
    }

    pub fn in_round(self, of_loop: usize, round: i64) -> Self {
        let mut moment = self.moment.unwrap_or_default();
        moment.rounds.rotate_right(1);
        moment.rounds[0] = Some((of_loop, round));
        Self { moment: Some(moment), ..self }
    }

    pub fn guessing(self) -> Self {
        Self {
            moment: Some(Iteration { guesses: true, ..self.moment.unwrap_or_default() }),
            ..self
        }
    }

    fn round(&self, of_loop: usize) -> Option<i64> {
        let mut rounds = self.moment?.rounds.into_iter().flatten();
        Some(rounds.find(|&(id, _)| id == of_loop).map_or(0, |(_, round)| round))
    }

    fn guesses(&self) -> bool {
        self.moment.is_some_and(|moment| moment.guesses)
    }

    pub fn size(&self) -> i64 {
        self.shape.iter().product::<i64>().min(MAX_BLOCK_THREADS)
    }

    pub fn value(&self, value: &Value, thread: i64) -> Option<i64> {
        let mut sum = 0i64;
        for (atoms, factor) in value.terms() {
            let (known, unknown) = self.product(atoms, *factor, thread)?;
            if known != 0 && !unknown.is_empty() {
                return None;
            }
            sum = sum.checked_add(known)?;
        }
        Some(sum)
    }

    /// The product of the factors that have a value, and the others.
    fn product(&self, atoms: &[AtomId], mut known: i64, thread: i64) -> Option<(i64, Vec<AtomId>)> {
        let mut rest = Vec::new();
        for &id in atoms {
            match self.atom(self.trace.atoms.get(id), thread) {
                Some(factor) => known = known.checked_mul(factor)?,
                None => rest.push(id),
            }
        }
        Some((known, rest))
    }

    fn atom(&self, atom: &Atom, thread: i64) -> Option<i64> {
        match atom {
            Atom::Thread(axis) => {
                Some(thread / self.shape[..*axis].iter().product::<i64>() % self.shape[*axis])
            }
            Atom::BlockDim(axis) => self.moment.map(|_| self.shape[*axis]),
            Atom::Block(_) => self.moment.map(|_| 0),
            Atom::Runtime(_) | Atom::Hidden(_) => self.guesses().then(|| self.size()),
            Atom::Loaded(..) => self.guesses().then_some(0),
            Atom::Derived(..) => (self.guesses() && self.is_of_data(atom.operands())).then_some(0),
            Atom::Opaque(_) => None,
            Atom::Drifting { of_loop, first, .. } => {
                self.value(first, thread).filter(|_| self.round(*of_loop) == Some(0))
            }
            Atom::Counter { of_loop, first, op, by } => {
                let round = self.round(*of_loop)?;
                let first = self.value(first, thread)?;
                if round == 0 {
                    return Some(first);
                }
                let by = self.value(by, thread)?;
                (0..round).try_fold(first, |value, _| op.fold(value, by))
            }
            Atom::Apply(op, left, right) => {
                match (op, self.value(left, thread), self.value(right, thread)) {
                    // A guess that leaves a size at nothing, as for `16 / sizeof(T)`, is wrong.
                    (Operator::Div, Some(dividend), Some(divisor))
                        if self.guesses() && dividend < divisor && left.constant().is_some() =>
                    {
                        None
                    }
                    (_, Some(left), Some(right)) => op.fold(left, right),
                    (Operator::And, Some(0), _) | (Operator::And, _, Some(0)) => Some(0),
                    (Operator::Or, Some(1), _) | (Operator::Or, _, Some(1)) => Some(1),
                    _ => None,
                }
            }
            Atom::Select([condition, yes, no]) => {
                let is_guessed =
                    self.guesses() && self.trace.atoms.spread(condition) != Spread::Varying;
                let holds = self.value(condition, thread).or(is_guessed.then_some(0))?;
                self.value(if holds != 0 { yes } else { no }, thread)
            }
        }
    }

    fn is_of_data(&self, values: Vec<&Value>) -> bool {
        values.iter().any(|value| self.trace.atoms.mentions(value, &Atom::is_loaded))
    }

    /// Whether a condition is on several sizes, of which one guess for all says nothing.
    fn relates_sizes(&self, condition: &Value) -> bool {
        let first = OnceCell::new();
        self.trace.atoms.mentions(condition, &|atom| {
            matches!(atom, Atom::Runtime(_) | Atom::Hidden(_))
                && *first.get_or_init(|| std::ptr::from_ref(atom)) != std::ptr::from_ref(atom)
        })
    }

    /// Whether a thread passes a guard, if that can be told. A guess says which threads do, but not whether the block does.
    pub fn passes(&self, guard: &Guard, thread: i64) -> Option<bool> {
        let atoms = &self.trace.atoms;
        let condition = &guard.condition;
        let is_uniform = atoms.spread(condition) == Spread::Uniform;
        // The first block stands for the others, so a test for a certain block says nothing.
        if is_uniform && atoms.mentions(condition, &|atom| matches!(atom, Atom::Block(_))) {
            return None;
        }
        if self.guesses()
            && (is_uniform || self.is_of_data(vec![condition]) || self.relates_sizes(condition))
        {
            let moment = self.moment.map(|moment| Iteration { guesses: false, ..moment });
            return Self { moment, ..*self }.passes_by_guess(guard, thread);
        }
        self.passes_by_guess(guard, thread)
    }

    pub fn passes_by_guess(&self, guard: &Guard, thread: i64) -> Option<bool> {
        self.value(&guard.condition, thread).map(|truth| truth != 0)
    }

    /// Whether a thread may get past all the guards.
    pub fn admits(&self, guards: &[&Guard], thread: i64) -> bool {
        guards.iter().all(|guard| self.passes(guard, thread) != Some(false))
    }

    /// Whether the threads that [`Self::admits`] are those that run, but for the edge of the data.
    pub fn settles(&self, guards: &[&Guard], thread: i64) -> bool {
        guards
            .iter()
            .all(|guard| self.passes(guard, thread).is_some() || self.is_bound(&guard.condition))
    }

    /// Whether a condition holds for all threads or none, or is a check such as `i < n`.
    pub fn is_bound(&self, condition: &Value) -> bool {
        let atoms = &self.trace.atoms;
        match (atoms.spread(condition), atoms.single(condition)) {
            (Spread::Uniform, _) => true,
            (_, Some(Atom::Apply(Operator::And | Operator::Or, left, right))) => {
                self.is_bound(left) && self.is_bound(right)
            }
            (Spread::Varying, Some(Atom::Apply(Operator::Less | Operator::AtLeast, ..))) => {
                !atoms.mentions(condition, &|atom| matches!(atom, Atom::Hidden(_)))
            }
            _ => false,
        }
    }

    /// Each thread's value less the first one's, if these differences are constants.
    fn relative(&self, value: &Value, threads: &[i64]) -> Option<Vec<i64>> {
        let exact = Self { moment: None, ..*self };
        // The value is a sum of symbolic factors, each times a number that depends on the thread.
        let mut by_symbol: BTreeMap<Vec<AtomId>, Vec<i64>> = BTreeMap::new();
        for (product, factor) in value.terms() {
            if self.trace.atoms.is_uniform(product) {
                continue;
            }
            for (lane, &thread) in threads.iter().enumerate() {
                let (known, symbol) = exact.product(product, *factor, thread)?;
                let sums = by_symbol.entry(symbol).or_insert_with(|| vec![0; threads.len()]);
                sums[lane] = sums[lane].checked_add(known)?;
            }
        }
        let numbers = by_symbol.remove(&Vec::new()).unwrap_or_else(|| vec![0; threads.len()]);
        for (symbol, factors) in &by_symbol {
            let cancels = factors.iter().all(|factor| *factor == factors[0])
                && (factors[0] == 0 || symbol.iter().all(|&id| self.is_shared_by(id, threads)));
            if !cancels {
                return None;
            }
        }
        let mut offsets = Vec::new();
        for number in &numbers {
            let offset = number.checked_sub(numbers[0])?;
            if offset.unsigned_abs() >= 1 << 40 {
                return None;
            }
            offsets.push(offset);
        }
        Some(offsets)
    }

    /// Each thread's lane, with its offset from the first one's element.
    fn lane_offsets(&self, element: &Element, threads: &[i64]) -> Option<Vec<(i64, i64)>> {
        let offsets = self.relative(&element.offset, threads)?;
        Some(threads.iter().map(|thread| thread % WARP).zip(offsets).collect())
    }

    /// The threads that make an access, of the first warp in which any does.
    fn first_active_warp(&self, guards: &[&Guard], element: &Element) -> Option<Vec<i64>> {
        for warp in 0..WARPS_TRIED {
            let mut threads = Vec::new();
            for thread in warp * WARP..self.size().min((warp + 1) * WARP) {
                if self.admits(guards, thread) && self.in_bounds(element, thread) {
                    threads.push(thread);
                }
            }
            if !threads.is_empty() {
                return Some(threads);
            }
        }
        None
    }

    fn is_shared_by(&self, id: AtomId, threads: &[i64]) -> bool {
        let operands = match self.trace.atoms.get(id) {
            Atom::Drifting { .. } => return false,
            atom => atom.operands(),
        };
        if self.trace.atoms.is_uniform(&[id]) {
            return true;
        }
        for operand in &operands {
            match self.relative(operand, threads) {
                Some(offsets) if offsets.iter().all(|&offset| offset == 0) => {}
                _ => return false,
            }
        }
        !operands.is_empty()
    }

    /// Whether a thread's subscripts lie inside the declared array. One that does not cannot be running.
    pub fn in_bounds(&self, element: &Element, thread: i64) -> bool {
        if self.trace.knows_shape() {
            return true;
        }
        for (index, extent) in element.indices.iter().zip(&element.extents) {
            if let Some(extent) = extent.as_ref().and_then(Value::constant)
                && let Some(index) = self.value(index, thread)
                && !(0..extent).contains(&index)
            {
                return false;
            }
        }
        true
    }
}

/// Where the threads of one warp access, relative to the first of them, in elements.
pub struct Footprint {
    /// The threads that differ only in `threadIdx.x`, with their lanes.
    pub row: Vec<(i64, i64)>,
    /// All threads of the warp, if rows are shorter than a warp and their distance is known; else the same as `row`.
    pub warp: Vec<(i64, i64)>,
    /// No condition that cannot be followed decides which threads take part.
    pub certain: bool,
}

impl Footprint {
    pub fn of(trace: &Trace, event: &Event, element: &Element) -> Option<Self> {
        let block = Block::typical(trace);
        let guards = trace.live_guards(event.guard)?;
        let threads = block.first_active_warp(&guards, element)?;
        // In a block such as (1, 256), threads follow each other along y.
        let width = if block.shape[0] < 4 { WARP } else { block.shape[0] };
        let mut first_row = threads.clone();
        first_row.retain(|thread| thread / width == threads[0] / width);
        let row = block.lane_offsets(element, &first_row)?;
        let mut warp = row.clone();
        if row.len() < threads.len()
            && let Some(offsets) = block.lane_offsets(element, &threads)
        {
            warp = offsets;
        }
        let certain = threads.iter().all(|&thread| block.settles(&guards, thread));
        Some(Self { row, warp, certain })
    }

    pub fn pattern(&self) -> Pattern {
        let mut steps = self.row.windows(2).map(|pair| pair[1].1 - pair[0].1);
        let stride = steps.next().unwrap_or(0);
        if steps.all(|step| step == stride) {
            return match stride {
                0 => Pattern::Broadcast,
                1 | -1 => Pattern::Coalesced,
                stride => Pattern::Strided { stride },
            };
        }
        let mut offsets: Vec<i64> = self.row.iter().map(|&(_, offset)| offset).collect();
        offsets.sort_unstable();
        if offsets.windows(2).all(|pair| pair[1] - pair[0] <= 1) {
            Pattern::Coalesced
        } else {
            Pattern::Unknown
        }
    }
}
