use super::engine::context::FileContext;
use super::engine::{cures, gaps};
use super::{Check, Definition};
use crate::finding::{Finding, Origin, Rule};
use crate::gpu::Target;
use crate::gpu::load::meets;
use crate::policy::Settings;
use crate::prose;

pub(super) const RULE: Definition = Definition {
    summary: "A kernel's module lacks a cubin that `archs` requires.",
    why: "On a GPU with no image, the launch fails with \"no kernel image is available for \
        execution on the device\". Each translation unit is judged alone, since one can be \
        built with other flags than the rest. A suffixed cubin meets a plain requirement if it \
        loads wherever the plain one would: sm_90a and sm_100f do, sm_120a does not.",
    cure: "add the architecture to the build, or scope a deliberate gap with an override and \
        `required-from`",
    key: "archs",
    check: Check::File(check),
};

pub(super) fn lack<'a>(
    held: &[Target],
    settings: &'a Settings,
) -> Option<(Vec<Target>, &'a Origin)> {
    let origin = &settings.archs.get()?.origin;
    let is_missing = |required: &Target| {
        !required.is_ptx() && !held.iter().any(|&image| meets(image, *required))
    };
    Some((gaps::some(settings.required_targets().filter(is_missing))?, origin))
}

fn check(file: &FileContext) -> Vec<Finding> {
    if !file.may_have(|settings| settings.archs.get().is_some()) {
        return Vec::new();
    }
    let gaps =
        gaps::find(file, Rule::MissingArch, |unit, _, settings| lack(&unit.targets(), settings));
    let finding = |gap: gaps::Gap<Vec<Target>>| {
        let missing = gap.lack.clone();
        let predicate = format!("no cubin for {}", prose::list(&missing));
        Finding {
            cure: gap.unless_pooled(cures::how_to_add(&missing)),
            ..gap.finding(file, Rule::MissingArch, &missing, &predicate)
        }
    };
    gaps.into_iter().map(finding).collect()
}
