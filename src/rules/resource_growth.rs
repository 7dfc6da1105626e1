use super::shared::prelude::*;
use rayon::prelude::*;

use super::shared::stack;
use super::shared::templates::{self, Breach, TemplateGroup};
use crate::baseline::Basis;
use crate::device_code::Row;
use crate::inventory::code::{Counts, InstructionKind, StackCause};
use crate::inventory::resource::{Resource, UNBOUNDED};
use crate::policy::{self, Tolerance, values};
use crate::prose::size;

pub(crate) static RULE: Rule = Rule {
    id: "resource-growth",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A figure grew over the baseline by more than `growth` allows.",
        why: "A new stack frame or a jump in registers slows a kernel without failing any \
            test. Each kernel is compared on the same architecture. A new instantiation is \
            held to the worst known figure of its template. New templates and new \
            architectures have nothing to be compared with, and only `limits` holds them.",
        cure: "undo what made it grow; if it is intended, refresh the baseline \
            with `cudagate snapshot`",
        example: Example {
            policy: "baseline: cudagate.lock\n\
                growth: {local: 0}",
            fails: "a kernel that had no stack, and now indexes a local array at run time",
            passes: "the same kernel with that loop unrolled",
        },
    },
    keys: &[&REGISTERS, &LOCAL, &SHARED, &SIZE],
    selectors: Selectors::ALL,
    reads: Reads::Everything(Depth::Figures),
    check: Check::File(check),
};

pub(super) static GROWTH: policy::KeyGroup = policy::KeyGroup {
    name: "growth",
    meaning: "How much worse than in the baseline a figure may get.",
};

static REGISTERS: Key<Tolerance> = Key {
    name: "registers",
    meaning: "More registers per thread.",
    read: |entry| entry.one(|text| Tolerance::parse(text, values::count)),
    ..LOCAL
};

static LOCAL: Key<Tolerance> = Key {
    group: Some(&GROWTH),
    name: "local",
    meaning: "More local memory per thread.",
    selectors: Selectors::ALL,
    shape: Shape::Amount,
    read: |entry| entry.one(|text| Tolerance::parse(text, values::size)),
    demand: |_| demand(Counted::Kernels),
};

static SHARED: Key<Tolerance> =
    Key { name: "shared", meaning: "More static shared memory.", ..LOCAL };

static SIZE: Key<Tolerance> = Key {
    name: "size",
    meaning: "More stored device code in a file.",
    selectors: Selectors::FILES,
    demand: |_| demand(Counted::Files),
    ..LOCAL
};

pub(super) fn demand(counts: Counted) -> Option<Demand> {
    let needs = Some((&["baseline"][..], "set `baseline`, or pass --baseline or --no-baseline"));
    Some(Demand { needs, ..Demand::of(counts) })
}

struct Growth {
    resource: Resource,
    known: u64,
    basis: Basis,
    tolerance: Tolerance,
}

fn check<'a>(file: &'a FileContext<'a>, sheet: &mut Sheet<'a>) {
    let Some(pair) = &file.baseline else { return };
    check_size(file, sheet);
    let mut breaches = Vec::new();
    // A new template has nothing to be compared with, whether or not it can be measured.
    for row in file.code.rows().filter(|row| pair.known.has_template(row.kernel.name)) {
        let settings = file.settings_of(&row);
        for (resource, key) in Resource::GROWING.into_iter().zip([&REGISTERS, &LOCAL, &SHARED]) {
            let Some(allowed) = settings.get(key) else { continue };
            let Some(level) = sheet.level(settings) else { continue };
            let Some(actual) = sheet.measure(file, row, allowed.written, resource) else {
                continue;
            };
            let known = pair.known.figure(&row, resource);
            let Some((known, basis @ (Basis::Kernel | Basis::Template))) = known else { continue };
            let (tolerance, limit) = (*allowed.value, allowed.value.above(known));
            sheet.record(
                allowed.written,
                Judged::row(allowed.written, file, &row),
                Mark::broken_if(actual > limit),
            );
            if actual > limit {
                // A stack outranks any number of registers or shared bytes.
                let weight = if resource == Resource::Local { 1e6 } else { 1.0 };
                breaches.push(Breach {
                    row,
                    level,
                    origin: &allowed.written.origin,
                    actual: actual as f64,
                    limit: limit as f64,
                    gravity: (actual - known) as f64 * weight,
                    more: Growth { resource, known, basis, tolerance },
                });
            }
        }
    }
    let groups = templates::group(breaches);
    sheet.findings.par_extend(groups.par_iter().map(|group| finding(file, group)));
}

