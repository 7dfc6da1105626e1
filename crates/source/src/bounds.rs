//! The most that a value can be.

use crate::op::Operator;
use crate::value::{Atom, Atoms, Value};

impl Atoms {
    /// The most that a size can be, as 1,024 for `min(n, 1024)`.
    pub fn ceiling(&self, size: &Value) -> Option<i64> {
        let mut sum = 0i64;
        for (product, factor) in size.terms() {
            let term = match product[..] {
                [] => *factor,
                [id] if *factor > 0 => factor.checked_mul(match self.get(id) {
                    Atom::Apply(Operator::Min, left, right) => {
                        [left, right].into_iter().filter_map(|one| self.ceiling(one)).min()?
                    }
                    Atom::Apply(Operator::Max, left, right) | Atom::Select([_, left, right]) => {
                        self.ceiling(left)?.max(self.ceiling(right)?)
                    }
                    Atom::Apply(Operator::Div, left, right) => {
                        Operator::Div.fold(self.ceiling(left)?, right.constant()?)?
                    }
                    _ => return None,
                })?,
                _ => return None,
            };
            sum = sum.checked_add(term)?;
        }
        Some(sum)
    }

    /// The most that a value can be, if it follows from the thread index and is never negative.
    pub fn most(&self, value: &Value) -> Option<i64> {
        let mut sum = 0i64;
        for (product, factor) in value.terms() {
            let mut term = Some(*factor).filter(|&factor| factor > 0)?;
            for &id in product {
                term = term.checked_mul(match self.get(id) {
                    Atom::Thread(axis) => self.axes[*axis]? - 1,
                    Atom::Apply(Operator::Div, left, right) => {
                        Operator::Div.fold(self.most(left)?, right.constant()?)?
                    }
                    Atom::Apply(Operator::Rem, _, right) => {
                        right.constant().filter(|&by| by > 0)? - 1
                    }
                    _ => return None,
                })?;
            }
            sum = sum.checked_add(term)?;
        }
        Some(sum)
    }
}
