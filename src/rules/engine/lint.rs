//! Turns the hazards in the sources into findings.

use super::code::location;
use super::context::BuildContext;
use crate::finding::{Finding, Rule};
use crate::input::Place;
use crate::names::readable::shorten;
use crate::source::hazards::HazardKind;

/// The rules that `lint` turns on.
pub(in crate::rules) const RULES: [Rule; 6] = [
    Rule::DivergentBarrier,
    Rule::MissingBarrier,
    Rule::BankConflict,
    Rule::UncoalescedAccess,
    Rule::DeviceHeap,
    Rule::LeakedAllocation,
];

/// What a rule says of one hazard.
pub(in crate::rules) struct Wording {
    pub message: String,
    /// The array, pointer or call, which with the function tells the finding from others.
    pub subject: String,
    pub evidence: Option<String>,
    pub cure: Option<String>,
}

/// `word` gives `None` for the hazards of other rules.
pub(in crate::rules) fn findings(
    context: &BuildContext,
    rule: Rule,
    word: fn(&HazardKind) -> Option<Wording>,
) -> Vec<Finding> {
    let Some(lint) = &context.policy.lint else {
        return Vec::new();
    };
    let hazards = context
        .code
        .files()
        .flat_map(|(file, inventory)| inventory.hazards.iter().map(move |hazard| (file, hazard)));
    let findings = hazards.filter_map(|(file, hazard)| {
        let (wording, place) = (word(&hazard.kind)?, Place::on_disk(&file.path));
        let level = context.policy.settings_in_source(&place, &hazard.function).level(rule)?;
        let function = format!("in `{}`", shorten(&hazard.function, super::templates::NAME_WIDTH));
        Some(Finding {
            details: vec![
                wording
                    .evidence
                    .map_or(function.clone(), |evidence| format!("{function}, {evidence}")),
            ],
            cure: wording.cure,
            subject: format!("{} {}", hazard.function, wording.subject),
            place: Some(place),
            origin: Some(lint.origin.clone()),
            source: Some(location(file, hazard.position)),
            ..Finding::new(rule, level, wording.message)
        })
    });
    findings.collect()
}
