//! Each rule's page, for `explain` and for the rule reference.

use super::table;
use crate::finding::Rule;
use crate::prose;
use crate::rules::definition;

pub(crate) fn page(rule: Rule) -> String {
    let definition = definition(rule);
    let level = rule.default_level().name();
    let cure = format!("To fix it, {}.", definition.cure);
    let paragraphs = [definition.summary, definition.why, &cure];
    let paragraphs = paragraphs.map(|text| prose::wrap(text, table::WIDTH).join("\n"));
    format!(
        "## {rule}\n\n{}\n\nTurned on by: {}. Default level: {level}.\n",
        paragraphs.join("\n\n"),
        keys(rule)
    )
}

/// The text of docs/rules.md.
pub(crate) fn reference() -> String {
    let titles = ["Rule", "Finds", "Turned on by", "Default"].map(String::from);
    let row = |&rule: &Rule| {
        vec![
            format!("[`{rule}`](#{rule})"),
            definition(rule).summary.into(),
            keys(rule),
            rule.default_level().name().into(),
        ]
    };
    let pages: Vec<String> = Rule::ALL.iter().copied().map(page).collect();
    format!(
        "# Rules\n\n`cudagate explain` prints this page, and `cudagate explain RULE` one part of it.\n\
         Set a rule to `error`, `warning` or `off` under `rules` in a policy or an override.\n\n{}\n{}",
        table::markdown(&titles, Rule::ALL.iter().map(row)),
        pages.join("\n")
    )
}

fn keys(rule: Rule) -> String {
    match definition(rule).key {
        "" => "every check".into(),
        keys => format!("`{}`", keys.replace(", ", "`, `")),
    }
}
