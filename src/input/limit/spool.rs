//! Gives streamed members the random access that parsing needs.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use crate::bytes::Bytes;

const MOST_IN_MEMORY: usize = 4 << 20;
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(in crate::input) struct Spool {
    /// All of it until there is a file.
    buffer: Vec<u8>,
    /// Has no name, so that the system removes it however the process ends.
    file: Option<File>,
    length: u64,
}

fn unwritable(error: io::Error) -> io::Error {
    let message = format!("there is no room for a temporary file (set TMPDIR): {error}");
    io::Error::new(io::ErrorKind::StorageFull, message)
}

impl Spool {
    /// Gives where `stream` now lies. `check` is told the whole length as that grows.
    /// What was appended before stays readable after a failure.
    pub fn append(
        &mut self,
        stream: &mut dyn Read,
        check: impl Fn(u64) -> io::Result<()>,
    ) -> io::Result<Range<u64>> {
        let start = self.length;
        let mut file = match &self.file {
            Some(file) => file,
            None => {
                self.buffer.truncate(start as usize);
                stream.take(MOST_IN_MEMORY as u64).read_to_end(&mut self.buffer)?;
                check(self.buffer.len() as u64)?;
                if self.buffer.len() < MOST_IN_MEMORY {
                    self.length = self.buffer.len() as u64;
                    return Ok(start..self.length);
                }
                let mut file = tempfile::tempfile().map_err(unwritable)?;
                file.write_all(&self.buffer).map_err(unwritable)?;
                self.length = self.buffer.len() as u64;
                &*self.file.insert(file)
            }
        };
        file.seek(SeekFrom::Start(self.length))?;
        let chunk = &mut self.buffer[..CHUNK_BYTES];
        while let count @ 1.. = stream.read(chunk)? {
            check(self.length + count as u64)?;
            file.write_all(&chunk[..count]).map_err(unwritable)?;
            self.length += count as u64;
        }
        Ok(start..self.length)
    }

    pub fn bytes(&self, range: &Range<u64>) -> io::Result<Bytes<'_>> {
        let all = self.file.as_ref().map_or(Ok(Bytes::Memory(&self.buffer)), Bytes::whole)?;
        all.window(range.start, range.end - range.start)
    }
}
