use std::collections::{BTreeSet, HashSet};

use super::shared::imports;
use super::shared::keys::{GPUS, WITH};
use super::shared::ledger::Requirement;
use super::shared::prelude::*;
use crate::linking::{self, FailureKind, Supplier};

pub(crate) static RULE: Rule = Rule {
    id: "missing-symbol",
    default: DefaultLevel::Broken,
    page: Page {
        summary: "A GPU file imports a symbol that no file defines, although its owner is here.",
        why: "The import fails with \"undefined symbol\", in whatever order libraries are loaded. \
            The owner is the library that the import names, torch for torch's names, a needed \
            library of NVIDIA's for its functions, and the package itself for other C++. A version \
            that a library lacks counts too. Files are held against those of the same environment \
            or image, or the packages that are named together, and against `with`. One variant \
            that loads excuses the others. If none does, that is a warning in installed software.",
        cure: "install the release of the library that the file was built with, or build it again",
        example: Example {
            policy: "with: deps  # has torch 2.7.0",
            fails: "an extension that was built with torch 2.5.1",
            passes: "the same extension, built with torch 2.7.0",
        },
    },
    keys: &[&WITH],
    selectors: Selectors::FILES,
    reads: Reads::Imports,
    check: Check::Build(check),
};

fn check<'a>(context: &'a BuildContext<'a>, output: &mut RuleOutput<'a>) {
    imports::report(context, output, FailureKind::Symbol);
    account_for_lenders(context, output);
    output.notes.extend(on_absent_libraries(context));
    output.notes.extend(on_broken_variants(context));
}

fn account_for_lenders<'a>(context: &'a BuildContext<'a>, output: &mut RuleOutput<'a>) {
    let Some(with) = context.policy.top.get(&WITH) else { return };
    let Some(lenders) = &context.build.lenders else { return };
    let links = &context.build_code.links;
    let used: HashSet<&str> =
        links.resolver.lent_in_use().map(|it| it.place.file.as_str()).collect();
    let mut patterns: BTreeSet<usize> = BTreeSet::new();
    for opened in &lenders.opened {
        if used.contains(opened.place.file.as_str()) {
            patterns.extend(&opened.patterns);
        }
    }
    let mut failing = HashSet::new();
    for failure in links.failures() {
        if matches!(failure.kind, FailureKind::Symbol | FailureKind::Library) {
            failing.insert(failure.file);
        }
    }
    for host in context.hosts {
        if links.resolver.file(host.binary.index).is_some_and(|file| file.is_gpu_file()) {
            let mark = Mark::broken_if(failing.contains(&host.binary.index));
            for &item in &patterns {
                output.record(
                    Requirement { setting: with.setting, item: Some(item) },
                    host.judged,
                    mark,
                );
            }
        }
    }
}

/// A package by itself is expected to lack CUDA and torch.
fn on_absent_libraries(context: &BuildContext) -> Option<String> {
    // Only these ask whether it runs.
    context.policy.requirements().find(|it| it.is(&WITH) || it.is(&GPUS))?;
    let links = &context.build_code.links;
    let reported: HashSet<usize> =
        links.failures().chain(links.excused()).map(|it| it.file).collect();
    let mut files = HashSet::new();
    let mut names = BTreeSet::new();
    for file in links.resolver.judged() {
        if !file.is_gpu_file() || reported.contains(&file.id) || !linking::is_whole(file) {
            continue;
        }
        let is_installed = file.build.world(file.binary).is_installed();
        for needed in &file.dependencies {
            if needed.is_absent() && (is_installed || needed.supplier == Supplier::Unknown) {
                files.insert(file.id);
                names.insert(needed.library.to_string());
            }
        }
    }
    let names = prose::some_of(4, "library name", names)?;
    let files = prose::count(files.len(), "GPU file");
    Some(format!(
        "the imports of {files} are judged only in part, since these are not here: {names}"
    ))
}
/// Those that would load in no environment.
fn on_broken_variants(context: &BuildContext) -> Option<String> {
    let broken =
        context.build_code.links.excused().filter(|it| ["own", "repaired"].contains(&&*it.subject));
    let names = BTreeSet::from_iter(broken.map(|it| it.place.file_name().to_owned()));
    let names = prose::some_of(3, "file", names)?;
    Some(format!("variants that lack a symbol or a library of their own package: {names}"))
}
