//! What a host binary asks of the machine that loads it.

use std::collections::BTreeSet;

use super::host::JIT_LINK;
use super::{Host, ImageKind, Inventory, Role};
use crate::gpu::driver::Need;
use crate::gpu::library::Library;
use crate::gpu::{Processor, Version, symbols};

impl Host {
    /// Each with whether it is a copy that a wheel carries.
    fn loaded_libraries(&self) -> impl Iterator<Item = (Library, bool)> {
        let is_loaded = |name: &&String| self.delayed_libraries.binary_search(name).is_err();
        self.libraries.iter().filter(is_loaded).filter_map(|name| Library::parse(name))
    }

    /// NVIDIA's libraries without which it cannot be loaded.
    pub(crate) fn needed_libraries(&self) -> BTreeSet<Library> {
        self.loaded_libraries().map(|(library, _)| library).collect()
    }

    /// The driver functions that it must have, and then its runtime.
    pub(crate) fn driver_needs(&self) -> impl Iterator<Item = Need> {
        let functions = self.required_symbols.iter().filter_map(|name| symbols::of_driver(name));
        functions
            .map(|(name, release)| Need::Import(name, release))
            .chain(self.runtime_majors().map(Need::Runtime))
    }

    /// The major release of each shared runtime that it needs.
    pub(crate) fn runtime_majors(&self) -> impl Iterator<Item = u16> {
        let runtimes = self.needed_libraries().into_iter().filter(Library::is_runtime);
        runtimes.filter_map(|runtime| Some(*runtime.majors()?.start()))
    }

    pub(crate) fn need(&self) -> Option<Need> {
        Need::strictest(self.driver_needs())
    }

    /// The functions that it must have from the machine's own runtime and nvJitLink, each with the
    /// release that added it, if that was not the first of its major.
    pub(crate) fn runtime_needs(&self) -> impl Iterator<Item = (&str, Version)> {
        let is_carried = |is_it: fn(&Library) -> bool| {
            self.loaded_libraries().any(|(library, is_copy)| is_copy && is_it(&library))
        };
        let (has_runtime, has_jit_link) =
            (is_carried(Library::is_runtime), is_carried(Library::is_jit_link));
        self.required_symbols.iter().filter_map(move |name| {
            let release = match name.strip_prefix(JIT_LINK) {
                Some(rest) => Version::parse(&rest.split_once('_')?.1.replace('_', "."))
                    .filter(|_| !has_jit_link),
                None => symbols::of_runtime(name).filter(|_| !has_runtime),
            };
            Some((name.as_str(), release?))
        })
    }

    pub(crate) fn processor(&self) -> Option<Processor> {
        Processor::parse(self.machine)
    }

    pub(crate) fn uses_cuda(&self) -> bool {
        !(self.libraries.is_empty()
            && self.required_symbols.is_empty()
            && self.driver_imports.is_empty())
    }
}

impl Inventory {
    /// The cubin whose toolkit is compared with the libraries that the file needs: the smallest of
    /// its first module, which is cheap to read and seldom from another project's static library.
    /// Gives its module and its index there.
    pub(crate) fn sample_cubin(&self) -> Option<(usize, usize)> {
        self.host.as_ref()?.needed_libraries().iter().find_map(Library::majors)?;
        let mut linked =
            self.modules.iter().enumerate().filter(|(_, module)| module.role == Role::Linked);
        linked.find_map(|(index, module)| {
            let cubins = module
                .images
                .iter()
                .enumerate()
                .filter(|(_, image)| image.kind == ImageKind::Cubin);
            Some((index, cubins.min_by_key(|(_, image)| image.expanded_bytes)?.0))
        })
    }
}
