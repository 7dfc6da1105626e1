//! A step summary: the verdict, the matrix, the findings, and the changes since the baseline.

use std::io::{self, Write};

use super::escape::{code, sentence};
use super::summary::{self, bounded};
use super::{diff, matrix};
use crate::finding::{Finding, Origin};
use crate::rules::{Outcome, cure};

/// GitHub drops a summary above 1 MiB whole. The matrix and the diff have bounds of their own.
const MOST_BYTES: usize = 400 << 10;
const MOST_FINDINGS: usize = 100;

pub(super) fn write(outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "## cudagate: {}\n\n{}\n",
        summary::verdict(outcome),
        sentence(&summary::counts(outcome))
    )?;
    if let Some(matrix) = &outcome.matrix {
        writeln!(out, "{}", matrix::markdown(matrix))?;
    }
    let mut text = String::new();
    for problem in outcome.problems.iter().take(MOST_FINDINGS / 10) {
        let at = problem.origin.as_ref().and_then(Origin::location);
        let at =
            at.map(|at| format!(" at {}", code(&format!("{}:{}", bounded(&at.path), at.line))));
        text += &format!(
            "- **error**{}: {}\n",
            at.unwrap_or_default(),
            sentence(&summary::problem(problem))
        );
    }
    let (mut shown, mut last_cure) = (0, "");
    for finding in outcome.findings.iter().take(MOST_FINDINGS) {
        if text.len() < MOST_BYTES {
            text += &item(finding, cure(finding) != last_cure);
            (shown, last_cure) = (shown + 1, cure(finding));
        }
    }
    if !text.is_empty() {
        writeln!(out, "### Findings\n\n{text}")?;
    }
    for note in summary::left_out(outcome.findings.len(), shown).iter().chain(&outcome.notes) {
        writeln!(out, "Note: {}.\n", sentence(&bounded(note)))?;
    }
    outcome.diff.iter().try_for_each(|changes| diff::markdown::write(changes, out))
}

fn item(finding: &Finding, shows_cure: bool) -> String {
    let place = finding.place.iter().map(|place| format!("in {}", code(&bounded(place.short()))));
    let at = finding
        .location()
        .map(|at| format!("at {}", code(&format!("{}:{}", bounded(&at.path), at.line))));
    let whereabouts =
        Some(place.chain(at).collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty());
    let details = finding.details.iter().map(|line| code(&bounded(line.trim())));
    let cure = shows_cure.then(|| format!("To fix it, {}.", sentence(&bounded(cure(finding)))));
    let lines: String = whereabouts
        .into_iter()
        .chain(details)
        .chain(cure)
        .map(|line| format!("  - {line}\n"))
        .collect();
    format!(
        "- **{}** `{}`: {}\n{lines}",
        finding.level.name(),
        finding.rule,
        sentence(&bounded(&finding.message))
    )
}
