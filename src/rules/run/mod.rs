//! One run of a policy: what to read, the rules in turn, and what they come to.

pub(super) mod judge;
pub(super) mod launch_coverage;
mod notes;
pub(super) mod outcome;
mod placement;
pub(super) mod plan;
pub(super) mod review;
mod waivers;
