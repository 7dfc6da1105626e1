//! What stands around device code: each file's host facts, and which files belong together.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{FileCode, variants};
use crate::gpu::driver::Need;
use crate::gpu::library::{self, Library};
use crate::gpu::{Processor, Version};
use crate::input::{Binary, Build, Package, Place};
use crate::inventory::host::{DEVICE_BUILT_IN, DEVICE_LINK, DRIVER_ENTRY, LINKED_OBJECT};
use crate::inventory::{Host, HostKind, Image};
use crate::load::{Fault, FileFacts, HostFacts};

/// The faults of host binaries, which depend on the other files of their package.
#[derive(Default)]
pub(crate) struct Faults<'a> {
    /// The symbols of nvcc's that a file imports, and that nothing beside it defines.
    undefined: HashMap<&'a Place, Vec<&'a str>>,
    /// The copies of the driver in wheels, and those wheels.
    drivers: HashSet<&'a Place>,
    wheels_with_driver: HashSet<usize>,
}

impl<'a> Faults<'a> {
    pub(super) fn of(build: &'a Build) -> Self {
        let mut faults = Self::default();
        let loaded = || build.hosts().filter(|(_, host)| host.kind != HostKind::Object);
        let mut exporters: HashMap<(usize, &String), BTreeSet<usize>> = HashMap::new();
        for (binary, host) in loaded() {
            let package = build.package(binary);
            for symbol in &host.exports {
                exporters.entry((package.world, symbol)).or_default().insert(binary.package);
            }
            // Sound wheels define the function under other names too, as a shim that opens the driver.
            if host.exports.iter().any(|symbol| symbol == DRIVER_ENTRY)
                && Library::parse(binary.place.file_name()).is_some_and(|(it, _)| it.is_driver())
                && package.is_wheel()
            {
                faults.drivers.insert(&binary.place);
                faults.wheels_with_driver.insert(binary.package);
            }
        }
        for (binary, host) in loaded() {
            let package = build.package(binary);
            let is_beside = |&other: &usize| {
                other == binary.package || !package.is_namesake_of(&build.packages[other])
            };
            for symbol in &host.required_symbols {
                let starts = [DEVICE_BUILT_IN, DEVICE_LINK, LINKED_OBJECT];
                if starts.iter().any(|start| symbol.starts_with(start))
                    && !exporters
                        .get(&(package.world, symbol))
                        .is_some_and(|all| all.iter().any(is_beside))
                {
                    faults.undefined.entry(&binary.place).or_default().push(symbol);
                }
            }
        }
        faults
    }

    pub fn undefined_symbols(&self, place: &Place) -> &[&'a str] {
        self.undefined.get(place).map_or(&[], Vec::as_slice)
    }

    pub fn is_bundled_driver(&self, place: &Place) -> bool {
        self.drivers.contains(place)
    }

    fn fault(&self, binary: &Binary) -> Option<Fault> {
        if self.undefined.contains_key(&binary.place) {
            return Some(Fault::UndefinedSymbol);
        }
        self.wheels_with_driver.contains(&binary.package).then_some(Fault::BundledDriver)
    }
}

/// For each of `files`, and then for each of the build's host binaries without device code.
pub(super) fn facts(build: &Build, files: &[FileCode], faults: &Faults) -> Vec<FileFacts> {
    let mut all = Vec::new();
    let mut libraries = Vec::new();
    for objects in super::libraries(files) {
        for file in objects {
            let inventory = &file.file.inventory;
            let mut host = of_code(file.place(), inventory.host.as_ref());
            host.fault = faults.fault(file.file);
            host.toolkit = inventory.images().filter_map(toolkit).max();
            let sets = file.sets.iter().filter(|set| set.needs_coverage());
            let codes: BTreeSet<_> = sets.flat_map(|set| &set.codes).collect();
            let codes = codes.into_iter().cloned().collect();
            all.push(FileFacts { host, codes, library: libraries.len(), variant_of: None });
        }
        libraries.push(objects[0].file);
    }
    inherit_processors(build, files, &mut all);
    let with_code = libraries.len();
    for (binary, host) in build.hosts_without_code() {
        let mut facts = of_host(Some(host));
        facts.fault = faults.fault(binary);
        facts.toolkit = host.runtime_majors().max().map(|major| Version::new(major, 0));
        all.push(FileFacts { host: facts, library: libraries.len(), ..FileFacts::default() });
        libraries.push(binary);
    }
    // A build with no device code stands in for none that has some.
    let (of_code, of_hosts) = libraries.split_at(with_code);
    let mut sets = variants::find(of_code);
    let of_hosts = variants::find(of_hosts);
    sets.extend(of_hosts.into_iter().map(|first| Some(first? + with_code)));
    for file in &mut all {
        file.variant_of = sets[file.library];
    }
    all
}

fn of_host(host: Option<&Host>) -> HostFacts {
    HostFacts {
        processor: host.and_then(Host::processor),
        need: host.and_then(Host::need),
        ..HostFacts::default()
    }
}

/// What a file with device code is by its name and its host code.
pub(super) fn of_code(place: &Place, host: Option<&Host>) -> HostFacts {
    let mut facts = of_host(host);
    if place.is_nvidias() {
        facts.chooses_kernels = true;
        let needed = host.map(Host::needed_libraries).unwrap_or_default();
        facts.release = library::release_of(&place.to_string(), &needed);
    }
    facts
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
