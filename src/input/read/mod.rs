//! Finds the artifacts, and reads each into what it holds.

mod archive;
mod content;
mod discover;
mod file;
mod images;
mod listing;
mod members;
mod search;
mod visit;
mod weigh;

use rayon::prelude::*;

pub(super) use content::{Content, Cut, Holder, Member, Members, Parsed};
pub(super) use discover::Artifact;
pub(crate) use discover::{Discovery, Match, Searches};
pub(crate) use file::is_artifact;
pub(super) use members::LARGE_BYTES;
pub(crate) use visit::{ChooseDepths, Extras, Options};
use visit::{Visit, Visitor};

use super::format::{Format, Unopened};
use super::image::Layout;
use super::limit::Budget;
use crate::bytes::Bytes;
use crate::fault::{Cause, Fault};
use crate::files::open;
use crate::parse::Reader;
use crate::parse::format::HEAD_BYTES;
use discover::{ArtifactKind, DiskFiles};

/// What one artifact turned out to be.
pub(super) struct Visited {
    pub content: Content,
    /// Whether it is an archive, a layout or compressed.
    pub is_package: bool,
    /// Why the images that only a report wants were not all read.
    pub rest_refused: Option<Fault>,
}

/// In the order of the artifacts.
pub(super) fn all(discovery: &Discovery, options: &Options, reader: &Reader) -> Vec<Visited> {
    let read = |artifact: &Artifact| {
        let [budget, budget_for_the_rest] =
            [(); 2].map(|()| Budget::new(options.limits, artifact.bytes, options.progress));
        one(&Visitor { artifact, discovery, options, reader, budget, budget_for_the_rest })
    };
    discovery.artifacts.par_iter().with_max_len(1).map(read).collect()
}

fn one(visitor: &Visitor) -> Visited {
    let Visitor { artifact, discovery, .. } = *visitor;
    let visit = Visit::of(artifact.place.clone());
    let mut is_package = false;
    let mut read = || match artifact.kind {
        ArtifactKind::DanglingLink => Ok(Content::Unopened(Unopened::DanglingLink)),
        ArtifactKind::Layout => {
            is_package = true;
            let layout = Layout { tree: &discovery.tree, top: artifact.node, files: &DiskFiles };
            visitor.images(layout, &visit.deeper()?)
        }
        ArtifactKind::File => {
            let file = open(&artifact.path)?;
            let bytes = Bytes::whole(&file)?;
            let format = Format::of(&bytes.up_to(0, HEAD_BYTES)?, visit.named);
            is_package = matches!(format, Some(Format::Archive(_) | Format::Compressed(_)));
            visitor.stored(bytes, &visit)
        }
    };
    let content = read().unwrap_or_else(Content::unreadable);
    let refusal = |budget: &Budget| budget.refusal().map(|reason| Fault::new(Cause::Limit, reason));
    Visited {
        content: refusal(&visitor.budget).map_or(content, Content::unreadable),
        is_package,
        rest_refused: refusal(&visitor.budget_for_the_rest),
    }
}
