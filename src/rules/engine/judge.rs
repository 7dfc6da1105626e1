//! Runs every rule over a build.

use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::code::Code;
use super::context::{BuildContext, FileContext, Pair};
use super::{notes, placement, sites};
use crate::baseline::diff::Diff;
use crate::baseline::{self, Known, Snapshot};
use crate::catalog::Catalog;
use crate::catalog::support::Matrix;
use crate::finding::{Finding, Level, Location, Problem, Rule};
use crate::input::{Build, Place};
use crate::inventory::Role;
use crate::names;
use crate::policy::{Policy, Settings};
use crate::rules::{Check, definition, holds_code, unused_override};

/// All that a report shows.
#[derive(Default)]
pub(crate) struct Outcome {
    /// Errors before warnings, then by the gravity of the rule, then by file.
    pub findings: Vec<Finding>,
    pub problems: Vec<Problem>,
    pub checked: Checked,
    /// Limit findings that the baseline excused.
    pub excused: usize,
    pub notes: Vec<String>,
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
        if !self.problems.is_empty()
            || self.findings.iter().any(|finding| finding.rule == Rule::Unreadable)
        {
            Verdict::Error
        } else if self.count(Level::Error) > 0 {
            Verdict::Fail
        } else {
            Verdict::Pass
        }
    }

    /// Makes every warning an error.
    pub fn deny_warnings(&mut self) {
        self.findings.iter_mut().for_each(|finding| finding.level = Level::Error);
    }
}

pub(crate) fn judge(
    policy: &Policy,
    build: &Build,
    catalog: &Catalog,
    baseline: Option<&Snapshot>,
) -> Outcome {
    let now = baseline.map(|_| Snapshot::of(catalog)).unwrap_or_default();
    let pairs = baseline.map(|old| baseline::pair(&old.names(), &now.names())).unwrap_or_default();
    let code = Code::read(policy);
    let sites = sites::sites(policy, &code, &catalog.files);
    let context = |(index, (subject, sites))| {
        let old = baseline
            .zip(pairs.get(index).copied().flatten())
            .map(|(old, at): (_, usize)| &old.files[at]);
        FileContext::new(
            policy,
            subject,
            old.map(|old| Pair { known: Known::new(old), now: &now.files[index] }),
            sites,
        )
    };
    let files: Vec<FileContext> =
        catalog.files.par_iter().zip(sites).enumerate().map(context).collect();
    let context = BuildContext { policy, build, code: &code, files: &files };

    let run = |&rule: &Rule| match definition(rule).check {
        Check::File(check) => files.par_iter().flat_map_iter(check).collect(),
        Check::Build(check) => check(&context),
    };
    let mut findings: Vec<Finding> = Rule::ALL.par_iter().flat_map_iter(run).collect();
    findings.sort_by_key(|finding| finding.level);
    let unplaced = placement::place(&mut findings, policy, &code);

    let diff = baseline.map(|old| Diff::new(&old.files, &now.files, &pairs));
    Outcome {
        problems: problems(&context, &findings),
        checked: checked(&context, &findings),
        excused: files.iter().map(|file| file.excused.load(Relaxed)).sum(),
        notes: notes::all(&context, diff.as_ref()).into_iter().chain(unplaced).collect(),
        policy: policy.start.clone(),
        matrix: None,
        findings,
        diff,
    }
}

fn checked(context: &BuildContext, findings: &[Finding]) -> Checked {
    let policy = context.policy;
    let reads_kernels =
        |settings: &Settings| settings.has_limit() || settings.has_kernel_requirement();
    let looked_at_kernels = policy.baseline.is_some()
        || !policy.sources.is_empty()
        || policy.layers().any(reads_kernels)
        || policy.overrides.iter().any(|item| !item.kernels.is_empty());
    let modules = || context.build.files.iter().flat_map(|file| &file.inventory.modules);
    // Under `archs` alone, a module is read only to name the kernels in a finding.
    let read_all_anyway = findings.iter().any(|finding| !finding.kernels.is_empty())
        && !modules().any(|module| module.role != Role::Prelink && module.may_hide_kernels());
    let kernels = || context.files.iter().map(|file| file.subject.kernel_count()).sum();
    Checked {
        files: context.build.files.iter().map(|file| file.place.clone()).collect(),
        modules: modules().count(),
        kernels: (looked_at_kernels || read_all_anyway).then(kernels),
        skipped: context.build.skipped,
        sources: context.code.files().count(),
    }
}

/// The ways in which a run could pass without having looked.
fn problems(context: &BuildContext, findings: &[Finding]) -> Vec<Problem> {
    let BuildContext { policy, build, code, files } = context;
    let is_explained = |finding: &Finding| {
        finding.level == Level::Error
            && matches!(finding.rule, Rule::Unreadable | Rule::NoDeviceCode)
    };
    let requires_something = || {
        let mut overrides = policy.overrides.iter().enumerate();
        policy.settings.has_requirement()
            || !policy.sources.is_empty()
            || policy.baseline.is_some()
            || overrides.any(|(index, item)| {
                item.settings.has_requirement() && unused_override::is_used(context, index)
            })
    };
    let problem = if !policy.judges_artifacts() {
        None
    } else if !build.files.iter().any(|file| holds_code(&file.inventory)) {
        (!findings.iter().any(is_explained))
            .then(|| Problem::new("there is no device code to judge"))
    } else if !requires_something() {
        Some(
            Problem::new("no requirement applies to any device code")
                .with_hint("every override with one matches nothing"),
        )
    } else {
        let unmatched =
            policy.baseline.as_ref().filter(|_| files.iter().all(|file| file.baseline.is_none()));
        unmatched.map(|baseline| {
            let problem =
                Problem::new(format!("no file matches one in the baseline {}", baseline.value));
            problem
                .at(&baseline.origin)
                .with_hint("files match by member path or file name, without their versions")
        })
    };
    code.problems.iter().cloned().chain(problem).chain(names::stall().map(Problem::new)).collect()
}
