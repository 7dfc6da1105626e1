//! A pull request's comment: what got worse and better, the GPUs, the size and the new kernels.
//!
//! It is all lists, since a table with a long name in it scrolls sideways.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Write};

use super::escape::{html, sentence};
use super::summary::{self, bounded};
use super::{Repository, diff};
use crate::baseline::diff::{Diff, FileDiff, NewTemplate, by_new_cause};
use crate::baseline::figures::ResourceChange;
use crate::diagnostic::Level;
use crate::input::file_name;
use crate::inventory::resource::Resource;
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

const NAME_WIDTH: usize = 60;

/// Nothing, unless something changed.
pub(super) fn write(
    outcome: &Outcome,
    repository: &Repository,
    out: &mut dyn Write,
) -> io::Result<()> {
    let is_news = outcome.findings.iter().any(|it| it.is_of_the_change || it.is_fatal())
        || !outcome.problems.is_empty()
        || !outcome.accepted.is_empty()
        || outcome.diff.as_ref().is_some_and(has_news);
    if !is_news {
        return Ok(());
    }
    write!(out, "{}", lead(outcome, repository))?;
    let others: Vec<&Finding> = outcome.findings.iter().filter(|it| !it.is_of_the_change).collect();
    let (errors, warnings): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|it| it.level == Level::Error);
    let errors = Vec::from_iter(
        errors.into_iter().map(|it| entry(it, it.level.name(), outcome, repository)),
    );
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
        let at = problem.origin.as_ref().and_then(|it| it.location());
        let at =
            at.map(|at| format!(" at `{}:{}`", bounded(&at.path), at.line)).unwrap_or_default();
        text +=
            &format!("**error**{}: {}\n\n", sentence(&at), sentence(&summary::problem(problem)));
    }
    let judged =
        outcome.findings.iter().filter(|it| it.is_of_the_change).map(|it| (it, it.level.name()));
    let found = Vec::from_iter(judged.chain(outcome.accepted.iter().map(|it| (it, "accepted"))));
    let nothing = Diff::default();
    let changes = outcome.diff.as_ref().unwrap_or(&nothing);

    let worse = worse(changes, found.iter().map(|(finding, _)| *finding));
    if !found.is_empty() || !worse.is_empty() {
        let found = found
            .iter()
            .map(|(finding, label)| entry(finding, label, outcome, repository))
            .collect();
        text += &format!(
            "#### Worse\n\n{}{}",
            entries(found, MOST_FINDINGS, MOST_FINDING_BYTES),
            list(worse, MOST_LINES)
        );
    }
    for (title, lines, most) in [
        ("Better", better(changes), MOST_LINES),
        ("GPUs and drivers", gpus(changes), MOST_LINES),
        ("Size", sizes(changes), MOST_LINES),
        ("New kernels, not compared", new_kernels(changes), MOST_NEW_KERNELS),
        ("Also", other_changes(changes), MOST_LINES),
    ] {
        if !lines.is_empty() {
            text += &format!("#### {title}\n\n{}", list(lines, most));
        }
    }
    text
}

/// Any edit moves the size by a few bytes, which is no reason to comment.
fn has_news(changes: &Diff) -> bool {
    let has_moved =
        |[old, new]: [u64; 2]| old.abs_diff(new) > old / 100 && old.abs_diff(new) > 16 << 10;
    let lists = [
        worse(changes, [].into_iter()),
        better(changes),
        gpus(changes),
        new_kernels(changes),
        other_changes(changes),
    ];
    lists.iter().any(|lines| !lines.is_empty())
        || changes.packages.iter().any(|it| has_moved(it.bytes))
        || changes.files.iter().any(|it| has_moved(it.stored_bytes))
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
    let file = finding.file().filter(|_| outcome.checked.files.len() != 1);
    let file = file.map(|file| format!(", in `{}`", shorten(&file, NAME_WIDTH).replace('`', "'")));
    let place = finding
        .place
        .as_ref()
        .map(|it| format!(", in `{}`", bounded(&it.to_string()).replace('`', "'")));
    let mut folded =
        vec![html(&format!("Rule `{}`{}.", finding.rule.id, place.unwrap_or_default()))];
    folded.extend(
        finding
            .details
            .iter()
            .map(|line| html(&format!("`{}`", bounded(line.trim()).replace('`', "'")))),
    );
    folded.push(html(&format!("To fix it, {}.", bounded(finding.cure()))));
    let message = html(&bounded(&finding.message)) + &html(&file.unwrap_or_default());
    format!(
        "<details><summary><b>{label}</b>{at}: {message}</summary><p>{}</p></details>\n",
        folded.join("<br>")
    )
}

