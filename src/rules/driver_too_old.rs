use super::shared::prelude::*;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::shared::gaps::{self, AmongRawCubins, Trial};
use super::shared::gpu_gaps::{self, OnGpu};
use super::shared::imports;
use super::shared::keys::{DRIVER, GPUS};
use crate::diagnostic::Level;
use crate::gpu::driver::{Driver, Need};
use crate::gpu::{Gpu, Vendor};
use crate::linking::container;
use crate::load::{Obstacle, load};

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

/// The feature that asks too much, and the driver in the policy.
type DriverCause = (Need, Driver);

fn check<'a>(file: &'a FileContext<'a>, sheet: &mut Sheet<'a>) {
    let unlisted = file.code.possible_gpus();
    // The unlisted GPUs for which PTX asks too much.
    let mut compiling: BTreeMap<String, BTreeSet<Gpu>> = BTreeMap::new();
    let gaps =
        gaps::find(file, sheet, AmongRawCubins::Note, |trial: &mut Trial<DriverCause, String>| {
            let settings = trial.settings;
            let Some(driver) =
                settings.get(&DRIVER).filter(|_| trial.set.vendor() == Vendor::Nvidia)
            else {
                return;
            };
            let stated = *driver.value;
            for (on, asked) in gpu_gaps::on_each_gpu(file, trial) {
                // No driver would do for the others, which is what `unsupported-gpu` says.
                if on.served.own.reach().is_some() && !on.served.is_passed_over {
                    trial.record(asked, false);
                    let lack = too_new(&on).map(|need| ((need, stated), on.gpu.to_string()));
                    on.judge(file, trial, driver.written.into(), lack);
                }
            }
            if settings.get(&GPUS).is_some() {
                return;
            }
            for &gpu in unlisted.iter().filter(|gpu| settings.requires(gpu.device)) {
                let Some(on) = OnGpu::of(file, trial, gpu) else { continue };
                let Some(image) = on.image().filter(|_| !on.served.is_passed_over) else {
                    continue;
                };
                let need = too_new(&on).or(on.served.own.outlived_cubin());
                let need = need.filter(|need| need.driver() > stated);
                if need.is_some() && image.target.is_ptx() {
                    let users = compiling.entry(image.target.to_string()).or_default();
                    users.insert(Gpu::typical(gpu.device));
                }
                let lack = need.map(|need| ((need, stated), image.target.to_string()));
                trial.judge(driver.written.into(), on.settings, lack);
            }
        });
    for gap in gaps {
        let (need, stated) = gap.cause;
        let (names, needed) = (prose::list(&gap.missing), need.driver());
        let predicate = format!("{need} for {names}, which takes driver {needed}, not {stated}");
        let users: BTreeSet<&Gpu> =
            gap.missing.iter().filter_map(|image| compiling.get(image)).flatten().collect();
        let mut finding = Finding {
            cure: cure(need),
            waiver: waiver(needed),
            ..gap.finding(file, sheet, &predicate)
        };
        if !users.is_empty() {
            finding.details.insert(0, format!("that PTX is compiled for {}", prose::list(users)));
        }
        sheet.findings.push(finding);
    }
    sheet.notes.extend(later_drivers(file));
}

/// What the kernel's image needs, and the machine's driver lacks. `check_host` has the rest.
fn too_new(on: &OnGpu) -> Option<Need> {
    match on.served.own.obstacle? {
        Obstacle::OldDriver { need, .. } => need.filter(|need| !need.is_of_host()),
        _ => None,
    }
}

