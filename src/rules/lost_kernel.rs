use super::shared::prelude::*;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::shared::keys::BASELINE;
use super::shared::templates::NAME_WIDTH;
use crate::baseline::FileRecord;
use crate::diagnostic::Level;
use crate::names::readable::shorten;

pub(crate) static RULE: Rule = Rule {
    id: "lost-kernel",
    default: DefaultLevel::Note,
    page: Page {
        summary: "Every kernel of a template is gone since the baseline.",
        why: "A build option can switch itself off and take a family of kernels with it. \
            Kernels are also removed and renamed on purpose, so this is a note until a \
            policy sets its level. A template that has moved to another file of the same \
            package is not lost. Refreshing the baseline accepts a removal.",
        cure: "check the build options that select these kernels",
        example: Example {
            policy: "baseline: cudagate.lock\n\
                rules: {lost-kernel: error}",
            fails: "cmake -B build  # finds no cuSPARSE, and leaves the sparse kernels out",
            passes: "cmake -B build -DWITH_SPARSE=ON",
        },
    },
    keys: &[&BASELINE],
    selectors: Selectors::KERNELS,
    reads: Reads::Everything(Depth::Figures),
    check: Check::Build(check),
};

/// With the number of its kernels.
type LostTemplate<'a> = (&'a str, usize);

fn templates(file: &FileRecord) -> impl Iterator<Item = LostTemplate<'_>> {
    file.templates().map(|kernels| (kernels[0].template.as_str(), kernels.len()))
}

fn only_in<'a>(file: &'a FileRecord, other: &FileRecord) -> Vec<LostTemplate<'a>> {
    let known: HashSet<&str> = templates(other).map(|(name, _)| name).collect();
    templates(file).filter(|(name, _)| !known.contains(name)).collect()
}

fn check<'a>(context: &'a BuildContext<'a>, output: &mut RuleOutput<'a>) {
    let Some(baseline) = context.policy.top.get(&BASELINE) else { return };
    output.is_about_the_absent();
    let mut noted = BTreeSet::new();
    for file in context.files.iter().filter(|file| !file.code.names.is_empty()) {
        let Some(pair) = &file.baseline else { continue };
        if output.level(file.settings()).is_some() {
            output.record(baseline.setting, Judged::file(file), Mark::Met);
        }
        let mut by_level: BTreeMap<Level, Vec<LostTemplate>> = BTreeMap::new();
        let renamed: HashSet<&str> = pair.known.renamed.values().copied().collect();
        for gone @ (name, _) in only_in(pair.known.file, pair.now) {
            let selection = file.matched.selection(&file.matched.globs_for_text(name));
            match output.chosen_level(selection.merged.settings()) {
                Some(Some(level)) => by_level.entry(level).or_default().push(gone),
                None if !renamed.contains(name) => drop(noted.insert(name)),
                _ => {}
            }
        }
        for (level, gone) in by_level {
            output.record(baseline.setting, Judged::file(file), Mark::Broken);
            let origin = Some(baseline.setting.origin.clone());
            output.findings.push(Finding { origin, ..finding(file, output, level, &gone) });
        }
    }
    let names = noted.iter().map(|name| format!("`{}`", shorten(name, NAME_WIDTH)));
    if let Some(names) = prose::some_of(3, "template", names) {
        output.notes.push(format!(
            "gone since the baseline: {names}; `rules: {{{RULE}: error}}` would fail on that"
        ));
    }
}
fn finding(
    file: &FileContext,
    output: &RuleOutput,
    level: Level,
    gone: &[LostTemplate],
) -> Finding {
    let lines = gone.iter().map(|&(name, count)| {
        format!("{:>5} × {}", prose::number(count), shorten(name, NAME_WIDTH))
    });
    let message = match gone {
        [(name, _)] => format!("`{}` is gone since the baseline", shorten(name, NAME_WIDTH)),
        _ => format!("{} are gone since the baseline", prose::count(gone.len(), "template")),
    };
    Finding {
        details: prose::first(5, "template", lines),
        if_intended: Some(file.review.way_to_accept()),
        missing: gone.iter().map(|&(name, _)| name.into()).collect(),
        ..output.finding(file.place(), level, message)
    }
}
