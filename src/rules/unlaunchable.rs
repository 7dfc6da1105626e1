use super::engine::context::FileContext;
use super::engine::launch::{self, Case};
use super::engine::templates::{Breach, Group};
use super::{Check, Definition};
use crate::finding::{Finding, Rule};
use crate::gpu::occupancy::{Limiter, MAX_LOCAL_BYTES};
use crate::prose;

pub(super) const RULE: Definition = Definition {
    summary: "A kernel cannot be launched with its block size.",
    why: "The launch would fail with \"too many resources requested for launch\", often on one \
        architecture alone, where the compiler gave the kernel more registers. The block size \
        is the smaller of `block-size` and the bound that the kernel declares. With \
        `sources`, each launch whose block size is a constant is judged too, and may not exceed \
        the kernel's `__launch_bounds__`. Dynamic shared memory \
        is not in the binary, and is not counted.",
    cure: "declare the block size with `__launch_bounds__`, so that the compiler keeps within it",
    key: "block-size",
    check: Check::File(check),
};

fn check(file: &FileContext) -> Vec<Finding> {
    let finding = |group: &Group<Case>| {
        let Case { gpu, launch, .. } = &group.worst().more;
        let (threads, on) = (prose::number(launch.block_size), gpu.described());
        let message = format!("{} cannot launch with {threads} threads on {on}", group.title());
        let by_bound = group
            .worst()
            .more
            .broken_bound()
            .map(|bound| format!("launch it with {} threads{}", bound.threads, bound.leeway));
        let fitting = launch.registers_for(|occupancy| occupancy.active_blocks > 0);
        let cure = fitting.filter(|_| launch.occupancy().active_blocks == 0).map(|registers| {
            format!(
                "add `__launch_bounds__({})`, which holds it to {registers} registers, or launch \
                at most {} threads",
                launch.block_size,
                launch.max_block_size()
            )
        });
        Finding {
            cure: by_bound.or(cure),
            ..group.finding(file, Rule::Unlaunchable, message, |breach| obstacle(&breach.more))
        }
    };
    launch::findings(file, breach, finding)
}

fn breach(case: Case) -> Option<Breach<Case>> {
    let (origin, level) = (case.origin?, case.settings.level(Rule::Unlaunchable)?);
    let occupancy = case.launch.occupancy();
    let (actual, limit) = match (case.broken_bound(), case.row.function.local_bytes) {
        (Some(bound), _) => (case.launch.block_size, bound.threads),
        (_, Some(local)) if local > MAX_LOCAL_BYTES => (local, MAX_LOCAL_BYTES),
        _ if occupancy.active_blocks > 0 => return None,
        _ => (
            case.launch.registers,
            case.launch.registers_for(|occupancy| occupancy.active_blocks > 0).unwrap_or(0),
        ),
    };
    Some(Breach {
        row: case.row,
        level,
        origin,
        actual: actual.into(),
        limit: limit.into(),
        gravity: actual.into(),
        more: case,
    })
}

fn obstacle(case: &Case) -> String {
    if let Some(bound) = case.broken_bound() {
        return format!("{} {} threads", bound.source, bound.threads);
    }
    let launch = case.launch;
    match case.row.function.local_bytes {
        Some(local) if local > MAX_LOCAL_BYTES => format!(
            "{} B of local memory, above the 512 KiB that a thread can have",
            prose::number(local)
        ),
        _ if launch.occupancy().limiters.contains(&Limiter::Shared) => {
            format!("{} B of static shared memory", prose::number(launch.shared_bytes))
        }
        _ => format!("{} registers allow {} threads", launch.registers, launch.max_block_size()),
    }
}
