//! Which images a device can load, and which of them the driver picks.

use super::driver::Driver;
use super::table::{self, current_number};
use super::{Device, Machine, Suffix, Target, Version};

/// Tegra parts that share no machine code with their neighbours, in either direction.
const ISOLATED: [u32; 4] = [32, 53, 62, 72];

/// SMs that were isolated too until CUDA 13.2, and on which reports disagree.
const DISPUTED: [u32; 2] = [87, 88];

/// How an image reaches a GPU, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Route {
    /// Sources disagree on whether it loads.
    Uncertain,
    Jit,
    Native,
}

impl Route {
    /// Its name in JSON, where `None` is no route at all.
    pub fn name(route: Option<Self>) -> &'static str {
        match route {
            None => "none",
            Some(Self::Uncertain) => "uncertain",
            Some(Self::Jit) => "jit",
            Some(Self::Native) => "native",
        }
    }
}

/// How an image alone would reach `device`. `driver` is the oldest in use, if known.
pub(crate) fn route(target: Target, device: Device, driver: Option<Driver>) -> Option<Route> {
    let arch = target.arch();
    match (arch.gfx, device.gfx) {
        (None, None) => {}
        (Some(code), Some(_)) if code.is_spirv() => return Some(Route::Jit),
        (Some(code), Some(gpu)) => return code.loads_on(gpu).then_some(Route::Native),
        _ => return None,
    }
    let code = current_number(arch.number);
    let chip = current_number(device.sm);
    let in_family = code / 10 == chip / 10 && code <= chip;
    let loads = match (target, arch.suffix) {
        (_, Some(Suffix::Specific)) => code == chip,
        (Target::Ptx(_), None) => arch.number <= device.sm || code == chip,
        (Target::Ptx(_), Some(_)) => in_family,
        (Target::Cubin(_), _) => {
            code == chip || in_family && !ISOLATED.contains(&code) && !ISOLATED.contains(&chip)
        }
    };
    match target {
        _ if !loads => None,
        Target::Ptx(_) => Some(Route::Jit),
        Target::Cubin(_) if code == chip => Some(Route::Native),
        Target::Cubin(_) => across_minor(code, chip, driver),
    }
}

fn across_minor(code: u32, chip: u32, driver: Option<Driver>) -> Option<Route> {
    if !DISPUTED.contains(&code) && !DISPUTED.contains(&chip) {
        return Some(Route::Native);
    }
    match driver {
        // Tools and field reports agree that CUDA 12 refuses these.
        Some(Driver(cuda)) if cuda.major < 13 => None,
        Some(Driver(cuda)) if cuda >= Version::new(13, 2) && chip == 87 => Some(Route::Native),
        _ => Some(Route::Uncertain),
    }
}

/// What the driver takes a usable image by. The greatest wins.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Precedence {
    is_wanted_cubin: bool,
    route: Route,
    device: Device,
    suffix: Option<Suffix>,
}

/// The index of the image that the driver takes: a cubin before PTX, then the highest SM, then `a`,
/// `f`, plain; of AMD's, the processor's own before a generic one. PTX goes before a disputed cubin, since the kernel then loads whichever side is right.
pub(crate) fn pick(
    targets: impl Iterator<Item = Target>,
    machine: Machine,
) -> Option<(usize, Route)> {
    let driver = machine.driver();
    let mut best: Option<(Precedence, usize)> = None;
    for (index, target) in targets.enumerate() {
        let Some(route) = route(target, machine.gpu.device, driver) else { continue };
        let precedence = Precedence {
            is_wanted_cubin: !machine.allows_jit && !target.is_ptx(),
            route,
            device: target.device().renamed(),
            suffix: target.arch().suffix,
        };
        if best.as_ref().is_none_or(|(best, _)| precedence >= *best) {
            best = Some((precedence, index));
        }
    }
    best.map(|(precedence, index)| (index, precedence.route))
}

