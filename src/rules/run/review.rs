//! How a run treats what has changed since its baseline.

use super::outcome::Outcome;
use crate::changes::Changes;
use crate::diagnostic::{Level, Origin};
use crate::policy::{Policy, Written};
use crate::rules::idle_requirement;
use crate::rules::resource_growth::{self, GROWTH};
use crate::rules::shared::keys::BASELINE;

/// How cures say it, before they are fitted to a run.
const REFRESH: &str = "refresh the baseline";
const WITH_SNAPSHOT: &str = " with `cudagate snapshot`";

pub(super) const WITH_LABEL: &str = "add the label `cudagate-accept` and run the job again";

#[derive(Default)]
pub(crate) struct Review {
    pub changes: Option<Changes>,
    pub regressions: Regressions,
    /// Whether the baseline is an earlier commit's, which nobody has approved, and so excuses no limit.
    pub is_unreviewed: bool,
    /// How a regression is accepted, where `cudagate snapshot` alone would not do it.
    pub way_to_accept: Option<String>,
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
        let compares = |written: &&Written| {
            written.is(&BASELINE) || written.key.info().outer_name() == GROWTH.name
        };
        let origins: Vec<&Origin> =
            policy.requirements().filter(compares).map(|it| &it.origin).collect();
        for mut finding in std::mem::take(&mut outcome.findings) {
            let is_regression = finding.origin.as_ref().is_some_and(|it| origins.contains(&it));
            finding.is_of_the_change |=
                is_regression && finding.rule.id != idle_requirement::RULE.id;
            if finding.cure().contains(REFRESH) {
                finding.cure = Some(self.fitted(finding.cure()));
            } else if is_regression && finding.rule.id == resource_growth::RULE.id {
                finding.cure =
                    Some(self.fitted(&format!("{}; if it is intended, {REFRESH}", finding.cure())));
            }
            // The label or a new lock accepts it once, and an override for ever.
            if let Some(waiver) = finding.waiver.as_mut().filter(|_| is_regression) {
                waiver.is_wide = true;
            }
            match self.regressions {
                Regressions::Accepted if is_regression => {
                    outcome.accepted.push(finding);
                    continue;
                }
                Regressions::Warned if is_regression => {
                    (finding.level, finding.stays_a_warning) = (Level::Warning, true)
                }
                _ => {}
            }
            outcome.findings.push(finding);
        }
        outcome.findings.sort_by_key(|finding| finding.level);
    }

    fn fitted(&self, cure: &str) -> String {
        let way = match &self.way_to_accept {
            _ if self.is_unreviewed => WITH_LABEL.into(),
            Some(way) => way.clone(),
            None => format!("{REFRESH}{WITH_SNAPSHOT}"),
        };
        cure.replace(WITH_SNAPSHOT, "").replace(REFRESH, &way)
    }
}
