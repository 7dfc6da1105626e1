//! The whole outcome, for scripts. Its fields are an interface: add, never rename.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::escape::write_json;
use crate::diagnostic::{Level, Location, Origin, Problem};
use crate::rules::{Finding, KernelFact, LaunchCoverage, Outcome, Tally};

pub(super) fn write(outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    #[derive(serde::Serialize)]
    struct CheckReport<'a> {
        #[serde(flatten)]
        head: Value,
        #[serde(serialize_with = "one_at_a_time")]
        findings: &'a [Finding],
        #[serde(serialize_with = "one_at_a_time")]
        accepted: &'a [Finding],
    }
    let checked = &outcome.checked;
    let head = json!({
        "version": 1,
        "verdict": outcome.verdict().name(),
        "summary": {
            "errors": outcome.count(Level::Error),
            "warnings": outcome.count(Level::Warning),
            "excused": outcome.excused,
        },
        "checked": {
            "files": checked.files.len(),
            "modules": checked.modules,
            "kernels": checked.kernels,
            "skipped": checked.skipped,
            "sources": checked.sources,
        },
        "requirements": outcome.requirements.iter().map(requirement).collect::<Value>(),
        "launches": outcome.launches.as_ref().map(launches),
        "problems": outcome.problems.iter().map(problem).collect::<Value>(),
        "notes": outcome.notes,
    });
    write_json(&CheckReport { head, findings: &outcome.findings, accepted: &outcome.accepted }, out)
}

fn one_at_a_time<S: serde::Serializer>(
    findings: &[Finding],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(findings.iter().map(finding))
}

fn location(location: &Location) -> Value {
    json!({"path": location.path, "line": location.line, "column": location.column})
}

fn requirement(tally: &Tally) -> Value {
    let (location, flag) = match &tally.origin {
        Origin::Policy(at) => (Some(json!({"path": at.path, "line": at.line})), None),
        Origin::Flag(flag) => (None, Some(flag)),
    };
    json!({
        "key": tally.key,
        "location": location,
        "flag": flag,
        "counts": tally.counts.name(),
        "met": tally.met,
        "broken": tally.broken,
        "unmeasured": tally.unmeasured,
    })
}

fn launches(coverage: &LaunchCoverage) -> Value {
    let unchecked = coverage.unchecked.iter().map(|launch| {
        let mut entry = json!(launch.unchecked);
        entry["kernel"] = json!(launch.kernel);
        entry["location"] = location(&launch.location);
        entry
    });
    json!({"total": coverage.total, "checked": coverage.checked(), "unchecked": unchecked.collect::<Value>()})
}

fn problem(problem: &Problem) -> Value {
    let at = problem.origin.as_ref().and_then(Origin::location).map(location);
    json!({"message": problem.message, "help": problem.hint, "location": at})
}

fn finding(finding: &Finding) -> Value {
    let place = finding.place.as_ref();
    let artifact = || place.map(|place| json!({"path": place.file, "line": 1, "column": 1}));
    json!({
        "rule": finding.rule.id,
        "level": finding.level.name(),
        "message": finding.message,
        "details": finding.details,
        "help": finding.cure(),
        "override": super::summary::waiver(finding),
        "file": place.map(|place| &place.file),
        "member": place.and_then(|place| place.member.as_ref()),
        "location": finding.location().map(location).or_else(artifact),
        "missing": finding.missing,
        "kernels": finding.kernels.iter().map(kernel).collect::<Value>(),
    })
}

fn kernel(kernel: &KernelFact) -> Value {
    let number = |value: f64| if value.fract() == 0.0 { json!(value as u64) } else { json!(value) };
    json!({
        "name": kernel.name.mangled(),
        "template": kernel.name.template(),
        "image": kernel.image,
        "actual": kernel.actual.map(number),
        "limit": kernel.limit.map(number),
    })
}
