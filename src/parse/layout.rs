//! A file's modules as its headers give them, and where each image's payload lies.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;

use super::census::{Census, Item};
use super::format::{BinaryFormat, HEAD_BYTES, LONG_HEAD_BYTES};
use super::{amd, fatbin, host, offload, scan};
use crate::bytes::{Bytes, invalid};
use crate::fault::{Fault, past_limit};
use crate::gpu::Arch;
use crate::inventory::{Compression, Image, ImageKind, Inventory, Module, Role, Source};

/// Each kernel is judged against every architecture of its module. The most seen is 25.
const MAX_ARCHS_PER_MODULE: usize = 256;

/// Stored bytes that expand to one image, or to several under `-concat`.
pub(super) struct Payload {
    pub offset: u64,
    pub stored_bytes: u64,
    pub expanded_bytes: u64,
    pub compression: Compression,
    pub module: usize,
    /// Each image's index in the module, and its place in the expanded bytes.
    pub images: Vec<(usize, Range<u64>)>,
}

pub(super) struct Layout<'a> {
    pub inventory: Inventory,
    pub payloads: Vec<Payload>,
    pub census: &'a Census,
    pub reads_amd: bool,
    /// Those of the newest module.
    archs: BTreeSet<Arch>,
}

impl<'a> Layout<'a> {
    /// Bytes of no known format give `None`, unless `search_unknown` finds containers in them.
    pub fn read(
        bytes: Bytes,
        search_unknown: bool,
        reads_amd: bool,
        census: &'a Census,
    ) -> io::Result<Option<Self>> {
        let mut head = bytes.up_to(0, HEAD_BYTES)?;
        if BinaryFormat::is_undecided(&head) {
            head = bytes.up_to(0, LONG_HEAD_BYTES)?;
        }
        let format = BinaryFormat::of(&head);
        let source = match format {
            Some(BinaryFormat::Fatbin | BinaryFormat::Offload) => Source::Fatbin,
            Some(BinaryFormat::Amd) if reads_amd => {
                if amd::is_code_object(&head) {
                    Source::Cubin
                } else {
                    Source::Fatbin
                }
            }
            Some(BinaryFormat::Cubin) => Source::Cubin,
            Some(BinaryFormat::Ptx) => Source::Ptx,
            _ => Source::Host,
        };
        let mut layout = Self {
            inventory: Inventory::new(source),
            payloads: Vec::new(),
            census,
            reads_amd,
            archs: BTreeSet::new(),
        };
        let whole = 0..bytes.len();
        let result = match format {
            Some(BinaryFormat::Fatbin) => {
                fatbin::read_section(bytes, whole, Role::Linked, &mut layout)
            }
            Some(BinaryFormat::Offload) => offload::read_section(bytes, whole, &mut layout),
            Some(BinaryFormat::Cubin | BinaryFormat::Ptx) => {
                let kind = if source == Source::Ptx { ImageKind::Ptx } else { ImageKind::Cubin };
                layout.start_module(Role::Bare, whole.clone())?;
                layout.push_stored(kind, whole)
            }
            Some(BinaryFormat::Bitcode) => host::lto::read(bytes, &mut layout),
            Some(BinaryFormat::Amd) => amd::read(bytes, whole, Role::Bare, &mut layout),
            Some(format) => host::read(bytes, format, &mut layout),
            None if search_unknown && BinaryFormat::is_damaged(&head) => {
                Err(invalid("its first bytes are damaged"))
            }
            // Nothing shows that host code chooses among these, so they must not cover for each other.
            None if search_unknown => scan::read(bytes, Role::Linked, &mut layout),
            None => Ok(()),
        };
        layout.note(result);
        census.check()?;
        let Inventory { host, modules, damage, amd_targets, .. } = &layout.inventory;
        let found =
            host.is_some() || amd_targets.is_some() || !modules.is_empty() || !damage.is_empty();
        Ok(found.then_some(layout))
    }

    pub fn note(&mut self, result: io::Result<()>) {
        if let Err(Fault { cause, reason }) = result.map_err(Fault::from) {
            self.inventory.damage.push(reason);
            self.inventory.damage_causes.push(cause);
        }
    }

    pub fn start_module(&mut self, role: Role, range: Range<u64>) -> io::Result<()> {
        self.census.add(Item::Module, 1)?;
        self.archs.clear();
        let offset = range.start;
        let stored_bytes = range.end - range.start;
        self.inventory.modules.push(Module { role, offset, stored_bytes, images: Vec::new() });
        Ok(())
    }

    /// Adds an image to the newest module, and gives its index there.
    pub fn push_image(&mut self, image: Image) -> io::Result<usize> {
        self.census.add(Item::Image, 1)?;
        self.archs.extend(image.arch);
        if self.archs.len() > MAX_ARCHS_PER_MODULE {
            return Err(past_limit(format!(
                "it exceeds the limit of {MAX_ARCHS_PER_MODULE} architectures for one module"
            )));
        }
        Ok(self.inventory.modules.last_mut().map_or(0, |module| {
            module.images.push(image);
            module.images.len() - 1
        }))
    }

    /// Names a range whose device code we cannot read.
    pub fn push_unknown(&mut self, kind: ImageKind, range: Range<u64>) -> io::Result<()> {
        let bytes = range.end - range.start;
        self.start_module(Role::Prelink, range)?;
        self.push_image(Image::new(kind, bytes)).map(drop)
    }

    pub fn newest_module(&self) -> usize {
        self.inventory.modules.len().saturating_sub(1)
    }

    /// Adds an image that has no entry header, so that only its payload can describe it.
    pub fn push_stored(&mut self, kind: ImageKind, range: Range<u64>) -> io::Result<()> {
        let bytes = range.end - range.start;
        let index = self.push_image(Image::new(kind, bytes))?;
        self.payloads.push(Payload {
            offset: range.start,
            stored_bytes: bytes,
            expanded_bytes: bytes,
            compression: Compression::None,
            module: self.newest_module(),
            images: vec![(index, 0..bytes)],
        });
        Ok(())
    }
}
