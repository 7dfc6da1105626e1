//! One file per command.

mod check;
mod diff;
mod init;
mod inspect;
mod judging;
mod occupancy;
mod output;
mod policy_file;
mod progress;
mod reading;
mod reference;
mod size;
mod snapshot;
mod support;
mod update;

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::thread::available_parallelism;

use clap::{Parser, Subcommand};

use crate::diagnostic::Problem;
use crate::report::text::write_problems;
use crate::rules::Verdict;

/// More threads than this mostly wait for memory.
const MOST_DEFAULT_JOBS: usize = 8;

/// The demangler and the source parser recurse.
const STACK_BYTES: usize = 16 << 20;

/// Why a command could not do its work. The exit status is then 2.
struct Failure(Vec<Problem>);

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

type Fallible<T = ()> = Result<T, Failure>;

/// One flag's values. clap would take a plain `Vec` for repeats of the flag.
type FlagValues<T> = Vec<T>;

/// Stops a broken CUDA build before it ships. Needs no toolkit and no GPU.
#[derive(Parser)]
#[command(
    name = "cudagate",
    version,
    after_help = "\
Examples:
  cudagate inspect dist/*.whl                  See which GPUs a build reaches
  cudagate init dist/*.whl                     Write a policy that it passes
  cudagate check                               Hold the next build to that policy
  cudagate support .venv --gpus 'RTX 5070'     Ask whether an install runs on a GPU

Exit status: 0 passed, 1 a finding at level error, 2 could not judge."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Threads to use [default: the number of cores, at most 8]
    #[arg(short, long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: Option<u16>,
}

#[derive(Subcommand)]
enum Command {
    Check(Box<check::CheckArgs>),
    Inspect(inspect::InspectArgs),
    Support(support::SupportArgs),
    Size(size::SizeArgs),
    Init(init::InitArgs),
    Snapshot(snapshot::SnapshotArgs),
    Diff(diff::DiffArgs),
    Occupancy(occupancy::OccupancyArgs),
    Explain(reference::ExplainArgs),
    Schema(reference::SchemaArgs),
    Completions(reference::CompletionsArgs),
}

impl Command {
    fn run(self) -> Fallible<Verdict> {
        match self {
            Self::Check(command) => return command.run(),
            Self::Support(command) => return command.run(),
            Self::Init(command) => return command.run(),
            Self::Inspect(command) => command.run(),
            Self::Size(command) => command.run(),
            Self::Snapshot(command) => command.run(),
            Self::Diff(command) => command.run(),
            Self::Occupancy(command) => command.run(),
            Self::Explain(command) => command.run(),
            Self::Schema(command) => command.run(),
            Self::Completions(command) => command.run(),
        }
        .map(|()| Verdict::Pass)
    }
}

/// Runs the command line.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let cores = || available_parallelism().map_or(1, NonZeroUsize::get).min(MOST_DEFAULT_JOBS);
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(cli.jobs.map_or_else(cores, usize::from))
        .stack_size(STACK_BYTES);
    let result = match pool.build() {
        Ok(pool) => pool.install(|| cli.command.run()),
        Err(error) => Err(Problem::new(format!("cannot start threads: {error}")).into()),
    };
    ExitCode::from(match result {
        Ok(Verdict::Pass) => 0,
        Ok(Verdict::Fail) => 1,
        Ok(Verdict::Error) => 2,
        Err(Failure(problems)) => {
            // With standard error gone too, the exit status is all that can be said.
            let _ = write_problems(&problems, &mut anstream::stderr());
            2
        }
    })
}
