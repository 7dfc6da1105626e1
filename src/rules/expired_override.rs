use super::shared::overrides;
use super::shared::prelude::*;

pub(crate) static RULE: Rule = Rule {
    id: "expired-override",
    default: DefaultLevel::Warning,
    page: Page {
        summary: "An override's `until` day has passed.",
        why: "It no longer applies, so whatever it excused is reported again. Days are in UTC, \
            and `--today` sets the date.",
        cure: "fix what it excused and remove it, or move its date",
        example: Example {
            policy: "limits: {local: 0}",
            fails: "overrides: [{kernels: sort, limits: {local: 64}, until: 2020-01-31}]",
            passes: "overrides: [{kernels: sort, limits: {local: 64}}]",
        },
    },
    keys: &[],
    selectors: Selectors::ALL,
    reads: Reads::Headers,
    check: Check::Build(check),
};

fn check<'a>(context: &'a BuildContext<'a>, output: &mut RuleOutput<'a>) {
    for item in &context.policy.expired {
        let Some(until) = &item.until else { continue };
        let message = format!(
            "the override for {} ended on {} and no longer applies",
            item.selectors, until.value
        );
        if let Some(finding) = overrides::finding(context.policy, output, item, message) {
            output.findings.push(Finding { origin: Some(until.origin.clone()), ..finding });
        }
    }
}
