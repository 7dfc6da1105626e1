//! Container images, read as the file system that their layers add up to.

use std::collections::{HashMap, HashSet};
use std::io;

use super::content::{Content, Cut, Holder, Member, Members};
use super::listing::Listing;
use super::members::Layers;
use super::visit::{Visit, Visitor, largest_first};
use crate::fault::Fault;
use crate::input::format::{Archive, ArchiveFormat, Codec, Ending, Entry, Unopened};
use crate::input::image::{self, Blob, ContainerImage, Layout, StoredImages, worded};
use crate::input::tree::{Origin, Tree};

impl Visitor<'_> {
    pub fn images(&self, layout: Layout, visit: &Visit) -> io::Result<Content> {
        let StoredImages { images, absent, loose } = layout.images(&self.budget)?;
        let mut members = Members::default();
        let mut kept = Vec::new();
        for platform in &absent {
            if self.keeps(platform, visit, &mut members) {
                kept.push(Member::new(platform, 0, Content::Unopened(Unopened::AbsentPlatform)));
            }
        }
        for blob in &loose {
            if self.keeps(&blob.path, visit, &mut members) {
                let content = self.settle(self.loose_blob(layout, blob, &visit.member(&blob.path)));
                kept.push(Member::new(&blob.path, layout.size(&blob.path), content));
            }
        }
        let labels = image::labels(&images).into_iter().map(Option::unwrap_or_default);
        let mut images = Vec::from_iter(labels.zip(&images));
        images.retain(|(label, _)| self.keeps(label, visit, &mut members));

        // Images share layers. Each is read once, under the names that it has in the first of them.
        let mut blobs = Vec::new();
        let mut seen = HashSet::new();
        for (label, image) in &images {
            for blob in &image.layers {
                if seen.insert(blob) {
                    blobs.push((blob, label));
                }
            }
        }
        let listings = largest_first(
            &blobs,
            |(blob, _)| layout.size(&blob.path),
            || (),
            |(), (blob, label)| self.layer(layout, blob, &visit.member(label)),
        );
        let listings = HashMap::from_iter(blobs.iter().map(|(blob, _)| *blob).zip(&listings));
        let mut used = HashSet::new();
        for (label, image) in &images {
            let content = self.image(layout, image, &listings, &mut used, &visit.member(label));
            kept.push(Member::new(label, 0, self.settle(content)));
        }
        members.skipped = kept.iter().filter(|it| matches!(it.content, Content::Other)).count();
        Ok(Members { kept, ..members }.into())
    }

    /// A blob of something that is no image, such as a signature or a wheel, is a file like any other.
    fn loose_blob(&self, layout: Layout, blob: &Blob, visit: &Visit) -> io::Result<Content> {
        let held = layout.file(&blob.path)?;
        blob.check(held.bytes()?, &self.budget)?;
        self.in_place(held.bytes()?, visit)
    }

    /// Notes a part of a layout that is excluded.
    fn keeps(&self, name: &str, layout: &Visit, members: &mut Members) -> bool {
        let is_excluded = !name.is_empty() && self.is_excluded(&layout.place.inside(name));
        if is_excluded {
            members.excluded.push(name.into());
        }
        !is_excluded
    }

    fn layer(&self, layout: Layout, blob: &Blob, root: &Visit) -> Result<Listing, Fault> {
        let part = format!("the layer {:.200}", blob.path);
        let mut listing =
            self.list_layer(layout, blob, root).map_err(|error| worded(&part, error.into()))?;
        let Some(Cut { member, fault }) = listing.cut.take() else { return Ok(listing) };
        let mut fault = worded(&part, fault);
        if !member.is_empty() {
            fault.reason += &format!(" (at {member})");
        }
        Err(fault)
    }

    fn list_layer(&self, layout: Layout, blob: &Blob, root: &Visit) -> io::Result<Listing> {
        let held = layout.file(&blob.path)?;
        let bytes = held.bytes()?;
        // umoci ends some layers with their last file.
        let ending =
            if blob.digest.is_some() { Ending::FirstMarkerOrNone } else { Ending::FirstMarker };
        let archive =
            Archive { format: ArchiveFormat::Tar(ending), bytes, codec: Codec::of(bytes) };
        let (listing, checked) = rayon::join(
            || Listing::read(self, archive, root, false),
            || blob.check(bytes, &self.budget),
        );
        checked.map(|()| listing)
    }

    /// With one layer unread, nothing is known of any file, since that layer may replace it.
    fn image<'b>(
        &self,
        layout: Layout,
        ContainerImage { layers: blobs, variables, .. }: &'b ContainerImage,
        all: &HashMap<&Blob, &Result<Listing, Fault>>,
        used: &mut HashSet<&'b Blob>,
        root: &Visit,
    ) -> io::Result<Content> {
        let mut tree = Tree::new(Origin::Image);
        let mut listings = Vec::new();
        for (layer, blob) in (0..).zip(blobs) {
            let listing = all[blob].as_ref().map_err(Fault::to_error)?;
            if !used.insert(blob) {
                self.budget.admit_members(listing.entries.len() as u64)?;
                self.budget.admit_name(listing.entries.iter().map(Entry::text_bytes).sum())?;
            }
            tree.add_layer(layer, &listing.entries, &self.budget)?;
            listings.push(listing);
        }
        let open = |layer: usize| layout.file(&blobs[layer].path);
        let members =
            self.members(tree, &Layers { listings: &listings, open: &open, files: None }, root)?;
        Ok(Members { holder: Holder::Image, variables: variables.clone(), ..members }.into())
    }
}
