//! What the rules of `gpus` share.

use super::context::{FileContext, Served};
use super::cures;
use super::finding::Finding;
use super::gaps::{Gap, Trial};
use super::ledger::{Asked, Sheet};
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
    pub fn of<C, T>(file: &FileContext, trial: &Trial<'a, '_, C, T>, gpu: Gpu) -> Option<Self> {
        let machine = trial.settings.machine(gpu);
        let served = file.serve(&file.code.host, trial.set, trial.kernel, machine);
        if served.own.is_unused() {
            return None;
        }
        let image = served.own.image.map(|image| image.target.arch());
        Some(Self { gpu, machine, served, settings: trial.settings.on_gpu(gpu.device, image) })
    }

    /// The kernel's own image that the GPU would take, if the file could run beside it at all.
    pub fn image(&self) -> Option<Picked> {
        let own = self.served.own;
        own.image.filter(|_| !matches!(own.obstacle, Some(Obstacle::Processor(_))))
    }

    /// Like `Trial::judge`. A gap among raw cubins is no mere note if their package has nothing else.
    pub fn judge<C: Ord, T: PartialEq>(
        &self,
        file: &FileContext,
        trial: &mut Trial<'a, '_, C, T>,
        asked: Asked<'a>,
        lack: Option<(C, T)>,
    ) {
        let is_relied_on = trial.set.is_raw() && self.served.own.spared.is_none();
        match lack {
            Some(lack) if is_relied_on && file.refusal(self.machine).is_some() => {
                trial.warn(asked, self.settings, lack);
            }
            _ => trial.judge(asked, self.settings, lack),
        }
    }
}

/// For each GPU in `gpus`, with its place in that list.
pub(in crate::rules) fn on_each_gpu<'a, C, T>(
    file: &FileContext,
    trial: &Trial<'a, '_, C, T>,
) -> Vec<(OnGpu<'a>, Asked<'a>)> {
    let listed = trial.settings.required_gpus();
    listed.filter_map(|(gpu, asked)| Some((OnGpu::of(file, trial, gpu)?, asked))).collect()
}

/// `predicate` comes before the GPUs' names.
pub(in crate::rules) fn finding<C>(
    file: &FileContext,
    sheet: &Sheet,
    gap: Gap<C, Gpu>,
    predicate: &str,
) -> Finding {
    let predicate = format!("{predicate} {}", described(&gap.missing));
    let cure = gap.unless_pooled(cures::how_to_reach(file, &gap.missing));
    Finding { cure, ..gap.finding(file, sheet, &predicate) }
}

pub(in crate::rules) fn described(gpus: &[Gpu]) -> String {
    prose::list(gpus.iter().map(|gpu| gpu.described()))
}
