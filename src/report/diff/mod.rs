//! What changed between two builds.

pub(crate) mod json;
pub(super) mod phrases;

use std::cmp::Reverse;

use self::phrases::{growth, step};
use super::document::{Block, Document};
use super::table::Table;
use crate::baseline::diff::{Diff, FileDiff};
use crate::baseline::figures::{ResourceChange, USUAL_BLOCK_SIZE};
use crate::baseline::gpu_changes::by_new_cause;
use crate::baseline::package::PackageChange;
use crate::input::NESTING;
use crate::names::readable::shorten;
use crate::prose::{self, count};

/// How much of a diff is shown.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    files: usize,
    /// Of each list.
    rows: usize,
}

pub(crate) const WHOLE: Extent = Extent { files: usize::MAX, rows: usize::MAX - 3 };
pub(crate) const ON_A_SCREEN: Extent = Extent { rows: 6, ..WHOLE };
/// This keeps a step summary within GitHub's limit.
pub(crate) const ON_A_PAGE: Extent = Extent { files: 20, rows: 10 };

const BY_TEMPLATE: &str = "†";

pub(crate) fn document(diff: &Diff, extent: Extent) -> Document {
    let mut document = Document::default();
    document.section([Block::Lines(overview(diff, extent.rows))]);
    let (shown, hidden) = diff.files.split_at(extent.files.min(diff.files.len()));
    let package = sole_package(diff).unwrap_or_default();
    for file in shown {
        let name = file.shown_name[package.len()..].to_owned();
        let mut blocks = vec![
            Block::Heading { name, summary: kernel_counts(file) },
            Block::Facts(facts(file, extent.rows)),
        ];
        blocks.extend(resources(&file.resources, extent.rows));
        document.section(blocks);
    }
    let mut legend = legend(shown, extent.rows);
    if !hidden.is_empty() {
        legend.push(format!("{} left out.", count(hidden.len(), "more changed file")));
    }
    document.section(legend.into_iter().map(Block::Paragraph));
    document
}

/// The package goes without saying if there is only one.
fn sole_package(diff: &Diff) -> Option<&str> {
    let first = &diff.files.first()?.shown_name;
    let package = &first[..=first.find(NESTING)?];
    diff.files.iter().all(|file| file.shown_name.starts_with(package)).then_some(package)
}

/// Sentences on the builds as a whole.
fn overview(diff: &Diff, most: usize) -> Vec<String> {
    let unchanged = diff.unchanged_files;
    let mut lines = vec![match diff.files.len() {
        0 if !diff.hosts.is_empty() || !diff.removed_hosts.is_empty() => {
            format!("no change in the device code of {}", count(unchanged, "file"))
        }
        0 => format!("no change in {}", count(unchanged, "file")),
        changed => format!("{} changed, {unchanged} did not", count(changed, "file")),
    }];
    let headlines = diff.packages.iter().map(|change| match diff.packages.len() {
        1 => format!("the package: {}", growth(change.bytes)),
        _ => format!("`{}`: {}", shorten(&change.name, 200), growth(change.bytes)),
    });
    for (at, headline) in prose::first(most, "package", headlines).into_iter().enumerate() {
        lines.push(headline);
        if at < most {
            lines.extend(account(&diff.packages[at], most));
        }
    }
    lines.extend(prose::first(most, "file", diff.ties.iter().cloned()));
    lines.extend(phrases::lone_files(diff));
    lines.extend(prose::first(most, "host file", diff.hosts.iter().map(phrases::host)));
    lines.extend(diff.recorded.caveat());
    lines
}

/// Where a package's growth lies.
fn account(change: &PackageChange, most: usize) -> Vec<String> {
    let Some([old, new]) = change.parts else { return Vec::new() };
    let mut steps = Vec::new();
    for (name, old, new) in [
        ("device code", old.device_code, new.device_code),
        ("the host code around it", old.host_code, new.host_code),
        ("files with no device code", old.other_files, new.other_files),
    ] {
        if old != new {
            steps.push(format!("{name} {}", step(old, new)));
        }
    }
    let mut lines = vec![match &steps[..] {
        [] => "unpacked, its size is the same".into(),
        _ => format!("unpacked: {}", steps.join(", ")),
    }];
    let members = change.members.iter().map(|(name, bytes)| {
        format!("`{}`, with no device code: {}", shorten(name, 200), growth(*bytes))
    });
    lines.extend(prose::first(most.div_ceil(2), "such file", members));
    lines
}

