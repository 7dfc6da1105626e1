//! The images among which one choice is made, and the kernels in them.
//!
//! A module built for `sm_80`, `sm_90` and `compute_90` is one `ImageSet` with three `Slot`s. A `Kernel`
//! lists the slots that hold it, since an `#if` can leave it out of some. From that comes its `Code`,
//! which is all that `load` needs, and which most kernels of a set share.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use crate::gpu::driver::{MAX_PLAIN_PARAMETER_BYTES, Need};
use crate::gpu::{Arch, Device, Target, Vendor};
use crate::inventory::code::Class;
use crate::inventory::{Function, Image, ImageKind, Module, Role};
use crate::load::{Candidate, Code, Form};
use crate::names::Name;

/// Few modules have more.
const USUAL_IMAGES: usize = 8;

/// A module as the driver sees it, or a pool of images that host code chooses among.
#[derive(Default)]
pub(crate) struct ImageSet<'a> {
    /// Among its file's image sets.
    pub index: usize,
    /// Grows through `push` alone.
    pub slots: Vec<Slot<'a>>,
    /// The first slot for each target.
    choices: BTreeMap<Target, usize>,
    pub kernels: Vec<Kernel<'a>>,
    pub is_prelink: bool,
    /// Whether host code chooses the image, and so takes one that has the kernel.
    pub is_pool: bool,
    /// A pool that spans files appears in each; the first answers for its coverage.
    pub is_primary: bool,
    pub(super) form: Form,
    /// What loading its kernels depends on. Most have the same. `describe_code` fills this.
    pub(super) codes: Vec<Arc<Code>>,
    /// The architectures of its code, if that is only in a form whose kernels we cannot list.
    pub opaque: Option<Vec<Arch>>,
    /// Where its module lies, if that holds nothing but LTO-IR.
    pub(super) lto_ir_in: Option<Role>,
    /// Whether it matters without a known kernel: as unlinked device functions, or as unread.
    pub may_hold_code: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    pub target: Target,
    pub image: &'a Image,
    /// False for an image that lies in another file, or in a pre-link module.
    pub is_own: bool,
    /// Pre-link PTX, from which the driver can link every kernel again.
    pub is_fallback: bool,
}

pub(crate) struct Kernel<'a> {
    pub name: &'a Name,
    /// Among its file's names.
    pub index: usize,
    /// The slots that hold it, in order.
    pub builds: Vec<(usize, &'a Function)>,
    /// Its class in the pre-link PTX that its fallback slots stand for.
    pub(super) before_link: Vec<(Target, Class)>,
    /// Among its image set's `codes`.
    code: usize,
    pub registration: Registration,
}

/// Whether host code can launch a kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Registration {
    Unknown,
    Registered,
    /// A variant that only old images have, and that nothing launches. No GPU needs it.
    Dead,
    /// It is in its module's newest image, so it was most likely meant to be launched.
    Missing,
}

impl<'a> Slot<'a> {
    pub fn own(image: &'a Image) -> Option<Self> {
        Some(Self { target: image.target()?, image, is_own: true, is_fallback: false })
    }

    /// By its current name.
    fn device(&self) -> Device {
        self.target.device().renamed()
    }
}

impl<'a> ImageSet<'a> {
    pub fn of(module: &'a Module) -> Self {
        let slots: Vec<Slot> = module.images.iter().filter_map(Slot::own).collect();
        let most = module
            .images
            .iter()
            .filter_map(|image| Some(image.functions.as_ref()?.len()))
            .max()
            .unwrap_or(0);
        let mut kernels: Vec<Kernel> = Vec::with_capacity(most);
        let mut by_name = HashMap::with_capacity(most);
        for (index, slot) in slots.iter().enumerate() {
            for function in slot.image.kernels() {
                let at = *by_name.entry(&function.name).or_insert(kernels.len());
                if at == kernels.len() {
                    kernels.push(Kernel::new(&function.name, slots.len().min(USUAL_IMAGES)));
                }
                kernels[at].builds.push((index, function));
            }
        }
        let mut set = Self {
            may_hold_code: module.may_hide_kernels(),
            form: form_of(module),
            opaque: is_opaque(module)
                .then(|| module.images.iter().filter_map(|image| image.arch).collect()),
            lto_ir_in: Some(module.role)
                .filter(|_| module.images.iter().all(|image| image.kind == ImageKind::LtoIr)),
            ..Self::with_kernels(kernels)
        };
        for slot in slots {
            set.push(slot);
        }
        set
    }

