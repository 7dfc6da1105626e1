//! Follows one function from top to bottom, keeping each local as an expression in the thread index.
//!
//! After `int i = 2 * threadIdx.x; if (i < n) s[i + 1] = 0;` the trace has one event: a write to `s` at
//! `2 * threadIdx.x + 1`, under the guard `2 * threadIdx.x < n`. Both sides of a branch are walked, and a
//! loop once. A call of a visible function is followed too, in a frame of its own that binds its
//! template parameters. What is not understood becomes an unknown value, never a guess.

mod call;
mod convert;
mod declaration;
mod expression;
mod flow;
mod follow;
mod launch;
mod locals;
mod loops;
mod macros;
mod memory;
mod names;
mod runtime;
mod switch;
mod templates;
mod waits;

use std::collections::{HashMap, HashSet};

use self::locals::{Locals, Operand};
use self::switch::Switch;
use self::templates::ClassInstance;
use super::budget::Budget;
use super::facts::{Folded, LaunchBounds};
use super::files::Position;
use super::program::Program;
use super::symbols::{Defined, Symbols};
use super::syntax::{Snippet, Syntax};
use super::template::Argument;
use super::trace::{self, Action, Event, Spot, Trace};
use super::value::{Atoms, Value};

/// Syntax nested deeper than this, through all calls that are followed, is passed over.
const MAX_DEPTH: usize = 100;
/// How many macros and constants one function may expand, beyond one for each byte of its body.
const SPARE_EXPANSIONS: usize = 256;

/// Where a function's code runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Kernel,
    Device,
    /// `__host__ __device__`.
    Both,
    Host,
}

/// A function and all that is known around it.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub defined: Defined<'a>,
    pub symbols: &'a Symbols<'a>,
    pub program: &'a Program<'a>,
    pub side: Side,
    /// False where the walks of its callers have gone the same ways, and knew more.
    pub follows_launchers: bool,
}

/// What a launch says of the kernel that it starts.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaunchValues {
    pub arguments: Vec<Argument>,
    /// The block's size along each axis.
    pub axes: [Option<i64>; 3],
}

/// The function whose text is being walked, or the scope of a definition that is being read.
struct WalkFrame<'a> {
    /// Among the frames of the trace.
    id: usize,
    defined: Defined<'a>,
    /// The scopes in which names are looked up, outermost first.
    path: Vec<&'a str>,
    class: Option<ClassInstance<'a>>,
    /// Tells apart the instantiations whose arguments have no known value, such as functions.
    spelt_arguments: String,
    /// Names from outside the function that were already looked up.
    names: HashMap<String, Operand>,
    /// The function's own aliases of namespaces.
    namespaces: HashMap<String, String>,
    /// The variables that are changed anywhere in the body.
    ever_changed: HashMap<String, usize>,
    /// Where the macro that is being expanded is used.
    macro_site: Option<Position>,
    switch: Option<Switch>,
    /// The guard of the call.
    entry: Option<usize>,
    /// What each `return` gave, and under which condition.
    returns: Vec<(Value, Operand)>,
}

impl<'a> WalkFrame<'a> {
    fn new(
        id: usize,
        defined: Defined<'a>,
        path: Vec<&'a str>,
        class: Option<ClassInstance<'a>>,
    ) -> Self {
        Self {
            id,
            defined,
            path,
            class,
            spelt_arguments: String::new(),
            names: HashMap::new(),
            namespaces: HashMap::new(),
            ever_changed: HashMap::new(),
            macro_site: None,
            switch: None,
            entry: None,
            returns: Vec::new(),
        }
    }
}
struct Walker<'a> {
    symbols: &'a Symbols<'a>,
    program: &'a Program<'a>,
    side: Side,
    follows_launchers: bool,
    /// The function was given template arguments.
    is_instance: bool,
    frame: WalkFrame<'a>,
    trace: Trace,
    locals: Locals,
    /// Variables in shared or global memory, which all frames share.
    memory: HashMap<String, Operand>,
    /// The calls of launchers that were followed, so that a repeat is not.
    followed: HashSet<String>,
    guard: Option<usize>,
    in_loop: Option<usize>,
    on_device: bool,
    /// Set while an expression is evaluated only for its value.
    muted: bool,
    depth: usize,
    expansions_left: usize,
    budget: Budget,
}

