//! Ties `-rdc` code to what the device link made of it.
//!
//! With `-rdc`, `a.o` and `b.o` hold pre-link modules, whose figures are not final. The device link makes
//! one linked module of them, in `dlink.o` or in the library. Its cubins are what loads, so a pre-link
//! kernel is judged only while no link has it. The pre-link PTX still counts, since the driver can
//! compile and link it again, provided that every module has some.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{ImageSet, Slot};
use crate::gpu::Target;
use crate::gpu::driver::Need;
use crate::input::{Binary, NESTING};
use crate::inventory::code::Class;
use crate::inventory::host::DEVICE_LINK;
use crate::inventory::{HostKind, Image, Inventory, Module, Role};
use crate::names::Name;

pub(super) struct DeviceLinks<'a> {
    /// For each file, an index into `inputs`.
    input_of: Vec<usize>,
    could_be_link: Vec<bool>,
    inputs: Vec<LinkInput<'a>>,
}

/// The code that one device link could have taken in: a file, an archive or a folder of objects.
#[derive(Default)]
struct LinkInput<'a> {
    linked: HashSet<&'a Name>,
    /// Each kernel with its classes in PTX.
    prelink: HashMap<&'a Name, Vec<(Target, Class)>>,
    fallbacks: Vec<Slot<'a>>,
    has_device_link: bool,
    is_fully_linked: bool,
}

/// Whether this is a library or program whose pre-link code is only what its device link left
/// behind. Without that link, it would import the function that registers the linked code.
pub(crate) fn is_fully_linked(inventory: &Inventory) -> bool {
    let Some(host) = &inventory.host else { return false };
    host.kind != HostKind::Object
        && inventory.modules.iter().any(|module| module.role == Role::Linked)
        && !host.runtime_imports.iter().any(|import| import.starts_with(DEVICE_LINK))
}
pub(crate) fn is_device_link(inventory: &Inventory) -> bool {
    inventory.host.as_ref().is_some_and(|host| host.is_device_link)
}

/// Whether its linked modules could have come from a device link. An ordinary object's did not,
/// even if it has a kernel of the same name as an `-rdc` object beside it.
fn could_be_link(inventory: &Inventory) -> bool {
    inventory.host.as_ref().is_none_or(|host| host.is_device_link || host.kind != HostKind::Object)
}

impl<'a> DeviceLinks<'a> {
    pub fn new(files: &'a [Binary]) -> Self {
        let folders: Vec<Option<String>> = files.iter().map(folder_of_object).collect();
        let mut with_link = HashSet::new();
        for (file, folder) in files.iter().zip(&folders) {
            if is_device_link(&file.inventory) {
                with_link.extend(folder.as_deref());
            }
        }
        let mut members: Vec<Vec<&Inventory>> = Vec::new();
        let mut input_of = Vec::new();
        let mut by_folder = HashMap::new();
        for (file, folder) in files.iter().zip(&folders) {
            let next = members.len();
            let input = match folder {
                Some(folder) => {
                    *by_folder.entry(linking_folder(folder, &with_link)).or_insert(next)
                }
                None => next,
            };
            if input == next {
                members.push(Vec::new());
            }
            members[input].push(&file.inventory);
            input_of.push(input);
        }
        Self {
            input_of,
            could_be_link: files.iter().map(|file| could_be_link(&file.inventory)).collect(),
            inputs: members.iter().map(|files| LinkInput::new(files)).collect(),
        }
    }

