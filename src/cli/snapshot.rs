use std::path::PathBuf;

use super::reading::{Reading, take_snapshot};
use super::{Outcome, output};
use crate::input::PathGlob;
use crate::prose::{count, printable};

/// Save each kernel's images and figures, to commit as a baseline
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  cudagate snapshot dist/*.whl -o cudagate.lock
  cudagate check dist/*.whl --baseline cudagate.lock")]
pub(super) struct TakeSnapshot {
    /// Files, folders or globs
    #[arg(required = true)]
    paths: Vec<String>,

    /// Where to write the snapshot
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// Leave out files and members that match; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = PathGlob::new)]
    exclude: Vec<PathGlob>,

    #[command(flatten)]
    reading: Reading,
}

impl TakeSnapshot {
    pub fn run(self) -> Outcome {
        output::check_destination(&self.output)?;
        let build = self.reading.complete(&self.paths, &self.exclude)?;
        let snapshot = take_snapshot(&build)?;
        output::save(&self.output, false, |out| write!(out, "{snapshot}"))?;
        let kernels = count(snapshot.files.iter().map(|file| file.kernels.len()).sum(), "kernel");
        let path = printable(&self.output.to_string_lossy());
        anstream::eprintln!("wrote {path}: {kernels} in {}", count(snapshot.files.len(), "file"));
        Ok(())
    }
}
