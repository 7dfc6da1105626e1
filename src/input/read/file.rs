//! Reads one file, as its first bytes say.
//!
//! The parsers seek, and a compressed member can only be streamed. So a member's first bytes decide
//! what it may cost: a wheel's `.py` files are passed over, and its `_C.so` is unpacked and parsed.

use std::io::{self, Read};
use std::sync::Arc;

use super::content::{Content, Parsed};
use super::visit::{Visit, Visitor};
use super::weigh;
use crate::bytes::Bytes;
use crate::fault::Fault;
use crate::input::format::{
    Archive, ArchiveFormat, Codec, Format, Location, Named, Unopened, Unzipper, drain, expanded,
};
use crate::input::limit::{Budget, Spool};
use crate::input::name::Place;
use crate::input::owners::Metadata;
use crate::inventory::code::WatchedLines;
use crate::inventory::{Inventory, Source};
use crate::parse::format::{BinaryFormat, HEAD_BYTES, LONG_HEAD_BYTES};
use crate::parse::traces::host_only;
use crate::parse::{Census, Depth, Job};

/// Damage can disguise a member's first bytes, and only its CRC shows that. So a member up to
/// this size is read to its end even when it is skipped; a larger one only if named like a binary.
const ALWAYS_VERIFIED_BYTES: u64 = 1 << 20;

/// A zipped member of this size is searched before it is unpacked, which spares a host-only
/// library the temporary file.
const SEARCHED_FIRST_BYTES: u64 = 64 << 20;

/// So much of a compressed member shows whether it is worth a temporary file.
const PEEK_BYTES: u64 = 1 << 20;

/// How a file is read.
enum Reading {
    Archive(ArchiveFormat),
    Compressed(Codec),
    Parsed,
    Unopened(Unopened),
    Skipped,
}

impl Reading {
    fn of(head: &[u8], visit: &Visit) -> Self {
        match (Format::of(head, visit.named), BinaryFormat::of(head)) {
            (Some(Format::Archive(format)), _) => Self::Archive(format),
            (Some(Format::Compressed(codec)), _) => Self::Compressed(codec),
            (Some(Format::Unread(format)), _) => Self::Unopened(Unopened::Package(format)),
            (None, Some(_)) => Unopened::of_program(head).map_or(Self::Parsed, Self::Unopened),
            (None, None) => match Unopened::of(head, visit.named) {
                Some(why) => Self::Unopened(why),
                None if visit.should_be_binary() => Self::Parsed,
                None => Self::Skipped,
            },
        }
    }

    fn needs_all_of_it(&self) -> bool {
        !matches!(self, Self::Unopened(_) | Self::Skipped)
    }
}

/// Whether a file that starts with `head` is a binary, a package or device code.
pub(crate) fn is_artifact(head: &[u8]) -> bool {
    !matches!(Reading::of(head, &Visit::of(Place::default())), Reading::Skipped)
}

/// As much of a file as tells what it is.
fn read_head(stream: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(HEAD_BYTES);
    let mut wanted = HEAD_BYTES;
    loop {
        stream.take((wanted - head.len()) as u64).read_to_end(&mut head)?;
        let may_have_more = head.len() == wanted && wanted < LONG_HEAD_BYTES;
        if !may_have_more || !BinaryFormat::is_undecided(&head) && !Unopened::is_undecided(&head) {
            return Ok(head);
        }
        wanted *= 4;
    }
}

/// The visit of what a compressed file expands to.
fn expanding(visit: &Visit, codec: Codec) -> io::Result<Visit> {
    let named = if visit.named == Named::Lzma { Named::Package } else { visit.named };
    Ok(Visit { named, ..visit.deeper()?.within(Some(codec)) })
}

