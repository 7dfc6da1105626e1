//! GitLab Code Quality.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::escape::write_json;
use super::repository::Repository;
use super::summary;
use crate::diagnostic::{Level, Origin};
use crate::rules::Outcome;

pub(super) fn write(
    outcome: &Outcome,
    repository: &Repository,
    out: &mut dyn Write,
) -> io::Result<()> {
    let item = |description: String,
                check: &str,
                fingerprint: String,
                severity: &str,
                path: String,
                line: u32| {
        json!({
            "description": description,
            "check_name": check,
            "fingerprint": fingerprint,
            "severity": severity,
            "location": {"path": path, "lines": {"begin": line}},
        })
    };
    let problems = outcome.problems.iter().enumerate().map(|(index, problem)| {
        let at = problem.origin.as_ref().and_then(Origin::location).or(outcome.policy.as_ref());
        let (path, line) = at
            .map(|at| repository.at(at))
            .map_or((".".into(), 1), |anchor| (anchor.path, anchor.line));
        item(
            summary::problem(problem),
            "cudagate",
            format!("problem:{index}"),
            "blocker",
            path,
            line,
        )
    });
    let findings = outcome.findings.iter().zip(summary::fingerprints(&outcome.findings)).map(
        |(finding, fingerprint)| {
            let severity = match (finding.is_fatal(), finding.level) {
                (true, _) => "blocker",
                (_, Level::Error) => "major",
                (_, Level::Warning) => "minor",
            };
            let anchor = repository.anchor(finding, outcome);
            item(
                format!("{}; {}", summary::headline(finding), summary::bounded(&finding.cure())),
                finding.rule.id,
                fingerprint,
                severity,
                anchor.path,
                anchor.line,
            )
        },
    );
    write_json(&problems.chain(findings).collect::<Value>(), out)
}
