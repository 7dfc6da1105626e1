use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use super::output::Writes;
use super::reading::Reading;
use super::{Failure, output};
use crate::baseline::Snapshot;
use crate::device_code::BuildCode;
use crate::diagnostic::{Origin, Problem};
use crate::fault::Fault;
use crate::input::{Build, Discovery, Exclusions, Extras, Place};
use crate::parse::Depth;
use crate::policy::{Flag, Ignored, Policy, Typed, USUAL_PATHS, values};
use crate::prose;
use crate::report::text::write_problems;
use crate::report::{ReportFormat, Repository};
use crate::rules::{self, Outcome, Plan, VOCABULARY, Verdict};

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

    /// The policy [default: cudagate.yml, cudagate.yaml or .github/cudagate.yml]
    #[arg(short, long, value_name = "FILE")]
    policy: Option<PathBuf>,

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
    reading: Reading,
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
        let joined = |values: &[String]| (!values.is_empty()).then(|| values.join(","));
        let given = [
            ("archs", "archs", joined(&self.archs)),
            ("gpus", "gpus", joined(&self.gpus)),
            ("require-ptx", "require-ptx", self.require_ptx.clone()),
            ("driver", "driver", self.driver.clone()),
            ("cuda", "cuda", self.cuda.clone()),
            ("max-registers", "limits.registers", self.max_registers.clone()),
            ("max-local", "limits.local", self.max_local.clone()),
            ("baseline", "baseline", self.baseline.clone()),
        ];
        let given =
            given.map(|(name, key, value)| Flag { name, key, values: Vec::from_iter(value) });
        let with = Flag { name: "with", key: "with", values: self.with.clone() };
        given.into_iter().chain([with]).filter(|flag| !flag.values.is_empty()).collect()
    }
}

fn report(text: &str) -> Result<(ReportFormat, PathBuf), String> {
    let (format, path) = text
        .split_once('=')
        .filter(|(_, path)| !path.is_empty())
        .ok_or("write it like sarif=out.sarif")?;
    Ok((ReportFormat::from_str(format, true)?, path.into()))
}

pub(super) fn today() -> Date {
    Offset::UTC.to_datetime(Timestamp::now()).date()
}

