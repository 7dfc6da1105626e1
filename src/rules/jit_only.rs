use super::shared::gaps::{self, AmongRawCubins};
use super::shared::gpu_gaps;
use super::shared::keys::JIT;
use super::shared::prelude::*;

pub(crate) static RULE: Rule = Rule {
    id: "jit-only",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A kernel reaches a GPU only through PTX.",
        why: "The driver then compiles the module at first use, which can take minutes, needs \
            a driver as new as the PTX, and leaves its registers and stack unknown.",
        cure: "add a cubin for this GPU's architecture",
        example: Example {
            policy: "gpus: H100\n\
                jit: false",
            fails: "TORCH_CUDA_ARCH_LIST=\"8.0+PTX\" pip wheel .",
            passes: "TORCH_CUDA_ARCH_LIST=\"8.0 9.0+PTX\" pip wheel .",
        },
    },
    keys: &[&JIT],
    selectors: Selectors::ALL,
    reads: Reads::Everything(Depth::Figures),
    check: Check::File(check),
};

fn check<'a>(file: &'a FileContext<'a>, sheet: &mut Sheet<'a>) {
    let gaps = gaps::find(file, sheet, AmongRawCubins::Note, |trial| {
        let Some(jit) = trial.settings.requirement(&JIT) else { return };
        for (on, asked) in gpu_gaps::on_each_gpu(file, trial) {
            let image = on.served.best.reach();
            if image.is_some() {
                trial.record(asked, false);
            }
            let is_jit = image.is_some_and(|image| image.target.is_ptx());
            trial.judge(jit.into(), on.settings, is_jit.then_some(((), on.gpu)));
        }
    });
    for gap in gaps {
        let waiver = Waiver::of("jit: true".into());
        sheet
            .findings
            .push(Finding { waiver, ..gpu_gaps::finding(file, sheet, gap, "only PTX for") });
    }
}
