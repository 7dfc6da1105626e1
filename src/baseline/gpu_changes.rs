//! The GPUs that a file gained or lost between two builds, and how their oldest drivers moved.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::diff::{Survivor, count_unknown};
use super::{FileRecord, KernelRecord, Known};
use crate::gpu::driver::{Driver, Need};
use crate::gpu::{Drivers, Gpu, Machine, Route};
use crate::load::{self, Floor, Loading, load_kernel};

/// Kernels that now reach some GPUs in another way.
pub(crate) struct CoverageChange {
    pub gpus: Vec<Gpu>,
    /// `None` where they do not work.
    pub routes: [Option<Route>; 2],
    pub kernels: usize,
}

#[derive(Clone)]
pub(crate) struct DriverChange {
    pub gpus: Vec<Gpu>,
    pub drivers: [Driver; 2],
    /// What asks for each, unless the GPU itself does.
    pub needs: [Option<Need>; 2],
}

/// New kernels, and the old and new kernels whose best stands for them.
struct Newcomers<'a> {
    count: usize,
    old: &'a [KernelRecord],
    new: &'a [KernelRecord],
}

/// A new kernel is compared as its template is as a whole, and a new template as its file is.
fn newcomers<'a>(before: &Known<'a>, now: &'a FileRecord) -> Vec<Newcomers<'a>> {
    let mut of_new_templates = Newcomers { count: 0, old: &before.file.kernels, new: &now.kernels };
    let mut all = Vec::new();
    for new in now.templates() {
        let count = count_unknown(new, before);
        match before.template(&new[0].template) {
            [] => of_new_templates.count += count,
            old => all.push(Newcomers { count, old, new }),
        }
    }
    all.push(of_new_templates);
    all.retain(|newcomers| newcomers.count > 0);
    all
}

/// What the GPUs of one `CoverageChange` share. The least is shown first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CoverageKey {
    is_gain: bool,
    new: Option<Route>,
    old: Option<Route>,
    kernels: Reverse<usize>,
}

pub(super) fn coverage(
    survivors: &[Survivor],
    before: &Known,
    new: &FileRecord,
) -> Vec<CoverageChange> {
    let old = before.file;
    let newcomers = newcomers(before, new);
    let mut by_codes: BTreeMap<[Vec<_>; 2], usize> = BTreeMap::new();
    for pair in survivors {
        *by_codes.entry(pair.map(|kernel| kernel.codes().collect())).or_default() += 1;
    }
    let mut grouped: BTreeMap<CoverageKey, Vec<Gpu>> = BTreeMap::new();
    for gpu in new.compared_gpus(old) {
        let machine = Machine::new(gpu, Drivers::Any);
        let mut counts: BTreeMap<[Option<Route>; 2], usize> = BTreeMap::new();
        for ([was, is], kernels) in &by_codes {
            let was = load_kernel(was.iter().copied(), &old.host, machine);
            let is = load_kernel(is.iter().copied(), &new.host, machine);
            if let Some(routes) = changed_routes(was, is, gpu) {
                *counts.entry(routes).or_default() += kernels;
            }
        }
        for group in &newcomers {
            if let Some(routes) =
                changed_routes(old.best(group.old, machine), new.best(group.new, machine), gpu)
            {
                *counts.entry(routes).or_default() += group.count;
            }
        }
        for ([old, new], kernels) in counts {
            let key = CoverageKey { is_gain: new > old, new, old, kernels: Reverse(kernels) };
            grouped.entry(key).or_default().push(gpu);
        }
    }
    let mut changes = Vec::new();
    for (CoverageKey { old, new, kernels: Reverse(kernels), .. }, gpus) in grouped {
        changes.push(CoverageChange { gpus, routes: [old, new], kernels });
    }
    changes
}

fn changed_routes(
    was: Option<Loading>,
    is: Option<Loading>,
    gpu: Gpu,
) -> Option<[Option<Route>; 2]> {
    let [old, new] = load::Change::between(was?, is?, gpu.device)?.routes();
    (old != new).then_some([old, new])
}

/// What the GPUs of one `DriverChange` share. The least is shown first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct DriverKey {
    is_fall: bool,
    new: Reverse<Floor>,
    old: Floor,
}

/// For the GPUs that both files reach; rises first.
pub(crate) fn driver_changes(
    old: &FileRecord,
    new: &FileRecord,
    gpus: impl Iterator<Item = Gpu>,
) -> Vec<DriverChange> {
    let mut grouped: BTreeMap<_, DriverChange> = BTreeMap::new();
    for gpu in gpus {
        let machine = Machine::new(gpu, Drivers::Any);
        let Some((was, is)) = old.floor(machine).zip(new.floor(machine)) else { continue };
        // Without each module's needs, a floor is only known to be no higher than this.
        if is.driver > was.driver || is.driver < was.driver && old.recorded.load {
            let change = DriverChange {
                gpus: Vec::new(),
                drivers: [was.driver, is.driver],
                needs: [was.need, is.need],
            };
            let key = DriverKey { is_fall: is.driver < was.driver, new: Reverse(is), old: was };
            grouped.entry(key).or_insert(change).gpus.push(gpu);
        }
    }
    grouped.into_values().collect()
}

/// Joins the changes that differ only in what set the old driver.
pub(crate) fn by_new_cause(mut changes: Vec<DriverChange>) -> Vec<DriverChange> {
    changes.dedup_by(|later, kept| {
        let is_same = later.drivers == kept.drivers && later.needs[1] == kept.needs[1];
        if is_same {
            kept.gpus.append(&mut later.gpus);
            kept.gpus.sort_by_key(|gpu| gpu.device);
        }
        is_same
    });
    changes
}
