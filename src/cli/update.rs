//! `init --update`: adds to a policy the overrides that accept a build's errors.

use std::path::Path;

use super::judging::Judging;
use super::policy_file::{self, today};
use super::reading::Reading;
use super::{Failure, Fallible, output};
use crate::diagnostic::{Level, Problem};
use crate::names::readable::shorten;
use crate::policy::write::{explained, item, with_overrides};
use crate::policy::{self, Policy};
use crate::printable::printable;
use crate::prose::{self, count};
use crate::report::text;
use crate::rules::{self, Finding, Outcome, Review, VOCABULARY, Verdict};
use crate::waiver::files_entry;

/// Accepting one finding can bring another to light, as when a kernel is then judged on another image.
const MOST_ROUNDS: usize = 8;

const MOST_SHOWN: usize = 40;

/// The overrides that differ only in their files are written as one.
struct Addition {
    files: Vec<String>,
    entries: Vec<String>,
    comment: String,
}

pub(super) fn run(path: &Path, artifacts: &[String], reading: &Reading) -> Fallible<Verdict> {
    let (shown, bytes) = policy::read_file(path)?;
    let original = String::from_utf8(bytes).map_err(|_| {
        Problem::new(format!("cannot add to {shown}, since it is not UTF-8"))
            .with_hint("save it as UTF-8")
    })?;
    let mut text = original.clone();
    let mut accepted = Vec::new();
    let mut outcome = judge(&shown, &text, artifacts, reading)?;
    for _ in 0..MOST_ROUNDS {
        let errors = Vec::from_iter(outcome.findings.iter().filter(|it| it.level == Level::Error));
        if errors.is_empty()
            || !outcome.problems.is_empty()
            || errors.iter().any(|it| it.waiver.is_none())
        {
            break;
        }
        accepted.extend(errors.iter().map(|it| described(it)));
        text = with_overrides(&text, &items(&errors)).ok_or_else(|| unfit(&shown))?;
        outcome = judge(&shown, &text, artifacts, reading).map_err(|_| unfit(&shown))?;
    }

    fn judge(
        shown: &str,
        text: &str,
        artifacts: &[String],
        reading: &Reading,
    ) -> Fallible<Outcome> {
        let file = Some((shown, text.trim_start_matches('\u{feff}')));
        let mut policy = Policy::parse(file, &[], today(), &VOCABULARY).map_err(Failure)?;
        if !artifacts.is_empty() {
            policy.replace_artifacts(artifacts);
        }
        let contradictions = policy.contradictions();
        if !contradictions.is_empty() {
            return Err(Failure(contradictions));
        }
        if rules::judges_artifacts(&policy) {
            policy_file::artifacts(&policy, "check")?;
        }
        let judging =
            Judging { reading, shows_matrix: false, takes_snapshot: false, is_last: false };
        let (outcome, _) = judging.judge(&policy, &Review::default())?;
        Ok(outcome)
    }

    fn unfit(shown: &str) -> Problem {
        Problem::new(format!("cannot add to {shown} without changing its lines"))
            .with_hint("write it with one key on each line, and `overrides` as a list of `-` items")
    }
    if outcome.verdict() != Verdict::Pass {
        return refuse(outcome, &shown);
    }

    let mut lines =
        prose::first(MOST_SHOWN, "finding", accepted.iter().map(|it| format!("accepted {it}")));
    if accepted.is_empty() {
        lines.push(format!("the build passes, so {shown} is unchanged"));
    } else {
        output::save(path, false, |out| out.write_all(text.as_bytes()))?;
        let added = count(text.lines().count() - original.lines().count(), "line");
        lines.push(format!("added {added} to {shown}; read them, and fill in each `reason`"));
    }
    if let warnings @ 1.. = outcome.count(Level::Warning) {
        lines.push(format!("`cudagate check` still gives {}", count(warnings, "warning")));
    }
    output::print_text(&String::from_iter(lines.iter().map(|line| printable(line) + "\n")))?;
    Ok(Verdict::Pass)
}

fn described(finding: &Finding) -> String {
    let file =
        finding.file().map(|file| format!(" in {}", shorten(&file, 100))).unwrap_or_default();
    format!("{}{file}: {}", finding.rule, shorten(&finding.message, 200))
}

fn items(errors: &[&Finding]) -> String {
    let mut additions: Vec<Addition> = Vec::new();
    for (finding, waiver) in errors.iter().filter_map(|it| Some((it, it.waiver.as_ref()?))) {
        let mut entries = waiver.entries();
        // No rule is turned off.
        if let Some(setting) = entries.last_mut().filter(|it| it.starts_with("rules:")) {
            *setting = format!("rules: {{{}: warning}}", finding.rule);
        }
        let alike = additions
            .iter_mut()
            .find(|it| it.entries == entries && it.files.is_empty() == waiver.files.is_empty());
        match alike {
            Some(addition) => {
                for file in &waiver.files {
                    if !addition.files.contains(file) {
                        addition.files.push(file.clone());
                    }
                }
            }
            None => {
                let comment = printable(&shorten(&finding.message, 110));
                additions.push(Addition { files: waiver.files.clone(), entries, comment });
            }
        }
    }
    let mut items = Vec::new();
    for Addition { files, mut entries, comment } in additions {
        entries.push(explained("reason: TODO".into(), &comment));
        items.push(item(files_entry(&files).into_iter().chain(entries)));
    }
    items.join("\n")
}
/// A build that is broken shapes no part of the policy.
fn refuse(mut outcome: Outcome, shown: &str) -> Fallible<Verdict> {
    if !outcome.problems.is_empty() {
        return Err(Failure(outcome.problems));
    }
    let verdict = outcome.verdict();
    outcome.findings.retain(|it| it.level == Level::Error);
    if outcome.findings.iter().any(|it| it.waiver.is_none()) {
        outcome.findings.retain(|it| it.waiver.is_none());
    }
    outcome.notes = vec![format!("no override can accept this, so {shown} is unchanged")];
    output::print(true, |out| text::write(&outcome, out))?;
    Ok(verdict)
}
