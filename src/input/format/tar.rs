//! Tar files: blocks of 512 bytes, in which each member is a header and then its data.
//!
//! The tar crate decodes the headers. Its own loop is not used, since that fails on a volume label
//! and skips the size that a folder or link states, where container runtimes skip nothing.

use std::io::{self, Read, Seek, SeekFrom};

use tar::{EntryType, GnuExtSparseHeader, Header};

use super::entry::{Data, Each, Entry, EntryKind, Exact, Location, drain};
use super::sparse::Holes;
use crate::bytes::{Bytes, Cursor, invalid};
use crate::fault::past_limit;
use crate::input::limit::{Budget, member_name};

pub(super) const BLOCK_BYTES: u64 = 512;

/// Of the long names and extended headers before one member.
const MAX_HEADER_BYTES: u64 = 16 << 20;

/// The type of the label that `tar -V` writes, which states no size.
const LABEL: u8 = b'V';

/// The oldest format has no magic, so only its checksum shows it.
pub(super) fn is_header(head: &[u8]) -> bool {
    let Some(block) = head.get(..BLOCK_BYTES as usize) else { return false };
    let header = Header::from_byte_slice(block);
    let Ok(stated) = header.cksum() else { return false };
    let mut summed = header.clone();
    summed.set_cksum();
    summed.cksum().is_ok_and(|sum| sum == stated) && stated_size(header).is_ok()
}

fn stated_size(header: &Header) -> io::Result<u64> {
    if header.entry_type().as_byte() == LABEL { Ok(0) } else { header.entry_size() }
}

/// Where the members end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::input) enum Ending {
    /// At the last end marker, since tar files can be joined.
    LastMarker,
    /// At the first, as for a container runtime.
    FirstMarker,
    /// Also at the end of the stream, for a file that a digest shows to be whole.
    FirstMarkerOrNone,
}

enum Input<'a, 's> {
    Stored(Cursor<'a>, u64),
    Stream(&'s mut dyn Read),
}

impl Read for Input<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Stored(cursor, _) => cursor.read(buffer),
            Self::Stream(stream) => stream.read(buffer),
        }
    }
}

/// What the headers before a member's own say of it.
#[derive(Default)]
struct Extended {
    name: Option<Vec<u8>>,
    target: Option<Vec<u8>>,
    size: Option<u64>,
    holes: Holes,
    /// Of those headers and their data.
    bytes: u64,
}

/// Reads only the headers.
pub(super) fn list_in_place(
    bytes: Bytes,
    ending: Ending,
    budget: &Budget,
    each: &mut Each,
) -> io::Result<()> {
    TarReader { input: Input::Stored(bytes.cursor(), bytes.len()), ending, budget }.list(each)
}

pub(super) fn list(
    stream: &mut dyn Read,
    ending: Ending,
    budget: &Budget,
    each: &mut Each,
) -> io::Result<()> {
    TarReader { input: Input::Stream(stream), ending, budget }.list(each)?;
    // The compression's checksum is at its very end.
    drain(stream)
}

struct TarReader<'a, 's> {
    input: Input<'a, 's>,
    ending: Ending,
    budget: &'s Budget<'s>,
}

impl TarReader<'_, '_> {
    fn list(mut self, each: &mut Each) -> io::Result<()> {
        let mut extended = Extended::default();
        let mut is_at_marker = false;
        loop {
            let block = self.up_to(BLOCK_BYTES)?;
            if block.len() < BLOCK_BYTES as usize {
                let may_end = is_at_marker || self.ending == Ending::FirstMarkerOrNone;
                return match block.is_empty() && may_end && extended.bytes == 0 {
                    true => Ok(()),
                    false => Err(invalid("the tar file is cut short: it has no end marker")),
                };
            }
            is_at_marker = block.iter().all(|&byte| byte == 0);
            if is_at_marker && extended.bytes == 0 {
                if self.ending == Ending::LastMarker {
                    continue;
                }
                return Ok(());
            }
            if !is_header(&block) {
                return Err(invalid("a tar header is damaged"));
            }
            let header = Header::from_byte_slice(&block);
            match header.entry_type().as_byte() {
                b'L' => extended.name = Some(until_nul(self.extension(header, &mut extended)?)),
                b'K' => extended.target = Some(until_nul(self.extension(header, &mut extended)?)),
                b'x' | b'X' => {
                    let records = self.extension(header, &mut extended)?;
                    extended.add_records(&records)?;
                }
                b'g' | LABEL => drop(self.extension(header, &mut Extended::default())?),
                _ => self.member(header, std::mem::take(&mut extended), each)?,
            }
        }
    }

    fn up_to(&mut self, bytes: u64) -> io::Result<Vec<u8>> {
        let mut data = Vec::with_capacity(BLOCK_BYTES as usize);
        (&mut self.input).take(bytes).read_to_end(&mut data)?;
        Ok(data)
    }

    /// A cut here shows when the next header is read.
    fn skip_padding(&mut self, size: u64) -> io::Result<()> {
        self.up_to(size.wrapping_neg() % BLOCK_BYTES).map(drop)
    }