    pub(super) fn with_kernels(kernels: Vec<Kernel<'a>>) -> Self {
        Self { kernels, is_primary: true, ..Self::default() }
    }

    pub(super) fn push(&mut self, slot: Slot<'a>) {
        self.choices.entry(slot.target).or_insert(self.slots.len());
        self.slots.push(slot);
    }

    pub(super) fn note_registration(&mut self, unregistered: &HashSet<Name>) {
        // Which image is the newest decides, and AMD's have no order.
        if self.vendor() == Vendor::Amd {
            return;
        }

        let newest = self.slots.iter().filter(|slot| !slot.is_fallback).map(Slot::device).max();
        for kernel in &mut self.kernels {
            let mut devices = kernel.builds.iter().map(|&(slot, _)| self.slots[slot].device());
            kernel.registration = match unregistered.contains(kernel.name) {
                false => Registration::Registered,
                true if devices.any(|device| Some(device) == newest) => Registration::Missing,
                true => Registration::Dead,
            };
        }
    }

    pub fn vendor(&self) -> Vendor {
        self.targets().next().map_or(Vendor::Nvidia, Target::vendor)
    }

    pub fn needs_coverage(&self) -> bool {
        !self.kernels.is_empty() || self.may_hold_code
    }

    /// Each kernel, or just `None` for an image set that needs coverage without one.
    pub fn members(&self) -> impl Iterator<Item = Option<&Kernel<'a>>> {
        self.kernels.iter().map(Some).chain(self.kernels.is_empty().then_some(None))
    }

    /// Sorted and without repeats.
    pub fn targets(&self) -> impl Iterator<Item = Target> {
        self.choices.keys().copied()
    }

    pub fn builds<'b>(
        &'b self,
        kernel: &'b Kernel<'a>,
    ) -> impl Iterator<Item = (&'b Slot<'a>, &'a Function)> {
        kernel.builds.iter().map(|&(slot, function)| (&self.slots[slot], function))
    }

    pub fn source_file(&self) -> Option<&'a str> {
        if self.is_pool {
            return None;
        }
        let recorded = self.slots.iter().find_map(|slot| slot.image.identifier.as_deref());
        recorded
            .map(str::trim)
            .or_else(|| self.slots.iter().find_map(|slot| slot.image.source_file.as_deref()))
    }

    /// Whether all of its images are raw cubins in host data.
    pub fn is_raw(&self) -> bool {
        self.form == Form::RawCubin
    }

    /// What `load` is asked about for one of its `members`.
    pub fn code(&self, kernel: Option<&Kernel>) -> &Arc<Code> {
        &self.codes[kernel.map_or(0, |kernel| kernel.code)]
    }

    /// Whether an image that was read lacks a kernel that another has.
    pub fn has_uneven_images(&self) -> bool {
        let mut candidates = self.codes.iter().flat_map(|code| &code.candidates);
        candidates
            .any(|it| !it.has_kernel && !self.slots[self.choices[&it.target]].image.is_unread())
    }

    /// `is_optional` says that host code has something to fall back on.
    pub(super) fn describe_code(&mut self, is_optional: bool) {
        if self.kernels.is_empty() {
            let mut candidates = Vec::new();
            for (&target, &at) in &self.choices {
                let need = self.slots[at].image.need();
                candidates.push(Candidate { has_kernel: true, need, ..Candidate::lacking(target) });
            }
            let code = Code { candidates, form: Form::NoKernel, is_optional, ..Code::default() };
            self.codes = vec![Arc::new(code)];
        }
        let needs: Vec<Option<Need>> = self.slots.iter().map(|slot| slot.image.need()).collect();
        let mut indexes: HashMap<Arc<Code>, usize> = HashMap::new();
        let mut code = Code { form: self.form, is_optional, ..Code::default() };
        for at in 0..self.kernels.len() {
            self.fill(&mut code, &self.kernels[at], &needs);
            let is_as_last = self.codes.last().is_some_and(|last| **last == code);
            let known =
                if is_as_last { Some(self.codes.len() - 1) } else { indexes.get(&code).copied() };
            self.kernels[at].code = known.unwrap_or_else(|| {
                let code = Arc::new(code.clone());
                indexes.insert(code.clone(), self.codes.len());
                self.codes.push(code);
                self.codes.len() - 1
            });
        }
    }

    /// The driver chooses an image for a whole module, but host code takes from a pool only one that
    /// has the kernel. Of several for one target it may take any, so the worst stands for them.
    fn fill(&self, code: &mut Code, kernel: &Kernel, needs: &[Option<Need>]) {
        code.is_dead = kernel.is_dead();
        code.is_ever_real = kernel.builds.iter().any(|(_, it)| it.class == Some(Class::Real));
        code.candidates.clear();
        let mut parameters = None;
        if kernel.builds.iter().any(|(_, it)| it.parameter_bytes > Some(MAX_PLAIN_PARAMETER_BYTES))
        {
            parameters = Some(Need::Parameters);
        }
        for (&target, &at) in self.choices.iter().filter(|_| !self.is_pool) {
            let mut candidate = Candidate::lacking(target);
            if self.slots[at].is_fallback {
                candidate.has_kernel = true;
                candidate.need = Need::stricter(needs[at], parameters);
                candidate.class = kernel.class_before_link(target);
            }
            code.candidates.push(candidate);
        }
        for &(at, function) in &kernel.builds {
            let target = self.slots[at].target;
            let found = code.candidates.binary_search_by_key(&target, |it| it.target);
            let index = found.unwrap_or_else(|index| {
                code.candidates.insert(index, Candidate::lacking(target));
                index
            });
            let candidate = &mut code.candidates[index];
            if self.is_pool || self.choices[&target] == at || candidate.has_kernel {
                candidate.has_kernel = true;
                candidate.need =
                    Need::stricter(candidate.need, Need::stricter(needs[at], parameters));
                candidate.class = candidate.class.max(function.class);
                candidate.has_huge_stack |= function.has_huge_stack();
            }
        }
    }

    pub fn is_ptx_only(&self, kernel: &Kernel) -> bool {
        self.builds(kernel).all(|(slot, _)| slot.target.is_ptx())
    }
}

