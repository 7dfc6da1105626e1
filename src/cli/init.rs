use std::path::{Path, PathBuf};

use super::output::Writes;
use super::policy_file::{PolicyFile, today};
use super::reading::Reading;
use super::{Fallible, output, update};
use crate::device_code::BuildCode;
use crate::diagnostic::Problem;
use crate::draft::{DraftDetail, Request, draft};
use crate::input::{Build, Discovery, Exclusions, lasting_glob};
use crate::paths::with_slashes;
use crate::policy::{Policy, USUAL_PATHS};
use crate::printable::printable;
use crate::prose;
use crate::rules::{CheckedSources, Review, VOCABULARY, Verdict, judge};

/// A longer policy is not one that a maintainer would read.
const MOST_LINES: usize = 150;

/// Write a policy that these artifacts pass, and that fails when they lose something
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  cudagate init dist/*.whl
  cudagate init --update
  cudagate init image.tar --no-limits
  cudagate init build/libops.so -o .github/cudagate.yml --force")]
pub(super) struct InitArgs {
    /// Files, folders or globs [default with --update: the policy's `artifacts`]
    #[arg(required_unless_present = "update")]
    paths: Vec<String>,

    /// Where to write the policy [default: cudagate.yml, or with --update, the one that `check` reads]
    #[arg(short, long, short_alias = 'p', alias = "policy", value_name = "FILE")]
    output: Option<PathBuf>,

    /// Add to the existing policy the overrides that accept this build, and change none of its lines
    #[arg(long, conflicts_with_all = ["force", "no_limits"])]
    update: bool,

    /// Replace a policy that is already there
    #[arg(long)]
    force: bool,

    /// Leave out the ceilings on registers, stack and shared memory
    #[arg(long)]
    no_limits: bool,

    #[command(flatten)]
    reading: Reading,
}

impl InitArgs {
    pub fn run(self) -> Fallible<Verdict> {
        if !self.update {
            return self
                .write(self.output.as_deref().unwrap_or(Path::new(USUAL_PATHS[0])))
                .map(|()| Verdict::Pass);
        }
        let file = PolicyFile { policy: self.output };
        let Some(path) = file.paths().next() else {
            let problem = Problem::new("there is no policy to update");
            return Err(problem.with_hint("write one with `cudagate init PATH`").into());
        };
        update::run(path, &self.paths, &self.reading)
    }
    fn write(&self, path: &Path) -> Fallible {
        // A new cudagate.yml would hide a policy under one of the other usual names.
        let hidden =
            USUAL_PATHS.into_iter().map(Path::new).filter(|_| path == Path::new(USUAL_PATHS[0]));
        if let Some(existing) = hidden.chain([path]).find(|path| path.is_file() && !self.force) {
            return Err(Problem::new(format!("{} already exists", existing.display()))
                .with_hint("pass --update to add to it, or --force to replace it")
                .into());
        }
        let inputs = Vec::from_iter(self.paths.iter().map(Path::new));
        output::check_destination(path, Writes::Text, &inputs)?;
        let build = self.reading.complete(&self.paths, &Exclusions::default())?;
        let build_code = BuildCode::new(&build);
        if build_code.files.iter().all(|file| file.covered_sets().next().is_none()) {
            let problem =
                Problem::new("there is no cubin or PTX with a kernel to base a policy on");
            return Err(problem.with_hint("run `init` on the build after its device link").into());
        }
        let mut artifacts: Vec<String> =
            self.paths.iter().map(|path| lasting_pattern(path, &build)).collect();
        artifacts.dedup();

        let request = Request { artifacts: &artifacts, has_limits: !self.no_limits };
        let mut refusal = None;
        for text in DraftDetail::ALL.into_iter().map(|detail| draft(&build_code, &request, detail))
        {
            refusal = fault(&text, &build_code);
            if refusal.is_none() {
                output::save(path, false, |out| out.write_all(text.as_bytes()))?;
                let path = printable(&path.to_string_lossy());
                let lines = prose::count(text.lines().count(), "line");
                return Ok(output::print_text(&format!(
                    "wrote {path} ({lines}); read it, then run `cudagate check`\n"
                ))?);
            }
        }
        Err(Problem::new(format!(
            "cannot write a policy that these artifacts pass: {}",
            refusal.unwrap_or_default()
        ))
        .into())
    }
}

/// Every draft is put to the gate itself before it is written.
fn fault(text: &str, build_code: &BuildCode) -> Option<String> {
    if text.lines().count() > MOST_LINES {
        return Some(format!("it would have more than {MOST_LINES} lines"));
    }
    let policy = match Policy::parse(Some((USUAL_PATHS[0], text)), &[], today(), &VOCABULARY) {
        Ok(policy) => policy,
        Err(problems) => return problems.into_iter().next().map(|problem| problem.message),
    };
    let mut outcome =
        judge(&policy, build_code, &CheckedSources::default(), None, &Review::default());
    outcome.problems.extend(policy.contradictions());
    let mut messages = outcome
        .problems
        .iter()
        .map(|problem| &problem.message)
        .chain(outcome.findings.iter().map(|finding| &finding.message));
    messages.next().filter(|_| outcome.verdict() != Verdict::Pass).cloned()
}

/// The widest glob for `path` that survives a new version and takes in no other file today.
fn lasting_pattern(path: &str, build: &Build) -> String {
    let slashed = with_slashes(path);
    if !Path::new(&slashed).exists() {
        return path.into();
    }
    let slashed = slashed.trim_end_matches('/');
    let (folder, name) = slashed.rsplit_once('/').unwrap_or((".", slashed));
    let by_name = format!("{}/{}", globset::escape(folder), lasting_glob(name));
    for glob in [lasting_glob(slashed), by_name] {
        if glob.contains('/') && glob.contains('*') && finds_only(&glob, build) {
            return glob;
        }
    }
    slashed.into()
}

fn finds_only(glob: &str, build: &Build) -> bool {
    let found = Discovery::of([glob], &Exclusions::default()).matches;
    let ours = Vec::from_iter(build.matches.iter().map(|it| it.place.file.trim_end_matches('/')));
    !found.is_empty() && found.iter().all(|found| ours.contains(&found.place.file.as_str()))
}
