use std::collections::BTreeMap;

use super::engine::context::FileContext;
use super::{Check, Definition};
use crate::finding::{Finding, Rule};
use crate::inventory::{Image, ImageKind};
use crate::prose;

pub(super) const RULE: Definition = Definition {
    summary: "A file holds device code in a form that cudagate cannot read.",
    why: "Its kernels are unknown, so no requirement was checked on them. This covers fatbin \
        entries of an unknown kind, the fatbin format of very old toolkits, and clang offload \
        images that are not a cubin, PTX or a fatbin.",
    cure: "upgrade cudagate or check the linked library instead; if the code does not matter, \
        lower this rule for the file",
    key: "",
    check: Check::File(check),
};

fn description(image: &Image) -> Option<String> {
    Some(match image.kind {
        ImageKind::Unknown => format!("an unknown kind ({:#x})", image.raw_kind?),
        ImageKind::OldFatbin => "the old fatbin format (0x1EE55A01)".into(),
        ImageKind::Offload => "a clang offload format".into(),
        _ => return None,
    })
}

fn check(file: &FileContext) -> Vec<Finding> {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for kind in file.subject.file.inventory.images().filter_map(description) {
        *counts.entry(kind).or_default() += 1;
    }
    let finding = |(kind, count)| {
        let message = format!("{} of {kind} could not be checked", prose::count(count, "image"));
        Some(Finding {
            subject: kind,
            ..file.finding(Rule::UnknownImage, file.settings().level(Rule::UnknownImage)?, message)
        })
    };
    counts.into_iter().filter_map(finding).collect()
}
