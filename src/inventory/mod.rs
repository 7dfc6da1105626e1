//! The plain facts about a file: its modules, their images, and the functions in those.
//!
//! A figure that the image does not record is `None`, never 0.

mod function;
mod host;
mod image;
#[cfg(feature = "cli")]
pub(crate) mod resource;

pub use function::{Function, InstructionMix, PtxDetails, SourceLine, Traffic};
pub use host::{Host, HostFormat, HostKind, Section};
pub use image::{Compression, HostSystem, Image, ImageKind};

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
}

impl Inventory {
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
    /// In any other section, for host code to load itself.
    Embedded,
    /// A lone cubin or PTX file.
    Bare,
}

#[cfg(feature = "cli")]
impl Module {
    /// The images that may each have kernels of their own. PTX has those of its own SM's cubin.
    pub(crate) fn distinct_images(&self) -> impl Iterator<Item = &Image> {
        let cubins = self.images.iter().filter(|image| image.kind == ImageKind::Cubin);
        let cubins: std::collections::BTreeSet<_> = cubins.map(|image| image.arch).collect();
        self.images
            .iter()
            .filter(move |image| image.kind != ImageKind::Ptx || !cubins.contains(&image.arch))
    }

    /// Whether an image that was not read could hold a kernel that is not known.
    pub(crate) fn may_hide_kernels(&self) -> bool {
        self.distinct_images().any(Image::is_unread)
    }
}
