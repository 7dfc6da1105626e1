//! Statements, and the conditions under which they run.
//!
//! Both sides of a branch are walked, each under a guard that holds its condition, and what they did to
//! the locals is then joined. After `int n = 32; if (wide) n = 64;`, `n` is "64 if `wide`, else 32".
//! A side that returns adds nothing to the join, and what follows runs under the other side's condition.

use std::collections::BTreeMap;

use super::locals::{Operand, Variable};
use super::{Side, Walker};
use crate::op::Operator;
use crate::syntax::Syntax;
use crate::tokens::words;
use crate::trace::{Action, Guard, Reason};
use crate::value::{Atom, Spread, Value};

/// How one side of a fork ended.
struct BranchEnd {
    result: Operand,
    changed: BTreeMap<usize, Operand>,
    /// The condition for reaching its end.
    survives: Value,
    skipped: bool,
    /// A test of the GPU that decides whether its end is reached.
    gpu_test: Option<String>,
}

impl Walker<'_> {
    pub(super) fn statement(&mut self, node: Syntax) {
        self.descend(node, |walker| walker.statement_by_kind(node));
    }

    fn statement_by_kind(&mut self, node: Syntax) {
        match node.kind() {
            "compound_statement" | "try_statement" => {
                self.scoped(|walker| walker.statements(&node.children()))
            }
            "declaration" | "type_definition" => self.declaration(node),
            "alias_declaration" => self.alias(node),
            "case_statement" => self.case(node),
            "if_statement" => self.scoped(|walker| walker.branch(node)),
            "switch_statement" => self.scoped(|walker| walker.switch(node)),
            "for_statement" | "for_range_loop" | "while_statement" | "do_statement" => {
                self.scoped(|walker| walker.repeat(node))
            }
            "preproc_if" | "preproc_elif" => self.variants(node),
            "expression_statement" => {
                for expression in node.children() {
                    // A name that stands alone is a macro.
                    if expression.kind() == "identifier" && self.may_wait(expression.text(), true) {
                        self.record(node, Action::Unseen);
                    }
                    self.evaluate(expression);
                }
            }
            "return_statement" | "throw_statement" => {
                let result = node.first().map(|value| self.evaluate(value));
                if node.kind() == "return_statement" {
                    self.give_back(result.unwrap_or_default());
                }
                self.assume(&0.into(), Reason::Returned, node);
            }
            "break_statement" | "continue_statement" => {
                self.assume(&0.into(), Reason::Skipped, node)
            }
            "goto_statement" => self.record(node, Action::Unseen),
            "labeled_statement" => {
                self.forget_all_changed();
                self.record(node, Action::Unseen);
                self.statements(&node.children());
            }
            "else_clause" | "attributed_statement" | "init_statement" | "preproc_else" => {
                self.statements(&node.children())
            }
            "statement_identifier"
            | "attribute_declaration"
            | "static_assert_declaration"
            | "using_declaration" => {}
            "namespace_alias_definition" => {
                let target = node.children().last().map_or("", |target| target.text());
                self.frame.namespaces.insert(node.field_text("name").into(), target.into());
            }
            "ERROR" | "translation_unit" | "function_definition" | "catch_clause" => {
                self.pass_over(node);
                self.deferred(node, true, |walker| {
                    for child in node.children() {
                        if child.kind().ends_with("_statement")
                            || child.kind() == "function_definition"
                        {
                            walker.statement(child);
                        }
                    }
                });
            }
            _ => drop(self.evaluate(node)),
        }
    }

    /// Walks the statement in a field of `node`, if it has that field.
    pub(super) fn statement_in(&mut self, node: Syntax, field: &str) {
        if let Some(statement) = node.field(field) {
            self.statement(statement);
        }
    }

    pub(super) fn statements(&mut self, nodes: &[Syntax]) {
        for &node in nodes {
            // A label, or a macro that holds one, brings dead code back to life.
            let may_revive = self.frame.switch.is_some() || node.kind() == "labeled_statement";
            if may_revive || !self.skips_dead_code() {
                self.statement(node);
            }
        }
    }

    /// Dead code is walked only to be listed, and a function is listed as it stands, without template arguments.
    fn skips_dead_code(&self) -> bool {
        (self.is_instance || self.frame.id != 0) && self.trace.is_dead(self.guard)
    }

    /// The guards that came after `outer`, innermost first.
    pub(super) fn guards_since(&self, outer: Option<usize>) -> impl Iterator<Item = &Guard> {
        let ids = std::iter::successors(self.guard, |&id| self.trace.guards[id].outer);
        ids.take_while(move |&id| Some(id) != outer).map(|id| &self.trace.guards[id])
    }

    /// The condition for getting from `outer` to here.
    pub(super) fn condition_since(&mut self, outer: Option<usize>) -> Value {
        let all: Vec<Value> =
            self.guards_since(outer).map(|guard| guard.condition.clone()).collect();
        all.iter().fold(1.into(), |both, next| self.trace.atoms.apply(Operator::And, &both, next))
    }

    pub(super) fn forget_changes_since(&mut self, mark: usize) {
        for slot in self.locals.undo(mark).into_keys() {
            self.locals.set(slot, Operand::Unknown);
        }
    }

    pub(super) fn scoped(&mut self, step: impl FnOnce(&mut Self)) {
        self.locals.enter();
        step(self);
        self.locals.leave();
    }

    pub(super) fn forget_all_changed(&mut self) {
        // Charged like expansions, so that many labels times many variables stays linear.
        self.expansions_left = self.expansions_left.saturating_sub(self.frame.ever_changed.len());
        if self.expansions_left == 0 {
            self.locals.first_in_sight = usize::MAX;
            self.trace.partial = true;
            return;
        }
        for name in self.frame.ever_changed.keys() {
            self.locals.forget(name);
        }
    }

    /// What follows runs only where `condition` holds.
    pub(super) fn assume(&mut self, condition: &Value, reason: Reason, written: Syntax) {
        let condition = self.trace.atoms.truth(condition);
        if let Some(Atom::Apply(Operator::And, left, right)) =
            self.trace.atoms.single(&condition).cloned()
        {
            self.assume(&left, reason, written);
            self.assume(&right, reason, written);
        } else if condition.constant() != Some(1) {
            let is_expression = !matches!(reason, Reason::Compiled | Reason::Deferred)
                && !written.kind().ends_with("_statement")
                && !written.kind().starts_with("preproc");
            self.trace.guards.push(Guard {
                outer: self.guard,
                is_dead: condition.constant() == Some(0) || self.trace.is_dead(self.guard),
                condition,
                reason,
                text: if is_expression { written.spelling() } else { String::new() },
                spot: self.spot_or_start(written),
                ends_in_jump: false,
                asks_the_gpu: is_expression && self.asks_the_gpu(written),
            });
            self.guard = Some(self.trace.guards.len() - 1);
        }
    }

    /// Walks code that runs at a time and under conditions that are not known.
    pub(super) fn deferred<T>(
        &mut self,
        node: Syntax,
        may_wait: bool,
        step: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = self.guard;
        let unknown = self.trace.atoms.unknown();
        self.assume(&unknown, Reason::Deferred, node);
        if may_wait {
            self.record(node, Action::Unseen);
        }
        let result = self.with_own_cases(step);
        self.guard = outer;
        if may_wait {
            self.record(node, Action::Unseen);
        }
        result
    }

    /// The test of an `if`, a `while` or a `switch`, and the node that spells it.
    pub(super) fn condition<'n>(&mut self, statement: Syntax<'n>) -> (Value, Syntax<'n>) {
        let Some(clause) = statement.field("condition") else {
            return (1.into(), statement);
        };
        self.statement_in(clause, "initializer");
        let test =
            clause.field("value").filter(|_| clause.kind() == "condition_clause").unwrap_or(clause);
        if test.kind() == "declaration" || clause.has_error() {
            self.pass_over(test);
            return (self.trace.atoms.unknown(), test);
        }
        (self.number(test), test)
    }

    fn branch(&mut self, node: Syntax) {
        self.trace.branches += usize::from(self.is_own(node));
        let (condition, written) = self.condition(node);
        self.fork(
            &condition,
            written,
            |walker| walker.branch_side(node, "consequence"),
            |walker| walker.branch_side(node, "alternative"),
        );
    }

    fn branch_side(&mut self, node: Syntax, field: &str) -> Operand {
        self.scoped(|walker| walker.statement_in(node, field));
        Operand::Unknown
    }

    fn variant(&mut self, nodes: &[Syntax]) -> Operand {
        self.statements(nodes);
        Operand::Unknown
    }
    /// The branches of an `#if`, which one condition chooses for all threads.
    fn variants(&mut self, node: Syntax) {
        let condition = self.trace.atoms.opaque(Spread::Uniform);
        let test = node.field("condition");
        let alternative = node.field("alternative");
        let mut own = node.children();
        own.retain(|&child| [test, alternative].iter().flatten().all(|other| !other.is(child)));
        if own.iter().any(|child| child.kind() == "case_statement") {
            self.start_case();
        }

        // In a function for both sides, `#if` is how the host gets code of its own.
        let on_device = self.on_device;
        self.on_device &= self.side != Side::Both;
        self.fork(
            &condition,
            node,
            |walker| walker.variant(&own),
            |walker| walker.variant(alternative.as_slice()),
        );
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
            let joined = self.chosen_by(written, &choice, joined);
            self.locals.set(slot, joined);
        }

        let atoms = &mut self.trace.atoms;
        let survives = match (yes.survives.constant(), no.survives.constant()) {
            (Some(0), _) => atoms.apply(Operator::And, &fails, &no.survives),
            (_, Some(0)) => atoms.apply(Operator::And, &holds, &yes.survives),
            _ => {
                let through_yes = atoms.apply(Operator::Or, &fails, &yes.survives);
                let through_no = atoms.apply(Operator::Or, &holds, &no.survives);
                atoms.apply(Operator::And, &through_yes, &through_no)
            }
        };
        let reason = if yes.skipped || no.skipped { Reason::Skipped } else { Reason::Returned };
        let outer = self.guard;
        self.assume(&survives, reason, written);
        if self.guard != outer
            && let Some(id) = self.guard
            && let Some(test) = yes.gpu_test.or(no.gpu_test)
        {
            self.trace.guards[id].asks_the_gpu = true;
            self.trace.guards[id].text = test;
        }
        let result = self.join(&holds, yes.result, no.result);
        self.chosen_by(written, &holds, result)
    }

    fn side(
        &mut self,
        condition: &Value,
        written: Syntax,
        step: impl FnOnce(&mut Self) -> Operand,
    ) -> BranchEnd {
        let outer = self.guard;
        let mark = self.locals.mark();
        let reason =
            if written.kind().starts_with("preproc") { Reason::Compiled } else { Reason::Branch };
        self.assume(condition, reason, written);
        let entry = self.guard;
        let result =
            if self.skips_dead_code() { Operand::Unknown } else { self.with_own_cases(step) };
        let survives = self.condition_since(entry);
        let mut own = entry;
        while own != outer
            && let Some(id) = own
        {
            self.trace.guards[id].ends_in_jump = survives.constant() == Some(0);
            own = self.trace.guards[id].outer;
        }
        let mut has_skip = false;
        let mut has_return = false;
        let mut gpu_test = None;
        for guard in self.guards_since(entry) {
            has_skip |= guard.reason == Reason::Skipped;
            has_return |= guard.reason == Reason::Returned;
            if guard.asks_the_gpu && gpu_test.is_none() {
                gpu_test = Some(guard.text.clone());
            }
        }
        let skipped = has_skip && !has_return;
        self.guard = outer;
        BranchEnd { result, changed: self.locals.undo(mark), survives, skipped, gpu_test }
    }

    pub(super) fn join(&mut self, condition: &Value, yes: Operand, no: Operand) -> Operand {
        match (condition.constant(), yes, no) {
            (Some(0), _, no) => no,
            (Some(_), yes, _) => yes,
            (_, Operand::Number(yes), Operand::Number(no)) => {
                Operand::Number(self.trace.atoms.select(condition, yes, no))
            }
            (_, Operand::Dim3(yes), Operand::Dim3(no)) => Operand::Dim3([0, 1, 2].map(|axis| {
                self.trace.atoms.select(condition, yes[axis].clone(), no[axis].clone())
            })),
            (_, Operand::Record(yes), Operand::Record(mut no)) => {
                let both = yes.into_iter().filter_map(|(member, yes)| {
                    let no = no.remove(&member)?;
                    Some((member, self.join(condition, yes, no)))
                });
                Operand::Record(both.collect())
            }
            (_, yes, no) if yes == no => yes,
            (_, Operand::Kernels(yes), Operand::Kernels(no)) => {
                self.either_kernel(condition, yes, no)
            }
            (_, yes, no) => {
                self.let_escape(&yes);
                self.let_escape(&no);
                Operand::Unknown
            }
        }
    }

    pub(super) fn lambda(&mut self, node: Syntax, is_argument: bool) -> Operand {
        let Some(body) = node.field("body") else { return Operand::Unknown };
        let may_wait = self.may_wait_in(body.text());
        let returns = std::mem::take(&mut self.frame.returns);
        for name in self.changed_in(&[body]).keys() {
            self.locals.escape(name);
        }
        let head = node
            .offset()
            .zip(body.offset())
            .and_then(|(start, end)| self.frame.defined.file.text.get(start..end));
        let on_device = self.on_device;
        let mark = self.locals.mark();
        self.on_device |=
            words(head.unwrap_or_default()).any(|word| self.symbols.spells(word, "__device__"));
        if !is_argument {
            self.forget_all_changed();
        }
        self.scoped(|walker| {
            walker.declare_lambda_variables(node);
            walker.deferred(node, may_wait, |walker| walker.statement(body));
        });
        self.locals.undo(mark);
        self.on_device = on_device;
        self.frame.returns = returns;
        Operand::Lambda { may_wait }
    }

    fn declare_lambda_variables(&mut self, lambda: Syntax) {
        for head in [lambda.field("captures"), lambda.field("declarator")].into_iter().flatten() {
            for part in head.descendants() {
                let Some(declared) = part.field("declarator").or(part.field("left")) else {
                    continue;
                };
                let name = declared.descendants().find(|name| name.kind() == "identifier");
                self.locals.declare(name.map_or("", Syntax::text), Variable::default());
            }
        }
    }
}
