//! Hazards that the text of a function shows. Each analysis is silent on what it cannot follow.

mod bank_conflict;
mod device_heap;
mod divergent_barrier;
mod leaked_allocation;
mod missing_barrier;
mod uncoalesced_access;

use std::collections::HashSet;

pub use self::bank_conflict::{BankConflict, Padding};
pub use self::device_heap::DeviceHeap;
pub use self::divergent_barrier::DivergentBarrier;
pub use self::leaked_allocation::LeakedAllocation;
pub use self::missing_barrier::MissingBarrier;
pub use self::uncoalesced_access::UncoalescedAccess;
use super::facts::{Mode, Pattern};
use super::files::{Position, SourceFile};
use super::syntax::Snippet;
use super::threads::Footprint;
use super::tokens::{Kind, tokenize};
use super::trace::{Element, Event, Trace};
use super::walk::Context;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hazard {
    pub position: Position,
    /// The qualified name of the function it lies in.
    pub function: String,
    pub kind: HazardKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HazardKind {
    DivergentBarrier(DivergentBarrier),
    MissingBarrier(MissingBarrier),
    BankConflict(BankConflict),
    UncoalescedAccess(UncoalescedAccess),
    DeviceHeap(DeviceHeap),
    LeakedAllocation(LeakedAllocation),
}

impl HazardKind {
    /// The name that an `allow` comment gives it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::DivergentBarrier(_) => "divergent-barrier",
            Self::MissingBarrier(_) => "missing-barrier",
            Self::BankConflict(_) => "bank-conflict",
            Self::UncoalescedAccess(_) => "uncoalesced-access",
            Self::DeviceHeap(_) => "device-heap",
            Self::LeakedAllocation(_) => "leaked-allocation",
        }
    }
}

type Found<T> = Vec<(Position, T)>;

/// An access, and where a warp's threads make it.
pub(super) struct WarpAccess<'t> {
    pub event: &'t Event,
    pub element: &'t Element,
    pub mode: Mode,
    pub footprint: Option<Footprint>,
}

impl WarpAccess<'_> {
    /// The footprint, stride and element size of an access that is certain to be strided.
    fn strided(&self) -> Option<(&Footprint, i64, i64)> {
        let footprint = self
            .footprint
            .as_ref()
            .filter(|footprint| footprint.certain && footprint.row.len() >= 4)?;
        match (footprint.pattern(), &self.element.member) {
            (Pattern::Strided { stride }, None) => {
                Some((footprint, stride.abs(), self.element.bytes?))
            }
            _ => None,
        }
    }
}

pub(super) fn find(
    context: Context,
    body: Option<&Snippet>,
    trace: &Trace,
    accesses: &[WarpAccess],
) -> Vec<Hazard> {
    fn wrap<T>(found: Found<T>, kind: fn(T) -> HazardKind) -> Found<HazardKind> {
        found.into_iter().map(|(position, details)| (position, kind(details))).collect()
    }
    let neighbours = uncoalesced_access::Neighbours::new(trace);
    let found = [
        wrap(divergent_barrier::find(trace), HazardKind::DivergentBarrier),
        wrap(missing_barrier::find(trace), HazardKind::MissingBarrier),
        wrap(bank_conflict::find(trace, accesses, &neighbours), HazardKind::BankConflict),
        wrap(uncoalesced_access::find(trace, accesses, &neighbours), HazardKind::UncoalescedAccess),
        wrap(device_heap::find(trace), HazardKind::DeviceHeap),
        wrap(leaked_allocation::find(context, body, trace), HazardKind::LeakedAllocation),
    ];
    let hazard = |(position, kind)| Hazard { position, function: context.name.into(), kind };
    found.into_iter().flatten().map(hazard).collect()
}

/// Sorts a file's hazards, and drops repeats on one line and those that a comment allows.
pub(super) fn settle(file: &SourceFile, hazards: &mut Vec<Hazard>) {
    hazards
        .sort_by_key(|hazard| (hazard.position.line, hazard.kind.name(), hazard.position.column));
    hazards.dedup_by(|next, first| {
        (next.position.line, &next.kind) == (first.position.line, &first.kind)
    });
    if !hazards.is_empty() {
        let allowed = allowed(file);
        hazards.retain(|hazard| !allowed.contains(&(hazard.position.line, hazard.kind.name())));
    }
}

/// The lines and names of `// cudagate: allow(name, …)`. A comment on a line of its own speaks for the next one.
fn allowed(file: &SourceFile) -> HashSet<(usize, &str)> {
    let mut allowed = HashSet::new();
    let mut code_end = None;
    for token in tokenize(&file.text) {
        if token.kind != Kind::Comment {
            code_end = Some(token.end());
            continue;
        }
        let call = token
            .text
            .split_once("cudagate:")
            .and_then(|(_, rest)| rest.trim_start().strip_prefix("allow("));
        let Some((names, _)) = call.and_then(|call| call.split_once(')')) else {
            continue;
        };
        let line = file.position(token.at).line;
        let alone = code_end.is_none_or(|end| file.position(end).line < line);
        let lines = [Some(line), alone.then(|| file.position(token.end()).line + 1)];
        allowed.extend(
            names
                .split(',')
                .flat_map(|name| lines.into_iter().flatten().map(move |line| (line, name.trim()))),
        );
    }
    allowed
}
