//! Reads the CUDA device code in a binary, with no toolkit and no GPU.
//!
//! [`read_path`] and [`read_bytes`] take a host binary (ELF, PE or COFF), a fatbin, a cubin or PTX
//! text, and give its [`Inventory`]: modules, their images, and each function's resources.
//!
//! ```no_run
//! let inventory = cudagate::read_path("libkernels.so")?;
//! assert_eq!(inventory.problems().count(), 0, "the inventory is incomplete");
//! for image in inventory.images() {
//!     for function in image.functions.iter().flatten().filter(|function| function.kernel) {
//!         println!("{:?} {} {:?}", image.arch, function.name.demangled(), function.registers);
//!     }
//! }
//! # Ok::<(), cudagate::Error>(())
//! ```
//!
//! Input is treated as untrusted. Images are read in parallel on rayon's current thread pool.
//! Depend on this crate with `default-features = false` to leave out the command line.

mod api;
mod bytes;
mod fault;
mod fields;
mod files;
mod gpu;
mod inventory;
mod names;
mod parse;

#[cfg(feature = "cli")]
mod advice;
#[cfg(feature = "cli")]
mod baseline;
#[cfg(feature = "cli")]
mod changes;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod device_code;
#[cfg(feature = "cli")]
mod diagnostic;
#[cfg(feature = "cli")]
mod draft;
#[cfg(all(fuzzing, feature = "cli"))]
pub mod fuzzing;
#[cfg(feature = "cli")]
mod input;
#[cfg(feature = "cli")]
mod linking;
#[cfg(feature = "cli")]
mod load;
#[cfg(feature = "cli")]
mod paths;
#[cfg(feature = "cli")]
mod policy;
#[cfg(feature = "cli")]
mod printable;
#[cfg(feature = "cli")]
mod prose;
#[cfg(feature = "cli")]
mod report;
#[cfg(feature = "cli")]
mod rules;
#[cfg(feature = "cli")]
mod shortlist;
#[cfg(feature = "cli")]
mod source_files;
#[cfg(feature = "cli")]
mod waiver;

/// The `cudagate` binary's entry point, and no part of the library's interface.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main as __main;

pub use api::{Error, read_bytes, read_path};
pub use gpu::{Arch, Suffix, Version};
pub use inventory::{
    Compression, Function, Host, HostFormat, HostKind, HostSystem, Image, ImageKind,
    InstructionMix, Inventory, Module, PtxDetails, Role, Section, Source, SourceLine, Traffic,
};
pub use names::Name;

/// Property tests run the same cases every time.
#[cfg(all(test, feature = "cli"))]
fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
