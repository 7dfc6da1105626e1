//! What changed between two builds, and the wording that its formats share.

pub(crate) mod json;
pub(crate) mod markdown;
pub(crate) mod text;

use std::cmp::Reverse;

use crate::baseline::diff::{
    CoverageChange, Diff, DriverChange, FileDiff, InstructionChange, LoneFile, by_new_cause,
};
use crate::baseline::figures::{ResourceChange, USUAL_BLOCK_SIZE};
use crate::baseline::host::HostChange;
use crate::baseline::package::PackageChange;
use crate::gpu::Gpu;
use crate::gpu::Route;
use crate::gpu::library::Library;
use crate::names::readable::shorten;
use crate::prose::{self, count, size};

/// Sentences on the builds as a whole.
fn overview(diff: &Diff, most: usize) -> Vec<String> {
    let counts = match (diff.files.len(), diff.unchanged_files) {
        (0, unchanged) if !diff.hosts.is_empty() || !diff.removed_hosts.is_empty() => {
            format!("no change in the device code of {}", count(unchanged, "file"))
        }
        (0, unchanged) => format!("no change in {}", count(unchanged, "file")),
        (changed, unchanged) => format!("{} changed, {unchanged} did not", count(changed, "file")),
    };
    let hosts = prose::first(most, "host file", diff.hosts.iter().map(host));
    let headline = |change: &PackageChange| match diff.packages.len() {
        1 => format!("the package: {}", growth(change.bytes)),
        _ => format!("`{}`: {}", shorten(&change.name, 200), growth(change.bytes)),
    };
    let mut packages = Vec::new();
    for (at, line) in
        prose::first(most, "package", diff.packages.iter().map(headline)).into_iter().enumerate()
    {
        packages.push(line);
        packages.extend(
            diff.packages[at..]
                .first()
                .filter(|_| at < most)
                .into_iter()
                .flat_map(|it| account(it, most)),
        );
    }
    [
        vec![counts],
        packages,
        prose::first(most, "file", diff.ties.iter().cloned()),
        lone_files(diff),
        hosts,
        Vec::from_iter(diff.recorded.caveat()),
    ]
    .concat()
}

pub(super) fn lone_files(diff: &Diff) -> Vec<String> {
    let lines = |verb: &str, files: &[LoneFile], has_code: bool| {
        let line = |file: &LoneFile| match has_code {
            true => format!(
                "{verb} `{}`, with {}",
                shorten(&file.shown_name, 200),
                count(file.kernels, "kernel")
            ),
            false => {
                format!("{verb} `{}`, which had no device code", shorten(&file.shown_name, 200))
            }
        };
        prose::first(5, "file", files.iter().map(line))
    };
    [
        lines("removed", &diff.removed_files, true),
        lines("added", &diff.added_files, true),
        lines("removed", &diff.removed_hosts, false),
    ]
    .concat()
}

/// A template's name, with the number of its kernels if they are several.
pub(super) fn kernels(count: usize, template: &str) -> String {
    let name = shorten(template, 80);
    if count == 1 { format!("`{name}`") } else { format!("{} × `{name}`", prose::number(count)) }
}

/// Where a package's growth lies.
fn account(change: &PackageChange, most: usize) -> Vec<String> {
    let Some([old, new]) = change.parts else { return Vec::new() };
    let parts = [
        ("device code", old.device_code, new.device_code),
        ("the host code around it", old.host_code, new.host_code),
        ("files with no device code", old.other_files, new.other_files),
    ];
    let step = |(name, old, new): (&str, u64, u64)| {
        (old != new).then(|| {
            format!("{name} {}{}", if new > old { '+' } else { '-' }, size(old.abs_diff(new)))
        })
    };
    let steps = prose::join(parts.into_iter().filter_map(step), ", ");
    let member = |(name, bytes): &(String, [u64; 2])| {
        format!("`{}`, with no device code: {}", shorten(name, 200), growth(*bytes))
    };
    let lead = if steps.is_empty() {
        "unpacked, its size is the same".into()
    } else {
        format!("unpacked: {steps}")
    };
    [vec![lead], prose::first(most.div_ceil(2), "such file", change.members.iter().map(member))]
        .concat()
}

