//! Groups kernels by what their modules lack: one finding per rule, file and set of targets.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;

use super::context::FileContext;
use super::templates;
use crate::catalog::{Kernel, Unit};
use crate::finding::{Finding, KernelFact, Level, Origin, Rule};
use crate::gpu::Target;
use crate::policy::Settings;
use crate::prose;

/// The kernels of a file that share one lack, `T`.
pub(in crate::rules) struct Gap<'a, T> {
    pub lack: T,
    pub level: Level,
    origin: Option<&'a Origin>,
    pub kernels: Vec<KernelFact>,
    pub units: Vec<&'a Unit<'a>>,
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

pub(in crate::rules) fn some<T>(items: impl Iterator<Item = T>) -> Option<Vec<T>> {
    Some(items.collect::<Vec<_>>()).filter(|items| !items.is_empty())
}

pub(in crate::rules) fn fact(kernel: &Kernel) -> KernelFact {
    let built_from = kernel.builds.iter().find_map(|(_, function)| function.source.clone());
    KernelFact { name: kernel.name.clone(), image: None, actual: None, limit: None, built_from }
}

impl<T> Gap<'_, T> {
    /// `cure` names build flags, which do nothing for images that another tool made.
    pub fn unless_pooled(&self, cure: String) -> Option<String> {
        Some(cure).filter(|_| !self.units.iter().all(|unit| unit.is_pool))
    }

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
        let kernels = self.kernels;
        let mut details = built_for(&self.units);
        details.extend(templates::count_by_template(&kernels));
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
            unit if unit.is_pool => "images for host code to load,".into(),
            _ => prose::count(units.len(), "module"),
        };
        let is_partial = |unit: &&Unit| {
            unit.kernels
                .iter()
                .flat_map(|kernel| unit.candidates(Some(kernel)))
                .any(|(slot, holds)| !holds && !slot.image.is_unread())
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
