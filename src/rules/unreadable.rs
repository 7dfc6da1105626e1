use super::engine::context::BuildContext;
use super::{Check, Definition};
use crate::finding::{Finding, Level, Rule};
use crate::input::Place;
use crate::prose;

pub(super) const RULE: Definition = Definition {
    summary: "An artifact, a member, an image or a source file could not be read.",
    why: "It is truncated, damaged, unreachable or past a size limit, and what it holds is \
        unknown. The rest is still judged, but the exit status is 2. This rule cannot be \
        lowered.",
    cure: "rebuild or download the file again, or leave it out with `exclude`",
    key: "",
    check: Check::Build(check),
};

fn check(context: &BuildContext) -> Vec<Finding> {
    let finding = |reasons: &[(Place, String)]| {
        let (place, first) = &reasons[0];
        Finding {
            place: Some(place.clone()),
            details: prose::first(
                3,
                "fault",
                reasons[1..].iter().map(|(_, reason)| reason.clone()),
            ),
            ..Finding::new(
                Rule::Unreadable,
                Level::Error,
                format!("cannot read {}: {first}", place.file_name()),
            )
        }
    };
    let lists = [&context.build.unreadable, &context.code.unreadable];
    lists.into_iter().flat_map(|list| list.chunk_by(|a, b| a.0 == b.0)).map(finding).collect()
}
