use super::shared::keys::{BLOCK_SIZE, GROWTH, growth_demand};
use super::shared::launch::{gpus_of, launch_of};
use super::shared::prelude::*;

use super::shared::sources::location;
use super::shared::templates::{self, Breach, TemplateGroup};
use crate::baseline::figures::USUAL_BLOCK_SIZE;
use crate::baseline::{Basis, Known, LaunchRecord};
use crate::device_code::Row;
use crate::gpu::Gpu;
use crate::gpu::occupancy::LaunchNeeds;
use crate::inventory::resource::Resource;
use crate::inventory::saturate;
use crate::policy::values;

pub(crate) static RULE: Rule = Rule {
    id: "occupancy-drop",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A kernel lost more occupancy since the baseline than `growth.occupancy` allows.",
        why: "Occupancy falls in steps, so two more registers can halve it while twenty change \
            nothing. Each build is judged at the block size and the dynamic shared memory of its \
            own launches in `sources`, which a snapshot records. A baseline that has none is \
            judged at the new build's. Without such a launch the \
            size is `block-size`, or else the kernel's declared bound, or else 256 threads. A new \
            instantiation is held to the worst figures of its template. Refreshing the baseline accepts a drop.",
        cure: "bring its registers or shared memory back down, or its block size back",
        example: Example {
            policy: "baseline: cudagate.lock  # 64 registers, launched with 512 threads on a T4\n\
                growth: {occupancy: 0}",
            fails: "__global__ void step(…)  // 70 registers: 100% to 50%",
            passes: "__global__ void __launch_bounds__(512, 2) step(…)",
        },
    },
    keys: &[&OCCUPANCY],
    selectors: Selectors::ALL,
    reads: Reads::Everything(Depth::Figures),
    check: Check::File(check),
};

static OCCUPANCY: Key<f64> = Key {
    group: Some(&GROWTH),
    name: "occupancy",
    meaning: "The points of occupancy that a kernel may lose, such as 0 or 12.5.",
    selectors: Selectors::ALL,
    shape: Shape::Amount,
    read: |entry| entry.one(values::points),
    demand: |_| growth_demand(Counted::Kernels),
};

/// One kernel on one GPU, in the baseline and now.
struct OccupancyChange {
    gpu: Gpu,
    launches: [LaunchNeeds; 2],
    /// Where the block size comes from, to follow "threads".
    source: &'static str,
    /// The launch in the sources, if it is not as it was.
    changed_launch: Option<LaunchRecord>,
}

impl OccupancyChange {
    /// To the tenth that reports show.
    fn percents(&self) -> [f64; 2] {
        self.launches.map(|launch| (launch.occupancy().percent() * 10.0).round() / 10.0)
    }
}

fn check<'a>(file: &'a FileContext<'a>, output: &mut RuleOutput<'a>) {
    let Some(pair) = &file.baseline else { return };
    let now = Known::new(pair.now, pair.now);
    let mut breaches = Vec::new();
    for row in file.code.rows().filter(|row| pair.known.has_template(row.kernel.name)) {
        let settings = file.settings_of(&row);
        let Some(allowed) = settings.get(&OCCUPANCY) else { continue };
        let Some(level) = output.level(settings) else { continue };
        if output.measure(file, row, allowed.setting, Resource::Registers).is_none() {
            continue;
        }
        let launched = now.kernel(row.kernel.name.identity()).map_or(&[][..], |it| &it.launches);
        for comparison in comparisons(file, &row, &pair.known, launched, settings) {
            let [before, actual] = comparison.percents();
            let limit = ((before - allowed.value) * 10.0).round() / 10.0;
            let judged = Judged::row(allowed.setting, file, &row);
            output.record(allowed.setting, judged, Mark::broken_if(actual < limit));
            if actual < limit {
                let origin = &allowed.setting.origin;
                let gravity = before - actual;
                breaches.push(Breach {
                    row,
                    level,
                    origin,
                    actual,
                    limit,
                    gravity,
                    more: comparison,
                });
            }
        }
    }
    output.findings.extend(templates::group(breaches).iter().map(|group| finding(file, group)));
}

