use super::shared::prelude::*;
use crate::diagnostic::Level;
use crate::fault::Cause;

pub(crate) static RULE: Rule = Rule {
    id: "unreadable",
    default: DefaultLevel::Fatal,
    page: Page {
        summary: "An artifact, a member, an image or a source file could not be read.",
        why: "It is truncated, damaged, unreachable or past a size limit, and what it holds is \
            unknown. The rest is still judged, but the exit status is 2. This rule cannot be \
            lowered.",
        cure: "rebuild or download the file again, or leave it out with `exclude`",
        example: Example {
            policy: "archs: 80",
            fails: "a wheel whose download was cut short",
            passes: "the whole wheel",
        },
    },
    keys: &[],
    selectors: Selectors::ALL,
    reads: Reads::Headers,
    check: Check::Build(check),
};

fn check<'a>(context: &'a BuildContext<'a>, output: &mut RuleOutput<'a>) {
    let lists = [&context.build.unreadable, &context.sources.all.unreadable];
    for reasons in lists.into_iter().flat_map(|list| list.chunk_by(|a, b| a.0 == b.0)) {
        let (place, first) = &reasons[0];
        let message = format!("cannot read {}: {first}", place.file_name());
        let details =
            prose::first(3, "fault", reasons[1..].iter().map(|(_, fault)| fault.reason.clone()));
        let cure = match first.cause {
            Cause::Damage => None,
            Cause::Limit => Some(
                "raise the limit if it has an option, check the parts one by one, or leave it out with `exclude`",
            ),
            Cause::Unsupported => {
                Some("unpack it and check the folder, or leave it out with `exclude`")
            }
            Cause::Machine => {
                Some("mend that on the machine that runs cudagate, or leave it out with `exclude`")
            }
        };
        let finding = output.finding(place, Level::Error, message);
        output.findings.push(Finding { details, cure: cure.map(String::from), ..finding });
    }
}
