use std::collections::BTreeMap;

use super::shared::gaps::{self, AmongRawCubins, Gap};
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

fn check<'a>(file: &'a FileContext<'a>, sheet: &mut Sheet<'a>) {
    let gaps = gaps::find(file, sheet, AmongRawCubins::Note, |trial| {
        for (on, asked) in gpu_gaps::on_each_gpu(file, trial) {
            let is_lost = on.served.best.reach().is_none() && !on.served.is_passed_over;
            match on.served.own.obstacle.filter(|_| is_lost) {
                // `check_host` says that once, and `unlaunchable` has the stack.
                Some(Obstacle::Retired { need, .. }) if need.is_of_host() => {
                    trial.record(asked, true)
                }
                Some(Obstacle::Stack) => trial.judge(asked, on.settings, None),
                obstacle => on.judge(file, trial, asked, obstacle.map(|it| (it, on.gpu))),
            }
        }
    });
    for gap in gaps {
        let waiver = Waiver::except("gpus", &gap.missing);
        sheet.findings.push(Finding { waiver, ..finding(file, sheet, gap) });
    }
}

/// Host code that needs a later driver than a retired GPU's last.
fn check_host<'a>(host: &'a HostContext<'a>, sheet: &mut Sheet<'a>) {
    let settings = host.settings();
    let mut retired: BTreeMap<_, Vec<Gpu>> = BTreeMap::new();
    for (gpu, asked) in settings.required_gpus() {
        let loading = load(None, host.host_file, settings.machine(gpu));
        let Some(Obstacle::Retired { need, last }) = loading.obstacle else { continue };
        let name = gpu.to_string();
        let is_said =
            |found: &Finding| found.level == Level::Error && found.missing.contains(&name);
        if loading.spared.is_none()
            && !sheet.findings.iter().any(is_said)
            && let Some(level) = sheet.level(settings.on_gpu(gpu.device, None))
        {
            if host.file.is_none() {
                sheet.record(asked, host.judged, Mark::Broken);
            }
            retired.entry((level, need, last)).or_default().push(gpu);
        }
    }
    for ((level, need, last), gpus) in retired {
        let (name, obstacle) = (host.place.file_name(), Obstacle::Retired { need, last });
        let message =
            format!("{name} cannot be loaded on {}, since {obstacle}", gpu_gaps::described(&gpus));
        sheet.findings.push(Finding {
            cure: Some(cures::for_retired(need, last)),
            subject: format!("host {}", prose::join(&gpus, " ")),
            origin: settings.get(&GPUS).map(|listed| listed.written.origin.clone()),
            missing: gpus.iter().map(Gpu::to_string).collect(),
            waiver: Waiver::except("gpus", &gpus),
            ..sheet.finding(host.place, level, message)
        });
    }
}

fn finding(file: &FileContext, sheet: &Sheet, gap: Gap<Obstacle, Gpu>) -> Finding {
    let gpus = gpu_gaps::described(&gap.missing);
    match gap.cause {
        Obstacle::Retired { need, last } => {
            let needed = need.driver();
            let predicate =
                format!("{need} for {gpus}, which takes driver {needed}; the last there is {last}");
            let cure = Some(cures::for_retired(need, last));
            return Finding { cure, ..gap.finding(file, sheet, &predicate) };
        }
        obstacle @ Obstacle::Processor(_) => {
            let name = file.place().file_name();
            return Finding {
                message: format!("{name} cannot be loaded on {gpus}, since {obstacle}"),
                details: Vec::new(),
                cure: Some(FOR_ARM.into()),
                ..gap.finding(file, sheet, "")
            };
        }
        _ => {}
    }
    if file.code.file.inventory.unregistered.is_none() && is_only_renamed(file, &gap) {
        let finding = gpu_gaps::finding(file, sheet, gap, "another mangled name in the image for");
        return Finding { level: Level::Warning, cure: Some(RENAMED.into()), ..finding };
    }
    let has_image = |set: &&ImageSet| {
        let picked = |&gpu: &Gpu| route::pick(set.targets(), file.settings().machine(gpu));
        gap.missing.iter().all(|gpu| matches!(picked(gpu), Some((_, Route::Native))))
    };
    let left_out = gap.sets.iter().all(has_image).then(|| LEFT_OUT.into());
    let finding = gpu_gaps::finding(file, sheet, gap, "no image for");
    Finding { cure: left_out.or(finding.cure.clone()), ..finding }
}

/// A return type is part of a mangled name, and `enable_if` can change it with the architecture.
/// Of two such names only one is ever launched, and without host code nothing tells which.
fn is_only_renamed(file: &FileContext, gap: &Gap<Obstacle, Gpu>) -> bool {
    let has_twin = |name: &Name, gpu: Gpu| {
        let machine = file.settings().machine(gpu);
        let mut holders =
            gap.sets.iter().filter(|set| set.kernels.iter().any(|kernel| kernel.name == name));
        holders.all(|set| {
            let mut twins = set
                .kernels
                .iter()
                .filter(|kernel| kernel.name != name && kernel.name.template() == name.template());
            twins.any(|twin| {
                load(Some(set.code(Some(twin))), &file.code.host, machine).reach().is_some()
                    && twin.name.identity() == name.identity()
            })
        })
    };
    (1..=MOST_RENAMED).contains(&gap.kernels.len())
        && gap
            .kernels
            .iter()
            .all(|kernel| gap.missing.iter().all(|&gpu| has_twin(&kernel.name, gpu)))
}
