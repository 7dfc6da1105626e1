//! Which images `support` must read of a library that chooses its kernels.
//!
//! One kernel that works is enough there, so images are read, the smallest first, until one turns up
//! for each machine. After that an image matters only if it could ask for a newer driver. Where
//! that does not settle it, the whole file is read, so the answer is that of reading everything.

use super::hosts;
use crate::gpu::driver::{Driver, Need};
use crate::gpu::{Device, Machine, Route, route};
use crate::input::Place;
use crate::inventory::code::Class;
use crate::inventory::{Image, Inventory, Module, Role};
use crate::parse::Depth;

/// The images that are read for a machine in the first round. Each later round doubles them.
const FIRST_PROBES: usize = 2;

/// The image of one module that a machine would take.
struct Choice<'a> {
    module: &'a Module,
    module_index: usize,
    image_index: usize,
    route: Route,
}

/// Asked again after each round, until it adds nothing.
pub(crate) fn depths(
    place: &Place,
    inventory: &Inventory,
    machines: &[Machine],
) -> Vec<Vec<Depth>> {
    if !place.is_nvidias() {
        return Depth::Classes.throughout(inventory);
    }
    let release = hosts::release(place, inventory.host.as_ref());
    let host_floor = release.map(|major| Need::Release(major).driver());
    let mut depths = Depth::Header.throughout(inventory);
    let mut is_settled = true;
    for &machine in machines {
        is_settled &= probe(inventory, machine, host_floor, &mut depths);
    }
    // Where nothing loads, it must still be known that there is a kernel that does not.
    if is_settled && !containers(inventory).any(|(_, module)| has_kernel(module)) {
        is_settled = find_any_kernel(inventory, &mut depths);
    }
    if is_settled { depths } else { Depth::Classes.throughout(inventory) }
}

/// The modules that speak for a library, if they have a kernel.
fn containers(inventory: &Inventory) -> impl Iterator<Item = (usize, &Module)> {
    inventory.modules.iter().enumerate().filter(|(_, module)| {
        module.role != Role::Prelink && !module.is_raw_cubin() && !module.is_ptx_string()
    })
}

fn has_kernel(module: &Module) -> bool {
    module.images.iter().any(|image| image.kernels().next().is_some())
}

/// `false` if only the whole file can tell.
fn probe(
    inventory: &Inventory,
    machine: Machine,
    host_floor: Option<Driver>,
    depths: &mut [Vec<Depth>],
) -> bool {
    let mut choices = Vec::new();
    for (module_index, module) in containers(inventory) {
        let mut loadable = module.images.iter().enumerate().filter(|(_, it)| it.target().is_some());
        if let Some((at, route)) = route::pick(module.targets(), machine)
            && let Some((image_index, _)) = loadable.nth(at)
        {
            choices.push(Choice { module, module_index, image_index, route });
        }
    }
    let mut may_link_again = false;
    for module in &inventory.modules {
        let ptx = module.targets().filter(|target| target.is_ptx());
        may_link_again |= module.role == Role::Prelink && route::pick(ptx, machine).is_some();
    }
    let Some(best) = choices.iter().map(|choice| choice.route).max() else {
        return !may_link_again;
    };
    if best != Route::Native && may_link_again {
        return false;
    }
    choices.retain(|choice| choice.route == best);
    choices.sort_by_key(Choice::bytes);

    let working = Vec::from_iter(choices.iter().filter(|choice| choice.works()));
    let unread = Vec::from_iter(choices.iter().filter(|choice| !choice.is_read()));
    if working.is_empty() {
        let tried = choices.len() - unread.len();
        for choice in unread.iter().take(tried.max(FIRST_PROBES)) {
            choice.ask(depths);
        }
        return !unread.is_empty();
    }

    let mut floor = host_floor;
    for choice in working {
        floor = floor.max(choice.image().need().map(Need::driver));
    }
    for choice in unread {
        // A header shows all that an image needs, but for the toolkit that built a cubin.
        let mut may_need = choice.image().need().map(Need::driver);
        if best != Route::Jit {
            may_need = may_need.max(Some(Need::Toolkit(Driver::newest().0).driver()));
        }
        if may_need > floor {
            choice.ask(depths);
        }
    }
    true
}

/// `false` once there is no image left to try.
fn find_any_kernel(inventory: &Inventory, depths: &mut [Vec<Depth>]) -> bool {
    if depths.iter().flatten().any(|&depth| depth > Depth::Header) {
        return true;
    }
    let mut unread = Vec::new();
    let mut tried = 0;
    for (module_index, module) in containers(inventory) {
        for (image_index, image) in module.images.iter().enumerate() {
            if image.is_unread() {
                unread.push((image.expanded_bytes, module_index, image_index));
            } else {
                tried += 1;
            }
        }
    }
    unread.sort_unstable();
    for &(_, module, image) in unread.iter().take(tried.max(FIRST_PROBES)) {
        depths[module][image] = Depth::Classes;
    }
    !unread.is_empty()
}

impl Choice<'_> {
    fn image(&self) -> &Image {
        &self.module.images[self.image_index]
    }

    /// The image in which a kernel must be too, if it is to be no dead variant.
    fn witness(&self) -> usize {
        let mut newest = self.image_index;
        if self.module.role == Role::Linked {
            for (at, image) in self.module.images.iter().enumerate() {
                let is_newer = device_of(image) > device_of(&self.module.images[newest]);
                // Of several that are newer than the chosen one, the last.
                let is_as_new = newest != self.image_index
                    && device_of(image) == device_of(&self.module.images[newest]);
                if is_newer || is_as_new {
                    newest = at;
                }
            }
        }
        newest
    }

    fn bytes(&self) -> u64 {
        self.image().expanded_bytes
    }

    fn is_read(&self) -> bool {
        !self.image().is_unread() && !self.module.images[self.witness()].is_unread()
    }

    fn works(&self) -> bool {
        let mut real = self.image().kernels().filter(|it| it.class <= Some(Class::Real));
        let witness = &self.module.images[self.witness()];
        // The first is nearly always there. Trying only a few keeps this linear.
        real.by_ref().take(8).any(|kernel| witness.kernels().any(|it| it.name == kernel.name))
    }

    fn ask(&self, depths: &mut [Vec<Depth>]) {
        depths[self.module_index][self.image_index] = Depth::Classes;
        depths[self.module_index][self.witness()] = Depth::Classes;
    }
}

fn device_of(image: &Image) -> Option<Device> {
    Some(image.target()?.device().renamed())
}
