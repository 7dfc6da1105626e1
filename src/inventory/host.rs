use std::ops::Range;
use std::sync::Arc;

use super::dynamic::Dynamic;

/// How the name starts of the function that a device link defines.
pub(crate) const DEVICE_LINK: &str = "__cudaRegisterLinkedBinary";

/// A host binary's signs of CUDA use.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Host {
    /// The container format.
    pub format: HostFormat,
    /// What the binary is for.
    pub kind: HostKind,
    /// `x86_64`, `aarch64`, `ppc64` or `other`.
    pub machine: &'static str,
    /// The sections that GPU compilers write.
    pub sections: Vec<Section>,
    /// The CUDA libraries that it needs at run time.
    pub libraries: Vec<String>,
    /// The driver API functions that it imports, such as `cuLaunchKernel`.
    pub driver_imports: Vec<String>,
    /// The runtime API functions that it imports, such as `cudaMalloc`.
    pub runtime_imports: Vec<String>,
    pub(crate) dynamic: Arc<Dynamic>,
    /// Where its constant data lies in the file.
    pub(crate) read_only: Vec<Range<u64>>,
    /// Where its code and the names of its symbols lie, which are large and hold no string.
    pub(crate) without_strings: Vec<Range<u64>>,
    /// Whether this is the object that `nvcc -dlink` writes.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub(crate) is_device_link: bool,
    /// Whether gcc left code in it for link-time optimisation.
    pub(crate) has_lto_code: bool,
}

/// A host binary's container format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HostFormat {
    /// Linux.
    Elf,
    /// A Windows DLL or executable.
    Pe,
    /// A Windows object.
    Coff,
}

/// What a host binary is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HostKind {
    /// A shared library.
    Library,
    /// A program.
    Executable,
    /// Input to a linker.
    Object,
}

/// A section of a host binary.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Section {
    /// As the file spells it; PE cuts names to 8 bytes.
    pub name: String,
    /// Where it starts in the file; `None` if a debug-only file dropped its bytes.
    pub offset: Option<u64>,
    /// Its size.
    pub bytes: u64,
}

#[cfg(feature = "cli")]
impl Host {
    /// Why one might have expected device code in a binary that has none.
    pub(crate) fn sign_of_cuda(&self) -> Option<String> {
        // Its code was moved to archives, and has left a section like a debug-only file's.
        if self.sections.iter().any(|section| section.name.contains("kpack")) {
            return None;
        }
        if self.sections.iter().any(|section| section.offset.is_none()) {
            return Some("is a debug-only file: its device code section has no bytes".into());
        }
        let used = self
            .libraries
            .iter()
            .chain(&self.runtime_imports)
            .chain(&self.driver_imports)
            .next()?;
        Some(format!("uses CUDA ({used}), but has no kernel of its own"))
    }
}
