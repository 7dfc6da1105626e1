//! JUnit XML: a test case for each finding, and one for each file that has no error.

use std::collections::HashSet;
use std::io::{self, Write};

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::summary::{self, bounded};
use crate::diagnostic::Level;
use crate::input::Place;
use crate::rules::{Finding, Outcome};

/// Keeps the file under GitLab's 30 MB.
const MOST_FINDINGS: usize = 5000;

const NAME: &str = "cudagate";

pub(super) fn write(outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    let mut suite = TestSuite::new(NAME);
    let mut seen = HashSet::new();
    for (index, mut case) in cases(outcome).into_iter().enumerate() {
        // GitLab drops a case whose name repeats.
        if !seen.insert((case.classname.clone(), case.name.clone())) {
            case.name = format!("{} ({index})", case.name.as_str()).into();
        }
        suite.add_test_case(case);
    }
    let mut report = Report::new(NAME);
    report.add_test_suite(suite);
    out.write_all(report.to_string().map_err(io::Error::other)?.as_bytes())
}

fn cases(outcome: &Outcome) -> Vec<TestCase> {
    let mut cases = Vec::new();
    for text in outcome.problems.iter().take(MOST_FINDINGS).map(summary::problem) {
        cases.push(failing(passing(None, "run"), NonSuccessKind::Error, &text, &text));
    }
    cases.extend(outcome.findings.iter().take(MOST_FINDINGS).map(of_finding));
    if let Some(note) = summary::left_out(outcome.findings.len(), MOST_FINDINGS) {
        let mut case = passing(None, "left out");
        case.set_system_out(note);
        cases.push(case);
    }
    let errors = outcome.findings.iter().filter(|finding| finding.level == Level::Error);
    let failed: HashSet<&Place> = errors.filter_map(|finding| finding.place.as_ref()).collect();
    for place in outcome.checked.files.iter().filter(|it| !failed.contains(it)).take(MOST_FINDINGS)
    {
        cases.push(passing(Some(place), "policy"));
    }
    if cases.is_empty() {
        cases.push(passing(None, "policy"));
    }
    cases
}

fn passing(place: Option<&Place>, name: &str) -> TestCase {
    let mut case = TestCase::new(bounded(name), TestCaseStatus::success());
    case.set_classname(place.map_or(NAME.into(), |place| bounded(&place.lasting_name())));
    case
}

fn failing(mut case: TestCase, kind: NonSuccessKind, headline: &str, text: &str) -> TestCase {
    case.status = TestCaseStatus::non_success(kind);
    case.status.set_message(headline).set_description(text);
    case
}

fn of_finding(finding: &Finding) -> TestCase {
    let name = format!("{} {}", finding.rule, finding.subject);
    let mut case = passing(finding.place.as_ref(), name.trim_end());
    if let Some(location) = finding.location() {
        case.extra.insert("file".into(), bounded(&location.path).into());
    }
    let headline = summary::headline(finding);
    let text = summary::paragraph(finding);
    match finding.level {
        _ if finding.is_fatal() => failing(case, NonSuccessKind::Error, &headline, &text),
        Level::Error => failing(case, NonSuccessKind::Failure, &headline, &text),
        Level::Warning => {
            case.set_system_out(text);
            case
        }
    }
}
