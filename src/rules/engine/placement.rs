//! Puts findings on the source lines of their kernels. A doubtful line is left out.

use std::collections::HashMap;
use std::fs;
use std::path::{Component, Path};
use std::sync::Arc;

use crate::finding::{Finding, KernelFact, Location};
use crate::input::with_slashes;
use crate::inventory::SourceLine;
use crate::parse::bytes::open;
use crate::prose;

const MAX_SOURCE_BYTES: u64 = 16 << 20;

pub(in crate::rules) fn place(findings: &mut [Finding]) {
    let mut checkout = Checkout::default();
    for finding in findings.iter_mut().filter(|finding| finding.source.is_none()) {
        finding.source = sole_kernel(finding).and_then(|kernel| {
            checkout.locate(kernel.built_from.as_ref()?, kernel.name.identifier())
        });
    }
}

/// The worst kernel, if the finding is about one template.
fn sole_kernel(finding: &Finding) -> Option<&KernelFact> {
    let (worst, rest) = finding.kernels.split_first()?;
    rest.iter().all(|kernel| kernel.name.template() == worst.name.template()).then_some(worst)
}

/// The files below the working directory, as lines, read when first asked for.
#[derive(Default)]
struct Checkout {
    files: HashMap<String, Option<Vec<Arc<str>>>>,
}

impl Checkout {
    /// The build ran somewhere else, so the longest ending of its path that exists here is tried.
    /// The kernel's name must be on the line, which rules out a namesake and a stale build.
    fn locate(&mut self, built_from: &SourceLine, identifier: &str) -> Option<Location> {
        let path = with_slashes(&built_from.path);
        let mut parts: Vec<&str> = Vec::new();
        for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if part == ".." {
                parts.truncate(parts.len().saturating_sub(1))
            } else {
                parts.push(part)
            }
        }
        (0..parts.len()).map(|skipped| parts[skipped..].join("/")).find_map(|path| {
            let lines = self
                .files
                .entry(path.clone())
                .or_insert_with(|| read_lines(Path::new(&path)))
                .as_ref()?;
            let text = lines.get((built_from.line as usize).checked_sub(1)?)?;
            let is_word = |c: char| c.is_alphanumeric() || c == '_';
            let (at, _) = text.match_indices(identifier).find(|(at, name)| {
                !text[..*at].ends_with(is_word) && !text[at + name.len()..].starts_with(is_word)
            })?;
            Some(Location {
                path: path.into(),
                line: built_from.line,
                column: text[..at].chars().count() as u32 + 1,
                width: identifier.chars().count() as u32,
                text: text.clone(),
            })
        })
    }
}

/// The path comes from an artifact, so it must stay below the working directory.
fn read_lines(path: &Path) -> Option<Vec<Arc<str>>> {
    let stays_below = path.components().all(|part| matches!(part, Component::Normal(_)));
    open(path).ok().filter(|file| {
        stays_below && file.metadata().is_ok_and(|file| file.len() <= MAX_SOURCE_BYTES)
    })?;
    Some(prose::decode(&fs::read(path).ok()?).lines().map(Arc::from).collect())
}
