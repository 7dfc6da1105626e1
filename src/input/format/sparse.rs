//! Sparse members of a tar file, which store their data without its holes.

use std::io::{self, Read};
use std::ops::Range;

use tar::GnuSparseHeader;

use super::tar::{BLOCK_BYTES, decimal};
use crate::bytes::invalid;
use crate::fault::past_limit;

/// Bounds the memory that a map takes.
const MAX_PARTS: u64 = 1 << 20;

/// What a member's headers say of its holes, in any of GNU's four formats.
#[derive(Default)]
pub(super) struct Holes {
    pub name: Option<Vec<u8>>,
    /// Of the whole file. `None` for a member that is not sparse.
    pub size: Option<u64>,
    /// Offsets and lengths by turns. Format 1.0 keeps them before the data instead.
    numbers: Vec<u64>,
    is_map_in_data: bool,
}

impl Holes {
    pub fn add_record(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        match key.strip_prefix(b"GNU.sparse.") {
            Some(b"name") => self.name = Some(value.into()),
            Some(b"size" | b"realsize") => self.size = Some(number(value)?),
            Some(b"major") => self.is_map_in_data = value != b"0",
            Some(b"map" | b"offset" | b"numbytes") => {
                for digits in value.split(|&byte| byte == b',') {
                    self.numbers.push(number(digits)?);
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn add_parts(&mut self, parts: &[GnuSparseHeader]) -> io::Result<()> {
        for part in parts.iter().filter(|part| !part.is_empty()) {
            self.numbers.extend([part.offset()?, part.length()?]);
        }
        Ok(())
    }

    /// The file as it would be unpacked from the member's `stored` bytes.
    pub fn fill<'a>(mut self, mut stored: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        let Some(size) = self.size else { return Ok(Box::new(stored)) };
        if self.is_map_in_data {
            self.numbers = read_map(&mut stored)?;
        }
        let mut parts = Vec::new();
        let mut end = 0;
        for pair in self.numbers.chunks(2) {
            let part = match *pair {
                [start, length] if start >= end => start..start.saturating_add(length),
                _ => return Err(damaged()),
            };
            end = part.end;
            parts.push(part);
        }
        if end > size {
            return Err(damaged());
        }
        parts.reverse();
        Ok(Box::new(Filled { stored, parts, at: 0, size }))
    }
}

fn damaged() -> io::Error {
    invalid("the map of this sparse member is damaged")
}

fn number(digits: &[u8]) -> io::Result<u64> {
    decimal(digits).ok_or_else(damaged)
}

/// A count of parts and then their offsets and lengths, a line each, padded to whole blocks.
fn read_map(stored: &mut impl Read) -> io::Result<Vec<u64>> {
    let mut numbers = Vec::new();
    let mut line = Vec::new();
    loop {
        let mut block = [0; BLOCK_BYTES as usize];
        stored.read_exact(&mut block)?;
        for byte in block {
            if byte != b'\n' && line.len() < 20 {
                line.push(byte);
                continue;
            }
            numbers.push(number(&std::mem::take(&mut line))?);
            if numbers[0] > MAX_PARTS {
                return Err(past_limit(format!(
                    "it exceeds the limit of {MAX_PARTS} sparse parts"
                )));
            }
            if numbers.len() as u64 == 1 + 2 * numbers[0] {
                return Ok(numbers.split_off(1));
            }
        }
    }
}

struct Filled<R> {
    stored: R,
    /// Where the stored data belongs; the next part is last.
    parts: Vec<Range<u64>>,
    at: u64,
    size: u64,
}

impl<R: Read> Read for Filled<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.parts.pop_if(|part| part.end <= self.at).is_some() {}
        let next = self.parts.last().cloned().unwrap_or(self.size..self.size);
        let count = if self.at < next.start {
            io::repeat(0).take(next.start - self.at).read(buffer)?
        } else {
            (&mut self.stored).take(next.end - self.at).read(buffer)?
        };
        self.at += count as u64;
        Ok(count)
    }
}