/// Whether a driver that goes by the highest SM alone would take `other`, and not `picked`. The
/// suffix of `other` then bars it from `device`, or it would have been picked.
pub(crate) fn hides(other: Target, picked: Target, device: Device) -> bool {
    picked.is_ptx()
        && other.is_ptx()
        && picked.device().renamed() < other.device().renamed()
        && other.device().renamed() < device.renamed()
}

/// Whether an image answers an entry of `archs`.
pub(crate) fn meets(image: Target, required: Target) -> bool {
    if let Some(wanted) = required.arch().gfx {
        return image.arch().gfx.is_some_and(|own| {
            own.name() == wanted.name() && (own == wanted || own.loads_on(wanted))
        });
    }
    let have = image.renamed().arch();
    let want = required.renamed().arch();
    if image.is_ptx() != required.is_ptx() || have.number != want.number {
        return false;
    }
    have == want || !required.is_ptx() && want.suffix.is_none() && load_alike(image, required)
}

fn load_alike(one: Target, other: Target) -> bool {
    let mut devices = table::SMS.iter().map(|sm| Device::sm(sm.number));
    devices.all(|device| route(one, device, None) == route(other, device, None))
}
#[cfg(test)]
mod tests {
    use super::*;

    fn target(text: &str) -> Target {
        Target::parse(text).unwrap()
    }

    #[test]
    fn ptx_rules_reproduce_ptxas() {
        let mut applicable = 0;
        for row in include_str!("../../tests/data/ptx-compat.tsv").lines().skip(1) {
            let [ptx, device, accepted, toolkit] = row.split('\t').collect::<Vec<_>>()[..] else {
                panic!("{row}");
            };
            let arch = target(ptx).arch();
            let toolkit_predates_target = match toolkit {
                "13.5" => false,
                "12.9" => [88, 107, 110].contains(&arch.number),
                _ => arch.number == 88 || arch.number >= 100,
            };
            if !toolkit_predates_target {
                applicable += 1;
                let found = route(Target::Ptx(arch), target(device).device(), None);
                assert_eq!(found == Some(Route::Jit), accepted == "true", "{row}");
            }
        }
        assert!(applicable > 1500, "{applicable}");
    }

    #[test]
    fn cubin_rules_match_nvlink() {
        for (cubin, sm, expected) in [
            ("sm_70", 75, Some(Route::Native)),
            ("sm_86", 89, Some(Route::Native)),
            ("sm_86", 80, None),
            ("sm_100", 107, Some(Route::Native)),
            ("sm_100", 101, None),
            ("sm_100", 120, None),
            ("sm_101a", 110, Some(Route::Native)),
            ("sm_120f", 121, Some(Route::Native)),
            ("sm_120a", 121, None),
            ("sm_70", 72, None),
            ("sm_72", 75, None),
            ("sm_80", 87, Some(Route::Uncertain)),
            ("sm_87", 89, Some(Route::Uncertain)),
        ] {
            assert_eq!(route(target(cubin), Device::sm(sm), None), expected, "{cubin} on {sm}");
        }
    }

    #[test]
    fn the_driver_settles_orin() {
        let on = |driver| route(target("sm_80"), Device::sm(87), Driver::parse(driver).ok());
        assert_eq!(
            [on("12.6"), on("13.0"), on("13.2")],
            [None, Some(Route::Uncertain), Some(Route::Native)]
        );
    }

    #[test]
    fn a_suffixed_cubin_meets_a_plain_requirement_if_it_loads_as_widely() {
        for (image, required, expected) in [
            ("sm_90a", "sm_90", true),
            ("sm_100f", "sm_100", true),
            ("sm_120a", "sm_120", false),
            ("sm_90", "sm_90a", false),
            ("sm_80", "sm_86", false),
            ("compute_90a", "compute_90", false),
            ("compute_80", "sm_80", false),
        ] {
            assert_eq!(meets(target(image), target(required)), expected, "{image} for {required}");
        }
    }
}