/// `launched` are its launches in the sources.
fn comparisons(
    file: &FileContext,
    row: &Row,
    known: &Known,
    launched: &[LaunchRecord],
    settings: Settings,
) -> Vec<OccupancyChange> {
    let Some(registers) = known_figure(known, row, Resource::Registers) else { return Vec::new() };
    let shared_bytes = known_figure(known, row, Resource::Shared).unwrap_or(0);
    let bound = row.function.required_threads.or(row.function.max_threads);
    let old = known.kernel(row.kernel.name.identity());
    let old_bound = old.and_then(|old| old.threads);
    let old_barriers = old.and_then(|old| old.code(row.slot.target)?.barriers);
    let barriers = old_barriers.or(row.function.barriers).unwrap_or(0);
    // The block size in the baseline and now, where no launch gives one.
    let (sizes, source) = match (settings.value(&BLOCK_SIZE), bound.or(old_bound)) {
        (Some(size), _) if row.function.required_threads.is_none() => (
            [old_bound, bound].map(|bound| bound.map_or(size, |bound| bound.min(size))),
            "by `block-size`",
        ),
        (_, Some(size)) => ([old_bound.unwrap_or(size), size], "its declared bound"),
        _ => ([USUAL_BLOCK_SIZE; 2], "assumed"),
    };
    let old_launches = old.map_or(&[][..], |old| &old.launches);
    let gone = Vec::from_iter(old_launches.iter().filter(|it| !launched.contains(it)));
    let unlaunched = [LaunchRecord { threads: None, dynamic_shared: 0 }];
    let mut comparisons = Vec::new();
    for gpu in gpus_of(file, row, settings) {
        let kernel = launch_of(row, gpu, 1);
        let old_kernel = LaunchNeeds { registers, shared_bytes, barriers, ..kernel };
        for launch in if launched.is_empty() { &unlaunched } else { launched } {
            // A launch that has changed stands in place of the worst that is gone.
            let mut before = None;
            if !launched.is_empty() && !old_launches.contains(launch) {
                let alike =
                    gone.iter().filter(|old| old.threads.is_some() == launch.threads.is_some());
                let replaced = alike.map(|old| at(old, sizes[0], old_kernel));
                before = replaced.min_by_key(|it| it.occupancy().active_warps);
            }
            comparisons.push(OccupancyChange {
                gpu,
                launches: [
                    before.unwrap_or(at(launch, sizes[0], old_kernel)),
                    at(launch, sizes[1], kernel),
                ],
                source: if launch.threads.is_some() { "as launched" } else { source },
                changed_launch: before.map(|_| *launch),
            });
        }
    }
    comparisons
}

/// Only one for the same architecture.
fn known_figure(known: &Known, row: &Row, resource: Resource) -> Option<u32> {
    match known.figure(row, resource)? {
        (_, Basis::OtherArchitectures) => None,
        (figure, _) => Some(saturate(figure)),
    }
}

/// A kernel's needs at a launch. `size` is for a launch whose block is not known.
fn at(launch: &LaunchRecord, size: u32, kernel: LaunchNeeds) -> LaunchNeeds {
    LaunchNeeds {
        block_size: launch.threads.unwrap_or(size),
        shared_bytes: kernel.shared_bytes.saturating_add(launch.dynamic_shared),
        ..kernel
    }
}

fn finding(file: &FileContext, group: &TemplateGroup<OccupancyChange>) -> Finding {
    let Breach { row, limit, gravity, more: worst, .. } = group.worst();
    let [before, now] = worst.percents().map(prose::percent);
    let [old, new] = worst.launches;
    let message = format!(
        "{} fell from {before} to {now} occupancy on {} at {} threads ({}); the least allowed is {}",
        group.title(),
        worst.gpu.described(),
        new.block_size,
        worst.source,
        prose::percent(*limit)
    );
    let mut finding = group.finding(file, &RULE, message, figure);
    if new.registers > old.registers
        && let Some(registers) = new.registers_for(|it| it.percent() + 0.05 >= *limit)
    {
        finding.cure =
            Some(format!("cap it with `__maxnreg__({registers})` or `__launch_bounds__`"));
    }
    let mut sites = file.sites.iter().chain(&file.other_sites.shared_only);
    let site = sites.find(|it| {
        Some(it.record()) == worst.changed_launch && it.kernels.contains(&row.kernel.name)
    });
    finding.source = site.map(|site| location(site.file, site.launch.position));
    finding.waiver = group.waiver(format!("growth: {{occupancy: {}}}", gravity.ceil()));
    finding.if_intended = Some(file.review.way_to_accept());
    finding
}

fn figure(breach: &Breach<OccupancyChange>) -> String {
    let [before, now] = breach.more.percents().map(prose::percent);
    let [old, new] = breach.more.launches;
    let mut causes = Vec::new();
    for (old, new, what) in [
        (old.registers, new.registers, "registers"),
        (old.shared_bytes, new.shared_bytes, "B shared"),
        (old.barriers, new.barriers, "barriers"),
        (old.block_size, new.block_size, "threads"),
    ] {
        if old != new {
            causes.push(format!("{old} to {new} {what}"));
        }
    }
    format!("{before} to {now} ({})", causes.join(", "))
}
