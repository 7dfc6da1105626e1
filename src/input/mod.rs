//! Globs, folders, archives and images to one list of binaries. Each folder here uses only those
//! before it: `name`, `limit`, `format`, `tree`, `image`, `owners`, `read`, `build`.

mod build;
mod format;
mod image;
mod limit;
mod name;
mod owners;
mod read;
mod tree;

pub(crate) use build::{Binary, Build, Opened, Package, World, WorldFiles, WorldKind};
#[cfg(any(test, fuzzing))]
pub(crate) use limit::Unwatched;
pub(crate) use limit::{Progress, SizeLimits};
pub(crate) use name::{
    Exclusion, Exclusions, NESTING, PathGlob, PathGlobs, Place, file_name, lasting_glob,
    releases_in, shortest_names, without_releases, without_versions,
};
pub(crate) use owners::Owner;
pub(crate) use read::{ChooseDepths, Discovery, Extras, Match, Options, is_artifact};
pub(crate) use tree::NodeId;
