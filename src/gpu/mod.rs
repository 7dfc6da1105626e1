//! Architectures, devices, drivers and occupancy. Each table stands once, in this module.

mod arch;
pub(crate) mod family;
mod generation;
mod gfx;
pub(crate) mod library;
mod version;

#[cfg(feature = "cli")]
mod amd;
#[cfg(feature = "cli")]
pub(crate) mod arch_list;
#[cfg(feature = "cli")]
mod device;
#[cfg(feature = "cli")]
pub(crate) mod driver;
#[cfg(feature = "cli")]
pub(crate) mod here;
#[cfg(feature = "cli")]
mod machine;
#[cfg(feature = "cli")]
mod named;
#[cfg(feature = "cli")]
pub(crate) mod occupancy;
#[cfg(feature = "cli")]
mod products;
#[cfg(feature = "cli")]
pub(crate) mod route;
#[cfg(feature = "cli")]
mod selector;
#[cfg(feature = "cli")]
pub(crate) mod symbols;
#[cfg(feature = "cli")]
mod table;
#[cfg(feature = "cli")]
mod target;

pub use arch::{Arch, Suffix};
pub(crate) use generation::Generation;
pub(crate) use gfx::Gfx;
pub use version::Version;
#[cfg(feature = "cli")]
pub(crate) use {
    device::{Device, Vendor},
    machine::{Drivers, Machine, Processor},
    named::Gpu,
    route::Route,
    selector::SmSelector,
    target::Target,
};
