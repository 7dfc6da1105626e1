//! cpio archives, alone or as the payload of an rpm.

use std::collections::HashMap;
use std::io::{self, BufReader, Read};

use super::codec::skip_zeros;
use super::entry::{self, Data, Each, Entry, EntryKind, Exact};
use super::{Format, Named};
use crate::bytes::invalid;
use crate::fault::unsupported;
use crate::fields::Fields;
use crate::input::limit::{Budget, deeper, member_name};
use crate::parse::format::HEAD_BYTES;

const HEADER_BYTES: usize = 110;

/// Bounds what the cpio library reads as a name.
const MOST_BEFORE_DATA: u64 = 16 << 10;

/// Starts an entry that has only the index of its file in an rpm's header.
const STRIPPED: &[u8; 6] = b"07070X";

pub(super) struct CpioHeader {
    pub name: String,
    pub mode: u32,
    /// 0 for all names of a file but one.
    pub size: u64,
    /// Set for a file that may have several names.
    pub inode: Option<[u32; 3]>,
}

/// The header that an rpm has for the file of an index.
pub(super) type Described<'a> = dyn Fn(usize) -> Option<CpioHeader> + 'a;

pub(super) fn is_header(head: &[u8]) -> bool {
    let is_hex = |header: &[u8]| header.iter().all(u8::is_ascii_hexdigit);
    (head.starts_with(b"070701") || head.starts_with(b"070702"))
        && head.get(..HEADER_BYTES).is_some_and(is_hex)
}

/// In octal text, or in binary of either byte order, which is what `cpio -o` writes by default.
pub(super) fn is_old_header(head: &[u8]) -> bool {
    let is_octal = |header: &[u8]| header.iter().all(|byte| matches!(byte, b'0'..=b'7'));
    let name_bytes = match head {
        [0xc7, 0x71, ..] => head.u16_at(20),
        [0x71, 0xc7, ..] => head.u16_at(20).swap_bytes(),
        _ => return head.starts_with(b"070707") && head.get(..76).is_some_and(is_octal),
    };
    // The magic is two bytes, so the name must end where the header says.
    let name = head.get(26..).and_then(|rest| memchr::memchr(0, rest));
    name.is_some_and(|length| length > 0 && length + 1 == usize::from(name_bytes))
}

/// Archives can follow each other, and the last can be compressed, as in an initramfs.
pub(super) fn list<'a>(
    mut stream: Box<dyn Read + 'a>,
    described: &Described,
    budget: &'a Budget,
    each: &mut Each,
) -> io::Result<()> {
    let mut depth = 0;
    loop {
        let mut buffered = BufReader::new(stream);
        let mut head = Vec::new();
        loop {
            list_one(&mut head.as_slice().chain(&mut buffered), described, budget, each)?;
            skip_zeros(&mut buffered)?;
            head.clear();
            (&mut buffered).take(HEADER_BYTES as u64).read_to_end(&mut head)?;
            if !is_header(&head) {
                break;
            }
        }
        (&mut buffered).take(HEAD_BYTES as u64).read_to_end(&mut head)?;
        match Format::of(&head, Named::Other) {
            None => return entry::drain(&mut buffered),
            Some(Format::Compressed(codec)) => {
                depth = deeper(depth)?;
                stream =
                    Box::new(budget.meter(codec.decoder(io::Cursor::new(head).chain(buffered))?));
            }
            Some(_) => {
                return Err(unsupported("an archive of another kind follows the cpio archive"));
            }
        }
    }
}

fn list_one(
    stream: &mut impl Read,
    described: &Described,
    budget: &Budget,
    each: &mut Each,
) -> io::Result<()> {
    let mut with_data = HashMap::new();
    let mut without_data = Vec::new();
    while let Some(CpioHeader { name, mode, size, inode }) = header(stream, described)? {
        let name = member_name(name.trim_start_matches('/').as_bytes())?;
        let mut data = Exact { stream: stream.take(size), left: size };
        match inode {
            _ if entry::is_symlink(mode) => {
                each(Entry { name, kind: EntryKind::symlink(&mut data)? }, Data::None)?;
            }
            _ if !entry::is_regular(mode) && size == 0 => {
                let kind =
                    if entry::is_folder(mode) { EntryKind::Folder } else { EntryKind::Special };
                each(Entry { name, kind }, Data::None)?;
            }
            // The data follows the last of a file's names.
            Some(inode) if size == 0 => {
                budget.admit_members(1)?;
                budget.admit_name(name.len())?;
                without_data.push((name, inode));
            }
            _ => {
                with_data.extend(inode.map(|inode| (inode, name.clone())));
                each(Entry::file(name), Data::Stream { stream: &mut data, bytes: size })?;
            }
        }
        stream.read_exact(&mut [0; 3][..(size.wrapping_neg() % 4) as usize])?;
    }
    for (name, inode) in without_data {
        match with_data.get(&inode) {
            Some(target) => {
                each(
                    Entry { name, kind: EntryKind::HardLink(target.as_str().into()) },
                    Data::None,
                )?;
            }
            None => each(Entry::file(name), Data::Stream { stream: &mut io::empty(), bytes: 0 })?,
        }
    }
    Ok(())
}

/// `None` at the end marker.
fn header(stream: &mut impl Read, described: &Described) -> io::Result<Option<CpioHeader>> {
    let damaged = |error| invalid(format!("its list of files is cut short or damaged: {error}"));
    let mut start = [0; 16];
    stream.read_exact(&mut start).map_err(damaged)?;
    if start.starts_with(STRIPPED) {
        let index = str::from_utf8(&start[6..14]).ok();
        let header = index.and_then(|hex| described(usize::from_str_radix(hex, 16).ok()?));
        return header.map(Some).ok_or_else(|| invalid("it holds a file that it does not list"));
    }
    let reader =
        cpio::NewcReader::new(start.chain(stream).take(MOST_BEFORE_DATA)).map_err(damaged)?;
    let entry = reader.entry();
    Ok((!entry.is_trailer()).then(|| CpioHeader {
        name: entry.name().into(),
        mode: entry.mode(),
        size: entry.file_size().into(),
        inode: (entry.nlink() > 1).then(|| [entry.dev_major(), entry.dev_minor(), entry.ino()]),
    }))
}
