//! A `switch`: the one case that a constant picks, or else each case on its own.

use super::Walker;
use crate::syntax::Syntax;
use crate::trace::Reason;
use crate::value::Value;

/// The `switch` whose cases are being walked.
#[derive(Clone)]
pub(super) struct Switch {
    value: Value,
    /// The guard of the whole statement, and that of its first case.
    outer: Option<usize>,
    model: usize,
    /// The state of the locals before it.
    mark: usize,
}

impl Walker<'_> {
    pub(super) fn switch(&mut self, node: Syntax) {
        self.trace.branches += usize::from(self.is_own(node));
        let (value, written) = self.condition(node);
        let cases = node.field("body").map(Syntax::children).unwrap_or_default();
        let outer = self.guard;
        let mark = self.locals.mark();
        let is_listed = self.frame.id == 0 && !self.is_instance;
        if let Some(first) =
            value.constant().filter(|_| !is_listed).and_then(|value| self.picked(value, &cases))
        {
            return self.run_cases(&cases[first..], written);
        }
        // Cases fall through, so all that is known is whether threads can part ways here.
        let taken = self.trace.atoms.derived(vec![value.clone()]);
        self.assume(&taken, Reason::Branch, written);
        let Some(model) = self.guard else { return };
        let around = self.frame.switch.replace(Switch { value, outer, model, mark });
        self.statements(&cases);
        self.frame.switch = around;
        self.forget_changes_since(mark);
        self.guard = outer;
    }

    /// Starts afresh from the `switch`, even where a macro holds the label.
    pub(super) fn case(&mut self, node: Syntax) {
        self.start_case();
        self.statements(&statements_of(node));
    }

    /// Runs `step`, in which a label starts afresh from here and not from the `switch`.
    pub(super) fn with_own_cases<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        let around = self.frame.switch.clone();
        if let Some(switch) = &mut self.frame.switch {
            switch.outer = self.guard;
            switch.mark = self.locals.mark();
        }
        let result = step(self);
        self.frame.switch = around;
        result
    }

    pub(super) fn start_case(&mut self) {
        if let Some(Switch { value, outer, model, mark }) = self.frame.switch.clone() {
            self.forget_changes_since(mark);
            let taken = self.trace.atoms.derived(vec![value]);
            let mut guard = self.trace.guards[model].clone();
            guard.outer = outer;
            guard.condition = self.trace.atoms.truth(&taken);
            guard.is_dead = self.trace.is_dead(outer);
            self.trace.guards.push(guard);
            self.guard = Some(self.trace.guards.len() - 1);
        }
    }

    /// The case at which a value starts, which is past the last if there is none. `None` if a label is not known.
    fn picked(&mut self, value: i64, cases: &[Syntax]) -> Option<usize> {
        let mut default = cases.len();
        let mut picked = None;
        for (index, case) in cases.iter().enumerate() {
            let statements = statements_of(*case);
            // What follows a jump can only be a macro that holds further labels.
            let jumps = |one: &Syntax| matches!(one.kind(), "break_statement" | "return_statement");
            if case.kind() != "case_statement" || statements.iter().rev().skip(1).any(jumps) {
                return None;
            }
            match case.field("value") {
                None => default = index,
                Some(label) if self.quietly(|walker| walker.number(label)).constant()? == value => {
                    picked = Some(index)
                }
                Some(_) => {}
            }
        }
        Some(picked.unwrap_or(default))
    }

    fn run_cases(&mut self, cases: &[Syntax], written: Syntax) {
        let outer = self.guard;
        let mark = self.locals.mark();
        let around = self.frame.switch.take();
        for case in cases {
            self.statements(&statements_of(*case));
        }
        self.frame.switch = around;
        let breaks: Vec<Option<i64>> = (self.guards_since(outer))
            .filter(|guard| guard.reason == Reason::Skipped)
            .map(|guard| guard.condition.constant())
            .collect();
        if breaks.contains(&None) {
            self.forget_changes_since(mark);
        }
        let has_returned = breaks.is_empty() && self.trace.is_dead(self.guard);
        self.guard = outer;
        if has_returned {
            self.assume(&0.into(), Reason::Returned, written);
        }
    }
}

fn statements_of(case: Syntax) -> Vec<Syntax> {
    case.children().into_iter().skip(usize::from(case.field("value").is_some())).collect()
}
