//! The keys that several rules read, and what they come to together.

use super::ledger::Asked;
use crate::device_code::FileCode;
use crate::gpu::driver::Driver;
use crate::gpu::occupancy::MAX_BLOCK_SIZE;
use crate::gpu::{Device, Drivers, Gpu, Machine, Target, Vendor, arch_list};
use crate::input::PathGlob;
use crate::policy::{Counted, Demand, Key, KeyGroup, Selectors, Settings, Shape, Typed, values};

pub(in crate::rules) static ARCHS: Key<Vec<Target>> = Key {
    group: None,
    name: "archs",
    meaning: "The images that each kernel's module must hold, as nvcc, CMake or PyTorch spells them.",
    selectors: Selectors::KERNELS,
    shape: Shape::Texts,
    read: |entry| entry.joined(arch_list::parse),
    demand: |targets| Some(Demand::of_each(Counted::Modules, targets)),
};

pub(in crate::rules) static ALSO_ARCHS: Key<Vec<Target>> = Key {
    name: "also-archs",
    meaning: "More images that each kernel's module must hold. An override that sets it leaves `archs` in force.",
    ..ARCHS
};

pub(in crate::rules) static REQUIRE_PTX: Key<bool> = Key {
    group: None,
    name: "require-ptx",
    meaning: "Require PTX that future GPUs can compile. false lifts every PTX requirement.",
    selectors: Selectors::KERNELS,
    shape: Shape::Boolean,
    read: |entry| entry.one(values::boolean),
    demand: |is_required| is_required.then(|| Demand::of(Counted::Modules)),
};

pub(in crate::rules) static REQUIRED_FROM: Key<Device> = Key {
    group: None,
    name: "required-from",
    meaning: "Drops required archs and gpus below this SM.",
    selectors: Selectors { top: false, ..Selectors::KERNELS },
    shape: Shape::Text,
    read: |entry| {
        entry.one(|text| match Gpu::parse_device(text)? {
            device if device.vendor() == Vendor::Amd => {
                Err("AMD's targets have no order; use `except`".into())
            }
            device => Ok(device),
        })
    },
    demand: |_| None,
};

pub(in crate::rules) static EXCEPT: KeyGroup = KeyGroup {
    name: "except",
    meaning: "Entries of required lists that do not hold here. Those of several overrides add up.",
};

pub(in crate::rules) static EXCEPT_GPUS: Key<Vec<Gpu>> = Key {
    group: Some(&EXCEPT),
    meaning: "GPUs that are not required, by `gpus` or by the baseline.",
    selectors: Selectors { top: false, ..Selectors::KERNELS },
    shape: Shape::AddedTexts,
    demand: |_| None,
    ..GPUS
};

/// `None` is the word `ptx`.
pub(in crate::rules) static EXCEPT_ARCHS: Key<Vec<Option<Target>>> = Key {
    group: Some(&EXCEPT),
    name: "archs",
    meaning: "Entries of `archs` and `also-archs` that are not required. `ptx` is the PTX for future GPUs.",
    selectors: Selectors { top: false, ..Selectors::KERNELS },
    shape: Shape::AddedTexts,
    read: |entry| {
        let parse = |text: &str| match text.eq_ignore_ascii_case("ptx") {
            true => Ok(vec![None]),
            false => Ok(Vec::from_iter(arch_list::parse(text)?.into_iter().map(Some))),
        };
        Ok(entry.values(parse)?.concat())
    },
    demand: |_| None,
};

pub(in crate::rules) static GPUS: Key<Vec<Gpu>> = Key {
    group: None,
    name: "gpus",
    meaning: "GPUs, by product name or SM, for which each kernel must have an image.",
    selectors: Selectors::KERNELS,
    shape: Shape::Texts,
    read: |entry| {
        let (mut gpus, mut seen) =
            (entry.values(Gpu::parse_list)?.concat(), std::collections::HashSet::new());
        gpus.retain(|gpu| seen.insert(*gpu));
        Ok(gpus)
    },
    demand: |gpus| Some(Demand::of_each(Counted::Kernels, gpus)),
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::rules) enum Coverage {
    Kernel,
    Template,
    File,
}

