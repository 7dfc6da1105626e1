use super::shared::prelude::*;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::shared::cures;
use super::shared::gaps::{self, AmongRawCubins, KernelChecker};
use super::shared::gpu_gaps::{self, OnGpu};
use super::shared::keys::{DRIVER, GPUS};
use crate::diagnostic::Level;
use crate::gpu::driver::{Driver, Need};
use crate::gpu::{Gpu, Vendor};
use crate::input::Place;
use crate::linking::container;
use crate::load::{Obstacle, load};
use crate::policy::SettingValue;

pub(crate) static RULE: Rule = Rule {
    id: "driver-too-old",
    default: DefaultLevel::Error,
    page: Page {
        summary: "An image, or host code, needs a newer driver than `driver`.",
        why: "A driver refuses PTX of a newer ISA than its own, cubins from a newer major CUDA \
            release, and compression that it predates. Each GPU in `gpus` is judged by the \
            image that it would load, at the later of `driver` and the first driver that \
            knew the GPU. With no `gpus`, every known GPU that has an image is judged so. Host \
            code needs a driver that has every function that it imports, and that runs its \
            shared runtime. A weak or delay-loaded import does not count. One of NVIDIA's \
            libraries needs at least the driver of its CUDA release. NVML is part of the driver, \
            and a shim in the package spares the imports that it defines. Two things are \
            warnings: an image's `NVIDIA_REQUIRE_CUDA`, and a file that has NVRTC write PTX \
            which the driver is too old for.",
        cure: "build with an older toolkit, or raise `driver` and tell your users",
        example: Example {
            policy: "gpus: A100\n\
                driver: 535",
            fails: "nvcc -arch=sm_80 -compress-mode=size -c ops.cu  # zstd needs r550",
            passes: "nvcc -arch=sm_80 -compress-mode=speed -c ops.cu",
        },
    },
    keys: &[&DRIVER],
    selectors: Selectors::ALL,
    reads: Reads::Everything(Depth::Figures),
    check: Check::AndBuild(&Check::FileAndHost(check, check_host), check_likely),
};

/// A feature that asks too much of the driver in the policy.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cause {
    need: Need,
    stated: Driver,
}

/// For each image of PTX that asks too much, the GPUs outside any list that would compile it.
type PtxUsers = BTreeMap<String, BTreeSet<Gpu>>;

fn check<'a>(file: &'a FileContext<'a>, output: &mut RuleOutput<'a>) {
    let possible = file.code.possible_gpus();
    let mut ptx_users = PtxUsers::new();
    let gaps = gaps::find(file, output, AmongRawCubins::Note, |checker| {
        let Some(driver) = checker.settings.get(&DRIVER) else { return };
        match checker.settings.get(&GPUS) {
            _ if checker.set.vendor() != Vendor::Nvidia => {}
            Some(_) => check_listed(checker, driver),
            None => check_unlisted(checker, driver, &possible, &mut ptx_users),
        }
    });
    for gap in gaps {
        let Cause { need, stated } = gap.cause;
        let names = prose::list(&gap.missing);
        let predicate =
            format!("{need} for {names}, which takes driver {}, not {stated}", need.driver());
        let users: BTreeSet<&Gpu> =
            gap.missing.iter().filter_map(|image| ptx_users.get(image)).flatten().collect();
        let mut finding = Finding {
            cure: cures::for_need(need),
            waiver: waiver(need),
            ..gap.finding(&predicate)
        };
        if !users.is_empty() {
            finding.details.insert(0, format!("that PTX is compiled for {}", prose::list(users)));
        }
        output.findings.push(finding);
    }
    output.notes.extend(later_drivers(file));
}

fn check_listed<'a>(
    checker: &mut KernelChecker<'a, '_, Cause, String>,
    driver: SettingValue<'a, Driver>,
) {
    for (on, requirement) in gpu_gaps::on_each_gpu(checker) {
        // No driver would do for these, which is what `unsupported-gpu` says.
        if on.served.own.reach().is_none() || on.served.is_passed_over {
            continue;
        }
        checker.record(requirement, false);
        match too_new(&on) {
            Some(need) => {
                let cause = Cause { need, stated: *driver.value };
                on.lacks(checker, driver.setting.into(), cause, on.gpu.to_string());
            }
            None => checker.meets(driver.setting.into(), on.settings),
        }
    }
}

