//! Compression around a whole file.

use std::io::{self, BufRead, BufReader, Read};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use liblzma::bufread::XzDecoder;
use liblzma::stream::{CONCATENATED, Stream};
use lz4_flex::frame::FrameDecoder;

use super::{Format, Named};
use crate::bytes::{Bytes, invalid};
use crate::fault::past_limit;
use crate::fields::Fields;
use crate::input::limit::Budget;
use crate::parse::format::HEAD_BYTES;

pub(super) const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
pub(super) const LZ4: &[u8] = b"\x04\x22\x4d\x18";

/// For one decoder: four times what `xz -9` needs, and twice what `zstd --long` does.
const MAX_MEMORY_BYTES: u64 = 256 << 20;

const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub(in crate::input) enum Codec {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
    Lz4,
    /// The format before xz.
    Lzma,
}

impl Codec {
    /// `None` if the bytes are not compressed, or cannot be read.
    pub fn of(bytes: Bytes) -> Option<Self> {
        match Format::of(&bytes.up_to(0, HEAD_BYTES).ok()?, Named::Other)? {
            Format::Compressed(codec) => Some(codec),
            _ => None,
        }
    }

    pub fn decoder<'a>(self, stream: impl Read + 'a) -> io::Result<impl Read + 'a> {
        let frame = self.frame(BufReader::with_capacity(BUFFER_BYTES, stream))?;
        Ok(Frames { codec: self, frame: Some(frame) })
    }

    fn frame<R: BufRead>(mut self, mut stream: R) -> io::Result<Decompressor<R>> {
        // zstd's decoder passes over a skippable frame, and only what follows shows whose it was.
        if matches!(self, Self::Zstd | Self::Lz4) {
            match stream.fill_buf()? {
                head if head.starts_with(LZ4) => self = Self::Lz4,
                head if head.starts_with(ZSTD) || is_skippable_frame(head) => self = Self::Zstd,
                _ => {}
            }
        }
        Ok(match self {
            Self::Gzip => Decompressor::Gzip(GzDecoder::new(stream)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(stream)?.single_frame();
                decoder.window_log_max(MAX_MEMORY_BYTES.ilog2())?;
                Decompressor::Zstd(decoder)
            }
            Self::Bzip2 => Decompressor::Bzip2(BzDecoder::new(stream)),
            Self::Lz4 => Decompressor::Lz4(FrameDecoder::new(stream)),
            Self::Lzma => Decompressor::Xz(XzDecoder::new_stream(
                stream,
                Stream::new_lzma_decoder(MAX_MEMORY_BYTES)?,
            )),
            Self::Xz => {
                let decoder = Stream::new_stream_decoder(MAX_MEMORY_BYTES, CONCATENATED)?;
                Decompressor::Xz(XzDecoder::new_stream(stream, decoder))
            }
        })
    }
}

/// zstd and LZ4 share these, and parallel compressors start with one.
pub(super) fn is_skippable_frame(head: &[u8]) -> bool {
    head.u32_at(0) & !0xF == 0x184D_2A50
}

/// LZMA has no magic. Its header is a byte of settings, the dictionary's size and the data's, and
/// the data starts with a zero.
pub(super) fn could_be_lzma(head: &[u8]) -> bool {
    let size = head.u64_at(5);
    head.get(13) == Some(&0) && head[0] < 225 && (size == u64::MAX || size < 1 << 38)
}

/// Every compressor rounds its dictionary to a number with one or two bits set, or to whole MiB.
pub(super) fn is_lzma_header(head: &[u8]) -> bool {
    let dictionary = head.u32_at(1);
    let is_round = dictionary >= 4096
        && (matches!(dictionary >> dictionary.trailing_zeros(), 1 | 3)
            || dictionary.is_multiple_of(1 << 20));
    could_be_lzma(head) && is_round && head.u64_at(5) > 0
}

/// What `bytes` expand to, at the budget's cost.
pub(in crate::input) fn expanded<'a>(
    bytes: Bytes<'a>,
    codec: Option<Codec>,
    budget: &'a Budget,
) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match codec {
        Some(codec) => Box::new(budget.meter(codec.decoder(bytes.cursor())?)),
        None => Box::new(bytes.cursor()),
    })
}

/// The libraries tell a lack of memory from damage only in words.
fn worded(error: io::Error) -> io::Error {
    let text = error.to_string();
    if text.contains("memory limit") || text.contains("too much memory") {
        let limit = MAX_MEMORY_BYTES;
        return past_limit(format!(
            "it exceeds the memory limit of {limit} bytes for decompression"
        ));
    }
    error
}

enum Decompressor<R: BufRead> {
    Gzip(GzDecoder<R>),
    Zstd(zstd::Decoder<'static, R>),
    Xz(XzDecoder<R>),
    Bzip2(BzDecoder<R>),
    Lz4(FrameDecoder<R>),
}

/// Reads frames that follow each other, and passes over the zeros with which bsdtar pads a pipe.
struct Frames<R: BufRead> {
    codec: Codec,
    frame: Option<Decompressor<R>>,
}

impl<R: BufRead> Read for Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = match &mut self.frame {
                Some(Decompressor::Gzip(frame)) => frame.read(buffer)?,
                Some(Decompressor::Zstd(frame)) => frame.read(buffer).map_err(worded)?,
                Some(Decompressor::Xz(frame)) => frame.read(buffer).map_err(worded)?,
                Some(Decompressor::Bzip2(frame)) => frame.read(buffer)?,
                Some(Decompressor::Lz4(frame)) => {
                    frame.read(buffer).map_err(|error| invalid(format!("LZ4: {error}")))?
                }
                None => 0,
            };
            let mut rest = match self.frame.take_if(|_| count == 0 && !buffer.is_empty()) {
                Some(Decompressor::Gzip(frame)) => frame.into_inner(),
                Some(Decompressor::Zstd(frame)) => frame.finish(),
                Some(Decompressor::Xz(frame)) => frame.into_inner(),
                Some(Decompressor::Bzip2(frame)) => frame.into_inner(),
                Some(Decompressor::Lz4(frame)) => frame.into_inner(),
                None => return Ok(count),
            };
            skip_zeros(&mut rest)?;
            if !rest.fill_buf()?.is_empty() {
                self.frame = Some(self.codec.frame(rest)?);
            }
        }
    }
}

pub(super) fn skip_zeros(stream: &mut impl BufRead) -> io::Result<()> {
    while let zeros @ 1.. = stream.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
        stream.consume(zeros);
    }
    Ok(())
}