const COVERAGES: [&str; 3] = ["kernel", "template", "file"];

pub(in crate::rules) static COVERAGE: Key<Coverage> = Key {
    group: None,
    name: "coverage",
    meaning: "What must load on a GPU: each kernel, some instantiation of each template, or some kernel of each file. The default is kernel, and file for NVIDIA's own libraries.",
    selectors: Selectors::KERNELS,
    shape: Shape::Choice(&COVERAGES),
    read: |entry| {
        let chosen = entry.one(|text| values::choice(text, &COVERAGES))?;
        Ok([Coverage::Kernel, Coverage::Template, Coverage::File][chosen])
    },
    demand: |_| None,
};

pub(in crate::rules) static JIT: Key<bool> = Key {
    group: None,
    name: "jit",
    meaning: "Whether PTX counts as covering a GPU. The default is true.",
    selectors: Selectors::KERNELS,
    shape: Shape::Boolean,
    read: |entry| entry.one(values::boolean),
    demand: |is_allowed| {
        let needs = Some((&["gpus", "baseline"][..], "list the GPUs that must have a cubin"));
        (!is_allowed).then(|| Demand { needs, ..Demand::of(Counted::Kernels) })
    },
};

pub(in crate::rules) static STUBS: Key<bool> = Key {
    group: None,
    name: "stubs",
    meaning: "false forbids stubs in the images that gpus load, or in every image without gpus. true accepts them.",
    selectors: Selectors::ALL,
    shape: Shape::Boolean,
    read: |entry| entry.one(values::boolean),
    demand: |are_accepted| (!are_accepted).then(|| Demand::of(Counted::Kernels)),
};

pub(in crate::rules) static DRIVER: Key<Driver> = Key {
    group: None,
    name: "driver",
    meaning: "The oldest driver to support: 535, r535, 535.104.05, or the CUDA release 12.2.",
    selectors: Selectors::KERNELS,
    shape: Shape::Text,
    read: |entry| entry.one(Driver::parse),
    demand: |_| Some(Demand::of(Counted::Kernels)),
};

pub(in crate::rules) static BLOCK_SIZE: Key<u32> = Key {
    group: None,
    name: "block-size",
    meaning: "Each kernel must be launchable with this many threads, or its declared bound if that is lower.",
    selectors: Selectors::ALL,
    shape: Shape::Amount,
    read: |entry| entry.one(|text| values::whole(text, 1..=MAX_BLOCK_SIZE)),
    demand: |_| Some(Demand::of(Counted::Kernels)),
};

pub(in crate::rules) static BASELINE: Key<String> = Key {
    group: None,
    name: "baseline",
    meaning: "A snapshot, or an earlier artifact, to compare with.",
    selectors: Selectors::TOP,
    shape: Shape::Text,
    read: |entry| entry.one(|text| Ok(text.to_owned())),
    demand: |_| Some(Demand::of(Counted::Files)),
};

pub(in crate::rules) static WITH: Key<Vec<Typed<String>>> = Key {
    group: None,
    name: "with",
    meaning: "Wheels, folders or images that supply libraries to the artifacts, and are not judged.",
    selectors: Selectors::TOP,
    shape: Shape::Texts,
    read: |entry| entry.each(|path| Ok(path.to_owned())),
    demand: |paths| {
        Some(Demand::of_each(Counted::Files, &Vec::from_iter(paths.iter().map(|it| &it.value))))
    },
};

pub(in crate::rules) static SOURCES: Key<Vec<Typed<String>>> = Key {
    group: None,
    name: "sources",
    meaning: "Globs of the CUDA and C++ sources.",
    selectors: Selectors::TOP,
    shape: Shape::Texts,
    read: |entry| entry.each(|glob| PathGlob::new(glob).map(|_| glob.to_owned())),
    demand: |_| Some(Demand::of(Counted::Launches)),
};