    fn extension(&mut self, header: &Header, extended: &mut Extended) -> io::Result<Vec<u8>> {
        let size = stated_size(header)?;
        extended.charge(size)?;
        let data = self.up_to(size)?;
        self.skip_padding(size)?;
        Ok(data)
    }

    fn member(
        &mut self,
        header: &Header,
        mut extended: Extended,
        each: &mut Each,
    ) -> io::Result<()> {
        let kind = header.entry_type();
        if kind.is_gnu_sparse() {
            self.read_gnu_map(header, &mut extended)?;
        }
        let Extended { name, target, size, mut holes, .. } = extended;
        let name = holes.name.take().or(name).unwrap_or_else(|| header.path_bytes().into());
        let name = member_name(&name)?;
        let size = size.map_or_else(|| header.entry_size(), Ok)?;
        let target = target.or_else(|| header.link_name_bytes().map(Vec::from));
        let target = member_name(&target.unwrap_or_default())?.into();
        let without_data = match kind {
            EntryType::Directory => Some(EntryKind::Folder),
            EntryType::Symlink => Some(EntryKind::Symlink(target)),
            // pax may repeat a hard link's data, which a container runtime does not expect.
            EntryType::Link if size == 0 || self.ending != Ending::LastMarker => {
                Some(EntryKind::HardLink(target))
            }
            EntryType::Char | EntryType::Block | EntryType::Fifo => Some(EntryKind::Special),
            _ if size == 0 && name.ends_with('/') => Some(EntryKind::Folder),
            _ => None,
        };
        if let Some(kind) = without_data {
            return each(Entry { name, kind }, Data::None);
        }

        let bytes = holes.size.unwrap_or(size);
        self.budget.check_declared_size(size.max(bytes))?;
        // An incremental archive lists a folder's names as its data.
        let kind = if kind.as_byte() == b'D' { EntryKind::Folder } else { EntryKind::File };
        let entry = Entry { name, kind };
        if let Input::Stored(cursor, length) = &mut self.input
            && let offset = cursor.stream_position()?
            && holes.size.is_none()
            && size <= length.saturating_sub(offset)
        {
            cursor.seek(SeekFrom::Start(offset + size.next_multiple_of(BLOCK_BYTES)))?;
            return each(entry, Data::At(Location { offset, bytes, zipped: None }));
        }
        // Holes cost nothing to store, and as much as data to read.
        self.budget.spend_at_once(bytes.saturating_sub(size))?;
        let mut stored = Exact { stream: (&mut self.input).take(size), left: size };
        let mut stream = Exact { stream: holes.fill(&mut stored)?, left: bytes };
        each(entry, Data::Stream { stream: &mut stream, bytes })?;
        drop(stream);
        drain(&mut stored)?;
        self.skip_padding(size)
    }

    /// GNU's oldest form keeps the map of a sparse member in its header, and in blocks after it.
    fn read_gnu_map(&mut self, header: &Header, extended: &mut Extended) -> io::Result<()> {
        let gnu = header.as_gnu().ok_or_else(|| invalid("a tar header is damaged"))?;
        extended.holes.size = Some(gnu.real_size()?);
        extended.holes.add_parts(&gnu.sparse)?;
        let mut has_more = gnu.is_extended();
        while has_more {
            extended.charge(0)?;
            let mut block = GnuExtSparseHeader::new();
            self.input.read_exact(block.as_mut_bytes())?;
            extended.holes.add_parts(block.sparse())?;
            has_more = block.is_extended();
        }
        Ok(())
    }
}

impl Extended {
    fn charge(&mut self, data_bytes: u64) -> io::Result<()> {
        self.bytes = self.bytes.saturating_add(data_bytes).saturating_add(BLOCK_BYTES);
        if self.bytes > MAX_HEADER_BYTES {
            let limit = MAX_HEADER_BYTES;
            return Err(past_limit(format!(
                "a tar header exceeds the size limit of {limit} bytes"
            )));
        }
        Ok(())
    }

    /// A record is `LENGTH KEY=VALUE\n`, and its value may hold any bytes.
    fn add_records(&mut self, mut records: &[u8]) -> io::Result<()> {
        let damaged = || invalid("a tar header is damaged");
        while records.first().is_some_and(|&byte| byte != 0) {
            let (digits, _) = split_once(records, b' ').ok_or_else(damaged)?;
            let length = decimal(digits).ok_or_else(damaged)? as usize;
            let record = records.get(digits.len() + 1..length.saturating_sub(1));
            let (key, value) = record.and_then(|it| split_once(it, b'=')).ok_or_else(damaged)?;
            match key {
                b"path" => self.name = Some(value.into()),
                b"linkpath" => self.target = Some(value.into()),
                b"size" => self.size = Some(decimal(value).ok_or_else(damaged)?),
                _ => self.holes.add_record(key, value)?,
            }
            records = records.get(length..).ok_or_else(damaged)?;
        }
        Ok(())
    }
}

pub(super) fn decimal(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn split_once(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    memchr::memchr(separator, bytes).map(|at| (&bytes[..at], &bytes[at + 1..]))
}

fn until_nul(mut name: Vec<u8>) -> Vec<u8> {
    name.truncate(memchr::memchr(0, &name).unwrap_or(name.len()));
    name
}
