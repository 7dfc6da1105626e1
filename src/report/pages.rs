//! Each rule's page, for `explain` and for the rule reference.

use super::table;
use super::terminal::USUAL_WIDTH;
use crate::baseline::signals::{SIGNALS, Signal, SignalLevel};
use crate::prose;
use crate::rules::{self, DefaultLevel, Rule};

pub(crate) fn page(rule: &Rule) -> String {
    let page = &rule.page;
    let cure = format!("To fix it, {}.", page.cure);
    let mut facts = format!("Default: {}. {}", level(rule), keys(rule));
    if !matches!(rule.default, DefaultLevel::Fatal) {
        let selectors = rule.selectors.names().into_iter().map(|name| format!("`{name}`"));
        facts += &format!(" Override it by {}.", prose::list(selectors));
    }

    let wrapped = |text: &str| prose::wrap(text, USUAL_WIDTH).join("\n");
    let part = |label: &str, text: &str| format!("{label:8}{}\n", text.replace('\n', "\n        "));
    let example = &page.example;
    let example = part("policy", example.policy)
        + &part("fails", example.fails)
        + &part("passes", example.passes);
    let [summary, why, cure, facts] = [page.summary, page.why, &cure, &facts].map(wrapped);
    let signals =
        if rule.id == rules::instruction_change::RULE.id { signals() } else { String::new() };
    format!(
        "## {rule}\n\n{summary}\n\n{why}\n\n{signals}{cure}\n\n```text\n{example}```\n\n{facts}\n"
    )
}

fn signals() -> String {
    let row = |signal: &Signal| {
        let level = match signal.level {
            SignalLevel::Warning => "warning",
            SignalLevel::WarningWithinAToolkit => "warning; a note if the toolkit changed",
            SignalLevel::WarningForAFile => "one warning for a file",
            SignalLevel::Note => "note",
        };
        [signal.described, signal.counted, signal.cost, signal.cure, level]
            .map(String::from)
            .to_vec()
    };
    let titles = ["A kernel has", "How it is counted", "Why it costs", "The cure", "Default"]
        .map(String::from);
    table::markdown(&titles, SIGNALS.into_iter().map(row)) + "\n"
}

/// The text of docs/rules.md.
pub(crate) fn reference() -> String {
    let titles = ["Rule", "Finds", "Default"].map(String::from);
    let row = |rule: &&Rule| {
        vec![format!("[`{rule}`](#{rule})"), rule.page.summary.into(), level(rule).into()]
    };
    let pages: Vec<String> = rules::ALL.iter().copied().map(page).collect();
    format!(
        "# Rules\n\n`cudagate explain` prints this page, and `cudagate explain RULE` one part of it.\n\
         Set a rule to `error`, `warning` or `off` under `rules` in a policy or an override.\n\n{}\n{}",
        table::markdown(&titles, rules::ALL.iter().map(row)),
        pages.join("\n")
    )
}

fn level(rule: &Rule) -> &'static str {
    rule.default.level().map_or("off, with a note", |level| level.name())
}

fn keys(rule: &Rule) -> String {
    if rule.keys.is_empty() {
        return "It always runs.".into();
    }
    let keys = rule.keys.iter().map(|key| format!("`{}`", key.info().path()));
    format!("Keys: {}.", prose::join(keys, ", "))
}
