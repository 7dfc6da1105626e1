//! Finds and loads the policy, for the commands that read one.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use super::{Failure, Fallible};
use crate::diagnostic::{Origin, Problem};
use crate::policy::{Flag, Ignored, Policy, USUAL_PATHS};
use crate::rules::VOCABULARY;

#[derive(clap::Args)]
pub(super) struct PolicyFile {
    /// The policy [default: cudagate.yml, cudagate.yaml or .github/cudagate.yml]
    #[arg(short, long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
}

pub(super) fn today() -> Date {
    Offset::UTC.to_datetime(Timestamp::now()).date()
}

impl PolicyFile {
    /// The one that was asked for, or all the usual ones that are there. The first is read.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let usual = USUAL_PATHS.into_iter().map(Path::new);
        let usual = usual.filter(|path| self.policy.is_none() && path.symlink_metadata().is_ok());
        self.policy.as_deref().into_iter().chain(usual)
    }

    /// `artifacts`, if there are any, replace the policy's.
    pub fn load(&self, artifacts: &[String], flags: &[Flag], today: Date) -> Fallible<Policy> {
        let mut paths = self.paths();
        let path = paths.next();
        let mut policy = Policy::load(path, flags, today, &VOCABULARY).map_err(Failure)?;
        if let (Some(path), Some(start)) = (path, &policy.start) {
            for other in paths.filter(|other| other.canonicalize().ok() != path.canonicalize().ok())
            {
                let message = format!(
                    "{} is not read, since {} comes first",
                    other.display(),
                    path.display()
                );
                let cure = "merge the two, or choose one with -p";
                policy.ignored.push(Ignored::new(message, cure, Origin::Policy(start.clone())));
            }
        }
        if !artifacts.is_empty() {
            policy.replace_artifacts(artifacts);
        }
        Ok(policy)
    }
}

/// The policy's `artifacts`, for a command that is to `verb` them.
pub(super) fn artifacts(policy: &Policy, verb: &str) -> Fallible<Vec<String>> {
    if policy.artifacts.is_empty() {
        let problem = Problem::new(format!("there is nothing to {verb}"));
        return Err(problem.with_hint("pass a path, or set `artifacts` in the policy").into());
    }
    Ok(policy.artifacts.iter().map(|pattern| pattern.value.clone()).collect())
}