impl CheckArgs {
    pub fn run(self) -> super::Fallible<Verdict> {
        let policy = self.policy();
        let mut taken: Vec<PathBuf> = self
            .policy_paths()
            .chain(self.paths.iter().map(Path::new))
            .map(PathBuf::from)
            .collect();
        if let Ok(policy) = &policy {
            let baseline = rules::baseline(policy).map(|baseline| baseline.value);
            taken.extend(
                policy
                    .artifacts
                    .iter()
                    .chain(rules::lenders(policy))
                    .map(|pattern| &pattern.value)
                    .chain(baseline)
                    .map(PathBuf::from),
            );
        }
        let mut outcome = policy
            .and_then(|policy| self.judge(&policy))
            .unwrap_or_else(|Failure(problems)| Outcome { problems, ..Outcome::default() });
        if self.deny_warnings {
            outcome.deny_warnings();
        }
        // A report that cannot be written changes the verdict, which the others must then show.
        let (mut reports, repository) = (Vec::new(), Repository::around_working_directory());
        let mut taken: Vec<&Path> = taken.iter().map(PathBuf::as_path).collect();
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

    /// The one that was asked for, or all the usual ones that are there. The first is read.
    fn policy_paths(&self) -> impl Iterator<Item = &Path> {
        let usual = USUAL_PATHS.into_iter().map(Path::new);
        let usual = usual.filter(|path| self.policy.is_none() && path.symlink_metadata().is_ok());
        self.policy.as_deref().into_iter().chain(usual)
    }

    fn policy(&self) -> super::Fallible<Policy> {
        let mut paths = self.policy_paths();
        let (path, today) = (paths.next(), self.today.unwrap_or_else(today));
        let mut policy =
            Policy::load(path, &self.requirements.flags(), today, &VOCABULARY).map_err(Failure)?;
        if let (Some(path), Some(start)) = (path, &policy.start) {
            for other in paths.filter(|other| other.canonicalize().ok() != path.canonicalize().ok())
            {
                policy.ignored.push(Ignored {
                    message: format!(
                        "{} is not read, since {} comes first",
                        other.display(),
                        path.display()
                    ),
                    cure: "merge the two, or choose one with -p".into(),
                    origin: Origin::Policy(start.clone()),
                });
            }
        }
        if !self.paths.is_empty() {
            let argument = |path: &String| Typed {
                value: path.clone(),
                origin: Origin::Flag(path.as_str().into()),
            };
            policy.artifacts = self.paths.iter().map(argument).collect();
        }
        if policy.artifacts.is_empty() && rules::judges_artifacts(&policy) {
            return Err(Problem::new("there is nothing to check")
                .with_hint("pass a path, or set `artifacts` in the policy")
                .into());
        }
        Ok(policy)
    }

    fn baseline(&self, policy: &Policy) -> super::Fallible<Option<Snapshot>> {
        let Some(baseline) = rules::baseline(policy) else { return Ok(None) };
        let at_setting = |problem: Problem| problem.at(&baseline.written.origin);
        let snapshot = self.reading.snapshot_of(baseline.value, &policy.exclude);
        snapshot
            .map(Some)
            .map_err(|Failure(problems)| Failure(problems.into_iter().map(at_setting).collect()))
    }

    fn judge(&self, policy: &Policy) -> super::Fallible<Outcome> {
        let baseline = self.baseline(policy)?;
        let with = rules::lenders(policy);
        let lenders = self.reading.lenders(&Vec::from_iter(with.iter().map(|it| it.value.clone())));
        let lenders = lenders.map_err(|Failure(problems)| {
            Failure(problems.into_iter().map(|problem| problem.at(&with[0].origin)).collect())
        })?;
        let patterns = || policy.artifacts.iter().map(|pattern| pattern.value.as_str());
        let discovery = Discovery::of(patterns(), &policy.exclude);
        let unmatched = discovery.failures.iter().map(|(index, message)| {
            let origin = Some(policy.artifacts[*index].origin.clone())
                .filter(|origin| origin.location().is_some());
            Problem { origin, ..Problem::new(message) }
        });
        let mut problems: Vec<Problem> = unmatched.collect();

        let mut formats = self.report.iter().map(|(format, _)| format).chain([&self.format]);
        let shows_matrix = formats.any(|&format| format == ReportFormat::Markdown);
        let plan = Plan::new(policy, &discovery);
        let depths = |place: &_, inventory: &_| plan.depths(place, inventory);
        let extras = Extras {
            the_rest: shows_matrix,
            stacks_from: plan.stacks_from(),
            weigh_without: plan.weighs.then(Vec::new),
        };
        // The process is about to end, and freeing a large inventory takes a tenth of a second.
        let mut build =
            ManuallyDrop::new(self.reading.read(discovery, &policy.exclude, &depths, extras));
        build.lenders = lenders;
        if build.files().is_empty()
            && !build.excluded.is_empty()
            && self.has_device_code(patterns())
        {
            problems.push(Problem::new("`exclude` leaves no device code to judge"));
        }
        let build_code = ManuallyDrop::new(BuildCode::new(&build));
        let sources = rules::CheckedSources::read(policy);
        let mut outcome = rules::judge(policy, &build_code, &sources, baseline.as_ref());
        if !problems.is_empty() {
            // These are the causes; the rules would only add that there was nothing to judge.
            outcome.problems = problems;
        }
        if shows_matrix {
            drop(ManuallyDrop::into_inner(build_code));
            add_matrix(policy, &mut build, &mut outcome);
        }
        Ok(outcome)
    }

    fn has_device_code<'a>(&self, patterns: impl Iterator<Item = &'a str>) -> bool {
        let nothing = Exclusions::default();
        let headers = |_: &_, inventory: &_| Depth::Header.throughout(inventory);
        !self
            .reading
            .read(Discovery::of(patterns, &nothing), &nothing, &headers, Extras::default())
            .files()
            .is_empty()
    }
}

/// The matrix needs images that the verdict did not, so a fault in one of those is only a note.
fn add_matrix(policy: &Policy, build: &mut Build, outcome: &mut Outcome) {
    let faults = build.take_in_the_rest();
    let note = |(place, fault): &(Place, Fault)| {
        format!(
            "the matrix is incomplete for {}, in a part that the policy does not need: {fault}",
            place.short()
        )
    };
    outcome.notes.extend(prose::first(3, "such fault", faults.iter().map(note)));
    outcome.matrix = Some(rules::matrix(policy, &BuildCode::new(build)));
}
