//! SARIF 2.1.0, within what GitHub's code scanning requires and accepts.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::json;
use serde_sarif::sarif::{
    self, ArtifactLocation, Invocation, Location, Message, MultiformatMessageString, Notification,
    PhysicalLocation, PropertyBag, Region, ReportingConfiguration, ReportingDescriptor,
    ResultLevel, Run, Sarif, Tool, ToolComponent,
};

use super::escape::write_json;
use super::repository::{Anchor, Repository};
use super::summary;
use crate::diagnostic::Level;
use crate::rules::{self, Finding, Outcome, Rule, Verdict};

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
    let results = findings.iter().zip(summary::fingerprints(findings));
    let results = results.map(|(finding, fingerprint)| {
        result(finding, repository.anchor(finding, outcome), fingerprint)
    });

    let notification = |level: &str, text: String| {
        Notification::builder().level(json!(level)).message(message(&text)).build()
    };
    let problems = outcome
        .problems
        .iter()
        .take(MOST_RESULTS)
        .map(|problem| notification("error", summary::problem(problem)));
    let left_out = summary::left_out(outcome.findings.len(), MOST_RESULTS)
        .map(|text| notification("warning", text));
    let invocation = Invocation::builder()
        .execution_successful(outcome.verdict() != Verdict::Error)
        .tool_execution_notifications(problems.chain(left_out).collect::<Vec<_>>())
        .build();
    let driver = ToolComponent::builder()
        .name("cudagate")
        .information_uri(env!("CARGO_PKG_REPOSITORY"))
        .semantic_version(env!("CARGO_PKG_VERSION"))
        .rules(rules::ALL.iter().copied().map(descriptor).collect::<Vec<_>>())
        .build();
    let run = Run::builder()
        .tool(Tool::builder().driver(driver).build())
        .column_kind(json!("unicodeCodePoints"))
        .invocations(vec![invocation])
        .results(results.collect::<Vec<_>>())
        .build();
    write_json(
        &Sarif::builder().schema(SCHEMA).version(json!("2.1.0")).runs(vec![run]).build(),
        out,
    )
}

/// Braces would be placeholders, and `[text](1)` a link.
fn escaped(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}").replace("](", "] (")
}

fn message(text: &str) -> Message {
    Message::builder().text(escaped(text)).build()
}

fn descriptor(rule: &Rule) -> ReportingDescriptor {
    let page = &rule.page;
    let text = |text: &str| MultiformatMessageString::builder().text(escaped(text)).build();
    let help = escaped(&format!("{}\n\nTo fix it, {}.", page.why, page.cure));
    let level = rule.default.level().unwrap_or(Level::Warning).name();
    let properties = BTreeMap::from([("problem.severity".to_owned(), json!(level))]);
    ReportingDescriptor::builder()
        .id(rule.id)
        .short_description(text(page.summary))
        .full_description(text(page.why))
        .help(MultiformatMessageString::builder().text(help.clone()).markdown(help).build())
        .default_configuration(ReportingConfiguration::builder().level(json!(level)).build())
        .properties(
            PropertyBag::builder()
                .tags(vec!["cuda".to_owned()])
                .additional_properties(properties)
                .build(),
        )
        .build()
}

fn result(finding: &Finding, anchor: Anchor, fingerprint: String) -> sarif::Result {
    let uri = anchor.uri();
    let region = Region::builder()
        .start_line(anchor.line)
        .end_line(anchor.line)
        .start_column(anchor.columns[0])
        .end_column(anchor.columns[1])
        .build();
    let physical = PhysicalLocation::builder()
        .artifact_location(ArtifactLocation::builder().uri(uri).build())
        .region(region)
        .build();
    sarif::Result::builder()
        .rule_id(finding.rule.id)
        .rule_index(rules::ALL.iter().take_while(|rule| rule.id != finding.rule.id).count() as i64)
        .level(if finding.level == Level::Error {
            ResultLevel::Error
        } else {
            ResultLevel::Warning
        })
        .message(message(&summary::paragraph(finding)))
        .locations(vec![Location::builder().physical_location(physical).build()])
        // The only key that GitHub reads. Its own hash would be the same for all results on a line.
        .partial_fingerprints(BTreeMap::from([("primaryLocationLineHash".to_owned(), fingerprint)]))
        .build()
}