impl<'a> Kernel<'a> {
    pub(super) fn new(name: &'a Name, images: usize) -> Self {
        let builds = Vec::with_capacity(images);
        Self {
            name,
            index: 0,
            builds,
            before_link: Vec::new(),
            code: 0,
            registration: Registration::Unknown,
        }
    }

    pub fn is_dead(&self) -> bool {
        self.registration == Registration::Dead
    }

    /// Its class in the PTX from which the driver would link it again for `target`.
    fn class_before_link(&self, target: Target) -> Option<Class> {
        let serving = self.before_link.iter().filter(|(own, _)| *own <= target);
        serving.max().map(|&(_, class)| class)
    }
}

fn form_of(module: &Module) -> Form {
    if module.is_raw_cubin() {
        Form::RawCubin
    } else if module.is_ptx_string() {
        Form::PtxString
    } else {
        Form::Kernel
    }
}

/// LTO-IR with nothing beside it, or Tile IR, whose kernels are in no PTX, without a cubin.
fn is_opaque(module: &Module) -> bool {
    let kinds = Vec::from_iter(module.images.iter().map(|image| image.kind));
    let only_link_input = (kinds.contains(&ImageKind::LtoIr)
        || kinds.contains(&ImageKind::RelocatablePtx))
        && !kinds.contains(&ImageKind::Ptx);
    !kinds.contains(&ImageKind::Cubin) && (only_link_input || kinds.contains(&ImageKind::TileIr))
}
