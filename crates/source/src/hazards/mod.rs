//! Hazards that the text of a function shows. Each analysis is silent on what it cannot follow.

mod addresses;
mod bank_conflict;
mod device_heap;
mod divergent_barrier;
mod leaked_allocation;
mod missing_barrier;
mod race;
mod uncoalesced_access;

use std::collections::HashSet;

pub use self::bank_conflict::{BankConflict, Padding};
pub use self::device_heap::DeviceHeap;
pub use self::divergent_barrier::DivergentBarrier;
pub use self::leaked_allocation::LeakedAllocation;
pub(super) use self::leaked_allocation::{Keepers, kept_parameters};
pub use self::missing_barrier::MissingBarrier;
pub use self::uncoalesced_access::UncoalescedAccess;
use super::facts::{Mode, Pattern};
use super::files::{Position, SourceFile};
use super::syntax::Snippet;
use super::threads::Footprint;
use super::tokens::{TokenKind, tokenize};
use super::trace::{Element, Event, Spot, Trace};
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

    /// The array, pointer or call, which with the function tells it from others of its kind.
    pub fn subject(&self) -> &str {
        match self {
            Self::DivergentBarrier(found) => &found.barrier,
            Self::MissingBarrier(found) => &found.array,
            Self::BankConflict(found) => &found.array,
            Self::UncoalescedAccess(found) => &found.array,
            Self::DeviceHeap(found) => found.allocator,
            Self::LeakedAllocation(found) => &found.pointer,
        }
    }
}

type Spotted<T> = Vec<(Spot, T)>;

/// An access, and where a warp's threads make it.
pub(super) struct WarpAccess<'t> {
    pub event: &'t Event,
    pub element: &'t Element,
    pub mode: Mode,
    pub footprint: Option<Footprint>,
}

impl<'t> WarpAccess<'t> {
    pub fn all(trace: &'t Trace) -> Vec<Self> {
        let mut all = Vec::new();
        for (_, event, element, mode) in trace.accesses() {
            all.push(Self {
                event,
                element,
                mode,
                footprint: Footprint::of(trace, event, element),
            });
        }
        all
    }

    /// The footprint and stride of an access that is certain to be strided.
    fn strided(&self) -> Option<(&Footprint, i64)> {
        let footprint = self
            .footprint
            .as_ref()
            .filter(|footprint| footprint.certain && footprint.row.len() >= 4)?;
        match (footprint.pattern(), &self.element.member) {
            (Pattern::Strided { stride }, None) => Some((footprint, stride.abs())),
            _ => None,
        }
    }
}

/// Each with the path of its file.
pub(super) fn find(
    context: Context,
    body: Option<&Snippet>,
    trace: &Trace,
    accesses: &[WarpAccess],
) -> Vec<(String, Hazard)> {
    fn wrap<T>(found: Spotted<T>, kind: fn(T) -> HazardKind) -> Spotted<HazardKind> {
        found.into_iter().map(|(spot, details)| (spot, kind(details))).collect()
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
    let mut hazards = Vec::new();
    for (Spot { frame, position }, kind) in found.into_iter().flatten() {
        let frame = &trace.frames[frame];
        hazards.push((
            frame.path.clone(),
            Hazard { position, function: frame.function.clone(), kind },
        ));
    }
    hazards
}
/// Sorts a file's hazards, and drops repeats on one line, leaks that a kernel rules out, and those that a comment allows.
pub(super) fn settle(file: &SourceFile, hazards: &mut Vec<Hazard>, keepers: &Keepers) {
    hazards.retain(|hazard| match &hazard.kind {
        HazardKind::LeakedAllocation(leak) => !leak.is_kept(keepers),
        _ => true,
    });
    hazards
        .sort_by_key(|hazard| (hazard.position.line, hazard.kind.name(), hazard.position.column));
    let mut seen = HashSet::new();
    hazards.retain(|Hazard { position, kind, .. }| {
        seen.insert((position.line, kind.name(), kind.subject().to_owned()))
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
        if token.kind != TokenKind::Comment {
            code_end = Some(token.end());
            continue;
        }
        let Some(names) = allowed_names(token.text) else { continue };
        let line = file.position(token.at).line;
        let is_alone = code_end.is_none_or(|end| file.position(end).line < line);
        for name in names.split(',') {
            allowed.insert((line, name.trim()));
            if is_alone {
                allowed.insert((file.position(token.end()).line + 1, name.trim()));
            }
        }
    }
    allowed
}

fn allowed_names(comment: &str) -> Option<&str> {
    let (_, call) = comment.split_once("cudagate:")?;
    let (names, _) = call.trim_start().strip_prefix("allow(")?.split_once(')')?;
    Some(names)
}