/// The first `most`, and then as many as fit, folded.
pub(super) fn entries(all: Vec<String>, most: usize, most_bytes: usize) -> String {
    let (mut text, mut shown) = (String::new(), 0);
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
    text + &summary::left_out(all.len(), shown)
        .map(|note| format!("{note}.\n\n"))
        .unwrap_or_default()
}

fn list(lines: Vec<String>, most: usize) -> String {
    let items = |lines: &[String]| {
        String::from_iter(lines.iter().map(|line| format!("- {}\n", sentence(&bounded(line)))))
    };
    match lines.len() {
        0 => String::new(),
        total if total <= most + 1 => items(&lines) + "\n",
        total => {
            let folded = prose::first(
                MOST_FOLDED / MOST_LINES * most / 2,
                "line",
                lines[most..].iter().cloned(),
            );
            let summary =
                format!("<details><summary>{} more</summary>", prose::number(total - most));
            format!("{}\n{summary}\n\n{}\n</details>\n\n", items(&lines[..most]), items(&folded))
        }
    }
}

/// Names the file only where there are several. A line that holds for several is said once.
fn of_files(changes: &Diff, lines: impl Fn(&FileDiff) -> Vec<String>) -> Vec<String> {
    let (mut order, mut files) = (Vec::new(), HashMap::<String, Vec<&FileDiff>>::new());
    for file in &changes.files {
        for line in lines(file) {
            order.extend((!files.contains_key(&line)).then(|| line.clone()));
            files.entry(line).or_default().push(file);
        }
    }
    order.iter().map(|line| in_files(changes, line, &files[line])).collect()
}

fn in_files(changes: &Diff, line: &str, files: &[&FileDiff]) -> String {
    match files {
        _ if changes.files.len() + changes.unchanged_files == 1 => line.into(),
        [file] => format!("{line}, in `{}`", shorten(file_name(&file.shown_name), NAME_WIDTH)),
        _ => format!("{line}, in {}", count(files.len(), "file")),
    }
}

/// Of all files together: stacks first, then what moves occupancy, and then by the number of kernels.
fn figures(changes: &Diff, is_wanted: impl Fn(&ResourceChange) -> bool) -> Vec<String> {
    let mut all = Vec::new();
    for file in &changes.files {
        all.extend(file.resources.iter().filter(|it| is_wanted(it)).map(|it| (it, file)));
    }
    all.sort_by_key(|(it, _)| {
        (it.resource != Resource::Local, it.occupancy.is_none(), Reverse(it.kernels()))
    });
    all.into_iter().map(|(change, file)| in_files(changes, &figure(change), &[file])).collect()
}

/// What no finding says already.
fn worse<'a>(changes: &Diff, findings: impl Iterator<Item = &'a Finding>) -> Vec<String> {
    let (mut with_figures, mut with_code) = (HashSet::new(), HashSet::new());
    for finding in findings {
        for kernel in &finding.kernels {
            match (finding.kinds, kernel.actual) {
                ([_, ..], _) => with_code.insert(kernel.name.template()),
                (_, Some(_)) => with_figures.insert(kernel.name.template()),
                _ => continue,
            };
        }
    }
    let code = of_files(changes, |file| {
        let unsaid = file.instructions.iter().filter(|it| !with_code.contains(&*it.template));
        unsaid.map(diff::setback).collect()
    });
    [code, figures(changes, |it| it.step() > 0 && !with_figures.contains(&*it.template))].concat()
}

