//! An archive as a package.

use std::io;
use std::path::Path;

use super::content::{Content, Cut, Holder, Member, Members};
use super::listing::Listing;
use super::members::Layers;
use super::visit::{Visit, Visitor};
use crate::bytes::{Bytes, invalid};
use crate::fault::Cause;
use crate::files::open;
use crate::input::format::{Archive, ArchiveFormat, Unopened, rpm_name_and_version};
use crate::input::image::{Files, Held};
use crate::input::limit::Budget;
use crate::input::owners::{Metadata, MetadataKind, Owner};
use crate::input::tree::{NodeId, Origin, Tree};

/// The members of an archive, as the files of any layout in it.
struct ArchiveFiles<'a> {
    listing: &'a Listing,
    bytes: Bytes<'a>,
    budget: &'a Budget<'a>,
}

impl Files for ArchiveFiles<'_> {
    fn open(&self, tree: &Tree, file: NodeId) -> io::Result<Held<'_>> {
        let stored = tree.stored_at(file).ok_or_else(|| invalid("it is missing"))?;
        self.listing.open(self.bytes, stored.entry as usize, self.budget)
    }

    fn size(&self, tree: &Tree, file: NodeId) -> u64 {
        tree.stored_at(file).map_or(0, |stored| self.listing.size(stored.entry as usize))
    }
}

impl Visitor<'_> {
    pub fn archive(&self, archive: Archive, visit: &Visit) -> io::Result<Content> {
        let Archive { format, bytes, .. } = archive;
        let listing = Listing::read(self, archive, visit, format != ArchiveFormat::Ar);
        let cut = listing.cut.clone();
        let is_unsupported = |cut: &Cut| cut.fault.cause == Cause::Unsupported;
        if format == ArchiveFormat::SevenZip && cut.as_ref().is_some_and(is_unsupported) {
            return Ok(Content::Unopened(Unopened::Package(
                "a 7z archive that is encrypted, or compressed in a rare way",
            )));
        }
        if format == ArchiveFormat::Ar {
            return Ok(Members { cut, ..self.objects(&listing, visit) }.into());
        }
        let mut tree = Tree::new(Origin::Archive);
        tree.add_layer(0, &listing.entries, &self.budget)?;
        let files = ArchiveFiles { listing: &listing, bytes, budget: &self.budget };
        let layers = Layers {
            listings: &[&listing],
            open: &|_| Ok(Held::Member(bytes)),
            files: Some(&files),
        };
        let mut members = Members { cut, ..self.members(tree, &layers, visit)? };
        match format {
            ArchiveFormat::Tar(_) => members.holder = Holder::Tar,
            ArchiveFormat::Rpm => {
                let owner = rpm_name_and_version(bytes)
                    .and_then(|(name, version)| Owner::new(&name, &version));
                let owners = Vec::from_iter(owner);
                let header = Metadata { owners, ..Metadata::empty(MetadataKind::RpmHeader) };
                members.kept.push(Member::new("header", 0, self.metadata(Some(header), visit)));
            }
            _ => {}
        }
        Ok(members.into())
    }

    /// An `ar` archive has no folders and no links, and two of its members can have one name.
    fn objects(&self, listing: &Listing, archive: &Visit) -> Members {
        let holder =
            if listing.is_static_library() { Holder::StaticLibrary } else { Holder::Other };
        let mut members = Members { holder, ..Members::default() };
        for (index, entry) in listing.entries.iter().enumerate() {
            let visit = listing.first_visit(index);
            let content = match self.is_excluded(&visit.place) && visit.metadata_kind().is_none() {
                true => None,
                false if listing.is_thin(index) => {
                    Some(self.settle(self.thin_member(&entry.name, archive, &visit)))
                }
                false => listing.content(self, index, &visit),
            };
            members.bytes = members.bytes.saturating_add(listing.size(index));
            match content {
                None => members.excluded.push(entry.name.clone()),
                Some(Content::Other) => members.skipped += 1,
                Some(content) => {
                    members.kept.push(Member::new(&entry.name, listing.size(index), content))
                }
            }
        }
        members
    }

    /// A thin archive holds only paths, which mean something only beside the archive on disk.
    fn thin_member(&self, name: &str, archive: &Visit, member: &Visit) -> io::Result<Content> {
        if archive.depth > 1 {
            return Ok(Content::ThinMember);
        }
        let path = self.artifact.path.parent().unwrap_or(Path::new("")).join(name);
        if self.discovery.has_another(self.artifact, &path) {
            return Ok(Content::ReadElsewhere);
        }
        self.stored(Bytes::whole(&open(&path)?)?, member)
    }
}
