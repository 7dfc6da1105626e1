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

fn check<'a>(file: &'a FileContext<'a>, output: &mut RuleOutput<'a>) {
    let settings = file.settings();
    let baseline = settings.requirement(&BASELINE);
    let mut unlisted = Vec::new();
    if baseline.is_some() && file.baseline.is_some() {
        unlisted.extend(Gpu::known().filter(|&gpu| is_unlisted_and_in_doubt(file, gpu)));
    }
    let mut since = if unlisted.is_empty() {
        None
    } else {
        SinceBaseline::new(file, |gpu| unlisted.contains(gpu))
    };
    let gaps = gaps::find(file, output, AmongRawCubins::Note, |checker| {
        for (on, requirement) in gpu_gaps::on_each_gpu(checker) {
            if let Some(doubt) = doubt(on.served.best.reach()) {
                checker.lacks(requirement, on.settings, doubt, on.gpu);
            }
        }
        let Some((since, baseline)) = since.as_mut().zip(baseline) else { return };
        for (on, change) in since.changes(checker) {
            if doubt(change.old).is_none()
                && let Some(doubt) = doubt(change.new)
            {
                checker.lacks(baseline.into(), on.settings, doubt, Gpu::typical(on.gpu.device));
            }
        }
    });
    for gap in gaps {
        let finding = match gap.cause {
            Doubt::DisputedCubin => {
                gpu_gaps::finding(file, gap, "only a cubin that may not load on")
            }
            Doubt::HiddenPtx => {
                let cure = cures::how_to_reach(file, &gap.missing);
                let cure =
                    format!("leave out the PTX with a suffix, or require driver 580; or {cure}");
                let predicate = "plain PTX that PTX with a suffix may hide, before r580, from";
                Finding { cure: Some(cure), ..gpu_gaps::finding(file, gap, predicate) }
            }
        };
        output.findings.push(finding);
    }
}

fn is_unlisted_and_in_doubt(file: &FileContext, gpu: Gpu) -> bool {
    let settings = file.settings();
    if settings.required_gpus().any(|(listed, _)| listed.device == gpu.device) {
        return false;
    }
    let machine = settings.machine(gpu);
    file.code
        .facts
        .codes
        .iter()
        .any(|code| doubt(load(Some(code), &file.code.host, machine).reach()).is_some())
}
