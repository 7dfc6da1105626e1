use super::shared::cures;
use super::shared::gaps::{self, AmongRawCubins, KernelChecker};
use super::shared::keys::{ALSO_ARCHS, ARCHS, EXCEPT_ARCHS, REQUIRED_FROM};
use super::shared::ledger::Requirement;
use super::shared::prelude::*;
use crate::gpu::route::meets;
use crate::gpu::{Target, Vendor};

pub(crate) static RULE: Rule = Rule {
    id: "missing-arch",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A kernel's module lacks a cubin that `archs` requires.",
        why: "On a GPU with no image, the launch fails with \"no kernel image is available for \
            execution on the device\". Each translation unit is judged alone, since one can \
            be built with other flags than the rest. A suffixed cubin meets a plain \
            requirement if it loads wherever the plain one would: sm_90a and sm_100f do, \
            sm_120a does not.",
        cure: "add the architecture to the build, or accept a deliberate gap with an override",
        example: Example {
            policy: "archs: 7.5 8.0",
            fails: "TORCH_CUDA_ARCH_LIST=\"8.0\" pip wheel .",
            passes: "TORCH_CUDA_ARCH_LIST=\"7.5 8.0\" pip wheel .",
        },
    },
    keys: &[&ARCHS, &ALSO_ARCHS, &REQUIRED_FROM, &EXCEPT_ARCHS],
    selectors: Selectors::ALL,
    reads: Reads::Targets {
        is_faulty: |module, settings| {
            required(settings).any(|(cubin, _)| !module.targets().any(|image| meets(image, cubin)))
        },
        rests_on: |image, settings| {
            image
                .target()
                .is_some_and(|image| required(settings).any(|(cubin, _)| meets(image, cubin)))
        },
    },
    check: Check::File(check),
};

fn required(settings: Settings<'_>) -> impl Iterator<Item = (Target, Requirement<'_>)> {
    settings.required_targets().filter(|(target, _)| !target.is_ptx())
}

fn check<'a>(file: &'a FileContext<'a>, output: &mut RuleOutput<'a>) {
    for gap in gaps::find(file, output, AmongRawCubins::Note, check_kernel) {
        let code = if gap.missing.iter().all(|it| it.vendor() == Vendor::Nvidia) {
            "cubin"
        } else {
            "machine code"
        };
        let predicate = format!("no {code} for {}", prose::list(&gap.missing));
        let cure = gap.unless_pooled(cures::how_to_add(file, &gap.missing));
        let waiver = Waiver::except("archs", &gap.missing);
        output.findings.push(Finding { cure, waiver, ..gap.finding(&predicate) });
    }
}

fn check_kernel(checker: &mut KernelChecker<(), Target>) {
    for (cubin, requirement) in required(checker.settings) {
        checker.holds(requirement, cubin, ());
    }
}
