//! How a run treats what has changed since its baseline.

use super::outcome::Outcome;
use crate::changes::Changes;
use crate::diagnostic::Level;
use crate::policy::Policy;
use crate::rules::Finding;
use crate::rules::shared::keys::{BASELINE, GROWTH};
#[derive(Default)]
pub(crate) struct Review {
    pub changes: Option<Changes>,
    pub regressions: Regressions,
    /// Whether the baseline is an earlier commit's, which nobody has approved, and so excuses no limit.
    pub is_unreviewed: bool,
    /// How a regression is accepted, where `cudagate snapshot` alone would not do it.
    pub own_way_to_accept: Option<String>,
}

/// What becomes of the findings that only compare with the baseline.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Regressions {
    #[default]
    Judged,
    /// They are warnings, which `--deny-warnings` leaves so.
    Warned,
    Accepted,
}

impl Review {
    pub(super) fn apply(&self, outcome: &mut Outcome, policy: &Policy) {
        let mut comparing = Vec::new();
        for setting in policy.requirements() {
            if setting.is(&BASELINE) || setting.key.info().outer_name() == GROWTH.name {
                comparing.push(&setting.origin);
            }
        }
        for mut finding in std::mem::take(&mut outcome.findings) {
            if !finding.origin.as_ref().is_some_and(|it| comparing.contains(&it)) {
                outcome.findings.push(finding);
                continue;
            }
            // One with no file is about the policy.
            finding.is_of_the_change |= finding.place.is_some();
            // The label or a new lock accepts it once, and an override for ever.
            if let Some(waiver) = &mut finding.waiver {
                waiver.is_wide = true;
            }
            match self.regressions {
                Regressions::Judged => outcome.findings.push(finding),
                Regressions::Warned => {
                    outcome.findings.push(Finding {
                        level: Level::Warning,
                        stays_a_warning: true,
                        ..finding
                    });
                }
                Regressions::Accepted => outcome.accepted.push(finding),
            }
        }
        outcome.findings.sort_by_key(|finding| finding.level);
    }

    /// What accepts a change since the baseline in this run, to follow "if it is intended,".
    pub(in crate::rules) fn way_to_accept(&self) -> String {
        let way = match &self.own_way_to_accept {
            _ if self.is_unreviewed => "add the label `cudagate-accept` and run the job again",
            Some(way) => way,
            None => "refresh the baseline with `cudagate snapshot`",
        };
        way.into()
    }
}