fn check_size<'a>(file: &'a FileContext<'a>, sheet: &mut Sheet<'a>) {
    let (Some(pair), Some(allowed)) = (&file.baseline, file.settings().get(&SIZE)) else { return };
    let Some(level) = sheet.level(file.settings()) else { return };
    let (old, mut new) = (pair.known.file.stored_bytes, pair.now.stored_bytes);
    // A snapshot need not list raw cubins, and its size then leaves them out too.
    let mut raw_kernels = file.code.kernels().filter(|(set, _)| set.is_raw());
    if !raw_kernels.any(|(_, kernel)| pair.known.has_template(kernel.name)) {
        let modules = file.code.file.inventory.modules.iter();
        let raw: u64 =
            modules.filter(|module| module.is_raw_cubin()).map(|module| module.stored_bytes).sum();
        new -= raw;
        sheet.notes.extend((raw > 0).then(|| {
            format!("the baseline has none of the raw cubins in {}, so `growth.size` leaves them out; take the snapshot again", file.place().short())
        }));
    }
    let has_grown = new > allowed.value.above(old);
    sheet.record(allowed.written, Judged::file(file), Mark::broken_if(has_grown));
    if !has_grown {
        return;
    }
    let rise = prose::percent(100.0 * (new - old) as f64 / old.max(1) as f64);
    let message = format!(
        "the device code grew by {rise}, from {} to {}; the growth allowed is {}",
        size(old),
        size(new),
        allowed.value.describe(size)
    );
    sheet.findings.push(Finding {
        origin: Some(allowed.written.origin.clone()),
        subject: "device code size".into(),
        waiver: Waiver::of(format!("growth: {{size: {}}}", new - old)),
        ..sheet.finding(file.place(), level, message)
    });
}

fn finding(file: &FileContext, group: &TemplateGroup<Growth>) -> Finding {
    let Growth { resource, known, tolerance, .. } = group.worst().more;
    let (now, allowed) =
        (group.worst().actual as u64, tolerance.describe(|amount| resource.figure(amount)));
    let change = match known {
        0 if resource == Resource::Local => {
            format!("gained a stack ({}{})", group.up_to(), resource.figure(now))
        }
        _ => format!("grew from {} to {}", resource.figure(known), resource.amount(now)),
    };
    let message = format!("{} {change}; the growth allowed is {allowed}", group.title());
    let mut finding = group.finding(file, &RULE, message, |breach| {
        let Growth { resource, known, basis, .. } = breach.more;
        let new = if basis == Basis::Template { " (new, against its template)" } else { "" };
        format!("{} to {}{new}", resource.figure(known), resource.amount(breach.actual as u64))
    });
    let allowance = |resource: Resource| {
        let own = group.0.iter().filter(|it| it.more.resource == resource);
        let most = own
            .map(|it| (it.actual as u64 == UNBOUNDED, it.actual as u64 - it.more.known))
            .max()?;
        Some(format!(
            "{}: {}",
            resource.key(),
            if most.0 { "none".into() } else { most.1.to_string() }
        ))
    };
    finding.waiver = group.waiver(format!(
        "growth: {{{}}}",
        prose::join(Resource::GROWING.into_iter().filter_map(allowance), ", ")
    ));
    if resource == Resource::Local {
        let row = &group.worst().row;
        stack::explain(&mut finding, row, |cause| blame(file, row, cause));
    }
    finding
}

/// Above 0 for a cause that has grown since the baseline, and below for one that has not.
fn blame(file: &FileContext, row: &Row, cause: StackCause) -> i8 {
    let old = file.baseline.as_ref().and_then(|pair| pair.known.kernel(row.kernel.name.identity()));
    let Some(old) = old.and_then(|old| old.code(row.slot.target)) else { return 0 };
    let printfs =
        |counts: Option<&Counts>| counts.map(|counts| counts.get(InstructionKind::Printf).into());
    let figures: (Option<u64>, _) = match cause {
        StackCause::Spills => (old.get(Resource::Spills), Resource::Spills.of(row.function)),
        StackCause::Printf => {
            (printfs(old.counts.as_ref()), printfs(row.function.counts.as_deref()))
        }
        _ => return 0,
    };
    match figures {
        (Some(old), Some(now)) if now > old => 1,
        (Some(_), Some(_)) => -1,
        _ => 0,
    }
}
