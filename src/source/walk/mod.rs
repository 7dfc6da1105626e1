//! Follows one function from top to bottom, keeping each local as an expression in the thread index.

mod call;
mod declaration;
mod expression;
mod flow;
mod locals;
mod loops;
mod memory;
mod runtime;

use std::collections::HashMap;

use self::locals::{Locals, Operand};
use super::facts::{Folded, LaunchBounds};
use super::files::{Position, SourceFile};
use super::outline::{Function, Outline};
use super::symbols::Symbols;
use super::syntax::{Snippet, Syntax};
use super::trace::{Action, Event, Trace};
use super::value::Value;

/// Syntax nested deeper than this is passed over.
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
    pub file: &'a SourceFile,
    pub outline: &'a Outline,
    pub symbols: &'a Symbols<'a>,
    pub function: &'a Function,
    pub name: &'a str,
    pub side: Side,
}

struct Walker<'a> {
    context: Context<'a>,
    trace: Trace,
    locals: Locals,
    /// Constants and variables from outside the function that were already looked up.
    globals: HashMap<String, Operand>,
    /// The variables that are changed anywhere in the body.
    ever_changed: HashMap<String, usize>,
    guard: Option<usize>,
    in_loop: Option<usize>,
    on_device: bool,
    /// Set while an expression is evaluated only for its value.
    muted: bool,
    depth: usize,
    expansions_left: usize,
}

pub fn walk(context: Context, body: Option<&Snippet>, axes: [Option<i64>; 3]) -> Trace {
    let mut walker = Walker {
        context,
        trace: Trace { axes, partial: body.is_none_or(Snippet::has_error), ..Trace::default() },
        locals: Locals::default(),
        globals: HashMap::new(),
        ever_changed: HashMap::new(),
        guard: None,
        in_loop: None,
        on_device: context.side != Side::Host,
        muted: false,
        depth: 0,
        expansions_left: SPARE_EXPANSIONS + context.function.body.len(),
    };
    walker.declare_parameters();
    walker.trace.launch_bounds = walker.launch_bounds();
    if let Some(body) = body.map(Snippet::body) {
        walker.ever_changed = walker.changed_in(&[body]);
        walker.statement(body);
    }
    walker.trace
}

impl Walker<'_> {
    fn launch_bounds(&mut self) -> Option<LaunchBounds> {
        let signature = &self.context.function.signature;
        let mut bounds = signature.launch_bounds.iter().map(|text| {
            let snippet = Snippet::expression(text).filter(|_| !signature.doubtful_bounds);
            let value = snippet.as_ref().and_then(Snippet::value).map(|node| self.number(node));
            Folded { text: text.clone(), value: value.as_ref().and_then(Value::constant) }
        });
        Some(LaunchBounds { max_threads: bounds.next()?, min_blocks: bounds.next() })
    }

    /// Where a node stands, if what it does is to be recorded.
    fn position(&self, node: Syntax) -> Option<Position> {
        node.offset().filter(|_| !self.muted).map(|offset| self.context.file.position(offset))
    }

    fn position_or_start(&self, node: Syntax) -> Position {
        self.context.file.position(node.offset().unwrap_or(self.context.function.signature.at))
    }

    fn record(&mut self, node: Syntax, action: Action) {
        let action = match (node.offset(), action) {
            _ if self.muted => return,
            (Some(_), action) => action,
            (None, Action::Wait { .. } | Action::Unseen) => Action::Unseen,
            (None, _) => return,
        };
        self.trace.events.push(Event {
            position: self.position_or_start(node),
            guard: self.guard,
            in_loop: self.in_loop,
            action,
        });
    }

    /// Runs `step` one level down, or passes over the node if that is too deep.
    fn descend<T: Default>(&mut self, node: Syntax, step: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth == MAX_DEPTH {
            self.trace.partial = true;
            self.pass_over(node);
            return T::default();
        }
        self.depth += 1;
        let result = step(self);
        self.depth -= 1;
        result
    }

    /// Code that is not understood may wait, and may change whatever it names.
    fn pass_over(&mut self, node: Syntax) {
        self.record(node, Action::Unseen);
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
