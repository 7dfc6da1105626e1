use super::shared::gaps::{self, AmongRawCubins, KernelChecker};
use super::shared::prelude::*;
use crate::gpu::{Target, arch_list};

pub(crate) static RULE: Rule = Rule {
    id: "unexpected-arch",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A kernel's module has a cubin outside `allowed-archs`.",
        why: "A stray cubin usually means that one file missed the project's flags and got \
            nvcc's default: sm_52 in CUDA 12, sm_75 in CUDA 13. Otherwise it is size that \
            nobody asked for. Only the number is compared, so allowing 90 allows sm_90a.",
        cure: "give this file the same `-gencode` flags or CUDA_ARCHITECTURES as the rest, or \
            allow the architecture",
        example: Example {
            policy: "allowed-archs: 80 90",
            fails: "nvcc -c extra.cu  # gets nvcc's default",
            passes: "nvcc -arch=sm_80 -c extra.cu",
        },
    },
    keys: &[&ALLOWED_ARCHS],
    selectors: Selectors::ALL,
    reads: Reads::Targets {
        is_faulty: |module, settings| module.targets().any(|image| is_stray(image, settings)),
        rests_on: |image, _| image.target().is_some(),
    },
    check: Check::File(check),
};

pub(super) static ALLOWED_ARCHS: Key<Vec<Target>> = Key {
    group: None,
    name: "allowed-archs",
    meaning: "The only architectures that may have a cubin.",
    selectors: Selectors::KERNELS,
    shape: Shape::Texts,
    read: |entry| entry.joined(arch_list::parse),
    demand: |_| Some(Demand::of(Counted::Modules).of_coverage()),
};

fn is_stray(image: Target, settings: Settings) -> bool {
    let Some(allowed) = settings.get(&ALLOWED_ARCHS) else { return false };
    !image.is_ptx()
        && allowed.value.iter().all(|it| it.device().renamed() != image.device().renamed())
}

fn check<'a>(file: &'a FileContext<'a>, output: &mut RuleOutput<'a>) {
    for gap in gaps::find(file, output, AmongRawCubins::Finding, check_kernel) {
        let predicate = format!("code for {}, which is not allowed", prose::list(&gap.missing));
        output.findings.push(Finding { missing: Vec::new(), ..gap.finding(&predicate) });
    }
}

fn check_kernel(checker: &mut KernelChecker<(), Target>) {
    let settings = checker.settings;
    let Some(allowed) = settings.get(&ALLOWED_ARCHS) else { return };
    if !allowed.value.iter().any(|&it| checker.concerns(it)) {
        return;
    }
    for image in checker.set.targets() {
        if is_stray(image, settings) {
            checker.lacks(allowed.setting.into(), settings.at(image.arch()), (), image);
        } else {
            checker.meets(allowed.setting.into(), settings.at(image.arch()));
        }
    }
}
