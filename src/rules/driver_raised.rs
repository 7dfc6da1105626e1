use super::engine::context::FileContext;
use super::engine::gpu_gaps::described;
use super::{Check, Definition, driver_too_old};
use crate::baseline::diff::{DriverChange, driver_changes, known_gpus};
use crate::finding::{Finding, Rule};
use crate::gpu::device::Gpu;

pub(super) const RULE: Definition = Definition {
    summary: "A GPU needs a newer driver than it did in the baseline.",
    why: "A toolkit upgrade or stronger compression can lock out users who did not change their \
        driver. The GPUs compared are those in `gpus` or, without that key, every known one \
        that both builds reach.",
    cure: "say so in the release notes, or build with the earlier toolkit",
    key: "baseline",
    check: Check::File(check),
};

fn check(file: &FileContext) -> Vec<Finding> {
    let settings = file.settings();
    let (Some(pair), Some(baseline), Some(level)) =
        (&file.baseline, &file.policy.baseline, settings.level(Rule::DriverRaised))
    else {
        return Vec::new();
    };
    let gpus: Vec<Gpu> = match settings.gpus.get() {
        Some(_) => settings.required_gpus().collect(),
        None => known_gpus().filter(|gpu| settings.requires_sm(gpu.sm)).collect(),
    };
    let mut rises = driver_changes(pair.known.file, pair.now, gpus.into_iter());
    rises.retain(|change| change.drivers[1] > change.drivers[0]);
    let Some(worst @ DriverChange { drivers: [old, new], needs: [_, Some(need)], .. }) =
        rises.first()
    else {
        return Vec::new();
    };
    let message = format!(
        "{need} raised the oldest driver from {} to {new} for {}",
        old.short(),
        described(&worst.gpus)
    );
    let line = |change: &DriverChange| {
        let [old, new] = change.drivers.map(|driver| driver.short());
        format!("also {old} to {new} for {}", described(&change.gpus))
    };
    vec![Finding {
        details: rises.iter().skip(1).map(line).collect(),
        missing: rises.iter().flat_map(|change| &change.gpus).map(Gpu::to_string).collect(),
        cure: driver_too_old::cure(*need),
        origin: Some(baseline.origin.clone()),
        ..file.finding(Rule::DriverRaised, level, message)
    }]
}
