//! What is known while one artifact is read.

use std::cmp::Reverse;
use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::content::Content;
use super::discover::{Artifact, Discovery};
use super::weigh::Packing;
use crate::gpu::Target;
use crate::input::format::{Codec, Named};
use crate::input::limit::{self, Budget, Progress, SizeLimits};
use crate::input::name::{Exclusions, Place};
use crate::input::owners::MetadataKind;
use crate::inventory::Inventory;
use crate::inventory::code::WatchedLines;
use crate::parse::{Depth, Reader};

/// Chooses how much of each image of a file to read.
pub(crate) type ChooseDepths<'a> = dyn Fn(&Place, &Inventory) -> Vec<Vec<Depth>> + Sync + 'a;

pub(crate) struct Options<'a> {
    pub exclude: &'a Exclusions,
    pub limits: SizeLimits,
    pub plan: &'a ChooseDepths<'a>,
    pub extras: Extras,
    pub progress: &'a dyn Progress,
}

/// What to read for the wording of a report. No verdict depends on it.
#[derive(Clone, Default)]
pub(crate) struct Extras {
    /// Whether to read the images that the plan leaves, and set them aside.
    pub the_rest: bool,
    /// The size from which to find out what a kernel's stack holds.
    pub stacks_from: Option<u64>,
    /// Asks for `Binary::costs`, in a package from which these images are to go.
    pub weigh_without: Option<Vec<Target>>,
    pub watched: Option<WatchedLines>,
    /// Whether code for AMD's GPUs is only named, and not read.
    pub skips_amd: bool,
}

pub(super) struct Visitor<'a> {
    pub artifact: &'a Artifact,
    pub discovery: &'a Discovery,
    pub options: &'a Options<'a>,
    pub reader: &'a Reader,
    pub budget: Budget<'a>,
    pub budget_for_the_rest: Budget<'a>,
}

/// A file about to be read.
#[derive(Clone)]
pub(super) struct Visit {
    pub place: Place,
    pub named: Named,
    /// Packages and compression layers around it.
    pub depth: usize,
    pub in_static_library: bool,
    /// The innermost compression around it.
    pub packing: Packing,
}

impl Visit {
    pub fn of(place: Place) -> Self {
        Self {
            named: Named::of(&place),
            place,
            depth: 0,
            in_static_library: false,
            packing: Packing::None,
        }
    }

    pub fn member(&self, name: &str) -> Self {
        Self { depth: self.depth, packing: self.packing, ..Self::of(self.place.inside(name)) }
    }

    /// As it is inside `codec`, if there is one.
    pub fn within(self, codec: Option<Codec>) -> Self {
        Self { packing: codec.map_or(self.packing, Packing::of), ..self }
    }

    pub fn deeper(&self) -> io::Result<Self> {
        Ok(Self { depth: limit::deeper(self.depth)?, ..self.clone() })
    }

    /// Names never decide what a file is. But where the name says binary and the first bytes
    /// do not, those bytes may be damaged, so the file is searched instead of skipped.
    pub fn should_be_binary(&self) -> bool {
        self.in_static_library || self.named == Named::Binary
    }

    pub fn metadata_kind(&self) -> Option<MetadataKind> {
        MetadataKind::of(self.place.member.as_deref()?)
    }
}

impl Visitor<'_> {
    pub fn is_excluded(&self, place: &Place) -> bool {
        self.options.exclude.excludes(place)
    }

    /// What is left out of a verdict still says whose the other files are.
    pub fn is_wanted(&self, visit: &Visit) -> bool {
        !self.is_excluded(&visit.place) || visit.metadata_kind().is_some()
    }

    /// Turns a failure into a result, so that the rest of the artifact is still read.
    pub fn settle(&self, result: io::Result<Content>) -> Content {
        match result.unwrap_or_else(Content::unreadable) {
            Content::Other => Content::Other,
            content if self.budget.admit_kept().is_ok() => content,
            // The whole artifact is refused.
            _ => Content::Other,
        }
    }

    /// Whether reading the file at `to` would give what was found at `from`. If so, the copy is
    /// charged for. This spares a second pass for a hard link, of which a conda image has
    /// thousands, and for a layer that several images share.
    pub fn fits(&self, content: &Content, from: &Visit, to: &Visit) -> bool {
        let budget = &self.budget;
        let is_named_alike = from.named == to.named && from.metadata_kind() == to.metadata_kind();
        let charge = || budget.admit_kept().and(budget.admit_path(to.place.short().len())).is_ok();
        match content {
            _ if !is_named_alike => false,
            Content::Other => true,
            _ if !charge() => false,
            Content::Metadata(it) => budget.has_room_for_metadata(it.cost(to.place.short().len())),
            Content::Binary(parsed) => {
                let depths = |visit: &Visit| (self.options.plan)(&visit.place, &parsed.inventory);
                depths(from) == depths(to) && budget.census.add_copy(&parsed.inventory).is_ok()
            }
            Content::Archive(members) => {
                members.excluded.is_empty()
                    && members.kept.iter().all(|member| {
                        let from = from.member(&member.name);
                        let to = to.member(&member.name);
                        let texts = member.aliases.iter().chain([&member.name]);
                        let bytes = texts.map(|text| text.len() + to.place.short().len()).sum();
                        budget.admit_path(bytes).is_ok()
                            && self.is_wanted(&to)
                            && self.fits(&member.content, &from, &to)
                    })
            }
            _ => true,
        }
    }
}

/// Gives the results in the order of `items`. The largest go first, so that no thread is left alone
/// with one at the end. Each worker takes one at a time, which bounds the temporary files.
pub(super) fn largest_first<T: Sync, S, R: Send>(
    items: &[T],
    size: impl Fn(&T) -> u64,
    start: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, &T) -> R + Sync,
) -> Vec<R> {
    let mut order = Vec::from_iter(0..items.len());
    order.sort_by_cached_key(|&index| Reverse(size(&items[index])));
    let next = AtomicUsize::new(0);
    let worker = |_| {
        let mut state = start();
        let mut results = Vec::new();
        while let Some(&index) = order.get(next.fetch_add(1, Relaxed)) {
            results.push((index, work(&mut state, &items[index])));
        }
        results
    };
    let workers = (0..rayon::current_num_threads().min(items.len())).into_par_iter();
    let mut results: Vec<_> = workers.with_max_len(1).flat_map_iter(worker).collect();
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
