use std::collections::{BTreeSet, HashSet};

use super::shared::keys::BASELINE;
use super::shared::prelude::*;
use super::shared::templates::{self, Breach, TemplateGroup};
use crate::baseline::Known;
use crate::baseline::setback::{Change, Setback};
use crate::baseline::signals::SignalLevel;
use crate::device_code::Row;
use crate::diagnostic::{Level, Origin};
use crate::gpu::Target;
use crate::names::readable::shorten;

pub(crate) static RULE: Rule = Rule {
    id: "instruction-change",
    default: DefaultLevel::Warning,
    page: Page {
        summary: "Since the baseline, a kernel's instructions changed in a way that costs speed or shows a race.",
        why: "Each of these can slow a kernel several times over, or break it, and leave its \
            registers and stack as they were. Counts drift with the compiler, so most are a kind \
            that appears or disappears. A level that the policy sets holds for the notes too. \
            Cubins before sm_70 are not counted. In PTX, only FP64, tensor cores, loads and calls are. \
            Refreshing the baseline accepts a change.",
        cure: "undo the change",
        example: Example {
            policy: "baseline: cudagate.lock",
            fails: "x[i] *= 0.1;  // a double, so the product is FP64",
            passes: "x[i] *= 0.1f;",
        },
    },
    keys: &[&BASELINE],
    selectors: Selectors::ALL,
    reads: Reads::Everything(Depth::Counts),
    check: Check::Build(check),
};

/// What the rule saw and has no finding for.
#[derive(Default)]
struct Unreported<'a> {
    noted: BTreeSet<(Setback, &'a str)>,
    uncounted: BTreeSet<Target>,
}

fn check<'a>(context: &'a BuildContext<'a>, output: &mut RuleOutput<'a>) {
    let mut rest = Unreported::default();
    for file in context.files {
        check_file(file, output, &mut rest);
    }
    let items = rest
        .noted
        .iter()
        .map(|(setback, template)| format!("`{}` {}", shorten(template, 40), setback.described()));
    if let Some(items) = prose::some_of(2, "change", items) {
        let note =
            format!("since the baseline, {items}; `rules: {{{RULE}: error}}` would fail on that");
        output.notes.push(note);
    }
    if !rest.uncounted.is_empty() {
        let images = prose::list(&rest.uncounted);
        output.notes.push(format!("`{RULE}` cannot count the instructions of {images}"));
    }
}

fn check_file<'a>(
    file: &'a FileContext<'a>,
    output: &mut RuleOutput<'a>,
    rest: &mut Unreported<'a>,
) {
    let Some(pair) = file.baseline.as_ref().filter(|pair| pair.known.file.recorded.code) else {
        return;
    };
    let Some(baseline) = file.settings().requirement(&BASELINE) else { return };
    let now = Known::new(pair.now, pair.known.file);
    let has_same_toolkit =
        pair.known.file.recorded.load && pair.known.file.facts.toolkit == pair.now.facts.toolkit;
    let mut of_kernels = Vec::new();
    let mut of_flags = Vec::new();
    let mut seen = HashSet::new();
    for row in file.code.rows().filter(|row| seen.insert((row.kernel.index, row.slot.target))) {
        let Some(old) = pair.known.kernel(row.kernel.name.identity()) else { continue };
        let Some(new) = now.kernel(row.kernel.name.identity()) else { continue };
        let chosen = match output.chosen_level(file.settings_of(&row)) {
            Some(None) => continue,
            chosen => chosen.flatten(),
        };
        let Some(changes) = new.setbacks_in(old, row.slot.target) else {
            if chosen.is_some() && row.function.counts.is_none() {
                rest.uncounted.insert(row.slot.target);
            }
            continue;
        };
        let mut own = Vec::new();
        let mut shared = Vec::new();
        for change in changes {
            // `lost-coverage` reports a kernel that became a stub.
            let Some(signal) = change.setback.signal() else { continue };
            let is_note = signal.level == SignalLevel::Note
                || signal.level == SignalLevel::WarningWithinAToolkit && !has_same_toolkit;
            if is_note && chosen.is_none() {
                rest.noted.insert((change.setback, row.kernel.name.template()));
            } else if signal.level == SignalLevel::WarningForAFile {
                shared.push(change);
            } else {
                own.push(change);
            }
        }
        output.record(baseline, Judged::file(file), Mark::broken_if(own.len() + shared.len() > 0));
        let level = chosen.unwrap_or(Level::Warning);
        of_kernels.extend(breach(row, level, &baseline.origin, own));
        of_flags.extend(breach(row, level, &baseline.origin, shared));
    }
    output.findings.extend(finding_for_file(file, &templates::group(of_flags)));
    output.findings.extend(templates::group(of_kernels).iter().map(|group| finding(file, group)));
}

/// The first change is the gravest, and gives the figures.
fn breach<'a>(
    row: Row<'a>,
    level: Level,
    origin: &'a Origin,
    changes: Vec<Change>,
) -> Option<Breach<'a, Vec<Change>>> {
    let Setback::Signal(rank) = changes.first()?.setback else { return None };
    let [limit, actual] = changes[0].counts?.map(|count| count as f64);
    Some(Breach { row, level, origin, actual, limit, gravity: -(rank as f64), more: changes })
}

/// What a compiler flag does to many templates at once is one finding.
fn finding_for_file(file: &FileContext, groups: &[TemplateGroup<Vec<Change>>]) -> Option<Finding> {
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|group| group.worst().level);
    let mut all = finding(file, groups.first()?);
    if groups.len() > 1 {
        for group in &groups[1..] {
            all.kernels.extend(finding(file, group).kernels);
        }
        let count = HashSet::<_>::from_iter(all.kernels.iter().map(|kernel| &kernel.name)).len();
        let setback = groups[0].worst().more[0].setback;
        all.message =
            format!("{} {} since the baseline", prose::count(count, "kernel"), setback.described());
        all.details = templates::count_by_template(&all.kernels);
        all.subject = setback.name().into();
    }
    Some(all)
}

fn finding(file: &FileContext, group: &TemplateGroup<Vec<Change>>) -> Finding {
    let changes = group.0.iter().flat_map(|breach| &breach.more);
    let setbacks: BTreeSet<Setback> = changes.map(|change| change.setback).collect();
    let what = prose::list(setbacks.iter().map(|setback| setback.described()));
    let gravest = setbacks.first().and_then(|setback| setback.signal());
    let message = format!("{} {what} since the baseline", group.title());
    Finding {
        cure: gravest.map(|signal| signal.cure.into()),
        if_intended: Some(file.review.way_to_accept()),
        kinds: gravest.map_or(&[], |signal| signal.kinds),
        ..group.finding(file, &RULE, message, |it| prose::join(it.more.iter().map(counts), ", "))
    }
}

fn counts(change: &Change) -> String {
    let [old, new] = change.counts.unwrap_or_default().map(prose::number);
    format!("{} {old} to {new}", change.setback.name())
}
