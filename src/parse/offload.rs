//! clang's offload records, which its new driver writes in place of a relocatable fatbin.

use std::io;
use std::ops::Range;

use memchr::memmem;

use super::bytes::{Bytes, Fields, invalid};
use super::fatbin;
use super::format::{Format, HEAD_BYTES};
use super::layout::Layout;
use crate::inventory::{Image, ImageKind, Role};

const MAGIC: [u8; 4] = [0x10, 0xFF, 0x10, 0xAD];
const HEADER_BYTES: usize = 32;

/// Starts clang's older bundles, and the names of the sections that hold their parts.
pub(super) const BUNDLE: &str = "__CLANG_OFFLOAD_BUNDLE__";

pub(super) fn is_offload(head: &[u8]) -> bool {
    head.starts_with(&MAGIC) || head.starts_with(BUNDLE.as_bytes()) && is_for_nvidia(head)
}

/// The same wrappers carry ROCm code, which is none of our business.
pub(super) fn is_for_nvidia(text: &[u8]) -> bool {
    memmem::find(text, b"nvptx").is_some()
}

/// Names a range whose device code we cannot read.
pub(super) fn push_unknown(range: Range<u64>, layout: &mut Layout) {
    let bytes = range.end - range.start;
    layout.start_module(Role::Prelink, range);
    layout.push_image(Image::new(ImageKind::Offload, bytes));
}

pub(super) fn read_section(
    bytes: Bytes,
    section: Range<u64>,
    layout: &mut Layout,
) -> io::Result<()> {
    let bytes = bytes.window(0, section.end)?;
    if bytes.up_to(section.start, BUNDLE.len())? == BUNDLE.as_bytes() {
        push_unknown(section, layout);
        return Ok(());
    }
    let mut at = section.start;
    let mut module = None;
    while let Some(start) =
        bytes.find(at..section.end, |chunk| chunk.iter().position(|&byte| byte != 0))?
    {
        let damaged = || invalid(format!("the offload record at {start:#x} is damaged"));
        let header = bytes.array::<HEADER_BYTES>(start).map_err(|_| damaged())?;
        let record = bytes.window(start, header.u64_at(8)).map_err(|_| damaged())?;
        if !header.starts_with(&MAGIC) || record.len() < HEADER_BYTES as u64 {
            return Err(damaged());
        }
        at = start + record.len();
        // The target triple is among the strings between the header and the image.
        let is_nvidia = is_for_nvidia(&record.up_to(0, 4096)?);
        if header.u32_at(4) != 1 {
            if is_nvidia {
                push_unknown(start..at, layout);
            }
            continue;
        }
        let entry = record.array::<40>(header.u64_at(16)).map_err(|_| damaged())?;
        let image = record.window(entry.u64_at(24), entry.u64_at(32)).map_err(|_| damaged())?;
        let image_at = start + entry.u64_at(24);
        let range = image_at..image_at + image.len();
        match Format::of(&image.up_to(0, HEAD_BYTES)?) {
            Some(Format::Fatbin) => fatbin::read_section(bytes, range, Role::Prelink, layout)?,
            Some(format @ (Format::Cubin | Format::Ptx)) => {
                // Each record is one architecture of the same translation unit.
                if module != Some(layout.newest_module()) {
                    layout.start_module(Role::Prelink, start..start);
                    module = Some(layout.newest_module());
                }
                if let Some(module) = layout.inventory.modules.last_mut() {
                    module.stored_bytes += record.len();
                }
                let kind = if format == Format::Ptx { ImageKind::Ptx } else { ImageKind::Cubin };
                layout.push_stored(kind, range);
            }
            _ if is_nvidia => push_unknown(start..at, layout),
            _ => {}
        }
    }
    Ok(())
}
