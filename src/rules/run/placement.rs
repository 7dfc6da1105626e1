//! Puts findings on the source lines of their kernels. A doubtful line is left out.
//!
//! A finding on `scale<float>` goes to the line that the build's line tables give, if that line of the
//! checkout still has the name. Without tables, it goes to the one definition that fits the name. With a
//! diff, it then moves to a changed line of that kernel, where a reviewer will see it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use cudagate_source::{KernelName, SourceFile};
use rayon::prelude::*;

use crate::changes::Changes;
use crate::diagnostic::Location;
use crate::input::file_name;
use crate::inventory::SourceLine;
use crate::inventory::code::{BusyLine, StackUse, WatchedLine};
use crate::paths::{self, with_slashes};
use crate::policy::Policy;
use crate::prose;
use crate::rules::shared::finding::{Finding, KernelFact};
use crate::rules::shared::sources::{self, CheckedSources, parts_of};
use crate::source_files;

/// Of an inlining chain, half from each end.
const SHOWN_CALLS: usize = 6;

/// Of one finding, the worst so many have their lines looked at.
const MOST_KERNELS: usize = 16;

/// By the build's line tables where it has them, else by name, and then on a line of `changes`.
/// Returns a note if the sources could not be searched.
pub(in crate::rules) fn place(
    findings: &mut [Finding],
    policy: &Policy,
    sources: &CheckedSources,
    changes: Option<&Changes>,
) -> Option<String> {
    let mut checkout = Checkout::default();
    // The line of each finding's kernel, which is wanted only to find its changed lines.
    let mut definitions: Vec<Option<Location>> = vec![None; findings.len()];
    let mut unplaced = Vec::new();
    let mut names = Vec::new();
    for (index, finding) in findings.iter_mut().enumerate() {
        if finding.source.is_some() && changes.is_none() {
            continue;
        }
        let Some(KernelFact { name, built_from, .. }) = sole_kernel(finding).cloned() else {
            continue;
        };
        let found = built_from.and_then(|line| checkout.locate(&line, name.identifier()));
        let (build_folder, own_line) = found.unzip();
        if let Some(stack_use) = &finding.stack_use
            && !stack_use.lines.is_empty()
        {
            let (busiest_line, detail) = checkout.busiest(stack_use, build_folder.as_deref());
            finding.details.push(detail);
            finding.source = finding.source.take().or(busiest_line);
        }
        definitions[index] = own_line;
        if definitions[index].is_none() {
            unplaced.push(index);
            names.push(name);
        }
    }

    let is_searched = !unplaced.is_empty() && !sources.is_read;
    let found = if is_searched { sources::working_directory(policy) } else { None };
    let all = &found.as_ref().unwrap_or(&sources.all).sources;
    if !all.files.is_empty() && !unplaced.is_empty() {
        let names: Vec<KernelName> = names.par_iter().map(parts_of).collect();
        for (index, place) in unplaced.into_iter().zip(all.place(&names)) {
            definitions[index] = place.map(|place| sources::location(place.file, place.position));
        }
    }
    for (finding, definition) in findings.iter_mut().zip(definitions) {
        let changed = changes
            .and_then(|changes| checkout.changed_line(finding, definition.as_ref(), changes));
        finding.is_of_the_change |= changed.is_some();
        finding.source = changed.or(finding.source.take()).or(definition);
    }
    (is_searched && found.is_none())
        .then(|| "the working directory is too large to search for kernels; set `sources`".into())
}

/// The worst kernel, if the finding is about one template.
fn sole_kernel(finding: &Finding) -> Option<&KernelFact> {
    let (worst, rest) = finding.kernels.split_first()?;
    rest.iter().all(|kernel| kernel.name.template() == worst.name.template()).then_some(worst)
}

/// The files below the working directory, read when first asked for.
#[derive(Default)]
struct Checkout {
    files: HashMap<String, Option<SourceFile>>,
}

impl Checkout {
    fn file(&mut self, path: &str) -> Option<&SourceFile> {
        let entry = self.files.entry(path.into());
        entry.or_insert_with(|| source_files::read(Path::new(path), path).ok()).as_ref()
    }

    /// The path comes from an artifact, so it must stay below the working directory.
    fn line(&mut self, path: &str, line: u32) -> Option<Arc<str>> {
        if paths::stays_below(path) { Some(self.file(path)?.line(line as usize)) } else { None }
    }

    /// The best of these: the line that it is on, an added line that compiles to what was found, one
    /// that the kernel has any code from, and one in the kernel's definition or in its launcher.
    fn changed_line(
        &mut self,
        finding: &Finding,
        definition: Option<&Location>,
        changes: &Changes,
    ) -> Option<Location> {
        let own = finding.source.as_ref();
        if own.is_some_and(|at| changes.of(&at.path).is_some_and(|file| file.has_added(at.line))) {
            return own.cloned();
        }
        let mut watched = Vec::new();
        if sole_kernel(finding).is_some() {
            for kernel in finding.kernels.iter().take(MOST_KERNELS) {
                watched.extend(&kernel.watched);
            }
        }
        watched.sort_by_key(|it| {
            let is_of_the_kind = finding.kinds.iter().any(|kind| it.kinds.contains(kind));
            Reverse(is_of_the_kind || it.uses_stack && finding.stack_use.is_some())
        });
        let mut after_a_deletion = None;
        for WatchedLine { line: SourceLine { path, line }, .. } in watched {
            let Some(file) = changes.built_from(path, *line) else { continue };
            match self.code_line(&file.path, *line) {
                found @ Some(_) if file.has_added(*line) => return found,
                found => after_a_deletion = after_a_deletion.or(found),
            }
        }
        // A finding with no kernel is already on the line that it is about.
        let launcher = if finding.kernels.is_empty() { None } else { own };
        for at in [definition, launcher].into_iter().flatten() {
            if let Some(found) = self.changed_line_around(at, changes) {
                return Some(found);
            }
        }
        after_a_deletion
    }

