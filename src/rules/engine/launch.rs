//! The launches that `block-size` and `min-occupancy` are judged by.

use super::context::FileContext;
use crate::catalog::Row;
use crate::finding::Origin;
use crate::gpu::device::Gpu;
use crate::gpu::occupancy::Launch;
use crate::policy::Settings;

/// For `min-occupancy`, where neither the policy nor the kernel gives a block size.
const USUAL_BLOCK_SIZES: [u32; 6] = [32, 64, 128, 256, 512, 1024];

/// One kernel's cubin on one GPU.
pub(in crate::rules) struct Case<'a> {
    pub row: Row<'a>,
    pub settings: &'a Settings,
    pub gpu: Gpu,
    pub launch: Launch,
    /// What gave the block size; `None` if the kernel did, or it is the best of the usual ones.
    pub origin: Option<&'a Origin>,
}

/// Each measured image on every listed GPU that would pick it or, with no list, on its own SM.
pub(in crate::rules) fn cases<'a>(file: &'a FileContext<'a>) -> Vec<Case<'a>> {
    if !file.may_have(Settings::has_launch_requirement) {
        return Vec::new();
    }
    let mut cases = Vec::new();
    for row in file.subject.rows().filter(Row::is_measured) {
        let settings = file.settings_of(&row);
        let (Some(registers), true) = (row.function.registers, settings.has_launch_requirement())
        else {
            continue;
        };
        let asked = settings.block_size.get();
        let bounded =
            asked.map(|asked| asked.value).into_iter().chain(row.function.max_threads).min();
        for gpu in gpus_of(&row, settings) {
            let launch = |block_size| Launch {
                sm: gpu.sm,
                block_size,
                registers,
                shared_bytes: row.function.shared_bytes.unwrap_or(0),
                barriers: row.function.barriers.unwrap_or(0),
            };
            let best = || {
                USUAL_BLOCK_SIZES
                    .map(launch)
                    .into_iter()
                    .max_by_key(|launch| launch.occupancy().active_warps)
            };
            let launch = row.function.required_threads.or(bounded).map(launch).or_else(best);
            cases.extend(launch.map(|launch| Case {
                row,
                settings,
                gpu,
                launch,
                origin: asked.map(|asked| &asked.origin),
            }));
        }
    }
    cases
}

pub(in crate::rules) fn gpus_of(row: &Row, settings: &Settings) -> Vec<Gpu> {
    if settings.gpus.get().is_none() {
        return vec![Gpu::from_sm(row.slot.target.arch().number)];
    }
    let picks_this = |gpu: &Gpu| {
        let picked = row.unit.reach(Some(row.kernel), gpu.sm, settings.driver.value());
        // A pool can hold several images for one target, and host code may load any of them.
        picked.is_some_and(|(_, slot)| slot.target == row.slot.target)
    };
    settings.required_gpus().filter(picks_this).collect()
}
