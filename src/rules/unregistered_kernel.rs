use super::shared::gaps::{self, AmongRawCubins};
use super::shared::keys::{BASELINE, GPUS};
use super::shared::prelude::*;
use crate::device_code::Registration;

pub(crate) static RULE: Rule = Rule {
    id: "unregistered-kernel",
    default: DefaultLevel::Warning,
    page: Page {
        summary: "Host code never registers a kernel that its module's newest image has.",
        why: "Its launch would fail with \"invalid device function\" or \"named symbol not \
            found\" on every GPU. nvcc registers the kernels of the last `-gencode`, so a \
            template that `#if __CUDA_ARCH__` instantiates only for new GPUs is lost when an \
            old architecture comes last. A kernel counts as registered if its mangled name \
            stands in the file's constant data. Under `coverage: file` no one kernel is \
            needed, so the rule does not apply.",
        cure: "put the newest architecture last in the list, or keep `__CUDA_ARCH__` out of the \
            code that launches or instantiates the kernel",
        example: Example {
            policy: "gpus: A100",
            fails: "cmake -DCMAKE_CUDA_ARCHITECTURES=\"80;75\"  # with a launch under #if __CUDA_ARCH__ >= 800",
            passes: "cmake -DCMAKE_CUDA_ARCHITECTURES=\"75;80\"",
        },
    },
    keys: &[&GPUS, &BASELINE],
    selectors: Selectors::KERNELS,
    reads: Reads::Everything(Depth::Classes),
    check: Check::File(check),
};

fn check<'a>(file: &'a FileContext<'a>, output: &mut RuleOutput<'a>) {
    let gaps = gaps::find::<(), String>(file, output, AmongRawCubins::Note, |checker| {
        let is_missing = checker.kernel.is_some_and(|it| it.registration == Registration::Missing);
        if is_missing && !file.is_judged_whole(checker.settings) {
            checker.fault(checker.settings, ());
        }
    });
    for gap in gaps {
        output.findings.push(gap.finding("no registration in host code, and cannot be launched"));
    }
}
