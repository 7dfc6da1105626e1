use super::engine::context::FileContext;
use super::engine::gaps;
use super::{Check, Definition};
use crate::baseline::diff::known_gpus;
use crate::finding::{Finding, Rule};
use crate::gpu::device::Gpu;
use crate::gpu::load::Route;
use crate::gpu::table;
use crate::prose;

pub(super) const RULE: Definition = Definition {
    summary: "A kernel no longer has an image for a GPU that it had in the baseline.",
    why: "Users of that GPU would get \"no kernel image is available\" after upgrading. Every \
        known GPU is compared, and so are future ones, which only PTX reaches. Falling back \
        from a cubin to PTX is a loss only under `jit: false`. Removing a kernel is not a \
        loss.",
    cure: "restore the architecture; if it was dropped on purpose, refresh the baseline or set \
        `required-from` in an override",
    key: "baseline",
    check: Check::File(check),
};

fn check(file: &FileContext) -> Vec<Finding> {
    let (Some(pair), Some(baseline)) = (&file.baseline, &file.policy.baseline) else {
        return Vec::new();
    };
    let gpus: Vec<Gpu> = known_gpus().chain([Gpu::from_sm(table::FUTURE)]).collect();
    let gaps = gaps::find(file, Rule::LostCoverage, |unit, kernel, settings| {
        let old = pair.known.kernel(kernel?.name.identity())?;
        let is_lost = |gpu: &Gpu| match (old.route(gpu.sm, settings.driver.value()), || {
            file.route(unit, kernel, gpu.sm, settings)
        }) {
            (Route::None | Route::Uncertain, _) => false,
            (Route::Jit, now) => {
                now() == Route::None && !(gpu.sm == table::FUTURE && settings.lifts_ptx())
            }
            (Route::Native, now) => {
                now() < if settings.allows_jit() { Route::Jit } else { Route::Native }
            }
        };
        let lost = gpus.iter().copied().filter(|gpu| settings.requires_sm(gpu.sm)).filter(is_lost);
        Some((gaps::some(lost)?, &baseline.origin))
    });
    let finding = |gap: gaps::Gap<Vec<Gpu>>| {
        let lost = gap.lack.clone();
        let names = prose::list(lost.iter().map(|gpu| Gpu::typical(gpu.sm).described()));
        let mut finding = gap.finding(file, Rule::LostCoverage, &lost, &format!("lost {names}"));
        if lost.iter().any(|gpu| gpu.sm == table::FUTURE) {
            finding
                .details
                .push("the baseline had PTX without a suffix, and this build has none".into());
        }
        finding
    };
    gaps.into_iter().map(finding).collect()
}
