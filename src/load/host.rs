//! The file around some code, and the other files of the run that bear on it.
//!
//! A package may ship `libops_cuda118.so` and `libops_cuda130.so`, and pick one at run time. These
//! are variants. CUDA 13 cannot target a V100, so the second is spared there as long as the first
//! serves it. On an A100 it is not spared, but it is held to no driver older than r580.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::{Code, Floor, Group, Loading, Merit, Spared, load_alone};
use crate::gpu::driver::Need;
use crate::gpu::{Drivers, Machine, Processor, Vendor, Version};

/// What a file is, apart from its kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct HostFacts {
    /// `None` fits any.
    pub processor: Option<Processor>,
    /// The strictest of its imports from CUDA and its runtime.
    pub need: Option<Need>,
    /// The strictest of its imports from NVML.
    pub nvml_need: Option<Need>,
    /// The major release of CUDA that ships it, or whose NVRTC it uses.
    pub release: Option<u16>,
    /// Whether the loader is sure to refuse it, on any machine.
    pub cannot_import: bool,
    /// The newest that built any of it.
    pub toolkit: Option<Version>,
    /// Whether it picks among its kernels at run time, as NVIDIA's libraries do.
    pub chooses_kernels: bool,
}

impl HostFacts {
    /// The strictest of its imports and its runtime.
    pub fn strictest_need(&self) -> Option<Need> {
        Need::stricter(self.need, self.nvml_need)
    }
}

/// What `HostFile::all` needs to know of each file.
#[derive(Clone, Default)]
pub(crate) struct FileFacts {
    pub host: HostFacts,
    /// Empty for a file with no device code.
    pub codes: Vec<Arc<Code>>,
    /// Only the objects of one static library have the same.
    pub library: usize,
    /// Only variants of each other have the same.
    pub variant_of: Option<usize>,
}

impl FileFacts {
    fn has(&self, vendor: Vendor) -> bool {
        self.codes.iter().any(|code| code.vendor() == vendor)
    }
}

#[derive(Clone, Default)]
pub(crate) struct HostFile {
    pub facts: HostFacts,
    library: Arc<Library>,
    variants: Option<Arc<Variants>>,
    /// Whether any file of the run with device code could run beside a GPU that is part of an Arm chip.
    run_has_arm: bool,
    /// Whether the run, and this file, have code for the GPUs of each `Vendor`.
    run_has: [bool; 2],
    has: [bool; 2],
}

/// A file, or the objects of a static library.
#[derive(Default)]
struct Library {
    /// Of its first file, but with the newest toolkit of all.
    facts: HostFacts,
    kernels: Group,
}

#[derive(Default)]
struct Variants {
    libraries: Vec<Arc<Library>>,
    /// For each machine, the index of the one that serves it best.
    servers: Mutex<HashMap<Machine, Option<usize>>>,
}

/// A variant that serves a machine. The greatest serves it best, and the first field counts the most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Server {
    merit: Option<Merit>,
    /// Its toolkit can target the GPU, so it does not merely reach it through PTX.
    is_meant: bool,
    floor: Reverse<Floor>,
    /// Of equals, the last.
    index: usize,
}

impl HostFile {
    /// One for each of `files`, which are a whole run.
    pub fn all(files: &[FileFacts]) -> Vec<Self> {
        let mut libraries: HashMap<usize, Library> = HashMap::with_capacity(files.len());
        let mut run_has_arm = false;
        for file in files {
            let library = libraries
                .entry(file.library)
                .or_insert_with(|| Library { facts: file.host, kernels: Group::default() });
            library.facts.toolkit = library.facts.toolkit.max(file.host.toolkit);
            for code in &file.codes {
                library.kernels.add(code, file.host);
            }
            let fits_arm = file.host.processor.is_none_or(|it| it == Processor::Arm);
            run_has_arm |=
                fits_arm && file.codes.iter().any(|code| code.vendor() == Vendor::Nvidia);
        }
        let run_has =
            [Vendor::Nvidia, Vendor::Amd].map(|vendor| files.iter().any(|it| it.has(vendor)));
        let libraries: HashMap<usize, Arc<Library>> =
            libraries.into_iter().map(|(id, library)| (id, Arc::new(library))).collect();

        let mut sets: HashMap<usize, Variants> = HashMap::new();
        for objects in files.chunk_by(|a, b| a.library == b.library) {
            if let Some(id) = objects[0].variant_of {
                sets.entry(id).or_default().libraries.push(libraries[&objects[0].library].clone());
            }
        }
        let sets: HashMap<usize, Arc<Variants>> =
            sets.into_iter().map(|(id, set)| (id, Arc::new(set))).collect();

        let mut all = Vec::new();
        for file in files {
            all.push(Self {
                facts: file.host,
                library: libraries[&file.library].clone(),
                variants: file.variant_of.and_then(|id| sets.get(&id).cloned()),
                run_has_arm,
                run_has,
                has: [file.has(Vendor::Nvidia), file.has(Vendor::Amd)],
            });
        }
        all
    }
    /// The kernels of this file, or of all the objects of its static library.
    pub fn library(&self) -> &Group {
        &self.library.kernels
    }

