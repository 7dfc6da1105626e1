//! Archive formats, known by their first bytes. A format's reader lists the entries and says where
//! their bytes are. It knows nothing of what is done with them.

mod ar;
mod codec;
mod cpio;
mod digest;
mod entry;
mod rpm;
mod seven_zip;
mod sparse;
mod tar;
mod unopened;
mod zip;

use std::io::{self, Read};

pub(super) use codec::{Codec, expanded};
pub(super) use digest::Digest;
pub(super) use entry::{Data, Each, Entry, EntryKind, Location, drain};
pub(super) use rpm::name_and_version as rpm_name_and_version;
pub(super) use tar::Ending;
pub(crate) use unopened::Unopened;
pub(super) use unopened::{LAYOUT_MARKER, Named};
pub(super) use zip::Unzipper;

use super::limit::Budget;
use crate::bytes::Bytes;
use crate::fields::Fields;

#[derive(Clone, Copy)]
pub(super) enum Format {
    Archive(ArchiveFormat),
    Compressed(Codec),
    /// With the format's name, to follow "is".
    Unread(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ArchiveFormat {
    Tar(Ending),
    Cpio,
    Zip,
    /// A zip without links: pip writes such a member as a file.
    Wheel,
    Ar,
    Rpm,
    SevenZip,
}

enum Mark {
    Starts(&'static [&'static [u8]]),
    Test(fn(&[u8]) -> bool),
}

/// The first row that fits decides. A tar file starts with a name, which can look like any mark.
const FORMATS: [(Mark, Format); 22] = {
    use Format::{Archive, Compressed, Unread};
    use Mark::{Starts, Test};
    const TAR: Format = Archive(ArchiveFormat::Tar(Ending::LastMarker));
    [
        (Test(|head| [*b"ustar\0", *b"ustar "].contains(&head.field(257))), TAR),
        (Starts(&[b"PK\x03\x04", b"PK\x05\x06"]), Archive(ArchiveFormat::Zip)),
        (Starts(&[b"!<arch>\n", b"!<thin>\n"]), Archive(ArchiveFormat::Ar)),
        (Starts(&[b"\xed\xab\xee\xdb"]), Archive(ArchiveFormat::Rpm)),
        (Starts(&[b"7z\xbc\xaf\x27\x1c"]), Archive(ArchiveFormat::SevenZip)),
        (Test(cpio::is_header), Archive(ArchiveFormat::Cpio)),
        (Starts(&[b"\x1f\x8b\x08"]), Compressed(Codec::Gzip)),
        (Starts(&[codec::ZSTD]), Compressed(Codec::Zstd)),
        (Test(codec::is_skippable_frame), Compressed(Codec::Zstd)),
        (Starts(&[b"\xfd7zXZ\0"]), Compressed(Codec::Xz)),
        (
            Test(|head| head.starts_with(b"BZh") && head.field(4) == *b"1AY&SY"),
            Compressed(Codec::Bzip2),
        ),
        (Starts(&[codec::LZ4]), Compressed(Codec::Lz4)),
        (
            Test(|head| head.starts_with(b"\x5d") && codec::is_lzma_header(head)),
            Compressed(Codec::Lzma),
        ),
        (Test(tar::is_header), TAR),
        (Starts(&[b"Rar!\x1a\x07"]), Unread("a rar archive")),
        (Starts(&[b"MSCF\0\0\0\0"]), Unread("a cab archive")),
        (Starts(&[b"hsqs"]), Unread("a squashfs image")),
        (Starts(&[b"xar!\0\x1c"]), Unread("a xar archive")),
        (Test(cpio::is_old_header), Unread("a cpio archive of an old kind")),
        (Starts(&[b"\x02\x21\x4c\x18"]), Unread("compressed with LZ4 in its legacy format")),
        (Starts(&[b"LZIP\x01", b"\x89LZO\0\r\n"]), Unread("compressed with lzip or lzop")),
        (
            Test(|head| matches!(head, [0x1f, 0x9d, 0x89..=0x90, ..])),
            Unread("compressed with `compress`"),
        ),
    ]
};

impl Format {
    /// The name decides only what the bytes cannot.
    pub fn of(head: &[u8], named: Named) -> Option<Self> {
        let fits = |mark: &Mark| match mark {
            Mark::Starts(magics) => magics.iter().any(|magic| head.starts_with(magic)),
            Mark::Test(test) => test(head),
        };
        match FORMATS.iter().find(|(mark, _)| fits(mark)).map(|&(_, format)| format) {
            Some(Self::Archive(ArchiveFormat::Zip)) if named == Named::Wheel => {
                Some(Self::Archive(ArchiveFormat::Wheel))
            }
            // With unusual settings, LZMA's header has nothing that data could not have by chance.
            None if named == Named::Lzma && codec::could_be_lzma(head) => {
                Some(Self::Compressed(Codec::Lzma))
            }
            format => format,
        }
    }
}

impl ArchiveFormat {
    /// Whether it can be read as it is decompressed.
    pub fn is_sequential(self) -> bool {
        matches!(self, Self::Tar(_) | Self::Cpio)
    }
}

/// An archive's bytes, which can be listed any number of times.
#[derive(Clone, Copy)]
pub(super) struct Archive<'a> {
    pub format: ArchiveFormat,
    pub bytes: Bytes<'a>,
    /// Around all of a sequential one.
    pub codec: Option<Codec>,
}

impl Archive<'_> {
    /// Gives each entry in order, up to the first damage.
    pub fn list(self, budget: &Budget, each: &mut Each) -> io::Result<()> {
        let Self { format, bytes, codec } = self;
        match format {
            ArchiveFormat::Tar(ending) if codec.is_none() => {
                tar::list_in_place(bytes, ending, budget, each)
            }
            ArchiveFormat::Tar(ending) => {
                tar::list(&mut self.stream(budget)?, ending, budget, each)
            }
            ArchiveFormat::Cpio => cpio::list(self.stream(budget)?, &|_| None, budget, each),
            ArchiveFormat::Zip => zip::list(bytes, true, budget, each),
            ArchiveFormat::Wheel => zip::list(bytes, false, budget, each),
            ArchiveFormat::Ar => ar::list(bytes, each),
            ArchiveFormat::Rpm => rpm::list(bytes, budget, each),
            ArchiveFormat::SevenZip => seven_zip::list(bytes, budget, each),
        }
    }

    /// The compression of the members that come as streams.
    pub fn stream_codec(self) -> Option<Codec> {
        match self.format {
            ArchiveFormat::Rpm => Codec::of(rpm::payload(self.bytes).ok()?),
            ArchiveFormat::SevenZip => Some(Codec::Lzma),
            _ => self.codec,
        }
    }

    fn stream<'s>(self, budget: &'s Budget) -> io::Result<Box<dyn Read + 's>>
    where
        Self: 's,
    {
        codec::expanded(self.bytes, self.codec, budget)
    }
}
