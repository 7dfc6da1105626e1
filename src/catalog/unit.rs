//! The images among which one choice is made, and the kernels in them.

use std::collections::HashMap;

use crate::gpu::Target;
use crate::gpu::driver::Driver;
use crate::gpu::load::{self, Route};
use crate::inventory::{Function, Image, ImageKind, Module};
use crate::names::Name;

/// A module as the driver sees it, or a pool of images that host code chooses among.
#[derive(Default)]
pub(crate) struct Unit<'a> {
    pub slots: Vec<Slot<'a>>,
    pub kernels: Vec<Kernel<'a>>,
    pub is_prelink: bool,
    /// Whether host code chooses the image, and so takes one that has the kernel.
    pub is_pool: bool,
    /// A pool that spans files appears in each; the first answers for its coverage.
    pub is_primary: bool,
    /// Whether it holds code only in a form whose kernels we cannot list.
    pub is_opaque: bool,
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
    /// The slots that hold it, in order.
    pub builds: Vec<(usize, &'a Function)>,
}

impl<'a> Slot<'a> {
    pub fn own(image: &'a Image) -> Option<Self> {
        Some(Self { target: image.target()?, image, is_own: true, is_fallback: false })
    }
}

impl<'a> Unit<'a> {
    pub fn of(module: &'a Module) -> Self {
        let slots: Vec<Slot> = module.images.iter().filter_map(Slot::own).collect();
        let mut kernels: Vec<Kernel> = Vec::new();
        let mut by_name = HashMap::new();
        for (index, slot) in slots.iter().enumerate() {
            for function in slot.image.kernels() {
                let at = *by_name.entry(&function.name).or_insert(kernels.len());
                if at == kernels.len() {
                    kernels.push(Kernel { name: &function.name, builds: Vec::new() });
                }
                kernels[at].builds.push((index, function));
            }
        }
        Self {
            may_hold_code: module
                .images
                .iter()
                .any(|image| image.is_unread() && !module.repeats_a_cubin(image)),
            is_opaque: is_opaque(module),
            is_primary: true,
            slots,
            kernels,
            ..Self::default()
        }
    }

    pub fn needs_coverage(&self) -> bool {
        !self.kernels.is_empty() || self.may_hold_code
    }

    /// Each kernel, or just `None` for a unit that needs coverage without one.
    pub fn members(&self) -> impl Iterator<Item = Option<&Kernel<'a>>> {
        self.kernels.iter().map(Some).chain(self.kernels.is_empty().then_some(None))
    }

    /// Sorted and without repeats.
    pub fn targets(&self) -> Vec<Target> {
        let mut targets: Vec<Target> = self.slots.iter().map(|slot| slot.target).collect();
        targets.sort();
        targets.dedup();
        targets
    }

    pub fn builds<'b>(
        &'b self,
        kernel: &'b Kernel<'a>,
    ) -> impl Iterator<Item = (&'b Slot<'a>, &'a Function)> {
        kernel.builds.iter().map(|&(slot, function)| (&self.slots[slot], function))
    }

    pub fn holds(&self, slot: usize, kernel: &Kernel) -> bool {
        self.slots[slot].is_fallback || kernel.build_in(slot).is_some()
    }

    pub fn is_ptx_only(&self, kernel: &Kernel) -> bool {
        self.builds(kernel).all(|(slot, _)| slot.target.is_ptx())
    }

    /// How `kernel` reaches a GPU, and from which slot. The driver picks an image for the whole
    /// module, so a kernel that this image lacks is lost even if another has it.
    pub fn reach(
        &self,
        kernel: Option<&Kernel>,
        sm: u32,
        driver: Option<Driver>,
    ) -> Option<(Route, usize)> {
        let holds = |slot: usize| kernel.is_none_or(|kernel| self.holds(slot, kernel));
        let slots = self.slots.iter().enumerate().filter(|&(at, _)| !self.is_pool || holds(at));
        load::pick(slots.map(|(at, slot)| (slot.target, at)), sm, driver)
            .filter(|&(_, slot)| holds(slot))
    }
}

impl<'a> Kernel<'a> {
    pub fn build_in(&self, slot: usize) -> Option<&'a Function> {
        let at = self.builds.binary_search_by_key(&slot, |&(slot, _)| slot).ok()?;
        Some(self.builds[at].1)
    }
}

/// LTO-IR with nothing beside it, or Tile IR, whose kernels are in no PTX, without a cubin.
fn is_opaque(module: &Module) -> bool {
    let has = |kind| module.images.iter().any(|image| image.kind == kind);
    let only_link_input =
        (has(ImageKind::LtoIr) || has(ImageKind::RelocatablePtx)) && !has(ImageKind::Ptx);
    !has(ImageKind::Cubin) && (only_link_input || has(ImageKind::TileIr))
}

impl Module {
    /// Whether `image` is PTX for an architecture that also has a cubin, and so has its kernels.
    pub(crate) fn repeats_a_cubin(&self, image: &Image) -> bool {
        let cubin = image.arch.map(Target::Cubin);
        image.kind == ImageKind::Ptx && self.images.iter().any(|other| other.target() == cubin)
    }
}
