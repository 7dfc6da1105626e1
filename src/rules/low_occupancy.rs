use super::engine::context::FileContext;
use super::engine::launch::{self, Case};
use super::engine::templates::{Breach, Group};
use super::{Check, Definition};
use crate::finding::{Finding, Rule};
use crate::prose;

pub(super) const RULE: Definition = Definition {
    summary: "A kernel's theoretical occupancy is below `min-occupancy`.",
    why: "With few warps on an SM, there is little to run while memory is awaited. The block \
        size is the smaller of `block-size` and the bound that the kernel declares; with \
        neither, it is the power of two that gives the best occupancy. With `sources`, a \
        launch whose block size is a constant is judged at that size. Dynamic shared memory \
        is not counted, so the real figure can be lower.",
    cure: "use less of the limiting resource or another block size; `cudagate occupancy` shows \
        the effect",
    key: "min-occupancy",
    check: Check::File(check),
};

fn check(file: &FileContext) -> Vec<Finding> {
    let finding = |group: &Group<Case>| {
        let Breach { actual, limit, more: Case { gpu, launch, .. }, .. } = group.worst();
        let (actual, minimum) = (prose::percent(*actual), prose::percent(*limit));
        let message = format!(
            "{} reaches {actual} occupancy on {}; the minimum is {minimum}",
            group.title(),
            gpu.described()
        );
        let cure = launch.registers_for(|occupancy| occupancy.percent() >= *limit).map(|registers| {
            format!("{registers} registers would reach {minimum}; cap it with `__maxnreg__({registers})` or `__launch_bounds__`")
        });
        Finding { cure, ..group.finding(file, Rule::LowOccupancy, message, figure) }
    };
    launch::findings(file, breach, finding)
}

fn breach(case: Case) -> Option<Breach<Case>> {
    let (minimum, level) =
        (case.settings.min_occupancy.get()?, case.settings.level(Rule::LowOccupancy)?);
    // To the tenth that reports show, so that a figure copied from one passes.
    let actual = (case.launch.occupancy().percent() * 10.0).round() / 10.0;
    let is_unlaunchable = actual == 0.0
        && case.origin.is_some()
        && case.settings.level(Rule::Unlaunchable) == Some(level);
    let (limit, origin) = (minimum.value, &minimum.origin);
    (actual < limit && !is_unlaunchable && case.broken_bound().is_none()).then_some(Breach {
        row: case.row,
        level,
        origin,
        actual,
        limit,
        gravity: limit - actual,
        more: case,
    })
}

fn figure(breach: &Breach<Case>) -> String {
    let launch = breach.more.launch;
    let limiters = prose::list(launch.occupancy().limiter_names());
    let (percent, threads, registers) =
        (prose::percent(breach.actual), launch.block_size, launch.registers);
    format!("{percent} ({threads} threads, {registers} registers, limited by {limiters})")
}