/// Without `gpus`, each image is judged on every GPU that could take it.
fn check_unlisted<'a>(
    checker: &mut KernelChecker<'a, '_, Cause, String>,
    driver: SettingValue<'a, Driver>,
    gpus: &[Gpu],
    ptx_users: &mut PtxUsers,
) {
    let stated = *driver.value;
    for &gpu in gpus {
        if !checker.settings.requires(gpu.device) {
            continue;
        }
        let Some(on) = OnGpu::of(checker, gpu).filter(|on| !on.served.is_passed_over) else {
            continue;
        };
        let Some(image) = on.image() else { continue };
        match too_new(&on).or(on.served.own.outlived_cubin()) {
            Some(need) if need.driver() > stated => {
                let name = image.target.to_string();
                if image.target.is_ptx() {
                    ptx_users.entry(name.clone()).or_default().insert(Gpu::typical(gpu.device));
                }
                checker.lacks(driver.setting.into(), on.settings, Cause { need, stated }, name);
            }
            _ => checker.meets(driver.setting.into(), on.settings),
        }
    }
}

/// What the kernel's image needs, and the machine's driver lacks. `check_host` has the rest.
fn too_new(on: &OnGpu) -> Option<Need> {
    match on.served.own.obstacle? {
        Obstacle::OldDriver { need, .. } => need.filter(|need| !need.is_of_host()),
        _ => None,
    }
}

fn check_host<'a>(host: &'a HostContext<'a>, output: &mut RuleOutput<'a>) {
    let settings = host.settings();
    let Some(stated) = settings.get(&DRIVER) else { return };
    let Some(level) = output.level(settings) else { return };
    let failing = failing_gpus(host);
    let mut needs = host.needs().driver.to_vec();
    needs.extend(host.host_file.facts.release.map(Need::Release));
    needs.retain(|need| failing.iter().any(|&(_, driver)| need.driver() > driver));
    needs.sort_by_key(|need| Reverse(need.driver()));
    if !needs.is_empty() || host.file.is_none() && host.host.uses_cuda() {
        output.record(stated.setting, host.judged, Mark::broken_if(!needs.is_empty()));
    }
    let (imports, mut runtimes): (Vec<_>, Vec<_>) =
        needs.into_iter().partition(|need| matches!(need, Need::Import(..)));
    runtimes.dedup_by_key(|need| need.driver());
    // The cubins and the runtime of one toolkit are one cause.
    if let Some(file) = host.file
        && output.findings.iter().any(|found| found.level <= level)
    {
        for image in file.code.file.inventory.images() {
            if let Some(own @ Need::Toolkit(_)) = image.need() {
                runtimes.retain(|need| need.driver() != own.driver());
            }
        }
    }
    for (subject, needs) in [("imports", imports), ("runtime", runtimes)] {
        let [need, others @ ..] = &needs[..] else { continue };
        let mut missing = Vec::new();
        for &(gpu, driver) in &failing {
            if settings.get(&GPUS).is_some() && need.driver() > driver {
                missing.push(gpu.to_string());
            }
        }
        let message = format!("{need} takes driver {}, not {}", need.driver(), stated.value);
        let others = others.iter().map(|need| format!("{need} takes {}", need.driver()));
        output.findings.push(Finding {
            details: prose::first(5, "import", others),
            cure: cures::for_need(*need),
            waiver: waiver(*need),
            subject: subject.into(),
            origin: Some(stated.setting.origin.clone()),
            missing,
            ..output.finding_in(host.binary, level, message)
        });
    }
}

/// Each GPU on which the host code does not load, with the driver that it is held to there.
fn failing_gpus(host: &HostContext) -> Vec<(Gpu, Driver)> {
    let settings = host.settings();
    let host_file = host.host_file;
    let mut gpus: Vec<Gpu> = settings.required_gpus().map(|(gpu, _)| gpu).collect();
    if settings.get(&GPUS).is_none() {
        gpus = host.file.map(|file| file.code.possible_gpus()).unwrap_or_default();
        gpus.retain(|&gpu| {
            let best = host_file.best_of(host_file.library(), settings.machine(gpu));
            best.is_some_and(|best| best.image.is_some())
        });
        if gpus.is_empty() {
            gpus.extend(Gpu::known());
        }
    }
    let mut failing = Vec::new();
    for gpu in gpus {
        let loading = load(None, host_file, settings.machine(gpu));
        if loading.spared.is_none()
            && let Some(Obstacle::OldDriver { driver, .. }) = loading.obstacle
        {
            failing.push((gpu, driver));
        }
    }
    failing
}

