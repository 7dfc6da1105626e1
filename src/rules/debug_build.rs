use super::engine::context::FileContext;
use super::engine::gaps;
use super::{Check, Definition};
use crate::finding::{Finding, Rule};

pub(super) const RULE: Definition = Definition {
    summary: "Device code was built with `-G`.",
    why: "`-G` turns off optimisation, so kernels run many times slower, and their figures say \
        nothing of a release build. `-lineinfo` is not a debug build.",
    cure: "remove `-G` (`--device-debug`) from the nvcc flags; `-lineinfo` keeps source lines at \
        no cost in speed",
    key: "",
    check: Check::File(check),
};

fn check(file: &FileContext) -> Vec<Finding> {
    let gaps = gaps::find_always(file, Rule::DebugBuild, |unit| {
        unit.slots.iter().any(|slot| slot.image.debug && !slot.is_fallback)
    });
    let finding =
        |gap: gaps::Gap<()>| gap.finding(file, Rule::DebugBuild, &[""; 0], "been built with -G");
    gaps.into_iter().map(finding).collect()
}
