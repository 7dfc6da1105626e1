//! Decompresses payloads, whole or just their first bytes.

use std::cell::RefCell;
use std::io::{self, BufReader, Read};

use zstd::zstd_safe::{self, DCtx, ResetDirective};

use super::buffers::Pool;
use super::layout::Payload;
use crate::bytes::{Bytes, invalid};
use crate::inventory::Compression;

/// Holds a cubin's ELF header, or PTX up to its `.target`.
const PEEK_BYTES: usize = 512;

thread_local! {
    static ZSTD: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// Hands the expanded payload to `read`. Its sizes must have been checked against the limit.
pub(super) fn whole<T>(
    bytes: Bytes,
    payload: &Payload,
    pool: &Pool,
    read: impl FnOnce(&[u8]) -> T,
) -> io::Result<T> {
    let expanded_bytes = usize::try_from(payload.expanded_bytes).map_err(invalid)?;
    let stored_bytes = match payload.compression {
        Compression::None => 0,
        Compression::Unknown => return Err(invalid("its compression is not one that we know")),
        _ => usize::try_from(payload.stored_bytes).map_err(invalid)?,
    };
    let mut buffer = pool.take(expanded_bytes.saturating_add(stored_bytes))?;
    let (stored, rest) = buffer.split_at_mut(stored_bytes);
    let expanded = &mut rest[..expanded_bytes];
    let written = if payload.compression == Compression::None {
        bytes.fill(payload.offset, expanded)?;
        Ok(expanded_bytes)
    } else {
        bytes.fill(payload.offset, stored)?;
        decompress(payload.compression, stored, expanded)
    };
    match written {
        Ok(written) if written == expanded_bytes => Ok(read(expanded)),
        Ok(written) => Err(invalid(format!(
            "it expands to {written} bytes, not the declared {expanded_bytes}"
        ))),
        Err(error) => Err(invalid(format!("it does not decompress: {error}"))),
    }
}

fn decompress(compression: Compression, stored: &[u8], expanded: &mut [u8]) -> io::Result<usize> {
    if compression == Compression::Lz4 {
        return lz4_flex::block::decompress_into(stored, expanded).map_err(invalid);
    }
    #[cfg(feature = "cli")]
    if compression == Compression::Zlib {
        let mut decoder = flate2::bufread::ZlibDecoder::new(stored);
        decoder.read_exact(expanded)?;
        // Only a read past the end has the checksum checked.
        return Ok(expanded.len() + decoder.read(&mut [0])?);
    }
    ZSTD.with_borrow_mut(|context| context.decompress(expanded, stored))
        .map_err(|code| invalid(zstd_safe::get_error_name(code)))
}

/// The first bytes of the expanded payload, as far as they can be had cheaply.
pub(super) fn head(bytes: Bytes, payload: &Payload) -> io::Result<Vec<u8>> {
    let stored = bytes.window(payload.offset, payload.stored_bytes)?;
    match payload.compression {
        Compression::Lz4 => {
            // The decoder gives up where the input is cut, having written what came before.
            let mut head = vec![0; 16 * PEEK_BYTES];
            let _cut = lz4_flex::block::decompress_into(&stored.up_to(0, head.len())?, &mut head);
            Ok(head)
        }
        Compression::Zstd => ZSTD.with_borrow_mut(|context| {
            context.reset(ResetDirective::SessionOnly).map_err(invalid)?;
            let input = BufReader::with_capacity(16 * 1024, stored.cursor());
            let mut head = Vec::new();
            let decoder = zstd::Decoder::with_context(input, context);
            decoder.take(PEEK_BYTES as u64).read_to_end(&mut head).map(|_| head)
        }),
        _ => stored.up_to(0, PEEK_BYTES),
    }
}
