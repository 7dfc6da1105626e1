use std::collections::{BTreeSet, HashSet};

use super::shared::cures;
use super::shared::keys::BASELINE;
use super::shared::prelude::*;
use super::shared::templates::{self, Breach, TemplateGroup};
use crate::baseline::Known;
use crate::baseline::setback::{Change, Setback};
use crate::baseline::signals::SignalLevel;
use crate::diagnostic::Level;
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
            Cubins before sm_70 are not counted. In PTX, only FP64, tensor cores, loads and calls are.",
        cure: "undo the change, or refresh the baseline with `cudagate snapshot` if it is meant",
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

fn check<'a>(context: &'a BuildContext<'a>, sheet: &mut Sheet<'a>) {
    let mut rest = Unreported::default();
    context.files.iter().for_each(|file| check_file(file, sheet, &mut rest));
    let item = |(setback, template): &(Setback, &str)| {
        format!("`{}` {}", shorten(template, 40), setback.described())
    };
    if !rest.noted.is_empty() {
        let items = prose::first(2, "change", rest.noted.iter().map(item)).join(", ");
        let note =
            format!("since the baseline, {items}; `rules: {{{RULE}: error}}` would fail on that");
        sheet.notes.push(note);
    }
    if !rest.uncounted.is_empty() {
        let images = prose::list(&rest.uncounted);
        sheet.notes.push(format!("`{RULE}` cannot count the instructions of {images}"));
    }
}

fn check_file<'a>(file: &'a FileContext<'a>, sheet: &mut Sheet<'a>, rest: &mut Unreported<'a>) {
    let Some(pair) = file.baseline.as_ref().filter(|pair| pair.known.file.recorded.code) else {
        return;
    };
    let Some(baseline) = file.settings().requirement(&BASELINE) else { return };
    let (now, mut breaches, mut seen) =
        (Known::new(pair.now, pair.known.file), Vec::new(), HashSet::new());
    let mut of_file = Vec::new();
    let has_same_toolkit =
        pair.known.file.recorded.load && pair.known.file.facts.toolkit == pair.now.facts.toolkit;
    for row in file.code.rows().filter(|row| seen.insert((row.kernel.index, row.slot.target))) {
        let (identity, image) = (row.kernel.name.identity(), row.slot.target);
        let Some((old, new)) = pair.known.kernel(identity).zip(now.kernel(identity)) else {
            continue;
        };
        let chosen = match sheet.chosen_level(file.settings_of(&row)) {
            Some(None) => continue,
            chosen => chosen.flatten(),
        };
        let Some(changes) = new.setbacks_in(old, image) else {
            rest.uncounted
                .extend(Some(image).filter(|_| chosen.is_some() && row.function.counts.is_none()));
            continue;
        };
        let (mut own, mut of_flags) = (Vec::new(), Vec::new());
        // `lost-coverage` reports a kernel that became a stub.
        for (change, signal) in
            changes.into_iter().filter_map(|it| Some((it, it.setback.signal()?)))
        {
            let is_note = signal.level == SignalLevel::Note
                || signal.level == SignalLevel::WarningWithinAToolkit && !has_same_toolkit;
            match signal.level {
                _ if is_note && chosen.is_none() => {
                    rest.noted.insert((change.setback, row.kernel.name.template()));
                }
                SignalLevel::WarningForAFile => of_flags.push(change),
                _ => own.push(change),
            }
        }
        sheet.record(baseline, Judged::file(file), Mark::broken_if(own.len() + of_flags.len() > 0));
        for (changes, breaches) in [(own, &mut breaches), (of_flags, &mut of_file)] {
            let Some(&Change {
                setback: Setback::Signal(rank), counts: Some([limit, actual]), ..
            }) = changes.first()
            else {
                continue;
            };
            let (level, origin) = (chosen.unwrap_or(Level::Warning), &baseline.origin);
            let (actual, limit, gravity) = (actual as f64, limit as f64, -(rank as f64));
            breaches.push(Breach { row, level, origin, actual, limit, gravity, more: changes });
        }
    }
    let (of_flags, of_kernels) = (templates::group(of_file), templates::group(breaches));
    let mut of_flags = Vec::from_iter(of_flags.iter().map(|group| (group, finding(file, group))));
    of_flags.sort_by_key(|(_, finding)| finding.level);
    if let [(group, first), _, ..] = &of_flags[..] {
        let kernels =
            Vec::from_iter(of_flags.iter().flat_map(|(_, finding)| finding.kernels.clone()));
        let count = HashSet::<_>::from_iter(kernels.iter().map(|kernel| &kernel.name)).len();
        let setback = group.worst().more[0].setback;
        sheet.findings.push(Finding {
            message: format!(
                "{} {} since the baseline",
                prose::count(count, "kernel"),
                setback.described()
            ),
            details: templates::count_by_template(&kernels),
            subject: setback.name().into(),
            kernels,
            ..first.clone()
        });
    } else {
        sheet.findings.extend(of_flags.into_iter().map(|(_, finding)| finding));
    }
    sheet.findings.extend(of_kernels.iter().map(|group| finding(file, group)));
}

fn finding(file: &FileContext, group: &TemplateGroup<Vec<Change>>) -> Finding {
    let changes = group.0.iter().flat_map(|breach| &breach.more);
    let setbacks: BTreeSet<Setback> = changes.map(|change| change.setback).collect();
    let what = prose::list(setbacks.iter().map(|setback| setback.described()));
    let gravest = setbacks.first().and_then(|setback| setback.signal());
    let cure = match gravest {
        Some(signal) if !file.code.file.is_vendored => {
            format!(
                "{}; if it is meant, refresh the baseline with `cudagate snapshot`",
                signal.cure
            )
        }
        _ => cures::FOR_VENDORED.into(),
    };
    let counts = |change: &Change| {
        let [old, new] = change.counts.unwrap_or_default().map(prose::number);
        format!("{} {old} to {new}", change.setback.name())
    };
    let message = format!("{} {what} since the baseline", group.title());
    let figure = |breach: &Breach<Vec<Change>>| prose::join(breach.more.iter().map(counts), ", ");
    Finding {
        cure: Some(cure),
        kinds: gravest.map_or(&[], |signal| signal.kinds),
        ..group.finding(file, &RULE, message, figure)
    }
}
