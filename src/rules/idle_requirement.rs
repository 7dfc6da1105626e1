use std::collections::HashSet;

use super::shared::keys::{DRIVER, GPUS, SOURCES, WITH};
use super::shared::ledger::Asked;
use super::shared::overrides;
use super::shared::prelude::*;
use crate::diagnostic::{Level, Origin};
use crate::gpu::{Drivers, Gpu, Machine};
use crate::policy::{Override, Written};
use crate::rules::{self, lost_file, lost_kernel};

pub(crate) static RULE: Rule = Rule {
    id: "idle-requirement",
    default: DefaultLevel::Warning,
    page: Page {
        summary: "A requirement, or one GPU, architecture or glob in a list, judged nothing.",
        why: "A pass says nothing of a requirement that was never applied. Overrides may have \
            replaced it everywhere, its rule may be off, or nothing may have what it judges. \
            This also reports a setting beside a selector that it cannot honour, a \
            second policy file that is not read, and a `driver` that is too old for every GPU in \
            `gpus`, or too new for one. It is an error for a flag none of whose \
            values judged anything.",
        cure: "make it apply to something, or remove it",
        example: Example {
            policy: "gpus: [T4, H100]",
            fails: "overrides: [{required-from: sm_80}]  # now no kernel is held to T4",
            passes: "overrides: [{files: \"_fa2*\", required-from: sm_80}]",
        },
    },
    keys: &[],
    selectors: Selectors::ALL,
    reads: Reads::Headers,
    check: Check::Ledger(check),
};

fn check<'a>(context: &'a BuildContext<'a>, ledger: &Ledger<'a>, sheet: &mut Sheet<'a>) {
    let policy = context.policy;
    for ignored in &policy.ignored {
        if let Some(level) = overrides::level(policy, sheet, None) {
            let finding = Finding::new(&RULE, level, &ignored.message);
            let (origin, cure) = (Some(ignored.origin.clone()), Some(ignored.cure.clone()));
            sheet.findings.push(Finding {
                origin,
                cure,
                subject: ignored.message.clone(),
                ..finding
            });
        }
    }
    // Then nothing could be judged, and the report gives the cause.
    let has_nothing = !context.build.holds_code() && !ledger.has_judged_anything();
    if context.has_unreadable() || rules::judges_artifacts(policy) && has_nothing {
        return;
    }
    check_driver(context, sheet);
    for written in policy.top.requirements() {
        // `sources` also serves to place other findings, and has a note on the launches that it checked.
        let has_others = policy.awaits_baseline || policy.requirements().nth(1).is_some();
        if !written.is(&SOURCES) || !has_others {
            check_requirement(context, ledger, sheet, written, None);
        }
    }
    for (index, item) in policy.overrides.iter().enumerate() {
        if context.usage.is_used(index, item, ledger) {
            for written in item.layer.requirements() {
                check_requirement(context, ledger, sheet, written, Some(item));
            }
            check_selectors(context, ledger, sheet, index, item);
        }
    }
}

/// A `driver` that no machine with the listed GPUs can have. It is usual for a list to have some
/// GPUs that are newer than its driver, but not that it has no others, or one that is retired.
fn check_driver(context: &BuildContext, sheet: &mut Sheet) {
    let policy = context.policy;
    let Some((driver, gpus)) = policy.top.get(&DRIVER).zip(policy.top.get(&GPUS)) else { return };
    let stated = *driver.value;
    let judged_at = |gpu: &Gpu| Machine::new(*gpu, Drivers::From(stated)).driver();
    let is_idle = gpus.value.iter().all(|gpu| judged_at(gpu) > Some(stated));
    let unknown = gpus.value.iter().filter(|gpu| is_idle || judged_at(gpu) < Some(stated));
    let unknown: Vec<Gpu> = unknown.copied().collect();
    if unknown.is_empty() {
        return;
    }
    let Some(level) = overrides::level(policy, sheet, None) else { return };
    let line = |gpu: &Gpu| format!("{gpu} is judged at {}", judged_at(gpu).unwrap_or(stated));
    let message = format!("no machine with {} has driver {stated}", prose::list(&unknown));
    sheet.findings.push(Finding {
        details: prose::first(5, "GPU", unknown.iter().map(line)),
        cure: Some("state a driver that knows the GPUs in `gpus`".into()),
        subject: "driver and gpus".into(),
        origin: Some(driver.written.origin.clone()),
        missing: unknown.iter().map(Gpu::to_string).collect(),
        ..Finding::new(&RULE, level, message)
    });
}

