//! Groups kernels by what their modules lack: one finding per rule, file and set of targets.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;

use super::context::FileContext;
use super::templates;
use crate::catalog::{Kernel, Unit};
use crate::finding::{Finding, KernelFact, Level, Origin, Rule};
use crate::gpu::device::Gpu;
use crate::gpu::load::Route;
use crate::gpu::{Arch, Target, arch_list, table};
use crate::policy::Settings;
use crate::prose;

/// The kernels of a file that share one lack, `T`.
pub(in crate::rules) struct Gap<'a, T> {
    pub lack: T,
    level: Level,
    origin: Option<&'a Origin>,
    kernels: Vec<KernelFact>,
    units: Vec<&'a Unit<'a>>,
}

/// Asks `lack` of each kernel, and of each module that matters without one.
pub(in crate::rules) fn find<'a, T: Ord + Clone>(
    file: &'a FileContext<'a>,
    rule: Rule,
    lack: impl Fn(&'a Unit<'a>, Option<&'a Kernel<'a>>, &'a Settings) -> Option<(T, &'a Origin)>,
) -> Vec<Gap<'a, T>> {
    gather(file, rule, |unit, kernel, settings| {
        lack(unit, kernel, settings).map(|(lack, origin)| (lack, Some(origin)))
    })
}

/// Like `find`, for a fault of whole modules that no setting turns on.
pub(in crate::rules) fn find_always<'a>(
    file: &'a FileContext<'a>,
    rule: Rule,
    is_faulty: impl Fn(&Unit) -> bool,
) -> Vec<Gap<'a, ()>> {
    if !file.subject.units.iter().any(&is_faulty) {
        return Vec::new();
    }
    gather(file, rule, |unit, _, _| is_faulty(unit).then_some(((), None)))
}

fn gather<'a, T: Ord + Clone>(
    file: &'a FileContext<'a>,
    rule: Rule,
    lack: impl Fn(&'a Unit<'a>, Option<&'a Kernel<'a>>, &'a Settings) -> Option<(T, Option<&'a Origin>)>,
) -> Vec<Gap<'a, T>> {
    let mut gaps = BTreeMap::new();
    for unit in file.subject.covered_units() {
        for kernel in unit.members() {
            let settings = &file.scope(kernel).general;
            let Some((level, (lack, origin))) =
                settings.level(rule).zip(lack(unit, kernel, settings))
            else {
                continue;
            };
            let (gap, seen) = gaps.entry((level, lack.clone())).or_insert_with(|| {
                (
                    Gap { lack, level, origin, kernels: Vec::new(), units: Vec::new() },
                    HashSet::new(),
                )
            });
            gap.kernels.extend(kernel.filter(|kernel| seen.insert(kernel.name)).map(fact));
            if !gap.units.last().is_some_and(|&last| std::ptr::eq(last, unit)) {
                gap.units.push(unit);
            }
        }
    }
    let mut gaps: Vec<_> = gaps.into_values().map(|(gap, _)| gap).collect();
    gaps.sort_by_key(|gap| Reverse(gap.kernels.len()));
    gaps
}

/// The findings for required GPUs that are reached by `route`. `predicate` gets their names.
pub(in crate::rules) fn of_gpus(
    file: &FileContext,
    rule: Rule,
    route: Route,
    predicate: impl Fn(&str) -> String,
) -> Vec<Finding> {
    if !file.may_have(|settings| settings.gpus.get().is_some()) {
        return Vec::new();
    }
    let gaps = find(file, rule, |unit, kernel, settings| {
        let origin = match route {
            Route::Jit => &settings.jit.get().filter(|jit| !jit.value)?.origin,
            _ => &settings.gpus.get()?.origin,
        };
        let gpus = settings
            .required_gpus()
            .filter(|gpu| file.route(unit, kernel, gpu.sm, settings) == route);
        some(gpus).map(|gpus| (gpus, origin))
    });
    let finding = |gap: Gap<Vec<Gpu>>| {
        let gpus = gap.lack.clone();
        Finding {
            cure: Some(how_to_reach(&gpus)),
            ..gap.finding(file, rule, &gpus, &predicate(&described(&gpus)))
        }
    };
    gaps.into_iter().map(finding).collect()
}

pub(in crate::rules) fn some<T>(items: impl Iterator<Item = T>) -> Option<Vec<T>> {
    Some(items.collect::<Vec<_>>()).filter(|items| !items.is_empty())
}

pub(in crate::rules) fn fact(kernel: &Kernel) -> KernelFact {
    let built_from = kernel.builds.iter().find_map(|(_, function)| function.source.clone());
    KernelFact { name: kernel.name.clone(), image: None, actual: None, limit: None, built_from }
}

