//! What every format lists.

use std::io::{self, Read};

use super::zip::Zipped;
use crate::bytes::invalid;
use crate::input::limit::member_name;

/// Of a Unix file mode.
const KIND_BITS: u32 = 0o170_000;
const REGULAR: u32 = 0o100_000;
const FOLDER: u32 = 0o040_000;
const SYMLINK: u32 = 0o120_000;

pub(in crate::input) struct Entry {
    pub name: String,
    pub kind: EntryKind,
}

pub(in crate::input) enum EntryKind {
    File,
    Folder,
    /// Its target is a path from the link's own folder.
    Symlink(Box<str>),
    /// Its target is an earlier entry's name.
    HardLink(Box<str>),
    /// A device or a pipe.
    Special,
}

/// An entry's bytes.
pub(in crate::input) enum Data<'s> {
    /// It is no file, or a thin archive only names it.
    None,
    /// They can be read at any time, from any thread.
    At(Location),
    /// They go by now, and must be read to their end.
    Stream { stream: &'s mut dyn Read, bytes: u64 },
}

/// Where in its archive a file lies.
#[derive(Clone, Copy)]
pub(in crate::input) struct Location {
    pub offset: u64,
    /// Once it is unpacked.
    pub bytes: u64,
    pub zipped: Option<Zipped>,
}

/// Takes the entries of an archive in turn. An error ends the listing.
pub(in crate::input) type Each<'a> = dyn FnMut(Entry, Data) -> io::Result<()> + 'a;

pub(super) fn is_regular(mode: u32) -> bool {
    mode & KIND_BITS == REGULAR
}

pub(super) fn is_folder(mode: u32) -> bool {
    mode & KIND_BITS == FOLDER
}

pub(super) fn is_symlink(mode: u32) -> bool {
    mode & KIND_BITS == SYMLINK
}

impl EntryKind {
    /// A symbolic link whose data is its target's path.
    pub(super) fn symlink(data: impl Read) -> io::Result<Self> {
        let mut target = Vec::new();
        data.take(1 << 16).read_to_end(&mut target)?;
        Ok(Self::Symlink(member_name(&target)?.into()))
    }
}

impl Entry {
    pub(super) fn file(name: String) -> Self {
        Self { name, kind: EntryKind::File }
    }

    /// Of its name and its target.
    pub fn text_bytes(&self) -> usize {
        match &self.kind {
            EntryKind::Symlink(target) | EntryKind::HardLink(target) => {
                self.name.len() + target.len()
            }
            _ => self.name.len(),
        }
    }
}

/// A member's stream, held to its declared size.
pub(super) struct Exact<R> {
    pub stream: R,
    pub left: u64,
}

impl<R: Read> Read for Exact<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        if count == 0 && self.left > 0 && !buffer.is_empty() {
            return Err(invalid("the package is cut short inside this member"));
        }
        let left = self.left.checked_sub(count as u64);
        self.left = left.ok_or_else(|| invalid("it is longer than the package declares"))?;
        Ok(count)
    }
}

pub(in crate::input) fn drain(stream: &mut (impl Read + ?Sized)) -> io::Result<()> {
    io::copy(stream, &mut io::sink()).map(drop)
}
