//! `ar` archives: static libraries, thin archives and Debian packages.

use std::io;

use object::ReadCache;
use object::read::archive::ArchiveFile;

use super::entry::{Data, Each, Entry, Location};
use crate::bytes::{Bytes, invalid};
use crate::input::limit::member_name;

pub(super) fn list(bytes: Bytes, each: &mut Each) -> io::Result<()> {
    let damaged =
        |error: object::Error| invalid(format!("the archive is truncated or damaged: {error}"));
    let cache = ReadCache::new(bytes.cursor());
    let archive = ArchiveFile::parse(&cache).map_err(damaged)?;
    let mut is_empty = true;
    for member in archive.members() {
        let member = member.map_err(damaged)?;
        let (offset, size) = member.file_range();
        let location = Location { offset, bytes: size, zipped: None };
        let data = if archive.is_thin() { Data::None } else { Data::At(location) };
        each(Entry::file(member_name(member.name())?), data)?;
        is_empty = false;
    }
    // A cut between two members leaves a valid archive, but its index still lists the rest.
    let index = archive.symbols();
    let ends_in_index = index.is_err() && is_empty;
    let mut symbols = index.ok().flatten().into_iter().flatten().map_while(Result::ok);
    if ends_in_index || symbols.any(|symbol| symbol.offset().0 >= bytes.len()) {
        return Err(invalid("the archive is cut short: its index lists members that are missing"));
    }
    Ok(())
}