pub(super) fn host(change: &HostChange) -> String {
    let libraries = |verb: &str, libraries: &[Library]| {
        (!libraries.is_empty()).then(|| format!("{verb} {}", prose::list(libraries)))
    };
    let floor = change.moves_the_floor().then(|| {
        let [old, new] =
            change.needs.map(|need| need.map_or("any".into(), |need| need.driver().short()));
        let cause = change.needs[1].map(|need| format!(" ({need})")).unwrap_or_default();
        format!("its host code's driver goes from {old} to {new}{cause}")
    });
    let parts = [
        libraries("now needs", &change.added),
        libraries("no longer needs", &change.removed),
        libraries("its package no longer has", &change.dropped),
        floor,
        change.raised_runtime().map(|(symbol, release)| {
            format!("now needs the CUDA {release} runtime, for `{symbol}`")
        }),
    ];
    format!(
        "`{}`: {}",
        shorten(&change.shown_name, 200),
        prose::join(parts.into_iter().flatten(), "; ")
    )
}

pub(super) fn growth([old, new]: [u64; 2]) -> String {
    match (old, new) {
        (0, _) => format!("new, {}", size(new)),
        (_, 0) => format!("gone, was {}", size(old)),
        _ => format!(
            "{} to {}, {:+.1}%",
            size(old),
            size(new),
            (new as f64 / old as f64 - 1.0) * 100.0
        ),
    }
}

/// Labelled sentences on one file, the gravest first. `most` bounds each list.
fn facts(file: &FileDiff, most: usize) -> Vec<(&'static str, String)> {
    let mut facts = Vec::new();
    let mut add =
        |label, lines: Vec<String>| facts.extend(lines.into_iter().map(|line| (label, line)));
    add("coverage", prose::first(most, "change", file.coverage.iter().map(coverage)));
    add("driver", by_new_cause(file.drivers.clone()).iter().map(driver).collect());
    add("worse", prose::first(most, "change", file.instructions.iter().map(setback)));
    add(
        "better",
        prose::first(
            most,
            "change",
            Vec::from_iter(file.gains.iter().filter_map(gain)).into_iter(),
        ),
    );
    add("renamed", prose::first(most, "template", file.renamed.iter().map(renaming)));
    add("size", sizes(file, most.saturating_add(2)));
    let grew = |(name, bytes): &(String, [u64; 2])| {
        format!("`{}`: machine code {}", shorten(name, 80), growth(*bytes))
    };
    add("grew", prose::first(most.div_ceil(2), "template", file.grown.iter().map(grew)));
    let counted =
        |(name, kernels): &(String, usize)| format!("{kernels} × `{}`", shorten(name, 80));
    for (label, templates) in [("removed", &file.removed), ("added", &file.added)] {
        add(label, prose::first(most.div_ceil(2), "template", templates.iter().map(counted)));
    }
    facts
}

/// The total, and then the `most` largest steps. Architectures that came or went are first.
fn sizes(file: &FileDiff, most: usize) -> Vec<String> {
    if file.sizes.is_empty() {
        return Vec::new();
    }
    let mut sizes = file.sizes.clone();
    sizes.sort_by_key(|&(_, [old, new])| Reverse((old == 0 || new == 0, old.abs_diff(new))));
    let step = |(target, [old, new]): (_, [u64; 2])| match (old, new) {
        (0, _) | (_, 0) => format!("{target} {}", growth([old, new])),
        _ => format!("{target} {}{}", if new > old { '+' } else { '-' }, size(old.abs_diff(new))),
    };
    let mut lines = vec![growth(file.stored_bytes)];
    for steps in prose::first(most, "architecture", sizes.into_iter().map(step)).chunks(4) {
        lines.push(steps.join("; "));
    }
    lines
}

fn kernel_counts(file: &FileDiff) -> String {
    let total = |templates: &[(String, usize)]| {
        prose::number(templates.iter().map(|(_, kernels)| kernels).sum::<usize>())
    };
    format!(
        "{}: {} added, {} removed",
        count(file.kernels[1], "kernel"),
        total(&file.added),
        total(&file.removed)
    )
}