pub fn walk(
    context: Context,
    body: Option<&Snippet>,
    given: &LaunchValues,
    budget: &mut Budget,
) -> Trace {
    /// Leaves some of a file's budget to its other functions.
    const MOST_FOR_A_DEVICE_FUNCTION: usize = 16 << 10;
    const MOST_FOR_A_KERNEL: usize = 128 << 10;
    const MOST_FOR_A_LAUNCHER: usize = 8 << 20;
    let Context { defined, symbols, program, side, follows_launchers } = context;
    let granted = budget.0.min(match side {
        Side::Host => MOST_FOR_A_LAUNCHER,
        Side::Kernel => MOST_FOR_A_KERNEL,
        Side::Device | Side::Both => MOST_FOR_A_DEVICE_FUNCTION,
    });
    let mut walker = Walker {
        symbols,
        program,
        side,
        follows_launchers,
        is_instance: !given.arguments.is_empty(),
        frame: WalkFrame::new(0, defined, defined.function.path(), None),
        trace: Trace {
            atoms: Atoms::new(given.axes),
            frames: vec![trace::CallFrame::new(defined, None)],
            partial: body.is_none_or(Snippet::has_error),
            ..Trace::default()
        },
        locals: Locals::default(),
        memory: HashMap::new(),
        followed: HashSet::new(),
        guard: None,
        in_loop: None,
        on_device: side != Side::Host,
        muted: false,
        depth: 0,
        expansions_left: SPARE_EXPANSIONS + defined.function.body.len(),
        budget: Budget(granted),
    };
    walker.declare_parameters(&given.arguments);
    walker.trace.launch_bounds = walker.launch_bounds();
    if let Some(body) = body.map(Snippet::body) {
        if body.offset().is_none() {
            walker.frame.macro_site = Some(defined.file.position(defined.function.signature.at));
        }
        walker.body(body);
    }
    budget.0 -= granted - walker.budget.0;
    walker.trace
}

impl Walker<'_> {
    fn body(&mut self, body: Syntax) {
        self.frame.entry = self.guard;
        // Only a label, or a lambda that captures by reference, can see a variable at a later time.
        if ["goto", "[&", ", &", ",&"].iter().any(|mark| body.text().contains(mark)) {
            self.frame.ever_changed = self.changed_in(&[body]);
        }
        self.statement(body);
    }

    fn launch_bounds(&mut self) -> Option<LaunchBounds> {
        let signature = &self.frame.defined.function.signature;
        let mut bounds = signature.launch_bounds.iter().map(|text| {
            let value = self.constant(text).filter(|_| !signature.doubtful_bounds);
            Folded { text: text.clone(), value }
        });
        Some(LaunchBounds { max_threads: bounds.next()?, min_blocks: bounds.next() })
    }

    /// Where a node stands, or the macro that it comes from, if what it does is to be recorded.
    fn spot(&self, node: Syntax) -> Option<Spot> {
        let is_placed = node.offset().is_some() || self.frame.macro_site.is_some();
        (is_placed && !self.muted).then(|| self.spot_or_start(node))
    }

    fn spot_or_start(&self, node: Syntax) -> Spot {
        self.spot_at(node.offset())
    }

    fn spot_at(&self, offset: Option<usize>) -> Spot {
        let Defined { file, function, .. } = self.frame.defined;
        let position = match (offset, self.frame.macro_site) {
            (None, Some(site)) => site,
            _ => file.position(offset.unwrap_or(function.signature.at)),
        };
        Spot { frame: self.frame.id, position }
    }

    /// Whether a node is written in the function that the walk is about.
    fn is_own(&self, node: Syntax) -> bool {
        self.frame.id == 0 && !self.muted && node.offset().is_some()
    }

    fn record(&mut self, node: Syntax, action: Action) {
        if let Some(spot) = self.spot(node) {
            self.trace.events.push(Event {
                spot,
                guard: self.guard,
                in_loop: self.in_loop,
                action,
            });
        }
    }

    /// Runs `step` one level down, or passes over the node if that is too deep.
    fn descend<T: Default>(&mut self, node: Syntax, step: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth == MAX_DEPTH {
            self.trace.partial |= self.frame.id == 0 && node.offset().is_some();
            self.pass_over(node);
        }
        self.deeper(step)
    }

    fn deeper<T: Default>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth == MAX_DEPTH {
            return T::default();
        }
        self.depth += 1;
        let result = step(self);
        self.depth -= 1;
        result
    }

    /// Charges the reading of a definition; false once too many were read.
    fn may_expand(&mut self, text: &str) -> bool {
        let has_some = self.expansions_left > 0;
        self.expansions_left = self.expansions_left.saturating_sub(1 + text.len() / 16);
        has_some
    }

    /// Code that is not understood may wait, and may change whatever it names.
    fn pass_over(&mut self, node: Syntax) {
        self.record(node, Action::Unseen);
        self.forget_names_in(node);
    }

    fn forget_names_in(&mut self, node: Syntax) {
        for name in node.descendants().filter(|name| name.kind().ends_with("identifier")) {
            self.locals.forget(name.text());
        }
    }

    fn quietly<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        let was_muted = std::mem::replace(&mut self.muted, true);
        let result = step(self);
        self.muted = was_muted;
        result
    }
}
