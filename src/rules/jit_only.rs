use super::shared::gaps::{self, AmongRawCubins, KernelChecker};
use super::shared::gpu_gaps;
use super::shared::keys::JIT;
use super::shared::prelude::*;
use crate::gpu::Gpu;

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

fn check<'a>(file: &'a FileContext<'a>, output: &mut RuleOutput<'a>) {
    for gap in gaps::find(file, output, AmongRawCubins::Note, check_kernel) {
        let waiver = Waiver::of("jit: true".into());
        output.findings.push(Finding { waiver, ..gpu_gaps::finding(file, gap, "only PTX for") });
    }
}

fn check_kernel(checker: &mut KernelChecker<(), Gpu>) {
    let Some(jit) = checker.settings.requirement(&JIT) else { return };
    for (on, listed) in gpu_gaps::on_each_gpu(checker) {
        let image = on.served.best.reach();
        if image.is_some() {
            checker.record(listed, false);
        }
        if image.is_some_and(|image| image.target.is_ptx()) {
            checker.lacks(jit.into(), on.settings, (), on.gpu);
        } else {
            checker.meets(jit.into(), on.settings);
        }
    }
}
