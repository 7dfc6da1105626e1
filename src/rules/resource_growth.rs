use super::shared::prelude::*;
use rayon::prelude::*;

use super::shared::keys::{GROWTH, growth_demand};
use super::shared::stack;
use super::shared::templates::{self, Breach, TemplateGroup};
use crate::baseline::Basis;
use crate::device_code::Row;
use crate::inventory::code::{Counts, InstructionKind, StackCause};
use crate::inventory::resource::{Resource, UNBOUNDED};
use crate::policy::{Tolerance, values};
use crate::prose::size;

pub(crate) static RULE: Rule = Rule {
    id: "resource-growth",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A figure grew over the baseline by more than `growth` allows.",
        why: "A new stack frame or a jump in registers slows a kernel without failing any \
            test. Each kernel is compared on the same architecture. A new instantiation is \
            held to the worst known figure of its template. New templates and new \
            architectures have nothing to be compared with, and only `limits` holds them. \
            Refreshing the baseline accepts the growth.",
        cure: "undo what made it grow",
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
    demand: |_| growth_demand(Counted::Kernels),
};

static SHARED: Key<Tolerance> =
    Key { name: "shared", meaning: "More static shared memory.", ..LOCAL };

static SIZE: Key<Tolerance> = Key {
    name: "size",
    meaning: "More stored device code in a file.",
    selectors: Selectors::FILES,
    demand: |_| growth_demand(Counted::Files),
    ..LOCAL
};

struct Growth {
    resource: Resource,
    known: u64,
    basis: Basis,
    tolerance: Tolerance,
}

fn check<'a>(file: &'a FileContext<'a>, output: &mut RuleOutput<'a>) {
    let Some(pair) = &file.baseline else { return };
    check_size(file, output);
    let mut breaches = Vec::new();
    // A new template has nothing to be compared with, whether or not it can be measured.
    for row in file.code.rows().filter(|row| pair.known.has_template(row.kernel.name)) {
        let settings = file.settings_of(&row);
        for (resource, key) in Resource::GROWING.into_iter().zip([&REGISTERS, &LOCAL, &SHARED]) {
            let Some(allowed) = settings.get(key) else { continue };
            let Some(level) = output.level(settings) else { continue };
            let Some(actual) = output.measure(file, row, allowed.setting, resource) else {
                continue;
            };
            let known = pair.known.figure(&row, resource);
            let Some((known, basis @ (Basis::Kernel | Basis::Template))) = known else { continue };
            let tolerance = *allowed.value;
            let limit = tolerance.above(known);
            output.record(
                allowed.setting,
                Judged::row(allowed.setting, file, &row),
                Mark::broken_if(actual > limit),
            );
            if actual > limit {
                // A stack outranks any number of registers or shared bytes.
                let weight = if resource == Resource::Local { 1e6 } else { 1.0 };
                breaches.push(Breach {
                    row,
                    level,
                    origin: &allowed.setting.origin,
                    actual: actual as f64,
                    limit: limit as f64,
                    gravity: (actual - known) as f64 * weight,
                    more: Growth { resource, known, basis, tolerance },
                });
            }
        }
    }
    let groups = templates::group(breaches);
    output.findings.par_extend(groups.par_iter().map(|group| finding(file, group)));
}

fn check_size<'a>(file: &'a FileContext<'a>, output: &mut RuleOutput<'a>) {
    let Some(pair) = &file.baseline else { return };
    let Some(allowed) = file.settings().get(&SIZE) else { return };
    let Some(level) = output.level(file.settings()) else { return };
    let old = pair.known.file.stored_bytes;
    let mut new = pair.now.stored_bytes;
    // A snapshot need not list raw cubins, and its size then leaves them out too.
    let mut raw_kernels = file.code.kernels().filter(|(set, _)| set.is_raw());
    if !raw_kernels.any(|(_, kernel)| pair.known.has_template(kernel.name)) {
        let modules = file.code.file.inventory.modules.iter();
        let raw: u64 =
            modules.filter(|module| module.is_raw_cubin()).map(|module| module.stored_bytes).sum();
        new -= raw;
        if raw > 0 {
            output.notes.push(format!(
                "the baseline has none of the raw cubins in {}, so `growth.size` leaves them out; take \
                 the snapshot again",
                file.place().short()
            ));
        }
    }
    let has_grown = new > allowed.value.above(old);
    output.record(allowed.setting, Judged::file(file), Mark::broken_if(has_grown));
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
    output.findings.push(Finding {
        origin: Some(allowed.setting.origin.clone()),
        subject: "device code size".into(),
        waiver: Waiver::of(format!("growth: {{size: {}}}", new - old)),
        if_intended: Some(file.review.way_to_accept()),
        ..file.finding(&RULE, level, message)
    });
}

fn finding(file: &FileContext, group: &TemplateGroup<Growth>) -> Finding {
    let Growth { resource, known, tolerance, .. } = group.worst().more;
    let now = group.worst().actual as u64;
    let allowed = tolerance.describe(|amount| resource.figure(amount));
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
    let mut tolerances = Vec::new();
    for resource in Resource::GROWING {
        let mut steps = Vec::new();
        for breach in group.0.iter().filter(|it| it.more.resource == resource) {
            let actual = breach.actual as u64;
            steps.push(if actual == UNBOUNDED { UNBOUNDED } else { actual - breach.more.known });
        }
        match steps.into_iter().max() {
            Some(UNBOUNDED) => tolerances.push(format!("{}: none", resource.key())),
            Some(step) => tolerances.push(format!("{}: {step}", resource.key())),
            None => {}
        }
    }
    finding.waiver = group.waiver(format!("growth: {{{}}}", tolerances.join(", ")));
    finding.if_intended = Some(file.review.way_to_accept());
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

fn printfs(counts: Option<&Counts>) -> Option<u64> {
    Some(counts?.get(InstructionKind::Printf).into())
}
