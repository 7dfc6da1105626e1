//! Reads what a policy names, as deeply as it needs, and holds that to the policy.

use std::mem::ManuallyDrop;

use super::reading::Reading;
use super::{Failure, Fallible};
use crate::baseline::Snapshot;
use crate::changes::Changes;
use crate::device_code::BuildCode;
use crate::diagnostic::Problem;
use crate::fault::Fault;
use crate::input::{Build, Discovery, Exclusions, Extras, Place};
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
        let at_setting = |problem: Problem| problem.at(&baseline.written.origin);
        let snapshot = self.reading.snapshot_of(baseline.value, &policy.exclude);
        snapshot
            .map(Some)
            .map_err(|Failure(problems)| Failure(problems.into_iter().map(at_setting).collect()))
    }

    pub fn judge(&self, policy: &Policy, review: &Review) -> Fallible<(Outcome, Option<Snapshot>)> {
        let mut baseline = self.baseline(policy)?;
        let with = rules::lenders(policy);
        let lenders = self.reading.lenders(&Vec::from_iter(with.iter().map(|it| it.value.clone())));
        let lenders = lenders.map_err(|Failure(problems)| {
            Failure(problems.into_iter().map(|problem| problem.at(&with[0].origin)).collect())
        })?;
        let patterns = || policy.artifacts.iter().map(|pattern| pattern.value.as_str());
        let discovery = Discovery::of(patterns(), &policy.exclude);
        let unmatched = discovery.failures.iter().map(|(index, message)| {
            let origin = Some(policy.artifacts[*index].origin.clone())
                .filter(|origin| origin.location().is_some());
            Problem { origin, ..Problem::new(message) }
        });
        let mut problems: Vec<Problem> = unmatched.collect();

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
        let paths = Vec::from_iter(patterns().map(String::from));
        let mut build = ManuallyDrop::new(self.reading.read_any_vendor(
            discovery,
            &paths,
            &policy.exclude,
            &depths,
            extras,
        ));
        baseline.iter_mut().filter(|_| build.skips_amd).for_each(Snapshot::forget_amd);
        build.lenders = lenders;
        if build.files().is_empty()
            && !build.excluded.is_empty()
            && self.has_device_code(patterns())
        {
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

    fn has_device_code<'a>(&self, patterns: impl Iterator<Item = &'a str>) -> bool {
        let nothing = Exclusions::default();
        let headers = |_: &_, inventory: &_| Depth::Header.throughout(inventory);
        !self
            .reading
            .read(Discovery::of(patterns, &nothing), &nothing, &headers, Extras::default())
            .files()
            .is_empty()
    }
}

/// The matrix needs images that the verdict did not, so a fault in one of those is only a note.
fn add_matrix(policy: &Policy, build: &mut Build, outcome: &mut Outcome) {
    let faults = build.take_in_the_rest();
    let note = |(place, fault): &(Place, Fault)| {
        format!(
            "the matrix is incomplete for {}, in a part that the policy does not need: {fault}",
            place.short()
        )
    };
    outcome.notes.extend(prose::first(3, "such fault", faults.iter().map(note)));
    outcome.matrix = Some(rules::matrix(policy, &BuildCode::new(build)));
}
