use super::shared::launch::{self, LaunchCase, LaunchRule};
use super::shared::prelude::*;
use super::shared::templates::{Breach, TemplateGroup};
use super::unlaunchable;
use crate::diagnostic::Level;
use crate::gpu::occupancy::LaunchNeeds;
use crate::policy::values;

pub(crate) static RULE: Rule = Rule {
    id: "low-occupancy",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A kernel's theoretical occupancy is below `min-occupancy`.",
        why: "With few warps on an SM, there is little to run while memory is awaited. The \
            block size is the smaller of `block-size` and the bound that the kernel \
            declares; with neither, it is the power of two that gives the best occupancy. \
            With `sources`, a launch whose block size is a constant is judged at that size. \
            Dynamic shared memory counts only where such a launch gives a constant, so the real \
            figure can be lower.",
        cure: "use less of the limiting resource or another block size; `cudagate occupancy` \
            shows the effect",
        example: Example {
            policy: "min-occupancy: 25%",
            fails: "__global__ void __launch_bounds__(256) gemm(…)  // 168 registers: 12.5%",
            passes: "__global__ void __launch_bounds__(256, 2) gemm(…)",
        },
    },
    keys: &[&MIN_OCCUPANCY],
    selectors: Selectors::ALL,
    reads: Reads::Everything(Depth::Figures),
    check: Check::File(check),
};

static MIN_OCCUPANCY: Key<f64> = Key {
    group: None,
    name: "min-occupancy",
    meaning: "The lowest theoretical occupancy, such as 25%.",
    selectors: Selectors::ALL,
    shape: Shape::Amount,
    read: |entry| entry.one(values::occupancy),
    demand: |_| Some(Demand::of(Counted::Kernels)),
};

fn check<'a>(file: &'a FileContext<'a>, output: &mut RuleOutput<'a>) {
    let rule = LaunchRule {
        key: &MIN_OCCUPANCY,
        judges_every_launch: false,
        could_break: |_, _| true,
        test: breach,
    };
    launch::check(file, output, &rule, |group| finding(file, group));
}

fn finding(file: &FileContext, group: &TemplateGroup<LaunchCase>) -> Finding {
    let Breach { actual, limit, more: LaunchCase { gpu, launch, .. }, .. } = group.worst();
    let minimum = prose::percent(*limit);
    let message = format!(
        "{} reaches {} occupancy on {}; the minimum is {minimum}",
        group.title(),
        prose::percent(*actual),
        gpu.described()
    );
    let mut finding = group.finding(file, &RULE, message, figure);
    if let Some(registers) = launch.registers_for(|occupancy| occupancy.percent() >= *limit) {
        finding.cure = Some(format!(
            "{registers} registers would reach {minimum}; cap it with `__maxnreg__({registers})` or \
             `__launch_bounds__`"
        ));
    }
    let least = group.0.iter().map(|it| it.actual).fold(100.0, f64::min);
    let least = if least > 0.0 { format!("{least}%") } else { "none".into() };
    finding.waiver = group.waiver(format!("min-occupancy: {least}"));
    finding
}
fn breach(case: LaunchCase, level: Level) -> Option<Breach<LaunchCase>> {
    let minimum = case.settings.get(&MIN_OCCUPANCY)?;
    // To the tenth that reports show, so that a figure copied from one passes.
    let actual = (case.launch.occupancy().percent() * 10.0).round() / 10.0;
    let of_unlaunchable = case.settings.level_of(unlaunchable::RULE.id);
    let of_unlaunchable =
        of_unlaunchable.map_or(unlaunchable::RULE.default.level(), |set| set.level);
    let is_reported = actual == 0.0 && case.origin.is_some() && of_unlaunchable == Some(level);
    let limit = *minimum.value;
    let origin = &minimum.setting.origin;
    let is_low = actual < limit && !is_reported && case.broken_bound().is_none();
    is_low.then_some(Breach {
        row: case.row,
        level,
        origin,
        actual,
        limit,
        gravity: limit - actual,
        more: case,
    })
}

fn figure(breach: &Breach<LaunchCase>) -> String {
    let launch = breach.more.launch;
    let limiters = prose::list(launch.occupancy().limiter_names());
    let percent = prose::percent(breach.actual);
    let LaunchNeeds { block_size: threads, registers, .. } = launch;
    format!("{percent} ({threads} threads, {registers} registers, limited by {limiters})")
}
