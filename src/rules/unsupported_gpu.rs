use std::collections::BTreeMap;

use super::shared::finding::KernelFact;
use super::shared::gaps::{self, AmongRawCubins, Gap, KernelChecker};
use super::shared::keys::{COVERAGE, EXCEPT_GPUS, GPUS, REQUIRED_FROM};
use super::shared::prelude::*;
use super::shared::{cures, gpu_gaps};
use crate::device_code::ImageSet;
use crate::diagnostic::Level;
use crate::gpu::{Gpu, Route, route};
use crate::load::{Obstacle, load};
use crate::names::Name;

pub(crate) static RULE: Rule = Rule {
    id: "unsupported-gpu",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A kernel or its file cannot be loaded on a GPU in `gpus`.",
        why: "The launch would fail with \"no kernel image is available for execution on the \
            device\". The driver picks one image for a whole module, a cubin before PTX, so \
            a kernel that `#if __CUDA_ARCH__` leaves out of that image is lost even if \
            another image has it. A retired GPU cannot load an image, or host code, that needs a \
            newer driver than its last one. A GPU that is part of an Arm chip judges only the \
            files that could run beside it, and fails if there are none. A kernel that has an \
            image with no body is left to `stub-kernel`. One that only old images have, and \
            that host code never registers, is dead and no gap. Two things are warnings: a \
            package that has only raw cubins, none of which loads, and in a file without host \
            code, a kernel that the image has under another return type.",
        cure: "add an architecture that this GPU loads, or accept a deliberate gap with an override",
        example: Example {
            policy: "gpus: [T4, A100]",
            fails: "TORCH_CUDA_ARCH_LIST=\"8.0+PTX\" pip wheel .",
            passes: "TORCH_CUDA_ARCH_LIST=\"7.5 8.0+PTX\" pip wheel .",
        },
    },
    keys: &[&GPUS, &COVERAGE, &REQUIRED_FROM, &EXCEPT_GPUS],
    selectors: Selectors::ALL,
    reads: Reads::Everything(Depth::Figures),
    check: Check::FileAndHost(check, check_host),
};

const LEFT_OUT: &str = "the module is built for this GPU, so look for an `#if __CUDA_ARCH__` around the \
    kernel or its launch";

const RENAMED: &str = "the launch works only if host code asks for that name; keep `__CUDA_ARCH__` out of \
    the kernel's signature";

const FOR_ARM: &str = "check a build for aarch64 in the same run, or take the GPU out of `gpus`";

/// Bounds a search that is quadratic. Real cases have up to three.
const MOST_RENAMED: usize = 64;

fn check<'a>(file: &'a FileContext<'a>, output: &mut RuleOutput<'a>) {
    for gap in gaps::find(file, output, AmongRawCubins::Note, check_kernel) {
        let waiver = Waiver::except("gpus", &gap.missing);
        output.findings.push(Finding { waiver, ..finding(file, gap) });
    }
}