impl<T> Gap<'_, T> {
    /// `predicate` follows "… kernels have" and "… kernel has".
    pub fn finding(
        self,
        file: &FileContext,
        rule: Rule,
        missing: &[impl Display],
        predicate: &str,
    ) -> Finding {
        let (count, total) = (self.kernels.len(), file.names.len());
        let is_complete = file.subject.units.iter().all(|unit| !unit.may_hold_code);
        let who = match &self.kernels[..] {
            [] if self.units.len() == 1 => "1 module of device functions has".into(),
            [] => format!("{} of device functions have", prose::count(self.units.len(), "module")),
            [only] => format!("`{}` has", only.name.short(templates::NAME_WIDTH)),
            _ if !is_complete => format!("{} have", prose::count(count, "kernel")),
            _ if count == total => format!("all {} have", prose::count(count, "kernel")),
            _ => format!("{} of {} have", prose::number(count), prose::count(total, "kernel")),
        };
        let mut kernels = self.kernels;
        let mut details = built_for(&self.units);
        details.extend(templates::sort_and_count(&mut kernels));
        let missing: Vec<String> = missing.iter().map(ToString::to_string).collect();
        Finding {
            subject: missing.join(" "),
            origin: self.origin.cloned(),
            details,
            missing,
            kernels,
            ..file.finding(rule, self.level, format!("{who} {predicate}"))
        }
    }
}

/// The sets of images that these modules do hold, the commonest first.
fn built_for(units: &[&Unit]) -> Vec<String> {
    let mut sets: BTreeMap<Vec<Target>, Vec<&Unit>> = BTreeMap::new();
    for unit in units {
        sets.entry(unit.targets()).or_default().push(unit);
    }
    let mut sets: Vec<_> = sets.into_iter().collect();
    sets.sort_by_key(|(_, units)| Reverse(units.len()));
    let line = |(targets, units): &(Vec<Target>, Vec<&Unit>)| {
        let what = match units[0] {
            unit if unit.is_pool => "embedded or lone images".into(),
            _ => prose::count(units.len(), "module"),
        };
        let is_partial = |unit: &&Unit| {
            unit.kernels.iter().any(|kernel| {
                (0..unit.slots.len()).any(|slot| {
                    unit.slots[slot].image.functions.is_some() && !unit.holds(slot, kernel)
                })
            })
        };
        let partial =
            if units.iter().any(is_partial) { " (not every image has every kernel)" } else { "" };
        let source = units[0]
            .slots
            .iter()
            .find_map(|slot| slot.image.identifier.as_deref())
            .filter(|_| units.len() == 1);
        let source = source.map(|path| format!(" ({})", path.trim())).unwrap_or_default();
        format!("{what}{source} built for {}{partial}", prose::join(targets, " "))
    };
    prose::first(2, "architecture set", sets.iter().map(line))
}

/// The change that adds `targets`, in the words of each build system.
pub(in crate::rules) fn how_to_add(targets: &[Target]) -> String {
    let torch = targets
        .iter()
        .map(|target| arch_list::dotted(target.arch()) + if target.is_ptx() { "+PTX" } else { "" });
    let cmake = targets.iter().map(|target| {
        format!("{}-{}", target.arch(), if target.is_ptx() { "virtual" } else { "real" })
    });
    let nvcc = targets
        .iter()
        .take(1)
        .map(|target| format!("-gencode arch=compute_{},code={target}", target.arch()));
    format!(
        "add `{}` to TORCH_CUDA_ARCH_LIST, `{}` to CMAKE_CUDA_ARCHITECTURES, or `{}`{} to nvcc",
        prose::join(torch, " "),
        prose::join(cmake, ";"),
        prose::join(nvcc, " "),
        if targets.len() > 1 { " and the like" } else { "" },
    )
}

/// Like `how_to_add`, with the fewest cubins that serve `gpus`.
pub(in crate::rules) fn how_to_reach(gpus: &[Gpu]) -> String {
    let mut sms: Vec<u32> =
        gpus.iter().map(|gpu| gpu.sm).filter(|&sm| sm != table::FUTURE).collect();
    sms.sort_unstable();
    let mut targets: Vec<Target> = Vec::new();
    for sm in sms {
        if !targets.iter().any(|&target| crate::gpu::load::route(target, sm, None) == Route::Native)
        {
            targets.push(Target::Cubin(Arch::new(sm, None)));
        }
    }
    how_to_add(&targets)
}

pub(in crate::rules) fn described(gpus: &[Gpu]) -> String {
    prose::list(gpus.iter().map(|gpu| gpu.described()))
}
