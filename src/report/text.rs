//! Findings as a compiler's diagnostics.

use std::collections::HashSet;
use std::io::{self, Write};

use annotate_snippets::{Annotation, AnnotationKind, Group, Level as Label, Renderer, Snippet};
use anstyle::AnsiColor;

use super::summary::{self, bounded};
use super::terminal;
use crate::diagnostic::{Level, Location, Origin, Problem};
use crate::printable::is_invisible;
use crate::prose;
use crate::rules::{Finding, Outcome, Verdict};

const MOST_PER_RULE: usize = 50;

/// Room for `= help: ` beside a line number of four digits.
const MARGIN: usize = 13;

pub(crate) fn write(outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    let mut origins = HashSet::new();
    let mut cures = HashSet::new();
    for findings in outcome.findings.chunk_by(|a, b| (a.rule.id, a.level) == (b.rule.id, b.level)) {
        for finding in findings.iter().take(MOST_PER_RULE) {
            // A policy line and a cure are spelt out the first time only.
            let is_new_origin = origins.insert((finding.rule.id, &finding.origin));
            render(diagnostic(finding, is_new_origin, cures.insert(finding.cure())), out)?;
            write_waiver(finding, out)?;
        }
        if let Some(note) = summary::left_out(findings.len(), MOST_PER_RULE) {
            terminal::write("note: ", &format!("{}: {note}", findings[0].rule), out)?;
            writeln!(out)?;
        }
    }
    for finding in outcome.accepted.iter().take(MOST_PER_RULE) {
        let at = finding
            .source
            .as_ref()
            .map(|at| format!(" at {}:{}", at.path, at.line))
            .unwrap_or_default();
        terminal::write(
            "note: ",
            &bounded(&format!("accepted {}{at}: {}", finding.rule, summary::headline(finding))),
            out,
        )?;
    }
    let hidden = summary::left_out(outcome.accepted.len(), MOST_PER_RULE);
    for note in hidden.iter().chain(&outcome.notes) {
        terminal::write("note: ", &bounded(note), out)?;
    }
    let colour = if outcome.verdict() == Verdict::Pass { AnsiColor::Green } else { AnsiColor::Red };
    let style = colour.on_default().bold();
    let verdict = summary::verdict(outcome);
    let counts = terminal::lines(&summary::counts(outcome), verdict.len() + 2);
    writeln!(out, "{style}{verdict}{style:#}: {}", counts.join("\n        "))
}

/// At the margin and unwrapped, so that it can be pasted.
fn write_waiver(finding: &Finding, out: &mut dyn Write) -> io::Result<()> {
    const MOST_BYTES: usize = 1200;
    match summary::waiver(finding) {
        Some(text) if text.len() <= MOST_BYTES => {
            writeln!(out, "To accept it, add this to `overrides`:\n{text}\n")
        }
        Some(_) => {
            writeln!(out, "To accept it, run `cudagate init --update`; its override is long.\n")
        }
        None => Ok(()),
    }
}

fn wrapped(text: &str, margin: usize) -> String {
    terminal::lines(&bounded(text), margin).join("\n")
}

/// For standard error, whatever the format.
pub(crate) fn write_problems(problems: &[Problem], out: &mut dyn Write) -> io::Result<()> {
    for problem in problems.iter().take(MOST_PER_RULE) {
        let mut group = Group::with_title(
            Label::ERROR.primary_title(wrapped(&problem.message, "error: ".len())),
        );
        group = match &problem.origin {
            Some(Origin::Policy(location)) => group.element(snippet(location)),
            Some(Origin::Flag(flag)) => group.element(labelled("in", bounded(flag))),
            None => group,
        };
        render(
            group.elements(
                problem
                    .hint
                    .iter()
                    .map(|hint| Label::HELP.message(terminal::lines(hint, MARGIN).join("\n"))),
            ),
            out,
        )?;
    }
    Ok(())
}

fn render(group: Group, out: &mut dyn Write) -> io::Result<()> {
    // A quoted source or policy line is not escaped otherwise.
    let text =
        Renderer::styled().term_width(terminal::width()).render(&[group]).replace("##[", "##\\[");
    writeln!(out, "{text}\n")
}

fn diagnostic(finding: &Finding, shows_origin: bool, shows_cure: bool) -> Group<'static> {
    let label = if finding.level == Level::Error { Label::ERROR } else { Label::WARNING };
    let margin = format!("{}[{}]: ", finding.level.name(), finding.rule).len();
    let title = label.primary_title(wrapped(&finding.message, margin));
    let mut group = Group::with_title(title.id(finding.rule.id));
    let policy_line = finding.origin.as_ref().and_then(Origin::location).filter(|_| shows_origin);
    let place = finding.place.as_ref().map(|place| bounded(&place.to_string()));
    group = match finding.source.as_ref().or(policy_line) {
        Some(location) => {
            let place = place.filter(|place| **place != *location.path);
            group.element(snippet(location)).elements(place.map(|place| labelled("in", place)))
        }
        None => group.elements(place.map(annotate_snippets::Origin::path)),
    };
    group = match &finding.origin {
        Some(Origin::Flag(flag)) if shows_origin => group.element(labelled("flag", bounded(flag))),
        Some(Origin::Policy(at)) if finding.source.is_some() || !shows_origin => {
            let setting: String = at
                .text
                .chars()
                .skip(at.column as usize - 1)
                .take(at.width.min(72) as usize)
                .collect();
            group.element(labelled(
                "policy",
                bounded(&format!("{}:{}: {setting}", at.path, at.line)),
            ))
        }
        _ => group,
    };
    let details = prose::join(finding.details.iter().map(|line| wrapped(line, MARGIN)), "\n");
    group
        .elements((!details.is_empty()).then(|| Label::NOTE.message(details)))
        .elements(shows_cure.then(|| Label::HELP.message(wrapped(&finding.cure(), MARGIN))))
}

fn labelled(label: &'static str, text: String) -> annotate_snippets::Message<'static> {
    Label::NOTE.with_name(label).message(text)
}

fn snippet(location: &Location) -> Snippet<'static, Annotation<'static>> {
    let visible =
        |c: char| if is_invisible(c) && c != '\t' { char::REPLACEMENT_CHARACTER } else { c };
    let text: String = location.text.chars().map(visible).collect();
    let offset =
        |column: u32| text.char_indices().nth(column as usize - 1).map_or(text.len(), |(at, _)| at);
    let span = offset(location.column)..offset(location.column + location.width);
    let snippet =
        Snippet::source(text).line_start(location.line as usize).path(bounded(&location.path));
    snippet.annotation(AnnotationKind::Primary.span(span))
}