/// What is inferred, or is not enforced everywhere.
fn check_likely<'a>(context: &'a BuildContext<'a>, output: &mut RuleOutput<'a>) {
    for host in context.hosts.iter().filter(|host| host.binary.variant_of.is_none()) {
        let Some(ptx) = host.needs().ptx else { continue };
        let name = host.place.file_name();
        warn(context, output, host.place, NVRTC, |_, driver| {
            (ptx.driver > driver).then(|| {
                format!(
                    "{name} has NVRTC {} write PTX, which takes driver {}, not {driver}",
                    ptx.nvrtc, ptx.driver
                )
            })
        });
    }
    for world in &context.build.worlds {
        let Some(place) = &world.place else { continue };
        warn(context, output, place, IMAGE, |gpu, driver| {
            let (name, value) = container::unmet_requirement(world, gpu, driver)?;
            Some(format!(
                "the image's {name} asks for `{value}`, so it may not start with driver {driver}"
            ))
        });
    }
}

struct Warning {
    subject: &'static str,
    cure: &'static str,
}

const NVRTC: Warning = Warning {
    subject: "nvrtc",
    cure: "ask NVRTC for a cubin with `nvrtcGetCUBIN`, or install an NVRTC that is no newer than the driver",
};

const IMAGE: Warning = Warning {
    subject: "image",
    cure: "start from a base image for an older CUDA, or set a lower NVIDIA_REQUIRE_CUDA; or raise \
           `driver` and tell your users",
};

/// `fault` gives the message for a listed GPU, or for any GPU if there is no list, with its driver.
fn warn(
    context: &BuildContext,
    output: &mut RuleOutput,
    place: &Place,
    warning: Warning,
    fault: impl Fn(Option<Gpu>, Driver) -> Option<String>,
) {
    let merged = context.policy.merged_for(place);
    let settings = merged.settings();
    let Some(stated) = settings.get(&DRIVER) else { return };
    let mut message = if settings.get(&GPUS).is_none() { fault(None, *stated.value) } else { None };
    let mut missing = Vec::new();
    for (gpu, _) in settings.required_gpus() {
        if let Some(driver) = settings.machine(gpu).driver()
            && let Some(fault) = fault(Some(gpu), driver)
        {
            message.get_or_insert(fault);
            missing.push(gpu.to_string());
        }
    }
    if let Some(message) = message
        && let Some(level) = output.level_or(settings, Level::Warning)
    {
        output.findings.push(Finding {
            cure: Some(warning.cure.into()),
            subject: warning.subject.into(),
            origin: Some(stated.setting.origin.clone()),
            missing,
            ..output.finding(place, level, message)
        });
    }
}

/// Says which GPUs are not held to the stated driver, since it does not know them.
fn later_drivers(file: &FileContext) -> Vec<String> {
    let mut later: BTreeMap<(Driver, Driver), BTreeSet<Gpu>> = BTreeMap::new();
    let built = file.code.devices();
    for settings in file.selections.all.iter().map(|selection| selection.merged.settings()) {
        let Some(stated) = settings.value(&DRIVER) else { continue };
        let gpus: Vec<Gpu> = match settings.get(&GPUS) {
            Some(_) => settings.required_gpus().map(|(gpu, _)| gpu).collect(),
            None => built.iter().map(|&device| device.into()).collect(),
        };
        for gpu in gpus.into_iter().filter(|gpu| gpu.device.first_driver() > stated) {
            later.entry((gpu.device.first_driver(), stated)).or_default().insert(gpu);
        }
    }
    let mut notes = Vec::new();
    for ((first, stated), gpus) in later {
        let gpus = prose::list(gpus.into_iter().map(Gpu::described));
        notes.push(format!(
            "{stated} does not know {gpus}, which is judged at {first}, the first driver that does"
        ));
    }
    notes
}
fn waiver(need: Need) -> Option<Waiver> {
    Waiver::of(format!("driver: {}", need.driver().in_a_policy()))
}
