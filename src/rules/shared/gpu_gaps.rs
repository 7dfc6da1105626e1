//! What the rules of `gpus` share.

use super::context::{FileContext, Served};
use super::cures;
use super::finding::Finding;
use super::gaps::{Gap, KernelChecker};
use super::ledger::Requirement;
use crate::gpu::{Gpu, Machine};
use crate::load::{Obstacle, Picked};
use crate::policy::Settings;
use crate::prose;

/// One kernel on one GPU.
pub(in crate::rules) struct OnGpu<'a> {
    pub gpu: Gpu,
    pub machine: Machine,
    pub served: Served,
    /// With the overrides that select this GPU, or the image that it loads.
    pub settings: Settings<'a>,
}

impl<'a> OnGpu<'a> {
    /// `None` if nothing relies on the kernel there. Raw cubins are left to `gaps::find`.
    pub fn of<C, T>(checker: &KernelChecker<'a, '_, C, T>, gpu: Gpu) -> Option<Self> {
        let file = checker.file;
        let machine = checker.settings.machine(gpu);
        let served = file.serve(&file.code.host, checker.set, checker.kernel, machine);
        if served.own.is_unused() {
            return None;
        }
        let image = served.own.image.map(|image| image.target.arch());
        Some(Self { gpu, machine, served, settings: checker.settings.on_gpu(gpu.device, image) })
    }

    /// The kernel's own image that the GPU would take, if the file could run beside it at all.
    pub fn image(&self) -> Option<Picked> {
        let own = self.served.own;
        if matches!(own.obstacle, Some(Obstacle::Processor(_))) { None } else { own.image }
    }

    /// Like `KernelChecker::lacks`. A gap among raw cubins is no mere note if their package has nothing else.
    pub fn lacks<C: PartialEq, T: PartialEq>(
        &self,
        checker: &mut KernelChecker<'a, '_, C, T>,
        requirement: Requirement<'a>,
        cause: C,
        missing: T,
    ) {
        let is_relied_on = checker.set.is_raw() && self.served.own.spared.is_none();
        if is_relied_on && checker.file.refusal(self.machine).is_some() {
            checker.warn(requirement, self.settings, cause, missing);
        } else {
            checker.lacks(requirement, self.settings, cause, missing);
        }
    }
}

/// For each GPU in `gpus`, with its place in that list.
pub(in crate::rules) fn on_each_gpu<'a, C, T>(
    checker: &KernelChecker<'a, '_, C, T>,
) -> Vec<(OnGpu<'a>, Requirement<'a>)> {
    let mut all = Vec::new();
    for (gpu, requirement) in checker.settings.required_gpus() {
        if let Some(on) = OnGpu::of(checker, gpu) {
            all.push((on, requirement));
        }
    }
    all
}

/// `predicate` comes before the GPUs' names.
pub(in crate::rules) fn finding<C>(
    file: &FileContext,

    gap: Gap<C, Gpu>,
    predicate: &str,
) -> Finding {
    let predicate = format!("{predicate} {}", described(&gap.missing));
    let cure = gap.unless_pooled(cures::how_to_reach(file, &gap.missing));
    Finding { cure, ..gap.finding(&predicate) }
}

pub(in crate::rules) fn described(gpus: &[Gpu]) -> String {
    prose::list(gpus.iter().map(|gpu| gpu.described()))
}