fn gpus(gpus: &[Gpu]) -> String {
    prose::join(gpus, " ")
}

pub(super) fn coverage(change: &CoverageChange) -> String {
    let verb = match change.routes {
        [_, None] => "lost",
        [None, Some(Route::Native)] => "gained",
        [None, Some(Route::Jit)] => "gained PTX for",
        [_, Some(Route::Jit)] => "now need PTX on",
        [_, Some(Route::Native)] => "gained a cubin for",
        [None, Some(Route::Uncertain)] => "may now load on",
        [_, Some(Route::Uncertain)] => "may not load on",
    };
    let mut names = gpus(&change.gpus);
    // A loss is told to users, who know their GPUs by name.
    let bare =
        change.gpus.iter().filter(|gpu| change.routes[1].is_none() && gpu.product().is_none());
    let products = Vec::from_iter(bare.filter_map(|gpu| Gpu::typical(gpu.device).product()));
    if !products.is_empty() {
        names += &format!(" ({})", products.join(", "));
    }
    format!("{} {verb} {names}", count(change.kernels, "kernel"))
}

pub(super) fn setback(found: &InstructionChange) -> String {
    format!(
        "{} {} on {}",
        kernels(found.kernels, &found.template),
        found.change.setback.described(),
        found.change.image
    )
}

pub(super) fn gain(found: &InstructionChange) -> Option<String> {
    Some(format!(
        "{} {} on {}",
        kernels(found.kernels, &found.template),
        found.change.setback.reversed()?,
        found.change.image
    ))
}

pub(super) fn renaming([old, new]: &[String; 2]) -> String {
    format!("`{}` is now `{}`", shorten(old, 60), shorten(new, 60))
}

pub(super) fn driver(change: &DriverChange) -> String {
    let [old, new] = change.drivers.map(|driver| driver.short());
    let cause = change.needs[1].map(|need| format!(" ({need})")).unwrap_or_default();
    format!("{old} to {new}{cause} on {}", gpus(&change.gpus))
}

const RESOURCE_TITLES: [&str; 5] = ["Template", "Worst change", "Worse", "Better", "Occupancy"];

const BY_TEMPLATE: &str = "†";

/// What needs saying of the first `most` rows of figures of each file.
fn legend(diff: &Diff, most: usize) -> Vec<String> {
    let shown = || diff.files.iter().flat_map(|file| file.resources.iter().take(most));
    let mut lines = Vec::new();
    if shown().any(|change| change.is_by_template) {
        lines.push(format!(
            "{BY_TEMPLATE} The kernel is new, so this is the worst figure that its template had."
        ));
    }
    let mut steps = shown().filter_map(|change| change.occupancy.as_ref()).peekable();
    if steps.peek().is_some() {
        lines.push(match steps.any(|step| step.is_assumed) {
            true => format!("Occupancy is at a kernel's declared block size, or at an assumed {USUAL_BLOCK_SIZE} threads."),
            false => "Occupancy is at each kernel's declared block size.".into(),
        });
    }
    lines
}

/// Under `RESOURCE_TITLES`.
fn resource_cells(change: &ResourceChange) -> [String; 5] {
    let [old, new] = change.figures.map(|figure| change.resource.figure(figure));
    let occupancy = change.occupancy.as_ref().map(|step| {
        let [old, new] = step.percents;
        format!("{old:.0}% to {new:.0}% at {}", step.block_size)
    });
    [
        shorten(&change.template, 120),
        format!(
            "{} {}{} to {new} on {}",
            change.resource.key(),
            old.trim_end_matches(" B"),
            if change.is_by_template { BY_TEMPLATE } else { "" },
            change.image
        ),
        prose::number(change.worse),
        prose::number(change.better),
        occupancy.unwrap_or_default(),
    ]
}

fn hidden_changes(file: &FileDiff, shown: usize) -> Option<String> {
    let hidden = file.resources.get(shown..).filter(|hidden| !hidden.is_empty())?;
    let worse = hidden.iter().filter(|change| change.step() > 0).count();
    Some(format!("and {}, {worse} of them for the worse", count(hidden.len(), "smaller change")))
}
