//! Reads the chosen payloads of a file in parallel.
//!
//! The headers are read first. The caller's `Job` then says how deep to read each image, and is asked
//! again after each round. It may, say, read two images to look for a kernel, and four more if those
//! have none.

use std::cmp::Reverse;
use std::io;

use rayon::prelude::*;

use super::buffers::Pool;
use super::census::{Census, Item};
use super::decode::{self, PayloadDetail, PayloadFacts};
use super::expand;
use super::host::registration;
use super::layout::{Layout, Payload};
use crate::bytes::{Bytes, invalid};
use crate::fault::{Fault, past_limit};
use crate::inventory::code::WatchedLines;
use crate::inventory::{Image, ImageKind, Inventory};
use crate::names::Interner;
#[cfg(feature = "cli")]
use {super::amd::code_object, crate::inventory::Compression};

/// How much of an image to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    Header,
    /// Enough of the payload to know that the header tells the truth about kind and SM.
    #[cfg(feature = "cli")]
    Confirm,
    /// Its functions and their figures.
    Figures,
    /// Also whether each kernel is real, and whether host code registers it.
    Classes,
    /// Also each kernel's instructions by kind, and what its stack holds.
    Counts,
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

    /// The size from which it wants to know what a kernel's stack holds, at any depth.
    fn stacks_from(&self) -> Option<u64> {
        None
    }

    /// Whether local memory matters to it below `Depth::Counts`.
    fn checks_stacks(&self) -> bool {
        true
    }

    /// The source lines of which it wants to know which kernels have code from them.
    fn watched(&self) -> Option<&WatchedLines> {
        None
    }

    /// Without it, code for AMD's GPUs is only named.
    fn reads_amd(&self) -> bool {
        false
    }

    /// Announces bytes about to be expanded; an error refuses them.
    fn spend(&self, bytes: u64) -> io::Result<()>;

    fn finished(&self, _bytes: u64) {}

    fn census(&self) -> &Census;

    /// A second job, for the images that this one leaves unread. They are set aside.
    fn for_the_rest(&self) -> Option<&dyn Job> {
        None
    }
}

/// State that is worth sharing among files.
pub(crate) struct Reader {
    max_image_bytes: u64,
    pub names: Interner,
    buffers: Pool,
}

