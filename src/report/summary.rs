//! The sentences that several formats share.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

use crate::diagnostic::{Level, Problem};
use crate::names::readable::shorten;
use crate::printable::printable;
use crate::prose::{self, count};
use crate::rules::{Finding, Outcome, Verdict};

/// Keeps every message inside GitHub's 4,096 characters, whatever the names in it.
const MOST_CHARACTERS: usize = 380;

pub(super) fn verdict(outcome: &Outcome) -> &'static str {
    match outcome.verdict() {
        Verdict::Pass => "passed",
        Verdict::Fail => "failed",
        Verdict::Error => "could not judge",
    }
}

/// `2 errors, 1 warning; checked 49 kernels in 7 modules of 1 file`.
pub(super) fn counts(outcome: &Outcome) -> String {
    let mut found = Vec::new();
    for (number, noun) in [
        (outcome.count(Level::Error) + outcome.problems.len(), "error"),
        (outcome.count(Level::Warning), "warning"),
        (outcome.accepted.len(), "accepted change"),
    ] {
        if number > 0 {
            found.push(count(number, noun));
        }
    }
    if outcome.excused > 0 {
        found.push(format!("{} excused by the baseline", count(outcome.excused, "known finding")));
    }
    let mut parts = Vec::new();
    if !found.is_empty() {
        parts.push(found.join(", "));
    }
    let checked = &outcome.checked;
    if !checked.files.is_empty() {
        let mut what = format!(
            "{} of {}",
            count(checked.modules, "module"),
            count(checked.files.len(), "file")
        );
        if let Some(kernels) = checked.kernels {
            what = format!("{} in {what}", count(kernels, "kernel"));
        }
        parts.push(format!("checked {what}"));
    }
    if checked.sources > 0 {
        parts.push(format!("read {}", count(checked.sources, "source file")));
    }
    if checked.skipped > 0 {
        parts.push(format!("skipped {} without device code", count(checked.skipped, "file")));
    }
    parts.join("; ")
}

pub(super) fn bounded(text: &str) -> String {
    printable(&shorten(text, MOST_CHARACTERS))
}

/// The message with its file, for formats that have no other place for the file.
pub(super) fn headline(finding: &Finding) -> String {
    let file = finding.file().filter(|file| !finding.message.ends_with(file));
    let place = file.map(|file| format!("{}: ", shorten(&file, 200))).unwrap_or_default();
    printable(&format!("{place}{}", shorten(&finding.message, MOST_CHARACTERS)))
}

/// The headline, the evidence and the cure, a line each.
pub(super) fn paragraph(finding: &Finding) -> String {
    let details = finding.details.iter().map(|line| bounded(line.trim()));
    let lines = [format!("{}.", headline(finding))].into_iter().chain(details);
    prose::join(lines.chain([format!("To fix it, {}.", bounded(&finding.cure()))]), "\n")
}

pub(super) fn waiver(finding: &Finding) -> Option<String> {
    let text = finding.waiver.as_ref().filter(|waiver| !waiver.is_wide)?.text();
    // Only a quoted name can hold this, which a CI log would take for a command.
    Some(text.replace("##[", "#\\u0023["))
}

pub(super) fn problem(problem: &Problem) -> String {
    let hint = problem.hint.as_ref().map(|hint| format!("; {}", bounded(hint))).unwrap_or_default();
    format!("{}{hint}", bounded(&problem.message))
}

pub(super) fn left_out(total: usize, shown: usize) -> Option<String> {
    let hidden = total.saturating_sub(shown);
    (hidden > 0).then(|| {
        format!("{} left out; the JSON report has them all", count(hidden, "more finding"))
    })
}

/// One for each finding, unique, and the same in the next release and after an edit to the policy.
pub(super) fn fingerprints(findings: &[Finding]) -> Vec<String> {
    let mut repeats: HashMap<String, usize> = HashMap::new();
    let mut fingerprints = Vec::new();
    for finding in findings {
        let file = finding.place.as_ref().map(|place| place.lasting_name()).unwrap_or_default();
        let digest = Sha256::digest([finding.rule.id, &file, &finding.subject].join("\0"));
        let hash: String = digest.iter().take(8).map(|byte| format!("{byte:02x}")).collect();
        let repeat = repeats.entry(hash.clone()).or_default();
        *repeat += 1;
        fingerprints.push(format!("{hash}:{repeat}"));
    }
    fingerprints
}
