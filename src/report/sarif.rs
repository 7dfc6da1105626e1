//! SARIF 2.1.0, within what GitHub's code scanning requires and accepts.

use std::io::{self, Write};

use super::escape::write_json;
use super::repository::{Anchor, Repository};
use super::summary;
use crate::diagnostic::Level;
use crate::rules::{self, Finding, Outcome, Rule, Verdict};
use serde_json::{Value, json};

/// GitHub keeps no more than this many results of a run.
const MOST_RESULTS: usize = 5000;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

pub(super) fn write(
    outcome: &Outcome,
    repository: &Repository,
    out: &mut dyn Write,
) -> io::Result<()> {
    let findings = &outcome.findings[..outcome.findings.len().min(MOST_RESULTS)];
    let mut results = Vec::new();
    for (finding, fingerprint) in findings.iter().zip(summary::fingerprints(findings)) {
        results.push(result(finding, repository.anchor(finding, outcome), fingerprint));
    }
    let mut notifications = Vec::new();
    for problem in outcome.problems.iter().take(MOST_RESULTS) {
        notifications
            .push(json!({"level": "error", "message": message(&summary::problem(problem))}));
    }
    if let Some(text) = summary::left_out(outcome.findings.len(), MOST_RESULTS) {
        notifications.push(json!({"level": "warning", "message": message(&text)}));
    }
    let run = json!({
        "columnKind": "unicodeCodePoints",
        "invocations": [{
            "executionSuccessful": outcome.verdict() != Verdict::Error,
            "toolExecutionNotifications": notifications,
        }],
        "results": results,
        "tool": {"driver": {
            "informationUri": env!("CARGO_PKG_REPOSITORY"),
            "name": "cudagate",
            "rules": Value::from_iter(rules::ALL.iter().copied().map(descriptor)),
            "semanticVersion": env!("CARGO_PKG_VERSION"),
        }},
    });
    write_json(&json!({"$schema": SCHEMA, "runs": [run], "version": "2.1.0"}), out)
}

/// Braces would be placeholders, and `[text](1)` a link.
fn escaped(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}").replace("](", "] (")
}

fn message(text: &str) -> Value {
    json!({"text": escaped(text)})
}

fn descriptor(rule: &Rule) -> Value {
    let page = &rule.page;
    let help = escaped(&format!("{}\n\nTo fix it, {}.", page.why, page.cure));
    let level = rule.default.level().unwrap_or(Level::Warning).name();
    json!({
        "defaultConfiguration": {"level": level},
        "fullDescription": message(page.why),
        "help": {"markdown": help, "text": help},
        "id": rule.id,
        "properties": {"tags": ["cuda"], "problem.severity": level},
        "shortDescription": message(page.summary),
    })
}

fn result(finding: &Finding, anchor: Anchor, fingerprint: String) -> Value {
    let [start, end] = anchor.columns;
    json!({
        "level": finding.level.name(),
        "locations": [{"physicalLocation": {
            "artifactLocation": {"uri": anchor.uri()},
            "region": {"endColumn": end, "endLine": anchor.line, "startColumn": start, "startLine": anchor.line},
        }}],
        "message": message(&summary::paragraph(finding)),
        // The only key that GitHub reads. Its own hash would be the same for all results on a line.
        "partialFingerprints": {"primaryLocationLineHash": fingerprint},
        "ruleId": finding.rule.id,
        "ruleIndex": rules::ALL.iter().position(|rule| rule.id == finding.rule.id),
    })
}
