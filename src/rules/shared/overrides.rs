//! Findings about the policy itself.

use super::finding::Finding;
use super::ledger::RuleOutput;
use crate::diagnostic::Level;
use crate::policy::{Override, Policy};

/// An override can set the level of what is said about itself.
pub(in crate::rules) fn level(
    policy: &Policy,
    output: &RuleOutput,
    item: Option<&Override>,
) -> Option<Level> {
    let layers = item.map(|item| &item.layer).into_iter().chain([&policy.top]);
    let mut levels = layers.flat_map(|layer| &layer.levels);
    levels
        .find(|level| level.rule == output.rule.id)
        .map_or(output.rule.default.level(), |set| set.level)
}

pub(in crate::rules) fn finding(
    policy: &Policy,
    output: &RuleOutput,
    item: &Override,
    message: String,
) -> Option<Finding> {
    Some(Finding {
        origin: Some(item.origin.clone()),
        subject: item.selectors.clone(),
        details: Vec::from_iter(item.reason.iter().map(|reason| format!("its reason: {reason}"))),
        ..Finding::new(output.rule, level(policy, output, Some(item))?, message)
    })
}

/// For a selector that seems to say something that it does not.
pub(in crate::rules) fn cure_for_glob(glob: &str) -> Option<String> {
    let cure =
        "`!` negates only in `exclude`; follow this override with one that restores the setting";
    glob.starts_with('!').then(|| cure.into())
}
