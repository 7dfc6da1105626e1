use super::shared::gaps::{self, AmongRawCubins, KernelChecker};
use super::shared::prelude::*;
use crate::device_code::Slot;

pub(crate) static RULE: Rule = Rule {
    id: "debug-build",
    default: DefaultLevel::Error,
    page: Page {
        summary: "Device code was built with `-G`.",
        why: "`-G` turns off optimisation, so kernels run many times slower, and their figures \
            say nothing of a release build. `-lineinfo` is not a debug build.",
        cure: "remove `-G` (`--device-debug`) from the nvcc flags; `-lineinfo` keeps source \
            lines at no cost in speed",
        example: Example {
            policy: "archs: 80",
            fails: "nvcc -G -arch=sm_80 -c ops.cu",
            passes: "nvcc -lineinfo -arch=sm_80 -c ops.cu",
        },
    },
    keys: &[],
    selectors: Selectors::ALL,
    reads: Reads::Targets {
        is_faulty: |module, _| module.images.iter().any(|image| image.debug),
        rests_on: |_, _| false,
    },
    check: Check::File(check),
};

fn check<'a>(file: &'a FileContext<'a>, output: &mut RuleOutput<'a>) {
    if file.code.sets.iter().flat_map(|set| &set.slots).any(is_debug) {
        for gap in gaps::find(file, output, AmongRawCubins::Note, check_kernel) {
            output.findings.push(gap.finding("been built with -G"));
        }
    }
}

fn check_kernel(checker: &mut KernelChecker<(), String>) {
    for slot in &checker.set.slots {
        if is_debug(slot) {
            checker.fault(checker.settings.at(slot.target.arch()), ());
        }
    }
}

fn is_debug(slot: &Slot) -> bool {
    slot.image.debug && !slot.is_fallback
}
