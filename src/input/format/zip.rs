//! Zip files. The zip crate reads the directory, and members are unpacked here, so that they can
//! be read in parallel.

use std::io::{self, Read};

use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use zip::{CompressionMethod, ZipArchive};

use super::codec::Codec;
use super::entry::{Data, Each, Entry, EntryKind, Exact, Location};
use crate::bytes::{Bytes, Cursor, invalid};
use crate::fault::unsupported;
use crate::fields::Fields;
use crate::input::limit::{Budget, member_name};

const CENTRAL_HEADER: &[u8; 4] = b"PK\x01\x02";
const LOCAL_HEADER: &[u8; 4] = b"PK\x03\x04";

/// A larger member that is marked as a link is read as a file.
const LONGEST_LINK: u64 = 4096;

/// How a zip stores a member, whose `Location::offset` is that of its local header.
#[derive(Clone, Copy)]
pub(in crate::input) struct Zipped {
    pub packed_bytes: u64,
    crc: u32,
    method: Method,
}

#[derive(Clone, Copy)]
enum Method {
    Stored,
    Compressed(Codec),
    Encrypted,
    Rare,
}

impl Zipped {
    pub fn codec(self) -> Option<Codec> {
        if let Method::Compressed(codec) = self.method { Some(codec) } else { None }
    }
}

pub(super) fn list(
    bytes: Bytes,
    has_links: bool,
    budget: &Budget,
    each: &mut Each,
) -> io::Result<()> {
    // With its own directory gone, a zip can seem to be one that it stores.
    let archive = match ZipArchive::new(bytes.cursor()) {
        Ok(archive) if archive.offset() == 0 => archive,
        _ => return Err(invalid("the zip is cut short, or its directory is damaged")),
    };
    if directory_records(bytes, archive.central_directory_start()) != archive.len() {
        return Err(invalid("the zip's directory is damaged, or names a member twice"));
    }
    let mut total = 0_u64;
    for index in 0..archive.len() {
        total = total.saturating_add(archive.by_index_data(index)?.size());
    }
    budget.check_declared_size(total)?;

    let mut unzipper = Unzipper::new(bytes);
    for index in 0..archive.len() {
        let member = archive.by_index_data(index)?;
        let name = member_name(member.name()?.as_bytes())?;
        let method = match member.compression() {
            _ if member.encrypted() => Method::Encrypted,
            CompressionMethod::STORE => Method::Stored,
            CompressionMethod::DEFLATE => Method::Compressed(Codec::Gzip),
            CompressionMethod::BZIP2 => Method::Compressed(Codec::Bzip2),
            CompressionMethod::ZSTD => Method::Compressed(Codec::Zstd),
            CompressionMethod::LZMA => Method::Compressed(Codec::Lzma),
            CompressionMethod::XZ => Method::Compressed(Codec::Xz),
            _ => Method::Rare,
        };
        let zipped = Zipped { packed_bytes: member.compressed_size(), crc: member.crc32(), method };
        let location =
            Location { offset: member.header_start(), bytes: member.size(), zipped: Some(zipped) };
        if member.is_dir() && member.size() == 0 {
            each(Entry { name, kind: EntryKind::Folder }, Data::None)?;
        } else if has_links && member.is_symlink() && member.size() <= LONGEST_LINK {
            let kind = EntryKind::symlink(unzipper.open(location)?)?;
            each(Entry { name, kind }, Data::None)?;
        } else {
            each(Entry::file(name), Data::At(location))?;
        }
    }
    Ok(())
}

/// The zip library trusts the stated count, which damage can lower.
fn directory_records(bytes: Bytes, mut at: u64) -> usize {
    let mut count = 0;
    while let Ok(record) = bytes.array::<46>(at)
        && record.starts_with(CENTRAL_HEADER)
    {
        at += 46 + [28, 30, 32].map(|length| u64::from(record.u16_at(length))).iter().sum::<u64>();
        count += 1;
    }
    count
}

/// Opens members with one inflater for them all. A wheel has thousands, and a new inflater for each
/// fragments the heap by hundreds of megabytes.
pub(in crate::input) struct Unzipper<'a> {
    archive: Bytes<'a>,
    inflater: Option<DeflateDecoder<Cursor<'a>>>,
}

impl<'a> Unzipper<'a> {
    pub fn new(archive: Bytes<'a>) -> Self {
        Self { archive, inflater: None }
    }

    /// The bytes of a member that is not compressed. Only `open` checks their CRC.
    pub fn in_place(&self, location: Location) -> io::Result<Option<Bytes<'a>>> {
        match location.zipped {
            None => self.archive.window(location.offset, location.bytes).map(Some),
            Some(zipped @ Zipped { method: Method::Stored, .. }) => {
                self.packed(location, zipped).map(Some)
            }
            Some(_) => Ok(None),
        }
    }

    /// The stream fails at its end if the member's size or CRC is wrong.
    pub fn open(&mut self, location: Location) -> io::Result<impl Read + '_> {
        let zipped = location.zipped.ok_or_else(|| invalid("it is in no zip"))?;
        let packed = self.packed(location, zipped)?;
        let stream: Box<dyn Read> = match zipped.method {
            Method::Stored => Box::new(packed.cursor()),
            Method::Compressed(Codec::Gzip) => {
                let inflater =
                    self.inflater.get_or_insert_with(|| DeflateDecoder::new(packed.cursor()));
                inflater.reset(packed.cursor());
                Box::new(inflater)
            }
            // Its header is a version, a length and the settings. A file's has the size instead.
            Method::Compressed(Codec::Lzma) => {
                let header = [&packed.array::<5>(4)?[..], &location.bytes.to_le_bytes()].concat();
                let data = packed.window(9, packed.len() - 9)?.cursor();
                Box::new(Codec::Lzma.decoder(io::Cursor::new(header).chain(data))?)
            }
            Method::Compressed(codec) => Box::new(codec.decoder(packed.cursor())?),
            Method::Encrypted => return Err(unsupported("it is encrypted")),
            Method::Rare => {
                return Err(unsupported("it is compressed in a way that cudagate does not read"));
            }
        };
        let stream = CrcChecked { stream: CrcReader::new(stream), crc: zipped.crc };
        Ok(Exact { stream, left: location.bytes })
    }

    fn packed(&self, location: Location, zipped: Zipped) -> io::Result<Bytes<'a>> {
        let header = self.archive.array::<30>(location.offset)?;
        if !header.starts_with(LOCAL_HEADER) {
            return Err(invalid("its header in the zip is damaged"));
        }
        let header_bytes = 30 + u64::from(header.u16_at(26)) + u64::from(header.u16_at(28));
        self.archive.window(location.offset + header_bytes, zipped.packed_bytes)
    }
}

struct CrcChecked<R> {
    stream: CrcReader<R>,
    crc: u32,
}

impl<R: Read> Read for CrcChecked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        if count == 0 && !buffer.is_empty() && self.stream.crc().sum() != self.crc {
            return Err(invalid("its CRC checksum is wrong"));
        }
        Ok(count)
    }
}
