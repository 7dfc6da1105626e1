use super::Fallible;
use super::output::TableFormat;
use super::policy_file::{self, PolicyFile, today};
use super::reading::{Reading, take_snapshot};
use crate::baseline::Comparison;
use crate::baseline::diff::Diff;
use crate::diagnostic::Problem;
use crate::input::{Exclusion, Exclusions};
use crate::policy::Policy;
use crate::report::diff;
use crate::{prose, rules};

/// Compare two builds: coverage, driver, size, kernels and their figures
#[derive(clap::Args)]
#[command(after_help = "\
The exit status is 0 whatever changed. To fail on a change, use `cudagate check --baseline`.

Examples:
  cudagate diff                                    The policy's `baseline` and `artifacts`
  cudagate diff old/ops-1.0.whl dist/ops-1.1.whl
  cudagate diff cudagate.lock build/libops.so --format markdown")]
pub(super) struct DiffArgs {
    /// A snapshot or an artifact [default: the policy's `baseline`]
    old: Option<String>,

    /// A snapshot or an artifact [default: the policy's `artifacts`, less its `exclude`]
    new: Option<String>,

    #[command(flatten)]
    policy: PolicyFile,

    #[arg(long, default_value = "text", ignore_case = true)]
    format: TableFormat,

    /// Show every change in text
    #[arg(long)]
    all: bool,

    /// Leave out the files and members that match; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = Exclusions::parse)]
    exclude: Vec<Exclusion>,

    #[command(flatten)]
    reading: Reading,
}

impl DiffArgs {
    pub fn run(self) -> Fallible {
        let mut policy = match self.new {
            Some(_) => Policy::default(),
            None => self.policy.load(&[], &[], today())?,
        };
        policy.exclude.extend(self.exclude);
        let Some(old_path) = self.old.as_ref().or(rules::baseline(&policy).map(|it| it.value))
        else {
            let problem = Problem::new("there is nothing to compare with");
            return Err(problem
                .with_hint("pass two paths, or set `baseline` in the policy")
                .into());
        };
        let mut old = self.reading.snapshot_of(old_path, &policy.exclude)?;
        let (mut new, new_paths) = match self.new {
            Some(path) => (self.reading.snapshot_of(&path, &policy.exclude)?, vec![path]),
            None => {
                let paths = policy_file::artifacts(&policy, "compare")?;
                (take_snapshot(&self.reading.complete(&paths, &policy.exclude)?)?, paths)
            }
        };
        new.level_with(&old);
        old.level_with(&new);
        let comparison = Comparison::new(&old, &new, true);
        if comparison.is_empty() {
            let problem = Problem::new(format!(
                "no file in {} matches one in {old_path}",
                prose::list(&new_paths)
            ));
            return Err(comparison
                .ties()
                .first()
                .map_or(problem.clone(), |tie| problem.with_hint(tie.sentence()))
                .into());
        }
        let changes = Diff::new(&comparison, &comparison.host_changes());
        let extent = match self.format {
            TableFormat::Markdown => diff::ON_A_PAGE,
            _ if self.all => diff::WHOLE,
            _ => diff::ON_A_SCREEN,
        };
        Ok(self
            .format
            .print(|| diff::document(&changes, extent), |out| diff::json::write(&changes, out))?)
    }
}