impl Visitor<'_> {
    /// A file that needs no unpacking, and so has no limit on its size.
    pub fn stored(&self, bytes: Bytes, visit: &Visit) -> io::Result<Content> {
        let mut rest = bytes.cursor();
        let head = read_head(&mut rest)?;
        match Reading::of(&head, visit) {
            Reading::Archive(format) => {
                self.archive(Archive { format, bytes, codec: None }, &visit.deeper()?)
            }
            Reading::Compressed(codec) => {
                let visit = expanding(visit, codec)?;
                let mut stream = expanded(bytes, Some(codec), &self.budget)?;
                let head = read_head(&mut stream)?;
                match Reading::of(&head, &visit) {
                    Reading::Archive(format) if format.is_sequential() => {
                        drop(stream);
                        self.archive(
                            Archive { format, bytes, codec: Some(codec) },
                            &visit.deeper()?,
                        )
                    }
                    _ => self.rest_of_stream(head, &mut stream, 0, &visit),
                }
            }
            Reading::Parsed => self.parse(bytes, visit),
            Reading::Unopened(why) => Ok(Content::Unopened(why)),
            Reading::Skipped => Ok(self.skip(head.chain(rest), visit)),
        }
    }

    /// Leaves the rest of `stream` unread if its first bytes show that it holds no device code.
    pub fn streamed(
        &self,
        stream: &mut dyn Read,
        bytes: u64,
        visit: &Visit,
    ) -> io::Result<Content> {
        self.rest_of_stream(read_head(stream)?, stream, bytes, visit)
    }

    /// A member that can be read at any time.
    pub fn located(
        &self,
        archive: &mut Unzipper,
        location: Location,
        visit: &Visit,
    ) -> io::Result<Content> {
        let bytes = location.bytes;
        if location.zipped.is_none() {
            return self.in_place(archive.in_place(location)?.unwrap_or(Bytes::Memory(&[])), visit);
        }
        if bytes >= SEARCHED_FIRST_BYTES
            && self.budget.check_member_size(bytes).is_ok()
            && let Some(host) = host_only(&mut archive.open(location)?, bytes)?
        {
            self.budget.census.add_tables(&host)?;
            let inventory = Inventory { host: Some(host), ..Inventory::new(Source::Host) };
            return Ok(Content::Binary(Arc::new(Parsed { inventory, costs: Vec::new() })));
        }
        let in_place = archive.in_place(location)?;
        let mut stream = archive.open(location)?;
        let head = read_head(&mut stream)?;
        if let Some(stored) = in_place.filter(|_| Reading::of(&head, visit).needs_all_of_it()) {
            self.budget.check_member_size(bytes)?;
            drain(&mut stream)?;
            return self.stored(stored, visit);
        }
        let content = self.rest_of_stream(head, &mut stream, bytes, visit)?;
        let name = visit.place.file_name();
        if bytes <= ALWAYS_VERIFIED_BYTES || !name.contains('.') || name.ends_with(".bin") {
            drain(&mut stream)?;
        }
        Ok(content)
    }

    /// A member has one limit on its size, however its archive stores it.
    pub fn in_place(&self, bytes: Bytes, visit: &Visit) -> io::Result<Content> {
        if let Err(refusal) = self.budget.check_member_size(bytes.len())
            && Reading::of(&read_head(&mut bytes.cursor())?, visit).needs_all_of_it()
        {
            return Err(refusal);
        }
        self.stored(bytes, visit)
    }

    /// `bytes` is the whole file's size, or 0 if that is unknown.
    fn rest_of_stream(
        &self,
        mut head: Vec<u8>,
        rest: &mut dyn Read,
        bytes: u64,
        visit: &Visit,
    ) -> io::Result<Content> {
        match Reading::of(&head, visit) {
            Reading::Unopened(why) => return Ok(Content::Unopened(why)),
            Reading::Skipped => return Ok(self.skip(head.chain(rest), visit)),
            Reading::Compressed(codec) => {
                rest.take(PEEK_BYTES).read_to_end(&mut head)?;
                let inner = expanding(visit, codec)?;
                let mut start = expanded(Bytes::Memory(&head), Some(codec), &self.budget)?;
                if read_head(&mut start)
                    .is_ok_and(|it| matches!(Reading::of(&it, &inner), Reading::Skipped))
                {
                    return Ok(Content::Other);
                }
            }
            Reading::Archive(_) | Reading::Parsed => {}
        }
        self.budget.check_member_size(bytes)?;
        let mut spool = Spool::default();
        let all =
            spool.append(&mut head.chain(rest), |so_far| self.budget.check_member_size(so_far))?;
        drop(head);
        self.stored(spool.bytes(&all)?, visit)
    }

    fn skip(&self, stream: impl Read, visit: &Visit) -> Content {
        self.metadata(visit.metadata_kind().and_then(|kind| kind.read(stream)), visit)
    }

    pub fn metadata(&self, metadata: Option<Metadata>, visit: &Visit) -> Content {
        let has_room =
            |it: &Metadata| self.budget.has_room_for_metadata(it.cost(visit.place.short().len()));
        metadata.filter(has_room).map_or(Content::Other, |it| Content::Metadata(Arc::new(it)))
    }

    fn parse(&self, bytes: Bytes, visit: &Visit) -> io::Result<Content> {
        let job = |budget, rest| FileJob { visitor: self, place: &visit.place, budget, rest };
        let rest = job(&self.budget_for_the_rest, None);
        let job = job(&self.budget, self.options.extras.the_rest.then_some(&rest));
        let Some(inventory) = self.reader.read(bytes, visit.should_be_binary(), &job)? else {
            return Ok(Content::Other);
        };
        if let (None, Some(&cause)) = (inventory.images().next(), inventory.damage_causes.first()) {
            return Ok(Content::unreadable(Fault::new(cause, inventory.damage.join("; "))));
        }
        let costs = match &self.options.extras.weigh_without {
            Some(dropped) => weigh::costs(bytes, &inventory, visit.packing, dropped)?,
            None => Vec::new(),
        };
        Ok(Content::Binary(Arc::new(Parsed { inventory, costs })))
    }
}

struct FileJob<'a> {
    visitor: &'a Visitor<'a>,
    place: &'a Place,
    budget: &'a Budget<'a>,
    rest: Option<&'a FileJob<'a>>,
}

impl Job for FileJob<'_> {
    fn depths(&self, so_far: &Inventory) -> Vec<Vec<Depth>> {
        (self.visitor.options.plan)(self.place, so_far)
    }

    fn stacks_from(&self) -> Option<u64> {
        self.visitor.options.extras.stacks_from
    }

    fn watched(&self) -> Option<&WatchedLines> {
        self.visitor.options.extras.watched.as_ref()
    }

    fn reads_amd(&self) -> bool {
        !self.visitor.options.extras.skips_amd
    }

    fn checks_stacks(&self) -> bool {
        self.stacks_from().is_some()
    }

    fn spend(&self, bytes: u64) -> io::Result<()> {
        self.budget.spend(bytes)
    }

    fn finished(&self, bytes: u64) {
        self.budget.progress.done(bytes);
    }

    fn census(&self) -> &Census {
        &self.budget.census
    }

    fn for_the_rest(&self) -> Option<&dyn Job> {
        self.rest.map(|job| job as _)
    }
}
