//! Turns the hazards in the sources into findings.

use super::context::BuildContext;
use super::finding::Finding;
use super::keys::LINT;
use super::ledger::{Judged, Mark, Sheet};
use super::rule::{BuildCheck, Check, DefaultLevel, Page, Reads, Rule};
use super::sources::location;
use super::templates::NAME_WIDTH;
use crate::input::Place;
use crate::names::readable::shorten;
use crate::policy::{AnyKey, Selectors};
use cudagate_source::FunctionFacts;
use cudagate_source::SourceFile;
use cudagate_source::{Hazard, HazardKind};

/// What a rule says of one hazard.
pub(in crate::rules) struct Wording {
    pub message: String,
    pub evidence: Option<String>,
    pub cure: Option<String>,
}

static KEYS: [&dyn AnyKey; 1] = [&LINT];

/// A warning that `lint` turns on, and that reads nothing of the artifacts.
pub(in crate::rules) const fn rule(id: &'static str, page: Page, check: BuildCheck) -> Rule {
    Rule {
        id,
        default: DefaultLevel::Warning,
        page,
        keys: &KEYS,
        selectors: Selectors::KERNELS,
        reads: Reads::Headers,
        check: Check::Build(check),
    }
}

/// `word` gives `None` for the hazards of other rules.
pub(in crate::rules) fn check<'a>(
    context: &'a BuildContext<'a>,
    sheet: &mut Sheet<'a>,
    word: fn(&HazardKind) -> Option<Wording>,
) {
    let Some(lint) = context.policy.top.get(&LINT) else { return };
    for (index, (file, listing)) in context.sources.files().enumerate() {
        let place = Place::on_disk(&file.path);
        let matched = context.policy.match_file(&place);
        if sheet.level(matched.selection(&[]).merged.settings()).is_some() {
            sheet.record(lint.written, Judged::other(index), Mark::Met);
        }
        for hazard in &listing.hazards {
            let Some(wording) = word(&hazard.kind) else { continue };
            let selection = matched.selection(&matched.globs_for_text(&hazard.function));
            let Some(level) = sheet.level(selection.merged.settings()) else { continue };
            if !is_touched(context, file, hazard) {
                sheet.untouched += 1;
                continue;
            }
            sheet.record(lint.written, Judged::other(index), Mark::Broken);
            let mut evidence = format!("in `{}`", shorten(&hazard.function, NAME_WIDTH));
            evidence.extend(wording.evidence.map(|more| format!(", {more}")));
            sheet.findings.push(Finding {
                details: vec![evidence],
                cure: wording.cure,
                subject: format!("{} {}", hazard.function, hazard.kind.subject()),
                origin: Some(lint.written.origin.clone()),
                is_of_the_change: context.review.changes.is_some(),
                source: Some(location(file, hazard.position)),
                ..sheet.finding(&place, level, wording.message)
            });
        }
    }
}

/// Whether the change touches the function that it lies in, or the one that it is reported for. Without a change, all count.
fn is_touched(context: &BuildContext, file: &SourceFile, hazard: &Hazard) -> bool {
    let Some(changes) = &context.review.changes else { return true };
    let touches = |file: &SourceFile, line: usize| {
        changes
            .of(&file.path)
            .is_some_and(|it| it.touches(file.function_around(line).unwrap_or(line..=line)))
    };
    let is_about = |function: &&FunctionFacts| function.name == hazard.function;
    let mut changed = context.sources.files().filter(|(file, _)| changes.of(&file.path).is_some());
    touches(file, hazard.position.line)
        || changed.any(|(file, listing)| {
            listing.functions.iter().filter(is_about).any(|it| touches(file, it.position.line))
        })
}
