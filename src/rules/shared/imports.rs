//! Turns the failures that `linking` has found into findings.

use super::context::BuildContext;
use super::finding::Finding;
use super::ledger::RuleOutput;
use crate::diagnostic::Level;

use crate::linking::FailureKind;

pub(in crate::rules) fn report(context: &BuildContext, output: &mut RuleOutput, kind: FailureKind) {
    for failure in context.build_code.links.failures().filter(|failure| failure.kind == kind) {
        let usual = if failure.is_error { Level::Error } else { Level::Warning };
        let merged = context.policy.merged_for(&failure.place);
        if let Some(level) = output.level_or(merged.settings(), usual) {
            output.findings.push(Finding {
                details: failure.details.clone(),
                cure: failure.cure.clone(),
                subject: failure.subject.clone(),
                ..output.finding(&failure.place, level, &failure.message)
            });
        }
    }
}
