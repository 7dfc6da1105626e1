//! Reads what a policy names, as deeply as it needs, and holds that to the policy.

use std::mem::ManuallyDrop;

use super::reading::Reading;
use super::{Failure, Fallible};
use crate::baseline::Snapshot;
use crate::changes::Changes;
use crate::device_code::BuildCode;
use crate::diagnostic::{Origin, Problem};
use crate::input::{Build, Discovery, Exclusions, Extras};
use crate::parse::Depth;
use crate::policy::Policy;
use crate::prose;
use crate::rules::{self, Outcome, Plan, Review, Verdict};

pub(super) struct Judging<'a> {
    pub reading: &'a Reading,
    pub shows_matrix: bool,
    pub takes_snapshot: bool,
    /// Whether the process is about to end. Freeing a large inventory takes a tenth of a second.
    pub is_last: bool,
}

impl Judging<'_> {
    fn baseline(&self, policy: &Policy) -> Fallible<Option<Snapshot>> {
        let Some(baseline) = rules::baseline(policy) else { return Ok(None) };
        let snapshot = self.reading.snapshot_of(baseline.value, &policy.exclude);
        snapshot.map(Some).map_err(|failure| at(failure, &baseline.setting.origin))
    }
    pub fn judge(&self, policy: &Policy, review: &Review) -> Fallible<(Outcome, Option<Snapshot>)> {
        let mut baseline = self.baseline(policy)?;
        let with = rules::lenders(policy);
        let lenders = self.reading.lenders(&Vec::from_iter(with.iter().map(|it| it.value.clone())));
        let lenders = lenders.map_err(|failure| at(failure, &with[0].origin))?;

        let paths = Vec::from_iter(policy.artifacts.iter().map(|pattern| pattern.value.clone()));
        let discovery = Discovery::of(paths.iter().map(String::as_str), &policy.exclude);
        let mut problems = Vec::new();
        for (index, message) in &discovery.failures {
            let origin = &policy.artifacts[*index].origin;
            let problem = Problem::new(message);
            problems.push(if origin.location().is_some() { problem.at(origin) } else { problem });
        }
        let plan = Plan::new(policy, &discovery);
        let depths = |place: &_, inventory: &_| match self.takes_snapshot {
            true => Depth::Counts.throughout(inventory),
            false => plan.depths(place, inventory),
        };
        let extras = Extras {
            the_rest: self.shows_matrix,
            stacks_from: plan.stacks_from(),
            weigh_without: plan.weighs.then(Vec::new),
            watched: review.changes.as_ref().map(Changes::watched_lines),
            skips_amd: !rules::names_amd(policy),
        };

        let mut build = ManuallyDrop::new(self.reading.read_any_vendor(
            discovery,
            &paths,
            &policy.exclude,
            &depths,
            extras,
        ));
        if build.skips_amd
            && let Some(baseline) = &mut baseline
        {
            baseline.forget_amd();
        }
        build.lenders = lenders;
        if build.files().is_empty() && !build.excluded.is_empty() && self.has_device_code(&paths) {
            problems.push(Problem::new("`exclude` leaves no device code to judge"));
        }
        let build_code = ManuallyDrop::new(BuildCode::new(&build));
        let sources = rules::CheckedSources::read(policy);
        let mut outcome = rules::judge(policy, &build_code, &sources, baseline.as_ref(), review);
        if !problems.is_empty() {
            // These are the causes; the rules would only add that there was nothing to judge.
            outcome.problems = problems;
        }
        let saves = self.takes_snapshot && outcome.verdict() != Verdict::Error;
        let snapshot = saves.then(|| rules::snapshot(policy, &build_code, &sources));
        if self.shows_matrix || !self.is_last {
            drop(ManuallyDrop::into_inner(build_code));
        }
        if self.shows_matrix {
            add_matrix(policy, &mut build, &mut outcome);
        }
        if !self.is_last {
            drop(ManuallyDrop::into_inner(build));
        }
        Ok((outcome, snapshot))
    }

    fn has_device_code(&self, paths: &[String]) -> bool {
        let nothing = Exclusions::default();
        let discovery = Discovery::of(paths.iter().map(String::as_str), &nothing);
        let build = self.reading.read(
            discovery,
            &nothing,
            &|_, it| Depth::Header.throughout(it),
            Extras::default(),
        );
        !build.files().is_empty()
    }
}

/// The matrix needs images that the verdict did not, so a fault in one of those is only a note.
fn add_matrix(policy: &Policy, build: &mut Build, outcome: &mut Outcome) {
    let faults = build.take_in_the_rest();
    let notes = faults.iter().map(|(place, fault)| {
        format!(
            "the matrix is incomplete for {}, in a part that the policy does not need: {fault}",
            place.short()
        )
    });
    outcome.notes.extend(prose::first(3, "such fault", notes));
    outcome.matrix = Some(rules::matrix(policy, &BuildCode::new(build)));
}

fn at(Failure(problems): Failure, origin: &Origin) -> Failure {
    Failure(problems.into_iter().map(|problem| problem.at(origin)).collect())
}
