use std::collections::HashSet;
use std::io::{self, Write};

use cudagate_source::AnalysisMode;

use super::reading::{self, Reading};

use super::{Fallible, FlagValues, output};
use crate::device_code::BuildCode;
use crate::device_code::matrix::Matrix;
use crate::diagnostic::Problem;
use crate::gpu::SmSelector;
use crate::gpu::{Drivers, Gpu};
use crate::input::{Build, Exclusion, Exclusions};
use crate::policy::KernelGlob;
use crate::report::inspect::{self, Inspection, Sort, SourceView};
use crate::source_files::SourceFiles;

/// More source files than this get a row each.
const FULL_SOURCE_FILES: usize = 5;

/// Show what artifacts hold: GPUs reached, size by architecture, and the heaviest kernels
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  cudagate inspect dist/*.whl
  cudagate inspect libops.so --sort local --sm 90
  cudagate inspect libops.so --kernel 'flash::*' --all
  cudagate inspect libops.so --format csv > kernels.csv
  cudagate inspect csrc/gemm.cu")]
pub(super) struct InspectArgs {
    /// Files, folders or globs, of artifacts or of .cu and .cuh sources
    #[arg(required = true)]
    paths: Vec<String>,

    #[arg(long, default_value = "text", ignore_case = true)]
    format: InspectFormat,

    /// Only kernels that match, each instantiation on its own row; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = KernelGlob::new)]
    kernel: Vec<KernelGlob>,

    /// Only images of these architectures, such as 90, 90a or ">=90"
    #[arg(long, value_name = "LIST", value_parser = SmSelector::parse_list)]
    sm: Vec<FlagValues<SmSelector>>,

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
    gpus: Vec<FlagValues<Gpu>>,

    /// Leave out files and members that match; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = Exclusions::parse)]
    exclude: Vec<Exclusion>,

    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum InspectFormat {
    Text,
    Json,
    Csv,
}

impl InspectArgs {
    pub fn run(self) -> Fallible {
        let mut build =
            self.reading.everything(&self.paths, &Exclusions::new(self.exclude.clone()))?;
        let sources = self.sources(&mut build);
        if self.format == InspectFormat::Csv && build.files().is_empty() && !sources.is_empty() {
            return Err(Problem::new("CSV lists only compiled kernels")
                .with_hint("use --format json for source files")
                .into());
        }
        let build_code = BuildCode::new(&build);
        let gpus = if self.gpus.is_empty() { build_code.usual_gpus() } else { self.gpus.concat() };
        let inspection = Inspection {
            build: &build,
            build_code: &build_code,
            matrix: Matrix::new(&build_code, gpus, Drivers::Any, |file| {
                file.facts.host.chooses_kernels
            }),
            kernels: &self.kernel,
            sm: &self.sm.concat(),
            sort: self.sort,
            sources: &sources,
        };
        output::print(self.format == InspectFormat::Text, |out| match self.format {
            InspectFormat::Text => self
                .write_text(&inspection, out)
                .and_then(|()| inspect::text::write_not_judged(&build, self.all, out)),
            InspectFormat::Json => inspect::json::write(&inspection, out),
            InspectFormat::Csv => inspect::csv::write(&inspection, out),
        })?;
        reading::fail_on_unreadable(&build).and_then(|()| reading::fail_on_names(&build))
    }

    /// The `.cu` and `.cuh` files on disk. Those that cannot be read are added to the build's.
    fn sources(&self, build: &mut Build) -> Vec<SourceView> {
        let mut read_otherwise: HashSet<&str> = HashSet::new();
        read_otherwise.extend(build.files().iter().map(|file| file.place.file.as_str()));
        read_otherwise.extend(build.unreadable.iter().map(|(place, _)| place.file.as_str()));
        let mut paths = Vec::new();
        for opened in &build.opened {
            let path = &opened.place.file;
            let name = path.to_ascii_lowercase();
            if (name.ends_with(".cu") || name.ends_with(".cuh"))
                && !read_otherwise.contains(path.as_str())
            {
                paths.push((path.clone(), path));
            }
        }
        let mut files = SourceFiles::read(&paths);
        let listings = files.analyse(AnalysisMode::Full);

        let mut views = Vec::new();
        for (file, listing) in files.sources.files.iter().zip(listings) {
            let Some(mut listing) = listing else { continue };
            if !self.kernel.is_empty() {
                listing.retain(|name| self.kernel.iter().any(|glob| glob.matches_text(name)));
            }
            views.push(SourceView { path: file.path.clone(), listing });
        }
        if !self.kernel.is_empty() && views.len() > 1 {
            views.retain(|view| {
                !view.listing.functions.is_empty() || !view.listing.launches.is_empty()
            });
        }
        build.unreadable.extend(files.unreadable);
        views
    }

    fn write_text(&self, inspection: &Inspection, out: &mut dyn Write) -> io::Result<()> {
        let Inspection { build, sources, .. } = inspection;
        let top = (!self.all).then_some(self.top);
        match (build.files().is_empty(), sources.is_empty()) {
            (true, true) => return inspect::text::write_without_code(inspection, out),
            (false, true) => return inspect::text::write(inspection, top, out),
            (false, false) => {
                inspect::text::write(inspection, top, out).and_then(|()| writeln!(out))?
            }
            (true, false) => {}
        }
        let is_long = self.kernel.is_empty()
            && (sources.len() > FULL_SOURCE_FILES || !build.files().is_empty());
        inspect::source::write(sources, top.filter(|_| is_long), out)
    }
}
