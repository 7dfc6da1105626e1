//! One pass over an archive.
//!
//! Each file is read under its entry's name as it comes by. A stream has passed it by the time that a link
//! or a later layer shows what it is finally called, and whether it stays. If `libx.so.1` turns out to be
//! known as `libcublas.so` too, and that changes what must be read, it is read a second time.

use std::io::{self, Read};
use std::ops::Range;

use super::content::{Content, Cut};
use super::visit::{Visit, Visitor, largest_first};
use crate::bytes::{Bytes, invalid};
use crate::input::format::{
    Archive, ArchiveFormat, Codec, Data, Entry, EntryKind, Location, Unzipper, drain,
};
use crate::input::image::{self, Held};
use crate::input::limit::{Budget, Spool};

/// It does not hold the archive open, since an image can have more layers than a process has files.
pub(super) struct Listing {
    format: ArchiveFormat,
    codec: Option<Codec>,
    /// Of the archive, inside the compression of its streams.
    visit: Visit,
    pub entries: Vec<Entry>,
    /// One for each entry.
    slots: Vec<Slot>,
    /// The streamed members that may be parts of a layout.
    spool: Spool,
    pub cut: Option<Cut>,
}

struct Slot {
    source: Source,
    /// `None` if it was not read.
    content: Option<Content>,
}

enum Source {
    Nowhere,
    /// With its size.
    Stream(u64),
    At(Location),
    Spooled(Range<u64>),
}

/// An entry, and the name under which to read it.
pub(super) type Wanted = (usize, Visit);

impl Listing {
    /// With `may_hold_layouts`, what could be a part of one is put by and not read.
    pub fn read(
        visitor: &Visitor,
        archive: Archive,
        visit: &Visit,
        may_hold_layouts: bool,
    ) -> Self {
        let budget = &visitor.budget;
        let mut listing = Self {
            format: archive.format,
            codec: archive.codec,
            visit: visit.clone().within(archive.stream_codec()),
            entries: Vec::new(),
            slots: Vec::new(),
            spool: Spool::default(),
            cut: None,
        };

        let mut cut_in = String::new();
        let listed = archive.list(budget, &mut |entry, data| {
            budget.admit_members(1)?;
            budget.admit_name(entry.text_bytes())?;
            budget.check()?;
            let slot = match data {
                Data::None => Slot { source: Source::Nowhere, content: None },
                Data::At(location) => Slot { source: Source::At(location), content: None },
                Data::Stream { stream, bytes } => {
                    let slot = match may_hold_layouts && image::may_be_part(&entry.name) {
                        true => listing.set_aside(stream, bytes, budget),
                        false => pass(visitor, stream, bytes, &listing.visit.member(&entry.name)),
                    };
                    slot.inspect_err(|_| cut_in.clone_from(&entry.name))?
                }
            };
            listing.entries.push(entry);
            listing.slots.push(slot);
            Ok(())
        });
        listing.cut = listed.err().map(|error| Cut { member: cut_in, fault: error.into() });
        listing.entries.shrink_to_fit();
        listing.slots.shrink_to_fit();

        let mut due = Vec::new();
        for (index, (entry, slot)) in listing.entries.iter().zip(&listing.slots).enumerate() {
            if matches!(slot.source, Source::At(_))
                && !(may_hold_layouts && image::may_be_part(&entry.name))
                && visitor.is_wanted(&listing.first_visit(index))
            {
                due.push((index, ()));
            }
        }
        let contents =
            listing.read_at_rest(visitor, archive.bytes, &due, |it| listing.first_visit(it.0));
        for ((index, ()), content) in due.into_iter().zip(contents) {
            listing.slots[index].content = Some(content);
        }
        listing
    }

    pub fn is_static_library(&self) -> bool {
        self.format == ArchiveFormat::Ar
            && self.entries.first().is_none_or(|it| it.name != "debian-binary")
    }

