//! What dropping some architectures would do to each GPU, and which are cheapest to drop.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::sizes::ArchSize;
use super::{FileCode, KernelsByCode};
use crate::gpu::driver::Driver;
use crate::gpu::{Drivers, Gpu, Machine, Target};
use crate::load::{Change, Code, FileFacts, Form, HostFacts, HostFile, Loading, load_kernel};
use crate::prose;

/// The search for a cut is cubic in this. Real builds have up to 25.
const MOST_CANDIDATES: usize = 40;

/// A build's kernels, counted by their code. Few of those are different.
pub(crate) struct Shapes {
    /// Files that differ only in their kernels are joined.
    files: Vec<FileFacts>,
    /// For each of `files`.
    kernels: Vec<KernelsByCode>,
    hosts: Vec<HostFile>,
}

/// The same change, on one or more GPUs.
#[derive(PartialEq, Eq)]
pub(crate) struct Effect {
    pub gpus: Vec<Gpu>,
    pub harm: Harm,
    pub kernels: usize,
}

/// One GPU's kernels after a cut.
#[derive(Default)]
struct Aftermath {
    lost: usize,
    left: usize,
    to_jit: usize,
    /// The driver that their PTX takes, if the GPU itself does not.
    driver: Option<Driver>,
}

/// The harm that a cut does, in kernels times GPUs. The first field counts the most.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Price {
    lost: usize,
    jit_on_listed: usize,
    jit_on_any: usize,
}

/// One more architecture to drop. The least is taken.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Step {
    price: Price,
    still_wanted: u64,
    index: usize,
}

fn without(codes: &[Arc<Code>], dropped: &[Target]) -> Vec<Arc<Code>> {
    codes.iter().map(|code| Arc::new(code.without(dropped))).collect()
}

/// The GPUs that a cut must spare.
pub(crate) struct Listed<'a> {
    pub gpus: &'a [Gpu],
    pub allows_jit: bool,
    /// The oldest that they may have.
    pub driver: Option<Driver>,
}

impl Listed<'_> {
    fn accepts_jit(&self, needed: Option<Driver>) -> bool {
        self.allows_jit && (self.driver.is_none() || needed <= self.driver)
    }
}

/// The gravest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Harm {
    /// No kernel works there any more.
    Lost,
    PartlyLost,
    /// With the driver that the PTX takes.
    Jit(Option<Driver>),
}