    pub fn linked_set(&self, file: usize, module: &'a Module) -> ImageSet<'a> {
        let input = &self.inputs[self.input_of[file]];
        let mut set = ImageSet::of(module);
        // A file can hold ordinary modules too, which pre-link PTX does nothing for.
        if self.could_be_link[file]
            && !set.kernels.is_empty()
            && set.kernels.iter().all(|kernel| input.prelink.contains_key(kernel.name))
        {
            for kernel in &mut set.kernels {
                kernel.before_link = input.prelink[kernel.name].clone();
            }
            for &slot in &input.fallbacks {
                set.push(slot);
            }
        }
        set
    }

    /// What of a pre-link module is not linked yet.
    pub fn prelink_set(&self, file: usize, module: &'a Module) -> Option<ImageSet<'a>> {
        let input = &self.inputs[self.input_of[file]];
        if input.is_fully_linked {
            return None;
        }
        let mut set = ImageSet::of(module);
        set.is_prelink = true;
        set.kernels.retain(|kernel| !input.linked.contains(kernel.name));
        if input.has_device_link {
            return (!set.kernels.is_empty()).then_some(set);
        }
        let mut functions = module.images.iter().flat_map(|image| image.functions.iter().flatten());
        set.may_hold_code |= functions.any(|function| !function.kernel);
        Some(set)
    }
}

/// The archive or folder that an object lies in, with its closing separator.
fn folder_of_object(file: &Binary) -> Option<String> {
    file.inventory.host.as_ref().filter(|host| host.kind == HostKind::Object)?;
    let mut path = file.place.to_string();
    let separators: &[char] = if file.in_static_library { &[NESTING] } else { &[NESTING, '/'] };
    path.truncate(path.rfind(separators).map_or(0, |at| at + 1));
    Some(path)
}

/// CMake keeps objects in folders below the one that holds their device link.
fn linking_folder<'f>(folder: &'f str, with_link: &HashSet<&str>) -> &'f str {
    let package_end = folder.rfind(NESTING).map_or(0, |at| at + 1);
    let ends = folder.rmatch_indices('/').map(|(at, _)| at + 1).filter(|&end| end > package_end);
    ends.chain([package_end])
        .map(|end| &folder[..end])
        .find(|above| with_link.contains(above))
        .unwrap_or(folder)
}

impl<'a> LinkInput<'a> {
    fn new(files: &[&'a Inventory]) -> Self {
        let mut modules: Vec<&Module> = Vec::new();
        let mut linked_images: Vec<&Image> = Vec::new();
        for &file in files {
            for module in &file.modules {
                match module.role {
                    Role::Prelink if !module.images.is_empty() => modules.push(module),
                    Role::Linked if could_be_link(file) => linked_images.extend(&module.images),
                    _ => {}
                }
            }
        }
        if modules.is_empty() {
            return Self::default();
        }
        let linked: HashSet<&Name> =
            linked_images.into_iter().flat_map(Image::kernels).map(|it| &it.name).collect();
        let mut prelink: HashMap<&Name, Vec<_>> = HashMap::new();
        for image in modules.iter().flat_map(|module| &module.images) {
            let ptx = image.target().filter(|target| target.is_ptx());
            for kernel in image.kernels() {
                let classes = prelink.entry(&kernel.name).or_default();
                if let Some(found) = ptx.zip(kernel.class)
                    && !classes.contains(&found)
                {
                    classes.push(found);
                }
            }
        }
        Self {
            has_device_link: files.iter().any(|file| is_device_link(file))
                || linked.iter().any(|name| prelink.contains_key(name)),
            is_fully_linked: files.iter().all(|file| is_fully_linked(file)),
            fallbacks: fallbacks(&modules),
            linked,
            prelink,
        }
    }
}

/// The PTX targets that every module can serve. The driver must compile them all to link again.
fn fallbacks<'a>(modules: &[&'a Module]) -> Vec<Slot<'a>> {
    let targets: BTreeSet<Target> =
        modules.iter().flat_map(|it| ptx_of(it)).map(|slot| slot.target).collect();
    targets.into_iter().filter_map(|target| fallback(modules, target)).collect()
}

/// It has the image that asks the most of the driver.
fn fallback<'a>(modules: &[&'a Module], target: Target) -> Option<Slot<'a>> {
    let mut serving = Vec::new();
    for module in modules {
        let usable = ptx_of(module).filter(|slot| {
            slot.target == target
                || slot.target.is_portable_ptx() && slot.target.device() <= target.device()
        });
        serving.push(usable.max_by_key(|slot| slot.target)?.image);
    }
    let image = serving.into_iter().max_by_key(|image| image.need().map(Need::driver))?;
    Some(Slot { target, image, is_own: false, is_fallback: true })
}

fn ptx_of(module: &Module) -> impl Iterator<Item = Slot<'_>> {
    module.images.iter().filter_map(Slot::own).filter(|slot| slot.target.is_ptx())
}
