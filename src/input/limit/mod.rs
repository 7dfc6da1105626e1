//! What reading one artifact may cost.

mod budget;
mod spool;

#[cfg(any(test, fuzzing))]
pub(crate) use budget::Unwatched;
pub(super) use budget::{Budget, MAX_MEMBERS, deeper, member_name};
pub(crate) use budget::{Progress, SizeLimits};
pub(super) use spool::Spool;
