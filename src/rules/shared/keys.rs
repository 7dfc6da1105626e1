//! The keys that several rules read, and what they come to together.

use super::ledger::Requirement;
use crate::device_code::FileCode;
use crate::gpu::driver::Driver;
use crate::gpu::occupancy::MAX_BLOCK_SIZE;
use crate::gpu::{Device, Drivers, Gpu, Machine, Target, Vendor, arch_list};
use crate::input::PathGlob;
use crate::policy::{
    Counted, Demand, IfIdle, Ignored, Key, KeyGroup, Policy, Prerequisite, Selectors, Settings,
    Shape, Typed, values,
};
use crate::prose;

pub(in crate::rules) static ARCHS: Key<Vec<Target>> = Key {
    group: None,
    name: "archs",
    meaning: "The images that each kernel's module must hold, as nvcc, CMake or PyTorch spells them.",
    selectors: Selectors::KERNELS,
    shape: Shape::Texts,
    read: |entry| entry.joined(arch_list::parse),
    demand: |targets| Some(Demand::of_each(Counted::Modules, targets).of_coverage()),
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
    demand: |is_required| is_required.then(|| Demand::of(Counted::Modules).of_coverage()),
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
    read: |entry| Ok(entry.values(targets_or_ptx)?.concat()),
    demand: |_| None,
};

fn targets_or_ptx(text: &str) -> Result<Vec<Option<Target>>, String> {
    if text.eq_ignore_ascii_case("ptx") {
        return Ok(vec![None]);
    }
    Ok(arch_list::parse(text)?.into_iter().map(Some).collect())
}

pub(in crate::rules) static GPUS: Key<Vec<Gpu>> = Key {
    group: None,
    name: "gpus",
    meaning: "GPUs, by product name or SM, for which each kernel must have an image.",
    selectors: Selectors::KERNELS,
    shape: Shape::Texts,
    read: |entry| {
        let mut gpus = entry.values(Gpu::parse_list)?.concat();
        let mut seen = std::collections::HashSet::new();
        gpus.retain(|gpu| seen.insert(*gpu));
        Ok(gpus)
    },
    demand: |gpus| Some(Demand::of_each(Counted::Kernels, gpus).of_coverage()),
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
        let hint = "list the GPUs that must have a cubin";
        let needs = Some(Prerequisite { keys: &["gpus", "baseline"], hint });
        (!is_allowed).then(|| Demand { needs, ..Demand::of(Counted::Kernels).of_coverage() })
    },
};

pub(in crate::rules) static STUBS: Key<bool> = Key {
    group: None,
    name: "stubs",
    meaning: "false forbids stubs in the images that gpus load, or in every image without gpus. true accepts them.",
    selectors: Selectors::ALL,
    shape: Shape::Boolean,
    read: |entry| entry.one(values::boolean),
    demand: |are_accepted| (!are_accepted).then(|| Demand::of(Counted::Kernels).of_coverage()),
};

pub(in crate::rules) static DRIVER: Key<Driver> = Key {
    group: None,
    name: "driver",
    meaning: "The oldest driver to support: 535, r535, 535.104.05, or the CUDA release 12.2.",
    selectors: Selectors::KERNELS,
    shape: Shape::Text,
    read: |entry| entry.one(Driver::parse),
    demand: |_| {
        Some(Demand { conflict: impossible_driver, ..Demand::of(Counted::Kernels).of_coverage() })
    },
};

/// A `driver` that no machine with the listed GPUs can have. It is usual for a list to have some
/// GPUs that are newer than its driver, but not that it has no others, or one that is retired.
fn impossible_driver(policy: &Policy) -> Option<Ignored> {
    let driver = policy.top.get(&DRIVER)?;
    let stated = *driver.value;
    let mut gpus = Vec::new();
    for &gpu in policy.top.get(&GPUS)?.value {
        gpus.push((gpu, Machine::new(gpu, Drivers::From(stated)).driver()));
    }
    if !gpus.iter().all(|&(_, judged_at)| judged_at > Some(stated)) {
        gpus.retain(|&(_, judged_at)| judged_at < Some(stated));
    }
    if gpus.is_empty() {
        return None;
    }
    let names: Vec<String> = gpus.iter().map(|(gpu, _)| gpu.to_string()).collect();
    let lines = gpus.iter().map(|(gpu, at)| format!("{gpu} is judged at {}", at.unwrap_or(stated)));
    Some(Ignored {
        message: format!("no machine with {} has driver {stated}", prose::list(&names)),
        cure: "state a driver that knows the GPUs in `gpus`".into(),
        origin: driver.setting.origin.clone(),
        subject: "driver and gpus".into(),
        details: prose::first(5, "GPU", lines),
        items: names,
    })
}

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
    read: |entry| entry.one(values::text),
    demand: |_| Some(Demand::of(Counted::Files).of_coverage()),
};

