//! A step summary: what a comment says, the other findings, and the tables, folded.

use std::collections::HashSet;
use std::io::{self, Write};

use super::escape::{code, sentence};
use super::summary::bounded;
use super::{Repository, comment, diff, matrix, table};
use crate::prose;
use crate::rules::{Outcome, Tally};

/// GitHub drops a summary above 1 MiB whole. The other parts have bounds of their own.
const MOST_BYTES: usize = 400 << 10;
const MOST_FINDINGS: usize = 30;

const MOST_FILES: usize = 40;

pub(super) fn write(
    outcome: &Outcome,
    repository: &Repository,
    out: &mut dyn Write,
) -> io::Result<()> {
    write!(out, "{}", comment::lead(outcome, repository))?;
    let others = outcome.findings.iter().filter(|finding| !finding.is_of_the_change);
    let others =
        Vec::from_iter(others.map(|it| comment::entry(it, it.level.name(), outcome, repository)));
    if !others.is_empty() {
        let title =
            if others.len() < outcome.findings.len() { "Other findings" } else { "Findings" };
        write!(out, "#### {title}\n\n{}", comment::entries(others, MOST_FINDINGS, MOST_BYTES))?;
    }
    for note in &outcome.notes {
        writeln!(out, "Note: {}.\n", sentence(&bounded(note)))?;
    }
    let changes = outcome.diff.as_ref().map(|it| diff::document(it, diff::ON_A_PAGE).markdown());
    let loads = outcome
        .matrix
        .as_ref()
        .map(|it| matrix::document(it, &outcome.findings, MOST_FILES).markdown());
    let checked = (!outcome.requirements.is_empty()).then(|| checked(&outcome.requirements));
    for (title, body) in [
        ("What loads where", loads.unwrap_or_default()),
        ("What was checked", checked.unwrap_or_default()),
        ("The changes, file by file", changes.unwrap_or_default()),
    ] {
        if !body.is_empty() {
            writeln!(
                out,
                "<details><summary>{title}</summary>\n\n{}\n\n</details>\n",
                body.trim_end()
            )?;
        }
    }
    Ok(())
}

/// A row for each key, with the overrides that set it too.
fn checked(tallies: &[Tally]) -> String {
    let mut rows = Vec::new();
    let mut seen = HashSet::new();
    for first in tallies.iter().filter(|tally| seen.insert(&tally.key)) {
        let mut counts = [0; 3];
        for tally in tallies.iter().filter(|tally| tally.key == first.key) {
            counts =
                [counts[0] + tally.met, counts[1] + tally.broken, counts[2] + tally.unmeasured];
        }
        let judged = if counts == [0; 3] { "**nothing**" } else { first.counts.name() };
        let mut row = vec![code(&first.key), judged.into()];
        row.extend(counts.map(prose::number));
        rows.push(row);
    }
    let titles = ["Requirement", "Judged", "Met", "Broken", "Not measured"].map(String::from);
    table::markdown(&titles, rows)
}
