use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use super::reading::Reading;
use super::{Failure, output};
use crate::catalog::Catalog;
use crate::catalog::support::Matrix;
use crate::finding::{Origin, Problem};
use crate::gpu::device::Gpu;
use crate::input::{Build, Discovery};
use crate::parse::Depth;
use crate::policy::{Flag, Policy, Set, USUAL_PATHS, values};
use crate::report::text::write_problems;
use crate::report::{Format, Repository};
use crate::rules::{self, Outcome, Verdict};

/// Hold artifacts to a policy
#[derive(clap::Args)]
#[command(after_help = "\
Each requirement flag replaces its key in the policy; overrides still apply.

Examples:
  cudagate check
  cudagate check dist/*.whl --archs \"7.5 8.0 9.0+PTX\"
  cudagate check build/libops.so --gpus T4,A100,H100 --driver 535 --max-local 0
  cudagate check --baseline cudagate.lock --report sarif=cudagate.sarif")]
pub(super) struct Check {
    /// Files, folders or globs, in place of the policy's `artifacts`
    paths: Vec<String>,

    /// The policy [default: cudagate.yml, cudagate.yaml or .github/cudagate.yml]
    #[arg(short, long, value_name = "FILE")]
    policy: Option<PathBuf>,

    /// The format for standard output
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,

    /// Also write a report to a file; may be repeated
    #[arg(long, value_name = "FORMAT=FILE", value_parser = report)]
    report: Vec<(Format, PathBuf)>,

    /// Treat warnings as errors
    #[arg(long)]
    deny_warnings: bool,

    /// The date that `until` is compared with [default: today in UTC]
    #[arg(long, value_name = "DATE", value_parser = values::date)]
    today: Option<Date>,

    #[command(flatten)]
    requirements: Requirements,

    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Requirements")]
struct Requirements {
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

    /// The most registers per thread
    #[arg(long, value_name = "N")]
    max_registers: Option<String>,

    /// The most local memory (stack) per thread
    #[arg(long, value_name = "SIZE")]
    max_local: Option<String>,

    /// A snapshot or an earlier artifact to compare with
    #[arg(long, value_name = "PATH")]
    baseline: Option<String>,
}

impl Requirements {
    fn flags(&self) -> Vec<Flag> {
        let joined = |values: &[String]| (!values.is_empty()).then(|| values.join(","));
        let given: [(&str, &'static [&'static str], Option<String>); 7] = [
            ("archs", &["archs"], joined(&self.archs)),
            ("gpus", &["gpus"], joined(&self.gpus)),
            ("require-ptx", &["require-ptx"], self.require_ptx.clone()),
            ("driver", &["driver"], self.driver.clone()),
            ("max-registers", &["limits", "registers"], self.max_registers.clone()),
            ("max-local", &["limits", "local"], self.max_local.clone()),
            ("baseline", &["baseline"], self.baseline.clone()),
        ];
        given
            .into_iter()
            .filter_map(|(name, keys, value)| Some(Flag { name, keys, value: value? }))
            .collect()
    }
}

fn report(text: &str) -> Result<(Format, PathBuf), String> {
    let (format, path) = text
        .split_once('=')
        .filter(|(_, path)| !path.is_empty())
        .ok_or("write it like sarif=out.sarif")?;
    Ok((Format::from_str(format, true)?, path.into()))
}

pub(super) fn today() -> Date {
    Offset::UTC.to_datetime(Timestamp::now()).date()
}

impl Check {
    pub fn run(self) -> super::Outcome<Verdict> {
        let mut outcome = self
            .judge()
            .unwrap_or_else(|Failure(problems)| Outcome { problems, ..Outcome::default() });
        if self.deny_warnings {
            outcome.deny_warnings();
        }
        // A report that cannot be written changes the verdict, which the others must then show.
        let (mut reports, repository) = (Vec::new(), Repository::around_working_directory());
        for (format, path) in &self.report {
            match output::check_destination(path) {
                Ok(()) => reports.push((format, path)),
                Err(problem) => outcome.problems.push(problem),
            }
        }
        for (&format, path) in reports {
            let saved = output::save(path, format == Format::Text, |out| {
                if format == Format::Text {
                    write_problems(&outcome.problems, out)?;
                }
                format.write(&outcome, &repository, out)
            });
            outcome.problems.extend(saved.err());
        }
        let _ = write_problems(&outcome.problems, &mut anstream::stderr());
        output::print(self.format == Format::Text, |out| {
            self.format.write(&outcome, &repository, out)
        })?;
        Ok(outcome.verdict())
    }

    fn policy(&self) -> super::Outcome<Policy> {
        let usual =
            || USUAL_PATHS.into_iter().map(Path::new).find(|path| path.symlink_metadata().is_ok());
        let path = self.policy.as_deref().or_else(usual);
        let mut policy =
            Policy::load(path, &self.requirements.flags(), self.today.unwrap_or_else(today))
                .map_err(Failure)?;
        if !self.paths.is_empty() {
            let argument = |path: &String| Set {
                value: path.clone(),
                origin: Origin::Flag(path.as_str().into()),
            };
            policy.artifacts = self.paths.iter().map(argument).collect();
        }
        if policy.artifacts.is_empty() && policy.judges_artifacts() {
            return Err(Problem::new("there is nothing to check")
                .with_hint("pass a path, or set `artifacts` in the policy")
                .into());
        }
        Ok(policy)
    }

    fn judge(&self) -> super::Outcome<Outcome> {
        let policy = self.policy()?;
        let read_baseline = |baseline: &Set<String>| {
            let at_setting = |Failure(problems)| {
                Failure(
                    problems
                        .into_iter()
                        .map(|problem: Problem| problem.at(&baseline.origin))
                        .collect(),
                )
            };
            self.reading.snapshot_of(&baseline.value, &policy.exclude).map_err(at_setting)
        };
        let baseline = policy.baseline.as_ref().map(read_baseline).transpose()?;

        let patterns = || policy.artifacts.iter().map(|pattern| pattern.value.as_str());
        let discovery = Discovery::of(patterns(), &policy.exclude);
        let unmatched = discovery.failures.iter().map(|(index, message)| {
            let origin = Some(policy.artifacts[*index].origin.clone())
                .filter(|origin| origin.location().is_some());
            Problem { origin, ..Problem::new(message) }
        });
        let mut problems: Vec<Problem> = unmatched.collect();

        // The matrix, and the breakdown of an artifact that is too large, need every kernel.
        let shows_matrix = self
            .report
            .iter()
            .map(|(format, _)| format)
            .chain([&self.format])
            .any(|&format| format == Format::Markdown);
        let is_too_large = discovery.matches.iter().any(|found| {
            policy
                .settings_for(&found.place)
                .artifact_size
                .value()
                .is_some_and(|limit| found.bytes > limit)
        });
        let build =
            self.reading.read(discovery, &policy.exclude, &|place, inventory| match shows_matrix
                || is_too_large
            {
                true => Depth::Whole.throughout(inventory),
                false => rules::depths(&policy, place, inventory),
            });
        if build.files.is_empty()
            && !policy.exclude.is_empty()
            && self.has_device_code(Discovery::of(patterns(), &[]))
        {
            problems.push(Problem::new("`exclude` leaves no device code to judge"));
        }
        // The process is about to end, and freeing a large inventory takes a tenth of a second.
        let build = ManuallyDrop::new(build);
        let catalog = ManuallyDrop::new(Catalog::new(&build.files));
        let mut outcome = rules::judge(&policy, &build, &catalog, baseline.as_ref());
        if !problems.is_empty() {
            // These are the causes; the rules would only add that there was nothing to judge.
            outcome.problems = problems;
        }
        outcome.matrix = shows_matrix.then(|| matrix(&policy, &catalog));
        Ok(outcome)
    }

    fn has_device_code(&self, discovery: Discovery) -> bool {
        let Build { files, .. } =
            self.reading.read(discovery, &[], &|_, inventory| Depth::Header.throughout(inventory));
        !files.is_empty()
    }
}

fn matrix(policy: &Policy, catalog: &Catalog) -> Matrix {
    Matrix::new(
        catalog,
        policy.settings.gpus.value().unwrap_or_else(Gpu::common),
        policy.settings.driver.value(),
    )
}
