//! What stands around device code: each file's host facts, and which files belong together.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::FileCode;
use crate::gpu::driver::Need;
use crate::gpu::{Processor, Version, library};
use crate::input::{Binary, Build, Package, Place};
use crate::inventory::{Host, Image};
use crate::linking::Links;
use crate::load::{FileFacts, HostFacts};

/// For each of `files`, and then for each of the build's host binaries without device code.
pub(super) fn facts(build: &Build, files: &[FileCode], links: &Links) -> Vec<FileFacts> {
    let mut all = Vec::new();
    for objects in super::libraries(files) {
        for FileCode { file, sets, .. } in objects {
            let mut facts = of_binary(file, links);
            facts.library = objects[0].file.index;
            facts.host.chooses_kernels = file.place.is_nvidias();
            facts.host.release = release(&file.place, file.inventory.host.as_ref());
            facts.host.toolkit = file.inventory.images().filter_map(toolkit).max();
            let sets = sets.iter().filter(|set| set.needs_coverage());
            let codes: BTreeSet<_> = sets.flat_map(|set| &set.codes).collect();
            facts.codes = codes.into_iter().cloned().collect();
            all.push(facts);
        }
    }
    inherit_processors(build, files, &mut all);
    for (binary, host) in build.hosts_without_code() {
        let mut facts = of_binary(binary, links);
        facts.host.release = links.needs(binary.index).compiler;
        facts.host.toolkit = host.runtime_majors().max().map(|major| Version::new(major, 0));
        all.push(facts);
    }
    all
}

fn of_binary(binary: &Binary, links: &Links) -> FileFacts {
    let needs = links.needs(binary.index);
    let host = HostFacts {
        processor: binary.inventory.host.as_ref().and_then(Host::processor),
        need: needs.strictest(false),
        nvml_need: needs.strictest(true),
        cannot_import: links.stop(binary.index).is_some(),
        ..HostFacts::default()
    };
    FileFacts { host, codes: Vec::new(), library: binary.index, variant_of: binary.variant_of }
}

/// For one of NVIDIA's libraries, the major release of CUDA that ships it.
pub(super) fn release(place: &Place, host: Option<&Host>) -> Option<u16> {
    let needed = host.into_iter().flat_map(Host::needed_libraries);
    place.is_nvidias().then(|| library::release_of(&place.to_string(), needed))?
}

fn toolkit(image: &Image) -> Option<Version> {
    let isa = image.version.filter(|_| image.target().is_some_and(|target| target.is_ptx()));
    image.toolkit.or(isa.map(|isa| Need::Ptx(isa).driver().0))
}

/// A lone cubin fits any processor. In a package or an environment, it is loaded by the host code
/// there, so it must not make an x86-64 wheel pass for a Jetson.
fn inherit_processors(build: &Build, files: &[FileCode], facts: &mut [FileFacts]) {
    let has_host = |file: &FileCode| file.file.inventory.host.is_some();
    if files.iter().all(has_host) || !files.iter().any(has_host) {
        return;
    }
    let around = |file: &FileCode| {
        let Package { archive, owner, world, .. } = build.package(file.file);
        (archive.is_some() || owner.is_some()).then_some((archive, world))
    };
    let mut processors: HashMap<_, HashSet<Processor>> = HashMap::new();
    for (file, facts) in files.iter().zip(&*facts) {
        if let Some(processor) = facts.host.processor
            && let Some(around) = around(file)
        {
            processors.entry(around).or_default().insert(processor);
        }
    }
    for (file, facts) in files.iter().zip(facts) {
        if !has_host(file)
            && let Some(found) = around(file).and_then(|around| processors.get(&around))
            && found.len() == 1
        {
            facts.host.processor = found.iter().next().copied();
        }
    }
}
