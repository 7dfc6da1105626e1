//! What the rules share: what they see, the ledger, and the ways of grouping kernels into findings.

pub(super) mod ceiling;
pub(super) mod context;
pub(super) mod cures;
pub(super) mod finding;
pub(super) mod gaps;
pub(super) mod gpu_gaps;
pub(super) mod imports;
pub(super) mod keys;
pub(super) mod launch;
pub(super) mod ledger;
pub(super) mod lint;
pub(super) mod lists;
pub(super) mod opaque;
pub(super) mod overrides;
pub(super) mod rule;
pub(super) mod since;
pub(super) mod sites;
pub(super) mod sources;
pub(super) mod stack;
pub(super) mod stubs;
pub(super) mod templates;
pub(super) mod usage;

/// What nearly every rule's file needs.
pub(super) mod prelude {
    pub(in crate::rules) use super::context::{BuildContext, FileContext, HostContext};
    pub(in crate::rules) use super::finding::Finding;
    pub(in crate::rules) use super::ledger::{Judged, Ledger, Mark, RuleOutput};
    pub(in crate::rules) use super::rule::{Check, DefaultLevel, Example, Page, Reads, Rule};
    pub(in crate::rules) use crate::parse::Depth;
    pub(in crate::rules) use crate::policy::{Counted, Demand, Key, Selectors, Settings, Shape};
    pub(in crate::rules) use crate::prose;
    pub(in crate::rules) use crate::waiver::Waiver;
}
