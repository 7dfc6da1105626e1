//! Reads one artifact, descending into its packages.

use std::io::{self, Read};

use super::budget::{self, Budget};
use super::discover::{Artifact, Discovery, PathKind};
use super::found::Found;
use super::head::{needs_all_of_it, read_head, unopened};
use super::owners::{self, Metadata};
use super::package::PackageReader;
use super::package::codec::Codec;
use super::package::links::{self, Aliases};
use super::spool::Spool;
use super::weigh::{self, Packing};
use super::{CudaFile, Options, Place, Unopened, image, installation};
use crate::bytes::Bytes;
use crate::files::open;
use crate::inventory::Inventory;
use crate::parse::format::HEAD_BYTES;
use crate::parse::{Census, Depth, Job, Reader};

/// What is known of a stream before it is read.
#[derive(Clone, Copy)]
pub(super) enum Extent<'a> {
    Unknown,
    Sized(u64),
    /// It can be read in place as well.
    Stored(Bytes<'a>),
}

impl<'a> Extent<'a> {
    pub fn stored(self) -> Option<Bytes<'a>> {
        if let Self::Stored(bytes) = self { Some(bytes) } else { None }
    }

    fn known_bytes(self) -> u64 {
        match self {
            Self::Unknown => 0,
            Self::Sized(bytes) => bytes,
            Self::Stored(bytes) => bytes.len(),
        }
    }
}

/// A file about to be read.
#[derive(Clone)]
pub(super) struct Visit {
    pub place: Place,
    /// Packages and compression layers around it.
    pub depth: usize,
    pub in_static_library: bool,
    /// The innermost compression around it.
    pub packing: Packing,
}

impl Visit {
    pub fn member(&self, name: &str) -> Self {
        Self { place: self.place.inside(name), in_static_library: false, ..*self }
    }

    /// As it is inside `codec`, if there is one.
    pub fn within(self, codec: Option<Codec>) -> Self {
        Self { packing: codec.map_or(self.packing, Packing::of), ..self }
    }

    /// Names never decide what a file is. But where the name says binary and the first bytes
    /// do not, those bytes may be damaged, so the file is searched instead of skipped.
    pub fn should_be_binary(&self) -> bool {
        self.in_static_library || self.place.has_binary_name()
    }

    /// Turns a failure into a result, so that the rest of the artifact is still read.
    pub fn settle(&self, result: io::Result<Vec<Found>>) -> Vec<Found> {
        result
            .unwrap_or_else(|error| vec![Found::Unreadable(self.place.clone(), error.to_string())])
    }

    pub fn deeper(&self) -> io::Result<Self> {
        Ok(Self { depth: budget::deeper(self.depth)?, ..self.clone() })
    }
}

/// What one artifact turned out to be.
pub(super) struct Visited {
    pub found: Vec<Found>,
    pub is_package: bool,
    /// Why the images that only a report wants were not all read.
    pub rest_refused: Option<String>,
}

pub(super) struct Visitor<'a> {
    pub artifact: &'a Artifact,
    pub discovery: &'a Discovery,
    pub options: &'a Options<'a>,
    reader: &'a Reader,
    aliases: &'a Aliases,
    pub budget: Budget<'a>,
    budget_for_the_rest: Budget<'a>,
}

/// Reads the artifact again if its links give other names to members that had gone by.
pub(super) fn read(
    artifact: &Artifact,
    discovery: &Discovery,
    options: &Options,
    reader: &Reader,
) -> Visited {
    let mut aliases = Aliases::new();
    loop {
        let [budget, budget_for_the_rest] =
            [(); 2].map(|()| Budget::new(options.limits, artifact.bytes, options.progress));
        let visitor = Visitor {
            artifact,
            discovery,
            options,
            reader,
            aliases: &aliases,
            budget,
            budget_for_the_rest,
        };
        let visited = visitor.artifact();
        // Each round can only find links that lie one package deeper.
        let mut more = links::aliases(&visited.found, &visitor);
        more.retain(|target, _| !aliases.contains_key(target));
        if more.is_empty() {
            return visited;
        }
        aliases.extend(more);
    }
}