/// An image's index in its module, and what its payload held.
type DecodedImage = (usize, io::Result<Option<PayloadFacts>>);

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
        let Some(Layout { mut inventory, mut payloads, .. }) =
            Layout::read(bytes, search_unknown, job.reads_amd(), job.census())?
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
                let mut wanted = Depth::Header;
                for &(at, _) in &payload.images {
                    wanted = wanted.max(least_depth(&images[at])).max(depths[payload.module][at]);
                }
                // A report counts stubs too, and the payload is expanded anyway.
                let for_report = wanted == Depth::Figures && job.for_the_rest().is_some();
                let wanted = if for_report { Depth::Classes } else { wanted };
                if wanted > *reached {
                    *reached = wanted;
                    round.push((payload, wanted));
                }
            }
            if round.is_empty() {
                break;
            }
            for (module, at, image) in self.read_round(bytes, round, &inventory, job)? {
                inventory.modules[module].images[at] = image;
            }
        }
        if let Some(job) = job.for_the_rest() {
            let unread = payloads.iter().filter(|payload| has_untried_code(payload, &inventory));
            let round = unread.map(|payload| (payload, Depth::Classes));
            // The job remembers a refusal, which must not reach the verdict.
            let read = self.read_round(bytes, round.collect(), &inventory, job);
            inventory.set_aside = read.unwrap_or_default();
        }
        if job.for_the_rest().is_some() || reached.iter().all(|&depth| depth >= Depth::Classes) {
            inventory.unregistered = registration::unregistered(bytes, &inventory)?;
        }
        Ok(Some(inventory))
    }

    /// Gives each image that was read, with its module and its index there.
    fn read_round(
        &self,
        bytes: Bytes,
        mut round: Vec<(&Payload, Depth)>,
        inventory: &Inventory,
        job: &dyn Job,
    ) -> io::Result<Vec<(usize, usize, Image)>> {
        round = round
            .into_par_iter()
            .filter(|&(payload, depth)| {
                depth >= Depth::Figures || !is_confirmed(bytes, payload, inventory)
            })
            .collect();
        job.spend(
            round.iter().map(|(payload, _)| self.cost(payload)).fold(0, u64::saturating_add),
        )?;
        let read = round
            .par_iter()
            .with_max_len(1)
            .map(|&(payload, depth)| self.read_images(bytes, payload, depth, inventory, job));
        Ok(read.collect::<io::Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn read_images(
        &self,
        bytes: Bytes,
        payload: &Payload,
        depth: Depth,
        inventory: &Inventory,
        job: &dyn Job,
    ) -> io::Result<Vec<(usize, usize, Image)>> {
        job.census().check()?;
        let detail = PayloadDetail {
            depth,
            stacks_from: job.stacks_from(),
            checks_stacks: depth == Depth::Counts || job.checks_stacks(),
            watched: job.watched(),
        };
        let unread = &inventory.modules[payload.module].images;
        let mut images = Vec::new();
        for (at, outcome) in self.read_payload(bytes, payload, unread, detail) {
            let image = completed(unread[at].clone(), outcome, payload.offset);
            job.census().add(Item::Function, image.functions.as_ref().map_or(0, Vec::len))?;
            images.push((payload.module, at, image));
        }
        job.finished(self.cost(payload));
        Ok(images)
    }

    /// One that is too large is never expanded.
    fn cost(&self, payload: &Payload) -> u64 {
        self.check_size(payload).map_or(0, |()| payload.expanded_bytes)
    }
    fn check_size(&self, payload: &Payload) -> io::Result<()> {
        let size = payload.expanded_bytes.max(payload.stored_bytes);
        let limit = self.max_image_bytes;
        if size > limit {
            return Err(past_limit(format!(
                "its {size} bytes exceed the image size limit of {limit} (raise it with --max-image-size)"
            )));
        }
        Ok(())
    }

    fn read_payload(
        &self,
        bytes: Bytes,
        payload: &Payload,
        images: &[Image],
        detail: PayloadDetail,
    ) -> Vec<DecodedImage> {
        #[cfg(feature = "cli")]
        if let ([(at, _)], Compression::None) = (&payload.images[..], payload.compression)
            && images[*at].arch.is_some_and(|arch| arch.gfx.is_some())
        {
            let stored = self
                .check_size(payload)
                .and_then(|()| bytes.window(payload.offset, payload.stored_bytes));
            return vec![(
                *at,
                stored.and_then(|it| code_object::read(&images[*at], it, &self.names)).map(Some),
            )];
        }
        let read_each = |expanded: &[u8]| {
            let mut decoded = Vec::new();
            for (at, range) in &payload.images {
                let part =
                    expanded.get(range.start as usize..range.end as usize).unwrap_or_default();
                decoded.push((*at, decode::contents(&images[*at], part, &self.names, detail)));
            }
            decoded
        };
        self.check_size(payload)
            .and_then(|()| expand::whole(bytes, payload, &self.buffers, read_each))
            .unwrap_or_else(|error| {
                payload.images.iter().map(|(at, _)| (*at, Err(invalid(&error)))).collect()
            })
    }
}

fn completed(mut image: Image, contents: io::Result<Option<PayloadFacts>>, offset: u64) -> Image {
    match contents {
        Ok(Some(contents)) => contents.complete(&mut image),
        Ok(None) => {}
        Err(error) => {
            let label = image.label().map(|label| label + " ").unwrap_or_default();
            image.error = Some(format!("the {label}image at {offset:#x} cannot be read: {error}"));
            image.error_cause = Fault::from(error).cause;
        }
    }
    image
}

/// Whether a payload's first bytes bear out the header of its only image.
fn is_confirmed(bytes: Bytes, payload: &Payload, inventory: &Inventory) -> bool {
    let [(at, _)] = payload.images[..] else { return false };
    let image = &inventory.modules[payload.module].images[at];
    expand::head(bytes, payload).is_ok_and(|head| decode::is_confirmed_by(image, &head))
}

fn has_untried_code(payload: &Payload, inventory: &Inventory) -> bool {
    let mut images =
        payload.images.iter().map(|&(at, _)| &inventory.modules[payload.module].images[at]);
    images.any(|image| is_code(image) && image.functions.is_none() && image.error.is_none())
}

fn is_code(image: &Image) -> bool {
    matches!(image.kind, ImageKind::Cubin | ImageKind::Ptx)
}

/// An image with no header must be read to be known at all. One of a kind that no rule reads
/// is read too, since a damaged kind field would otherwise hide a cubin.
fn least_depth(image: &Image) -> Depth {
    match image.kind {
        _ if is_code(image) && image.arch.is_some() => Depth::Header,
        ImageKind::Unknown => Depth::Header,
        _ => Depth::Figures,
    }
}
