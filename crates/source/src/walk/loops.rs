//! Loops are walked once, with each variable that they change standing for all its rounds.
//!
//! In `for (i = tid; i < n; i += 32) sum += a[i];` the variable `i` takes one equal step every round,
//! so it is a counter with a value in any round. `sum` drifts: it is known only in the first.

use std::collections::HashMap;

use super::Walker;
use super::expression::operator;
use super::launch::reads_configuration;
use super::locals::{Operand, Variable};
use crate::op::Operator;
use crate::syntax::Syntax;
use crate::tokens::words;
use crate::trace::{Loop, Reason};
use crate::value::{Atom, Spread, Value};

impl Walker<'_> {
    pub(super) fn repeat(&mut self, node: Syntax) {
        self.statement_in(node, "initializer");
        let written = node.offset().and_then(|offset| self.frame.defined.file.text.get(offset..));
        let is_macro = node.kind() == "while_statement"
            && written.is_some_and(|text| !text.starts_with("while"));
        self.trace.own_loops += usize::from(self.is_own(node));
        if node.kind() == "do_statement"
            && matches!(node.field_text("condition").trim_matches(['(', ')', ' ']), "0" | "false")
        {
            return self.once(node);
        }
        if let Some(range) = node.field("right") {
            self.evaluate(range);
        }
        let variables = if is_macro {
            node.field("condition").and_then(Syntax::first)
        } else {
            node.field("declarator")
        };
        if let Some(name) = variables
            .and_then(|variables| variables.descendants().find(|name| name.kind() == "identifier"))
        {
            self.locals.declare(name.text(), Variable::default());
        }

        let id = self.trace.loops.len();
        let outer_guard = self.guard;
        let outer_loop = self.in_loop;
        let first_event = self.trace.events.len();
        self.trace.loops.push(Loop {
            spot: self.spot_or_start(node),
            outer: outer_loop,
            events: 0..0,
        });
        let parts: Vec<Syntax> =
            ["condition", "body", "update"].iter().filter_map(|part| node.field(part)).collect();
        let changed = self.changed_in(&parts);
        self.start_counters(node, id, &changed);

        self.in_loop = Some(id);

        match node.kind() {
            _ if is_macro && !written.is_some_and(is_named_as_loop) => {
                self.deferred(node, true, |walker| walker.statement_in(node, "body"))
            }
            kind if is_macro || kind == "for_range_loop" => {
                let goes_on = self.trace.atoms.unknown();
                self.assume(&goes_on, Reason::Loop(id), node);
                self.statement_in(node, "body");
            }
            "do_statement" => {
                self.statement_in(node, "body");
                self.condition(node);
            }
            _ => {
                let (condition, written) = self.condition(node);
                self.assume(&condition, Reason::Loop(id), written);
                let entry = self.guard;
                self.statement_in(node, "body");
                self.guard = entry;
                if let Some(update) = node.field("update") {
                    self.evaluate(update);
                }
            }
        }
        for name in changed.keys() {
            self.locals.forget(name);
        }
        self.trace.loops[id].events = first_event..self.trace.events.len();
        self.guard = outer_guard;
        self.in_loop = outer_loop;
    }

    /// `do { … } while (0)`, which is a plain block unless a `break` leaves it.
    fn once(&mut self, node: Syntax) {
        let Some(body) = node.field("body") else { return };
        let outer = self.guard;
        let mark = self.locals.mark();
        self.statement(body);
        if self.guards_since(outer).any(|guard| guard.reason == Reason::Skipped) {
            self.forget_changes_since(mark);
            self.guard = outer;
        }
    }

    /// Turns each variable that takes one equal step every round into a counter, and lets the others drift.
    fn start_counters(&mut self, node: Syntax, of_loop: usize, changed: &HashMap<String, usize>) {
        let mut counters = Vec::new();
        for expression in run_every_round(node) {
            if let Some(step) = Step::of(expression)
                && changed.get(step.variable) == Some(&1)
                && let Some(slot) = self.locals.find(step.variable)
            {
                counters.push(Counter { slot, start: self.locals.get(slot), step });
            }
        }
        let mut slots: Vec<usize> =
            changed.keys().filter_map(|name| self.locals.changeable(name)).collect();
        slots.sort_unstable();
        for slot in slots {
            self.let_drift(slot, of_loop);
        }
        // All are read before any counter is set, since one may step by another.
        let mut amounts: Vec<Value> = Vec::new();
        for counter in &counters {
            amounts.push(match counter.step.by {
                Some(by) => self.quietly(|walker| walker.number(by)),
                None => 1.into(),
            });
        }
        for (Counter { slot, start, step }, by) in counters.into_iter().zip(amounts) {
            if self.trace.atoms.spread(&by) != Spread::Uniform {
                continue;
            }
            let op = step.op;
            let operand = match start {
                _ if matches!(op, Operator::Add | Operator::Sub) => {
                    let travelled =
                        self.trace.atoms.atom(Atom::Counter { of_loop, first: 0.into(), op, by });
                    self.arithmetic(Operator::Add, start, Operand::Number(travelled))
                }
                Operand::Number(first) => {
                    Operand::Number(self.trace.atoms.atom(Atom::Counter { of_loop, first, op, by }))
                }
                _ => Operand::Unknown,
            };
            self.locals.set(slot, operand);
        }
    }

    fn let_drift(&mut self, slot: usize, of_loop: usize) {
        let number = self.trace.atoms.count();
        let operand = match self.locals.get(slot) {
            Operand::Number(first) => {
                Operand::Number(self.trace.atoms.atom(Atom::Drifting { of_loop, number, first }))
            }
            pointer @ Operand::Pointer(_) => {
                let travelled =
                    self.trace.atoms.atom(Atom::Drifting { of_loop, number, first: 0.into() });
                self.arithmetic(Operator::Add, pointer, Operand::Number(travelled))
            }
            _ => Operand::Unknown,
        };
        self.locals.set(slot, operand);
    }

    /// The `v` of what may be `stream >> v`.
    pub(super) fn extracted_into<'n>(&self, binary: Syntax<'n>) -> Option<Syntax<'n>> {
        let may_be_stream = !self.on_device
            && binary.field_text("operator") == ">>"
            && binary.field("left")?.kind() != "number_literal";
        binary.field("right").filter(|_| may_be_stream)
    }

    /// The variables that this code may change, each with the number of places that do.
    pub(super) fn changed_in(&self, code: &[Syntax]) -> HashMap<String, usize> {
        let mut changed: HashMap<String, usize> = HashMap::new();
        let mut only_read: Option<Syntax> = None;
        for node in code.iter().flat_map(|part| part.descendants()) {
            let targets = match node.kind() {
                "call_expression" if reads_configuration(node.callee().0) => {
                    only_read = node.arguments().first().copied();
                    continue;
                }
                _ if only_read.is_some_and(|configuration| configuration.is(node)) => continue,
                "assignment_expression" => node.fields("left"),
                "update_expression" => node.fields("argument"),
                "pointer_expression" => node.addressed().into_iter().collect(),
                "gnu_asm_output_operand" => node.fields("value"),
                "call_expression" if self.may_change_arguments(node) => node.arguments(),
                "binary_expression" => self.extracted_into(node).into_iter().collect(),
                "ERROR" => node.children(),
                _ => continue,
            };
            for name in targets.into_iter().filter_map(variable_of) {
                *changed.entry(name.into()).or_default() += 1;
            }
        }
        changed
    }
}

