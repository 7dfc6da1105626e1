//! clang's offload bundles, plain or compressed. docs/formats.md has the layout.

use std::io::{self, BufReader, Read};
use std::ops::Range;

use super::{COMPRESSED, note_targets};
use crate::bytes::{Bytes, invalid, share_of};
use crate::fault::unsupported;
use crate::fields::Fields;
use crate::gpu::{Arch, Gfx};
use crate::inventory::{Compression, Image, ImageKind, Role};
use crate::parse::host::lto::is_bitcode;
use crate::parse::layout::{Layout, Payload};
use crate::parse::offload::BUNDLE;

/// The most seen are 26 entries, and ids of 50 bytes.
const MAX_ENTRIES: u64 = 512;
const MAX_ID_BYTES: u64 = 256;

pub(super) struct Bundle {
    pub entries: Vec<Entry>,
    /// In the file.
    range: Range<u64>,
    stream: Option<Stream>,
}

pub(super) struct Entry {
    pub id: String,
    /// From the start of the bundle, once that is expanded.
    range: Range<u64>,
}

/// One stream holds a whole compressed bundle, with its table.
struct Stream {
    compression: Compression,
    start: u64,
    expanded_bytes: u64,
}

/// Those from `start` on. The first that is damaged is the last.
pub(super) fn all(bytes: Bytes<'_>, start: u64) -> impl Iterator<Item = io::Result<Bundle>> {
    let mut next = Some(start);
    std::iter::from_fn(move || {
        let bundle = bytes.skip_zeros(next.take()?).transpose()?.and_then(|at| {
            Bundle::read(bytes, at).map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!("the AMD bundle at {at:#x} cannot be read: {error}"),
                )
            })
        });
        next = bundle.as_ref().ok().map(|bundle| bundle.range.end);
        Some(bundle)
    })
}

impl Bundle {
    fn read(bytes: Bytes, start: u64) -> io::Result<Self> {
        let rest = bytes.window(start, bytes.len() - start)?;
        let head = rest.up_to(0, 32)?;
        if !head.starts_with(COMPRESSED) {
            let (entries, length) =
                read_table(&mut BufReader::with_capacity(2048, rest.cursor()), rest.len())?;
            return Ok(Self { entries, range: start..start + length, stream: None });
        }
        let (header_bytes, length, expanded_bytes) = match head.u16_at(4) {
            1 => (20, rest.len(), head.u32_at(8).into()),
            2 => (24, head.u32_at(8).into(), head.u32_at(12).into()),
            3 => (32, head.u64_at(8), head.u64_at(16)),
            _ => return Err(unsupported("its compression has a version that we do not know")),
        };
        let stored =
            length.checked_sub(header_bytes).and_then(|it| rest.window(header_bytes, it).ok());
        let stored = stored.ok_or_else(|| invalid("it is cut short"))?.cursor();
        let (compression, mut expanded): (_, Box<dyn Read>) = match head.u16_at(6) {
            0 => (Compression::Zlib, Box::new(flate2::read::ZlibDecoder::new(stored))),
            1 => (Compression::Zstd, Box::new(zstd::Decoder::new(stored)?.single_frame())),
            _ => return Err(unsupported("its compression is not one that we know")),
        };
        let (entries, _) = read_table(&mut expanded, expanded_bytes).map_err(invalid)?;
        let stream = Some(Stream { compression, start: start + header_bytes, expanded_bytes });
        Ok(Self { entries, range: start..start + length, stream })
    }

    pub fn add_to(self, bytes: Bytes, role: Role, layout: &mut Layout) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in
            self.entries.iter().filter(|it| !it.id.starts_with("host-") && !it.range.is_empty())
        {
            let is_unlinked = self.stream.is_none()
                && is_bitcode(&bytes.up_to(self.range.start + entry.range.start, 8)?);
            match entry.target().filter(|_| !is_unlinked) {
                Some(gfx) => entries.push((gfx, entry.range.clone())),
                None => {
                    layout.inventory.amd_targets.get_or_insert_default();
                    note_targets(entry.id.as_bytes(), layout);
                }
            }
        }
        if entries.is_empty() {
            return Ok(());
        }
        layout.start_module(role, self.range.clone())?;
        let module = layout.newest_module();
        let mut in_stream = Vec::new();
        for (gfx, range) in entries {
            let size = range.end - range.start;
            let mut image =
                Image::new(if gfx.is_spirv() { ImageKind::Ptx } else { ImageKind::Cubin }, size);
            image.arch = Some(Arch::of_amd(gfx));
            let Some(stream) = &self.stream else {
                let images = vec![(layout.push_image(image)?, 0..size)];
                let offset = self.range.start + range.start;
                let compression = Compression::None;
                layout.payloads.push(Payload {
                    offset,
                    stored_bytes: size,
                    expanded_bytes: size,
                    compression,
                    module,
                    images,
                });
                continue;
            };
            let share = share_of(self.range.end - stream.start, size, stream.expanded_bytes);
            image.compression = stream.compression;
            image.concatenated = true;
            image.stored_bytes = share;
            in_stream.push((layout.push_image(image)?, range));
        }
        if let Some(Stream { compression, start: offset, expanded_bytes }) = self.stream {
            let stored_bytes = self.range.end - offset;
            layout.payloads.push(Payload {
                offset,
                stored_bytes,
                expanded_bytes,
                compression,
                module,
                images: in_stream,
            });
        }
        Ok(())
    }
}

impl Entry {
    /// An id is like `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
    fn target(&self) -> Option<Gfx> {
        let (_, rest) = self.id.split_once("-amdhsa-")?;
        Gfx::parse(rest.trim_start_matches("unknown").trim_start_matches('-'))
    }
}

/// Also gives the bundle's length, which must not exceed `room`.
fn read_table(stream: &mut dyn Read, room: u64) -> io::Result<(Vec<Entry>, u64)> {
    let mut take = |bytes: u64| {
        let mut buffer = vec![0; bytes as usize];
        stream.read_exact(&mut buffer).map(|()| buffer)
    };
    let head = take(BUNDLE.len() as u64 + 8)?;
    let count = head.u64_at(BUNDLE.len());
    if !head.starts_with(BUNDLE.as_bytes()) || !(1..=MAX_ENTRIES).contains(&count) {
        return Err(invalid("it has no valid header"));
    }
    let mut entries = Vec::new();
    let mut length = head.len() as u64;
    let mut taken = 0u64;
    for _ in 0..count {
        let fields = take(24)?;
        let start = fields.u64_at(0);
        let size = fields.u64_at(8);
        let id_bytes = fields.u64_at(16);
        if id_bytes > MAX_ID_BYTES {
            return Err(invalid("its table is damaged"));
        }
        let id = String::from_utf8_lossy(&take(id_bytes)?).into();
        entries.push(Entry { id, range: start..start.saturating_add(size) });
        length += 24 + id_bytes;
        taken = taken.saturating_add(size);
    }
    length = entries.iter().map(|entry| entry.range.end).fold(length, u64::max);
    match (length > room, taken > length) {
        (true, _) => Err(invalid("it is cut short")),
        (_, true) => Err(invalid("its entries overlap")),
        _ => Ok((entries, length)),
    }
}
