//! What a host binary asks of the driver and the runtime, once its world has supplied what it can.

use super::drivers;
use super::file::File;
use super::resolver::Resolver;
use super::supplier::Supplier;
use crate::gpu::driver::{Driver, Need};
use crate::gpu::library::{Library, is_repaired_copy, last_part};
use crate::gpu::{Version, symbols};
use crate::input::{Binary, WorldKind};
use crate::inventory::dynamic::{Import, ImportedFrom};

/// How nvJitLink's functions start. They end in a release, as in `__nvJitLinkAddData_12_4`.
const JIT_LINK: &str = "__nvJitLink";

/// How the functions start that make a cubin, or take NVRTC's output to something that does.
const MAKING_CUBINS: [&str; 5] =
    ["nvrtcGetCUBIN", "nvrtcGetLTOIR", "nvrtcGetNVVM", JIT_LINK, "nvPTXCompiler"];

/// How the functions start that compile kernels, or hand the driver some.
const LOADING_KERNELS: [&str; 4] = ["nvrtc", "cuModuleLoad", "cuLibraryLoad", "cuLinkAdd"];

#[derive(Default)]
pub(crate) struct HostNeeds<'a> {
    /// The driver's functions that it must have, and then its runtime.
    pub driver: Vec<Need>,
    /// The functions that it must have from another package's runtime and nvJitLink, each with the
    /// release that added it, if that was not the first of its major. The newest first.
    pub runtime: Vec<(&'a str, Version)>,
    /// The libraries that an environment leaves to its machine, although kernels depend on them.
    pub absent: Vec<&'a str>,
    pub makes_kernels: bool,
    /// The major release of the NVRTC whose output it runs.
    pub compiler: Option<u16>,
    pub ptx: Option<RunTimePtx>,
}

/// PTX that NVRTC writes as a program runs, and that only the driver then compiles.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct RunTimePtx {
    pub nvrtc: Version,
    pub driver: Driver,
}

impl<'a> HostNeeds<'a> {
    pub(super) fn of(resolver: &Resolver<'a>, binary: &'a Binary) -> Self {
        let Some(host) = &binary.inventory.host else { return Self::default() };
        let mut needs = Self::default();
        let file = resolver.file(binary.index);
        let has_runtime = file.is_some_and(|file| carries(resolver, file, "cudart"));
        let has_jit_link = file.is_some_and(|file| carries(resolver, file, "nvjitlink"));
        for import in host.dynamic.required_imports() {
            let name = &*import.name;
            if let Some((name, release)) = symbols::of_driver(name)
                && file.is_none_or(|file| asks_the_driver(resolver, file, import))
            {
                needs.driver.push(Need::Import(name, release));
            }
            let release = match name.strip_prefix(JIT_LINK).and_then(|rest| rest.split_once('_')) {
                Some((_, release)) if !has_jit_link => Version::parse(&release.replace('_', ".")),
                None if !has_runtime => symbols::of_runtime(name),
                _ => None,
            };
            if let Some(release) = release {
                needs.runtime.push((name, release));
            }
            needs.makes_kernels |= LOADING_KERNELS.iter().any(|start| name.starts_with(start));
        }
        needs.driver.sort_unstable();
        needs.driver.extend(host.runtime_majors().map(Need::Runtime));
        needs.runtime.sort_by_key(|&(name, release)| (std::cmp::Reverse(release), name));
        if let Some(file) = file {
            needs.add_nvrtc(resolver, file);
            needs.add_absent(resolver, file);
        }
        needs
    }

    fn add_nvrtc(&mut self, resolver: &Resolver, file: &File) {
        let Some(nvrtc) = file.dependencies.iter().find(|it| it.library.is("nvrtc")) else {
            return;
        };
        self.makes_kernels = true;
        if !file.host.driver_imports.is_empty() {
            self.compiler = nvrtc.library.majors().map(|majors| *majors.start());
        }
        if nvrtc.is_known()
            && imports_any(file, &["nvrtcGetPTX"])
            && !imports_any(file, &MAKING_CUBINS)
            && let Some(Some(oldest)) = resolver.copies(nvrtc).map(release_of_nvrtc).min()
        {
            self.ptx = Some(RunTimePtx { nvrtc: oldest, driver: Driver::for_ptx_of(oldest) });
        }
    }

    fn add_absent(&mut self, resolver: &Resolver, file: &File<'a>) {
        let is_environment = file.build.world(file.binary).kind == WorldKind::Environment;
        for dependency in
            file.dependencies.iter().filter(|it| it.is_absent() && file.is_for_kernels)
        {
            let is_replaced = super::libraries::stand_in(resolver, file, dependency).is_some();
            if is_replaced
                || is_environment && matches!(dependency.supplier, Supplier::Cuda | Supplier::Torch)
            {
                self.absent.push(last_part(dependency.name));
            }
        }
    }
    /// The strictest, of NVML's functions or of the rest.
    pub fn strictest(&self, of_nvml: bool) -> Option<Need> {
        Need::strictest(self.driver.iter().copied().filter(|need| need.is_of_nvml() == of_nvml))
    }
}

/// Not if a shim defines the function: a library that it needs or, where it does not need the
/// driver, any of its package.
fn asks_the_driver(resolver: &Resolver, file: &File, import: &Import) -> bool {
    if let ImportedFrom::Library(at) = import.from {
        return Library::named(&file.dynamic().needed[usize::from(at)].name).is_driver();
    }
    let needs_driver = file.dependencies.iter().any(|it| it.supplier == Supplier::Driver);
    for (definer, _) in resolver.definers(&import.name, file).take(64) {
        let is_needed = file.dependencies.iter().any(|it| it.copies.contains(&definer.id));
        if (is_needed || !needs_driver && definer.package == file.package)
            && !drivers::is_copy(definer)
            && !definer.names().iter().any(|it| Library::named(it).is_driver())
        {
            return false;
        }
    }
    true
}

/// Whether its own package has the library with this stem that it needs.
fn carries(resolver: &Resolver, file: &File, stem: &str) -> bool {
    let mut needed = file.dependencies.iter().filter(|it| it.library.is(stem));
    needed.any(|it| is_repaired_copy(it.name) || resolver.is_carried(file, it))
}

fn imports_any(file: &File, prefixes: &[&str]) -> bool {
    file.dynamic()
        .imports
        .iter()
        .any(|import| prefixes.iter().any(|it| import.name.starts_with(it)))
}

/// The 12.9 of `12.9.86`.
fn release(text: &str) -> Option<Version> {
    let mut numbers = text.split('.').map(str::parse);
    Some(Version::new(numbers.next()?.ok()?, numbers.next()?.ok()?))
}
/// By a name such as `libnvrtc.so.12.9.86`, or by its package.
fn release_of_nvrtc(file: &File) -> Option<Version> {
    // CUDA 11's soname ends in 11.2, whatever its release.
    let by_name = file.names().iter().filter_map(|name| release(name.split_once(".so.")?.1)).max();
    let owner = file
        .owner()
        .filter(|owner| owner.name.contains("nvrtc") && !owner.name.starts_with("libnvrtc"));
    owner.and_then(|owner| release(&owner.version)).max(by_name)
}