fn check_requirement<'a>(
    context: &BuildContext,
    ledger: &Ledger<'a>,
    sheet: &mut Sheet,
    written: &'a Written,
    item: Option<&Override>,
) {
    let Some(demand) = &written.demand else { return };
    let name = match &written.origin {
        Origin::Flag(flag) => flag.split('=').next().unwrap_or_default().to_owned(),
        Origin::Policy(_) => written.key.info().path(),
    };
    // An override that replaces the top-level list can ask for the same again.
    let mut held_by_overrides = HashSet::new();
    for other in context
        .policy
        .requirements()
        .take_while(|_| item.is_none())
        .filter(|other| other.is(written.key))
    {
        let items = other.demand.iter().flat_map(|demand| &demand.items).enumerate();
        let applied =
            items.filter(|&(at, _)| ledger.was_applied(Asked { written: other, item: Some(at) }));
        held_by_overrides.extend(applied.map(|(_, item)| item));
    }
    let is_idle = |&(at, item): &(usize, &String)| {
        !ledger.was_applied(Asked { written, item: Some(at) }) && !held_by_overrides.contains(item)
    };
    let idle = demand.items.iter().enumerate().filter(is_idle).map(|(_, item)| item.clone());
    let idle: Vec<String> = idle.collect();
    let is_all_idle = !ledger.was_applied(written) && idle.len() == demand.items.len();
    if idle.is_empty() && !is_all_idle && !ledger.was_applied(written) {
        sheet
            .notes
            .push(format!("`{name}` is replaced everywhere, by overrides that ask for the same"));
    }
    let message = match (is_all_idle, &idle[..]) {
        (false, []) => return,
        _ if written.is(&WITH) => format!("{} in `{name}` supplies nothing", prose::list(&idle)),
        (true, _) => format!("`{name}` judged nothing"),
        (false, _) => format!("no kernel was held to {} in `{name}`", prose::list(&idle)),
    };
    let Some(mut level) = overrides::level(context.policy, sheet, item) else { return };
    // Whoever types a flag means it to count.
    let is_default = context.policy.top.levels.iter().all(|level| level.rule != RULE.id);
    if is_all_idle && is_default && matches!(written.origin, Origin::Flag(_)) {
        level = Level::Error;
    }
    let (cause, cure) = cause(context, written, item);
    sheet.findings.push(Finding {
        details: vec![cause],
        cure: Some(cure.into()),
        subject: format!("{name} {}", item.map_or("", |item| &item.selectors)),
        origin: Some(written.origin.clone()),
        missing: idle,
        ..Finding::new(&RULE, level, message)
    });
}

/// The likeliest reason why a requirement, or a part of it, judged nothing; and its cure.
fn cause(
    context: &BuildContext,
    written: &Written,
    item: Option<&Override>,
) -> (String, &'static str) {
    let policy = context.policy;
    let overrides = || policy.overrides.iter();
    let replaces = |later: &&Override| {
        later.layer.written.iter().any(|other| {
            other.is(written.key)
                && other.id != written.id
                && (item.is_none() || other.id > written.id)
        })
    };
    let is_in_force =
        context.files.iter().any(|file| file.requirements().any(|other| other.id == written.id));
    if let Some(later) = overrides().rfind(replaces).filter(|_| !is_in_force) {
        return (
            format!("the override for {} sets it anew, as others may", later.selectors),
            "an override replaces a key wherever it matches; narrow it, or put the value there too",
        );
    }
    let is_off = |rule: &&&Rule| {
        let mut levels = policy.layers().flat_map(|layer| &layer.levels);
        rule.keys.iter().any(|&key| written.is(key))
            && levels.any(|level| level.rule == rule.id && level.level.is_none())
    };
    if let Some(rule) = rules::ALL.iter().find(is_off) {
        return (
            format!("`rules` turns `{rule}` off"),
            "turn the rule on, or remove the requirement",
        );
    }
    if written.is(&WITH) {
        return (
            "no file that is checked needs a library or a symbol from it, for the same processor and system".into(),
            "name the package that has the libraries that these files need, or take it out",
        );
    }
    let has_list = written.demand.as_ref().is_some_and(|demand| !demand.items.is_empty());
    if has_list && is_in_force {
        return (
            "`required-from` or `require-ptx: false` drops it wherever the list holds".into(),
            "narrow what drops it to the files or kernels that need that, or take it out of the list",
        );
    }
    ("nothing that it holds for has what it judges".into(), RULE.page.cure)
}

/// One selector of several can match nothing, and leave its override in use.
fn check_selectors(
    context: &BuildContext,
    ledger: &Ledger,
    sheet: &mut Sheet,
    index: usize,
    item: &Override,
) {
    let usage = &context.usage;
    // A level can be for what is missing from the build, which no selector is seen to match.
    if item.layer.levels.iter().any(|level| {
        ledger.was_consulted(level.id)
            && [lost_file::RULE.id, lost_kernel::RULE.id].contains(&level.rule)
    }) {
        return;
    }
    let mut idle = Vec::new();
    for (at, glob) in item.files.iter().enumerate().filter(|_| item.files.len() > 1) {
        if !usage.file_globs.contains(&(index, at)) {
            idle.push((glob.value.to_string(), "no file", &glob.origin));
        }
    }
    for (at, glob) in item.kernels.iter().enumerate().filter(|_| item.kernels.len() > 1) {
        if !usage.kernel_globs.contains(&(index, at)) {
            idle.push((glob.value.to_string(), "no kernel", &glob.origin));
        }
    }
    for (at, selector) in item.sm.iter().enumerate().filter(|_| item.sm.len() > 1) {
        if !usage.sm_selectors.contains(&(index, at)) && item.layer.levels.is_empty() {
            idle.push((selector.to_string(), "no image", &item.origin));
        }
    }
    for (text, what, origin) in idle {
        let Some(level) = overrides::level(context.policy, sheet, Some(item)) else { return };
        sheet.findings.push(Finding {
            origin: Some(origin.clone()),
            cure: overrides::cure_for_glob(&text)
                .or(Some("correct it, or take it out of the list".into())),
            subject: format!("{text} {}", item.selectors),
            ..Finding::new(&RULE, level, format!("`{text}` in this override matches {what}"))
        });
    }
}
