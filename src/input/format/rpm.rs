//! rpm packages: a lead, two headers, and a cpio archive that is usually compressed.
//!
//! The rpm crate trusts the sizes and offsets in a header, so the few fields needed are read here.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::io;

use super::codec::{Codec, expanded};
use super::cpio;
use super::digest::Digest;
use super::entry::{self, Each};
use crate::bytes::{Bytes, invalid};
use crate::fault::past_limit;
use crate::fields::Fields;
use crate::input::limit::{Budget, MAX_MEMBERS};

const LEAD_BYTES: u64 = 96;
const MAX_HEADER_BYTES: u64 = 64 << 20;

const NAME: u32 = 1000;
const VERSION: u32 = 1001;
const RELEASE: u32 = 1002;
const FILE_SIZES: u32 = 1028;
const FILE_MODES: u32 = 1030;
const FILE_FLAGS: u32 = 1037;
const FILE_INODES: u32 = 1096;
const FOLDER_INDEXES: u32 = 1116;
const FILE_NAMES: u32 = 1117;
const FOLDER_NAMES: u32 = 1118;
const LONG_FILE_SIZES: u32 = 5008;
const PAYLOAD_SHA256: u32 = 5092;

/// A file that the package owns and does not hold.
const GHOST: u64 = 1 << 6;

pub(super) fn list(bytes: Bytes, budget: &Budget, each: &mut Each) -> io::Result<()> {
    let (header, payload) = split(bytes)?;
    let files = LazyCell::new(|| RpmFiles::of(&header));
    let stream = expanded(payload, Codec::of(payload), budget)?;
    cpio::list(stream, &|index| files.header(index), budget, each)?;
    // rpm's zstd has no checksum of its own.
    match header.text(PAYLOAD_SHA256).and_then(|hex| Digest::new("sha256", hex)) {
        Some(digest) => digest.check(payload.cursor()),
        None => Ok(()),
    }
}

pub(super) fn payload(bytes: Bytes) -> io::Result<Bytes> {
    Ok(split(bytes)?.1)
}

pub(in crate::input) fn name_and_version(bytes: Bytes) -> Option<(String, String)> {
    let (header, _) = split(bytes).ok()?;
    let version = format!("{}-{}", header.text(VERSION)?, header.text(RELEASE)?);
    Some((header.text(NAME)?.into(), version))
}

fn split(bytes: Bytes) -> io::Result<(RpmHeader, Bytes)> {
    let (_, signatures_end) = RpmHeader::read(bytes, LEAD_BYTES)?;
    let (header, end) = RpmHeader::read(bytes, signatures_end.next_multiple_of(8))?;
    Ok((header, bytes.window(end, bytes.len() - end)?))
}

struct RpmHeader {
    /// For each field its tag, type, offset and count.
    index: Vec<u8>,
    values: Vec<u8>,
}

impl RpmHeader {
    /// Also gives where it ends.
    fn read(bytes: Bytes, at: u64) -> io::Result<(Self, u64)> {
        let start = bytes.array::<16>(at)?;
        let [fields, value_bytes] =
            [8, 12].map(|at| u64::from(u32::from_be_bytes(start.field(at))));
        let size = 16 * fields + value_bytes;
        if !start.starts_with(b"\x8e\xad\xe8\x01") {
            return Err(invalid("the rpm's header is damaged"));
        }
        if size > MAX_HEADER_BYTES {
            return Err(past_limit(format!(
                "the rpm's header exceeds the size limit of {MAX_HEADER_BYTES} bytes"
            )));
        }
        let mut index = bytes.window(at + 16, size)?.up_to(0, size as usize)?;
        let values = index.split_off(16 * fields as usize);
        Ok((Self { index, values }, at + 16 + size))
    }

    /// All that follows the start of a field's values, and their count. Nothing for an absent field.
    fn field(&self, tag: u32) -> (&[u8], usize) {
        let number = |field: &[u8], at| u32::from_be_bytes(field.field(at));
        let field = self.index.chunks_exact(16).find(|field| number(field, 0) == tag);
        let values = field.and_then(|field| self.values.get(number(field, 8) as usize..));
        let count = field.zip(values).map_or(0, |(field, _)| number(field, 12));
        (values.unwrap_or_default(), count as usize)
    }

    fn strings(&self, tag: u32) -> impl Iterator<Item = &[u8]> {
        let (values, count) = self.field(tag);
        values.split(|&byte| byte == 0).take(count)
    }

    fn text(&self, tag: u32) -> Option<&str> {
        str::from_utf8(self.strings(tag).next()?).ok()
    }

    fn numbers(&self, tag: u32, width: usize) -> Numbers<'_> {
        let (values, count) = self.field(tag);
        Numbers { values: values.get(..count.saturating_mul(width)).unwrap_or_default(), width }
    }
}

struct Numbers<'a> {
    values: &'a [u8],
    width: usize,
}

impl Numbers<'_> {
    fn get(&self, index: usize) -> Option<u64> {
        let bytes = self.values.chunks_exact(self.width).nth(index)?;
        Some(bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }
}

/// The header's list of files. A payload leaves it all to this in version 6, or if a file is over 4 GB.
struct RpmFiles<'a> {
    names: Vec<&'a [u8]>,
    folders: Vec<&'a [u8]>,
    folder_indexes: Numbers<'a>,
    sizes: Numbers<'a>,
    modes: Numbers<'a>,
    inodes: Numbers<'a>,
    /// By inode, the last of a file's names. The data follows that one.
    holders: HashMap<u64, usize>,
}

impl<'a> RpmFiles<'a> {
    fn of(header: &'a RpmHeader) -> Self {
        let modes = header.numbers(FILE_MODES, 2);
        let inodes = header.numbers(FILE_INODES, 4);
        let most = (inodes.values.len() / 4).min(MAX_MEMBERS as usize);
        let names: Vec<&[u8]> = header.strings(FILE_NAMES).take(most).collect();
        let flags = header.numbers(FILE_FLAGS, 4);
        let held = (0..names.len()).filter(|&at| flags.get(at).is_none_or(|it| it & GHOST == 0));
        let long_sizes =
            Some(header.numbers(LONG_FILE_SIZES, 8)).filter(|it| !it.values.is_empty());
        Self {
            holders: held.filter_map(|at| Some((inodes.get(at)?, at))).collect(),
            folders: header.strings(FOLDER_NAMES).take(most).collect(),
            folder_indexes: header.numbers(FOLDER_INDEXES, 4),
            sizes: long_sizes.unwrap_or_else(|| header.numbers(FILE_SIZES, 4)),
            names,
            modes,
            inodes,
        }
    }

    fn header(&self, index: usize) -> Option<cpio::CpioHeader> {
        let folder = self.folders.get(self.folder_indexes.get(index)? as usize)?;
        let mode = self.modes.get(index)? as u32;
        let inode = self.inodes.get(index)?;
        let is_holder = entry::is_regular(mode) && self.holders.get(&inode) == Some(&index);
        Some(cpio::CpioHeader {
            name: String::from_utf8_lossy(&[folder, *self.names.get(index)?].concat()).into(),
            mode,
            size: if is_holder || entry::is_symlink(mode) { self.sizes.get(index)? } else { 0 },
            inode: Some([0, 0, inode as u32]),
        })
    }
}
