//! Fatbin containers and their entry headers. docs/formats.md has the layout.

use std::io;
use std::ops::Range;

use memchr::{memchr, memmem};

use super::cubin;
use super::layout::{Layout, Payload};
use crate::bytes::{Bytes, invalid, share_of};
use crate::fields::Fields;
use crate::gpu::{Arch, Suffix, Version};
use crate::inventory::{Compression, HostSystem, Image, ImageKind, Role};

pub(super) const MAGIC: u32 = 0xBA55_ED50;
pub(super) const OLD_MAGIC: u32 = 0x1EE5_5A01;

/// The magic, version 1 and a header size of 16.
pub(super) const SIGNATURE: [u8; 8] = [0x50, 0xED, 0x55, 0xBA, 1, 0, 16, 0];

const CONTAINER_HEADER: u64 = 16;
const ENTRY_HEADER: u64 = 64;
const GROUP_KIND: u16 = 0x100;
const MAX_IDENTIFIER_BYTES: u64 = 4096;
const MAX_OPTIONS_BYTES: usize = 4096;

const DEBUG: u64 = 0x2;
const LINUX: u64 = 0x10;
const WINDOWS: u64 = 0x40;
const OLD_COMPRESSION: u64 = 0x1000;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const SCRAMBLED: u64 = 0x1_0000;
const SPECIFIC: u64 = 0x10_0000;
const FAMILY: u64 = 0x20_0000;

/// Reads a range that must hold nothing but containers and zero padding.
pub(super) fn read_section(
    bytes: Bytes,
    section: Range<u64>,
    role: Role,
    layout: &mut Layout,
) -> io::Result<()> {
    let bytes = bytes.window(0, section.end)?;
    let mut at = section.start;
    while let Some(start) = bytes.skip_zeros(at)? {
        at = if bytes.up_to(start, 4)?.u32_at(0) == OLD_MAGIC {
            let next = bytes.find(start..section.end, |chunk| memmem::find(chunk, &SIGNATURE))?;
            let end = next.unwrap_or(section.end);
            layout.start_module(role, start..end)?;
            layout.push_image(Image::new(ImageKind::OldFatbin, end - start))?;
            end
        } else {
            read_container(bytes, start, role, layout)?
        };
    }
    Ok(())
}

/// Adds the container at `start` to the layout, and gives its end.
pub(super) fn read_container(
    bytes: Bytes,
    start: u64,
    role: Role,
    layout: &mut Layout,
) -> io::Result<u64> {
    let header = bytes.up_to(start, CONTAINER_HEADER as usize)?;
    if !header.starts_with(&SIGNATURE) {
        return Err(invalid(format!("the bytes at {start:#x} are neither a fatbin nor padding")));
    }
    let end = (start + CONTAINER_HEADER).checked_add(header.u64_at(8));
    let container = end.and_then(|end| bytes.window(0, end).ok());
    let container =
        container.ok_or_else(|| invalid(format!("the fatbin at {start:#x} is cut short")))?;
    layout.start_module(role, start..container.len())?;
    let mut at = start + CONTAINER_HEADER;
    while at < container.len() {
        at = read_entry(container, at, layout)
            .map_err(|error| invalid(format!("the fatbin entry at {at:#x} is damaged: {error}")))?;
    }
    Ok(at)
}

/// Whether an entry follows the container header at `start`, or a damaged one in a size that fits.
pub(super) fn has_entry(bytes: Bytes, start: u64) -> bool {
    let Ok(head) = bytes.array::<24>(start) else { return false };
    let size = head.u64_at(8);
    let entry = &head[CONTAINER_HEADER as usize..];
    let fits = size % 8 == 0 && (ENTRY_HEADER..bytes.len() - start).contains(&size);
    let is_partly_one = entry.u16_at(2) == 0x0101
        || matches!(entry.u16_at(0), 1 | 2) && entry.u16_at(2).to_le_bytes().contains(&1);
    is_entry(entry) || fits && is_partly_one
}

