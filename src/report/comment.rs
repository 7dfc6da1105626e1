//! A pull request's comment: what got worse and better, the GPUs, the size and the new kernels.
//!
//! It is all lists, since a table with a long name in it scrolls sideways.

use std::io::{self, Write};

use super::Repository;
use super::document::bullets;
use super::escape::{html, sentence};
use super::news::{self, NAME_WIDTH};
use super::summary::{self, bounded};
use crate::baseline::diff::Diff;
use crate::diagnostic::Level;
use crate::names::readable::shorten;
use crate::prose::{self, count};
use crate::rules::{Finding, Outcome};

/// These keep it to about two screens. What follows them is folded.
const MOST_FINDINGS: usize = 8;
const MOST_LINES: usize = 4;
const MOST_NEW_KERNELS: usize = 6;

/// These keep it within the 65,536 characters of a comment.
const MOST_FOLDED: usize = 40;
const MOST_FINDING_BYTES: usize = 24 << 10;

/// Nothing, unless something changed.
pub(super) fn write(
    outcome: &Outcome,
    repository: &Repository,
    out: &mut dyn Write,
) -> io::Result<()> {
    let is_news = outcome.findings.iter().any(|it| it.is_of_the_change || it.is_fatal())
        || !outcome.problems.is_empty()
        || !outcome.accepted.is_empty()
        || outcome.diff.as_ref().is_some_and(news::is_worth_telling);
    if !is_news {
        return Ok(());
    }
    write!(out, "{}", lead(outcome, repository))?;
    let mut errors = Vec::new();
    let mut warnings = Vec::new();
    for finding in outcome.findings.iter().filter(|it| !it.is_of_the_change) {
        match finding.level {
            Level::Error => errors.push(entry(finding, finding.level.name(), outcome, repository)),
            Level::Warning => warnings.push(finding),
        }
    }
    if !errors.is_empty() {
        write!(
            out,
            "#### Other errors\n\n{}",
            entries(errors, MOST_LINES, MOST_FINDING_BYTES / 3)
        )?;
    }
    if !warnings.is_empty() {
        writeln!(
            out,
            "The job's log has {} that this change did not bring.",
            count(warnings.len(), "warning")
        )?;
    }
    Ok(())
}

/// The verdict, and what has changed. The step summary starts with it too.
pub(super) fn lead(outcome: &Outcome, repository: &Repository) -> String {
    let mut text = format!(
        "## cudagate: {}\n\n{}\n\n",
        summary::verdict(outcome),
        sentence(&summary::counts(outcome))
    );
    for problem in outcome.problems.iter().take(MOST_LINES) {
        let at = match problem.origin.as_ref().and_then(|it| it.location()) {
            Some(at) => format!(" at `{}:{}`", bounded(&at.path), at.line),
            None => String::new(),
        };
        text +=
            &format!("**error**{}: {}\n\n", sentence(&at), sentence(&summary::problem(problem)));
    }
    let mut findings = Vec::from_iter(outcome.findings.iter().filter(|it| it.is_of_the_change));
    let mut found =
        Vec::from_iter(findings.iter().map(|it| entry(it, it.level.name(), outcome, repository)));
    for finding in &outcome.accepted {
        findings.push(finding);
        found.push(entry(finding, "accepted", outcome, repository));
    }
    let nothing = Diff::default();
    let changes = outcome.diff.as_ref().unwrap_or(&nothing);
    let worse = news::worse(changes, &findings);
    if !found.is_empty() || !worse.is_empty() {
        text += &format!(
            "#### Worse\n\n{}{}",
            entries(found, MOST_FINDINGS, MOST_FINDING_BYTES),
            list(worse, MOST_LINES)
        );
    }
    for (title, lines, most) in [
        ("Better", news::better(changes), MOST_LINES),
        ("GPUs and drivers", news::gpus(changes), MOST_LINES),
        ("Size", news::sizes(changes), MOST_LINES),
        ("New kernels, not compared", news::new_kernels(changes), MOST_NEW_KERNELS),
        ("Also", news::other_changes(changes), MOST_LINES),
    ] {
        if !lines.is_empty() {
            text += &format!("#### {title}\n\n{}", list(lines, most));
        }
    }
    text
}

/// One line, which unfolds to the evidence and the cure.
pub(super) fn entry(
    finding: &Finding,
    label: &str,
    outcome: &Outcome,
    repository: &Repository,
) -> String {
    let mut at = String::new();
    if let Some(anchor) = finding.location().map(|at| repository.at(at)) {
        at = html(&format!(
            "`{}:{}`",
            shorten(&anchor.path, NAME_WIDTH).replace('`', "'"),
            anchor.line
        ));
        if let Some(url) = repository.url(&anchor) {
            at = format!("<a href=\"{}\">{at}</a>", url.replace('"', "%22"));
        }
        at.insert_str(0, " at ");
    }
    let mut message = html(&bounded(&finding.message));
    if outcome.checked.files.len() != 1
        && let Some(file) = finding.file()
    {
        message += &html(&format!(", in {}", backquoted(&shorten(&file, NAME_WIDTH))));
    }
    let mut rule = format!("Rule `{}`", finding.rule.id);
    if let Some(place) = &finding.place {
        rule += &format!(", in {}", backquoted(&bounded(&place.to_string())));
    }
    let mut folded = vec![html(&format!("{rule}."))];
    for line in &finding.details {
        folded.push(html(&backquoted(&bounded(line.trim()))));
    }
    folded.push(html(&format!("To fix it, {}.", bounded(&finding.cure()))));
    format!(
        "<details><summary><b>{label}</b>{at}: {message}</summary><p>{}</p></details>\n",
        folded.join("<br>")
    )
}

fn backquoted(text: &str) -> String {
    format!("`{}`", text.replace('`', "'"))
}

/// The first `most`, and then as many as fit, folded.
pub(super) fn entries(all: Vec<String>, most: usize, most_bytes: usize) -> String {
    let mut text = String::new();
    let mut shown = 0;
    for entry in &all {
        if text.len() + entry.len() > most_bytes && shown > 0 {
            break;
        }
        if shown == most {
            text += &format!(
                "<details><summary>{}</summary>\n",
                count(all.len() - most, "more finding")
            );
        }
        text += entry;
        shown += 1;
    }
    text += if shown > most { "</details>\n" } else { "" };
    text += if shown > 0 { "\n" } else { "" };
    if let Some(note) = summary::left_out(all.len(), shown) {
        text += &format!("{note}.\n\n");
    }
    text
}
fn list(lines: Vec<String>, most: usize) -> String {
    let lines = Vec::from_iter(lines.iter().map(|line| bounded(line)));
    match lines.len() {
        0 => String::new(),
        total if total <= most + 1 => bullets(&lines) + "\n",
        total => {
            let folded = prose::first(
                MOST_FOLDED / MOST_LINES * most / 2,
                "line",
                lines[most..].iter().cloned(),
            );
            let summary =
                format!("<details><summary>{} more</summary>", prose::number(total - most));
            format!("{}\n{summary}\n\n{}\n</details>\n\n", bullets(&lines[..most]), bullets(folded))
        }
    }
}
