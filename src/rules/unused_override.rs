use super::engine::context::{BuildContext, FileContext};
use super::{Check, Definition};
use crate::finding::{Finding, Rule};
use crate::policy::Override;

pub(super) const RULE: Definition = Definition {
    summary: "An override matches nothing.",
    why: "It has a typing mistake, or outlived the file or kernel that it was for. If it \
        tightened a requirement, that requirement is now checked on nothing.",
    cure: "correct its selectors or remove it; `cudagate inspect --kernel GLOB` lists what a glob \
        matches",
    key: "overrides",
    check: Check::Build(check),
};

pub(super) fn is_used(context: &BuildContext, index: usize) -> bool {
    let item = &context.policy.overrides[index];
    if item.kernels.is_empty() && item.sm.is_empty() {
        // It may be for a package as a whole, such as one with no device code.
        let build = context.build;
        let mut places = build
            .files
            .iter()
            .map(|file| &file.place)
            .chain(build.opened.iter().map(|opened| &opened.place))
            .chain(build.matches.iter().map(|matched| &matched.place));
        return places.any(|place| item.selects_file(place));
    }
    context
        .files
        .iter()
        .any(|file| file.rules.candidates().contains(&index) && selects_code(item, file))
}

fn selects_code(item: &Override, file: &FileContext) -> bool {
    if item.kernels.is_empty() {
        return file
            .subject
            .file
            .inventory
            .images()
            .filter_map(|image| image.arch)
            .any(|arch| item.selects_arch(arch));
    }
    file.subject.kernels().any(|(unit, kernel)| {
        item.selects_kernel(kernel.name)
            && unit.builds(kernel).any(|(slot, _)| item.selects_arch(slot.target.arch()))
    })
}

fn check(context: &BuildContext) -> Vec<Finding> {
    // What could not be read may be what an override is for.
    let Some(level) = context
        .policy
        .settings
        .level(Rule::UnusedOverride)
        .filter(|_| context.build.unreadable.is_empty())
    else {
        return Vec::new();
    };
    let unused =
        context.policy.overrides.iter().enumerate().filter(|&(index, _)| !is_used(context, index));
    let finding = |(_, item): (usize, &Override)| {
        let level =
            item.settings.rules.get(&Rule::UnusedOverride).copied().unwrap_or(Some(level))?;
        Some(Finding {
            origin: Some(item.origin.clone()),
            subject: item.selectors.clone(),
            details: Vec::from_iter(
                item.reason.iter().map(|reason| format!("its reason: {reason}")),
            ),
            ..Finding::new(
                Rule::UnusedOverride,
                level,
                format!("the override for {} matches nothing", item.selectors),
            )
        })
    };
    unused.filter_map(finding).collect()
}
