use super::shared::cures;
use super::shared::gaps::{self, AmongRawCubins};
use super::shared::keys::{ALSO_ARCHS, ARCHS, REQUIRE_PTX};
use super::shared::ledger::Asked;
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

fn named(settings: Settings<'_>) -> impl Iterator<Item = (Target, Asked<'_>)> {
    settings.required_targets().filter(|(target, _)| target.is_ptx())
}

fn is_faulty(module: &Module, settings: Settings) -> bool {
    named(settings).any(|(ptx, _)| !module.targets().any(|image| meets(image, ptx)))
        || settings.portable_ptx().next().is_some()
            && !module.targets().any(Target::is_portable_ptx)
}

fn rests_on(image: &Image, settings: Settings) -> bool {
    image.target().is_some_and(|image| {
        named(settings).any(|(ptx, _)| meets(image, ptx))
            || image.is_portable_ptx() && settings.portable_ptx().next().is_some()
    })
}

fn check<'a>(file: &'a FileContext<'a>, sheet: &mut Sheet<'a>) {
    let newest = file
        .code
        .devices()
        .into_iter()
        .rfind(|it| it.vendor() == Vendor::Nvidia)
        .unwrap_or(Device::FUTURE);
    let to_add = Target::Ptx(newest.arch());
    let gaps = gaps::find(file, sheet, AmongRawCubins::Note, |trial| {
        let (set, settings) = (trial.set, trial.settings);
        for (ptx, asked) in named(settings) {
            if !trial.concerns(ptx) {
                continue;
            }
            let is_held = set.targets().any(|image| meets(image, ptx));
            trial.judge(
                asked,
                settings.at(ptx.arch()),
                (!is_held).then_some((WantedPtx::Named, ptx)),
            );
        }
        // Adding the PTX that is named cures this too.
        let (is_reported, is_lacking) =
            (trial.has_lack(), !set.targets().any(Target::is_portable_ptx));
        for asked in settings.portable_ptx().filter(|_| set.vendor() == Vendor::Nvidia) {
            match is_reported {
                true => trial.record(asked, is_lacking),
                false => trial.judge(
                    asked,
                    settings.at(to_add.arch()),
                    is_lacking.then_some((WantedPtx::Portable, to_add)),
                ),
            }
        }
    });
    for gap in gaps {
        let cure = gap.unless_pooled(cures::how_to_add(file, &gap.missing));
        let finding = match gap.cause {
            WantedPtx::Named => {
                let predicate = format!("no PTX for {}", prose::list(&gap.missing));
                gap.finding(file, sheet, &predicate)
            }
            WantedPtx::Portable => Finding {
                subject: "ptx".into(),
                missing: vec!["ptx".into()],
                ..gap.finding(file, sheet, "no PTX that future GPUs can compile")
            },
        };
        let waiver = Waiver::except("archs", &finding.missing);
        sheet.findings.push(Finding { cure, waiver, ..finding });
    }
}
