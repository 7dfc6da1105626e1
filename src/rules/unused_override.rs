use super::shared::overrides;
use super::shared::prelude::*;

pub(crate) static RULE: Rule = Rule {
    id: "unused-override",
    default: DefaultLevel::Warning,
    page: Page {
        summary: "An override matches nothing.",
        why: "It has a typing mistake, or outlived the file or kernel that it was for. If it \
            tightened a requirement, that requirement is now checked on nothing.",
        cure: "correct its selectors or remove it; `cudagate inspect --kernel GLOB` lists what \
            a glob matches",
        example: Example {
            policy: "limits: {local: 0}",
            fails: "overrides: [{kernels: rowmode, limits: {local: 1KB}}]",
            passes: "overrides: [{kernels: row_mode, limits: {local: 1KB}}]",
        },
    },
    keys: &[],
    selectors: Selectors::ALL,
    reads: Reads::Headers,
    check: Check::Ledger(check),
};

fn check<'a>(context: &'a BuildContext<'a>, ledger: &Ledger<'a>, output: &mut RuleOutput<'a>) {
    // What could not be read may be what an override is for.
    if context.has_unreadable() {
        return;
    }
    for (index, item) in context.policy.overrides.iter().enumerate() {
        if !context.usage.is_used(index, item, ledger) {
            let message = format!("the override for {} matches nothing", item.selectors);
            let files = item.files.iter().map(|glob| glob.value.to_string());
            let mut globs = files.chain(item.kernels.iter().map(|glob| glob.value.to_string()));
            let cure = globs.find_map(|glob| overrides::cure_for_glob(&glob));
            let finding = overrides::finding(context.policy, output, item, message);
            output.findings.extend(finding.map(|finding| Finding { cure, ..finding }));
        }
    }
}
