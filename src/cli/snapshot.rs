use std::path::{Path, PathBuf};

use super::output::Writes;
use super::policy_file::{self, PolicyFile, today};
use super::reading::{Reading, fail_on_names, holds_snapshot};
use super::{Failure, Fallible, output};
use crate::device_code::BuildCode;
use crate::input::{Exclusion, Exclusions};
use crate::policy::Policy;
use crate::prose::count;
use crate::rules::{self, CheckedSources};

const USUAL_LOCK: &str = "cudagate.lock";

/// Save each kernel's images and figures, to commit as a baseline
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  cudagate snapshot                                The policy's `artifacts`, into its `baseline`
  cudagate snapshot dist/*.whl -o cudagate.lock
  cudagate check dist/*.whl --baseline cudagate.lock")]
pub(super) struct SnapshotArgs {
    /// Files, folders or globs [default: the policy's `artifacts`, less its `exclude`]
    paths: Vec<String>,

    /// Where to write the snapshot [default: the policy's `baseline`, else cudagate.lock]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    policy: PolicyFile,

    /// Leave out files and members that match; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = Exclusions::parse)]
    exclude: Vec<Exclusion>,

    #[command(flatten)]
    reading: Reading,
}

impl SnapshotArgs {
    pub fn run(self) -> Fallible {
        let mut policy = self.policy()?;
        policy.drop_key("lint");
        let paths = policy_file::artifacts(&policy, "take a snapshot of")?;
        let sources = CheckedSources::read(&policy);
        if !self.paths.is_empty() {
            policy.exclude = Exclusions::default();
        }
        policy.exclude.extend(self.exclude);
        let lock = match rules::baseline(&policy) {
            Some(baseline) if is_lock(baseline.value) => baseline.value,
            _ => USUAL_LOCK,
        };
        let path = self.output.as_deref().unwrap_or(Path::new(lock));
        let inputs = Vec::from_iter(paths.iter().map(Path::new).chain(self.policy.paths()));
        output::check_destination(path, Writes::Snapshot, &inputs)?;

        let build = self.reading.complete(&paths, &policy.exclude)?;
        let mut causes = Vec::from_iter(sources.problems.iter().map(|it| it.message.clone()));
        for (place, fault) in &sources.all.unreadable {
            causes.push(format!("cannot read {place}: {fault}"));
        }
        for cause in causes {
            output::remark(&format!("warning: some launches are not recorded: {cause}"));
        }
        let snapshot = rules::snapshot(&policy, &BuildCode::new(&build), &sources);
        fail_on_names(&build)?;
        output::save(path, false, |out| write!(out, "{snapshot}"))?;
        let kernels = count(snapshot.files.iter().map(|file| file.kernel_count()).sum(), "kernel");
        let files = count(snapshot.files.len(), "file");
        output::remark(&format!("wrote {}: {kernels} in {files}", path.display()));
        Ok(())
    }

    /// One that was not asked for and only supplies `sources` cannot stop the command.
    fn policy(&self) -> Fallible<Policy> {
        let is_needed =
            self.paths.is_empty() || self.output.is_none() || self.policy.policy.is_some();
        match self.policy.load(&self.paths, &[], today()) {
            Err(Failure(problems)) if !is_needed => {
                for problem in problems.iter().take(1) {
                    output::remark(&format!(
                        "warning: the policy is not used: {}",
                        problem.message
                    ));
                }
                let mut policy = Policy::default();
                policy.replace_artifacts(&self.paths);
                Ok(policy)
            }
            loaded => loaded,
        }
    }
}

/// A baseline may also be an earlier release, which must not be written over.
fn is_lock(path: &str) -> bool {
    holds_snapshot(path) || !Path::new(path).exists() && !path.contains(['*', '?', '[', '{'])
}
