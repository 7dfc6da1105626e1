use super::engine::context::BuildContext;
use super::{Check, Definition};
use crate::finding::{Finding, Rule};
use crate::policy::Override;

pub(super) const RULE: Definition = Definition {
    summary: "An override's `until` day has passed.",
    why: "It no longer applies, so whatever it excused is reported again. Days are in UTC, and \
        `--today` sets the date.",
    cure: "fix what it excused and remove it, or move its date",
    key: "overrides",
    check: Check::Build(check),
};

fn check(context: &BuildContext) -> Vec<Finding> {
    let finding = |item: &Override| {
        let (until, level) =
            (item.until.as_ref()?, context.policy.settings.level(Rule::ExpiredOverride)?);
        let message = format!(
            "the override for {} ended on {} and no longer applies",
            item.selectors, until.value
        );
        Some(Finding {
            origin: Some(until.origin.clone()),
            subject: item.selectors.clone(),
            details: Vec::from_iter(
                item.reason.iter().map(|reason| format!("its reason: {reason}")),
            ),
            ..Finding::new(Rule::ExpiredOverride, level, message)
        })
    };
    context.policy.expired.iter().filter_map(finding).collect()
}
