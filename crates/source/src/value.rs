//! Integer values as polynomials over the thread index and over symbols for whatever else is not constant.
//!
//! The hazards ask how a value differs from thread to thread, which needs no numbers. With `n` a kernel's
//! argument, `blockIdx.x * n + 4 * threadIdx.x` has three atoms. Its first term is the same in the whole
//! block, so neighbouring threads are 4 apart whatever `n` is.

use std::collections::{BTreeMap, HashMap};

use crate::op::Operator;

/// A value larger than this many atoms, counted through their operands, becomes a plain symbol.
const MAX_WEIGHT: usize = 96;

/// How a value differs between the threads of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spread {
    Uniform,
    Varying,
    Unknown,
}

pub type AtomId = usize;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Atom {
    /// `threadIdx` along an axis.
    Thread(usize),
    BlockDim(usize),
    /// `blockIdx` along an axis.
    Block(usize),
    /// The same in every thread, and known only at run time: a kernel's argument, `gridDim.x`.
    Runtime(String),
    /// A constant that a template or a macro hides.
    Hidden(String),
    /// Anything else; the number keeps it apart from all others.
    Opaque(usize),
    /// A result that depends on these operands alone.
    Derived(usize, Vec<Value>),
    /// Data from memory at this offset, or from an atomic operation.
    Loaded(usize, Value),
    /// Starts at `first`; each round of the loop applies `op` with `by`.
    Counter {
        of_loop: usize,
        first: Value,
        op: Operator,
        by: Value,
    },
    /// Starts at `first`, and changes from round to round in a way that is not followed.
    Drifting {
        of_loop: usize,
        /// Keeps it apart from all others.
        number: usize,
        first: Value,
    },
    Apply(Operator, Value, Value),
    /// A condition, and the values if it holds and if not.
    Select([Value; 3]),
}

impl Atom {
    pub fn is_loaded(&self) -> bool {
        matches!(self, Self::Loaded(..))
    }

    pub fn is_counter(&self) -> bool {
        matches!(self, Self::Counter { .. })
    }
    pub fn operands(&self) -> Vec<&Value> {
        match self {
            Self::Derived(_, operands) => operands.iter().collect(),
            Self::Loaded(_, operand) | Self::Drifting { first: operand, .. } => vec![operand],
            Self::Counter { first: left, by: right, .. } | Self::Apply(_, left, right) => {
                vec![left, right]
            }
            Self::Select(operands) => operands.iter().collect(),
            _ => Vec::new(),
        }
    }
}

/// A sum of terms, each a sorted product of atoms with its coefficient.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Value(Vec<(Vec<AtomId>, i64)>);

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self(if number == 0 { Vec::new() } else { vec![(Vec::new(), number)] })
    }
}

impl Value {
    pub fn terms(&self) -> &[(Vec<AtomId>, i64)] {
        &self.0
    }

    pub fn constant(&self) -> Option<i64> {
        match &self.0[..] {
            [] => Some(0),
            [(atoms, number)] if atoms.is_empty() => Some(*number),
            _ => None,
        }
    }

    fn atoms(&self) -> impl Iterator<Item = AtomId> {
        self.0.iter().flat_map(|(atoms, _)| atoms).copied()
    }

    /// The sum of the terms whose product `keep` accepts.
    pub fn filter(&self, keep: impl Fn(&[AtomId]) -> bool) -> Self {
        Self(self.0.iter().filter(|(atoms, _)| keep(atoms)).cloned().collect())
    }

    /// The quotient, if every coefficient is a multiple of `divisor`.
    pub fn divided(&self, divisor: i64) -> Option<Self> {
        let terms = self.0.iter().map(|(atoms, factor)| {
            (factor.checked_rem(divisor)? == 0).then(|| (atoms.clone(), factor / divisor))
        });
        terms.collect::<Option<_>>().map(Self)
    }

    fn sum(terms: impl Iterator<Item = (Vec<AtomId>, Option<i64>)>) -> Option<Self> {
        let mut sum: BTreeMap<Vec<AtomId>, i64> = BTreeMap::new();
        for (atoms, factor) in terms {
            let total = sum.entry(atoms).or_default();
            *total = total.checked_add(factor?)?;
        }
        Some(Self(sum.into_iter().filter(|(_, factor)| *factor != 0).collect()))
    }

    /// `self + scale * other`, unless it overflows.
    pub fn plus(&self, scale: i64, other: &Self) -> Option<Self> {
        let own = self.0.iter().map(|(atoms, factor)| (atoms.clone(), Some(*factor)));
        Self::sum(own.chain(
            other.0.iter().map(|(atoms, factor)| (atoms.clone(), factor.checked_mul(scale))),
        ))
    }

    fn times(&self, other: &Self) -> Option<Self> {
        Self::sum(self.0.iter().flat_map(|(left, factor)| {
            other.0.iter().map(move |(right, by)| {
                let mut atoms = [&left[..], right].concat();
                atoms.sort_unstable();
                (atoms, factor.checked_mul(*by))
            })
        }))
    }
}

