//! Code for AMD's GPUs. Where a job does not want it read, it is only named, and cannot fail a file.

#[cfg(feature = "cli")]
mod bundle;
#[cfg(feature = "cli")]
pub(super) mod code_object;

use std::io;
use std::ops::Range;

use memchr::memmem;

use super::layout::Layout;
use super::offload::BUNDLE;
use crate::bytes::Bytes;
use crate::fields::Fields;

const EM_AMDGPU: u16 = 224;

/// Starts a compressed bundle.
const COMPRESSED: &[u8] = b"CCOB";

/// Far more than AMD has.
const MAX_TARGETS: usize = 256;

pub(super) fn is_code_object(head: &[u8]) -> bool {
    head.starts_with(b"\x7fELF") && head.u16_at(0x12) == EM_AMDGPU
}

/// Whether a file is a lone code object, or a bundle of them.
pub(super) fn is_amd(head: &[u8]) -> bool {
    is_code_object(head)
        || head.starts_with(BUNDLE.as_bytes()) && names_amd(head)
        || head.starts_with(COMPRESSED) && (1..=3).contains(&head.u16_at(4))
}

pub(super) fn names_amd(text: &[u8]) -> bool {
    memmem::find(text, b"amdgcn").is_some()
}

/// Notes each `gfx…` in text that names AMD's triple, as code that was not read.
pub(super) fn note_targets(text: &[u8], layout: &mut Layout) {
    if !names_amd(text) {
        return;
    }
    let targets = layout.inventory.amd_targets.get_or_insert_default();
    for at in memmem::find_iter(text, b"gfx") {
        let is_part =
            |byte: &&u8| byte.is_ascii_digit() || byte.is_ascii_lowercase() || **byte == b'-';
        let name: String =
            text[at..].iter().take(24).take_while(is_part).map(|&byte| char::from(byte)).collect();
        if name[3..].starts_with(|c: char| c.is_ascii_digit()) && targets.len() < MAX_TARGETS {
            targets.insert(name);
        }
    }
}

/// Reads a range that holds a code object, or bundles with zeros between them.
#[cfg(feature = "cli")]
pub(super) fn read(
    bytes: Bytes,
    range: Range<u64>,
    role: crate::inventory::Role,
    layout: &mut Layout,
) -> io::Result<()> {
    let bytes = bytes.window(0, range.end)?;
    let head = bytes.up_to(range.start, 64)?;
    if layout.reads_amd && is_code_object(&head) {
        layout.start_module(role, range.clone())?;
        return layout.push_stored(crate::inventory::ImageKind::Cubin, range);
    }
    if layout.reads_amd {
        return bundle::all(bytes, range.start)
            .try_for_each(|bundle| bundle?.add_to(bytes, role, layout));
    }
    let lone = code_object::target(&head).map(|gfx| gfx.to_string());
    layout.inventory.amd_targets.get_or_insert_default().extend(lone);
    // A library has one bundle for each translation unit, and a sample of them gives its targets.
    for bundle in bundle::all(bytes, range.start).take(4096).flatten() {
        for entry in bundle.entries.iter() {
            note_targets(entry.id.as_bytes(), layout);
        }
    }
    Ok(())
}

#[cfg(not(feature = "cli"))]
pub(super) fn read(
    _: Bytes,
    _: Range<u64>,
    _: crate::inventory::Role,
    layout: &mut Layout,
) -> io::Result<()> {
    layout.inventory.amd_targets.get_or_insert_default();
    Ok(())
}
