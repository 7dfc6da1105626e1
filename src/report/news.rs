//! The lines of a pull request's comment: a diff by kind of change, over all its files.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::diff::phrases::{self, kernels};
use crate::baseline::diff::{Diff, FileDiff, NewTemplate};
use crate::baseline::figures::ResourceChange;
use crate::baseline::gpu_changes::by_new_cause;
use crate::input::file_name;
use crate::inventory::resource::Resource;
use crate::names::readable::shorten;
use crate::prose::{self, count};
use crate::rules::Finding;

pub(super) const NAME_WIDTH: usize = 60;

pub(super) fn is_worth_telling(changes: &Diff) -> bool {
    let lists = [
        worse(changes, &[]),
        better(changes),
        gpus(changes),
        new_kernels(changes),
        other_changes(changes),
    ];
    lists.iter().any(|lines| !lines.is_empty())
        || changes.packages.iter().any(|it| has_moved(it.bytes))
        || changes.files.iter().any(|it| has_moved(it.stored_bytes))
}

/// Any edit moves the size by a few bytes, which is no reason to comment.
fn has_moved([old, new]: [u64; 2]) -> bool {
    old.abs_diff(new) > old / 100 && old.abs_diff(new) > 16 << 10
}

/// What no finding says already.
pub(super) fn worse(changes: &Diff, findings: &[&Finding]) -> Vec<String> {
    let mut with_figures = HashSet::new();
    let mut with_code = HashSet::new();
    for finding in findings {
        for kernel in &finding.kernels {
            if !finding.kinds.is_empty() {
                with_code.insert(kernel.name.template());
            } else if kernel.actual.is_some() {
                with_figures.insert(kernel.name.template());
            }
        }
    }
    let mut lines = of_files(changes, |file| {
        let unsaid = file.instructions.iter().filter(|it| !with_code.contains(&*it.template));
        unsaid.map(phrases::setback).collect()
    });
    lines.extend(figures(changes, |it| it.step() > 0 && !with_figures.contains(&*it.template)));
    lines
}

pub(super) fn better(changes: &Diff) -> Vec<String> {
    let mut lines = of_files(changes, |file| file.gains.iter().filter_map(phrases::gain).collect());
    lines.extend(figures(changes, |it| it.step() < 0));
    lines
}

pub(super) fn gpus(changes: &Diff) -> Vec<String> {
    let mut lines = of_files(changes, |file| file.coverage.iter().map(phrases::coverage).collect());
    lines.extend(of_files(changes, drivers));
    lines
}

fn drivers(file: &FileDiff) -> Vec<String> {
    let changes = by_new_cause(file.drivers.clone());
    changes
        .iter()
        .map(|it| format!("the oldest driver goes from {}", phrases::driver(it)))
        .collect()
}

pub(super) fn sizes(changes: &Diff) -> Vec<String> {
    let mut lines = Vec::new();
    for package in &changes.packages {
        lines.push(format!(
            "`{}`: {}",
            shorten(&package.name, NAME_WIDTH),
            phrases::growth(package.bytes)
        ));
    }
    let mut old = 0u64;
    let mut new = 0u64;
    for file in &changes.files {
        old = old.saturating_add(file.stored_bytes[0]);
        new = new.saturating_add(file.stored_bytes[1]);
    }
    if old != new {
        let whose = if changes.unchanged_files > 0 { " in the files that changed" } else { "" };
        lines.push(format!("device code{whose}: {}", phrases::growth([old, new])));
    }
    lines
}

pub(super) fn new_kernels(changes: &Diff) -> Vec<String> {
    of_files(changes, |file| file.new_templates.iter().map(new_template).collect())
}

fn new_template(new: &NewTemplate) -> String {
    let mut figures = Vec::new();
    for (resource, figure) in Resource::GROWING.into_iter().zip(new.figures) {
        if let Some(figure @ 1..) = figure {
            figures.push(resource.amount(figure));
        }
    }
    let name = kernels(new.kernels, &new.name);
    let most = if new.kernels > 1 { "up to " } else { "" };
    if figures.is_empty() {
        format!("{name}: PTX only")
    } else {
        format!("{name}: {most}{}", figures.join(", "))
    }
}

pub(super) fn other_changes(changes: &Diff) -> Vec<String> {
    let mut lines = phrases::lone_files(changes);
    lines.extend(changes.ties.iter().cloned());
    lines.extend(changes.hosts.iter().map(phrases::host));
    lines.extend(of_files(changes, changed_instantiations));
    lines
}

fn changed_instantiations(file: &FileDiff) -> Vec<String> {
    let mut counts: BTreeMap<&str, [usize; 2]> = BTreeMap::new();
    for (side, templates) in [&file.removed, &file.added].into_iter().enumerate() {
        for (name, kernels) in templates {
            counts.entry(name).or_default()[side] = *kernels;
        }
    }
    for new in &file.new_templates {
        counts.remove(new.name.as_str());
    }
    let mut lines = Vec::from_iter(file.renamed.iter().map(phrases::renaming));
    for (name, counts) in counts {
        lines.push(match counts {
            [removed, 0] => format!("removed {}", kernels(removed, name)),
            [0, added] => format!("added {}", kernels(added, name)),
            [removed, added] => {
                format!("removed {}, and added {}", kernels(removed, name), prose::number(added))
            }
        });
    }
    lines
}

/// Names the file only where there are several. A line that holds for several is said once.
fn of_files(changes: &Diff, lines: impl Fn(&FileDiff) -> Vec<String>) -> Vec<String> {
    let mut order = Vec::new();
    let mut files: HashMap<String, Vec<&FileDiff>> = HashMap::new();
    for file in &changes.files {
        for line in lines(file) {
            if !files.contains_key(&line) {
                order.push(line.clone());
            }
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

/// The greatest is told first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Importance {
    is_of_the_stack: bool,
    moves_occupancy: bool,
    kernels: usize,
}

/// Of all files together.
fn figures(changes: &Diff, is_wanted: impl Fn(&ResourceChange) -> bool) -> Vec<String> {
    let mut all = Vec::new();
    for file in &changes.files {
        for change in &file.resources {
            if is_wanted(change) {
                all.push((change, file));
            }
        }
    }
    all.sort_by_key(|(change, _)| {
        Reverse(Importance {
            is_of_the_stack: change.resource == Resource::Local,
            moves_occupancy: change.occupancy.is_some(),
            kernels: change.kernels(),
        })
    });
    all.into_iter().map(|(change, file)| in_files(changes, &figure(change), &[file])).collect()
}

fn figure(change: &ResourceChange) -> String {
    let [old, new] = change.figures.map(|figure| change.resource.figure(figure));
    let name = kernels(change.kernels(), &change.template);
    let which = match change.kernels() {
        _ if change.is_by_template => ", a new instantiation against the template's worst",
        1 => "",
        _ => ", the largest step",
    };
    let mut line =
        format!("{name}{which}: {} {old} to {new} on {}", change.resource.key(), change.image);
    if let Some(step) = &change.occupancy {
        let [old, new] = step.percents;
        line += &format!(", occupancy {old:.0}% to {new:.0}%");
    }
    line
}