fn better(changes: &Diff) -> Vec<String> {
    let code = of_files(changes, |file| file.gains.iter().filter_map(diff::gain).collect());
    [code, figures(changes, |it| it.step() < 0)].concat()
}

fn figure(change: &ResourceChange) -> String {
    let [old, new] = change.figures.map(|figure| change.resource.figure(figure));
    let kernels = diff::kernels(change.kernels(), &change.template);
    let which = match change.kernels() {
        _ if change.is_by_template => ", a new instantiation against the template's worst",
        1 => "",
        _ => ", the largest step",
    };
    let mut line =
        format!("{kernels}{which}: {} {old} to {new} on {}", change.resource.key(), change.image);
    if let Some([old, new]) = change.occupancy.as_ref().map(|step| step.percents) {
        line += &format!(", occupancy {old:.0}% to {new:.0}%");
    }
    line
}

fn gpus(changes: &Diff) -> Vec<String> {
    let drivers = |file: &FileDiff| {
        by_new_cause(file.drivers.clone())
            .iter()
            .map(|it| format!("the oldest driver goes from {}", diff::driver(it)))
            .collect()
    };
    [
        of_files(changes, |file| file.coverage.iter().map(diff::coverage).collect()),
        of_files(changes, drivers),
    ]
    .concat()
}

fn sizes(changes: &Diff) -> Vec<String> {
    let mut lines = Vec::from_iter(
        changes
            .packages
            .iter()
            .map(|it| format!("`{}`: {}", shorten(&it.name, NAME_WIDTH), diff::growth(it.bytes))),
    );
    let mut bytes = [0u64; 2];
    for file in &changes.files {
        bytes = [0, 1].map(|side| bytes[side].saturating_add(file.stored_bytes[side]));
    }
    let whose = if changes.unchanged_files > 0 { " in the files that changed" } else { "" };
    lines.extend(
        (bytes[0] != bytes[1]).then(|| format!("device code{whose}: {}", diff::growth(bytes))),
    );
    lines
}

fn new_kernels(changes: &Diff) -> Vec<String> {
    let line = |new: &NewTemplate| {
        let figures = Resource::GROWING.into_iter().zip(new.figures);
        let figures = figures
            .filter_map(|(resource, figure)| Some(resource.amount(figure.filter(|&it| it > 0)?)));
        let most = if new.kernels > 1 { "up to " } else { "" };
        match prose::join(figures, ", ") {
            figures if figures.is_empty() => {
                format!("{}: PTX only", diff::kernels(new.kernels, &new.name))
            }
            figures => format!("{}: {most}{figures}", diff::kernels(new.kernels, &new.name)),
        }
    };
    of_files(changes, |file| file.new_templates.iter().map(line).collect())
}

fn other_changes(changes: &Diff) -> Vec<String> {
    let kernels = |file: &FileDiff| {
        let is_new = |name: &str| file.new_templates.iter().any(|it| it.name == name);
        let mut counts: BTreeMap<&str, [usize; 2]> = BTreeMap::new();
        for (side, templates) in [&file.removed, &file.added].into_iter().enumerate() {
            for (name, kernels) in templates.iter().filter(|(name, _)| !is_new(name)) {
                counts.entry(name).or_default()[side] = *kernels;
            }
        }
        let mut lines = Vec::from_iter(file.renamed.iter().map(diff::renaming));
        lines.extend(counts.into_iter().map(|(name, counts)| match counts {
            [removed, 0] => format!("removed {}", diff::kernels(removed, name)),
            [0, added] => format!("added {}", diff::kernels(added, name)),
            [removed, added] => format!(
                "removed {}, and added {}",
                diff::kernels(removed, name),
                prose::number(added)
            ),
        }));
        lines
    };
    [
        diff::lone_files(changes),
        changes.ties.clone(),
        changes.hosts.iter().map(diff::host).collect(),
        of_files(changes, kernels),
    ]
    .concat()
}
