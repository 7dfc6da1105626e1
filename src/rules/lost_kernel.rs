use super::shared::prelude::*;
use std::collections::{BTreeMap, HashSet};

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
            package is not lost.",
        cure: "check the build options that select these kernels; if they were removed on \
            purpose, refresh the baseline with `cudagate snapshot`",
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

fn check<'a>(context: &'a BuildContext<'a>, sheet: &mut Sheet<'a>) {
    let Some(baseline) = context.policy.top.get(&BASELINE) else { return };
    let mut noted = Vec::new();
    for file in context.files.iter().filter(|file| !file.code.names.is_empty()) {
        let Some(pair) = &file.baseline else { continue };
        if sheet.level(file.settings()).is_some() {
            sheet.record(baseline.written, Judged::file(file), Mark::Met);
        }
        let mut by_level: BTreeMap<Level, Vec<LostTemplate>> = BTreeMap::new();
        let renamed: HashSet<&str> = pair.known.renamed.values().copied().collect();
        for gone @ (name, _) in only_in(pair.known.file, pair.now) {
            let selection = file.matched.selection(&file.matched.globs_for_text(name));
            match sheet.chosen_level(selection.merged.settings()) {
                Some(Some(level)) => by_level.entry(level).or_default().push(gone),
                Some(None) => {}
                None => noted.extend((!renamed.contains(name)).then_some(name)),
            }
        }
        for (level, gone) in by_level {
            sheet.record(baseline.written, Judged::file(file), Mark::Broken);
            let origin = Some(baseline.written.origin.clone());
            sheet.findings.push(Finding { origin, ..finding(file, sheet, level, &gone) });
        }
    }
    noted.sort_unstable();
    noted.dedup();
    if !noted.is_empty() {
        let names = prose::first(
            3,
            "template",
            noted.iter().map(|name| format!("`{}`", shorten(name, NAME_WIDTH))),
        );
        sheet.notes.push(format!(
            "gone since the baseline: {}; `rules: {{{RULE}: error}}` would fail on that",
            names.join(", ")
        ));
    }
}

fn finding(file: &FileContext, sheet: &Sheet, level: Level, gone: &[LostTemplate]) -> Finding {
    let line = |&(name, count): &LostTemplate| {
        format!("{:>5} × {}", prose::number(count), shorten(name, NAME_WIDTH))
    };
    let message = match gone {
        [(name, _)] => format!("`{}` is gone since the baseline", shorten(name, NAME_WIDTH)),
        _ => format!("{} are gone since the baseline", prose::count(gone.len(), "template")),
    };
    Finding {
        details: prose::first(5, "template", gone.iter().map(line)),
        missing: gone.iter().map(|&(name, _)| name.into()).collect(),
        ..sheet.finding(file.place(), level, message)
    }
}
