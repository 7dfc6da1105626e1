//! Which launches in the sources were checked, and why the others were not.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use cudagate_source::{Instance, SkipReason, Unchecked};

use crate::diagnostic::Location;
use crate::prose;
use crate::rules::shared::context::BuildContext;
use crate::rules::shared::keys::SOURCES;
use crate::rules::shared::launch::{LaunchCase, rivals};
use crate::rules::shared::sites::{Certainty, Site};
use crate::rules::shared::sources::location;

pub(crate) struct LaunchCoverage {
    pub total: usize,
    /// Those that were checked for only some of their callers are among them.
    pub unchecked: Vec<UncheckedLaunch>,
}

pub(crate) struct UncheckedLaunch {
    pub location: Location,
    pub kernel: String,
    pub unchecked: Unchecked,
}

/// What comes of one instance of a launch on one GPU. The last of these that any GPU gives stands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LaunchResult {
    NotMeasured,
    Fits,
    /// As far as it is understood.
    FitsSoFar,
    MayFail,
    Fails,
}

impl LaunchResult {
    /// `cases` are the kernels that it may start.
    fn of(cases: &[LaunchCase], site: &Site) -> Self {
        match cases.iter().filter(|case| case.obstacle().is_some()).count() {
            0 if cases.iter().any(|case| case.doubt().is_some()) => Self::FitsSoFar,
            0 if cases.iter().all(LaunchCase::can_be_judged) => Self::Fits,
            0 => Self::NotMeasured,
            failing if failing == cases.len() && site.certainty == Certainty::Whole => Self::Fails,
            _ => Self::MayFail,
        }
    }
}

impl LaunchCoverage {
    pub(super) fn of(context: &BuildContext) -> Option<Self> {
        if context.policy.top.get(&SOURCES).is_none() || context.files.is_empty() {
            return None;
        }
        let mut results: HashMap<*const Instance, LaunchResult> = HashMap::new();
        let mut ambiguous = HashSet::new();
        for file in context.files {
            for sites in [&file.sites, &file.other_sites.worst_cases] {
                for site in sites {
                    results.entry(site.instance).or_insert(LaunchResult::NotMeasured);
                }
                for cases in rivals(file, sites) {
                    if let Some(site) = cases[0].site {
                        results.entry(site.instance).and_modify(|result| {
                            *result = LaunchResult::of(&cases, site).max(*result)
                        });
                    }
                }
            }
            ambiguous.extend(file.other_sites.ambiguous.iter().copied());
        }
        let mut coverage = Self { total: 0, unchecked: Vec::new() };
        for (index, (file, launch)) in context.sources.launches().enumerate() {
            let doubts = launch.instances.iter().map(|instance| {
                instance.why_unchecked().or(match results.get(&std::ptr::from_ref(instance)) {
                    Some(LaunchResult::Fits | LaunchResult::Fails) => None,
                    Some(LaunchResult::FitsSoFar) => {
                        instance.shared_doubt.as_ref().or(Some(&SkipReason::UnknownOptIn))
                    }
                    Some(LaunchResult::MayFail) => {
                        instance.why_uncertain().or(Some(&SkipReason::SomeKernelsFail))
                    }
                    Some(LaunchResult::NotMeasured) => Some(&SkipReason::NotMeasured),
                    None if ambiguous.contains(&index) => Some(&SkipReason::SeveralKernels),
                    None => Some(&SkipReason::NoKernel),
                })
            });
            coverage.total += 1;
            if let Some(unchecked) = Unchecked::of(doubts) {
                let location = location(file, launch.position);
                coverage.unchecked.push(UncheckedLaunch {
                    location,
                    kernel: launch.kernel.clone(),
                    unchecked,
                });
            }
        }
        Some(coverage)
    }

    /// How many were checked, in whole or in part.
    pub fn checked(&self) -> usize {
        self.total - self.unchecked.iter().filter(|launch| !launch.unchecked.in_part).count()
    }

    pub(super) fn note(&self) -> Option<String> {
        if self.total > 0 && self.unchecked.is_empty() {
            return None;
        }
        let mut note = format!(
            "launches checked: {} of {}",
            prose::number(self.checked()),
            prose::number(self.total)
        );
        let in_part = self.unchecked.iter().filter(|launch| launch.unchecked.in_part).count();
        if in_part > 0 {
            note += &format!(", {} of them only in part", prose::number(in_part));
        }
        let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
        for launch in &self.unchecked {
            *counts.entry(launch.unchecked.why.id()).or_default() += 1;
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|&(_, count)| Reverse(count));
        if !counts.is_empty() {
            let reasons =
                counts.iter().map(|(reason, count)| format!("{} {reason}", prose::number(*count)));
            note += &format!(
                "; `--format json` lists what is left out ({})",
                prose::join(reasons, ", ")
            );
        }
        Some(note)
    }
}
