//! Follows the kernels that have moved to another file of their package.

use std::collections::{HashMap, HashSet};

use super::comparison::Comparison;
use super::{FileRecord, KernelRecord};
use crate::names::Identity;

/// The kernels and templates that a file has.
#[derive(Default)]
struct Holdings<'a> {
    kernels: HashSet<Identity>,
    templates: HashSet<&'a str>,
}

impl<'a> Holdings<'a> {
    fn of(file: &'a FileRecord) -> Self {
        Self {
            kernels: file.kernels.iter().map(|kernel| kernel.identity).collect(),
            templates: file.templates().map(|kernels| kernels[0].template.as_str()).collect(),
        }
    }
}

/// For the new files that gave or took a kernel, the old build as if it had been split as they are.
pub(super) fn follow(comparison: &Comparison) -> HashMap<usize, FileRecord> {
    let files = &comparison.new.snapshot.files;
    let mut packages: HashMap<_, Vec<usize>> = HashMap::new();
    for (index, file) in files.iter().enumerate() {
        packages.entry(file.package()).or_default().push(index);
    }
    let mut revised = HashMap::new();
    for package in packages.values().filter(|package| package.len() > 1) {
        follow_within(comparison, package, &mut revised);
    }
    revised.values_mut().for_each(FileRecord::put_in_order);
    revised
}

fn follow_within(
    comparison: &Comparison,
    package: &[usize],
    revised: &mut HashMap<usize, FileRecord>,
) {
    let files = &comparison.new.snapshot.files;
    let identities =
        |file: &'_ FileRecord| Vec::from_iter(file.kernels.iter().map(|it| it.identity));
    let has_changed = |&&index: &&usize| {
        comparison.counterpart(index).is_none_or(|old| identities(old) != identities(&files[index]))
    };
    let changed = Vec::from_iter(package.iter().filter(has_changed).copied());

    let mut took_kernel: HashMap<Identity, Vec<usize>> = HashMap::new();
    let mut took_template: HashMap<&str, Vec<usize>> = HashMap::new();
    for &index in &changed {
        let (had, has) = (
            comparison.counterpart(index).map(Holdings::of).unwrap_or_default(),
            Holdings::of(&files[index]),
        );
        has.kernels
            .difference(&had.kernels)
            .for_each(|&it| took_kernel.entry(it).or_default().push(index));
        has.templates
            .difference(&had.templates)
            .for_each(|it| took_template.entry(it).or_default().push(index));
    }
    for &giver in &changed {
        let Some(origin) = comparison.counterpart(giver) else { continue };
        let (has, mut given) = (Holdings::of(&files[giver]), HashSet::new());
        for kernel in origin.kernels.iter().filter(|it| !has.kernels.contains(&it.identity)) {
            let KernelRecord { identity, template, .. } = kernel;
            let of_template = || {
                took_template
                    .get(template.as_str())
                    .filter(|_| !has.templates.contains(template.as_str()))
            };
            // Taken out, so that a kernel which several files had arrives once.
            let takers = took_kernel
                .get_mut(identity)
                .map(std::mem::take)
                .or_else(|| of_template().cloned());
            given.extend(takers.is_some().then_some(*identity));
            for taker in takers.into_iter().flatten() {
                let start = || {
                    comparison
                        .counterpart(taker)
                        .cloned()
                        .unwrap_or_else(|| stand_in(origin, &files[taker]))
                };
                revised.entry(taker).or_insert_with(start).kernels.push(kernel.clone());
            }
        }
        if !given.is_empty() {
            let record = revised.entry(giver).or_insert_with(|| origin.clone());
            record.kernels.retain(|kernel| !given.contains(&kernel.identity));
        }
    }
}

/// For a new file, whose kernels once had the host code of `origin`. Its size has nothing to grow from.
fn stand_in(origin: &FileRecord, new: &FileRecord) -> FileRecord {
    FileRecord {
        name: origin.name.clone(),
        place: origin.place.clone(),
        recorded: origin.recorded,
        facts: origin.facts,
        host: origin.host.clone(),
        stored_bytes: new.stored_bytes,
        images: new.images.clone(),
        ..FileRecord::default()
    }
}