fn check_host<'a>(host: &'a HostContext<'a>, sheet: &mut Sheet<'a>) {
    let settings = host.settings();
    let Some(stated) = settings.get(&DRIVER) else { return };
    let Some(level) = sheet.level(settings) else { return };
    let host_file = host.host_file;
    let is_listed = settings.get(&GPUS).is_some();
    let mut gpus: Vec<Gpu> = settings.required_gpus().map(|(gpu, _)| gpu).collect();
    if !is_listed {
        gpus = host.file.map(|file| file.code.possible_gpus()).unwrap_or_default();
        gpus.retain(|&gpu| {
            let best = host_file.best_of(host_file.library(), settings.machine(gpu));
            best.is_some_and(|best| best.image.is_some())
        });
        if gpus.is_empty() {
            gpus.extend(Gpu::known());
        }
    }
    // Each GPU on which the file does not load, with the driver that it is held to there.
    let mut failing: Vec<(Gpu, Driver)> = Vec::new();
    for gpu in gpus {
        let loading = load(None, host_file, settings.machine(gpu));
        if let (Some(Obstacle::OldDriver { driver, .. }), None) = (loading.obstacle, loading.spared)
        {
            failing.push((gpu, driver));
        }
    }
    let all = host.needs().driver.iter().copied().chain(host_file.facts.release.map(Need::Release));
    let breaks = |need: &Need| failing.iter().any(|&(_, driver)| need.driver() > driver);
    let mut needs: Vec<Need> = all.filter(breaks).collect();
    needs.sort_by_key(|need| Reverse(need.driver()));
    if !needs.is_empty() || host.file.is_none() && host.host.uses_cuda() {
        sheet.record(stated.written, host.judged, Mark::broken_if(!needs.is_empty()));
    }
    let (imports, mut runtimes): (Vec<_>, Vec<_>) =
        needs.into_iter().partition(|need| matches!(need, Need::Import(..)));
    runtimes.dedup_by_key(|need| need.driver());
    // The cubins and the runtime of one toolkit are one cause.
    if sheet.findings.iter().any(|found| found.level <= level) {
        let images = || host.file.into_iter().flat_map(|file| file.code.file.inventory.images());
        let has_cubins_like = |need: &Need| {
            images().any(|image| {
                image.need().is_some_and(|own| {
                    matches!(own, Need::Toolkit(_)) && own.driver() == need.driver()
                })
            })
        };
        runtimes.retain(|need| !has_cubins_like(need));
    }
    for (subject, needs) in [("imports", imports), ("runtime", runtimes)] {
        let Some(&need) = needs.first() else { continue };
        let needed = need.driver();
        let also = |need: &Need| format!("{need} takes {}", need.driver());
        let message = format!("{need} takes driver {needed}, not {}", stated.value);
        sheet.findings.push(Finding {
            details: prose::first(5, "import", needs[1..].iter().map(also)),
            cure: cure(need),
            waiver: waiver(needed),
            subject: subject.into(),
            origin: Some(stated.written.origin.clone()),
            missing: failing
                .iter()
                .filter(|&&(_, driver)| is_listed && needed > driver)
                .map(|(gpu, _)| gpu.to_string())
                .collect(),
            ..sheet.finding(host.place, level, message)
        });
    }
}

/// What is inferred, or is not enforced everywhere.
fn check_likely<'a>(context: &'a BuildContext<'a>, sheet: &mut Sheet<'a>) {
    let mut warn = |place,
                    subject: &str,
                    cure: &str,
                    fault: &dyn Fn(Option<Gpu>, Driver) -> Option<String>| {
        let merged = context.policy.merged_for(place);
        let settings = merged.settings();
        let Some(stated) = settings.get(&DRIVER) else { return };
        let listed = settings
            .required_gpus()
            .filter_map(|(gpu, _)| Some((Some(gpu), settings.machine(gpu).driver()?)));
        let unlisted = settings.get(&GPUS).is_none().then_some((None, *stated.value));
        let faults = Vec::from_iter(
            listed.chain(unlisted).filter_map(|(gpu, driver)| Some((gpu, fault(gpu, driver)?))),
        );
        if let Some((_, message)) = faults.first()
            && let Some(level) = imports::level(context, sheet, place, Level::Warning)
        {
            sheet.findings.push(Finding {
                cure: Some(cure.into()),
                subject: subject.into(),
                origin: Some(stated.written.origin.clone()),
                missing: faults.iter().filter_map(|it| Some(it.0?.to_string())).collect(),
                ..sheet.finding(place, level, message)
            });
        }
    };
    for host in context.hosts.iter().filter(|host| host.binary.variant_of.is_none()) {
        let Some(ptx) = host.needs().ptx else { continue };
        let cure = "ask NVRTC for a cubin with `nvrtcGetCUBIN`, or install an NVRTC that is no newer than the driver";
        warn(host.place, "nvrtc", cure, &|_, driver| {
            let name = host.place.file_name();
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
        let cure = "start from a base image for an older CUDA, or set a lower NVIDIA_REQUIRE_CUDA; or raise `driver` and tell your users";
        warn(place, "image", cure, &|gpu, driver| {
            let (name, value) = container::unmet_requirement(world, gpu, driver)?;
            Some(format!(
                "the image's {name} asks for `{value}`, so it may not start with driver {driver}"
            ))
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
    let note = |((first, stated), gpus): ((Driver, Driver), BTreeSet<Gpu>)| {
        let gpus = prose::list(gpus.into_iter().map(Gpu::described));
        format!(
            "{stated} does not know {gpus}, which is judged at {first}, the first driver that does"
        )
    };
    later.into_iter().map(note).collect()
}

fn waiver(needed: Driver) -> Option<Waiver> {
    Waiver::of(format!("driver: {}", needed.in_a_policy()))
}

pub(super) fn cure(need: Need) -> Option<String> {
    Some(match need {
        Need::Zstd => "compress with LZ4, by passing `-compress-mode=speed` to nvcc, or require the newer driver",
        Need::Concat => "build without `-concat`, or require the newer driver",
        Need::Ptx(_) => "add a cubin for these GPUs so that they need no PTX, or build with an older toolkit",
        Need::Runtime(_) => "link the runtime of an older CUDA, and check that the build found the toolkit that you meant; or require the newer driver",
        Need::Import(..) => "look the function up with `cuGetProcAddress` where it is needed, or move its callers to a module of their own, with a newer `driver` in an override",
        Need::Parameters => "pass the large arguments through a pointer to device memory, or require the newer driver",
        Need::HiddenPtx => "leave out the PTX with a suffix, or add a cubin for these GPUs",
        Need::Toolkit(_) | Need::Release(_) => return None,
    }.into())
}
