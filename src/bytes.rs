//! Bounds-checked, positioned access to bytes in memory or in a file.
//!
//! Positioned reads are as fast as a memory map, keep far less resident, and fail cleanly on a
//! file that shrinks.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

#[derive(Clone, Copy)]
pub(crate) enum Bytes<'a> {
    Memory(&'a [u8]),
    File { file: &'a File, start: u64, len: u64 },
}

impl<'a> Bytes<'a> {
    pub fn whole(file: &'a File) -> io::Result<Self> {
        Ok(Self::File { file, start: 0, len: file.metadata()?.len() })
    }

    pub fn len(self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::File { len, .. } => len,
        }
    }

    pub fn window(self, offset: u64, len: u64) -> io::Result<Self> {
        let end = offset.checked_add(len).filter(|&end| end <= self.len());
        let end = end.ok_or_else(|| invalid("the file ends too early"))?;
        Ok(match self {
            Self::Memory(bytes) => Self::Memory(&bytes[offset as usize..end as usize]),
            Self::File { file, start, .. } => Self::File { file, start: start + offset, len },
        })
    }

    pub fn fill(self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match self.window(offset, buffer.len() as u64)? {
            Self::Memory(bytes) => buffer.copy_from_slice(bytes),
            Self::File { file, start, .. } => read_exact_at(file, buffer, start)?,
        }
        Ok(())
    }

    pub fn array<const N: usize>(self, offset: u64) -> io::Result<[u8; N]> {
        let mut array = [0; N];
        self.fill(offset, &mut array).map(|()| array)
    }

    /// Up to `most` bytes from `offset`; fewer at the end.
    pub fn up_to(self, offset: u64, most: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.len().saturating_sub(offset).min(most as u64) as usize];
        self.fill(offset, &mut bytes).map(|()| bytes)
    }

    /// The first offset in `range` at which `search` finds something, which is at most 16 bytes long.
    pub fn find(
        self,
        range: Range<u64>,
        search: impl Fn(&[u8]) -> Option<usize>,
    ) -> io::Result<Option<u64>> {
        // Starts small because padding is short, and stops growing while it still fits the cache.
        let mut at = range.start;
        let mut step = 512;
        let mut chunk = Vec::new();
        while at < range.end {
            chunk.resize((range.end - at).min(step + 15) as usize, 0);
            self.fill(at, &mut chunk)?;
            if let Some(found) = search(&chunk) {
                return Ok(Some(at + found as u64));
            }
            at += step;
            step = (step * 4).min(128 * 1024);
        }
        Ok(None)
    }

    /// The first offset from `start` that does not hold a zero.
    pub fn skip_zeros(self, start: u64) -> io::Result<Option<u64>> {
        self.find(start..self.len(), |chunk| chunk.iter().position(|&byte| byte != 0))
    }

    pub fn cursor(self) -> Cursor<'a> {
        Cursor { bytes: self, position: 0 }
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
fn read_exact_at(file: &File, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
    while !buffer.is_empty() {
        let count = std::os::windows::fs::FileExt::seek_read(file, buffer, offset)?;
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        buffer = &mut buffer[count..];
        offset += count as u64;
    }
    Ok(())
}

/// A `Read + Seek` view with a position of its own, so that threads can share one file.
#[derive(Clone)]
pub(crate) struct Cursor<'a> {
    bytes: Bytes<'a>,
    position: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.len().saturating_sub(self.position).min(buffer.len() as u64);
        if count > 0 {
            self.bytes.fill(self.position, &mut buffer[..count as usize])?;
        }
        self.position += count;
        Ok(count as usize)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(by) => self.bytes.len().checked_add_signed(by),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

pub(crate) fn invalid(message: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.to_string())
}

/// What falls to `part` of `whole` when `bytes` are shared out. An empty whole takes them all.
pub(crate) fn share_of(bytes: u64, part: u64, whole: u64) -> u64 {
    let product = u128::from(bytes) * u128::from(part);
    product.checked_div(whole.into()).map_or(bytes, |share| share as u64)
}
