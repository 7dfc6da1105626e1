use super::{Fallible, output};
use crate::gpu::occupancy::{LaunchNeeds, MAX_REGISTERS};
use crate::gpu::{Device, Gpu};
use crate::inventory::saturate;
use crate::policy::values::size;
use crate::report::occupancy;

/// Work out how many blocks of a kernel fit on one SM
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  cudagate occupancy --sm 90 --registers 64 --block-size 256
  cudagate occupancy --sm L4 --registers 128 --shared 48KB --block-size 128 --format json")]
pub(super) struct OccupancyArgs {
    /// An SM, such as 90, or a GPU's name
    #[arg(long, value_parser = Gpu::parse_device)]
    sm: Device,

    /// Registers per thread
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=i64::from(MAX_REGISTERS)))]
    registers: u32,

    /// Static and dynamic shared memory per block
    #[arg(long, value_name = "SIZE", default_value = "0", value_parser = size)]
    shared: u64,

    /// Threads per block
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    block_size: u32,

    /// Hardware barriers per block
    #[arg(long, value_name = "N", default_value_t = 0)]
    barriers: u32,

    #[arg(long, default_value = "text", ignore_case = true)]
    format: OccupancyFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OccupancyFormat {
    Text,
    Json,
}

impl OccupancyArgs {
    pub fn run(self) -> Fallible {
        let Self { sm, registers, block_size, barriers, .. } = self;
        let launch = LaunchNeeds {
            device: sm,
            block_size,
            registers,
            shared_bytes: saturate(self.shared),
            barriers,
            scalar_registers: 0,
        };
        Ok(output::print(false, |out| match self.format {
            OccupancyFormat::Text => occupancy::write_text(launch, out),
            OccupancyFormat::Json => occupancy::write_json_form(launch, out),
        })?)
    }
}
