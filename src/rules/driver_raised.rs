use super::shared::cures;
use super::shared::gpu_gaps::described;
use super::shared::keys::{BASELINE, GPUS};
use super::shared::prelude::*;
use crate::baseline::gpu_changes::{DriverChange, by_new_cause, driver_changes};
use crate::gpu::Gpu;
use crate::gpu::driver::Need;

pub(crate) static RULE: Rule = Rule {
    id: "driver-raised",
    default: DefaultLevel::Warning,
    page: Page {
        summary: "A GPU needs a newer driver than it did in the baseline.",
        why: "A toolkit upgrade, stronger compression or a new import of a driver function can lock \
            out users who did not change their driver. The GPUs compared are those in `gpus` or, without that key, every \
            known one that both builds reach.",
        cure: "say so in the release notes, or build with the earlier toolkit",
        example: Example {
            policy: "baseline: cudagate.lock  # of a build by CUDA 12",
            fails: "the same sources, built by CUDA 13",
            passes: "the same sources, built by CUDA 12",
        },
    },
    keys: &[&BASELINE],
    selectors: Selectors::FILES,
    reads: Reads::Everything(Depth::Figures),
    check: Check::FileAndHost(check, check_host),
};

fn check<'a>(file: &'a FileContext<'a>, output: &mut RuleOutput<'a>) {
    let settings = file.settings();
    let Some(level) = output.level(settings) else { return };
    let Some(pair) = &file.baseline else { return };
    let Some(baseline) = settings.requirement(&BASELINE) else { return };
    let gpus: Vec<Gpu> = match settings.get(&GPUS) {
        Some(_) => settings.required_gpus().map(|(gpu, _)| gpu).collect(),
        None => Gpu::known().filter(|gpu| settings.requires(gpu.device)).collect(),
    };
    let mut rises = by_new_cause(driver_changes(pair.known.file, pair.now, gpus.into_iter()));
    rises.retain(|change| change.drivers[1] > change.drivers[0]);
    output.record(baseline, Judged::file(file), Mark::broken_if(!rises.is_empty()));
    for (index, rises) in rises.chunk_by(|a, b| a.needs[1] == b.needs[1]).enumerate() {
        let DriverChange { drivers: [old, new], needs: [_, Some(need)], gpus } = &rises[0] else {
            continue;
        };
        let message = format!(
            "{need} raised the oldest driver from {} to {new} for {}",
            old.short(),
            described(gpus)
        );
        let mut details = Vec::new();
        for DriverChange { drivers: [old, new], gpus, .. } in &rises[1..] {
            details.push(format!(
                "also {} to {} for {}",
                old.short(),
                new.short(),
                described(gpus)
            ));
        }
        output.findings.push(Finding {
            details,
            subject: if index == 0 { String::new() } else { need.to_string() },
            missing: rises.iter().flat_map(|change| &change.gpus).map(Gpu::to_string).collect(),
            cure: cures::for_need(*need),
            origin: Some(baseline.origin.clone()),
            ..file.finding(&RULE, level, message)
        });
    }
}

/// For a file that has no device code to compare; `check` counts the host code of the others.
fn check_host<'a>(host: &'a HostContext<'a>, output: &mut RuleOutput<'a>) {
    let has_code_to_compare = host.file.is_some_and(|file| file.baseline.is_some());
    if has_code_to_compare {
        return;
    }
    let Some(change) = host.since_baseline else { return };
    let [old, Some(need)] = change.needs else { return };
    // A first use of the runtime is what `new-dependency` reports.
    if old.map_or(matches!(need, Need::Runtime(_)), |old| need.driver() <= old.driver()) {
        return;
    }
    let settings = host.settings();
    let Some((baseline, level)) = settings.requirement(&BASELINE).zip(output.level(settings))
    else {
        return;
    };
    output.record(baseline, host.judged, Mark::Broken);
    let from = old.map(|old| format!(" from {}", old.driver().short())).unwrap_or_default();
    let message = format!("{need} raised the oldest driver{from} to {}", need.driver());
    output.findings.push(Finding {
        cure: cures::for_need(need),
        origin: Some(baseline.origin.clone()),
        ..output.finding_in(host.binary, level, message)
    });
}
