use std::collections::{BTreeSet, HashSet};

use super::shared::imports;
use super::shared::keys::{GPUS, WITH};
use super::shared::ledger::Asked;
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

fn check<'a>(context: &'a BuildContext<'a>, sheet: &mut Sheet<'a>) {
    imports::report(context, sheet, FailureKind::Symbol);
    account_for_lenders(context, sheet);
    sheet.notes.extend(on_absent_libraries(context));
    sheet.notes.extend(on_broken_variants(context));
}

fn account_for_lenders<'a>(context: &'a BuildContext<'a>, sheet: &mut Sheet<'a>) {
    let (Some(with), Some(lenders)) = (context.policy.top.get(&WITH), &context.build.lenders)
    else {
        return;
    };
    let links = &context.build_code.links;
    let used: HashSet<&str> =
        links.resolver.lent_in_use().map(|it| it.place.file.as_str()).collect();
    let opened = lenders.opened.iter().filter(|it| used.contains(it.place.file.as_str()));
    let patterns: BTreeSet<usize> = opened.flat_map(|it| &it.patterns).copied().collect();
    let is_of_lenders = |kind| matches!(kind, FailureKind::Symbol | FailureKind::Library);
    let failing: HashSet<usize> =
        links.failures().filter(|it| is_of_lenders(it.kind)).map(|it| it.file).collect();
    for host in context.hosts {
        if links.resolver.file(host.binary.index).is_some_and(|file| file.is_gpu_file()) {
            let mark = Mark::broken_if(failing.contains(&host.binary.index));
            for &item in &patterns {
                sheet.record(Asked { written: with.written, item: Some(item) }, host.judged, mark);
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
    let (mut files, mut names) = (0, BTreeSet::new());
    for file in links.resolver.judged().filter(|it| it.is_gpu_file() && !reported.contains(&it.id))
    {
        let is_installed = file.build.world(file.binary).is_installed();
        let absent =
            file.dependencies.iter().filter(|it| it.is_absent() && linking::is_whole(file));
        let absent =
            Vec::from_iter(absent.filter(|it| is_installed || it.supplier == Supplier::Unknown));
        files += usize::from(!absent.is_empty());
        names.extend(absent.into_iter().map(|it| it.library.to_string()));
    }
    let names = prose::first(4, "library name", names.into_iter()).join(", ");
    (files > 0).then(|| {
        format!(
            "the imports of {} are judged only in part, since these are not here: {names}",
            prose::count(files, "GPU file")
        )
    })
}

/// Those that would load in no environment.
fn on_broken_variants(context: &BuildContext) -> Option<String> {
    let broken =
        context.build_code.links.excused().filter(|it| ["own", "repaired"].contains(&&*it.subject));
    let names = BTreeSet::from_iter(broken.map(|it| it.place.file_name().to_owned()));
    let names = prose::first(3, "file", names.into_iter()).join(", ");
    (!names.is_empty())
        .then(|| format!("variants that lack a symbol or a library of their own package: {names}"))
}
