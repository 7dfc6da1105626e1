use std::collections::{BTreeSet, HashSet};

use super::shared::cures;
use super::shared::keys::BASELINE;
use super::shared::prelude::*;
use super::shared::templates::{self, Breach, TemplateGroup};
use crate::baseline::Known;
use crate::baseline::setback::{Change, Setback};
use crate::gpu::Target;
use crate::names::readable::shorten;

pub(crate) static RULE: Rule = Rule {
    id: "instruction-change",
    default: DefaultLevel::Note,
    page: Page {
        summary: "Since the baseline a kernel gained FP64, printf, assert or malloc, or lost its \
            tensor-core instructions or wide loads.",
        why: "Each can slow a kernel several times over and leave its registers and stack as they \
            were. Only a kind that appears or disappears is reported, since counts drift with \
            the compiler. A wide load is one of 16 bytes or more, and is lost only if narrower \
            loads took its place. Such changes are often meant, so this is a note until a \
            policy sets its level. Cubins before sm_70 are not counted.",
        cure: "undo the change, or refresh the baseline with `cudagate snapshot` if it is meant",
        example: Example {
            policy: "baseline: cudagate.lock\n\
                rules: {instruction-change: error}",
            fails: "x[i] *= 0.1;  // a double, so the product is FP64",
            passes: "x[i] *= 0.1f;",
        },
    },
    keys: &[&BASELINE],
    selectors: Selectors::ALL,
    reads: Reads::Everything(Depth::Counts),
    check: Check::Build(check),
};

fn advice(setback: Setback) -> &'static str {
    match setback {
        Setback::Tensor => {
            "check the types, shapes and `#if __CUDA_ARCH__` that select the tensor-core path"
        }
        Setback::Fp64 => {
            "look for a literal without its `f`, or a function of doubles such as `pow`"
        }
        Setback::WideLoads => {
            "load through a vector type such as `float4`, from an address known to be aligned"
        }
        Setback::Malloc => "allocate on the host, and pass the buffer in",
        Setback::Printf => "remove the printf, or keep it to debug builds",
        Setback::Assert => "build releases with `-DNDEBUG`, or remove the assert",
        Setback::Work => RULE.page.cure,
    }
}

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
    for row in file.code.rows().filter(|row| seen.insert((row.kernel.index, row.slot.target))) {
        let (identity, image) = (row.kernel.name.identity(), row.slot.target);
        let Some((old, new)) = pair.known.kernel(identity).zip(now.kernel(identity)) else {
            continue;
        };
        let level = match sheet.chosen_level(file.settings_of(&row)) {
            Some(None) => continue,
            chosen => chosen.flatten(),
        };
        let Some(mut changes) = new.setbacks_in(old, image) else {
            rest.uncounted
                .extend(Some(image).filter(|_| level.is_some() && row.function.counts.is_none()));
            continue;
        };
        // `lost-coverage` reports that.
        changes.retain(|change| change.setback != Setback::Work);
        let Some(level) = level else {
            rest.noted
                .extend(changes.iter().map(|change| (change.setback, row.kernel.name.template())));
            continue;
        };
        sheet.record(baseline, Judged::file(file), Mark::broken_if(!changes.is_empty()));
        if let Some(first) = changes.first() {
            let [limit, actual] = first.counts.unwrap_or_default().map(|count| count as f64);
            let (origin, gravity) = (&baseline.origin, -f64::from(first.setback as u8));
            breaches.push(Breach { row, level, origin, actual, limit, gravity, more: changes });
        }
    }
    sheet.findings.extend(templates::group(breaches).iter().map(|group| finding(file, group)));
}

fn finding(file: &FileContext, group: &TemplateGroup<Vec<Change>>) -> Finding {
    let changes = group.0.iter().flat_map(|breach| &breach.more);
    let setbacks: BTreeSet<Setback> = changes.map(|change| change.setback).collect();
    let what = prose::list(setbacks.iter().map(|setback| setback.described()));
    let cure = match setbacks.first() {
        Some(&gravest) if !file.code.file.is_vendored => {
            format!("{}; if it is meant, refresh the baseline", advice(gravest))
        }
        _ => cures::FOR_VENDORED.into(),
    };
    let counts = |change: &Change| {
        let [old, new] = change.counts.unwrap_or_default().map(prose::number);
        format!("{} {old} to {new}", change.setback.name())
    };
    let message = format!("{} {what} since the baseline", group.title());
    let figure = |breach: &Breach<Vec<Change>>| prose::join(breach.more.iter().map(counts), ", ");
    Finding { cure: Some(cure), ..group.finding(file, &RULE, message, figure) }
}
