//! What each image costs in a compressed package: the bytes that leaving it out would save.
//!
//! Images of one module are much alike, so a compressor stores each as its difference from its
//! neighbours. Each is therefore compressed again between them, and they once more without it.

use std::cell::RefCell;
use std::io::{self, Write};
use std::ops::Range;

use flate2::write::DeflateEncoder;
use rayon::prelude::*;
use zstd::zstd_safe::{CCtx, CParameter, ResetDirective};

use crate::bytes::{Bytes, share_of};
use crate::gpu::Target;
use crate::input::format::Codec;
use crate::inventory::{Compression, Image, Inventory, Module};

const DEFLATE_WINDOW: u64 = 32 << 10;
const WIDE_WINDOW_BITS: u32 = 24;

/// zlib-rs trades size for speed at level 6. This one comes closest to zlib's 6, which most tools use.
const DEFLATE_LEVEL: flate2::Compression = flate2::Compression::new(7);

/// Higher levels, which packages often use, would take minutes.
const ZSTD_LEVEL: i32 = 9;

thread_local! {
    /// A new compressor for each image would fragment the heap by gigabytes.
    static DEFLATE: RefCell<DeflateEncoder<ByteCounter>> =
        RefCell::new(DeflateEncoder::new(ByteCounter(0), DEFLATE_LEVEL));
    static ZSTD: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
}

/// The compression around a file, by how far back it looks for repeats.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Packing {
    None,
    /// Weighed with deflate.
    Narrow,
    /// Weighed with zstd.
    Wide,
}

impl Packing {
    pub fn of(codec: Codec) -> Self {
        match codec {
            Codec::Gzip | Codec::Lz4 => Self::Narrow,
            Codec::Zstd | Codec::Xz | Codec::Lzma | Codec::Bzip2 => Self::Wide,
        }
    }
}

/// In the order of `Inventory::images`. Neighbours that are both `dropped` are weighed as one, and
/// share the saving, since neither would be there to stand in for the other.
pub(super) fn costs(
    bytes: Bytes,
    inventory: &Inventory,
    packing: Packing,
    dropped: &[Target],
) -> io::Result<Vec<u64>> {
    let mut runs = Vec::new();
    for module in &inventory.modules {
        // The images fill the module, after its header.
        let mut start =
            (module.offset + module.stored_bytes).saturating_sub(stored(&module.images));
        for images in module.images.chunk_by(|a, b| is_among(a, dropped) && is_among(b, dropped)) {
            runs.push((module, images, start..start + stored(images)));
            start += stored(images);
        }
    }
    let shares = runs.into_par_iter().with_max_len(1).map(|(module, images, range)| {
        let saved = saving(bytes, module, images, range, packing)?;
        let whole = stored(images).max(1);
        Ok(Vec::from_iter(images.iter().map(|image| share_of(saved, image.stored_bytes, whole))))
    });
    Ok(shares.collect::<io::Result<Vec<_>>>()?.concat())
}

fn is_among(image: &Image, targets: &[Target]) -> bool {
    image.target().is_some_and(|target| targets.contains(&target))
}

fn feed(bytes: Bytes, parts: &[Range<u64>], encoder: &mut dyn Write) -> io::Result<()> {
    for part in parts {
        io::copy(&mut bytes.window(part.start, part.end - part.start)?.cursor(), encoder)?;
    }
    Ok(())
}
fn stored(images: &[Image]) -> u64 {
    images.iter().map(|image| image.stored_bytes).sum()
}

fn saving(
    bytes: Bytes,
    module: &Module,
    images: &[Image],
    run: Range<u64>,
    packing: Packing,
) -> io::Result<u64> {
    let length = run.end - run.start;
    // The limit by length keeps the work in proportion to the file.
    let reach = match packing {
        Packing::None => return Ok(length),
        _ if images.iter().all(|image| image.compression == Compression::Zstd) => 0,
        Packing::Narrow => DEFLATE_WINDOW.min(8 * length),
        Packing::Wide => (1 << WIDE_WINDOW_BITS).min(length + length / 2),
    };
    let before = run.start.saturating_sub(reach).max(module.offset).min(run.start)..run.start;
    let after = run.end..(run.end + reach).min(module.offset + module.stored_bytes).max(run.end);
    let with = compressed(bytes, &[before.clone(), run, after.clone()], packing)?;
    Ok(with.saturating_sub(compressed(bytes, &[before, after], packing)?))
}

/// The size of some parts of a file, put together and compressed.
fn compressed(bytes: Bytes, parts: &[Range<u64>], packing: Packing) -> io::Result<u64> {
    let length: u64 = parts.iter().map(|part| part.end - part.start).sum();

    if length == 0 {
        return Ok(0);
    }
    if packing == Packing::Wide {
        return ZSTD.with_borrow_mut(|context| {
            let reset = context.reset(ResetDirective::SessionOnly);
            reset.map_err(|code| io::Error::other(zstd::zstd_safe::get_error_name(code)))?;
            let mut encoder = zstd::Encoder::with_context(ByteCounter(0), context);
            encoder.set_parameter(CParameter::CompressionLevel(ZSTD_LEVEL))?;
            encoder.set_pledged_src_size(Some(length))?;
            encoder.window_log(WIDE_WINDOW_BITS + 1)?;
            feed(bytes, parts, &mut encoder)?;
            Ok(encoder.finish()?.0)
        });
    }
    DEFLATE.with_borrow_mut(|encoder| {
        let fed = feed(bytes, parts, encoder);
        let size = encoder.reset(ByteCounter(0))?;
        fed.map(|()| size.0)
    })
}

/// Counts bytes, and keeps none.
struct ByteCounter(u64);

impl Write for ByteCounter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