struct AtomEntry {
    atom: Atom,
    spread: Spread,
    weight: usize,
}

/// The atoms of one function. Equal atoms share an id, so equal values compare equal.
#[derive(Default)]
pub struct Atoms {
    /// The block's size along each axis that the launch settles.
    pub axes: [Option<i64>; 3],
    entries: Vec<AtomEntry>,
    ids: HashMap<Atom, AtomId>,
}

impl Atoms {
    pub fn new(axes: [Option<i64>; 3]) -> Self {
        Self { axes, ..Self::default() }
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, id: AtomId) -> &Atom {
        &self.entries[id].atom
    }

    pub fn is_uniform(&self, product: &[AtomId]) -> bool {
        product.iter().all(|&id| self.entries[id].spread == Spread::Uniform)
    }

    pub fn spread(&self, value: &Value) -> Spread {
        value.atoms().map(|id| self.entries[id].spread).max().unwrap_or(Spread::Uniform)
    }

    fn weight(&self, value: &Value) -> usize {
        value.atoms().map(|id| self.entries[id].weight).sum()
    }

    /// The atom that is the whole of `value`.
    pub fn single(&self, value: &Value) -> Option<&Atom> {
        match value.terms() {
            [(atoms, 1)] if atoms.len() == 1 => Some(self.get(atoms[0])),
            _ => None,
        }
    }

    /// Whether any atom in `value`, at any depth, passes the test.
    pub fn mentions(&self, value: &Value, test: &dyn Fn(&Atom) -> bool) -> bool {
        value.terms().iter().any(|(product, _)| self.mentions_in(product, test))
    }

    pub fn mentions_in(&self, product: &[AtomId], test: &dyn Fn(&Atom) -> bool) -> bool {
        product.iter().map(|&id| self.get(id)).any(|atom| {
            test(atom) || atom.operands().into_iter().any(|operand| self.mentions(operand, test))
        })
    }

    pub fn opaque(&mut self, spread: Spread) -> Value {
        self.intern(Atom::Opaque(self.entries.len()), spread, 1)
    }

    pub fn unknown(&mut self) -> Value {
        self.opaque(Spread::Unknown)
    }

    pub fn derived(&mut self, operands: Vec<Value>) -> Value {
        self.atom(Atom::Derived(self.entries.len(), operands))
    }

    pub fn loaded(&mut self, offset: Value) -> Value {
        self.atom(Atom::Loaded(self.entries.len(), offset))
    }

    pub fn atom(&mut self, atom: Atom) -> Value {
        let operands = atom.operands();
        let weight = 1 + operands.iter().map(|operand| self.weight(operand)).sum::<usize>();
        let widest =
            operands.iter().map(|operand| self.spread(operand)).max().unwrap_or(Spread::Uniform);
        let spread = match &atom {
            Atom::Thread(_) => Spread::Varying,
            Atom::Drifting { .. } => Spread::Unknown,
            // A large enough divisor gives every thread the same quotient.
            Atom::Apply(Operator::Div | Operator::Shr, _, by)
                if widest == Spread::Varying && by.constant().is_none() =>
            {
                Spread::Unknown
            }
            Atom::Select([condition, yes, no])
                if self.spread(condition) == Spread::Uniform
                    && self.spread(yes) != self.spread(no) =>
            {
                Spread::Unknown
            }
            _ => widest,
        };
        if weight > MAX_WEIGHT {
            return self.too_large(spread);
        }
        self.intern(atom, spread, weight)
    }

    fn too_large(&mut self, spread: Spread) -> Value {
        self.opaque(if spread == Spread::Uniform { spread } else { Spread::Unknown })
    }

    fn intern(&mut self, atom: Atom, spread: Spread, weight: usize) -> Value {
        let id = *self.ids.entry(atom).or_insert_with_key(|atom| {
            let atom = atom.clone();
            self.entries.push(AtomEntry { atom, spread, weight });
            self.entries.len() - 1
        });
        Value(vec![(vec![id], 1)])
    }

    pub fn apply(&mut self, op: Operator, left: &Value, right: &Value) -> Value {
        let exact = match (op, left.constant(), right.constant()) {
            (_, Some(left), Some(right)) => op.fold(left, right).map(Value::from),
            (Operator::Add, ..) => left.plus(1, right),
            (Operator::Sub, ..) => left.plus(-1, right),
            (Operator::Mul, ..) => left.times(right),
            (Operator::Shl, _, Some(bits)) => {
                op.fold(1, bits).and_then(|factor| left.times(&factor.into()))
            }
            (Operator::Shr, _, Some(bits @ 0..62)) => {
                Some(self.divide(Operator::Div, left, 1 << bits))
            }
            (Operator::Div | Operator::Rem, _, Some(divisor @ 1..)) => {
                Some(self.divide(op, left, divisor))
            }
            (Operator::BitAnd, _, Some(mask @ 1..0xffff)) if mask & (mask + 1) == 0 => {
                Some(self.divide(Operator::Rem, left, mask + 1))
            }
            (Operator::And, Some(0), _) | (Operator::And, _, Some(0)) => Some(0.into()),
            (Operator::Or, Some(1), _) | (Operator::Or, _, Some(1)) => Some(1.into()),
            (Operator::And, Some(1), _) | (Operator::Or, Some(0), _) => Some(self.truth(right)),
            (Operator::And, _, Some(1)) | (Operator::Or, _, Some(0)) => Some(self.truth(left)),
            // What both sides share cancels: `tid + k < tid + n` is the same in every thread.
            (Operator::Less | Operator::AtLeast | Operator::Equal | Operator::Unequal, ..) => {
                left.plus(-1, right).map(|difference| match difference.constant() {
                    Some(number) => op.fold(number, 0).unwrap_or_default().into(),
                    None => self.atom(Atom::Apply(op, difference, 0.into())),
                })
            }
            _ => None,
        };
        match exact {
            Some(value) if self.weight(&value) <= MAX_WEIGHT => value,
            Some(value) => self.too_large(self.spread(&value)),
            None => self.atom(Atom::Apply(op, left.clone(), right.clone())),
        }
    }

