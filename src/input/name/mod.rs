//! Where a file lies, as text: for reports, for globs, and from one release to the next.

mod distinct;
mod glob;
mod place;
mod versions;

pub(crate) use distinct::shortest_names;
pub(crate) use glob::{Exclusion, Exclusions, PathGlob, PathGlobs};
pub(crate) use place::{NESTING, Place, file_name};
pub(crate) use versions::{lasting_glob, releases_in, without_releases, without_versions};