/// Labelled sentences on one file, the gravest first. `most` bounds each list.
fn facts(file: &FileDiff, most: usize) -> Vec<(&'static str, String)> {
    let fewer = most.div_ceil(2);
    let gains = Vec::from_iter(file.gains.iter().filter_map(phrases::gain));
    let grown = file
        .grown
        .iter()
        .map(|(name, bytes)| format!("`{}`: machine code {}", shorten(name, 80), growth(*bytes)));
    let mut facts = Vec::new();
    for (label, lines) in [
        ("coverage", prose::first(most, "change", file.coverage.iter().map(phrases::coverage))),
        ("driver", by_new_cause(file.drivers.clone()).iter().map(phrases::driver).collect()),
        ("worse", prose::first(most, "change", file.instructions.iter().map(phrases::setback))),
        ("better", prose::first(most, "change", gains.into_iter())),
        ("renamed", prose::first(most, "template", file.renamed.iter().map(phrases::renaming))),
        ("size", sizes(file, most.saturating_add(2))),
        ("grew", prose::first(fewer, "template", grown)),
        ("removed", prose::first(fewer, "template", file.removed.iter().map(counted))),
        ("added", prose::first(fewer, "template", file.added.iter().map(counted))),
    ] {
        facts.extend(lines.into_iter().map(|line| (label, line)));
    }
    facts
}

fn counted((template, kernels): &(String, usize)) -> String {
    format!("{kernels} × `{}`", shorten(template, 80))
}

/// The total, and then the `most` largest steps. Architectures that came or went are first.
fn sizes(file: &FileDiff, most: usize) -> Vec<String> {
    if file.sizes.is_empty() {
        return Vec::new();
    }
    let mut sizes = file.sizes.clone();
    sizes.sort_by_key(|&(_, [old, new])| Reverse(old.abs_diff(new)));
    let (lone, in_both): (Vec<_>, Vec<_>) =
        sizes.into_iter().partition(|(_, bytes)| bytes.contains(&0));
    let mut steps = Vec::new();
    steps.extend(lone.into_iter().map(|(target, bytes)| format!("{target} {}", growth(bytes))));
    steps.extend(
        in_both.into_iter().map(|(target, [old, new])| format!("{target} {}", step(old, new))),
    );
    let mut lines = vec![growth(file.stored_bytes)];
    for steps in prose::first(most, "architecture", steps.into_iter()).chunks(4) {
        lines.push(steps.join("; "));
    }
    lines
}

fn kernel_counts(file: &FileDiff) -> String {
    let [added, removed] = [&file.added, &file.removed].map(|templates| {
        prose::number(templates.iter().map(|(_, kernels)| kernels).sum::<usize>())
    });
    format!("{}: {added} added, {removed} removed", count(file.kernels[1], "kernel"))
}

fn resources(changes: &[ResourceChange], most: usize) -> Vec<Block> {
    if changes.is_empty() {
        return Vec::new();
    }
    let mut table =
        Table::of_figures(&["Template", "Worst change", "Worse", "Better", "Occupancy"]);
    // A longer name would make the table scroll sideways.
    table.name_width = 48;
    let (shown, hidden) = changes.split_at(most.min(changes.len()));
    for change in shown {
        table.push(resource_cells(change));
    }
    let mut blocks = vec![Block::Table(table)];
    if !hidden.is_empty() {
        let worse = hidden.iter().filter(|change| change.step() > 0).count();
        let text =
            format!("and {}, {worse} of them for the worse", count(hidden.len(), "smaller change"));
        blocks.push(Block::More { text, hint: "--all lists them" });
    }
    blocks
}

fn resource_cells(change: &ResourceChange) -> [String; 5] {
    let [old, new] = change.figures.map(|figure| change.resource.figure(figure));
    let old = old.trim_end_matches(" B");
    let mark = if change.is_by_template { BY_TEMPLATE } else { "" };
    let mut occupancy = String::new();
    if let Some(step) = &change.occupancy {
        let [old, new] = step.percents;
        occupancy = format!("{old:.0}% to {new:.0}% at {}", step.block_size);
    }
    [
        shorten(&change.template, 120),
        format!("{} {old}{mark} to {new} on {}", change.resource.key(), change.image),
        prose::number(change.worse),
        prose::number(change.better),
        occupancy,
    ]
}

/// What needs saying of the first `most` rows of figures of each file.
fn legend(files: &[FileDiff], most: usize) -> Vec<String> {
    let shown = Vec::from_iter(files.iter().flat_map(|file| file.resources.iter().take(most)));
    let mut lines = Vec::new();
    if shown.iter().any(|change| change.is_by_template) {
        lines.push(format!(
            "{BY_TEMPLATE} The kernel is new, so this is the worst figure that its template had."
        ));
    }
    let steps = Vec::from_iter(shown.iter().filter_map(|change| change.occupancy.as_ref()));
    if steps.iter().any(|step| step.is_assumed) {
        lines.push(format!("Occupancy is at a kernel's declared block size, or at an assumed {USUAL_BLOCK_SIZE} threads."));
    } else if !steps.is_empty() {
        lines.push("Occupancy is at each kernel's declared block size.".into());
    }
    lines
}
