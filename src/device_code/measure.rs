//! Whether a kernel's figure is known, and why not.

use super::Row;
use crate::inventory::Function;
use crate::inventory::resource::Resource;

/// Why a kernel has no figure.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NoFigure {
    /// To follow "it".
    pub why: &'static str,
    pub cure: &'static str,
}

const PTX_ONLY: NoFigure =
    NoFigure { why: "is PTX only", cure: "add a cubin, which is where the figures are" };

const SPIRV_ONLY: NoFigure =
    NoFigure { why: "is SPIR-V only", cure: "add a gfx target, which is where the figures are" };

const NOT_IN_A_CODE_OBJECT: NoFigure = NoFigure {
    why: "is code for AMD's GPUs, which does not record that figure",
    cure: "keep that ceiling to the files for NVIDIA's GPUs",
};

const NOT_LINKED: NoFigure = NoFigure {
    why: "awaits its device link",
    cure: "check the linked library, or add the `-dlink` object",
};

impl Row<'_> {
    /// `Ok(None)` for PTX beside a cubin, which the cubin answers for.
    pub fn figure(&self, resource: Resource) -> Result<Option<u64>, NoFigure> {
        let is_ptx = self.slot.target.is_ptx();
        if self.set.is_prelink || !is_ptx && self.awaits_link() {
            return Err(NOT_LINKED);
        }
        match is_ptx {
            true if self.set.is_ptx_only(self.kernel) && self.slot.image.is_amds() => {
                Err(SPIRV_ONLY)
            }
            false if self.slot.image.is_amds() => {
                resource.of(self.function).map(Some).ok_or(NOT_IN_A_CODE_OBJECT)
            }
            true if self.set.is_ptx_only(self.kernel) => Err(PTX_ONLY),
            true => Ok(None),
            false => resource.of(self.function).map(Some).ok_or_else(|| not_recorded(resource)),
        }
    }

    /// Whether the figures are a cubin's, and no link will change them.
    pub fn is_measured(&self) -> bool {
        matches!(self.figure(Resource::Registers), Ok(Some(_)))
    }

    /// Some libraries ship relocatable cubins as final code; those do record a stack size.
    fn awaits_link(&self) -> bool {
        let Function { local_bytes, local_unbounded, .. } = self.function;
        self.slot.image.relocatable && local_bytes.is_none() && !local_unbounded
    }
}

fn not_recorded(resource: Resource) -> NoFigure {
    let why = match resource {
        Resource::Registers => "comes from a toolkit that did not record its registers",
        Resource::Local => "comes from a toolkit that did not record its local memory",
        Resource::Spills => "comes from a toolkit that did not record its spill instructions",
        Resource::Shared | Resource::Code => "comes from a toolkit that did not record its size",
    };
    NoFigure { why, cure: "build with CUDA 12.6 or later" }
}
