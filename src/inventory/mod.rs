//! The plain facts about a file: its modules, their images, and the functions in those.
//!
//! A figure that the image does not record is `None`, never 0.

pub(crate) mod code;
pub(crate) mod dynamic;
mod function;
pub(crate) mod host;
mod image;
#[cfg(feature = "cli")]
mod needs;
#[cfg(feature = "cli")]
pub(crate) mod resource;

use std::collections::{BTreeSet, HashSet};

pub use function::{Function, InstructionMix, PtxDetails, SourceLine, Traffic};
pub use host::{Host, HostFormat, HostKind, Section};
pub use image::{Compression, HostSystem, Image, ImageKind};

use crate::fault::Cause;
#[cfg(feature = "cli")]
use crate::fault::Fault;
use crate::names::Name;

/// Everything found in one file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inventory {
    /// What the file is, by its bytes.
    pub source: Source,
    /// The host binary around the device code, if there is one and its headers could be read.
    pub host: Option<Host>,
    /// In file order. Empty for a host binary with no device code.
    pub modules: Vec<Module>,
    /// Faults outside any one image. If there are any, modules may be missing.
    pub damage: Vec<String>,
    /// One for each of `damage`.
    pub(crate) damage_causes: Vec<Cause>,
    /// `Some` if the file has code for AMD's GPUs that is not among `modules`, with the targets that are known.
    pub(crate) amd_targets: Option<BTreeSet<String>>,
    /// The kernels that host code does not name, and so never registers. `None` if that was not
    /// asked, or no name could be found at all.
    pub(crate) unregistered: Option<HashSet<Name>>,
    /// Images that were read for a report alone, each with its module and its index there.
    /// They are kept apart so that no verdict depends on them.
    pub(crate) set_aside: Vec<(usize, usize, Image)>,
}

impl Inventory {
    pub(crate) fn new(source: Source) -> Self {
        let (host, modules, damage, amd_targets, unregistered, set_aside) = Default::default();
        Self {
            source,
            host,
            modules,
            damage,
            damage_causes: Vec::new(),
            amd_targets,
            unregistered,
            set_aside,
        }
    }

    /// Every image of every module.
    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.modules.iter().flat_map(|module| &module.images)
    }

    /// Every reason why this inventory may be incomplete: damage, and images that did not read.
    pub fn problems(&self) -> impl Iterator<Item = &str> {
        let unread = self.images().filter_map(|image| image.error.as_deref());
        self.damage.iter().map(String::as_str).chain(unread)
    }

    /// The bytes that the device code takes in the file.
    pub fn stored_bytes(&self) -> u64 {
        self.modules.iter().map(|module| module.stored_bytes).sum()
    }
}

/// The kind of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// An ELF, PE or COFF library, executable or object.
    Host,
    /// One or more containers.
    Fatbin,
    /// Machine code for one architecture.
    Cubin,
    /// PTX text.
    Ptx,
}

/// One container, normally one translation unit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Module {
    /// How the code is used.
    pub role: Role,
    /// Where the container starts in the file.
    pub offset: u64,
    /// Its size in the file, headers included.
    pub stored_bytes: u64,
    /// The same code, compiled for different architectures.
    pub images: Vec<Image>,
}

/// How a module's code is used, known from where it lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Final code, in `.nv_fatbin` or a fatbin file.
    Linked,
    /// `-rdc` code before the device link. Its figures are lower bounds.
    Prelink,
    /// A container or a raw cubin in any other section, for host code to load itself.
    Embedded,
    /// A lone cubin or PTX file.
    Bare,
}

#[cfg(feature = "cli")]
impl Inventory {
    /// Whether the images read so far show a function, or code in which we cannot look for one.
    /// `problems`, each with its cause.
    pub(crate) fn faults(&self) -> impl Iterator<Item = Fault> {
        let damage = self.damage_causes.iter().zip(&self.damage);
        damage
            .map(|(&cause, reason)| Fault::new(cause, reason))
            .chain(self.images().filter_map(Image::fault))
    }

    pub(crate) fn holds_code(&self) -> bool {
        self.images().any(|image| {
            let mut functions = image.functions.iter().flatten();
            image.target().is_none()
                || functions.any(|function| !function.name.is_cub_placeholder())
        })
    }

    /// Takes in the images that were set aside, and gives the faults found in them.
    pub(crate) fn take_in_the_rest(&mut self) -> Vec<Fault> {
        let mut faults = Vec::new();
        for (module, at, image) in std::mem::take(&mut self.set_aside) {
            faults.extend(image.fault());
            self.modules[module].images[at] = image;
        }
        faults
    }
}

#[cfg(feature = "cli")]
impl Module {
    /// Those of its images that a driver can load.
    pub(crate) fn targets(&self) -> impl Iterator<Item = crate::gpu::Target> {
        self.images.iter().filter_map(Image::target)
    }

    /// Whether this is a cubin that lies in host data with no container around it.
    pub(crate) fn is_raw_cubin(&self) -> bool {
        let is_raw = |image: &Image| image.kind == ImageKind::Cubin && image.raw_kind.is_none();
        self.role == Role::Embedded && self.images.iter().any(is_raw)
    }

    /// Whether this is PTX that lies in host data as a string.
    pub(crate) fn is_ptx_string(&self) -> bool {
        let is_string = |image: &Image| image.kind == ImageKind::Ptx && image.raw_kind.is_none();
        self.role == Role::Embedded && self.images.iter().any(is_string)
    }

    /// The images that may each have kernels of their own. PTX has those of its own SM's cubin.
    pub(crate) fn distinct_images(&self) -> impl Iterator<Item = &Image> {
        let cubins = self.images.iter().filter(|image| image.kind == ImageKind::Cubin);
        let cubins: BTreeSet<_> = cubins.map(|image| image.arch).collect();
        self.images
            .iter()
            .filter(move |image| image.kind != ImageKind::Ptx || !cubins.contains(&image.arch))
    }

    /// Whether an image that was not read could hold a kernel that is not known.
    pub(crate) fn may_hide_kernels(&self) -> bool {
        self.distinct_images().any(Image::is_unread)
    }
}

/// A count or size as the inventory stores it. One that does not fit becomes the largest that does.
pub(crate) fn saturate(value: impl TryInto<u32>) -> u32 {
    value.try_into().unwrap_or(u32::MAX)
}
