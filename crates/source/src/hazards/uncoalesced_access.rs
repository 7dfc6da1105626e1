//! A global access whose constant stride leaves most of each fetched sector unused.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{Spotted, WarpAccess};
use crate::facts::Space;
use crate::op::Operator;
use crate::trace::{Element, Trace};
use crate::value::{Atom, Value};

const SECTOR_BYTES: i64 = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UncoalescedAccess {
    pub array: String,
    /// In elements.
    pub stride: i64,
    /// How much of the memory that is moved the warp uses.
    pub used_percent: i64,
}

pub(super) fn find(
    trace: &Trace,
    accesses: &[WarpAccess],
    neighbours: &Neighbours,
) -> Spotted<UncoalescedAccess> {
    let found = accesses.iter().filter_map(|access| {
        let element = access.element;
        let region = &trace.regions[access.element.region];
        let (footprint, stride) = access.strided().filter(|_| region.space == Space::Global)?;
        let bytes = element.bytes?;
        let elements: BTreeSet<i64> = footprint.warp.iter().map(|&(_, offset)| offset).collect();
        let lowest = *elements.first()?;
        let sectors: BTreeSet<i64> =
            elements.iter().map(|offset| (offset - lowest) * bytes / SECTOR_BYTES).collect();
        let used_percent =
            100 * bytes * elements.len() as i64 / (SECTOR_BYTES * sectors.len() as i64);
        // In a block of unknown shape, the next rows may be in this warp too, and fill the gaps.
        let rows_may_fill = !trace.knows_shape()
            && stride * bytes <= SECTOR_BYTES
            && trace.atoms.mentions(&element.offset, &|atom| *atom == Atom::Thread(1))
            && trace.uses_rows;
        if used_percent >= 50
            || stride <= 2
            || rows_may_fill
            || neighbours.are_accessed(element, stride)
        {
            return None;
        }
        let details = UncoalescedAccess { array: region.name.clone(), stride, used_percent };
        Some((access.event.spot, details))
    });
    found.collect()
}

/// Tells whether a thread also accesses the elements between its own and the next thread's.
pub(super) struct Neighbours<'t> {
    trace: &'t Trace,
    /// For each region and part of an offset that differs between threads, the remainders seen with it.
    remainders: HashMap<(usize, Value), HashSet<Value>>,
}

impl<'t> Neighbours<'t> {
    /// With more remainders than this, some are taken to be neighbours.
    const MAX_COMPARED: usize = 64;

    pub fn new(trace: &'t Trace) -> Self {
        let mut remainders: HashMap<_, HashSet<_>> = HashMap::new();
        for (_, _, element, _) in trace.accesses() {
            let (varying, uniform) = split(trace, element);
            remainders.entry((element.region, varying)).or_default().insert(uniform);
        }
        Self { trace, remainders }
    }

    pub fn are_accessed(&self, element: &Element, stride: i64) -> bool {
        let (varying, uniform) = split(self.trace, element);
        let is_near = |distance: Option<i64>| {
            distance.is_none_or(|distance| {
                distance != 0 && distance.unsigned_abs() < stride.unsigned_abs()
            })
        };
        let by_another_access =
            self.remainders.get(&(element.region, varying)).is_some_and(|all| {
                all.len() > Self::MAX_COMPARED
                    || all.iter().any(|other| {
                        is_near(other.plus(-1, &uniform).and_then(|distance| distance.constant()))
                    })
            });
        let by_a_loop = uniform.terms().iter().any(|(product, factor)| match product[..] {
            [id] => match self.trace.atoms.get(id) {
                Atom::Counter { op: Operator::Add | Operator::Sub, by, .. } => {
                    by.constant().is_some_and(|by| is_near(by.checked_mul(*factor)))
                }
                atom => {
                    atom.operands().iter().any(|operand| {
                        self.trace
                            .atoms
                            .mentions(operand, &|atom| matches!(atom, Atom::Counter { .. }))
                    }) && is_near(Some(*factor))
                }
            },
            _ => false,
        });
        by_another_access || by_a_loop || self.trace.regions[element.region].lent
    }
}

fn split(trace: &Trace, element: &Element) -> (Value, Value) {
    let part =
        |uniform| element.offset.filter(|product| trace.atoms.is_uniform(product) == uniform);
    (part(false), part(true))
}
