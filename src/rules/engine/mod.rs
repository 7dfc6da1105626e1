//! What the rules share: the run itself, and the ways of grouping kernels into findings.

pub(super) mod ceiling;
pub(super) mod code;
pub(super) mod context;
pub(super) mod cures;
pub(super) mod gaps;
pub(super) mod gpu_gaps;
pub(super) mod judge;
pub(super) mod launch;
pub(super) mod lint;
mod notes;
pub(super) mod placement;
pub(super) mod plan;
pub(super) mod sites;
pub(super) mod templates;
