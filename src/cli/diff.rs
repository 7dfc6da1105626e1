use super::output::TableFormat;
use super::reading::Reading;
use super::{Fallible, output};
use crate::baseline::Comparison;
use crate::baseline::diff::Diff;
use crate::diagnostic::Problem;
use crate::input::{Exclusion, Exclusions};
use crate::report::diff;

/// Compare two builds: coverage, driver, size, kernels and their figures
#[derive(clap::Args)]
#[command(after_help = "\
The exit status is 0 whatever changed. To fail on a change, use `cudagate check --baseline`.

Examples:
  cudagate diff old/ops-1.0.whl dist/ops-1.1.whl
  cudagate diff cudagate.lock build/libops.so --format markdown")]
pub(super) struct DiffArgs {
    /// A snapshot or an artifact
    old: String,

    /// A snapshot or an artifact
    new: String,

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
        let exclude = Exclusions::new(self.exclude);
        let mut old = self.reading.snapshot_of(&self.old, &exclude)?;
        let mut new = self.reading.snapshot_of(&self.new, &exclude)?;
        new.level_with(&old);
        old.level_with(&new);
        let comparison = Comparison::new(&old, &new, true);
        if comparison.is_empty() {
            let problem =
                Problem::new(format!("no file in {} matches one in {}", self.new, self.old));
            return Err(comparison
                .ties()
                .first()
                .map_or(problem.clone(), |tie| problem.with_hint(tie.sentence()))
                .into());
        }
        let changes = Diff::new(&comparison, &comparison.host_changes());
        Ok(output::print(self.format == TableFormat::Text, |out| match self.format {
            TableFormat::Text => diff::text::write(&changes, self.all, out),
            TableFormat::Markdown => diff::markdown::write(&changes, out),
            TableFormat::Json => diff::json::write(&changes, out),
        })?)
    }
}
