use super::Function;
use crate::fault::Cause;
#[cfg(feature = "cli")]
use crate::fault::Fault;
use crate::gpu::{Arch, Version};

/// One entry of a module: its code for one architecture.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Image {
    /// The form of the code.
    pub kind: ImageKind,
    /// The kind as a fatbin entry's header numbers it.
    pub raw_kind: Option<u16>,
    /// What it was compiled for.
    pub arch: Option<Arch>,
    /// PTX's ISA version, or another kind's format version.
    pub version: Option<Version>,
    /// Whether it was built with `-G`.
    pub debug: bool,
    /// The system that the host code was built for.
    pub host_system: Option<HostSystem>,
    /// How the payload is stored.
    pub compression: Compression,
    /// Whether `-concat` compressed it together with others.
    pub concatenated: bool,
    /// Its size in the file; in a `-concat` group, its share.
    pub stored_bytes: u64,
    /// Its size once decompressed.
    pub expanded_bytes: u64,
    /// The source path, which nvcc records under `-lineinfo` and `-G`.
    pub identifier: Option<String>,
    /// The CUDA release that built a cubin.
    pub toolkit: Option<Version>,
    /// Whether a cubin is input to the device linker.
    pub relocatable: bool,
    /// `None` if the payload was not read, could not be read, or is neither a cubin nor PTX.
    pub functions: Option<Vec<Function>>,
    /// Why the payload could not be read.
    pub error: Option<String>,
    pub(crate) error_cause: Cause,
    /// The name of the source file, where a cubin's symbols tell it.
    pub(crate) source_file: Option<Box<str>>,
}

/// The form of an image's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ImageKind {
    /// Machine code.
    Cubin,
    /// Text that the driver compiles.
    Ptx,
    /// Input to link-time optimisation.
    LtoIr,
    /// PTX kept by `-dlink --relocatable-ptx`.
    RelocatablePtx,
    /// CUDA Tile IR.
    TileIr,
    /// A container in the format that preceded today's fatbin.
    OldFatbin,
    /// A clang offload image that is not a cubin, PTX or a fatbin.
    Offload,
    /// An entry of a kind that this version does not know; see `raw_kind`.
    Unknown,
    /// A fatbin inside an object that awaits the host's link-time optimisation.
    HostLto,
}

/// How an image's payload is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// As it is.
    None,
    /// One LZ4 block.
    Lz4,
    /// One zstd frame.
    Zstd,
    /// In a way that this version cannot undo.
    Unknown,
    /// One zlib stream.
    Zlib,
}

/// The system that an image's host code was built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HostSystem {
    /// Linux.
    Linux,
    /// Windows.
    Windows,
}

impl Image {
    #[cfg(feature = "cli")]
    pub(crate) fn fault(&self) -> Option<Fault> {
        Some(Fault::new(self.error_cause, self.error.as_ref()?))
    }

    /// An image of which only the kind and size are known so far.
    pub(crate) fn new(kind: ImageKind, bytes: u64) -> Self {
        Self {
            kind,
            raw_kind: None,
            arch: None,
            version: None,
            debug: false,
            host_system: None,
            compression: Compression::None,
            concatenated: false,
            stored_bytes: bytes,
            expanded_bytes: bytes,
            identifier: None,
            toolkit: None,
            source_file: None,
            relocatable: false,
            functions: None,
            error: None,
            error_cause: Cause::Damage,
        }
    }

    /// The architecture as nvcc's `code=` names it: `sm_90a`, `compute_90`, `lto_90`.
    pub(crate) fn label(&self) -> Option<String> {
        let prefix = match self.kind {
            ImageKind::Ptx | ImageKind::RelocatablePtx => "compute",
            ImageKind::LtoIr => "lto",
            _ => "sm",
        };
        self.arch.map(|arch| {
            if arch.gfx.is_some() { arch.to_string() } else { format!("{prefix}_{arch}") }
        })
    }
}

#[cfg(feature = "cli")]
mod judged {
    use super::{Compression, Function, Image, ImageKind};
    use crate::gpu::Target;
    use crate::gpu::driver::Need;

    impl Image {
        /// `None` for the kinds that no driver loads.
        pub(crate) fn target(&self) -> Option<Target> {
            match self.kind {
                ImageKind::Cubin => self.arch.map(Target::Cubin),
                ImageKind::Ptx => self.arch.map(Target::Ptx),
                _ => None,
            }
        }

        /// What this is, if it is in a form of which nothing can be read.
        pub(crate) fn unknown_form(&self) -> Option<String> {
            Some(match self.kind {
                ImageKind::Unknown => format!("an unknown kind ({:#x})", self.raw_kind?),
                ImageKind::OldFatbin => "the old fatbin format (0x1EE55A01)".into(),
                ImageKind::Offload => "a clang offload format".into(),
                ImageKind::HostLto => "a host LTO object".into(),
                _ => return None,
            })
        }

        /// Whether this is a cubin or PTX whose payload nobody has tried to read.
        pub(crate) fn is_unread(&self) -> bool {
            self.target().is_some() && self.functions.is_none() && self.error.is_none()
        }

        pub(crate) fn is_amds(&self) -> bool {
            self.arch.is_some_and(|arch| arch.gfx.is_some())
        }

        /// The kernels that rules judge.
        pub(crate) fn kernels(&self) -> impl Iterator<Item = &Function> {
            let functions = self.functions.iter().flatten();
            functions.filter(|function| function.kernel && !function.name.is_cub_placeholder())
        }

        /// The feature of this image that asks for the newest driver.
        pub(crate) fn need(&self) -> Option<Need> {
            if self.is_amds() {
                return None;
            }
            let code = match self.kind {
                ImageKind::Ptx => self.version.map(Need::Ptx),
                _ => self.toolkit.map(Need::Toolkit),
            };
            let zstd = (self.compression == Compression::Zstd).then_some(Need::Zstd);
            let concat = self.concatenated.then_some(Need::Concat);
            Need::strictest([code, zstd, concat].into_iter().flatten())
        }
    }
}