    /// Takes whole multiples out first, so that `(256 * blockIdx.x + tid) % 32` is a function of `tid` alone.
    fn divide(&mut self, op: Operator, dividend: &Value, divisor: i64) -> Value {
        let (mut whole, mut rest): (Vec<_>, Vec<_>) =
            dividend.0.iter().cloned().partition(|(_, factor)| factor % divisor == 0);
        if dividend.0.iter().any(|(_, factor)| *factor < 0) {
            whole = Vec::new();
            rest = dividend.0.clone();
        }
        let whole = Value(whole);
        let rest = Value(rest);
        let part = match rest.constant().and_then(|rest| op.fold(rest, divisor)) {
            Some(number) => number.into(),
            None => self.divide_rest(op, rest, divisor),
        };
        match whole.divided(divisor).filter(|_| op == Operator::Div) {
            Some(quotient) => self.apply(Operator::Add, &quotient, &part),
            None => part,
        }
    }

    /// In a block of 128 threads, `(128 * blockIdx.x + tid) / 256` does not depend on `tid`, which never carries.
    fn divide_rest(&mut self, op: Operator, dividend: Value, divisor: i64) -> Value {
        let uniform = dividend.filter(|product| self.is_uniform(product));
        let varying = dividend.filter(|product| !self.is_uniform(product));
        let step =
            uniform.0.iter().fold(divisor, |step, &(_, factor)| common_divisor(step, factor));
        if varying.0.is_empty() || self.most(&varying).is_none_or(|most| most >= step) {
            return self.atom(Atom::Apply(op, dividend, divisor.into()));
        }
        let part = self.apply(op, &uniform, &divisor.into());
        if op == Operator::Div { part } else { self.apply(Operator::Add, &part, &varying) }
    }

    pub fn select(&mut self, condition: &Value, yes: Value, no: Value) -> Value {
        match condition.constant() {
            Some(0) => no,
            None if yes != no => {
                // What both share stays in view: `c ? tid + 1 : tid` still steps by one.
                let shared = Value(
                    yes.0
                        .iter()
                        .filter(|term| !term.0.is_empty() && no.0.contains(term))
                        .cloned()
                        .collect(),
                );
                let [yes, no] = [yes, no].map(|side| self.apply(Operator::Sub, &side, &shared));
                let choice = self.atom(Atom::Select([condition.clone(), yes, no]));
                self.apply(Operator::Add, &shared, &choice)
            }
            _ => yes,
        }
    }

    /// 1 where `value` is not zero.
    pub fn truth(&mut self, value: &Value) -> Value {
        match self.single(value) {
            Some(Atom::Apply(
                Operator::Less
                | Operator::AtLeast
                | Operator::Equal
                | Operator::Unequal
                | Operator::And
                | Operator::Or,
                ..,
            )) => value.clone(),
            _ => self.apply(Operator::Unequal, value, &0.into()),
        }
    }

    pub fn not(&mut self, value: &Value) -> Value {
        let (op, left, right) = match self.single(value).cloned() {
            Some(Atom::Apply(Operator::Less, left, right)) => (Operator::AtLeast, left, right),
            Some(Atom::Apply(Operator::AtLeast, left, right)) => (Operator::Less, left, right),
            Some(Atom::Apply(Operator::Equal, left, right)) => (Operator::Unequal, left, right),
            Some(Atom::Apply(Operator::Unequal, left, right)) => (Operator::Equal, left, right),
            Some(Atom::Apply(Operator::And, left, right)) => {
                (Operator::Or, self.not(&left), self.not(&right))
            }
            Some(Atom::Apply(Operator::Or, left, right)) => {
                (Operator::And, self.not(&left), self.not(&right))
            }
            _ => (Operator::Equal, value.clone(), 0.into()),
        };
        self.apply(op, &left, &right)
    }
}

/// The greatest, for a positive `first`.
fn common_divisor(first: i64, second: i64) -> i64 {
    match second.rem_euclid(first) {
        0 => first,
        rest => common_divisor(rest, first),
    }
}
