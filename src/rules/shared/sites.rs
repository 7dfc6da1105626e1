//! The launches in the sources that have something constant to judge, and the compiled kernels they start.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use rayon::prelude::*;

use super::keys::SOURCES;
use super::sources::{CheckedSources, parts_of};
use crate::baseline::{LaunchRecord, Snapshot};
use crate::device_code::{BuildCode, FileCode};
use crate::gpu::Vendor;
use crate::names::{Identity, Name};
use crate::policy::Policy;
use crate::source::facts::identifier;
use crate::source::launches::{Instance, Launch};
use crate::source::{Instantiations, KernelMatch, SourceFile};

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
        let mut by_kernels: HashMap<*const &Name, (&[&Name], BTreeSet<LaunchRecord>)> =
            HashMap::new();
        for site in sites.whole.iter().chain(&sites.others.shared_only) {
            let launches = &mut by_kernels
                .entry(site.kernels.as_ptr())
                .or_insert((&site.kernels, BTreeSet::new()))
                .1;
            launches.insert(site.record());
        }
        let mut by_kernel: HashMap<Identity, BTreeSet<LaunchRecord>> = HashMap::new();
        for (kernels, launches) in by_kernels.values() {
            for kernel in *kernels {
                // The last have the most threads and shared memory.
                let all = by_kernel.entry(kernel.identity()).or_default();
                all.extend(launches.iter().rev().take(MAX_RECORDED_LAUNCHES));
                while all.len() > MAX_RECORDED_LAUNCHES {
                    all.pop_first();
                }
            }
        }
        for kernel in &mut file.kernels {
            kernel.launches.extend(by_kernel.remove(&kernel.identity).unwrap_or_default());
        }
    }
    snapshot
}

/// The ways in which an instance can be judged, each with its block.
fn readings(instance: &Instance) -> Vec<(Certainty, [u32; 3])> {
    if let Some(block) = instance.block().filter(|_| instance.doubt.is_none()) {
        return vec![(Certainty::Whole, block)];
    }
    let shared = (instance.doubt.is_none() && instance.dynamic_shared > Some(0))
        .then_some((Certainty::SharedOnly, [1; 3]));
    let largest = instance.largest_block().filter(|_| instance.why_unchecked().is_none());
    shared.into_iter().chain(largest.map(|block| (Certainty::WorstCase, block))).collect()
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
    let launches: Vec<_> = sources
        .launches()
        .enumerate()
        .filter(|(_, (_, launch))| launch.instances.iter().any(can_be_judged))
        .collect();
    if launches.is_empty() || policy.top.get(&SOURCES).is_none() {
        return binaries.iter().map(|_| Sites::default()).collect();
    }
    let launched: BTreeSet<&str> =
        launches.iter().map(|(_, (_, launch))| identifier(&launch.kernel)).collect();
    let is_launched = |name: &&Name| launched.contains(name.identifier());
    let of_binary: Vec<Vec<&Name>> = binaries
        .par_iter()
        .map(|binary| {
            // The sources are read as nvcc would read them.
            let is_for_nvidia = binary.sets.iter().any(|set| set.vendor() == Vendor::Nvidia);
            binary.names.iter().copied().filter(|name| is_for_nvidia && is_launched(name)).collect()
        })
        .collect();
    let names = Vec::from_iter(of_binary.iter().flatten().copied().collect::<BTreeSet<&Name>>());
    let parts: Vec<_> = names.par_iter().map(|name| parts_of(name)).collect();
    let definitions = sources.all.definitions(&parts);
    let known: HashMap<&Name, _> = names.into_iter().zip(parts.iter().zip(&definitions)).collect();

    let sites = |names: Vec<&'a Name>| {
        let mut by_identifier: HashMap<&str, (Vec<&Name>, Instantiations)> = HashMap::new();
        for name in names {
            let (names, instantiations) = by_identifier.entry(name.identifier()).or_default();
            names.push(name);
            instantiations.add(known[name].0);
        }
        let mut sites = Sites::default();
        // `None` where one of the kernels may come from any of several files.
        let mut started: BTreeMap<_, Option<Arc<[&Name]>>> = BTreeMap::new();
        for &(index, (file, launch)) in &launches {
            let Some((names, instantiations)) = by_identifier.get(identifier(&launch.kernel))
            else {
                continue;
            };
            for instance in launch.instances.iter().filter(|instance| can_be_judged(instance)) {
                let find = || {
                    let mut kernels = Vec::new();
                    for name in instantiations.candidates(instance).into_iter().map(|at| names[at])
                    {
                        let (parts, definitions) = known[name];
                        match instance
                            .may_instantiate(parts)
                            .then(|| launch.targets(file, parts, definitions))
                        {
                            Some(KernelMatch::Doubtful) => return None,
                            Some(KernelMatch::Possible) => kernels.push(name),
                            Some(KernelMatch::No) | None => {}
                        }
                    }
                    Some(kernels.into())
                };
                let key = (&file.path, launch.target_key(), &instance.arguments);
                let Some(kernels) = started.entry(key).or_insert_with(find) else {
                    sites.others.ambiguous.push(index);
                    continue;
                };
                for (certainty, block) in
                    readings(instance).into_iter().filter(|_| !kernels.is_empty())
                {
                    let list = match certainty {
                        Certainty::Whole => &mut sites.whole,
                        Certainty::SharedOnly => &mut sites.others.shared_only,
                        Certainty::WorstCase => &mut sites.others.worst_cases,
                    };
                    list.push(Site {
                        index,
                        file,
                        launch,
                        instance,
                        certainty,
                        block,
                        kernels: kernels.clone(),
                    });
                }
            }
        }
        sites
    };
    of_binary.into_par_iter().map(sites).collect()
}
