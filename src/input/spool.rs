//! Gives a streamed member the random access that parsing needs.

use std::fs::File;
use std::io::{self, Read, Write};

use super::budget::Budget;
use crate::parse::bytes::{Bytes, invalid};

const MOST_IN_MEMORY: usize = 4 << 20;
const CHUNK_BYTES: usize = 256 << 10;

pub(super) enum Spool {
    Memory(Vec<u8>),
    /// Has no name, so that the system removes it however the process ends.
    File(File),
}

impl Spool {
    /// Holds `head` and the rest of `stream`.
    pub fn fill(mut head: Vec<u8>, stream: &mut dyn Read, budget: &Budget) -> io::Result<Self> {
        stream.take(MOST_IN_MEMORY as u64).read_to_end(&mut head)?;
        let mut length = head.len() as u64;
        budget.check_member_size(length)?;
        if head.len() < MOST_IN_MEMORY {
            return Ok(Self::Memory(head));
        }
        let unwritable =
            |error| invalid(format!("cannot write a temporary file (set TMPDIR): {error}"));
        let mut file = tempfile::tempfile().map_err(unwritable)?;
        file.write_all(&head).map_err(unwritable)?;
        let chunk = &mut head[..CHUNK_BYTES];
        loop {
            let count = stream.read(chunk)?;
            if count == 0 {
                return Ok(Self::File(file));
            }
            length += count as u64;
            budget.check_member_size(length)?;
            file.write_all(&chunk[..count]).map_err(unwritable)?;
        }
    }

    pub fn bytes(&self) -> io::Result<Bytes<'_>> {
        match self {
            Self::Memory(bytes) => Ok(Bytes::Memory(bytes)),
            Self::File(file) => Bytes::whole(file),
        }
    }
}
