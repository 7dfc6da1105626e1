use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use jiff::civil::Date;

use super::judging::Judging;
use super::output::Writes;
use super::policy_file::{self, PolicyFile, today};
use super::reading::{Reading, holds_snapshot};
use super::{Failure, output};
use crate::baseline::Snapshot;
use crate::changes::Changes;
use crate::diagnostic::Problem;
use crate::files::{decode, open, read_capped};
use crate::input::{Exclusion, Exclusions};
use crate::policy::{Flag, Policy, values};
use crate::prose;
use crate::report::text::write_problems;
use crate::report::{ReportFormat, Repository};
use crate::rules::{self, Outcome, Regressions, Review, Verdict};

const MAX_DIFF_BYTES: u64 = 256 << 20;

/// Hold artifacts to a policy
#[derive(clap::Args)]
#[command(after_help = "\
Each requirement flag replaces its key in the policy; overrides still apply.

Examples:
  cudagate check
  cudagate check dist/*.whl --archs \"7.5 8.0 9.0+PTX\"
  cudagate check build/libops.so --gpus T4,A100,H100 --driver 535 --max-local 0
  cudagate check --baseline cudagate.lock --report sarif=cudagate.sarif")]
pub(super) struct CheckArgs {
    /// Files, folders or globs, in place of the policy's `artifacts`
    paths: Vec<String>,

    #[command(flatten)]
    policy: PolicyFile,

    /// Leave out files and members that match, besides the policy's `exclude`; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = Exclusions::parse)]
    exclude: Vec<Exclusion>,

    /// The format for standard output
    #[arg(long, default_value = "text", ignore_case = true)]
    format: ReportFormat,

    /// Also write a report to a file; may be repeated
    #[arg(long, value_name = "FORMAT=FILE", value_parser = report)]
    report: Vec<(ReportFormat, PathBuf)>,

    /// Treat warnings as errors
    #[arg(long)]
    deny_warnings: bool,

    /// The date that `until` is compared with [default: today in UTC]
    #[arg(long, value_name = "DATE", value_parser = values::date)]
    today: Option<Date>,

    #[command(flatten)]
    requirements: RequirementFlags,

    #[command(flatten)]
    review: ReviewFlags,

    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Pull requests")]
struct ReviewFlags {
    /// A unified diff: findings land on its lines, and lint keeps to the functions that it touches
    #[arg(long, value_name = "FILE")]
    changes: Option<PathBuf>,

    /// Accept the findings that only compare with the baseline; they stay in the report
    #[arg(long)]
    accept_changes: bool,

    /// Let the findings that only compare with the baseline warn, and never fail
    #[arg(long)]
    warn_changes: bool,

    /// The baseline is an earlier commit's that nobody approved, so it excuses no limit
    #[arg(long)]
    unreviewed_baseline: bool,

    /// Compare with nothing, and skip `growth`
    #[arg(long, conflicts_with = "baseline")]
    no_baseline: bool,

    /// Also save the build's snapshot, unless the run could not judge
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Requirements")]
struct RequirementFlags {
    /// The images that each kernel's module must hold, such as "7.5 8.0 9.0a 12.0+PTX"
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    archs: Vec<String>,

    /// The GPUs that each kernel must have an image for, such as T4,A100,sm_120
    #[arg(long, value_name = "LIST")]
    gpus: Vec<String>,

    /// Require PTX that future GPUs can compile
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    require_ptx: Option<String>,

    /// The oldest driver to support, such as 535 or 12.2
    #[arg(long, value_name = "VERSION")]
    driver: Option<String>,

    /// The oldest CUDA runtime to support, such as 12.1
    #[arg(long, value_name = "VERSION")]
    cuda: Option<String>,

    /// The most registers per thread
    #[arg(long, value_name = "N")]
    max_registers: Option<String>,

    /// The most local memory (stack) per thread
    #[arg(long, value_name = "SIZE")]
    max_local: Option<String>,

    /// A snapshot or an earlier artifact to compare with
    #[arg(long, value_name = "PATH")]
    baseline: Option<String>,

    /// A wheel, folder or image that supplies libraries, and is not judged; may be repeated
    #[arg(long, value_name = "PATH")]
    with: Vec<String>,
}

impl RequirementFlags {
    fn flags(&self) -> Vec<Flag> {
        let mut flags = Vec::new();
        for (name, key, values) in [
            ("archs", "archs", &self.archs[..]),
            ("gpus", "gpus", &self.gpus),
            ("require-ptx", "require-ptx", self.require_ptx.as_slice()),
            ("driver", "driver", self.driver.as_slice()),
            ("cuda", "cuda", self.cuda.as_slice()),
            ("max-registers", "limits.registers", self.max_registers.as_slice()),
            ("max-local", "limits.local", self.max_local.as_slice()),
            ("baseline", "baseline", self.baseline.as_slice()),
        ] {
            if !values.is_empty() {
                flags.push(Flag { name, key, values: vec![values.join(",")] });
            }
        }
        // A path can hold a comma.
        if !self.with.is_empty() {
            flags.push(Flag { name: "with", key: "with", values: self.with.clone() });
        }
        flags
    }
}
fn report(text: &str) -> Result<(ReportFormat, PathBuf), String> {
    let (format, path) = text
        .split_once('=')
        .filter(|(_, path)| !path.is_empty())
        .ok_or("write it like sarif=out.sarif")?;
    Ok((ReportFormat::from_str(format, true)?, path.into()))
}

impl CheckArgs {
    pub fn run(self) -> super::Fallible<Verdict> {
        let policy = self.policy.load(
            &self.paths,
            &self.requirements.flags(),
            self.today.unwrap_or_else(today),
        );
        let taken = self.inputs(policy.as_ref().ok());
        let repository = Repository::around_working_directory();
        let (mut outcome, snapshot) = policy
            .and_then(|policy| self.check(policy, &repository))
            .unwrap_or_else(|Failure(problems)| (Outcome { problems, ..Outcome::default() }, None));
        if self.deny_warnings {
            outcome.deny_warnings();
        }
        // A report that cannot be written changes the verdict, which the others must then show.
        let mut reports = Vec::new();
        let mut taken: Vec<&Path> = taken.iter().map(PathBuf::as_path).collect();
        if let Some((path, snapshot)) = self.review.snapshot.as_ref().zip(snapshot) {
            let saved = output::check_destination(path, Writes::Snapshot, &taken)
                .and_then(|()| output::save(path, false, |out| write!(out, "{snapshot}")));
            outcome.problems.extend(saved.err());
            taken.push(path);
        }
        for (format, path) in &self.report {
            match output::check_destination(path, Writes::Text, &taken) {
                Ok(()) => reports.push((format, path)),
                Err(problem) => outcome.problems.push(problem),
            }
            taken.push(path);
        }
        for (&format, path) in reports {
            let saved = output::save(path, format == ReportFormat::Text, |out| {
                if format == ReportFormat::Text {
                    write_problems(&outcome.problems, out)?;
                }
                format.write(&outcome, &repository, out)
            });
            outcome.problems.extend(saved.err());
        }
        let _ = write_problems(&outcome.problems, &mut anstream::stderr());
        output::print(self.format == ReportFormat::Text, |out| {
            self.format.write(&outcome, &repository, out)
        })?;
        Ok(outcome.verdict())
    }

    /// The files that no report may replace.
    fn inputs(&self, policy: Option<&Policy>) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> = self.policy.paths().map(PathBuf::from).collect();
        paths.extend(self.paths.iter().map(PathBuf::from));
        paths.extend(self.review.changes.clone());
        if let Some(policy) = policy {
            for pattern in policy.artifacts.iter().chain(rules::lenders(policy)) {
                paths.push(PathBuf::from(&pattern.value));
            }
            if let Some(baseline) = rules::baseline(policy) {
                paths.push(PathBuf::from(baseline.value));
            }
        }
        paths
    }

    /// Also gives the build's snapshot, if one was asked for and can be had.
    fn check(
        &self,
        mut policy: Policy,
        repository: &Repository,
    ) -> super::Fallible<(Outcome, Option<Snapshot>)> {
        policy.exclude.extend(self.exclude.clone());
        let mut skipped = BTreeSet::new();
        if self.review.no_baseline {
            skipped = policy.drop_key("baseline");
            let would_compare = !skipped.is_empty() || policy.requirements().next().is_none();
            policy.awaits_baseline = would_compare && self.review.snapshot.is_some();
        }
        let contradictions = policy.contradictions();
        if !contradictions.is_empty() {
            return Err(Failure(contradictions));
        }
        if rules::judges_artifacts(&policy) || self.review.snapshot.is_some() {
            policy_file::artifacts(&policy, "check")?;
        }
        let review = Review {
            changes: self
                .review
                .changes
                .as_deref()
                .map(|path| changes(path, repository))
                .transpose()?,
            regressions: match self.review {
                ReviewFlags { accept_changes: true, .. } => Regressions::Accepted,
                ReviewFlags { warn_changes: true, .. } => Regressions::Warned,
                _ => Regressions::Judged,
            },
            is_unreviewed: self.review.unreviewed_baseline,
            own_way_to_accept: self.way_to_accept(&policy),
        };
        let mut formats = self.report.iter().map(|(format, _)| format).chain([&self.format]);
        let judging = Judging {
            reading: &self.reading,
            shows_matrix: formats.any(|&format| format == ReportFormat::Markdown),
            takes_snapshot: self.review.snapshot.is_some(),
            is_last: true,
        };
        let (mut outcome, snapshot) = judging.judge(&policy, &review)?;
        if !skipped.is_empty() {
            let keys = prose::list(skipped.iter().map(|key| format!("`{key}`")));
            outcome.notes.push(format!("there is no baseline, so {keys} was not judged"));
        }
        Ok((outcome, snapshot))
    }

    /// `snapshot` must be told what this run was told and the policy does not say.
    fn way_to_accept(&self, policy: &Policy) -> Option<String> {
        let baseline = rules::baseline(policy)?.value;
        if !holds_snapshot(baseline) {
            return Some("check again with `--accept-changes`".into());
        }
        let mut words = Vec::from_iter(self.paths.iter().map(|path| quoted(path)));
        if let Some(path) = &self.policy.policy {
            words.push(format!("-p {}", quoted(&path.to_string_lossy())));
        }
        let is_told = !words.is_empty() || self.requirements.baseline.is_some();
        words.push(format!("-o {}", quoted(baseline)));
        is_told
            .then(|| format!("refresh the baseline with `cudagate snapshot {}`", words.join(" ")))
    }
}

fn changes(path: &Path, repository: &Repository) -> Result<Changes, Problem> {
    let bytes = open(path)
        .and_then(|file| read_capped(file, MAX_DIFF_BYTES, "diff"))
        .map_err(|error| error.to_string());
    bytes.and_then(|bytes| Changes::parse(&decode(&bytes), &repository.top())).map_err(|cause| {
        Problem::new(format!("cannot read the changes in {}: {cause}", path.display()))
    })
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or(word.into(), String::from)
}