/// Whether this text starts with a macro such as `CUDA_KERNEL_LOOP`.
fn is_named_as_loop(text: &str) -> bool {
    let name = words(text).next().unwrap_or_default();
    name.split('_').any(|part| matches!(part, "LOOP" | "FOR" | "FOREACH"))
}

/// The `v` of `v` or `v.x`.
pub(super) fn variable_of(mut target: Syntax<'_>) -> Option<&str> {
    while target.kind() == "field_expression" && target.field_text("operator") == "." {
        target = target.field("argument")?;
    }
    (target.kind() == "identifier").then(|| target.text())
}

/// The parts of a loop's update, and the expressions that stand directly in its body.
fn run_every_round(node: Syntax<'_>) -> Vec<Syntax<'_>> {
    let mut expressions = Vec::new();
    let mut update = node.field("update");
    while let Some(rest) = update {
        if rest.kind() != "comma_expression" {
            expressions.push(rest);
            break;
        }
        expressions.push(rest.field("left").unwrap_or(rest));
        update = rest.field("right");
    }
    if let Some(body) = node.field("body")
        && body.kind() == "compound_statement"
    {
        for statement in body.children() {
            if statement.kind() == "expression_statement" {
                expressions.extend(statement.first());
            }
        }
    }
    expressions
}

struct Counter<'n> {
    slot: usize,
    start: Operand,
    step: Step<'n>,
}

/// `v++`, `v += by` or `v = v + by`, with any operator.
struct Step<'n> {
    variable: &'n str,
    op: Operator,
    /// `None` is one.
    by: Option<Syntax<'n>>,
}

impl<'n> Step<'n> {
    fn of(node: Syntax<'n>) -> Option<Self> {
        let sign = node.field_text("operator");
        if node.kind() == "update_expression" {
            let variable = node.field_text("argument");
            return Some(Self { variable, op: operator(sign.get(..1)?)?, by: None });
        }
        if node.kind() != "assignment_expression" {
            return None;
        }
        let variable = node.field_text("left");
        let right = node.field("right")?;
        if sign != "=" {
            return Some(Self {
                variable,
                op: operator(sign.strip_suffix('=')?)?,
                by: Some(right),
            });
        }
        if right.kind() != "binary_expression" || right.field_text("left") != variable {
            return None;
        }
        let by = Some(right.field("right")?);
        Some(Self { variable, op: operator(right.field_text("operator"))?, by })
    }
}
