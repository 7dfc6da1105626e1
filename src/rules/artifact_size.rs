use std::cmp::Reverse;

use super::engine::context::BuildContext;
use super::engine::templates::NAME_WIDTH;
use super::{Check, Definition};
use crate::catalog::{Subject, sizes};
use crate::finding::{Finding, Level, Rule};
use crate::input::Place;
use crate::names::readable::shorten;
use crate::policy::Set;
use crate::prose::{self, size};

pub(super) const RULE: Definition = Definition {
    summary: "An artifact, or the device code in a file, is larger than `size` allows.",
    why: "Package indexes cap uploads, and linkers fail near 2 GiB. `artifact` is each matched \
        path on disk, and `device-code` is the stored fatbin bytes of each file.",
    cure: "drop an architecture or some instantiations, or pass `-compress-mode=size` to nvcc, \
        which needs driver r550",
    key: "size",
    check: Check::Build(check),
};

fn check(context: &BuildContext) -> Vec<Finding> {
    let subjects = || context.files.iter().map(|file| file.subject);
    let artifacts = context.build.matches.iter().filter_map(|matched| {
        let settings = context.policy.settings_for(&matched.place);
        let limit = settings.artifact_size.get().filter(|limit| matched.bytes > limit.value)?;
        let inside: Vec<_> = subjects().filter(|subject| matched.holds(subject.place())).collect();
        Some(finding(
            "the artifact",
            &matched.place,
            matched.bytes,
            limit,
            settings.level(Rule::ArtifactSize)?,
            &inside,
        ))
    });
    let files = context.files.iter().filter_map(|file| {
        let (settings, bytes) = (file.settings(), file.subject.file.inventory.stored_bytes());
        let limit = settings.device_code_size.get().filter(|limit| bytes > limit.value)?;
        Some(finding(
            "the device code",
            file.subject.place(),
            bytes,
            limit,
            settings.level(Rule::ArtifactSize)?,
            &[file.subject],
        ))
    });
    artifacts.chain(files).collect()
}

fn finding(
    what: &str,
    place: &Place,
    bytes: u64,
    limit: &Set<u64>,
    level: Level,
    inside: &[&Subject],
) -> Finding {
    let mut archs = sizes::by_architecture(inside.iter().map(|subject| &subject.file.inventory));
    archs.sort_by_key(|&(_, bytes)| Reverse(bytes));
    let archs: Vec<String> =
        archs.iter().map(|(arch, bytes)| format!("{arch} {}", size(*bytes))).collect();
    let templates = sizes::by_template(inside.iter().copied());
    let templates = templates.iter().take(5).map(|(name, bytes)| {
        format!("{} of code, expanded: {}", size(*bytes), shorten(name, NAME_WIDTH))
    });
    let message = format!(
        "{what} takes {}, {} over the limit of {}",
        size(bytes),
        size(bytes - limit.value),
        size(limit.value)
    );
    Finding {
        place: Some(place.clone()),
        details: archs
            .chunks(5)
            .map(|archs| format!("stored: {}", prose::join(archs, ", ")))
            .chain(templates)
            .collect(),
        origin: Some(limit.origin.clone()),
        subject: what.into(),
        ..Finding::new(Rule::ArtifactSize, level, message)
    }
}