impl Visitor<'_> {
    fn artifact(&self) -> Visited {
        let visit = Visit {
            place: self.artifact.place.clone(),
            depth: 0,
            in_static_library: false,
            packing: Packing::None,
        };
        let mut is_package = false;
        let mut read = || {
            if self.artifact.kind == PathKind::Dangling {
                return Ok(vec![Found::Unopened(visit.place.clone(), Unopened::DanglingLink)]);
            }
            if self.artifact.kind == PathKind::Layout {
                is_package = true;
                return image::read_folder(self, &self.artifact.path, &visit.deeper()?);
            }
            let file = open(&self.artifact.path)?;
            let bytes = Bytes::whole(&file)?;
            is_package =
                PackageReader::of(&bytes.up_to(0, HEAD_BYTES)?).is_some_and(PackageReader::is_read);
            self.bytes(bytes, &visit)
        };
        let mut found = visit.settle(read());
        if let Some(reason) = self.budget.refusal() {
            found = vec![Found::Unreadable(visit.place, reason)];
        }
        if self.artifact.is_installed {
            installation::excuse(&mut found, &Place::default());
        }
        Visited { found, is_package, rest_refused: self.budget_for_the_rest.refusal() }
    }

    pub fn is_excluded(&self, place: &Place) -> bool {
        self.options.exclude.excludes(place)
    }

    pub fn member(
        &self,
        stream: &mut dyn Read,
        extent: Extent,
        visit: &Visit,
    ) -> io::Result<Vec<Found>> {
        let unusual = self.unusual_member(visit, || Ok(Box::new(&mut *stream)), extent);
        unusual.unwrap_or_else(|| self.stream(stream, extent, visit))
    }

    /// Deals with a member that is excluded, or that links give other names. `None` for any other.
    pub fn unusual_member<'s>(
        &self,
        visit: &Visit,
        open: impl FnOnce() -> io::Result<Box<dyn Read + 's>>,
        extent: Extent,
    ) -> Option<io::Result<Vec<Found>>> {
        let is_excluded = self.is_excluded(&visit.place);
        let mut found = Vec::from_iter(is_excluded.then(|| Found::Excluded(visit.place.clone())));
        let Some(aliases) = self.aliases.get(&visit.place) else {
            return is_excluded.then_some(Ok(found));
        };
        let read = || {
            let places = aliases.iter().chain((!is_excluded).then_some(&visit.place));
            found.extend(self.under_each_name(&mut open()?, extent, visit, places)?);
            Ok(found)
        };
        Some(read())
    }

    /// Reads one member as each of the files at `places`.
    pub fn under_each_name<'p>(
        &self,
        stream: &mut dyn Read,
        extent: Extent,
        visit: &Visit,
        places: impl Iterator<Item = &'p Place>,
    ) -> io::Result<Vec<Found>> {
        self.with_bytes(stream, extent, |bytes| {
            let mut found = Vec::new();
            for place in places {
                self.budget.spend_at_once(bytes.len())?;
                let visit = Visit { place: place.clone(), ..visit.clone() };
                found.extend(visit.settle(self.bytes(bytes, &visit)));
            }
            Ok(found)
        })
    }

    /// A file that needs no unpacking, and so has no limit on its size.
    pub fn bytes(&self, bytes: Bytes, visit: &Visit) -> io::Result<Vec<Found>> {
        let mut cursor = bytes.cursor();
        let head = read_head(&mut cursor)?;
        match needs_all_of_it(&head, visit) {
            true => self.whole(&head, bytes, visit),
            false => self.in_one_pass(&head, &mut cursor, Extent::Stored(bytes), visit),
        }
    }

    /// Leaves the rest of `stream` unread if its first bytes show that it holds no device code.
    pub fn stream(
        &self,
        stream: &mut dyn Read,
        extent: Extent,
        visit: &Visit,
    ) -> io::Result<Vec<Found>> {
        let head = read_head(stream)?;
        if !needs_all_of_it(&head, visit) {
            return self.in_one_pass(&head, stream, extent, visit);
        }
        self.with_bytes(&mut head.chain(stream), extent, |bytes| self.whole(&head, bytes, visit))
    }

    fn with_bytes(
        &self,
        stream: &mut dyn Read,
        extent: Extent,
        read: impl FnOnce(Bytes) -> io::Result<Vec<Found>>,
    ) -> io::Result<Vec<Found>> {
        self.budget.check_member_size(extent.known_bytes())?;
        match extent.stored() {
            Some(bytes) => read(bytes),
            None => read(Spool::fill(stream, &self.budget)?.bytes()?),
        }
    }

    fn whole(&self, head: &[u8], bytes: Bytes, visit: &Visit) -> io::Result<Vec<Found>> {
        match PackageReader::of(head) {
            Some(PackageReader::Whole(read)) => read(self, bytes, &visit.deeper()?),
            _ => Ok(vec![self.parse(bytes, visit)?]),
        }
    }

    fn in_one_pass(
        &self,
        head: &[u8],
        rest: &mut dyn Read,
        extent: Extent,
        visit: &Visit,
    ) -> io::Result<Vec<Found>> {
        let mut stream = head.chain(rest);
        match (PackageReader::of(head), unopened(head, visit)) {
            (Some(PackageReader::Streamed(read)), _) => {
                read(self, &mut stream, extent, &visit.deeper()?)
            }
            (Some(PackageReader::Compressed(codec)), _) => {
                let mut expanded = self.budget.meter(codec.decoder(stream)?);
                self.stream(&mut expanded, Extent::Unknown, &visit.deeper()?.within(Some(codec)))
            }
            (_, Some(why)) => Ok(vec![Found::Unopened(visit.place.clone(), why)]),
            (_, None) => {
                let kind = visit.place.member.as_deref().and_then(owners::MetadataKind::of);
                let metadata = self.metadata(&visit.place, || kind?.read(stream));
                Ok([Found::Other].into_iter().chain(metadata).collect())
            }
        }
    }

    /// What the member at `place` says of its package.
    pub fn metadata(
        &self,
        place: &Place,
        read: impl FnOnce() -> Option<Metadata>,
    ) -> Option<Found> {
        let metadata = read()?;
        let has_room = self.budget.has_room_for_metadata(metadata.cost(place.short().len()));
        has_room.then(|| Found::Metadata(place.clone(), metadata.into()))
    }

    fn parse(&self, bytes: Bytes, visit: &Visit) -> io::Result<Found> {
        let job = |budget, rest| FileJob { visitor: self, place: &visit.place, budget, rest };
        let rest = job(&self.budget_for_the_rest, None);
        let job = job(&self.budget, self.options.extras.the_rest.then_some(&rest));
        let place = visit.place.clone();
        Ok(match self.reader.read(bytes, visit.should_be_binary(), &job)? {
            None => Found::Other,
            Some(inventory) if inventory.images().next().is_some() => {
                let weigh = |dropped| weigh::costs(bytes, &inventory, visit.packing, dropped);
                let costs = self.options.extras.weigh_without.as_deref().map(weigh).transpose()?;
                Found::Device(Box::new(CudaFile {
                    costs: costs.unwrap_or_default(),
                    place,
                    inventory,
                    in_static_library: visit.in_static_library,
                }))
            }
            Some(Inventory { damage, .. }) if !damage.is_empty() => {
                Found::Unreadable(place, damage.join("; "))
            }
            Some(inventory) => Found::Binary(place, inventory.into()),
        })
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
