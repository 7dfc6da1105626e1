//! Decides, from a file's headers, which payloads the policy needs.

use std::collections::BTreeSet;

use crate::catalog::link;
use crate::gpu::Target;
use crate::gpu::load::meets;
use crate::input::Place;
use crate::inventory::{Image, ImageKind, Inventory, Module, Role};
use crate::parse::Depth;
use crate::policy::{Policy, Scope, Settings};
use crate::rules::{holds_code, missing_arch, missing_ptx, unexpected_arch};

/// Images read in the first round of looking for a kernel.
const FIRST_PROBES: usize = 2;

pub(crate) fn depths(policy: &Policy, place: &Place, inventory: &Inventory) -> Vec<Vec<Depth>> {
    let archs: BTreeSet<_> = inventory.images().filter_map(|image| image.arch).collect();
    let rules = policy.for_file(place, &[], &archs);
    let scope = rules.scope(None);
    let candidates = || rules.candidates().iter().map(|&at| &policy.overrides[at]);
    let is_too_large = scope
        .general
        .device_code_size
        .value()
        .is_some_and(|limit| inventory.stored_bytes() > limit);
    let needs_every_kernel = policy.baseline.is_some()
        || !policy.sources.is_empty()
        || is_too_large
        || policy.settings.has_kernel_requirement()
        || candidates()
            .any(|item| !item.kernels.is_empty() || item.settings.has_kernel_requirement());
    if needs_every_kernel {
        return Depth::Whole.throughout(inventory);
    }

    let in_doubt: Vec<bool> =
        inventory.modules.iter().map(|module| is_in_doubt(module, &scope.general)).collect();
    let any_in_doubt = |role| {
        inventory.modules.iter().zip(&in_doubt).any(|(module, &doubt)| doubt && module.role == role)
    };
    let (linked_in_doubt, embedded_in_doubt) =
        (any_in_doubt(Role::Linked), any_in_doubt(Role::Embedded));
    let is_fully_linked = link::is_fully_linked(inventory);
    let has_prelink = inventory.modules.iter().any(|module| module.role == Role::Prelink);
    let has_limit = scope.general.has_limit() || candidates().any(|item| item.settings.has_limit());
    let of_module = |(module, &in_doubt): (&Module, &bool)| {
        // Kernel names are what ties pre-link code to linked code, and pooled images to each other.
        let needs_names = match module.role {
            Role::Prelink => !is_fully_linked || linked_in_doubt,
            Role::Linked => {
                in_doubt || link::is_device_link(inventory) || has_prelink && !is_fully_linked
            }
            Role::Embedded | Role::Bare => embedded_in_doubt,
        };
        let is_judged = module.role != Role::Prelink;
        // Such PTX may hold a kernel that no cubin does.
        let has_lone_ptx = module
            .distinct_images()
            .any(|image| image.kind == ImageKind::Ptx && is_capped(image, scope));
        let of_image = |image: &Image| match image.kind {
            _ if needs_names || has_lone_ptx && is_judged => Depth::Whole,
            ImageKind::Cubin if is_judged && is_capped(image, scope) => Depth::Whole,
            // A damaged SM number or kind could have taken it out of a limit's reach.
            _ if is_judged && has_limit => Depth::Confirm,
            _ if image.target().is_some_and(|target| vouches(target, &scope.general)) => {
                Depth::Confirm
            }
            _ => Depth::Header,
        };
        module.images.iter().map(of_image).collect()
    };
    let mut depths: Vec<Vec<Depth>> =
        inventory.modules.iter().zip(&in_doubt).map(of_module).collect();
    probe_for_code(inventory, &mut depths);
    depths
}

/// Whether the headers show a fault, which then depends on the kernels that the module has.
fn is_in_doubt(module: &Module, settings: &Settings) -> bool {
    let targets: Vec<Target> = module.images.iter().filter_map(Image::target).collect();
    module.images.iter().any(|image| image.debug)
        || missing_arch::lack(&targets, settings).is_some()
        || missing_ptx::lack(&targets, settings).is_some()
        || unexpected_arch::excess(&targets, settings).is_some()
}

fn is_capped(image: &Image, scope: &Scope) -> bool {
    image.arch.is_some_and(|arch| scope.at(arch).has_limit())
}

/// Whether a pass would rest on this header's word.
fn vouches(target: Target, settings: &Settings) -> bool {
    settings.required_targets().any(|required| meets(target, required))
        || target.is_portable_ptx() && settings.portable_ptx_origin().is_some()
        || settings.allowed_archs.get().is_some()
}

/// Headers cannot show that a file has any kernel, so images are read until one turns up.
fn probe_for_code(inventory: &Inventory, depths: &mut [Vec<Depth>]) {
    if holds_code(inventory) {
        return;
    }
    let mut unread: Vec<(usize, &mut Depth)> = Vec::new();
    for (module, depths) in inventory.modules.iter().zip(depths) {
        let images = module.images.iter().zip(depths).enumerate();
        unread.extend(
            images
                .filter(|(_, (image, _))| image.is_unread())
                .map(|(rank, (_, depth))| (rank, depth)),
        );
    }
    if unread.iter().all(|(_, depth)| **depth != Depth::Whole) {
        // One image of each module before a second of any, and each round as many as all before it.
        let tried = inventory.images().count() - unread.len();
        unread.sort_by_key(|&(rank, _)| rank);
        unread
            .into_iter()
            .take(tried.max(FIRST_PROBES))
            .for_each(|(_, depth)| *depth = Depth::Whole);
    }
}