/// Whether `head` starts like an entry header.
pub(super) fn is_entry(head: &[u8]) -> bool {
    let size = u64::from(head.u32_at(4));
    head.u16_at(0) != 0 && head.u16_at(2) == 0x0101 && size >= ENTRY_HEADER && size % 8 == 0
}

/// Refuses an entry whose size has grown over its neighbour. `used` is its content's length.
pub(super) fn check_padding(payload: Bytes, used: u64) -> io::Result<()> {
    let next = used.next_multiple_of(8);
    let has_room = payload.len().saturating_sub(next) >= ENTRY_HEADER;
    if has_room && is_entry(&payload.array::<8>(next)?) {
        return Err(invalid("its size hides another entry"));
    }
    Ok(())
}

fn read_entry(container: Bytes, at: u64, layout: &mut Layout) -> io::Result<u64> {
    let fields = container.array::<{ ENTRY_HEADER as usize }>(at)?;
    if !is_entry(&fields) {
        return Err(invalid("it has no valid header"));
    }
    let overruns = |_| invalid("it runs past the end of its container");
    let header = container.window(at, fields.u32_at(4).into()).map_err(overruns)?;
    let offset = at + header.len();
    let padded = container.window(offset, fields.u64_at(8)).map_err(overruns)?;
    let compression = compression(&fields);
    let (stored_bytes, expanded_bytes) = match (u64::from(fields.u32_at(0x10)), compression) {
        (0, _) | (_, Compression::None) => (padded.len(), padded.len()),
        (exact, _) if exact > padded.len() => return Err(invalid("its sizes disagree")),
        (exact, _) => (exact, fields.u64_at(0x38)),
    };
    let is_stored = compression == Compression::None;
    check_padding(padded, if is_stored { content_bytes(padded, &fields)? } else { stored_bytes })?;

    let entry_bytes = header.len() + padded.len();
    let members = if fields.u16_at(0) == GROUP_KIND {
        group_members(header, &fields, expanded_bytes)?
    } else {
        vec![(describe(header, &fields, expanded_bytes)?, 0..expanded_bytes)]
    };
    let mut images = Vec::with_capacity(members.len());
    for (mut image, range) in members {
        image.stored_bytes = share_of(entry_bytes, image.expanded_bytes, expanded_bytes);
        image.compression = compression;
        images.push((layout.push_image(image)?, range));
    }
    // LTO-IR is scrambled and holds no figures; a scrambled cubin is damage.
    let is_opaque =
        fields.u64_at(0x28) & SCRAMBLED != 0 && !matches!(fields.u16_at(0), 1 | 2 | GROUP_KIND);
    if !is_opaque {
        let module = layout.newest_module();
        layout.payloads.push(Payload {
            offset,
            stored_bytes,
            expanded_bytes,
            compression,
            module,
            images,
        });
    }
    Ok(at + entry_bytes)
}

/// Where a stored payload says that it ends, since its header gives only the padded size.
fn content_bytes(payload: Bytes, fields: &[u8]) -> io::Result<u64> {
    let end = match fields.u16_at(0) {
        0x01 => payload.find(0..payload.len(), |text| memchr(0, text))?.map(|nul| nul + 1),
        0x02 => Some(cubin::end_of_tables(&payload.up_to(0, 64)?, 0)),
        _ => None,
    };
    Ok(end.map_or(payload.len(), |end| end.min(payload.len())))
}

fn compression(fields: &[u8]) -> Compression {
    match fields.u64_at(0x28) & (OLD_COMPRESSION | LZ4 | ZSTD) {
        0 => Compression::None,
        LZ4 => Compression::Lz4,
        ZSTD => Compression::Zstd,
        _ => Compression::Unknown,
    }
}