    /// A changed line of the function around a location.
    fn changed_line_around(&mut self, at: &Location, changes: &Changes) -> Option<Location> {
        let file = changes.of(&at.path)?;
        let function = self.file(&file.path)?.function_around(at.line as usize)?;
        let changed: Vec<u32> = file.lines_in(function.clone()).collect();
        // What follows a deleted line can be blank.
        let following = *changed.first()?..=*function.end() as u32;
        changed.into_iter().chain(following).find_map(|line| self.code_line(&file.path, line))
    }
    /// A whole line that is neither blank nor only a comment.
    fn code_line(&mut self, path: &str, line: u32) -> Option<Location> {
        let text = self.file(path)?.line(line as usize);
        let code = text.trim();
        let start = text.len() - text.trim_start().len();
        (!code.is_empty() && !code.starts_with("//"))
            .then(|| location(path, line, &text, start..start + code.len()))
    }

    /// The build ran somewhere else, so the longest ending of its path that exists here is tried.
    /// The kernel's name must be on the line, which rules out a namesake and a stale build.
    /// Also gives the folder that stood for the working directory in the build.
    fn locate(
        &mut self,
        built_from: &SourceLine,
        identifier: &str,
    ) -> Option<(Vec<String>, Location)> {
        let parts = folders_and_name(built_from);
        for skipped in 0..parts.len() {
            let path = parts[skipped..].join("/");
            if let Some(text) = self.line(&path, built_from.line)
                && let Some(at) = find_word(&text, identifier)
            {
                let location = location(&path, built_from.line, &text, at..at + identifier.len());
                return Some((parts[..skipped].to_vec(), location));
            }
        }
        None
    }
    /// A line of the build that is in the checkout, and is not blank.
    fn whole_line(&mut self, built_from: &SourceLine, build_folder: &[String]) -> Option<Location> {
        let path = folders_and_name(built_from).strip_prefix(build_folder)?.join("/");
        if paths::stays_below(&path) { self.code_line(&path, built_from.line) } else { None }
    }

    /// The line with the most of these instructions, and a sentence with its inlining chain.
    /// A line outside the checkout, as in a toolkit's header, counts for the line that inlined it.
    fn busiest(
        &mut self,
        stack_use: &StackUse,
        build_folder: Option<&[String]>,
    ) -> (Option<Location>, String) {
        struct Counted<'a> {
            own: Option<Location>,
            chain: &'a [SourceLine],
            count: u32,
        }
        let mut lines: Vec<Counted> = Vec::new();
        for BusyLine { chain, instructions } in &stack_use.lines {
            let own = chain.iter().find_map(|line| self.whole_line(line, build_folder?));
            match lines.iter_mut().find(|other| own.is_some() && other.own == own) {
                Some(same) => same.count = same.count.saturating_add(*instructions),
                None => lines.push(Counted { own, chain, count: *instructions }),
            }
        }
        if lines.iter().any(|line| line.own.is_some()) {
            lines.retain(|line| line.own.is_some());
        }
        lines.sort_by_key(|line| Reverse(line.count));
        let Counted { own, chain: calls, count } = lines.swap_remove(0);
        let mut chain = Vec::new();
        for call in calls {
            chain.push(format!("{}:{}", file_name(&with_slashes(&call.path)), call.line));
        }
        if chain.len() > SHOWN_CALLS {
            chain.splice(SHOWN_CALLS / 2..chain.len() - SHOWN_CALLS / 2, ["…".into()]);
        }
        let share = match [count, stack_use.instructions].map(prose::number) {
            [count, total] if count == total => String::new(),
            [count, total] => format!(" ({count} of {total} instructions)"),
        };
        (own, format!("line{share}: {}", chain.join(", inlined at ")))
    }
}

fn location(path: &str, line: u32, text: &Arc<str>, span: Range<usize>) -> Location {
    Location {
        path: path.into(),
        line,
        column: text[..span.start].chars().count() as u32 + 1,
        width: text[span].chars().count() as u32,
        text: text.clone(),
    }
}

fn folders_and_name(line: &SourceLine) -> Vec<String> {
    paths::from_root(&with_slashes(&line.path)).split_terminator('/').map(String::from).collect()
}

fn find_word(text: &str, word: &str) -> Option<usize> {
    fn is_part(c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }
    let mut starts = text.match_indices(word).map(|(at, _)| at);
    starts
        .find(|&at| !text[..at].ends_with(is_part) && !text[at + word.len()..].starts_with(is_part))
}
