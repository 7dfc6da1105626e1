//! Walks what a macro expands to, as if it stood where the macro is used.

use super::Walker;
use super::call::is_known_to_take_values;
use super::follow::LONGEST_FORMULA;
use super::locals::Operand;
use crate::macros::expand;
use crate::program::has_launch;
use crate::syntax::Syntax;
use crate::tokens::{called_names, code_tokens, is_macro_name, words};

impl Walker<'_> {
    /// Whether `name` is a macro that only computes a value from its arguments.
    pub(super) fn is_formula(&self, name: &str) -> bool {
        let Some(text) = self.short_macro(name) else { return false };
        let body = body_of(text);
        let has_effect =
            code_tokens(text).iter().any(|token| matches!(token.text, "=" | ";" | "{"));
        if has_effect || body.contains("++") || body.contains("--") {
            return false;
        }
        let calls = called_names(body).filter(|name| body.contains(&format!("{name}(")));
        calls.take(64).all(|name| is_macro_name(name) || matches!(name, "sizeof" | "min" | "max"))
    }

    /// The parameters and body of a macro that is short enough to be a formula.
    fn short_macro(&self, name: &str) -> Option<&str> {
        let found = self.symbols.macro_with_arguments(name)?;
        (found.text.len() <= LONGEST_FORMULA).then_some(&found.text)
    }

    /// Whether `name` is a macro that only hands its arguments to functions such as `fprintf`.
    pub(super) fn only_passes_on(&self, name: &str) -> bool {
        let Some(body) = self.short_macro(name).map(body_of) else { return false };
        let mut calls = called_names(body).peekable();
        !["=", "++", "--", "&", ">>"].iter().any(|sign| body.contains(sign))
            && calls.peek().is_some()
            && calls.all(|name| {
                is_known_to_take_values(name) || ["if", "while", "fflush"].contains(&name)
            })
    }

    /// `None` if the call is of no visible macro, or is better left as it is written.
    pub(super) fn expand_macro(&mut self, node: Syntax, name: &str) -> Option<Operand> {
        let definition = self.symbols.macro_with_arguments(name)?;
        let call = node.field("arguments").filter(|call| !call.has_error())?;
        let call = call.as_written(&self.frame.defined.file.text);
        let launchers: Vec<&str> = words(call).filter(|word| self.program.launches(word)).collect();
        let launches = self.program.launches(name) || !launchers.is_empty();
        // An expansion has no lines of its own, so a block that has something to list is walked where it stands.
        let is_listed = has_launch(call)
            || call.contains('{')
                && (launchers.is_empty()
                    || called_names(call).any(|name| name.starts_with("cuda"))
                    || launchers.iter().any(|name| !self.symbols.macro_words(name).is_empty()));
        let is_wanted = self.on_device || launches || self.is_formula(name);
        if is_listed || !is_wanted || !self.budget.spend(definition.text.len()) {
            return None;
        }
        if words(&definition.text).any(|word| word == name) {
            return None;
        }
        let text = expand(&definition.text, call).filter(|text| self.budget.spend(text.len()))?;
        self.expansions_left += text.len();
        let site = self.spot_or_start(node).position;
        let outer = self.frame.macro_site.replace(site);
        let result = self.walk_expansion(&text);
        self.frame.macro_site = outer;
        if launches && result.is_some() {
            self.trace.expanded.push(name.into());
        }
        result
    }

    /// The body of a macro that takes no arguments, and is no expression.
    pub(super) fn expand_statements(&mut self, text: &str) -> Operand {
        if !self.muted && self.budget.spend(text.len()) {
            self.walk_expansion(text);
        }
        Operand::Unknown
    }

    fn walk_expansion(&mut self, text: &str) -> Option<Operand> {
        let snippet = self.symbols.fragment(&format!("{{{text} ;}}"));
        let mut statements = snippet.as_ref().as_ref()?.body().children();
        statements.retain(|statement| statement.text() != ";");
        if let [only] = statements[..]
            && only.kind() == "expression_statement"
            && let Some(expression) = only.first()
        {
            return Some(self.locate(expression));
        }
        // `a * b` alone reads as a declaration.
        if !text.contains([';', '=', '{']) && text.contains('*') {
            return Some(self.evaluate_text(text));
        }
        self.statements(&statements);
        Some(Operand::Unknown)
    }
}

/// What follows a macro's parameters.
fn body_of(text: &str) -> &str {
    text.split_once(')').unwrap_or_default().1
}
