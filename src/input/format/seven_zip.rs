//! 7z archives.

use std::io::{self, Read};

use sevenz_rust2::{Archive, ArchiveEntry, BlockDecoder, Error, Password};

use super::entry::{self, Data, Each, Entry, EntryKind};
use crate::bytes::{Bytes, invalid};
use crate::fault::{past_limit, unsupported};
use crate::fields::Fields;
use crate::input::limit::{Budget, member_name};

/// The library sets aside a hundred bytes for each byte of the list of files that could be a file.
/// So the list may be this large, and an eighth of the archive's size more, up to the second figure.
const LIST_KIB: [u64; 2] = [4 << 10, 64 << 10];

/// Four times the dictionary of `7z -mx9`.
const DECODER_KIB: usize = 1 << 20;

/// Says that the upper half of the attributes is a Unix file mode.
const HAS_MODE: u32 = 0x8000;

const UNSUPPORTED: &str = "it is encrypted, or compressed in a rare way";
const DAMAGED: &str = "the 7z archive is truncated or damaged";

/// The library's own messages are the names of its variables.
struct Worded<'a>(&'a mut dyn Read);

impl Read for Worded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|_| invalid(DAMAGED))
    }
}

pub(super) fn list(bytes: Bytes, budget: &Budget, each: &mut Each) -> io::Result<()> {
    let mut source = bytes.cursor();
    let password = Password::empty();
    // The library has one limit for the list and for the dictionary that it is compressed with,
    // which libarchive and py7zr make far larger than the list.
    let list_kib = (LIST_KIB[0] + bytes.len() / 8 / 1024).min(LIST_KIB[1]);
    let is_short = compressed_list_bytes(bytes).is_some_and(|list| list <= list_kib << 10);
    let limit_kib = if is_short { DECODER_KIB } else { list_kib as usize };
    let archive =
        Archive::read_with_memory_limit(&mut source, &password, limit_kib).map_err(worded)?;
    let total = archive.files.iter().map(|file| file.size).fold(0, u64::saturating_add);
    budget.check_declared_size(total)?;

    for block in 0..archive.blocks.len() {
        // Each block sets up a dictionary of its own.
        budget.spend_at_once(64 << 10)?;
        let mut taken = Ok(());
        let decoder = BlockDecoder::new_with_memory_limit(
            1,
            DECODER_KIB,
            block,
            &archive,
            &password,
            &mut source,
        );
        let decoded = decoder.for_each_entries(&mut |file, data| {
            if file.has_stream {
                taken = give(file, &mut budget.meter(Worded(data)), each);
            }
            Ok(taken.is_ok())
        });
        taken?;
        decoded.map_err(worded)?;
    }
    for file in archive.files.iter().filter(|file| !file.has_stream) {
        give(file, &mut io::empty(), each)?;
    }
    Ok(())
}

fn give(file: &ArchiveEntry, data: &mut dyn Read, each: &mut Each) -> io::Result<()> {
    let name = member_name(file.name.as_bytes())?;
    let attributes = file.windows_attributes;
    if file.is_directory && !file.has_stream {
        each(Entry { name, kind: EntryKind::Folder }, Data::None)
    } else if attributes & HAS_MODE != 0 && entry::is_symlink(attributes >> 16) {
        each(Entry { name, kind: EntryKind::symlink(data)? }, Data::None)
    } else {
        each(Entry::file(name), Data::Stream { stream: data, bytes: file.size })
    }
}

/// What the list of files expands to, if it is one stream with one compressor, as every tool writes it.
fn compressed_list_bytes(bytes: Bytes) -> Option<u64> {
    let start = bytes.array::<32>(0).ok()?;
    let record = bytes.window(start.u64_at(12).checked_add(32)?, start.u64_at(20)).ok()?;
    let record = record.up_to(0, 257).ok().filter(|record| record.len() <= 256)?;
    // Where the stream lies, its length, and perhaps its CRC.
    let (_, rest) = number(record.strip_prefix(b"\x17\x06")?)?;
    let (_, mut rest) = number(rest.strip_prefix(b"\x01\x09")?)?;
    if rest.starts_with(b"\x0a\x01") {
        rest = rest.get(6..)?;
    }
    // The compressor's flags, its name and its settings.
    let (flags, rest) = rest.strip_prefix(b"\x00\x07\x0b\x01\x00\x01")?.split_first()?;
    let rest = rest.get(usize::from(flags & 0x0F)..).filter(|_| flags & 0xF0 == 0x20)?;
    let (settings, rest) = number(rest)?;
    let (size, _) = number(rest.get(settings as usize..)?.strip_prefix(b"\x0c")?)?;
    Some(size)
}

/// The leading ones of a number's first byte count the bytes that follow, and the rest is its top.
fn number(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (&first, rest) = bytes.split_first()?;
    let count = first.leading_ones();
    let (low, rest) = rest.split_at_checked(count as usize)?;
    let top = u64::from(first) & (0x7F >> count);
    Some((low.iter().rev().fold(top, |number, &byte| number << 8 | u64::from(byte)), rest))
}

fn worded(error: Error) -> io::Error {
    match error {
        Error::UnsupportedCompressionMethod(_) | Error::PasswordRequired => {
            unsupported(UNSUPPORTED)
        }
        Error::MaxMemLimited { max_kb, .. } => {
            past_limit(format!("the 7z archive exceeds the memory limit of {max_kb} KiB"))
        }
        _ => invalid(DAMAGED),
    }
}
