use super::shared::cures;
use super::shared::gaps::{self, AmongRawCubins, KernelChecker};
use super::shared::keys::{ALSO_ARCHS, ARCHS, REQUIRE_PTX};
use super::shared::ledger::Requirement;
use super::shared::prelude::*;
use crate::gpu::route::meets;
use crate::gpu::{Device, Target, Vendor};
use crate::inventory::{Image, Module};

pub(crate) static RULE: Rule = Rule {
    id: "missing-ptx",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A kernel's module lacks required PTX.",
        why: "PTX is what a driver compiles for a GPU that is newer than every cubin. \
            `require-ptx` asks for any PTX without an `a` or `f` suffix, since suffixed PTX \
            stays within one GPU or family; PTX named in `archs` must be there exactly. \
            After a device link, the PTX of the pre-link modules counts if every one of them \
            has it.",
        cure: "add `+PTX` to the newest entry of TORCH_CUDA_ARCH_LIST, or a `-virtual` entry to \
            CMAKE_CUDA_ARCHITECTURES",
        example: Example {
            policy: "require-ptx: true",
            fails: "TORCH_CUDA_ARCH_LIST=\"8.0 9.0\" pip wheel .",
            passes: "TORCH_CUDA_ARCH_LIST=\"8.0 9.0+PTX\" pip wheel .",
        },
    },
    keys: &[&REQUIRE_PTX, &ARCHS, &ALSO_ARCHS],
    selectors: Selectors::ALL,
    reads: Reads::Targets { is_faulty, rests_on },
    check: Check::File(check),
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum WantedPtx {
    /// Any PTX without a suffix.
    Portable,
    Named,
}

fn named(settings: Settings<'_>) -> impl Iterator<Item = (Target, Requirement<'_>)> {
    settings.required_targets().filter(|(target, _)| target.is_ptx())
}

fn is_faulty(module: &Module, settings: Settings) -> bool {
    named(settings).any(|(ptx, _)| !module.targets().any(|image| meets(image, ptx)))
        || !settings.portable_ptx().is_empty() && !module.targets().any(Target::is_portable_ptx)
}

fn rests_on(image: &Image, settings: Settings) -> bool {
    image.target().is_some_and(|image| {
        named(settings).any(|(ptx, _)| meets(image, ptx))
            || image.is_portable_ptx() && !settings.portable_ptx().is_empty()
    })
}

fn check<'a>(file: &'a FileContext<'a>, output: &mut RuleOutput<'a>) {
    let newest = file
        .code
        .devices()
        .into_iter()
        .rfind(|it| it.vendor() == Vendor::Nvidia)
        .unwrap_or(Device::FUTURE);
    let to_add = Target::Ptx(newest.arch());
    for gap in
        gaps::find(file, output, AmongRawCubins::Note, |checker| check_kernel(checker, to_add))
    {
        let cure = gap.unless_pooled(cures::how_to_add(file, &gap.missing));
        let finding = match gap.cause {
            WantedPtx::Named => {
                let predicate = format!("no PTX for {}", prose::list(&gap.missing));
                gap.finding(&predicate)
            }
            WantedPtx::Portable => Finding {
                subject: "ptx".into(),
                missing: vec!["ptx".into()],
                ..gap.finding("no PTX that future GPUs can compile")
            },
        };
        let waiver = Waiver::except("archs", &finding.missing);
        output.findings.push(Finding { cure, waiver, ..finding });
    }
}

fn check_kernel(checker: &mut KernelChecker<WantedPtx, Target>, to_add: Target) {
    for (ptx, requirement) in named(checker.settings) {
        checker.holds(requirement, ptx, WantedPtx::Named);
    }
    if checker.set.vendor() != Vendor::Nvidia {
        return;
    }
    // Adding the PTX that is named cures this too.
    let is_reported = checker.has_lack();
    let is_lacking = !checker.set.targets().any(Target::is_portable_ptx);
    let settings = checker.settings.at(to_add.arch());
    for requirement in checker.settings.portable_ptx() {
        if is_reported {
            checker.record(requirement, is_lacking);
        } else if is_lacking {
            checker.lacks(requirement, settings, WantedPtx::Portable, to_add);
        } else {
            checker.meets(requirement, settings);
        }
    }
}
