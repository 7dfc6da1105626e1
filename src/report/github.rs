//! GitHub Actions annotations.

use std::collections::HashMap;
use std::io::{self, Write};

use super::repository::{Anchor, Repository};
use super::summary;
use crate::diagnostic::{Level, Origin};
use crate::rules::{Finding, Outcome};

/// A step shows no more than this many of each level.
const MOST_PER_LEVEL: usize = 10;
const MOST_HEADLINES: usize = 9;

/// The runner cuts a longer message.
const MOST_CHARACTERS: usize = 4096;

pub(super) fn write(
    outcome: &Outcome,
    repository: &Repository,
    out: &mut dyn Write,
) -> io::Result<()> {
    let problems = &outcome.problems[..outcome.problems.len().min(MOST_PER_LEVEL)];
    for problem in problems {
        let anchor = problem
            .origin
            .as_ref()
            .and_then(Origin::location)
            .map(|location| repository.at(location));
        annotate("error", "cudagate", anchor, &summary::problem(problem), out)?;
    }
    let mut shown = 0;
    let lines = by_line(outcome);
    for (level, room) in
        [(Level::Error, MOST_PER_LEVEL - problems.len()), (Level::Warning, MOST_PER_LEVEL)]
    {
        for findings in lines.iter().filter(|findings| findings[0].level == level).take(room) {
            let (title, message, told) = describe(findings);
            let anchor = repository.anchor(findings[0], outcome);
            annotate(level.name(), &title, Some(anchor), &message, out)?;
            shown += told;
        }
    }
    if let Some(note) = summary::left_out(outcome.findings.len(), shown) {
        annotate("notice", "cudagate", None, &note, out)?;
    }
    writeln!(out, "cudagate {}: {}", summary::verdict(outcome), summary::counts(outcome))
}

/// One cause can break several rules in several files. Its findings share a line, and so an annotation.
fn by_line(outcome: &Outcome) -> Vec<Vec<&Finding>> {
    let mut lines = Vec::<Vec<&Finding>>::new();
    let mut indexes = HashMap::new();
    for finding in &outcome.findings {
        let line = match finding.location() {
            Some(at) => Some((at.path.to_string(), at.line)),
            None => finding.place.as_ref().map(|place| (place.file.clone(), 0)),
        };
        let index = *indexes.entry(line).or_insert(lines.len());
        lines.extend((index == lines.len()).then(Vec::new));
        lines[index].push(finding);
    }
    lines
}

/// The gravest finding in full, and the others by their headlines and cures. Also gives how many it tells of.
fn describe(findings: &[&Finding]) -> (String, String, usize) {
    let mut message = summary::paragraph(findings[0]);
    let mut rules = vec![findings[0].rule.id];
    let mut told = 1;
    for finding in findings[1..].iter().take(MOST_HEADLINES) {
        let level = finding.level.name();
        let rule = finding.rule.id;
        let mut line = format!("\nAlso {level} {rule}: {}.", summary::headline(finding));
        let cure = format!("To fix it, {}.", summary::bounded(&finding.cure()));
        if !message.contains(&cure) {
            line += &format!(" {cure}");
        }
        if message.chars().chain(line.chars()).count() > MOST_CHARACTERS {
            break;
        }
        message += &line;
        rules.extend((!rules.contains(&rule)).then_some(rule));
        told += 1;
    }
    (format!("cudagate {}", rules.join(", ")), message, told)
}

fn annotate(
    level: &str,
    title: &str,
    anchor: Option<Anchor>,
    message: &str,
    out: &mut dyn Write,
) -> io::Result<()> {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let property =
        |text: &str| data(&summary::bounded(text)).replace(':', "%3A").replace(',', "%2C");
    let at = anchor.map(|Anchor { path, line, columns: [start, end] }| {
        format!("file={},line={line},col={start},endColumn={end},", property(&path))
    });
    writeln!(
        out,
        "::{level} {}title={}::{}",
        at.unwrap_or_default(),
        property(title),
        data(message)
    )
}
