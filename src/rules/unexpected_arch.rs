use super::shared::gaps::{self, AmongRawCubins};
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
    demand: |_| Some(Demand::of(Counted::Modules)),
};

fn is_stray(image: Target, settings: Settings) -> bool {
    let device = |target: Target| target.device().renamed();
    let allows =
        |allowed: &[Target]| allowed.iter().any(|&allowed| device(allowed) == device(image));
    !image.is_ptx() && settings.get(&ALLOWED_ARCHS).is_some_and(|allowed| !allows(allowed.value))
}

fn check<'a>(file: &'a FileContext<'a>, sheet: &mut Sheet<'a>) {
    let gaps = gaps::find(file, sheet, AmongRawCubins::Finding, |trial| {
        let settings = trial.settings;
        let Some(allowed) = settings.requirement(&ALLOWED_ARCHS) else { return };
        if settings
            .get(&ALLOWED_ARCHS)
            .is_some_and(|list| !list.value.iter().any(|&it| trial.concerns(it)))
        {
            return;
        }
        for image in trial.set.targets() {
            let stray = is_stray(image, settings).then_some(((), image));
            trial.judge(allowed.into(), settings.at(image.arch()), stray);
        }
    });
    for gap in gaps {
        let predicate = format!("code for {}, which is not allowed", prose::list(&gap.missing));
        sheet
            .findings
            .push(Finding { missing: Vec::new(), ..gap.finding(file, sheet, &predicate) });
    }
}
