//! The check behind the three rules of `gpus`.

use super::context::FileContext;
use super::cures;
use super::gaps::{self, Gap};
use crate::catalog::Unit;
use crate::finding::{Finding, Rule};
use crate::gpu::device::Gpu;
use crate::gpu::load::Route;
use crate::prose;

const LEFT_OUT: &str = "the module is built for this GPU, so look for an `#if __CUDA_ARCH__` around the \
    kernel or its launch; if that is meant, set `required-from` in an override";

/// The gaps in which required GPUs are reached by `route`.
pub(in crate::rules) fn find<'a>(
    file: &'a FileContext,
    rule: Rule,
    route: Route,
) -> Vec<Gap<'a, Vec<Gpu>>> {
    if !file.may_have(|settings| settings.gpus.get().is_some()) {
        return Vec::new();
    }
    gaps::find(file, rule, |unit, kernel, settings| {
        let origin = match route {
            Route::Jit => &settings.jit.get().filter(|jit| !jit.value)?.origin,
            _ => &settings.gpus.get()?.origin,
        };
        let gpus = settings
            .required_gpus()
            .filter(|gpu| file.route(unit, kernel, gpu.sm, settings) == route);
        gaps::some(gpus).map(|gpus| (gpus, origin))
    })
}

/// `predicate` comes before the GPUs' names.
pub(in crate::rules) fn finding(
    file: &FileContext,
    rule: Rule,
    gap: Gap<Vec<Gpu>>,
    predicate: &str,
) -> Finding {
    let gpus = gap.lack.clone();
    let predicate = format!("{predicate} {}", described(&gpus));
    let has_image = |unit: &&Unit| {
        gpus.iter().all(|gpu| {
            unit.reach(None, gpu.sm, None).is_some_and(|(route, _)| route == Route::Native)
        })
    };
    let cure = match rule {
        Rule::UnsupportedGpu if gap.units.iter().all(has_image) => Some(LEFT_OUT.into()),
        _ => gap.unless_pooled(cures::how_to_reach(&gpus)),
    };
    Finding { cure, ..gap.finding(file, rule, &gpus, &predicate) }
}

pub(in crate::rules) fn described(gpus: &[Gpu]) -> String {
    prose::list(gpus.iter().map(|gpu| gpu.described()))
}
