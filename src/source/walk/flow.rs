//! Statements, and the conditions under which they run.

use std::collections::BTreeMap;

use super::locals::{Operand, Variable};
use super::{Side, Walker};
use crate::source::syntax::Syntax;
use crate::source::tokens::words;
use crate::source::trace::{Action, Guard, Reason};
use crate::source::value::{Atom, Op, Spread, Value};

/// How one side of a fork ended.
struct Outcome {
    result: Operand,
    changed: BTreeMap<usize, Operand>,
    /// The condition for reaching its end.
    survives: Value,
    skipped: bool,
}

impl Walker<'_> {
    pub(super) fn statement(&mut self, node: Syntax) {
        self.descend(node, |walker| match node.kind() {
            "compound_statement" | "try_statement" => {
                walker.scoped(|walker| walker.statements(&node.children()))
            }
            "declaration" => walker.declaration(node),
            "alias_declaration" | "type_definition" => walker.alias(node),
            "if_statement" => walker.scoped(|walker| walker.branch(node)),
            "switch_statement" => walker.scoped(|walker| walker.switch(node)),
            "for_statement" | "for_range_loop" | "while_statement" | "do_statement" => {
                walker.scoped(|walker| walker.repeat(node))
            }
            "preproc_if" | "preproc_elif" => walker.variants(node),
            "expression_statement" => {
                for expression in node.children() {
                    // A name that stands alone is a macro.
                    if expression.kind() == "identifier" {
                        walker.record(node, Action::Unseen);
                    }
                    walker.evaluate(expression);
                }
            }
            "return_statement" | "throw_statement" => {
                node.first().map(|value| walker.evaluate(value));
                walker.assume(&0.into(), Reason::Returned, node);
            }
            "break_statement" | "continue_statement" => {
                walker.assume(&0.into(), Reason::Skipped, node)
            }
            "goto_statement" => walker.record(node, Action::Unseen),
            "labeled_statement" => {
                walker.forget_all_changed();
                walker.record(node, Action::Unseen);
                walker.statements(&node.children());
            }
            "else_clause" | "attributed_statement" | "init_statement" | "preproc_else" => {
                walker.statements(&node.children())
            }
            "statement_identifier"
            | "attribute_declaration"
            | "static_assert_declaration"
            | "using_declaration"
            | "namespace_alias_definition" => {}
            "ERROR" | "translation_unit" | "function_definition" | "catch_clause" => {
                walker.pass_over(node);
                let statements = node.children().into_iter().filter(|child| {
                    child.kind().ends_with("_statement") || child.kind() == "function_definition"
                });
                walker
                    .deferred(node, |walker| statements.for_each(|child| walker.statement(child)));
            }
            _ => drop(walker.evaluate(node)),
        });
    }

    fn statements(&mut self, nodes: &[Syntax]) {
        nodes.iter().for_each(|&node| self.statement(node));
    }

    pub(super) fn scoped(&mut self, step: impl FnOnce(&mut Self)) {
        self.locals.enter();
        step(self);
        self.locals.leave();
    }

    fn forget_all_changed(&mut self) {
        // Charged like expansions, so that many labels times many variables stays linear.
        self.expansions_left = self.expansions_left.saturating_sub(self.ever_changed.len());
        if self.expansions_left == 0 {
            (self.locals.out_of_sight, self.trace.partial) = (true, true);
            return;
        }
        self.ever_changed.keys().for_each(|name| self.locals.forget(name));
    }

    /// What follows runs only where `condition` holds.
    pub(super) fn assume(&mut self, condition: &Value, reason: Reason, written: Syntax) {
        let condition = self.trace.atoms.truth(condition);
        if let Some(Atom::Apply(Op::And, left, right)) =
            self.trace.atoms.single(&condition).cloned()
        {
            self.assume(&left, reason, written);
            self.assume(&right, reason, written);
        } else if condition.constant() != Some(1) {
            self.trace.guards.push(Guard {
                outer: self.guard,
                condition,
                reason,
                text: written.spelling(),
                position: self.position_or_start(written),
            });
            self.guard = Some(self.trace.guards.len() - 1);
        }
    }

    /// Walks code that runs at a time and under conditions that are not known.
    pub(super) fn deferred<T>(&mut self, node: Syntax, step: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.guard;
        let unknown = self.trace.atoms.unknown();
        self.assume(&unknown, Reason::Deferred, node);
        self.record(node, Action::Unseen);
        let result = step(self);
        self.record(node, Action::Unseen);
        self.guard = outer;
        result
    }

    /// The test of an `if`, a `while` or a `switch`, and the node that spells it.
    pub(super) fn condition<'n>(&mut self, statement: Syntax<'n>) -> (Value, Syntax<'n>) {
        let Some(clause) = statement.field("condition") else {
            return (1.into(), statement);
        };
        if let Some(initializer) = clause.field("initializer") {
            self.statement(initializer);
        }
        let test =
            clause.field("value").filter(|_| clause.kind() == "condition_clause").unwrap_or(clause);
        if test.kind() == "declaration" || clause.has_error() {
            self.pass_over(test);
            return (self.trace.atoms.unknown(), test);
        }
        (self.number(test), test)
    }

    fn branch(&mut self, node: Syntax) {
        self.trace.branches += 1;
        let (condition, written) = self.condition(node);
        let side = |field| {
            move |walker: &mut Self| {
                walker.scoped(|walker| {
                    node.field(field).into_iter().for_each(|side| walker.statement(side))
                });
                Operand::Unknown
            }
        };
        self.fork(&condition, written, side("consequence"), side("alternative"));
    }

    /// The branches of an `#if`, which one condition chooses for all threads.
    fn variants(&mut self, node: Syntax) {
        let condition = self.trace.atoms.opaque(Spread::Uniform);
        let (test, alternative) = (node.field("condition"), node.field("alternative"));
        let mut own = node.children();
        own.retain(|&child| [test, alternative].iter().flatten().all(|other| !other.is(child)));
        let side = |nodes: Vec<_>| {
            move |walker: &mut Self| {
                walker.statements(&nodes);
                Operand::Unknown
            }
        };
        // In a function for both sides, `#if` is how the host gets code of its own.
        let on_device = self.on_device;
        self.on_device &= self.context.side != Side::Both;
        self.fork(&condition, node, side(own), side(alternative.into_iter().collect()));
        self.on_device = on_device;
    }

    /// Walks both sides of a condition, and joins what they did.
    pub(super) fn fork(
        &mut self,
        condition: &Value,
        written: Syntax,
        yes: impl FnOnce(&mut Self) -> Operand,
        no: impl FnOnce(&mut Self) -> Operand,
    ) -> Operand {
        let holds = self.trace.atoms.truth(condition);
        let fails = self.trace.atoms.not(&holds);
        let yes = self.side(&holds, written, yes);
        let no = self.side(&fails, written, no);

        let choice = match (yes.survives.constant(), no.survives.constant()) {
            (Some(0), _) => 0.into(),
            (_, Some(0)) => 1.into(),
            _ => holds.clone(),
        };
        let only_in_no = no.changed.keys().filter(|slot| !yes.changed.contains_key(slot));
        for &slot in yes.changed.keys().chain(only_in_no) {
            let [left, right] = [&yes, &no].map(|side| {
                side.changed.get(&slot).cloned().unwrap_or_else(|| self.locals.get(slot))
            });
            let joined = self.join(&choice, left, right);
            self.locals.set(slot, joined);
        }

        let atoms = &mut self.trace.atoms;
        let survives = match (yes.survives.constant(), no.survives.constant()) {
            (Some(0), _) => atoms.apply(Op::And, &fails, &no.survives),
            (_, Some(0)) => atoms.apply(Op::And, &holds, &yes.survives),
            _ => {
                let through_yes = atoms.apply(Op::Or, &fails, &yes.survives);
                let through_no = atoms.apply(Op::Or, &holds, &no.survives);
                atoms.apply(Op::And, &through_yes, &through_no)
            }
        };
        let reason = if yes.skipped || no.skipped { Reason::Skipped } else { Reason::Returned };
        self.assume(&survives, reason, written);
        self.join(&holds, yes.result, no.result)
    }

    fn side(
        &mut self,
        condition: &Value,
        written: Syntax,
        step: impl FnOnce(&mut Self) -> Operand,
    ) -> Outcome {
        let (outer, mark) = (self.guard, self.locals.mark());
        let reason =
            if written.kind().starts_with("preproc") { Reason::Compiled } else { Reason::Branch };
        self.assume(condition, reason, written);
        let entry = self.guard;
        let result = step(self);
        let (mut survives, mut skipped, mut returned) = (Value::from(1), false, false);
        while let Some(guard) =
            self.guard.filter(|_| self.guard != entry).map(|id| &self.trace.guards[id])
        {
            survives = self.trace.atoms.apply(Op::And, &survives, &guard.condition);
            skipped |= guard.reason == Reason::Skipped;
            returned |= guard.reason == Reason::Returned;
            self.guard = guard.outer;
        }
        self.guard = outer;
        Outcome { result, changed: self.locals.undo(mark), survives, skipped: skipped && !returned }
    }

    fn join(&mut self, condition: &Value, yes: Operand, no: Operand) -> Operand {
        match (condition.constant(), yes, no) {
            (Some(0), _, no) => no,
            (Some(_), yes, _) => yes,
            (_, Operand::Number(yes), Operand::Number(no)) => {
                Operand::Number(self.trace.atoms.select(condition, yes, no))
            }
            (_, Operand::Dim3(yes), Operand::Dim3(no)) => Operand::Dim3([0, 1, 2].map(|axis| {
                self.trace.atoms.select(condition, yes[axis].clone(), no[axis].clone())
            })),
            (_, yes, no) if yes == no => yes,
            _ => Operand::Unknown,
        }
    }

    fn switch(&mut self, node: Syntax) {
        self.trace.branches += 1;
        let (value, written) = self.condition(node);
        let outer = self.guard;
        for case in node.field("body").map(Syntax::children).unwrap_or_default() {
            // Cases fall through, so all that is known is whether threads can part ways here.
            let taken = self.trace.atoms.derived(vec![value.clone()]);
            self.assume(&taken, Reason::Branch, written);
            self.record(case, Action::Unseen);
            let mark = self.locals.mark();
            match case.kind() {
                "case_statement" => self.statements(&case.children()),
                _ => self.statement(case),
            }
            for slot in self.locals.undo(mark).into_keys() {
                self.locals.set(slot, Operand::Unknown);
            }
            self.guard = outer;
        }
    }

    pub(super) fn lambda(&mut self, node: Syntax, is_argument: bool) {
        let Some(body) = node.field("body") else { return };
        self.changed_in(&[body]).keys().for_each(|name| self.locals.escape(name));
        let head = node
            .offset()
            .zip(body.offset())
            .and_then(|(start, end)| self.context.file.text.get(start..end));
        let (on_device, mark) = (self.on_device, self.locals.mark());
        self.on_device |= words(head.unwrap_or_default())
            .any(|word| self.context.symbols.spells(word, "__device__"));
        if !is_argument {
            self.forget_all_changed();
        }
        self.scoped(|walker| {
            let head = [node.field("captures"), node.field("declarator")]
                .into_iter()
                .flatten()
                .flat_map(Syntax::descendants);
            for declared in
                head.filter_map(|part| part.field("declarator").or_else(|| part.field("left")))
            {
                let name = declared.descendants().find(|name| name.kind() == "identifier");
                walker.locals.declare(name.map_or("", Syntax::text), Variable::default());
            }
            walker.deferred(node, |walker| walker.statement(body));
        });
        self.locals.undo(mark);
        self.on_device = on_device;
    }
}
