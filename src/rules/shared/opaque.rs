//! Code whose kernels cannot be listed is unmeasured under every requirement on kernels.

use super::context::FileContext;
use super::ledger::{Judged, Mark, Requirement, RuleOutput};
use crate::diagnostic::Level;
use crate::gpu::Arch;
use crate::policy::{Counted, Demand};

/// Records one module, built for `archs` if those are known. Gives the level of the output's rule for
/// it, or `None` if that is off or no requirement holds. Where it `is_linked_at_run_time`, the
/// requirements on coverage are only counted.
pub(in crate::rules) fn record<'a>(
    file: &'a FileContext<'a>,
    output: &mut RuleOutput<'a>,
    module: Judged,
    archs: &[Arch],
    is_linked_at_run_time: bool,
) -> Option<Level> {
    let merged = file.matched.selection(&file.matched.globs_for_any_kernel()).merged;
    let mut all_settings = Vec::from_iter(archs.iter().map(|&arch| merged.settings().at(arch)));
    if archs.is_empty() {
        all_settings.push(merged.settings());
    }
    let mut levels = Vec::new();
    for settings in all_settings {
        let level = output.level(settings);
        for setting in merged.requirements_under(settings) {
            let Some(demand) = &setting.demand else { continue };
            let Some(judged) = counted(file, demand, module) else { continue };
            output.count(setting, judged, Mark::Unmeasured);
            let Some(level) = level else { continue };
            if is_linked_at_run_time && demand.is_of_coverage {
                continue;
            }
            levels.push(level);
            for item in 0..demand.items.len() {
                output.record(Requirement { setting, item: Some(item) }, judged, Mark::Unmeasured);
            }
            output.record(setting, judged, Mark::Unmeasured);
        }
    }
    levels.into_iter().min()
}
fn counted(file: &FileContext, demand: &Demand, module: Judged) -> Option<Judged> {
    match demand.counts {
        Counted::Kernels | Counted::Modules => Some(module),
        Counted::Files if demand.is_of_coverage => Some(Judged::file(file)),
        _ => None,
    }
}
