//! Turns the failures that `linking` has found into findings.

use super::context::BuildContext;
use super::finding::Finding;
use super::ledger::Sheet;
use crate::diagnostic::Level;
use crate::input::Place;
use crate::linking::FailureKind;

/// For a rule whose findings differ in how sure they are. A level in the policy holds for all.
pub(in crate::rules) fn level(
    context: &BuildContext,
    sheet: &mut Sheet,
    place: &Place,
    usual: Level,
) -> Option<Level> {
    sheet.chosen_level(context.policy.merged_for(place).settings()).unwrap_or(Some(usual))
}

pub(in crate::rules) fn report(context: &BuildContext, sheet: &mut Sheet, kind: FailureKind) {
    for failure in context.build_code.links.failures().filter(|failure| failure.kind == kind) {
        let usual = if failure.is_error { Level::Error } else { Level::Warning };
        if let Some(level) = level(context, sheet, &failure.place, usual) {
            sheet.findings.push(Finding {
                details: failure.details.clone(),
                cure: failure.cure.clone(),
                subject: failure.subject.clone(),
                ..sheet.finding(&failure.place, level, &failure.message)
            });
        }
    }
}
