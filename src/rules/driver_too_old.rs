use super::engine::context::FileContext;
use super::engine::gaps;
use super::{Check, Definition};
use crate::catalog::{Kernel, Slot, Unit};
use crate::finding::{Finding, Rule};
use crate::gpu::driver::{Driver, Need};
use crate::gpu::load::meets;
use crate::policy::Settings;
use crate::prose;

pub(super) const RULE: Definition = Definition {
    summary: "An image needs a newer driver than `driver`.",
    why: "A driver refuses PTX of a newer ISA than its own, cubins from a newer major CUDA \
        release, and compression that it predates. Each GPU in `gpus` is judged by the image \
        that it would load, at the later of `driver` and the first driver that knew the GPU. \
        With no `gpus`, every cubin and all required PTX is judged.",
    cure: "build with an older toolkit, or raise `driver` and tell your users",
    key: "driver",
    check: Check::File(check),
};

/// The feature that asks too much, the driver in the policy, and the GPUs or images affected.
type Lack = (Need, Driver, Vec<String>);

fn check(file: &FileContext) -> Vec<Finding> {
    if !file.may_have(|settings| settings.driver.get().is_some()) {
        return Vec::new();
    }
    let gaps = gaps::find(file, Rule::DriverTooOld, |unit, kernel, settings| {
        let driver = settings.driver.get()?;
        let too_new = |(name, sm, slot): (String, u32, &Slot)| {
            let need = slot.image.need()?;
            (need.driver() > driver.value.max(Driver::first_for(sm))).then_some((name, need))
        };
        let (mut names, needs): (Vec<_>, Vec<_>) =
            loaded(unit, kernel, settings).into_iter().filter_map(too_new).unzip();
        names.dedup();
        Some(((Need::strictest(needs)?, driver.value, names), &driver.origin))
    });
    let finding = |gap: gaps::Gap<Lack>| {
        let (need, stated, names) = gap.lack.clone();
        let predicate = format!(
            "{need} for {}, which takes driver {}, not {stated}",
            prose::list(&names),
            need.driver()
        );
        let mut finding = gap.finding(file, Rule::DriverTooOld, &names, &predicate);
        finding.cure = cure(need);
        finding
    };
    gaps.into_iter().map(finding).collect()
}

/// Each image to judge, with the name and SM of what would load it.
fn loaded<'a>(
    unit: &'a Unit,
    kernel: Option<&'a Kernel>,
    settings: &Settings,
) -> Vec<(String, u32, &'a Slot<'a>)> {
    if settings.gpus.get().is_some() {
        let picked = |sm| unit.reach(kernel, sm, settings.driver.value()).map(|(_, slot)| slot);
        return settings
            .required_gpus()
            .filter_map(|gpu| Some((gpu.to_string(), gpu.sm, picked(gpu.sm)?)))
            .collect();
    }
    let is_required = |slot: &&Slot| {
        let target = slot.target;
        if !target.is_ptx() {
            return settings.requires_sm(target.arch().number);
        }
        settings.required_targets().any(|required| meets(target, required))
            || target.is_portable_ptx() && settings.portable_ptx_origin().is_some()
            || kernel.is_some_and(|kernel| unit.is_ptx_only(kernel))
    };
    let held = unit.candidates(kernel).filter_map(|(slot, holds)| holds.then_some(slot));
    let mut slots: Vec<&Slot> = held.filter(is_required).collect();
    slots.sort_by_key(|slot| slot.target);
    slots
        .into_iter()
        .map(|slot| (slot.target.to_string(), slot.target.arch().number, slot))
        .collect()
}

pub(super) fn cure(need: Need) -> Option<String> {
    Some(match need {
        Need::Zstd => "compress with LZ4, by passing `-compress-mode=speed` to nvcc, or require the newer driver",
        Need::Concat => "build without `-concat`, or require the newer driver",
        Need::Ptx(_) => "add a cubin for these GPUs so that they need no PTX, or build with an older toolkit",
        Need::Toolkit(_) => return None,
    }.into())
}
