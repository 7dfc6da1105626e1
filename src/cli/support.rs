use std::mem::ManuallyDrop;
use std::path::Path;

use super::output::TableFormat;
use super::reading::{self, Reading};
use super::{Fallible, FlagValues};
use crate::device_code::support_table::SupportTable;
use crate::device_code::{BuildCode, probe};
use crate::diagnostic::Problem;
use crate::gpu::driver::Driver;
use crate::gpu::{Drivers, Gpu, Machine, Vendor, here};
use crate::input::{Exclusion, Exclusions, Extras};
use crate::report::support;
use crate::rules::Verdict;

/// Show which GPUs each package serves, and from which driver
#[derive(clap::Args)]
#[command(after_help = "\
With --gpus, the exit status is 1 if a package cannot be imported or has nothing for one of them,
and 2 if a file could not be judged.

Examples:
  cudagate support .venv --here
  cudagate support .venv --gpus 'RTX 5070' --driver 560
  cudagate support dist/*.whl --format markdown")]
pub(super) struct SupportArgs {
    /// Packages, container images, or folders such as site-packages or a conda prefix
    #[arg(required = true)]
    paths: Vec<String>,

    /// The GPUs to ask about, such as T4,"RTX 5070" [default: the common ones]
    #[arg(long, value_name = "LIST", value_parser = Gpu::parse_list)]
    gpus: Vec<FlagValues<Gpu>>,

    /// The driver that is installed, such as 560 or 12.6
    #[arg(long, value_name = "VERSION", value_parser = Driver::parse)]
    driver: Option<Driver>,

    /// Ask about this Linux machine's GPUs and driver, where the flags give none
    #[arg(long)]
    here: bool,

    /// A wheel, folder or image that supplies libraries, and gets no row; may be repeated
    #[arg(long, value_name = "PATH")]
    with: Vec<String>,

    #[arg(long, default_value = "text", ignore_case = true)]
    format: TableFormat,

    /// Leave out files and members that match; may be repeated
    #[arg(long, value_name = "GLOB", value_parser = Exclusions::parse)]
    exclude: Vec<Exclusion>,

    #[command(flatten)]
    reading: Reading,
}

impl SupportArgs {
    fn look_here(&mut self) -> Result<(), String> {
        let folder = Path::new(here::FOLDER);
        if self.gpus.is_empty() {
            self.gpus.push(here::gpus(folder)?);
        }
        if self.driver.is_none() {
            self.driver = Some(here::driver(folder)?);
        }
        Ok(())
    }

    pub fn run(mut self) -> Fallible<Verdict> {
        if self.here {
            let hint = "in place of --here, give --gpus and --driver, as in `--gpus 'RTX 4090' --driver 560`; \
                `nvidia-smi --query-gpu=name,driver_version --format=csv` prints both";
            self.look_here().map_err(|cause| Problem::new(cause).with_hint(hint))?;
        }
        let exclude = Exclusions::new(self.exclude);
        let drivers = self.driver.map_or(Drivers::Any, Drivers::Only);

        let is_question = !self.gpus.is_empty();
        let mut asked = machines(
            if is_question { self.gpus.concat() } else { Gpu::common().collect() },
            drivers,
        );

        let discovery = reading::discover(&self.paths, &exclude)?;
        let lenders = self.reading.lenders(&self.with)?;
        let skips_amd = is_question && asked.iter().all(|it| it.gpu.vendor() == Vendor::Nvidia);
        let extras = Extras { skips_amd, ..Extras::default() };
        let mut build = ManuallyDrop::new(self.reading.read_any_vendor(
            discovery,
            &self.paths,
            &exclude,
            &|place, inventory| probe::depths(place, inventory, &asked),
            extras,
        ));
        build.lenders = lenders;
        let build_code = ManuallyDrop::new(BuildCode::new(&build));
        if !is_question {
            asked = machines(build_code.usual_gpus(), drivers);
        }
        let table = SupportTable::new(&build_code, &asked);
        if table.rows.is_empty() {
            reading::fail_on_unreadable(&build)?;
            return Err(reading::no_device_code(&self.paths).into());
        }
        self.format.print(
            || support::document(&table, is_question),
            |out| support::write_json(&table, out),
        )?;
        reading::fail_on_unreadable(&build)?;
        Ok(match is_question {
            true if (0..asked.len()).any(|column| table.failing(column) > 0) => Verdict::Fail,
            true if !table.unjudged.is_empty() => Verdict::Error,
            _ => Verdict::Pass,
        })
    }
}

fn machines(gpus: Vec<Gpu>, drivers: Drivers) -> Vec<Machine> {
    gpus.into_iter().map(|gpu| Machine::new(gpu, drivers)).collect()
}