    /// Once it is unpacked.
    pub fn size(&self, index: usize) -> u64 {
        match &self.slots[index].source {
            Source::Nowhere => 0,
            Source::Stream(bytes) | Source::At(Location { bytes, .. }) => *bytes,
            Source::Spooled(range) => range.end - range.start,
        }
    }

    /// Whether it is a file that the archive only names.
    pub fn is_thin(&self, index: usize) -> bool {
        matches!(
            (&self.entries[index].kind, &self.slots[index].source),
            (EntryKind::File, Source::Nowhere)
        )
    }

    pub fn first_visit(&self, index: usize) -> Visit {
        let visit = self.visit.member(&self.entries[index].name);
        Visit { in_static_library: self.is_static_library(), ..visit }
    }

    /// What the first pass found, if that holds for the file at `visit`.
    pub fn content(&self, visitor: &Visitor, index: usize, visit: &Visit) -> Option<Content> {
        let content = self.slots[index].content.as_ref()?;
        let first = self.first_visit(index);
        (first.place == visit.place || visitor.fits(content, &first, visit))
            .then(|| content.clone())
    }

    /// In the order of `wanted`, which is that of the entries.
    pub fn read_again(
        &self,
        visitor: &Visitor,
        bytes: Bytes,
        wanted: &[Wanted],
    ) -> io::Result<Vec<Content>> {
        let budget = &visitor.budget;
        let mut at_rest = Vec::new();
        let mut ahead = Vec::new();
        for &(index, ref visit) in wanted {
            let visit = Visit { packing: self.visit.packing, ..visit.clone() };
            if self.is_streamed(index) {
                ahead.push((index, visit));
            } else {
                budget.spend_at_once(self.size(index))?;
                at_rest.push((index, visit));
            }
        }
        let mut at_rest =
            self.read_at_rest(visitor, bytes, &at_rest, |(_, it)| it.clone()).into_iter();

        let mut streamed = Vec::new();
        let groups = Vec::from_iter(ahead.chunk_by(|a, b| a.0 == b.0));
        let indexes = Vec::from_iter(groups.iter().map(|names| names[0].0));
        self.stream_again(bytes, budget, &indexes, |group, stream, size| {
            if let [(_, visit)] = groups[group] {
                streamed.push(visitor.settle(visitor.streamed(stream, size, visit)));
                return Ok(());
            }
            let mut spool = Spool::default();
            let all = spool.append(stream, |so_far| budget.check_member_size(so_far))?;
            for (_, visit) in groups[group] {
                budget.spend_at_once(size)?;
                streamed.push(visitor.settle(visitor.stored(spool.bytes(&all)?, visit)));
            }
            Ok(())
        })?;
        let mut streamed = streamed.into_iter();
        let mut contents = Vec::new();
        for &(index, _) in wanted {
            let content = if self.is_streamed(index) { streamed.next() } else { at_rest.next() };
            contents.push(content.ok_or_else(changed)?);
        }
        Ok(contents)
    }

    fn is_streamed(&self, index: usize) -> bool {
        matches!(self.slots[index].source, Source::Stream(_))
    }

