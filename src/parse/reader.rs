//! Reads the chosen payloads of a file in parallel.

use std::cmp::Reverse;
use std::io;

use rayon::prelude::*;

use super::buffers::Pool;
use super::bytes::{Bytes, invalid};
use super::decode::{self, Contents};
use super::expand;
use super::layout::{Layout, Payload};
use crate::inventory::{Image, ImageKind, Inventory};
use crate::names::Interner;

/// How much of an image to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    Header,
    /// Enough of the payload to know that the header tells the truth about kind and SM.
    #[cfg(feature = "cli")]
    Confirm,
    Whole,
}

impl Depth {
    pub fn throughout(self, inventory: &Inventory) -> Vec<Vec<Self>> {
        inventory.modules.iter().map(|module| vec![self; module.images.len()]).collect()
    }
}

/// What the caller wants of one file.
pub(crate) trait Job: Sync {
    /// A depth for each image, by module. Asked again after each round, until it adds nothing.
    fn depths(&self, so_far: &Inventory) -> Vec<Vec<Depth>>;

    /// Announces bytes about to be expanded; an error refuses them.
    fn spend(&self, bytes: u64) -> io::Result<()>;

    fn finished(&self, _bytes: u64) {}
}

/// State that is worth sharing among files.
pub(crate) struct Reader {
    max_image_bytes: u64,
    names: Interner,
    buffers: Pool,
}

/// An image's index in its module, and what its payload held.
type Outcome = (usize, io::Result<Option<Contents>>);

impl Reader {
    pub fn new(max_image_bytes: u64) -> Self {
        Self { max_image_bytes, names: Interner::default(), buffers: Pool::default() }
    }

    /// `None` for bytes that are neither a host binary nor device code. With `search_unknown`,
    /// those are searched for containers too.
    pub fn read(
        &self,
        bytes: Bytes,
        search_unknown: bool,
        job: &impl Job,
    ) -> io::Result<Option<Inventory>> {
        let Some(Layout { mut inventory, mut payloads }) = Layout::read(bytes, search_unknown)?
        else {
            return Ok(None);
        };
        // Largest first, so that no thread is left alone with a long image at the end.
        payloads.sort_by_key(|payload| Reverse(payload.expanded_bytes));
        let mut reached = vec![Depth::Header; payloads.len()];
        loop {
            let depths = job.depths(&inventory);
            let mut round = Vec::new();
            for (payload, reached) in payloads.iter().zip(&mut reached) {
                let images = &inventory.modules[payload.module].images;
                let depth_of = |at: usize| least_depth(&images[at]).max(depths[payload.module][at]);
                let wanted = payload
                    .images
                    .iter()
                    .map(|&(at, _)| depth_of(at))
                    .max()
                    .unwrap_or(Depth::Header);
                if wanted > *reached {
                    *reached = wanted;
                    round.push((payload, wanted));
                }
            }
            if round.is_empty() {
                return Ok(Some(inventory));
            }
            self.read_round(bytes, round, &mut inventory, job)?;
        }
    }

    fn read_round(
        &self,
        bytes: Bytes,
        mut round: Vec<(&Payload, Depth)>,
        inventory: &mut Inventory,
        job: &impl Job,
    ) -> io::Result<()> {
        let images_of = |payload: &Payload| inventory.modules[payload.module].images.as_slice();
        let is_confirmed = |payload: &Payload| match payload.images[..] {
            [(at, _)] => expand::head(bytes, payload)
                .is_ok_and(|head| decode::is_confirmed_by(&images_of(payload)[at], &head)),
            _ => false,
        };
        round = round
            .into_par_iter()
            .filter(|&(payload, depth)| depth == Depth::Whole || !is_confirmed(payload))
            .collect();
        let cost =
            |payload: &Payload| self.check_size(payload).map_or(0, |()| payload.expanded_bytes);
        job.spend(
            round.iter().fold(0, |sum: u64, (payload, _)| sum.saturating_add(cost(payload))),
        )?;

        let outcomes: Vec<Vec<Outcome>> = round
            .par_iter()
            .with_max_len(1)
            .map(|(payload, _)| {
                let outcomes = self.read_payload(bytes, payload, images_of(payload));
                job.finished(cost(payload));
                outcomes
            })
            .collect();
        for ((payload, _), outcomes) in round.iter().zip(outcomes) {
            for (at, outcome) in outcomes {
                let image = &mut inventory.modules[payload.module].images[at];
                match outcome {
                    Ok(Some(contents)) => contents.complete(image),
                    Ok(None) => {}
                    Err(error) => {
                        let label = image.label().map(|label| label + " ").unwrap_or_default();
                        let offset = payload.offset;
                        image.error = Some(format!(
                            "the {label}image at {offset:#x} cannot be read: {error}"
                        ));
                    }
                }
            }
        }
        Ok(())
    }

    fn check_size(&self, payload: &Payload) -> io::Result<()> {
        let (size, limit) =
            (payload.expanded_bytes.max(payload.stored_bytes), self.max_image_bytes);
        if size > limit {
            return Err(invalid(format!(
                "its {size} bytes exceed the image size limit of {limit} (raise it with --max-image-size)"
            )));
        }
        Ok(())
    }

    fn read_payload(&self, bytes: Bytes, payload: &Payload, images: &[Image]) -> Vec<Outcome> {
        let read_each = |expanded: &[u8]| {
            let read = |(at, range): &(usize, std::ops::Range<u64>)| {
                let part =
                    expanded.get(range.start as usize..range.end as usize).unwrap_or_default();
                (*at, decode::contents(&images[*at], part, &self.names))
            };
            payload.images.iter().map(read).collect()
        };
        self.check_size(payload)
            .and_then(|()| expand::whole(bytes, payload, &self.buffers, read_each))
            .unwrap_or_else(|error| {
                payload.images.iter().map(|(at, _)| (*at, Err(invalid(&error)))).collect()
            })
    }
}

/// An image with no header must be read to be known at all. One of a kind that no rule reads
/// is read too, since a damaged kind field would otherwise hide a cubin.
fn least_depth(image: &Image) -> Depth {
    match image.kind {
        ImageKind::Cubin | ImageKind::Ptx if image.arch.is_some() => Depth::Header,
        ImageKind::Unknown => Depth::Header,
        _ => Depth::Whole,
    }
}
