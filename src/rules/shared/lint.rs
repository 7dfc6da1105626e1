//! Turns the hazards in the sources into findings.

use cudagate_source::SourceFile;
use cudagate_source::{Hazard, HazardKind};

use super::context::BuildContext;
use super::finding::Finding;
use super::keys::LINT;
use super::ledger::{Judged, Mark, RuleOutput};
use super::rule::{BuildCheck, Check, DefaultLevel, Page, Reads, Rule};
use super::sources::location;
use super::templates::NAME_WIDTH;
use crate::changes::Changes;
use crate::input::Place;
use crate::names::readable::shorten;
use crate::policy::{AnyKey, Selectors};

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
    output: &mut RuleOutput<'a>,
    word: fn(&HazardKind) -> Option<Wording>,
) {
    let Some(lint) = context.policy.top.get(&LINT) else { return };
    for (index, (file, listing)) in context.sources.files().enumerate() {
        let place = Place::on_disk(&file.path);
        let matched = context.policy.match_file(&place);
        if output.level(matched.selection(&[]).merged.settings()).is_some() {
            output.record(lint.setting, Judged::other(index), Mark::Met);
        }
        for hazard in &listing.hazards {
            let Some(wording) = word(&hazard.kind) else { continue };
            let selection = matched.selection(&matched.globs_for_text(&hazard.function));
            let Some(level) = output.level(selection.merged.settings()) else { continue };
            if !is_touched(context, file, hazard) {
                output.untouched += 1;
                continue;
            }
            output.record(lint.setting, Judged::other(index), Mark::Broken);
            let mut evidence = format!("in `{}`", shorten(&hazard.function, NAME_WIDTH));
            evidence.extend(wording.evidence.map(|more| format!(", {more}")));
            output.findings.push(Finding {
                details: vec![evidence],
                cure: wording.cure,
                subject: format!("{} {}", hazard.function, hazard.kind.subject()),
                origin: Some(lint.setting.origin.clone()),
                is_of_the_change: context.review.changes.is_some(),
                source: Some(location(file, hazard.position)),
                ..output.finding(&place, level, wording.message)
            });
        }
    }
}

/// Whether the change touches the function that it lies in, or the one that it is reported for. Without a change, all count.
fn is_touched(context: &BuildContext, file: &SourceFile, hazard: &Hazard) -> bool {
    let Some(changes) = &context.review.changes else { return true };

    if touches(changes, file, hazard.position.line) {
        return true;
    }
    for (file, listing) in
        context.sources.files().filter(|(file, _)| changes.of(&file.path).is_some())
    {
        for function in &listing.functions {
            if function.name == hazard.function && touches(changes, file, function.position.line) {
                return true;
            }
        }
    }
    false
}

fn touches(changes: &Changes, file: &SourceFile, line: usize) -> bool {
    changes
        .of(&file.path)
        .is_some_and(|it| it.touches(file.function_around(line).unwrap_or(line..=line)))
}