/// What the 64 `fields` that start `header` say of an image.
fn describe(header: Bytes, fields: &[u8], expanded_bytes: u64) -> io::Result<Image> {
    let raw_kind = fields.u16_at(0);
    let kind = match raw_kind {
        0x01 => ImageKind::Ptx,
        0x02 => ImageKind::Cubin,
        0x08 => ImageKind::LtoIr,
        0x40 => ImageKind::RelocatablePtx,
        0x80 => ImageKind::TileIr,
        _ => ImageKind::Unknown,
    };
    let flags = fields.u64_at(0x28);
    let mut suffix = (flags & FAMILY != 0).then_some(Suffix::Family);
    if flags & SPECIFIC != 0 || kind == ImageKind::Cubin && options_are_specific(header, fields) {
        suffix = Some(Suffix::Specific);
    }
    let system = match flags & (LINUX | WINDOWS) {
        0 => None,
        WINDOWS => Some(HostSystem::Windows),
        _ => Some(HostSystem::Linux),
    };
    let identifier = header
        .window(fields.u32_at(0x20).into(), fields.u32_at(0x24).into())
        .and_then(|text| text.up_to(0, MAX_IDENTIFIER_BYTES as usize))
        .map_err(|_| invalid("its identifier lies outside its header"))?;
    Ok(Image {
        raw_kind: Some(raw_kind),
        arch: Some(Arch::new(fields.u32_at(0x1C), suffix)),
        version: Some(Version::new(fields.u16_at(0x1A), fields.u16_at(0x18))),
        debug: flags & DEBUG != 0,
        host_system: system,
        identifier: (!identifier.is_empty()).then(|| String::from_utf8_lossy(&identifier).into()),
        ..Image::new(kind, expanded_bytes)
    })
}

/// From sm_100, a cubin's options are a NUL and then its `.nv.compat` records. A Tile kernel's cubin
/// has its `a` suffix only there, and a GPU holds it to that.
fn options_are_specific(header: Bytes, fields: &[u8]) -> bool {
    let options_at = u64::from(fields.u32_at(0x14));
    if fields.u32_at(0x1C) < 100 || options_at == 0 {
        return false;
    }
    let Ok(descriptor) = header.array::<8>(options_at) else { return false };
    let length = (descriptor.u32_at(4) as usize).min(MAX_OPTIONS_BYTES);
    let records = header.up_to(u64::from(descriptor.u32_at(0)) + 1, length);
    records.is_ok_and(|records| cubin::is_specific(&records))
}

/// Where a string ends, with its NUL, by its offset and its length.
fn end_of(span: &[u8]) -> u64 {
    u64::from(span.u32_at(0)) + u64::from(span.u32_at(4)) + 1
}

fn broken() -> io::Error {
    invalid("its table of images is inconsistent")
}

/// The images of a `-concat` entry, whose header holds a table of their headers.
fn group_members(
    header: Bytes,
    fields: &[u8],
    expanded_bytes: u64,
) -> io::Result<Vec<(Image, Range<u64>)>> {
    let table_at = u64::from(fields.u32_at(0x14));
    let counts = header.array::<8>(table_at).map_err(|_| broken())?;
    let table = header.window(table_at, counts.u32_at(4).into()).map_err(|_| broken())?;
    let mut at = 8;
    let mut used = 0;
    let mut members = Vec::new();
    while at < table.len() {
        let member = table.window(at, table.len() - at)?;
        let fields = member.array::<{ ENTRY_HEADER as usize }>(0).map_err(|_| broken())?;
        let start = u64::from(fields.u32_at(4));
        let end = start
            .checked_add(fields.u64_at(8))
            .filter(|&end| start >= used && end <= expanded_bytes);
        used = end.ok_or_else(broken)?;
        let image = Image { concatenated: true, ..describe(member, &fields, used - start)? };
        members.push((image, start..used));

        // A member header's length is not stored: it ends after whichever string comes last.
        let length = end_of(&fields[0x20..]).max(ENTRY_HEADER);
        let options_at = u64::from(fields.u32_at(0x14));
        let options_end = match options_at {
            0 => 0,
            _ => end_of(&member.array::<8>(options_at).map_err(|_| broken())?).max(options_at + 8),
        };
        at += length.max(options_end).next_multiple_of(8);
    }
    if members.is_empty() || members.len() as u64 != u64::from(counts.u32_at(0)) {
        return Err(broken());
    }
    Ok(members)
}
