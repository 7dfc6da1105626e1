//! Architectures, devices, drivers and occupancy. Each table stands once, in this module.

mod arch;
#[cfg(feature = "cli")]
pub(crate) mod arch_list;
#[cfg(feature = "cli")]
pub(crate) mod device;
#[cfg(feature = "cli")]
pub(crate) mod driver;
mod generation;
#[cfg(feature = "cli")]
pub(crate) mod library;
#[cfg(feature = "cli")]
pub(crate) mod load;
#[cfg(feature = "cli")]
pub(crate) mod occupancy;
#[cfg(feature = "cli")]
mod products;
#[cfg(feature = "cli")]
pub(crate) mod symbols;
#[cfg(feature = "cli")]
pub(crate) mod table;
#[cfg(feature = "cli")]
mod target;
mod version;

pub use arch::{Arch, Suffix};
pub(crate) use generation::Generation;
#[cfg(feature = "cli")]
pub(crate) use target::Target;
pub use version::Version;
