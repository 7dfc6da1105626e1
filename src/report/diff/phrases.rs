//! The words for each kind of change, which a diff and a pull request's comment share.

use crate::baseline::diff::{Diff, InstructionChange};
use crate::baseline::gpu_changes::{CoverageChange, DriverChange};
use crate::baseline::host::HostChange;
use crate::gpu::driver::Need;
use crate::gpu::{Gpu, Route};
use crate::names::readable::shorten;
use crate::prose::{self, count, size};

pub fn lone_files(diff: &Diff) -> Vec<String> {
    let mut lines = Vec::new();
    for (verb, files) in [("removed", &diff.removed_files), ("added", &diff.added_files)] {
        let all = files.iter().map(|it| {
            format!(
                "{verb} `{}`, with {}",
                shorten(&it.shown_name, 200),
                count(it.kernels, "kernel")
            )
        });
        lines.extend(prose::first(5, "file", all));
    }
    let hosts = diff
        .removed_hosts
        .iter()
        .map(|it| format!("removed `{}`, which had no device code", shorten(&it.shown_name, 200)));
    lines.extend(prose::first(5, "file", hosts));
    lines
}

/// A template's name, with the number of its kernels if they are several.
pub fn kernels(count: usize, template: &str) -> String {
    let name = shorten(template, 80);
    if count == 1 { format!("`{name}`") } else { format!("{} × `{name}`", prose::number(count)) }
}

pub fn host(change: &HostChange) -> String {
    let mut parts = Vec::new();
    for (verb, libraries) in [
        ("now needs", &change.added),
        ("no longer needs", &change.removed),
        ("its package no longer has", &change.dropped),
    ] {
        if !libraries.is_empty() {
            parts.push(format!("{verb} {}", prose::list(libraries)));
        }
    }
    if change.moves_the_floor() {
        let [old, new] =
            change.needs.map(|need| need.map_or("any".into(), |it| it.driver().short()));
        parts.push(format!(
            "its host code's driver goes from {old} to {new}{}",
            cause(change.needs[1])
        ));
    }
    if let Some((symbol, release)) = change.raised_runtime() {
        parts.push(format!("now needs the CUDA {release} runtime, for `{symbol}`"));
    }
    format!("`{}`: {}", shorten(&change.shown_name, 200), parts.join("; "))
}

fn cause(need: Option<Need>) -> String {
    need.map(|need| format!(" ({need})")).unwrap_or_default()
}

/// `1.0 MiB to 1.5 MiB, +50.0%`.
pub fn growth([old, new]: [u64; 2]) -> String {
    match (old, new) {
        (0, _) => format!("new, {}", size(new)),
        (_, 0) => format!("gone, was {}", size(old)),
        _ => {
            let percent = (new as f64 / old as f64 - 1.0) * 100.0;
            format!("{} to {}, {percent:+.1}%", size(old), size(new))
        }
    }
}

/// `+512.0 KiB`.
pub fn step(old: u64, new: u64) -> String {
    format!("{}{}", if new > old { '+' } else { '-' }, size(old.abs_diff(new)))
}

pub fn coverage(change: &CoverageChange) -> String {
    let verb = match change.routes {
        [_, None] => "lost",
        [None, Some(Route::Native)] => "gained",
        [None, Some(Route::Jit)] => "gained PTX for",
        [_, Some(Route::Jit)] => "now need PTX on",
        [_, Some(Route::Native)] => "gained a cubin for",
        [None, Some(Route::Uncertain)] => "may now load on",
        [_, Some(Route::Uncertain)] => "may not load on",
    };
    let mut names = prose::join(&change.gpus, " ");
    // A loss is told to users, who know their GPUs by name.
    let bare = change.gpus.iter().filter(|gpu| gpu.product().is_none());
    let products = Vec::from_iter(bare.filter_map(|gpu| Gpu::typical(gpu.device).product()));
    if change.routes[1].is_none() && !products.is_empty() {
        names += &format!(" ({})", products.join(", "));
    }
    format!("{} {verb} {names}", count(change.kernels, "kernel"))
}

pub fn setback(found: &InstructionChange) -> String {
    instruction_change(found, found.change.setback.described())
}

pub fn gain(found: &InstructionChange) -> Option<String> {
    Some(instruction_change(found, found.change.setback.reversed()?))
}

fn instruction_change(found: &InstructionChange, predicate: &str) -> String {
    format!("{} {predicate} on {}", kernels(found.kernels, &found.template), found.change.image)
}

pub fn renaming([old, new]: &[String; 2]) -> String {
    format!("`{}` is now `{}`", shorten(old, 60), shorten(new, 60))
}

pub fn driver(change: &DriverChange) -> String {
    let [old, new] = change.drivers.map(|driver| driver.short());
    format!("{old} to {new}{} on {}", cause(change.needs[1]), prose::join(&change.gpus, " "))
}