pub(in crate::rules) static GROWTH: KeyGroup =
    KeyGroup { name: "growth", meaning: "How much worse than in the baseline a figure may get." };

/// What a key of `growth` requires.
pub(in crate::rules) fn growth_demand(counts: Counted) -> Option<Demand> {
    let hint = "set `baseline`, or pass --baseline or --no-baseline";
    Some(Demand { needs: Some(Prerequisite { keys: &["baseline"], hint }), ..Demand::of(counts) })
}

pub(in crate::rules) static WITH: Key<Vec<Typed<String>>> = Key {
    group: None,
    name: "with",
    meaning: "Wheels, folders or images that supply libraries to the artifacts, and are not judged.",
    selectors: Selectors::TOP,
    shape: Shape::Texts,
    read: |entry| entry.each(values::text),
    demand: |paths| {
        let if_idle = IfIdle::Say {
            predicate: "supplies nothing",
            cause: "no file that is checked needs a library or a symbol from it, for the same processor and system",
            cure: "name the package that has the libraries that these files need, or take it out",
        };
        let paths = Vec::from_iter(paths.iter().map(|it| &it.value));
        Some(Demand { if_idle, ..Demand::of_each(Counted::Files, &paths) })
    },
};
pub(in crate::rules) static SOURCES: Key<Vec<Typed<String>>> = Key {
    group: None,
    name: "sources",
    meaning: "Globs of the CUDA and C++ sources.",
    selectors: Selectors::TOP,
    shape: Shape::Texts,
    read: |entry| entry.each(|glob| PathGlob::new(glob).map(|_| glob.to_owned())),
    // It also serves to place other findings, and has a note on the launches that it checked.
    demand: |_| Some(Demand { if_idle: IfIdle::OnlyIfAlone, ..Demand::of(Counted::Launches) }),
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
    ) -> impl Iterator<Item = (T, Requirement<'a>)> + use<'a, T> {
        self.get(key).into_iter().flat_map(|list| {
            let setting = list.setting;
            list.value
                .iter()
                .enumerate()
                .map(move |(at, &item)| (item, Requirement { setting, item: Some(at) }))
        })
    }

    /// `None` is the PTX for future GPUs.
    fn excepts(self, target: Option<Target>) -> bool {
        self.added(&EXCEPT_ARCHS).any(|&it| it == target)
    }

    /// Whether `required-from` and `except` leave it required. An SM stands for all its products.
    pub(in crate::rules) fn requires_gpu(self, gpu: Gpu) -> bool {
        for &excepted in self.added(&EXCEPT_GPUS) {
            let has_an_sm = excepted.product().is_none() || gpu.product().is_none();
            if excepted == gpu || excepted.device == gpu.device && has_an_sm {
                return false;
            }
        }
        self.requires(gpu.device) && !(gpu.device == Device::FUTURE && self.excepts(None))
    }

    fn listed_targets(self) -> impl Iterator<Item = (Target, Requirement<'a>)> {
        let listed = self.listed(&ARCHS).chain(self.listed(&ALSO_ARCHS));
        listed.filter(move |&(target, _)| !self.excepts(Some(target)))
    }

    /// The entries of `archs` and `also-archs` that still apply.
    pub(in crate::rules) fn required_targets(
        self,
    ) -> impl Iterator<Item = (Target, Requirement<'a>)> {
        self.listed_targets().filter(move |(target, _)| {
            self.requires(target.device()) && !(target.is_ptx() && self.lifts_ptx())
        })
    }

    /// What asks for PTX without a suffix: `require-ptx`, or PTX that `required-from` dropped.
    pub(in crate::rules) fn portable_ptx(self) -> Vec<Requirement<'a>> {
        let mut requirements = Vec::new();
        if self.excepts(None) || self.lifts_ptx() {
            return requirements;
        }
        requirements.extend(self.requirement(&REQUIRE_PTX).map(Requirement::from));
        for (target, requirement) in self.listed_targets() {
            if target.is_ptx() && !self.requires(target.device()) {
                requirements.push(requirement);
            }
        }
        requirements
    }

    pub(in crate::rules) fn required_gpus(self) -> impl Iterator<Item = (Gpu, Requirement<'a>)> {
        self.listed(&GPUS).filter(move |&(gpu, _)| self.requires_gpu(gpu))
    }
}