fn check_kernel(checker: &mut KernelChecker<Obstacle, Gpu>) {
    for (on, requirement) in gpu_gaps::on_each_gpu(checker) {
        let is_lost = on.served.best.reach().is_none() && !on.served.is_passed_over;
        match if is_lost { on.served.own.obstacle } else { None } {
            // `check_host` says that once.
            Some(Obstacle::Retired { need, .. }) if need.is_of_host() => {
                checker.record(requirement, true)
            }
            // `unlaunchable` has the stack.
            None | Some(Obstacle::Stack) => checker.meets(requirement, on.settings),
            Some(obstacle) => on.lacks(checker, requirement, obstacle, on.gpu),
        }
    }
}
/// Host code that needs a later driver than a retired GPU's last.
fn check_host<'a>(host: &'a HostContext<'a>, output: &mut RuleOutput<'a>) {
    let settings = host.settings();
    let mut retired: BTreeMap<_, Vec<Gpu>> = BTreeMap::new();
    for (gpu, requirement) in settings.required_gpus() {
        let loading = load(None, host.host_file, settings.machine(gpu));
        let Some(Obstacle::Retired { need, last }) = loading.obstacle else { continue };
        let name = gpu.to_string();
        let is_said =
            output.findings.iter().any(|it| it.level == Level::Error && it.missing.contains(&name));
        if loading.spared.is_none()
            && !is_said
            && let Some(level) = output.level(settings.on_gpu(gpu.device, None))
        {
            if host.file.is_none() {
                output.record(requirement, host.judged, Mark::Broken);
            }
            retired.entry((level, need, last)).or_default().push(gpu);
        }
    }
    for ((level, need, last), gpus) in retired {
        let name = host.place.file_name();
        let obstacle = Obstacle::Retired { need, last };
        let message =
            format!("{name} cannot be loaded on {}, since {obstacle}", gpu_gaps::described(&gpus));
        output.findings.push(Finding {
            cure: Some(cures::for_retired(need, last)),
            subject: format!("host {}", prose::join(&gpus, " ")),
            origin: settings.get(&GPUS).map(|listed| listed.setting.origin.clone()),
            missing: gpus.iter().map(Gpu::to_string).collect(),
            waiver: Waiver::except("gpus", &gpus),
            ..output.finding_in(host.binary, level, message)
        });
    }
}

fn finding(file: &FileContext, gap: Gap<Obstacle, Gpu>) -> Finding {
    let gpus = gpu_gaps::described(&gap.missing);
    match gap.cause {
        Obstacle::Retired { need, last } => {
            let needed = need.driver();
            let predicate =
                format!("{need} for {gpus}, which takes driver {needed}; the last there is {last}");
            let cure = Some(cures::for_retired(need, last));
            return Finding { cure, ..gap.finding(&predicate) };
        }
        obstacle @ Obstacle::Processor(_) => {
            let name = file.place().file_name();
            return Finding {
                message: format!("{name} cannot be loaded on {gpus}, since {obstacle}"),
                details: Vec::new(),
                cure: Some(FOR_ARM.into()),
                ..gap.finding("")
            };
        }
        _ => {}
    }
    if file.code.file.inventory.unregistered.is_none() && is_only_renamed(file, &gap) {
        let finding = gpu_gaps::finding(file, gap, "another mangled name in the image for");
        return Finding { level: Level::Warning, cure: Some(RENAMED.into()), ..finding };
    }
    let is_left_out = gap.sets.iter().all(|set| is_built_for(file, set, &gap.missing));
    let mut finding = gpu_gaps::finding(file, gap, "no image for");
    if is_left_out {
        finding.cure = Some(LEFT_OUT.into());
    }
    finding
}

fn is_built_for(file: &FileContext, set: &ImageSet, gpus: &[Gpu]) -> bool {
    let settings = file.settings();
    gpus.iter().all(|&gpu| {
        matches!(route::pick(set.targets(), settings.machine(gpu)), Some((_, Route::Native)))
    })
}
/// A return type is part of a mangled name, and `enable_if` can change it with the architecture.
/// Of two such names only one is ever launched, and without host code nothing tells which.
fn is_only_renamed(file: &FileContext, gap: &Gap<Obstacle, Gpu>) -> bool {
    if !(1..=MOST_RENAMED).contains(&gap.kernels.len()) {
        return false;
    }
    for KernelFact { name, .. } in &gap.kernels {
        for set in &gap.sets {
            let holds_it = set.kernels.iter().any(|kernel| kernel.name == name);
            if holds_it && !gap.missing.iter().all(|&gpu| has_twin(file, set, name, gpu)) {
                return false;
            }
        }
    }
    true
}

/// Whether the same kernel loads on the GPU under another mangled name.
fn has_twin(file: &FileContext, set: &ImageSet, name: &Name, gpu: Gpu) -> bool {
    let machine = file.settings().machine(gpu);
    set.kernels.iter().any(|twin| {
        twin.name != name
            && twin.name.template() == name.template()
            && load(Some(set.code(Some(twin))), &file.code.host, machine).reach().is_some()
            && twin.name.identity() == name.identity()
    })
}