    /// Its size once it is unpacked, if a zip compresses it by itself.
    fn zipped_size(&self, index: usize) -> u64 {
        match self.slots[index].source {
            Source::At(Location { bytes, zipped: Some(_), .. }) => bytes,
            _ => 0,
        }
    }
    /// A member's bytes, unpacked if they must be.
    pub fn open<'a>(
        &'a self,
        bytes: Bytes<'a>,
        index: usize,
        budget: &Budget,
    ) -> io::Result<Held<'a>> {
        match &self.slots[index].source {
            Source::Spooled(range) => self.spool.bytes(range).map(Held::Member),
            &Source::At(location) => {
                let mut archive = Unzipper::new(bytes);
                if let Some(stored) = archive.in_place(location)? {
                    return Ok(Held::Member(stored));
                }
                budget.spend_at_once(location.bytes)?;
                spooled(&mut archive.open(location)?, budget)
            }
            Source::Stream(_) | Source::Nowhere => {
                let mut held = None;
                self.stream_again(bytes, budget, &[index], |_, stream, _| {
                    spooled(stream, budget).map(|it| held = Some(it))
                })?;
                held.ok_or_else(changed)
            }
        }
    }

    /// If there is no room in the spool, the second pass says so.
    fn set_aside(
        &mut self,
        stream: &mut dyn Read,
        bytes: u64,
        budget: &Budget,
    ) -> io::Result<Slot> {
        let source = match self.spool.append(stream, |all| budget.check_declared_size(all)) {
            Ok(range) => Source::Spooled(range),
            Err(error) => drain(stream).map(|()| Source::Stream(bytes)).map_err(|_| error)?,
        };
        Ok(Slot { source, content: None })
    }

    /// Reads, in parallel, members that are not streams.
    fn read_at_rest<T: Sync>(
        &self,
        visitor: &Visitor,
        bytes: Bytes,
        items: &[(usize, T)],
        visit_of: impl Fn(&(usize, T)) -> Visit + Sync,
    ) -> Vec<Content> {
        let budget = &visitor.budget;
        // A refusal stands for the whole artifact, and stops each member below.
        drop(
            budget
                .spend(items.iter().map(|it| self.zipped_size(it.0)).fold(0, u64::saturating_add)),
        );
        largest_first(
            items,
            |item| self.size(item.0),
            || Unzipper::new(bytes),
            |archive, item| {
                let content = self.read_member(visitor, archive, item.0, visit_of(item));
                budget.progress.done(self.zipped_size(item.0));
                visitor.settle(content)
            },
        )
    }

    fn read_member(
        &self,
        visitor: &Visitor,
        archive: &mut Unzipper,
        index: usize,
        visit: Visit,
    ) -> io::Result<Content> {
        visitor.budget.check()?;
        match &self.slots[index].source {
            Source::At(location) => {
                let codec = location.zipped.and_then(|zipped| zipped.codec());
                visitor.located(archive, *location, &visit.within(codec))
            }
            Source::Spooled(range) => visitor.in_place(self.spool.bytes(range)?, &visit),
            Source::Stream(_) | Source::Nowhere => Ok(Content::Other),
        }
    }
    /// Gives the streams of some entries once more, each with its position in the sorted `indexes`.
    fn stream_again(
        &self,
        bytes: Bytes,
        budget: &Budget,
        indexes: &[usize],
        mut read: impl FnMut(usize, &mut dyn Read, u64) -> io::Result<()>,
    ) -> io::Result<()> {
        if indexes.is_empty() {
            return Ok(());
        }
        // An archive that is not compressed costs its length for each pass.
        budget.spend_at_once(bytes.len())?;
        let mut index = 0;
        let mut done = 0;
        let archive = Archive { format: self.format, bytes, codec: self.codec };
        let listed = archive.list(budget, &mut |_, data| {
            if let Data::Stream { stream, bytes } = data {
                if indexes[done] == index {
                    read(done, stream, bytes)?;
                    done += 1;
                }
                drain(stream)?;
            }
            index += 1;
            if done == indexes.len() { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
        });
        // The first pass has checked what follows.
        if done == indexes.len() { Ok(()) } else { listed }
    }
}

/// Reads a streamed member, and on to its end, where any checksum is.
fn pass(visitor: &Visitor, stream: &mut dyn Read, bytes: u64, visit: &Visit) -> io::Result<Slot> {
    let read = visitor.is_wanted(visit).then(|| visitor.streamed(stream, bytes, visit));
    match (drain(stream), read) {
        (Err(_), Some(Err(error))) | (Err(error), _) => Err(error),
        (Ok(()), read) => {
            Ok(Slot { source: Source::Stream(bytes), content: read.map(|it| visitor.settle(it)) })
        }
    }
}

fn changed() -> io::Error {
    invalid("it changed while it was read")
}

fn spooled<'a>(stream: &mut dyn Read, budget: &Budget) -> io::Result<Held<'a>> {
    let mut spool = Spool::default();
    let all = spool.append(stream, |so_far| budget.check_declared_size(so_far))?;
    Ok(Held::Spooled(spool, all))
}
