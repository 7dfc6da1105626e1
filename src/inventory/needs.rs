//! What a host binary asks of the machine that loads it.

use std::collections::BTreeSet;

use super::{Host, ImageKind, Inventory, Role};
use crate::gpu::Processor;
use crate::gpu::family::Apis;
use crate::gpu::library::Library;

impl Host {
    /// NVIDIA's libraries without which it cannot be loaded.
    pub(crate) fn needed_libraries(&self) -> BTreeSet<Library> {
        self.dynamic.required_libraries().map(Library::named).filter(Library::is_nvidias).collect()
    }

    /// The major release of each shared runtime that it needs.
    pub(crate) fn runtime_majors(&self) -> impl Iterator<Item = u16> {
        let runtimes = self.needed_libraries().into_iter().filter(|library| library.is("cudart"));
        runtimes.filter_map(|runtime| Some(*runtime.majors()?.start()))
    }

    pub(crate) fn processor(&self) -> Option<Processor> {
        Processor::parse(self.machine)
    }

    pub(crate) fn uses_cuda(&self) -> bool {
        let is_nvidias =
            |name: &str| name.starts_with("nvml") || !Apis::of_symbol(name.as_bytes()).is_empty();
        [&self.libraries, &self.runtime_imports, &self.driver_imports]
            .iter()
            .any(|it| !it.is_empty())
            || self.dynamic.imports.iter().any(|import| is_nvidias(&import.name))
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
