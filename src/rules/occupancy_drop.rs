use std::collections::HashMap;

use super::resource_growth::{GROWTH, demand};
use super::shared::keys::BLOCK_SIZE;
use super::shared::launch::{gpus_of, launch_of};
use super::shared::prelude::*;
use super::shared::sites::Site;
use super::shared::templates::{self, Breach, TemplateGroup};
use crate::baseline::figures::USUAL_BLOCK_SIZE;
use crate::baseline::{Basis, Known};
use crate::device_code::Row;
use crate::gpu::Gpu;
use crate::gpu::occupancy::LaunchNeeds;
use crate::inventory::resource::Resource;
use crate::inventory::saturate;
use crate::names::Name;
use crate::policy::values;

pub(crate) static RULE: Rule = Rule {
    id: "occupancy-drop",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A kernel lost more occupancy since the baseline than `growth.occupancy` allows.",
        why: "Occupancy falls in steps, so two more registers can halve it while twenty change \
            nothing. Both builds are judged at the block size of each launch in `sources` that \
            has a constant one, and with its dynamic shared memory. Without such a launch the \
            size is `block-size`, or else the kernel's declared bound, or else 256 threads. A new \
            instantiation is held to the worst figures of its template.",
        cure: "bring its registers or shared memory back down; if the loss is intended, refresh \
            the baseline with `cudagate snapshot`",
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
    demand: |_| demand(Counted::Kernels),
};

/// One kernel on one GPU, in the baseline and now.
struct OccupancyChange {
    gpu: Gpu,
    launches: [LaunchNeeds; 2],
    /// Where the block size comes from, to follow "threads".
    source: &'static str,
}

impl OccupancyChange {
    /// To the tenth that reports show.
    fn percents(&self) -> [f64; 2] {
        self.launches.map(|launch| (launch.occupancy().percent() * 10.0).round() / 10.0)
    }
}

fn check<'a>(file: &'a FileContext<'a>, sheet: &mut Sheet<'a>) {
    let Some(pair) = &file.baseline else { return };
    let mut launched: HashMap<&Name, Vec<&Site>> = HashMap::new();
    for site in &file.sites {
        for name in &site.kernels {
            launched.entry(name).or_default().push(site);
        }
    }
    let mut breaches = Vec::new();
    for row in file.code.rows().filter(|row| pair.known.has_template(row.kernel.name)) {
        let settings = file.settings_of(&row);
        let Some(allowed) = settings.get(&OCCUPANCY) else { continue };
        let Some(level) = sheet.level(settings) else { continue };
        if sheet.measure(file, row, allowed.written, Resource::Registers).is_none() {
            continue;
        }
        let launched = launched.get(row.kernel.name).map_or(&[][..], Vec::as_slice);
        for comparison in comparisons(file, &row, &pair.known, launched, settings) {
            let [before, actual] = comparison.percents();
            let limit = ((before - allowed.value) * 10.0).round() / 10.0;
            let judged = Judged::row(allowed.written, file, &row);
            sheet.record(allowed.written, judged, Mark::broken_if(actual < limit));
            if actual < limit {
                let (origin, gravity) = (&allowed.written.origin, before - actual);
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
    sheet.findings.extend(templates::group(breaches).iter().map(|group| finding(file, group)));
}

/// `launched` are its launches in the sources.
fn comparisons(
    file: &FileContext,
    row: &Row,
    known: &Known,
    launched: &[&Site],
    settings: Settings,
) -> Vec<OccupancyChange> {
    let known_figure = |resource| match known.figure(row, resource)? {
        (_, Basis::OtherArchitectures) => None,
        (figure, _) => Some(saturate(figure)),
    };
    let Some(registers) = known_figure(Resource::Registers) else { return Vec::new() };
    let shared_bytes = known_figure(Resource::Shared).unwrap_or(0);

    let bound = row.function.required_threads.or(row.function.max_threads);
    let old = known.kernel(row.kernel.name.identity());
    let old_bound = old.and_then(|old| old.threads);
    let old_barriers = old.and_then(|old| old.code(row.slot.target)?.barriers);
    let barriers = old_barriers.or(row.function.barriers).unwrap_or(0);
    // Each case is the block size in the baseline and now, and the dynamic shared memory of both.
    let (cases, source) = match (launched, settings.value(&BLOCK_SIZE), bound.or(old_bound)) {
        ([_, ..], ..) => {
            let case = |site: &&Site| (site.threads(), site.threads(), site.dynamic_shared());
            (launched.iter().map(case).collect(), "as launched")
        }
        (_, Some(size), _) if row.function.required_threads.is_none() => {
            let within = |bound: Option<u32>| bound.map_or(size, |bound| bound.min(size));
            (vec![(within(old_bound), within(bound), 0)], "by `block-size`")
        }
        (.., Some(size)) => (vec![(old_bound.unwrap_or(size), size, 0)], "its declared bound"),
        _ => (vec![(USUAL_BLOCK_SIZE, USUAL_BLOCK_SIZE, 0)], "assumed"),
    };
    let mut comparisons = Vec::new();
    for gpu in gpus_of(file, row, settings) {
        for &(old_size, size, dynamic_shared) in &cases {
            let before =
                LaunchNeeds { registers, shared_bytes, barriers, ..launch_of(row, gpu, old_size) };
            let mut launches = [before, launch_of(row, gpu, size)];
            for launch in &mut launches {
                launch.shared_bytes = launch.shared_bytes.saturating_add(dynamic_shared);
            }
            comparisons.push(OccupancyChange { gpu, launches, source });
        }
    }
    comparisons
}

fn finding(file: &FileContext, group: &TemplateGroup<OccupancyChange>) -> Finding {
    let Breach { limit, more: worst, .. } = group.worst();
    let ([before, now], launch) = (worst.percents().map(prose::percent), worst.launches[1]);
    let message = format!(
        "{} fell from {before} to {now} occupancy on {} at {} threads ({}); the least allowed is {}",
        group.title(),
        worst.gpu.described(),
        launch.block_size,
        worst.source,
        prose::percent(*limit)
    );
    let cure = launch.registers_for(|it| it.percent() + 0.05 >= *limit).map(|registers| {
        format!("cap it with `__maxnreg__({registers})` or `__launch_bounds__`; if the loss is intended, refresh the baseline with `cudagate snapshot`")
    });
    let figure = |breach: &Breach<OccupancyChange>| {
        let ([before, now], [old, new]) =
            (breach.more.percents().map(prose::percent), breach.more.launches);
        let changes = [
            (old.registers, new.registers, "registers"),
            (old.shared_bytes, new.shared_bytes, "B shared"),
            (old.barriers, new.barriers, "barriers"),
            (old.block_size, new.block_size, "threads"),
        ];
        let changes = changes.iter().filter(|(old, new, _)| old != new);
        let causes =
            prose::join(changes.map(|(old, new, what)| format!("{old} to {new} {what}")), ", ");
        format!("{before} to {now} ({causes})")
    };
    Finding { cure, ..group.finding(file, &RULE, message, figure) }
}