pub(in crate::rules) static LINT: Key<bool> = Key {
    group: None,
    name: "lint",
    meaning: "Turns on the source rules.",
    selectors: Selectors::TOP,
    shape: Shape::Boolean,
    read: |entry| entry.one(values::boolean),
    demand: |is_on| is_on.then(|| Demand::of(Counted::SourceFiles)),
};

impl<'a> Settings<'a> {
    pub(in crate::rules) fn coverage(self, file: &FileCode) -> Coverage {
        let chooses = file.facts.host.chooses_kernels;
        self.value(&COVERAGE).unwrap_or(if chooses { Coverage::File } else { Coverage::Kernel })
    }

    /// Whether `required-from` leaves this device required.
    pub(in crate::rules) fn requires(self, device: Device) -> bool {
        self.value(&REQUIRED_FROM)
            .is_none_or(|from| device.vendor() == Vendor::Amd || device.renamed() >= from.renamed())
    }

    pub(in crate::rules) fn drivers(self) -> Drivers {
        self.value(&DRIVER).map_or(Drivers::Any, Drivers::From)
    }

    /// The machine that the policy promises with this GPU.
    pub(in crate::rules) fn machine(self, gpu: Gpu) -> Machine {
        Machine { gpu, drivers: self.drivers(), allows_jit: self.allows_jit() }
    }

    pub(in crate::rules) fn lifts_ptx(self) -> bool {
        self.value(&REQUIRE_PTX) == Some(false)
    }

    pub(in crate::rules) fn allows_jit(self) -> bool {
        self.value(&JIT) != Some(false)
    }

    pub(in crate::rules) fn accepts_stubs(self) -> bool {
        self.value(&STUBS) == Some(true)
    }

    fn listed<T: Copy + Send + Sync + 'static>(
        self,
        key: &Key<Vec<T>>,
    ) -> impl Iterator<Item = (T, Asked<'a>)> + use<'a, T> {
        self.get(key).into_iter().flat_map(|list| {
            let asked = move |at| Asked { written: list.written, item: Some(at) };
            list.value.iter().enumerate().map(move |(at, &item)| (item, asked(at)))
        })
    }

    /// `None` is the PTX for future GPUs.
    fn excepts(self, target: Option<Target>) -> bool {
        self.added(&EXCEPT_ARCHS).any(|&it| it == target)
    }

    /// Whether `required-from` and `except` leave it required. An SM stands for all its products.
    pub(in crate::rules) fn requires_gpu(self, gpu: Gpu) -> bool {
        let is_it = |it: &Gpu| {
            *it == gpu || it.device == gpu.device && it.product().and(gpu.product()).is_none()
        };
        self.requires(gpu.device)
            && !self.added(&EXCEPT_GPUS).any(is_it)
            && !(gpu.device == Device::FUTURE && self.excepts(None))
    }

    fn listed_targets(self) -> impl Iterator<Item = (Target, Asked<'a>)> {
        let listed = self.listed(&ARCHS).chain(self.listed(&ALSO_ARCHS));
        listed.filter(move |&(target, _)| !self.excepts(Some(target)))
    }

    /// The entries of `archs` and `also-archs` that still apply.
    pub(in crate::rules) fn required_targets(self) -> impl Iterator<Item = (Target, Asked<'a>)> {
        self.listed_targets().filter(move |(target, _)| {
            self.requires(target.device()) && !(target.is_ptx() && self.lifts_ptx())
        })
    }

    /// What asks for PTX without a suffix: `require-ptx`, or PTX that `required-from` dropped.
    pub(in crate::rules) fn portable_ptx(self) -> impl Iterator<Item = Asked<'a>> {
        let dropped = self.listed_targets().filter(move |(target, _)| {
            target.is_ptx() && !self.requires(target.device()) && !self.lifts_ptx()
        });
        let required = self.requirement(&REQUIRE_PTX).map(Asked::from);
        required
            .into_iter()
            .chain(dropped.map(|(_, asked)| asked))
            .filter(move |_| !self.excepts(None))
    }

    pub(in crate::rules) fn required_gpus(self) -> impl Iterator<Item = (Gpu, Asked<'a>)> {
        self.listed(&GPUS).filter(move |&(gpu, _)| self.requires_gpu(gpu))
    }
}
