//! What one function does, in order, and under which conditions.

use std::ops::Range;

use crate::facts::{LaunchBounds, MemoryOperation, Mode, SharedArray, Space, SyncScope};
use crate::files::Position;
use crate::launches::{Launch, SkipReason};
use crate::opt_in::OptIn;
use crate::symbols::Defined;
use crate::template::Argument;
use crate::value::{Atoms, Value};

/// Code under more conditions than this is not judged.
const MAX_GUARDS: usize = 64;

#[derive(Default)]
pub struct Trace {
    pub atoms: Atoms,
    /// The function itself, then each call that was followed.
    pub frames: Vec<CallFrame>,
    /// Whether `threadIdx.y` or `.z` is used.
    pub uses_rows: bool,
    pub regions: Vec<Region>,
    pub guards: Vec<Guard>,
    pub events: Vec<Event>,
    pub loops: Vec<Loop>,
    /// The loops and branches of the function's own text.
    pub own_loops: usize,
    pub branches: usize,
    pub calls: Vec<String>,
    pub launch_bounds: Option<LaunchBounds>,
    pub shared_arrays: Vec<SharedArray>,
    pub launches: Vec<Launched>,
    /// Each with the frame that it stands in.
    pub opt_ins: Vec<(usize, OptIn)>,
    /// The kernels that are named with their template arguments, in a launch or elsewhere.
    pub named_kernels: Vec<(String, Vec<Argument>)>,
    /// Each call of a function that leads to a launch, with why it may not be made on every GPU.
    pub launcher_calls: Vec<(String, Option<SkipReason>)>,
    /// The calls of functions that launch which could not be followed, by the callee's name.
    pub not_followed: Vec<String>,
    /// And those that are of a method, or of a function in another file.
    pub out_of_sight: Vec<String>,
    /// The macros that launch and were expanded.
    pub expanded: Vec<String>,
    pub memory_operations: Vec<MemoryOperation>,
    /// Part of the body was passed over.
    pub partial: bool,
}

/// One function, as one call runs it.
pub struct CallFrame {
    pub path: String,
    /// The offset of its name.
    pub at: usize,
    /// Qualified.
    pub function: String,
    pub arguments: Vec<Argument>,
    pub called_at: Option<Spot>,
}

impl CallFrame {
    pub fn new(defined: Defined, called_at: Option<Spot>) -> Self {
        let (path, at) = defined.id();
        Self { path: path.into(), at, function: defined.name(), arguments: Vec::new(), called_at }
    }
}

/// A position in the function of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spot {
    pub frame: usize,
    pub position: Position,
}

/// A launch with one instance.
pub struct Launched {
    /// Where the kernel is named.
    pub spot: Spot,
    pub launch: Launch,
}

/// A shared array, or the global memory behind a kernel's pointer.
pub struct Region {
    pub name: String,
    pub space: Space,
    /// A pointer into it is passed to a call, which may access any of it.
    pub lent: bool,
    /// A pointer into it is stored or freed, or goes where it is not followed.
    pub escapes: bool,
    /// Its place among the kernel's parameters.
    pub parameter: Option<usize>,
}

pub struct Loop {
    pub spot: Spot,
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

#[derive(Clone)]
pub struct Guard {
    pub outer: Option<usize>,
    pub condition: Value,
    /// It, or a guard around it, never holds.
    pub is_dead: bool,
    pub reason: Reason,
    /// The condition as written, and where.
    pub text: String,
    pub spot: Spot,
    /// The branch that it guards ends in a `return`, a `break` or a `continue`.
    pub ends_in_jump: bool,
    /// The host asks which GPU it has.
    pub asks_the_gpu: bool,
}

pub struct Event {
    pub spot: Spot,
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
    /// A shuffle or a vote, which the threads of a warp make together.
    Exchange,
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
        self.atoms.axes.iter().all(Option::is_some)
    }

    /// The spot, then each call that leads to it.
    pub fn callers(&self, spot: Spot) -> impl Iterator<Item = Spot> {
        std::iter::successors(Some(spot), |spot| self.frames[spot.frame].called_at)
    }

    /// Both spots, or the calls that lead to them, in the innermost function that holds the two.
    pub fn in_one_frame(&self, first: Spot, second: Spot) -> (Spot, Spot) {
        let mut pairs = self.callers(first).filter_map(|first| {
            Some((first, self.callers(second).find(|second| second.frame == first.frame)?))
        });
        pairs.next().unwrap_or((first, second))
    }

    /// The guards from `innermost` outwards; `None` if there are too many.
    pub fn guards_from(&self, innermost: Option<usize>) -> Option<Vec<&Guard>> {
        let chain = std::iter::successors(innermost, |&id| self.guards[id].outer);
        let guards: Vec<&Guard> = chain.take(MAX_GUARDS + 1).map(|id| &self.guards[id]).collect();
        (guards.len() <= MAX_GUARDS).then_some(guards)
    }

    /// The guards of an event that can happen.
    pub fn live_guards(&self, innermost: Option<usize>) -> Option<Vec<&Guard>> {
        self.guards_from(innermost).filter(|_| !self.is_dead(innermost))
    }

    /// Whether the code under this guard can never run.
    pub fn is_dead(&self, innermost: Option<usize>) -> bool {
        innermost.is_some_and(|id| self.guards[id].is_dead)
    }

    /// Each access, with its place among the events.
    pub fn accesses(&self) -> impl Iterator<Item = (usize, &Event, &Element, Mode)> {
        self.events.iter().enumerate().filter_map(|(index, event)| match &event.action {
            Action::Access(element, mode) => Some((index, event, element, *mode)),
            _ => None,
        })
    }
}
