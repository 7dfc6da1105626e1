//! A shared access whose constant stride sends several threads of a warp to one bank.

use std::collections::{BTreeMap, BTreeSet};

use super::uncoalesced_access::Neighbours;
use super::{Spotted, WarpAccess};
use crate::facts::Space;
use crate::threads::WARP;
use crate::trace::Trace;

const BANKS: i64 = 32;
const BANK_BYTES: i64 = 4;
/// The most that one thread moves with one instruction.
const WIDEST_ACCESS: i64 = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BankConflict {
    pub array: String,
    /// In elements.
    pub stride: i64,
    /// How many turns the access takes in place of one.
    pub degree: usize,
    /// The size of an element is not known, and the degree is that for a `float`.
    pub assumes_size: bool,
    pub padding: Padding,
}

/// What removes the conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// Lengthen the array's last dimension.
    Row { from: i64, to: i64 },
    /// Leave this many elements unused after each stride.
    Gap(i64),
}

pub(super) fn find(
    trace: &Trace,
    accesses: &[WarpAccess],
    neighbours: &Neighbours,
) -> Spotted<BankConflict> {
    let mut found = Vec::new();
    for access in accesses {
        if let Some(conflict) = conflict(trace, access, neighbours) {
            found.push((access.event.spot, conflict));
        }
    }
    found
}

fn conflict(trace: &Trace, access: &WarpAccess, neighbours: &Neighbours) -> Option<BankConflict> {
    let element = access.element;
    let region = &trace.regions[element.region];
    if region.space != Space::Shared {
        return None;
    }
    let (footprint, stride) = access.strided()?;
    // A stride that is a multiple of the number of banks collides whatever the size of an element.
    let bytes = element.bytes.or((stride % BANKS == 0).then_some(BANK_BYTES))?;
    // The compiler can join a thread's neighbouring accesses into one wide access, which has no conflict.
    let joined = stride * bytes <= WIDEST_ACCESS && neighbours.are_accessed(element, stride);
    if joined
        || bytes > WIDEST_ACCESS
        || bytes.count_ones() != 1
        || degree(&footprint.row, bytes) == 1
    {
        return None;
    }
    let row = match &element.extents[..] {
        [_, .., Some(last)] => last.constant(),
        _ => None,
    };
    Some(BankConflict {
        array: region.name.clone(),
        stride,
        degree: degree(&footprint.warp, bytes),
        assumes_size: element.bytes.is_none(),
        padding: padding(row, stride, footprint.row.len(), bytes)?,
    })
}

/// The least that parts the lanes: a longer `row` if they step by rows, or else a gap.
fn padding(row: Option<i64>, stride: i64, lanes: usize, bytes: i64) -> Option<Padding> {
    if let Some(from @ 1..) = row
        && stride % from == 0
    {
        for to in from + 1..from + BANKS {
            if is_conflict_free(stride / from * to, lanes, bytes) {
                return Some(Padding::Row { from, to });
            }
        }
    }
    (1..BANKS).find(|gap| is_conflict_free(stride + gap, lanes, bytes)).map(Padding::Gap)
}

fn is_conflict_free(stride: i64, lanes: usize, bytes: i64) -> bool {
    let mut places = Vec::new();
    for (lane, step) in (0..).zip(0..lanes as i64) {
        places.push((lane, step * stride));
    }
    degree(&places, bytes) == 1
}

/// The most different words that one bank must serve at once.
fn degree(lanes: &[(i64, i64)], bytes: i64) -> usize {
    // Wider elements are served half or a quarter of a warp at a time.
    let together = WARP * BANK_BYTES / bytes.max(BANK_BYTES);
    let lowest = lanes.iter().map(|&(_, offset)| offset).min().unwrap_or(0);
    let mut words: BTreeMap<(i64, i64), BTreeSet<i64>> = BTreeMap::new();
    for &(lane, offset) in lanes {
        let word = (offset - lowest) * bytes / BANK_BYTES;
        words.entry((lane / together, word % BANKS)).or_default().insert(word);
    }
    words.values().map(BTreeSet::len).max().unwrap_or(1)
}
