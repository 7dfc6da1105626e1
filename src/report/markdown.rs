//! A step summary: what a comment says, the other findings, and the tables, folded.

use std::io::{self, Write};

use super::escape::{code, sentence};
use super::summary::bounded;
use super::{Repository, comment, diff, matrix, table};
use crate::prose;
use crate::rules::{Outcome, Tally};

/// GitHub drops a summary above 1 MiB whole. The other parts have bounds of their own.
const MOST_BYTES: usize = 400 << 10;
const MOST_FINDINGS: usize = 30;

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
    let mut changes = Vec::new();
    outcome.diff.iter().try_for_each(|it| diff::markdown::write_body(it, &mut changes))?;
    let loads = outcome.matrix.as_ref().map(|it| matrix::markdown(it, &outcome.findings));
    let checked = (!outcome.requirements.is_empty()).then(|| checked(&outcome.requirements));
    for (title, body) in [
        ("What loads where", loads.unwrap_or_default()),
        ("What was checked", checked.unwrap_or_default()),
        ("The changes, file by file", String::from_utf8_lossy(&changes).into()),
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
    let mut rows: Vec<(&Tally, [usize; 3])> = Vec::new();
    for tally in tallies {
        let at = rows.iter().position(|(first, _)| first.key == tally.key).unwrap_or(rows.len());
        rows.extend((at == rows.len()).then_some((tally, [0; 3])));
        for (sum, count) in rows[at].1.iter_mut().zip([tally.met, tally.broken, tally.unmeasured]) {
            *sum += count;
        }
    }
    let row = |(tally, counts): (&Tally, [usize; 3])| {
        let judged = if counts == [0; 3] { "**nothing**" } else { tally.counts.name() };
        [code(&tally.key), judged.into()].into_iter().chain(counts.map(prose::number)).collect()
    };
    let titles = ["Requirement", "Judged", "Met", "Broken", "Not measured"].map(String::from);
    table::markdown(&titles, rows.into_iter().map(row))
}
