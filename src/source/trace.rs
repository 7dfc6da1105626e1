//! What one function does, in order, and under which conditions.

use std::ops::Range;

use super::facts::{Launch, LaunchBounds, MemoryOperation, Mode, SharedArray, Space, SyncScope};
use super::files::Position;
use super::value::{Atoms, Value};

/// Code under more conditions than this is not judged.
const MAX_GUARDS: usize = 64;

#[derive(Default)]
pub struct Trace {
    pub atoms: Atoms,
    /// The block's size along each axis on which all launches agree.
    pub axes: [Option<i64>; 3],
    /// Whether `threadIdx.y` or `.z` is used.
    pub uses_rows: bool,
    pub regions: Vec<Region>,
    pub guards: Vec<Guard>,
    pub events: Vec<Event>,
    pub loops: Vec<Loop>,
    pub branches: usize,
    pub calls: Vec<String>,
    pub launch_bounds: Option<LaunchBounds>,
    pub shared_arrays: Vec<SharedArray>,
    pub launches: Vec<Launch>,
    pub memory_operations: Vec<MemoryOperation>,
    /// Part of the body was passed over.
    pub partial: bool,
}

/// A shared array, or the global memory behind a kernel's pointer.
pub struct Region {
    pub name: String,
    pub space: Space,
    /// A pointer into it is passed to a call, which may access any of it.
    pub lent: bool,
}

pub struct Loop {
    pub outer: Option<usize>,
    pub events: Range<usize>,
}

/// Why a condition holds for the code that it guards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Branch,
    /// An `#if` chose it.
    Compiled,
    Loop(usize),
    /// The other threads took a `break` or a `continue`.
    Skipped,
    /// The other threads returned.
    Returned,
    /// The code is in a lambda or in a macro's argument, and may run under anything.
    Deferred,
}

pub struct Guard {
    pub outer: Option<usize>,
    pub condition: Value,
    pub reason: Reason,
    /// The condition as written, and where.
    pub text: String,
    pub position: Position,
}

pub struct Event {
    pub position: Position,
    pub guard: Option<usize>,
    pub in_loop: Option<usize>,
    pub action: Action,
}

pub enum Action {
    Access(Element, Mode),
    Wait {
        call: String,
        scope: SyncScope,
    },
    /// An allocation on the device's heap.
    Allocate(&'static str),
    /// Code that cannot be seen, and may hold a barrier.
    Unseen,
}

/// An element of a region, or a pointer to one.
#[derive(Clone, Debug, PartialEq)]
pub struct Element {
    pub region: usize,
    pub bytes: Option<i64>,
    /// The length of each dimension; unknown for a plain pointer.
    pub extents: Vec<Option<Value>>,
    /// The subscripts so far.
    pub indices: Vec<Value>,
    /// The subscripts as one offset, in elements.
    pub offset: Value,
    pub member: Option<String>,
    pub volatile: bool,
}

impl Trace {
    pub fn knows_shape(&self) -> bool {
        self.axes.iter().all(Option::is_some)
    }

    /// The guards from `innermost` outwards; `None` if there are too many.
    pub fn guards_from(&self, innermost: Option<usize>) -> Option<Vec<&Guard>> {
        let chain = std::iter::successors(innermost, |&id| self.guards[id].outer);
        let guards: Vec<&Guard> = chain.take(MAX_GUARDS + 1).map(|id| &self.guards[id]).collect();
        (guards.len() <= MAX_GUARDS).then_some(guards)
    }

    /// The guards of an event that can happen.
    pub fn live_guards(&self, innermost: Option<usize>) -> Option<Vec<&Guard>> {
        self.guards_from(innermost)
            .filter(|guards| guards.iter().all(|guard| guard.condition.constant() != Some(0)))
    }

    /// Each access, with its place among the events.
    pub fn accesses(&self) -> impl Iterator<Item = (usize, &Event, &Element, Mode)> {
        self.events.iter().enumerate().filter_map(|(index, event)| match &event.action {
            Action::Access(element, mode) => Some((index, event, element, *mode)),
            _ => None,
        })
    }
}
