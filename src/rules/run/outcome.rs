//! The result of a run.

use super::launch_coverage::LaunchCoverage;
use crate::baseline::diff::Diff;
use crate::device_code::matrix::Matrix;
use crate::diagnostic::{Level, Location, Problem};
use crate::input::Place;
use crate::rules::shared::finding::Finding;
use crate::rules::shared::ledger::Tally;

/// All that a report shows.
#[derive(Default)]
pub(crate) struct Outcome {
    /// Errors before warnings, then by the gravity of the rule, then by file.
    pub findings: Vec<Finding>,
    /// Those that only compare with the baseline, and that the run was told to accept.
    pub accepted: Vec<Finding>,
    pub problems: Vec<Problem>,
    pub checked: Checked,
    pub requirements: Vec<Tally>,
    /// Limit findings that the baseline excused.
    pub excused: usize,
    pub notes: Vec<String>,
    /// `None` unless launches in `sources` are held against artifacts.
    pub launches: Option<LaunchCoverage>,
    /// The policy's first line, if there is a policy file.
    pub policy: Option<Location>,
    pub diff: Option<Diff>,
    pub matrix: Option<Matrix>,
}

#[derive(Default)]
pub(crate) struct Checked {
    pub files: Vec<Place>,
    pub modules: usize,
    /// `None` when headers settled the policy.
    pub kernels: Option<usize>,
    /// Files without device code.
    pub skipped: usize,
    /// Source files that were linted or searched for launches.
    pub sources: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Pass,
    Fail,
    Error,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Error => "error",
        }
    }
}

impl Outcome {
    pub fn count(&self, level: Level) -> usize {
        self.findings.iter().filter(|finding| finding.level == level).count()
    }

    pub fn verdict(&self) -> Verdict {
        if !self.problems.is_empty() || self.findings.iter().any(Finding::is_fatal) {
            Verdict::Error
        } else if self.count(Level::Error) > 0 {
            Verdict::Fail
        } else {
            Verdict::Pass
        }
    }

    /// Makes every warning an error.
    pub fn deny_warnings(&mut self) {
        for finding in &mut self.findings {
            if !finding.stays_a_warning {
                finding.level = Level::Error;
            }
        }
    }
}
