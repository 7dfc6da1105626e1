//! The launches in the sources that have something constant to judge, and the compiled kernels they start.
//!
//! `scale<4><<<n, 256>>>()` is a site of the binary that holds `scale<4>`, with a block of 256 threads.
//! `scale<4><<<n, min(n, 256)>>>()` is one too, but only as a worst case.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use cudagate_source::{CompiledKernels, Instance, KernelName, Launch, SourceFile, identifier};
use rayon::prelude::*;

use super::keys::SOURCES;
use super::sources::{CheckedSources, parts_of};
use crate::baseline::{LaunchRecord, Snapshot};
use crate::device_code::{BuildCode, FileCode};
use crate::gpu::Vendor;
use crate::names::{Identity, Name};
use crate::policy::Policy;
/// Of the different launches of one kernel.
const MAX_RECORDED_LAUNCHES: usize = 32;

/// One instance of a launch, as it concerns one binary.
pub(in crate::rules) struct Site<'a> {
    /// The launch's place among all that the sources have.
    pub index: usize,
    pub file: &'a SourceFile,
    pub launch: &'a Launch,
    pub instance: &'a Instance,
    pub certainty: Certainty,
    pub block: [u32; 3],
    /// It starts one of these. There are several where template arguments are not known.
    /// Launches that may start the same ones share the list.
    pub kernels: Arc<[&'a Name]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::rules) enum Certainty {
    /// The block is a constant, and the launch may be made on any GPU.
    Whole,
    /// Only the dynamic shared memory is a constant. The block stands at one thread.
    SharedOnly,
    /// The block stands at the largest that it can be, or the launch may not be made on every GPU.
    /// It is checked if it fits even so, and gives no finding.
    WorstCase,
}

/// The launches that concern one binary.
#[derive(Default)]
pub(in crate::rules) struct Sites<'a> {
    pub whole: Vec<Site<'a>>,
    pub others: OtherSites<'a>,
}

#[derive(Default)]
pub(in crate::rules) struct OtherSites<'a> {
    pub shared_only: Vec<Site<'a>>,
    pub worst_cases: Vec<Site<'a>>,
    /// The places of the launches whose kernel may come from any of several files.
    pub ambiguous: Vec<usize>,
}

impl Site<'_> {
    pub fn record(&self) -> LaunchRecord {
        let threads = (self.certainty == Certainty::Whole).then(|| self.threads());
        LaunchRecord { threads, dynamic_shared: self.dynamic_shared() }
    }

    pub fn threads(&self) -> u32 {
        self.block.into_iter().fold(1, u32::saturating_mul)
    }

    /// Zero, where it is not known.
    pub fn dynamic_shared(&self) -> u32 {
        self.instance.dynamic_shared.map_or(0, |bytes| bytes.clamp(0, u32::MAX.into()) as u32)
    }
}

/// A snapshot of a build, with the launches of its kernels. `sites` has one for each file.
pub(in crate::rules) fn snapshot(build_code: &BuildCode, sites: &[Sites]) -> Snapshot {
    let mut snapshot = Snapshot::of(build_code);
    if build_code.build.lenders.is_some() {
        snapshot.forget_failed_imports();
    }
    for (file, sites) in snapshot.files.iter_mut().zip(sites) {
        let mut launches = launches_by_kernel(sites);
        for kernel in &mut file.kernels {
            kernel.launches.extend(launches.remove(&kernel.identity).unwrap_or_default());
        }
    }
    snapshot
}

fn launches_by_kernel(sites: &Sites) -> HashMap<Identity, BTreeSet<LaunchRecord>> {
    // Many sites share one list of kernels, which is gone through once.
    let mut by_list: HashMap<*const &Name, (&[&Name], BTreeSet<LaunchRecord>)> = HashMap::new();
    for site in sites.whole.iter().chain(&sites.others.shared_only) {
        let (_, launches) =
            by_list.entry(site.kernels.as_ptr()).or_insert((&site.kernels, BTreeSet::new()));
        launches.insert(site.record());
    }
    let mut by_kernel: HashMap<Identity, BTreeSet<LaunchRecord>> = HashMap::new();
    for (kernels, launches) in by_list.values() {
        for kernel in *kernels {
            // The last have the most threads and shared memory.
            let all = by_kernel.entry(kernel.identity()).or_default();
            all.extend(launches.iter().rev().take(MAX_RECORDED_LAUNCHES));
            while all.len() > MAX_RECORDED_LAUNCHES {
                all.pop_first();
            }
        }
    }
    by_kernel
}

/// The ways in which an instance can be judged, each with its block.
fn readings(instance: &Instance) -> Vec<(Certainty, [u32; 3])> {
    let mut readings = Vec::new();
    if instance.doubt.is_none() {
        if let Some(block) = instance.block() {
            return vec![(Certainty::Whole, block)];
        }
        if instance.dynamic_shared.is_some_and(|bytes| bytes > 0) {
            readings.push((Certainty::SharedOnly, [1; 3]));
        }
    }
    if instance.why_unchecked().is_none()
        && let Some(block) = instance.largest_block()
    {
        readings.push((Certainty::WorstCase, block));
    }
    readings
}

fn can_be_judged(instance: &Instance) -> bool {
    !readings(instance).is_empty()
}

/// The sites for each binary.
pub(in crate::rules) fn sites<'a>(
    policy: &Policy,
    sources: &'a CheckedSources,
    binaries: &'a [FileCode<'a>],
) -> Vec<Sites<'a>> {
    let mut launched = BTreeSet::new();
    for (_, launch) in sources.launches() {
        if launch.instances.iter().any(can_be_judged) {
            launched.insert(identifier(&launch.kernel));
        }
    }
    if launched.is_empty() || policy.top.get(&SOURCES).is_none() {
        return binaries.iter().map(|_| Sites::default()).collect();
    }
    let names = binaries.par_iter().map(|binary| launched_kernels(binary, &launched)).collect();
    let compiled = sources.all.sources.compiled_kernels(names);
    compiled.into_par_iter().map(|kernels| sites_of(kernels, sources)).collect()
}

fn launched_kernels<'a>(
    binary: &FileCode<'a>,
    identifiers: &BTreeSet<&str>,
) -> Vec<(&'a Name, KernelName)> {
    // The sources are read as nvcc would read them.
    if binary.sets.iter().all(|set| set.vendor() != Vendor::Nvidia) {
        return Vec::new();
    }
    let launched = binary.names.par_iter().filter(|name| identifiers.contains(name.identifier()));
    launched.map(|&name| (name, parts_of(name))).collect()
}

fn sites_of<'a>(
    mut compiled: CompiledKernels<'a, &'a Name>,
    sources: &'a CheckedSources,
) -> Sites<'a> {
    let mut sites = Sites::default();
    for (index, (file, launch)) in sources.launches().enumerate() {
        for instance in &launch.instances {
            for (certainty, block) in readings(instance) {
                let Some(kernels) = compiled.started_by(file, launch, instance) else {
                    sites.others.ambiguous.push(index);
                    break;
                };
                if kernels.is_empty() {
                    break;
                }
                let list = match certainty {
                    Certainty::Whole => &mut sites.whole,
                    Certainty::SharedOnly => &mut sites.others.shared_only,
                    Certainty::WorstCase => &mut sites.others.worst_cases,
                };
                list.push(Site { index, file, launch, instance, certainty, block, kernels });
            }
        }
    }
    sites
}