impl Shapes {
    pub fn of<'a>(files: impl IntoIterator<Item = &'a FileCode<'a>>) -> Self {
        let mut shapes = Self { files: Vec::new(), kernels: Vec::new(), hosts: Vec::new() };
        let mut joined: BTreeMap<HostFacts, usize> = BTreeMap::new();
        for file in files {
            let next = shapes.files.len();
            let stands_alone = file.facts.variant_of.is_none() && !file.facts.host.chooses_kernels;
            let index =
                if stands_alone { *joined.entry(file.facts.host).or_insert(next) } else { next };
            if index == next {
                shapes.files.push(file.facts.clone());
                shapes.kernels.push(KernelsByCode::new());
            }
            for (copies, count) in file.own_kernels_by_code() {
                if copies[0].form != Form::NoKernel {
                    *shapes.kernels[index].entry(copies.clone()).or_default() += count;
                }
            }
        }
        shapes.hosts = HostFile::all(&shapes.files);
        shapes
    }

    /// The gravest first.
    pub fn effects(&self, dropped: &[Target]) -> Vec<Effect> {
        let files =
            self.files.iter().map(|it| FileFacts { codes: without(&it.codes, dropped), ..*it });
        let hosts = HostFile::all(&Vec::from_iter(files));
        let gpus: Vec<Gpu> = Gpu::known_and_future().map(|gpu| Gpu::typical(gpu.device)).collect();
        let mut aftermaths: Vec<Aftermath> = gpus.iter().map(|_| Aftermath::default()).collect();
        for (index, kernels) in self.kernels.iter().enumerate() {
            for (copies, &count) in kernels {
                let rest = without(copies, dropped);
                for (&gpu, aftermath) in gpus.iter().zip(&mut aftermaths) {
                    let machine = Machine::new(gpu, Drivers::Any);
                    if let Some(before) = load_kernel(copies, &self.hosts[index], machine)
                        && let Some(after) = load_kernel(&rest, &hosts[index], machine)
                        && let Some(change) = Change::between(before, after, gpu.device)
                    {
                        aftermath.count(change, after, count);
                    }
                }
            }
        }

        let mut grouped: BTreeMap<(Harm, Reverse<usize>), Vec<Gpu>> = BTreeMap::new();
        for (gpu, Aftermath { lost, left, to_jit, driver }) in gpus.into_iter().zip(aftermaths) {
            let loss = if left == 0 { Harm::Lost } else { Harm::PartlyLost };
            for (harm, kernels) in [(loss, lost), (Harm::Jit(driver), to_jit)] {
                if kernels > 0 {
                    grouped.entry((harm, Reverse(kernels))).or_default().push(gpu);
                }
            }
        }
        grouped
            .into_iter()
            .map(|((harm, Reverse(kernels)), gpus)| Effect { gpus, harm, kernels })
            .collect()
    }

    /// Those of `candidates` that save `wanted` bytes with the least harm, above all to the GPUs
    /// that are `listed`. `None` if nothing that spares those would save so much.
    pub fn cheapest_cut(
        &self,
        candidates: &[ArchSize],
        wanted: u64,
        listed: &Listed,
    ) -> Option<Vec<Target>> {
        let mut left: Vec<(Target, u64)> =
            candidates.iter().filter_map(|it| Some((it.target?, it.shipped_bytes))).collect();
        left.sort_by_key(|&(_, bytes)| Reverse(bytes));
        left.truncate(MOST_CANDIDATES);
        let mut cut = Vec::new();
        let mut saved = 0;
        while saved < wanted {
            let mut steps = Vec::new();
            for (index, &(target, bytes)) in left.iter().enumerate() {
                let mut dropped = Vec::from_iter(cut.iter().map(|&(target, _)| target));
                dropped.push(target);
                if let Some(price) = self.price(&dropped, listed) {
                    steps.push(Step {
                        price,
                        still_wanted: wanted.saturating_sub(saved + bytes),
                        index,
                    });
                }
            }
            let (target, bytes) = left.remove(steps.into_iter().min()?.index);
            cut.push((target, bytes));
            saved += bytes;
        }
        // An early, harmless step may have become needless.
        let mut needed = Vec::new();
        for (target, bytes) in cut.into_iter().rev() {
            if saved - bytes >= wanted {
                saved -= bytes;
            } else {
                needed.push(target);
            }
        }
        needed.sort();
        Some(needed)
    }
    /// `None` if a listed GPU is not spared, or nothing would be left.
    fn price(&self, dropped: &[Target], listed: &Listed) -> Option<Price> {
        let mut price = Price::default();
        for Effect { gpus, harm, kernels } in self.effects(dropped) {
            let of_listed = gpus
                .iter()
                .filter(|gpu| listed.gpus.iter().any(|it| it.device == gpu.device))
                .count();
            match harm {
                Harm::Jit(driver) if of_listed == 0 || listed.accepts_jit(driver) => {
                    price.jit_on_listed += kernels * of_listed;
                    price.jit_on_any += kernels * gpus.len();
                }
                _ if of_listed > 0 => return None,
                _ => price.lost += kernels * gpus.len(),
            }
        }
        for code in self.kernels.iter().flat_map(|kernels| kernels.keys().flatten()) {
            let left = code.without(dropped);
            if left.candidates.iter().any(|it| it.has_kernel && !left.is_stub_as(it.class)) {
                return Some(price);
            }
        }
        None
    }
}

impl Aftermath {
    fn count(&mut self, change: Change, after: Loading, kernels: usize) {
        if change.is_loss() {
            self.lost += kernels;
        } else if change.new.is_some() {
            self.left += kernels;
        }
        if change.falls_to_jit() {
            self.to_jit += kernels;
            self.driver = self.driver.max(after.floor.need.map(|need| need.driver()));
        }
    }
}

impl Effect {
    /// A sentence without its full stop.
    pub fn described(&self) -> String {
        let gpus = prose::list(self.gpus.iter().map(|gpu| gpu.described()));
        let kernels = prose::count(self.kernels, "kernel");
        match self.harm {
            Harm::Lost => format!("{gpus} would be lost"),
            Harm::PartlyLost => format!("{gpus} would lose {kernels}"),
            Harm::Jit(None) => format!("{gpus} would fall to JIT for {kernels}"),
            Harm::Jit(Some(driver)) => {
                format!(
                    "{gpus} would fall to JIT for {kernels}, which takes driver {}",
                    driver.short()
                )
            }
        }
    }
}
