use super::engine::context::{BuildContext, FileContext};
use super::engine::lint;
use super::{Check, Definition};
use crate::finding::{Finding, Rule};
use crate::input::Place;
use crate::policy::Override;
use crate::source::SourceFile;
use crate::source::facts::Inventory;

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

/// Whether it sets a lint rule for code that was linted.
fn is_used_by_lint(context: &BuildContext, item: &Override) -> bool {
    let sets_lint_rule = lint::RULES.iter().any(|rule| item.settings.rules.contains_key(rule));
    let selects = |(file, inventory): (&SourceFile, &Inventory)| {
        let on_device = inventory.functions.iter().map(|function| &function.name);
        let mut functions = on_device
            .chain(inventory.memory_operations.iter().map(|operation| &operation.function))
            .chain(inventory.hazards.iter().map(|hazard| &hazard.function));
        item.selects_file(&Place::on_disk(&file.path))
            && (item.kernels.is_empty() || functions.any(|name| item.selects_function(name)))
    };
    sets_lint_rule && item.sm.is_empty() && context.code.files().any(selects)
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
        .filter(|_| context.build.unreadable.is_empty() && context.code.unreadable.is_empty())
    else {
        return Vec::new();
    };
    let unused = context
        .policy
        .overrides
        .iter()
        .enumerate()
        .filter(|&(index, item)| !is_used(context, index) && !is_used_by_lint(context, item));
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
