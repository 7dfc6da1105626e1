//! Follows the kernels that have moved to another file of their package.
//!
//! When `_C.so` is split and gives `moe` to a new `_moe.so`, the kernel is neither lost nor new. Its old
//! record is moved to a stand-in for `_moe.so`, so that it is still compared with what it was.

use std::collections::{HashMap, HashSet};

use super::FileRecord;
use super::comparison::Comparison;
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
    let mut changed = package.to_vec();
    changed.retain(|&index| {
        comparison
            .counterpart(index)
            .is_none_or(|old| !identities(old).eq(identities(&files[index])))
    });
    let mut took_kernel: HashMap<Identity, Vec<usize>> = HashMap::new();
    let mut took_template: HashMap<&str, Vec<usize>> = HashMap::new();
    for &index in &changed {
        let had = comparison.counterpart(index).map(Holdings::of).unwrap_or_default();
        let has = Holdings::of(&files[index]);
        for &kernel in has.kernels.difference(&had.kernels) {
            took_kernel.entry(kernel).or_default().push(index);
        }
        for template in has.templates.difference(&had.templates) {
            took_template.entry(template).or_default().push(index);
        }
    }
    for &giver in &changed {
        let Some(origin) = comparison.counterpart(giver) else { continue };
        let has = Holdings::of(&files[giver]);
        let mut given = HashSet::new();
        for kernel in origin.kernels.iter().filter(|it| !has.kernels.contains(&it.identity)) {
            let template = kernel.template.as_str();
            let takers = if let Some(takers) = took_kernel.get_mut(&kernel.identity) {
                // Taken out, so that a kernel which several files had arrives once.
                std::mem::take(takers)
            } else if let Some(takers) = took_template.get(template)
                && !has.templates.contains(template)
            {
                takers.clone()
            } else {
                continue;
            };
            given.insert(kernel.identity);
            for taker in takers {
                let record =
                    revised.entry(taker).or_insert_with(|| match comparison.counterpart(taker) {
                        Some(own) => own.clone(),
                        None => stand_in(origin, &files[taker]),
                    });
                record.kernels.push(kernel.clone());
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

fn identities(file: &FileRecord) -> impl Iterator<Item = Identity> {
    file.kernels.iter().map(|kernel| kernel.identity)
}
