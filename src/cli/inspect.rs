use super::reading::{self, Reading};
use super::{Outcome, output};
use crate::catalog::Catalog;
use crate::catalog::support::Matrix;
use crate::gpu::device::Gpu;
use crate::input::PathGlob;
use crate::policy::{KernelGlob, SmSelector};
use crate::report::inspect::{self, Inspection, Sort};

/// Show what artifacts hold: GPUs reached, size by architecture, and the heaviest kernels
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  cudagate inspect dist/*.whl
  cudagate inspect libops.so --sort local --sm 90
  cudagate inspect libops.so --kernel 'flash::*' --all
  cudagate inspect libops.so --format csv > kernels.csv")]
pub(super) struct Inspect {
    /// Files, folders or globs
    #[arg(required = true)]
    paths: Vec<String>,

    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,

    /// Only kernels that match, each instantiation on its own row; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = KernelGlob::new)]
    kernel: Vec<KernelGlob>,

    /// Only images of these architectures, such as 90, 90a or ">=90"
    #[arg(long, value_name = "LIST", value_parser = SmSelector::parse_list)]
    sm: Vec<List<SmSelector>>,

    /// The figure to sort kernels by, the largest first [default for text: registers]
    #[arg(long, value_name = "FIGURE", ignore_case = true)]
    sort: Option<Sort>,

    /// The number of kernel rows in text
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,

    /// Show every file and every kernel row in text
    #[arg(long, conflicts_with = "top")]
    all: bool,

    /// The GPUs in the matrix, such as T4,Orin,sm_103
    #[arg(long, value_name = "LIST", value_parser = Gpu::parse_list)]
    gpus: Vec<List<Gpu>>,

    /// Leave out files and members that match; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = PathGlob::new)]
    exclude: Vec<PathGlob>,

    #[command(flatten)]
    reading: Reading,
}

/// One flag's values. clap would take a plain `Vec` for repeats of the flag.
type List<T> = Vec<T>;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Csv,
}

impl Inspect {
    pub fn run(self) -> Outcome {
        let build = self.reading.everything(&self.paths, &self.exclude)?;
        let catalog = Catalog::new(&build.files);
        let gpus = if self.gpus.is_empty() { Gpu::common() } else { self.gpus.concat() };
        let inspection = Inspection {
            build: &build,
            catalog: &catalog,
            matrix: Matrix::new(&catalog, gpus, None),
            kernels: &self.kernel,
            sm: &self.sm.concat(),
            sort: self.sort,
        };
        output::print(self.format == Format::Text, |out| match self.format {
            Format::Text if build.files.is_empty() => {
                inspect::text::write_without_code(&build, out)
            }
            Format::Text => inspect::text::write(&inspection, (!self.all).then_some(self.top), out),
            Format::Json => inspect::json::write(&inspection, out),
            Format::Csv => inspect::csv::write(&inspection, out),
        })?;
        reading::fail_on_unreadable(&build)
    }
}
