//! The answer to one occupancy question.

use std::io::{self, Write};

use serde_json::json;

use super::escape::write_json;
use crate::gpu::occupancy::LaunchNeeds;
use crate::prose::{self, count, percent};

/// The most registers with which one more block fits, and that launch.
fn next_step(launch: LaunchNeeds) -> Option<LaunchNeeds> {
    let now = launch.occupancy().active_blocks;
    launch
        .registers_for(|occupancy| occupancy.active_blocks > now)
        .map(|registers| LaunchNeeds { registers, ..launch })
}

pub(crate) fn write_text(launch: LaunchNeeds, out: &mut dyn Write) -> io::Result<()> {
    let found = launch.occupancy();
    let LaunchNeeds { device, block_size, registers, shared_bytes, .. } = launch;
    writeln!(
        out,
        "{device}, {block_size} threads, {registers} registers, {} B shared",
        prose::number(shared_bytes)
    )?;
    if found.active_blocks == 0 {
        writeln!(out, "cannot launch")?;
    } else {
        let blocks = count(found.active_blocks as usize, "block");
        writeln!(
            out,
            "{} occupancy: {blocks} per SM, {} of {} warps",
            percent(found.percent()),
            found.active_warps,
            found.max_warps
        )?;
    }
    writeln!(out, "limited by {}", prose::list(found.limiter_names()))?;
    writeln!(
        out,
        "{registers} registers allow blocks of up to {} threads",
        launch.max_block_size()
    )?;
    if let Some(better) = next_step(launch) {
        writeln!(
            out,
            "{} registers would give {}",
            better.registers,
            percent(better.occupancy().percent())
        )?;
    }
    launch.device.caveat().iter().try_for_each(|caveat| writeln!(out, "note: {caveat}"))
}

pub(crate) fn write_json_form(launch: LaunchNeeds, out: &mut dyn Write) -> io::Result<()> {
    let found = launch.occupancy();
    let report = json!({
        "version": 1,
        "sm": launch.device.to_string(),
        "active_blocks": found.active_blocks,
        "active_warps": found.active_warps,
        "max_warps": found.max_warps,
        "occupancy_percent": found.percent(),
        "limiters": found.limiter_names(),
        "max_block_size": launch.max_block_size(),
        "registers_for_more_blocks": next_step(launch).map(|better| better.registers),
        "notes": Vec::from_iter(launch.device.caveat()),
    });
    write_json(&report, out)
}
