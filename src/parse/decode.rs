//! Completes an image from its payload, and holds the payload against the entry header.

use std::io;

use super::{Depth, cubin, fatbin, ptx};
use crate::bytes::{Bytes, invalid};
use crate::gpu::{Arch, Version};
use crate::inventory::code::WatchedLines;
use crate::inventory::{Function, Image, ImageKind};
use crate::names::Interner;

/// What a cubin or PTX payload says of itself.
pub(super) struct PayloadFacts {
    pub arch: Arch,
    pub isa: Option<Version>,
    pub toolkit: Option<Version>,
    pub source_file: Option<Box<str>>,
    pub debug: bool,
    pub relocatable: bool,
    pub functions: Vec<Function>,
    /// Where the content ends and padding starts.
    pub used_bytes: usize,
}

/// How much to make of a payload that is expanded anyway.
#[derive(Clone, Copy)]
pub(super) struct PayloadDetail<'a> {
    pub depth: Depth,
    /// Below `Depth::Counts`, the size from which a stack's contents are wanted.
    pub stacks_from: Option<u64>,
    /// Whether to hold a recorded stack of 0 against the code, all of which that reads.
    pub checks_stacks: bool,
    pub watched: Option<&'a WatchedLines>,
}

impl PayloadDetail<'_> {
    pub fn wants_stack_of(self, function: &Function) -> bool {
        let bytes = if function.local_unbounded {
            u64::MAX
        } else {
            function.local_bytes.unwrap_or(0).into()
        };
        let is_wanted =
            self.depth == Depth::Counts || self.stacks_from.is_some_and(|from| bytes >= from);
        is_wanted && function.kernel && (bytes > 0 || function.spill_instructions > Some(0))
    }
}

/// `None` for the kinds that hold nothing we can read.
pub(super) fn contents(
    image: &Image,
    payload: &[u8],
    names: &Interner,
    detail: PayloadDetail,
) -> io::Result<Option<PayloadFacts>> {
    #[cfg(feature = "cli")]
    if image.arch.map_or(super::amd::is_code_object(payload), |arch| arch.gfx.is_some())
        && image.raw_kind.is_none()
    {
        return super::amd::code_object::read(image, Bytes::Memory(payload), names).map(Some);
    }
    let contents = match image.kind {
        ImageKind::Cubin => cubin::read(payload, names, detail)?,
        ImageKind::Ptx => ptx::read(payload, names, detail.depth)?,
        ImageKind::Unknown => return Ok(None),
        _ if cubin::is_cubin(payload) => {
            return Err(invalid("it holds a cubin, but its header gives another kind"));
        }
        _ => return Ok(None),
    };
    if image.arch.is_some() && !agrees(image, contents.arch) {
        return Err(invalid(format!("it holds code for sm_{}", contents.arch)));
    }
    fatbin::check_padding(Bytes::Memory(payload), contents.used_bytes as u64)?;
    Ok(Some(contents))
}

/// Whether the first bytes of a payload bear out its header.
pub(super) fn is_confirmed_by(image: &Image, head: &[u8]) -> bool {
    #[cfg(feature = "cli")]
    if let Some(declared) = image.arch.and_then(|arch| arch.gfx) {
        return super::amd::code_object::target(head)
            .is_some_and(|own| own.name() == declared.name());
    }
    let arch = match image.kind {
        ImageKind::Cubin => cubin::arch_in_header(head),
        ImageKind::Ptx => ptx::arch_in_header(head),
        _ => None,
    };
    arch.is_some_and(|arch| agrees(image, arch))
}

/// A cubin does not reliably record its suffix, so there the entry header decides.
fn agrees(image: &Image, found: Arch) -> bool {
    image.arch.is_some_and(|declared| {
        declared == found || image.kind == ImageKind::Cubin && declared.number == found.number
    })
}

impl PayloadFacts {
    pub fn complete(self, image: &mut Image) {
        image.arch = image.arch.or(Some(self.arch));
        image.version = self.isa.or(image.version);
        image.toolkit = self.toolkit;
        image.source_file = self.source_file;
        image.debug |= self.debug;
        image.relocatable = self.relocatable;
        image.functions = Some(self.functions);
    }
}
