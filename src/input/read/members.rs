//! Keeps, of all that was read in an archive or in layers, what their finished tree holds.
//! A file is judged once, under the first of its names that is not excluded.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use rayon::prelude::*;

use super::content::{Content, Member, Members};
use super::listing::{Listing, Wanted};
use super::search::{Hit, Search};
use super::visit::{Visit, Visitor};
use crate::bytes::invalid;
use crate::input::format::Unopened;
use crate::input::image::{self, Files, Held, Layout};
use crate::input::owners::MetadataKind;
use crate::input::tree::{NodeId, StepKind, StoredAt, Tree};

/// From this size, a member with no code is worth a name in an account of its package's size.
pub(in crate::input) const LARGE_BYTES: u64 = 128 << 10;

/// An archive's one listing, or an image's layers from the lowest.
pub(super) struct Layers<'a> {
    pub listings: &'a [&'a Listing],
    /// Gives a layer's bytes again.
    pub open: &'a (dyn Fn(usize) -> io::Result<Held<'a>> + Sync),
    /// For layouts among the files. `None` where none is looked for.
    pub files: Option<&'a dyn Files>,
}

/// A member that the first pass did not read under its final name.
struct Unread {
    stored: StoredAt,
    member: usize,
}

impl Visitor<'_> {
    pub fn members(&self, mut tree: Tree, layers: &Layers, visit: &Visit) -> io::Result<Members> {
        let is_cut = layers.listings.iter().any(|listing| listing.cut.is_some());
        let mut search = Search::new(Tree::TOP, usize::MAX, layers.files.filter(|_| !is_cut));
        let mut members = Members::default();
        let mut unread = Vec::new();
        let mut seen: HashMap<NodeId, Option<u32>> = HashMap::new();
        while let Some(Hit { step, is_layout }) = search.next(&mut tree)? {
            // Without their order, layers would give findings on files that are not in the image.
            let is_lost =
                is_cut && (step.kind == StepKind::DanglingLink || image::is_blob(&step.path));
            if is_lost
                || matches!(step.kind, StepKind::Folder { .. } | StepKind::Special) && !is_layout
            {
                continue;
            }
            self.budget.admit_path(step.path.len())?;
            let visit = visit.member(&step.path);
            let is_excluded = !step.path.is_empty() && self.is_excluded(&visit.place);
            if is_excluded {
                members.excluded.push(step.path.clone());
            }
            if let (StepKind::File(stored), false) = (&step.kind, step.is_alias) {
                let bytes = layers.listings[stored.layer as usize].size(stored.entry as usize);
                members.bytes = members.bytes.saturating_add(bytes);
            }
            if is_excluded
                && (visit.metadata_kind().is_none() || !matches!(step.kind, StepKind::File(_)))
            {
                continue;
            }
            // A link can be what makes a plain file part of the loader's configuration.
            let is_config = visit.metadata_kind() == Some(MetadataKind::LoaderConfig);
            if let Some(first) = seen.get(&step.node).filter(|first| first.is_some() || !is_config)
            {
                first.iter().for_each(|&first| {
                    members.kept[first as usize].aliases.push(step.path.clone())
                });
                continue;
            }
            let mut bytes = 0;
            let index = members.kept.len();
            let content = match (step.kind, layers.files) {
                (StepKind::File(stored), _) => {
                    let listing = layers.listings[stored.layer as usize];
                    let entry = stored.entry as usize;
                    bytes = listing.size(entry);
                    let content = listing.content(self, entry, &visit);
                    unread.extend(content.is_none().then_some(Unread { stored, member: index }));
                    content
                }
                (StepKind::Folder { .. }, Some(files)) => Some(
                    self.settle(self.images(Layout { tree: &tree, top: step.node, files }, &visit)),
                ),
                (StepKind::DanglingLink, _) if visit.named.is_artifact() => {
                    Some(self.settle(Ok(Content::Unopened(Unopened::DanglingLink))))
                }
                (StepKind::BrokenLink, _) => {
                    Some(self.settle(Err(invalid("it is a hard link to a file that is not there"))))
                }
                (StepKind::Fault(fault), _) => Some(self.settle(Err(fault.to_error()))),
                _ => continue,
            };
            let is_plain = matches!(content, Some(Content::Other | Content::Metadata(_)));
            members.skipped += usize::from(is_plain && !is_excluded);
            let is_kept = match content {
                Some(Content::Metadata(_)) | None => true,
                _ if is_excluded => false,
                Some(Content::Other) => bytes >= LARGE_BYTES || visit.named.is_artifact(),
                _ => true,
            };
            seen.insert(step.node, is_kept.then_some(index as u32));
            if is_kept {
                let member = Member::new(&step.path, bytes, content.unwrap_or(Content::Other));
                members.kept.push(Member {
                    node: Some(step.node),
                    installation: step.installation,
                    ..member
                });
            }
        }
        drop(seen);
        self.read_again(&mut members, unread, layers, visit)?;
        Ok(Members { tree: Some(Arc::new(tree)), ..members })
    }

    fn read_again(
        &self,
        members: &mut Members,
        mut unread: Vec<Unread>,
        layers: &Layers,
        visit: &Visit,
    ) -> io::Result<()> {
        unread.sort_by_key(|it| it.stored);
        let read = |unread: &[Unread]| {
            let layer = unread[0].stored.layer as usize;
            let named = |it: &Unread| {
                (it.stored.entry as usize, visit.member(&members.kept[it.member].name))
            };
            let wanted: Vec<Wanted> = unread.iter().map(named).collect();
            layers.listings[layer].read_again(self, (layers.open)(layer)?.bytes()?, &wanted)
        };
        let by_layer = unread.par_chunk_by(|a, b| a.stored.layer == b.stored.layer);
        let contents: Vec<Vec<Content>> = by_layer.map(read).collect::<io::Result<_>>()?;
        for (Unread { member, .. }, content) in unread.iter().zip(contents.into_iter().flatten()) {
            let member = &mut members.kept[*member];
            let is_excluded = self.is_excluded(&visit.place.inside(&member.name));
            let is_plain = matches!(content, Content::Other | Content::Metadata(_));
            members.skipped += usize::from(is_plain && !is_excluded);
            if is_plain || !is_excluded {
                member.content = content;
            }
        }
        Ok(())
    }
}
