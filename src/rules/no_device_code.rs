use super::shared::prelude::*;
use std::collections::HashMap;

use crate::input::{Build, Opened, Place};

pub(crate) static RULE: Rule = Rule {
    id: "no-device-code",
    default: DefaultLevel::Broken,
    page: Page {
        summary: "An `artifacts` pattern, or a package that it matches, holds no device code.",
        why: "A CUDA package that was built as CPU-only would otherwise meet every \
            requirement. Each platform of a container image is a package. Modules without any \
            function do not count. Other files beside CUDA ones are skipped.",
        cure: "check that the build found the CUDA toolkit; if this is meant to be host-only, \
            `exclude` it, or quote a glob so that its files count as one pattern",
        example: Example {
            policy: "archs: 80",
            fails: "pip wheel .  # finds no nvcc, and builds for the CPU alone",
            passes: "CUDA_HOME=/usr/local/cuda pip wheel .",
        },
    },
    keys: &[],
    selectors: Selectors::FILES,
    reads: Reads::Headers,
    check: Check::Build(check),
};

fn check<'a>(context: &'a BuildContext<'a>, output: &mut RuleOutput<'a>) {
    let build = context.build;
    let clues = clues(build);

    let mut by_pattern: HashMap<usize, Vec<&Opened>> = HashMap::new();
    for opened in &build.opened {
        for &index in &opened.patterns {
            by_pattern.entry(index).or_default().push(opened);
        }
    }
    for release in &build.releases_without_code {
        let finding = finding(context, output, release, &[release], &clues);
        output.findings.extend(finding);
    }
    for &index in &build.patterns_found {
        let Some(pattern) = context.policy.artifacts.get(index) else { continue };
        let opened = by_pattern.remove(&index).unwrap_or_default();
        if opened.iter().all(|opened| !opened.is_answered && !opened.is_release) {
            let whole = Place::on_disk(&pattern.value);
            let place = if let [only] = opened[..] { &only.place } else { &whole };
            let origin = Some(pattern.origin.clone()).filter(|origin| origin.location().is_some());
            let searched = Vec::from_iter(opened.iter().map(|opened| &opened.place));
            let finding = finding(context, output, place, &searched, &clues);
            output.findings.extend(finding.map(|finding| Finding { origin, ..finding }));
        }
    }
}

/// Something that was found in place of device code.
struct Clue<'a> {
    place: &'a Place,
    /// To follow the file's name.
    predicate: String,
    /// If it is not the usual one.
    cure: Option<&'static str>,
}

/// By the path on disk.
fn clues<'a>(build: &'a Build) -> HashMap<&'a str, Vec<Clue<'a>>> {
    const AMD_ONLY: &str =
        "name one of AMD's GPUs in `gpus` to judge its code, or leave it out with `exclude`";
    let mut clues = Vec::new();
    for (place, why) in &build.unopened {
        clues.push(Clue {
            place,
            predicate: format!("is {}", why.description()),
            cure: Some(why.cure()),
        });
    }
    for (place, _) in build.amd() {
        let predicate = "has code for AMD GPUs that was not read".into();
        clues.push(Clue { place, predicate, cure: build.skips_amd.then_some(AMD_ONLY) });
    }
    for file in build.files() {
        let predicate = "has CUDA modules, but no function in them".into();
        clues.push(Clue { place: &file.place, predicate, cure: None });
    }
    for (binary, host) in build.hosts_without_code() {
        if let Some(predicate) = host.sign_of_cuda() {
            clues.push(Clue { place: &binary.place, predicate, cure: None });
        }
    }
    let mut by_path: HashMap<&str, Vec<Clue>> = HashMap::new();
    for clue in clues {
        by_path.entry(&clue.place.file).or_default().push(clue);
    }
    by_path
}
fn finding(
    context: &BuildContext,
    output: &mut RuleOutput,
    place: &Place,
    searched: &[&Place],
    clues: &HashMap<&str, Vec<Clue>>,
) -> Option<Finding> {
    let level = context.level_at(output, place)?;
    let mut found = Vec::new();
    for outer in searched {
        let Some(in_file) = clues.get(outer.file.as_str()) else { continue };
        found.extend(in_file.iter().filter(|clue| clue.place.is_within(outer)));
    }
    let message = format!("no CUDA device code was found in {}", place.short());
    let lines = found.iter().map(|clue| format!("{} {}", clue.place.short(), clue.predicate));
    Some(Finding {
        details: prose::first(3, "file", lines),
        cure: found.iter().find_map(|clue| clue.cure).map(String::from),
        ..output.finding(place, level, message)
    })
}