    /// How the best of some of its kernels fares. `None` if there are none.
    pub fn best_of(&self, group: &Group, machine: Machine) -> Option<Loading> {
        let (machine, spared) = self.duty(machine);
        group.best(machine).map(|best| Loading { spared, ..best })
    }

    /// What stands in for each of its kernels, where no policy says otherwise.
    pub fn stand_in(&self, machine: Machine) -> Option<Loading> {
        if self.facts.chooses_kernels { self.best_of(self.library(), machine) } else { None }
    }

    /// Whether `code` need not serve a GPU or hold a target of this vendor, since other code of the run is for those.
    pub fn leaves_to_others(&self, code: Vendor, asked: Vendor) -> bool {
        code != asked && self.run_has[asked as usize]
    }

    /// The machine that this file must serve in place of `machine`, and why it need not, if so.
    pub(super) fn duty(&self, machine: Machine) -> (Machine, Option<Spared>) {
        let asked = machine.gpu.vendor();
        let own = if self.has[Vendor::Amd as usize] { Vendor::Amd } else { Vendor::Nvidia };
        if !self.has[asked as usize] && self.leaves_to_others(own, asked) {
            return (machine, Some(Spared::OtherVendor));
        }
        if !machine.gpu.runs(self.facts.processor) {
            return (machine, self.run_has_arm.then_some(Spared::OtherProcessor));
        }
        let Some((variants, toolkit)) = self.variants.as_ref().zip(self.library.facts.toolkit)
        else {
            return (machine, None);
        };
        let device = machine.gpu.device;
        let oldest = Need::Toolkit(toolkit).driver();
        let can_target =
            device.is_target_of(toolkit) && device.last_driver().is_none_or(|last| oldest <= last);
        if can_target && machine.driver().is_none_or(|driver| oldest <= driver) {
            return (machine, None);
        }
        // The best is never spared, or two that both load only PTX would each excuse the other.
        let server = variants.server(machine);
        if server.is_none_or(|server| Arc::ptr_eq(server, &self.library)) {
            return (machine, None);
        }
        match machine.drivers {
            Drivers::From(_) if can_target => {
                (Machine { drivers: Drivers::From(oldest), ..machine }, None)
            }
            _ => (machine, Some(Spared::OtherVariant)),
        }
    }
}

impl Variants {
    fn server(&self, machine: Machine) -> Option<&Arc<Library>> {
        let mut servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        let index = *servers.entry(machine).or_insert_with(|| self.find_server(machine));
        self.libraries.get(index?)
    }

    fn find_server(&self, machine: Machine) -> Option<usize> {
        let mut serving = Vec::new();
        for (index, library) in self.libraries.iter().enumerate() {
            let best = library.kernels.best(machine);
            let best = best.unwrap_or_else(|| load_alone(None, &library.facts, machine));
            if best.obstacle.is_none() && !best.image.is_some_and(|image| image.is_stub) {
                let toolkit = library.facts.toolkit;
                let is_meant = toolkit.is_some_and(|it| machine.gpu.device.is_target_of(it));
                serving.push(Server {
                    merit: best.merit(),
                    is_meant,
                    floor: Reverse(best.floor),
                    index,
                });
            }
        }
        serving.into_iter().max().map(|server| server.index)
    }
}
