//! How the commands read artifacts and snapshots.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;

use super::progress::Bar;
use super::{Failure, Fallible, output};
use crate::baseline::{Snapshot, is_snapshot};
use crate::bytes::Bytes;
use crate::device_code::BuildCode;
use crate::diagnostic::Problem;
use crate::files::open;
use crate::input::{
    Build, ChooseDepths, Discovery, Exclusions, Extras, Options, Place, SizeLimits,
};
use crate::parse::{Depth, MAX_IMAGE_BYTES};
use crate::paths::with_slashes;
use crate::policy::values::size;
use crate::prose;

const MAX_SNAPSHOT_BYTES: u64 = 128 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Limits on input")]
pub(super) struct Reading {
    /// The largest image, once expanded [default: 512MB]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_image_size: Option<u64>,

    /// The largest package member to unpack [default: 4GB for each GB of the artifact]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_member_size: Option<u64>,

    /// The most that one artifact may expand to [default: 32GB for each GB of it]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_total_size: Option<u64>,
}

impl Reading {
    pub fn read(
        &self,
        discovery: Discovery,
        exclude: &Exclusions,
        plan: &ChooseDepths,
        extras: Extras,
    ) -> Build {
        let limits = SizeLimits {
            image: self.max_image_size.unwrap_or(MAX_IMAGE_BYTES),
            member: self.max_member_size,
            total: self.max_total_size,
        };
        Build::read(discovery, &Options { exclude, limits, plan, extras, progress: &Bar::new() })
    }

    /// Like `read`, but where `extras` would skip AMD's code and the build has no other, that is read.
    pub fn read_any_vendor(
        &self,
        discovery: Discovery,
        patterns: &[String],
        exclude: &Exclusions,
        plan: &ChooseDepths,
        extras: Extras,
    ) -> Build {
        let build = self.read(discovery, exclude, plan, extras.clone());
        if !build.has_only_skipped_code() {
            return build;
        }
        let discovery = Discovery::of(patterns.iter().map(String::as_str), exclude);
        self.read(discovery, exclude, plan, Extras { skips_amd: false, ..extras })
    }

    /// Reads every image. What was unreadable is left in the build for the caller to report.
    pub fn to_depth(
        &self,
        paths: &[String],
        exclude: &Exclusions,
        depth: Depth,
        extras: Extras,
    ) -> Fallible<Build> {
        let plan = |_: &_, inventory: &_| depth.throughout(inventory);
        Ok(self.read(discover(paths, exclude)?, exclude, &plan, extras))
    }

    /// What `with` names. Nothing of it is judged, so only a file that may supply nothing is a fault.
    pub fn lenders(&self, paths: &[String]) -> Fallible<Option<Box<Build>>> {
        if paths.is_empty() {
            return Ok(None);
        }
        let mut build = self.to_depth(
            paths,
            &Exclusions::default(),
            Depth::Header,
            Extras { skips_amd: true, ..Extras::default() },
        )?;
        let hosts: HashSet<Place> = build.hosts().map(|(binary, _)| binary.place.clone()).collect();
        build.unreadable.retain(|(place, _)| {
            !hosts.contains(place) && !place.ends_in(&["cubin", "fatbin", "ptx"])
        });
        fail_on_unreadable(&build).map(|()| Some(Box::new(build)))
    }

    pub fn everything(&self, paths: &[String], exclude: &Exclusions) -> Fallible<Build> {
        self.to_depth(paths, exclude, Depth::Counts, Extras::default())
    }

    /// Like `everything`, for commands whose result would be wrong if any part were missing.
    pub fn complete(&self, paths: &[String], exclude: &Exclusions) -> Fallible<Build> {
        whole(self.everything(paths, exclude)?, paths)
    }

    /// `path` is a snapshot, or an artifact to take one of.
    pub fn snapshot_of(&self, path: &str, exclude: &Exclusions) -> Fallible<Snapshot> {
        let Some(file) = open_snapshot(path) else {
            if let Err(Failure(problems)) = discover(&[path.to_owned()], &Exclusions::default()) {
                let hint = match path {
                    "auto" => "`baseline: auto` is an input of the Action, and not of the policy or the command".into(),
                    _ => format!("if it is a lock, write it with `cudagate snapshot -o {path}` and commit it"),
                };
                return Err(Failure(problems.into_iter().map(|it| it.with_hint(&hint)).collect()));
            }
            let build =
                self.complete(&[path.to_owned()], exclude).map_err(|Failure(problems)| {
                    let not_one = |problem: Problem| {
                        problem.with_hint(format!(
                            "{path} is not a snapshot, so it was read as an artifact"
                        ))
                    };
                    Failure(problems.into_iter().map(not_one).collect())
                })?;
            return take_snapshot(&build);
        };
        let parsed = match crate::files::read_capped(file, MAX_SNAPSHOT_BYTES, "snapshot") {
            Ok(bytes) => Snapshot::parse(&bytes),
            Err(error) => Err(error.to_string()),
        };
        let mut snapshot = parsed
            .map_err(|cause| Problem::new(format!("cannot read the snapshot {path}: {cause}")))?;
        snapshot.exclude(exclude);
        Ok(snapshot)
    }
}

fn open_snapshot(path: &str) -> Option<File> {
    let file = open(Path::new(path)).or_else(|_| open(Path::new(&with_slashes(path)))).ok()?;
    let head = Bytes::whole(&file).and_then(|bytes| bytes.up_to(0, 256)).ok()?;
    is_snapshot(&head).then_some(file)
}

pub(super) fn holds_snapshot(path: &str) -> bool {
    open_snapshot(path).is_some()
}

/// Refuses a path that matches nothing.
pub(super) fn discover(paths: &[String], exclude: &Exclusions) -> Fallible<Discovery> {
    let discovery = Discovery::of(paths.iter().map(String::as_str), exclude);
    fail_on(discovery.failures.iter().map(|(_, message)| Problem::new(message)))?;
    Ok(discovery)
}

/// Refuses a build that was not read in full, or has no device code.
pub(super) fn whole(build: Build, paths: &[String]) -> Fallible<Build> {
    fail_on_unreadable(&build)?;
    for (place, why) in &build.unopened {
        output::remark(&format!("warning: {place} is {}, so it is left out", why.description()));
    }
    if build.holds_code() { Ok(build) } else { Err(no_device_code(paths).into()) }
}

pub(super) fn no_device_code(paths: &[String]) -> Problem {
    Problem::new(format!("no CUDA device code was found in {}", prose::list(paths)))
}

pub(super) fn take_snapshot(build: &Build) -> Fallible<Snapshot> {
    let snapshot = Snapshot::of(&BuildCode::new(build));
    fail_on_names(build).map(|()| snapshot)
}

pub(super) fn fail_on_names(build: &Build) -> Fallible {
    fail_on(build.demangling.refusal().into_iter().map(Problem::new))
}

pub(super) fn fail_on_unreadable(build: &Build) -> Fallible {
    fail_on(
        build
            .unreadable
            .iter()
            .map(|(place, reason)| Problem::new(format!("cannot read {place}: {reason}"))),
    )
}

fn fail_on(problems: impl Iterator<Item = Problem>) -> Fallible {
    let problems: Vec<Problem> = problems.collect();
    if problems.is_empty() { Ok(()) } else { Err(Failure(problems)) }
}
