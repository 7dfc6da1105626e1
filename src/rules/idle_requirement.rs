use std::collections::HashSet;

use super::shared::ledger::Requirement;
use super::shared::overrides;
use super::shared::prelude::*;
use crate::diagnostic::{Level, Origin};
use crate::policy::{GlobAt, IfIdle, Ignored, Override, Policy, Setting};
use crate::rules;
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

fn check<'a>(context: &'a BuildContext<'a>, ledger: &Ledger<'a>, output: &mut RuleOutput<'a>) {
    let policy = context.policy;
    for ignored in &policy.ignored {
        report_ignored(policy, output, ignored.clone());
    }
    // Then nothing could be judged, and the report gives the cause.
    let has_nothing = !context.build.holds_code() && !ledger.has_judged_anything();
    if context.has_unreadable() || rules::judges_artifacts(policy) && has_nothing {
        return;
    }
    for demand in policy.top.requirements().filter_map(|setting| setting.demand.as_ref()) {
        if let Some(conflict) = (demand.conflict)(policy) {
            report_ignored(policy, output, conflict);
        }
    }
    for setting in policy.top.requirements() {
        check_requirement(context, ledger, output, setting, None);
    }
    for (index, item) in policy.overrides.iter().enumerate() {
        if context.usage.is_used(index, item, ledger) {
            for setting in item.layer.requirements() {
                check_requirement(context, ledger, output, setting, Some(item));
            }
            check_selectors(context, ledger, output, index, item);
        }
    }
}

/// For what the policy alone shows to have no effect.
fn report_ignored(policy: &Policy, output: &mut RuleOutput, ignored: Ignored) {
    let Some(level) = overrides::level(policy, output, None) else { return };
    output.findings.push(Finding {
        details: ignored.details,
        cure: Some(ignored.cure),
        subject: ignored.subject,
        origin: Some(ignored.origin),
        missing: ignored.items,
        ..Finding::new(&RULE, level, ignored.message)
    });
}

/// The items of a list that judged something, or those that did not.
fn items<'a>(ledger: &Ledger<'a>, setting: &'a Setting, are_applied: bool) -> Vec<String> {
    let mut items = Vec::new();
    let Some(demand) = &setting.demand else { return items };
    for (at, item) in demand.items.iter().enumerate() {
        if ledger.was_applied(Requirement { setting, item: Some(at) }) == are_applied {
            items.push(item.clone());
        }
    }
    items
}

fn check_requirement<'a>(
    context: &BuildContext<'a>,
    ledger: &Ledger<'a>,
    output: &mut RuleOutput,
    setting: &'a Setting,
    item: Option<&Override>,
) {
    let policy = context.policy;
    let Some(demand) = &setting.demand else { return };
    let is_alone = !policy.awaits_baseline && policy.requirements().count() == 1;
    if matches!(demand.if_idle, IfIdle::OnlyIfAlone) && !is_alone {
        return;
    }
    let name = match &setting.origin {
        Origin::Flag(flag) => flag.split('=').next().unwrap_or_default().to_owned(),
        Origin::Policy(_) => setting.key.info().path(),
    };
    let mut idle = items(ledger, setting, false);
    if item.is_none() {
        // An override that replaces the top-level list can ask for the same again.
        let mut applied = HashSet::new();
        for other in policy.requirements().filter(|other| other.is(setting.key)) {
            applied.extend(items(ledger, other, true));
        }
        idle.retain(|item| !applied.contains(item));
    }
    let is_all_idle = !ledger.was_applied(setting) && idle.len() == demand.items.len();
    if idle.is_empty() && !is_all_idle {
        if !ledger.was_applied(setting) {
            output.notes.push(format!(
                "`{name}` is replaced everywhere, by overrides that ask for the same"
            ));
        }
        return;
    }
    let message = match demand.if_idle {
        IfIdle::Say { predicate, .. } => format!("{} in `{name}` {predicate}", prose::list(&idle)),
        _ if is_all_idle => format!("`{name}` judged nothing"),
        _ => format!("no kernel was held to {} in `{name}`", prose::list(&idle)),
    };
    let Some(mut level) = overrides::level(policy, output, item) else { return };
    // Whoever types a flag means it to count.
    let is_default = policy.top.levels.iter().all(|level| level.rule != RULE.id);
    if is_all_idle && is_default && matches!(setting.origin, Origin::Flag(_)) {
        level = Level::Error;
    }
    let (cause, cure) = cause(context, setting, demand, item.is_some());
    output.findings.push(Finding {
        details: vec![cause],
        cure: Some(cure.into()),
        subject: format!("{name} {}", item.map_or("", |item| &item.selectors)),
        origin: Some(setting.origin.clone()),
        missing: idle,
        ..Finding::new(&RULE, level, message)
    });
}

/// The likeliest reason why a requirement, or a part of it, judged nothing; and its cure.
fn cause(
    context: &BuildContext,
    setting: &Setting,
    demand: &Demand,
    is_in_override: bool,
) -> (String, &'static str) {
    let policy = context.policy;
    let is_in_force =
        context.files.iter().flat_map(FileContext::requirements).any(|it| it.id == setting.id);
    if !is_in_force {
        for later in policy.overrides.iter().rev() {
            let Some(other) = later.layer.settings.iter().find(|it| it.is(setting.key)) else {
                continue;
            };
            // A flag is read last, and still stands below every override.
            if other.id > setting.id || !is_in_override {
                return (
                    format!("the override for {} sets it anew, as others may", later.selectors),
                    "an override replaces a key wherever it matches; narrow it, or put the value there too",
                );
            }
        }
    }
    for rule in rules::ALL.iter().filter(|rule| rule.reads_key(setting.key)) {
        let mut levels = policy.layers().flat_map(|layer| &layer.levels);
        if levels.any(|level| level.rule == rule.id && level.level.is_none()) {
            return (
                format!("`rules` turns `{rule}` off"),
                "turn the rule on, or remove the requirement",
            );
        }
    }
    if let IfIdle::Say { cause, cure, .. } = demand.if_idle {
        return (cause.into(), cure);
    }
    if !demand.items.is_empty() && is_in_force {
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
    output: &mut RuleOutput,
    index: usize,
    item: &Override,
) {
    let usage = &context.usage;
    if item.layer.levels.iter().any(|level| ledger.may_be_for_the_absent(level)) {
        return;
    }
    let mut idle = Vec::new();
    for (glob, typed) in item.files.iter().enumerate() {
        if item.files.len() > 1 && !usage.file_globs.contains(&GlobAt { item: index, glob }) {
            idle.push((typed.value.to_string(), "no file", &typed.origin));
        }
    }
    for (glob, typed) in item.kernels.iter().enumerate() {
        if item.kernels.len() > 1 && !usage.kernel_globs.contains(&GlobAt { item: index, glob }) {
            idle.push((typed.value.to_string(), "no kernel", &typed.origin));
        }
    }
    for (at, selector) in item.sm.iter().enumerate() {
        if item.sm.len() > 1
            && !usage.sm_selectors.contains(&(index, at))
            && item.layer.levels.is_empty()
        {
            idle.push((selector.to_string(), "no image", &item.origin));
        }
    }
    for (text, what, origin) in idle {
        let Some(level) = overrides::level(context.policy, output, Some(item)) else { return };
        output.findings.push(Finding {
            origin: Some(origin.clone()),
            cure: overrides::cure_for_glob(&text)
                .or(Some("correct it, or take it out of the list".into())),
            subject: format!("{text} {}", item.selectors),
            ..Finding::new(&RULE, level, format!("`{text}` in this override matches {what}"))
        });
    }
}
