use super::shared::gaps::{self, AmongRawCubins};
use super::shared::keys::{BASELINE, GPUS};
use super::shared::prelude::*;
use super::shared::since::SinceBaseline;
use super::shared::{cures, gpu_gaps};
use crate::gpu::{Gpu, Route};
use crate::load::{Picked, load};

pub(crate) static RULE: Rule = Rule {
    id: "uncertain-gpu",
    default: DefaultLevel::Warning,
    page: Page {
        summary: "Sources disagree on whether an image loads on a GPU.",
        why: "NVIDIA's tools refuse sm_80 and sm_86 cubins for Jetson Orin (sm_87) before CUDA \
            13.2 and accept them from then on, and field reports go both ways for CUDA 13.0. \
            Stating `driver` settles it: CUDA 12 makes it `unsupported-gpu`, and 13.2 or \
            later passes. Before r580, a driver may also take the PTX of the highest SM although \
            its suffix bars the GPU, and then try no other: `compute_90a` can hide `compute_80` \
            from an RTX 5090. Against a baseline, this rule reports a GPU that was certain before.",
        cure: "add the GPU's own architecture or PTX, or state a `driver` of CUDA 13.2 or later",
        example: Example {
            policy: "gpus: Jetson Orin",
            fails: "TORCH_CUDA_ARCH_LIST=\"8.0 8.6\" pip wheel .",
            passes: "TORCH_CUDA_ARCH_LIST=\"8.0 8.6 8.7\" pip wheel .",
        },
    },
    keys: &[&GPUS, &BASELINE],
    selectors: Selectors::ALL,
    reads: Reads::Everything(Depth::Figures),
    check: Check::File(check),
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    DisputedCubin,
    HiddenPtx,
}

fn doubt(image: Option<Picked>) -> Option<Doubt> {
    let image = image.filter(|image| image.route == Route::Uncertain)?;
    Some(if image.target.is_ptx() { Doubt::HiddenPtx } else { Doubt::DisputedCubin })
}

fn check<'a>(file: &'a FileContext<'a>, sheet: &mut Sheet<'a>) {
    let settings = file.settings();
    let is_listed = |gpu: Gpu| settings.required_gpus().any(|(it, _)| it.device == gpu.device);
    let is_in_doubt = |gpu: Gpu| {
        let loading = |code| load(Some(code), &file.code.host, settings.machine(gpu));
        file.code.facts.codes.iter().any(|code| doubt(loading(code).reach()).is_some())
    };
    let baseline = settings.requirement(&BASELINE).filter(|_| file.baseline.is_some());
    let unlisted = Vec::from_iter(
        Gpu::known().filter(|&gpu| baseline.is_some() && !is_listed(gpu) && is_in_doubt(gpu)),
    );
    let mut since =
        unlisted.first().and_then(|_| SinceBaseline::new(file, |gpu| unlisted.contains(gpu)));

    let gaps = gaps::find(file, sheet, AmongRawCubins::Note, |trial| {
        for (on, asked) in gpu_gaps::on_each_gpu(file, trial) {
            if let Some(doubt) = doubt(on.served.best.reach()) {
                trial.judge(asked, on.settings, Some((doubt, on.gpu)));
            }
        }
        let Some((since, baseline)) = since.as_mut().zip(baseline) else { return };
        for (on, change) in since.changes(trial) {
            if let (None, Some(doubt)) = (doubt(change.old), doubt(change.new)) {
                let gpu = Gpu::typical(on.gpu.device);
                trial.judge(baseline.into(), on.settings, Some((doubt, gpu)));
            }
        }
    });
    for gap in gaps {
        let finding = match gap.cause {
            Doubt::DisputedCubin => {
                gpu_gaps::finding(file, sheet, gap, "only a cubin that may not load on")
            }
            Doubt::HiddenPtx => {
                let cure = cures::how_to_reach(file, &gap.missing);
                let cure =
                    format!("leave out the PTX with a suffix, or require driver 580; or {cure}");
                let predicate = "plain PTX that PTX with a suffix may hide, before r580, from";
                Finding { cure: Some(cure), ..gpu_gaps::finding(file, sheet, gap, predicate) }
            }
        };
        sheet.findings.push(finding);
    }
}
