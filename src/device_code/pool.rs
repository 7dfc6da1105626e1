//! Pools embedded and bare images by kernel name, since host code chooses among them.

use std::collections::{BTreeMap, HashMap};

use super::twins::{name_without_arch, path_without_arch};
use super::{ImageSet, Kernel, Slot};
use crate::gpu::{Arch, Target};
use crate::input::Binary;
use crate::inventory::{Inventory, Role};
use crate::names::Name;

/// Each twin gets the images of all the others, so more than this stay apart.
const MOST_TWINS: usize = 64;

pub(super) fn embedded(inventory: &Inventory) -> Vec<ImageSet<'_>> {
    let modules = inventory.modules.iter().filter(|module| module.role == Role::Embedded);
    let mut parts: Vec<ImageSet> = modules.map(ImageSet::of).collect();
    let pools: Vec<ImageSet> =
        groups(&parts).iter().map(|group| pool(&parts, group, None)).collect();
    parts.retain(|part| part.kernels.is_empty());
    parts.extend(pools);
    parts
}

/// For each file, its image sets of bare images.
pub(super) fn bare(files: &[Binary]) -> Vec<Vec<ImageSet<'_>>> {
    let mut by_path: BTreeMap<String, (Vec<usize>, Vec<ImageSet>)> = BTreeMap::new();
    for (index, file) in files.iter().enumerate() {
        for module in file.inventory.modules.iter().filter(|module| module.role == Role::Bare) {
            let device = module.images.iter().find_map(|image| image.arch).map(Arch::device);
            let (owners, parts) =
                by_path.entry(path_without_arch(&file.place.to_string(), device)).or_default();
            owners.push(index);
            parts.push(ImageSet::of(module));
        }
    }
    let mut sets: Vec<Vec<ImageSet>> = files.iter().map(|_| Vec::new()).collect();
    for (owners, mut parts) in by_path.into_values() {
        if let [alone] = &mut parts[..] {
            alone.is_pool = true;
            sets[owners[0]].append(&mut parts);
        }
        for group in groups(&parts) {
            for &PoolMember { part, .. } in group.0.iter().filter(|member| member.has_the_name) {
                sets[owners[part]].push(pool(&parts, &group, Some(part)));
            }
        }
    }
    sets
}

/// A part that has a kernel, under its own name or as a twin.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PoolMember {
    part: usize,
    has_the_name: bool,
}

/// Kernels with the same members, each with its index among the kernels of every member.
type PoolGroup<'a> = (Vec<PoolMember>, Vec<(&'a Name, Vec<usize>)>);

/// A name, and its index among the kernels of each part that has it.
type Holders<'a> = (&'a Name, BTreeMap<usize, usize>);

/// In the order in which the names first appear.
fn holders<'a>(parts: &[ImageSet<'a>]) -> Vec<Holders<'a>> {
    let (mut positions, mut holders) = (HashMap::new(), Vec::<Holders>::new());
    for (part, set) in parts.iter().enumerate() {
        for (index, kernel) in set.kernels.iter().enumerate() {
            let at = *positions.entry(kernel.name).or_insert(holders.len());
            if at == holders.len() {
                holders.push((kernel.name, BTreeMap::new()));
            }
            holders[at].1.insert(part, index);
        }
    }
    holders
}

fn groups<'a>(parts: &[ImageSet<'a>]) -> Vec<PoolGroup<'a>> {
    let holders = holders(parts);
    let key = |(name, held): &Holders| {
        let images = held.keys().flat_map(|&part| parts[part].targets());
        name_without_arch(name, images.map(Target::device))
    };
    let keys: Vec<Option<String>> = holders.iter().map(key).collect();
    let mut families: HashMap<&str, Vec<&Holders>> = HashMap::new();
    for (found, key) in holders.iter().zip(&keys) {
        families.entry(key.as_deref().unwrap_or(found.0.mangled())).or_default().push(found);
    }
    let mut groups: BTreeMap<Vec<PoolMember>, Vec<_>> = BTreeMap::new();
    for ((name, own), key) in holders.iter().zip(&keys) {
        let family = &families[key.as_deref().unwrap_or(name.mangled())];
        let mut all = own.clone();
        for (_, of_twin) in family.iter().filter(|_| family.len() <= MOST_TWINS) {
            for (&part, &index) in of_twin {
                all.entry(part).or_insert(index);
            }
        }
        let members =
            all.keys().map(|&part| PoolMember { part, has_the_name: own.contains_key(&part) });
        groups.entry(members.collect()).or_default().push((*name, all.into_values().collect()));
    }
    groups.into_iter().collect()
}

/// Joins a group's parts into one image set, as seen from the part `owner` if they lie in several files.
fn pool<'a>(
    parts: &[ImageSet<'a>],
    (members, names): &PoolGroup<'a>,
    owner: Option<usize>,
) -> ImageSet<'a> {
    let mut set = ImageSet::with_kernels(
        names.iter().map(|(name, _)| Kernel::new(name, members.len())).collect(),
    );
    set.is_pool = true;
    let forms = || members.iter().map(|member| parts[member.part].form);
    set.form = forms().min().filter(|&form| forms().all(|other| other == form)).unwrap_or_default();
    // A twin has a name of its own, which an override may select, and so answers for itself.
    let first = members.iter().find(|member| member.has_the_name).map(|member| member.part);
    set.is_primary = owner.is_none() || owner == first;
    for (position, member) in members.iter().enumerate() {
        let (part, first_slot) = (&parts[member.part], set.slots.len());
        for (kernel, (_, indexes)) in set.kernels.iter_mut().zip(names) {
            let builds = part.kernels[indexes[position]].builds.iter();
            kernel.builds.extend(builds.map(|&(slot, function)| (first_slot + slot, function)));
        }
        let is_own = member.has_the_name && owner.is_none_or(|owner| owner == member.part);
        part.slots.iter().for_each(|&slot| set.push(Slot { is_own, ..slot }));
    }
    set
}
