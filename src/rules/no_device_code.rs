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

fn check<'a>(context: &'a BuildContext<'a>, sheet: &mut Sheet<'a>) {
    let build = context.build;
    let clues = clues(build);

    let mut by_pattern: HashMap<usize, Vec<&Opened>> = HashMap::new();
    for opened in &build.opened {
        opened.patterns.iter().for_each(|&index| by_pattern.entry(index).or_default().push(opened));
    }
    for release in &build.releases_without_code {
        let finding = finding(context, sheet, release, &[release], &clues);
        sheet.findings.extend(finding);
    }
    for &index in &build.patterns_found {
        let Some(pattern) = context.policy.artifacts.get(index) else { continue };
        let opened = by_pattern.remove(&index).unwrap_or_default();
        if opened.iter().all(|opened| !opened.is_answered && !opened.is_release) {
            let whole = Place::on_disk(&pattern.value);
            let place = if let [only] = opened[..] { &only.place } else { &whole };
            let origin = Some(pattern.origin.clone()).filter(|origin| origin.location().is_some());
            let searched = Vec::from_iter(opened.iter().map(|opened| &opened.place));
            let finding = finding(context, sheet, place, &searched, &clues);
            sheet.findings.extend(finding.map(|finding| Finding { origin, ..finding }));
        }
    }
}

/// Something that was found in place of device code, and its cure if that is not the usual one.
type Clue<'a> = (&'a Place, String, Option<&'static str>);

/// By the path on disk.
fn clues<'a>(build: &'a Build) -> HashMap<&'a str, Vec<Clue<'a>>> {
    const AMD_ONLY: &str =
        "name one of AMD's GPUs in `gpus` to judge its code, or leave it out with `exclude`";
    let mut clues: HashMap<&str, Vec<Clue>> = HashMap::new();
    let mut add = |place: &'a Place, clue: &str, cure| {
        clues.entry(&place.file).or_default().push((
            place,
            format!("{} {clue}", place.short()),
            cure,
        ));
    };
    for (place, why) in &build.unopened {
        add(place, &format!("is {}", why.description()), Some(why.cure()));
    }
    for (place, _) in build.amd() {
        add(place, "has code for AMD GPUs that was not read", build.skips_amd.then_some(AMD_ONLY));
    }
    for file in build.files() {
        add(&file.place, "has CUDA modules, but no function in them", None);
    }
    for (binary, host) in build.hosts_without_code() {
        if let Some(sign) = host.sign_of_cuda() {
            add(&binary.place, &sign, None);
        }
    }
    clues
}

fn finding(
    context: &BuildContext,
    sheet: &mut Sheet,
    place: &Place,
    searched: &[&Place],
    clues: &HashMap<&str, Vec<Clue>>,
) -> Option<Finding> {
    let level = sheet.level(context.policy.merged_for(place).settings())?;
    let within = |outer: &&'_ Place| {
        let all = clues.get(outer.file.as_str()).into_iter().flatten();
        Vec::from_iter(all.filter(|(place, ..)| place.is_within(outer)))
    };
    let clues: Vec<&Clue> = searched.iter().flat_map(within).collect();
    let message = format!("no CUDA device code was found in {}", place.short());
    Some(Finding {
        details: prose::first(3, "file", clues.iter().map(|(_, clue, _)| clue.clone())),
        cure: clues.iter().find_map(|(.., cure)| cure.map(String::from)),
        ..sheet.finding(place, level, message)
    })
}
