//! Pools embedded and bare images by kernel name, since host code chooses among them.
//!
//! `gemm.sm80.cubin` and `gemm.sm90.cubin` are two files with one image each. Alone, each would lack the
//! other's GPU. They hold the same kernel, so they are one pool that has both. Twins, whose names differ
//! only in an architecture, such as `gemm_sm80` and `gemm_sm90`, are pooled too.

use std::borrow::Cow;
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
            for &PoolMember { part, .. } in
                group.members.iter().filter(|member| member.has_the_name)
            {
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

/// Kernels with the same members.
struct PoolGroup<'a> {
    members: Vec<PoolMember>,
    /// Each with its index among the kernels of every member.
    kernels: Vec<(&'a Name, Vec<usize>)>,
}

/// The parts that have a name.
struct Holders<'a> {
    name: &'a Name,
    /// For each of those parts, its index among that part's kernels.
    indexes: BTreeMap<usize, usize>,
}

/// In the order in which the names first appear.
fn holders<'a>(parts: &[ImageSet<'a>]) -> Vec<Holders<'a>> {
    let mut positions = HashMap::new();
    let mut holders: Vec<Holders> = Vec::new();
    for (part, set) in parts.iter().enumerate() {
        for (index, kernel) in set.kernels.iter().enumerate() {
            let at = *positions.entry(kernel.name).or_insert(holders.len());
            if at == holders.len() {
                holders.push(Holders { name: kernel.name, indexes: BTreeMap::new() });
            }
            holders[at].indexes.insert(part, index);
        }
    }
    holders
}

fn groups<'a>(parts: &[ImageSet<'a>]) -> Vec<PoolGroup<'a>> {
    let holders = holders(parts);
    let mut keys: Vec<Cow<str>> = Vec::new();
    for Holders { name, indexes } in &holders {
        let devices = indexes.keys().flat_map(|&part| parts[part].targets()).map(Target::device);
        keys.push(name_without_arch(name, devices).map_or(name.mangled().into(), Cow::Owned));
    }
    let mut families: HashMap<&str, Vec<&Holders>> = HashMap::new();
    for (found, key) in holders.iter().zip(&keys) {
        families.entry(key).or_default().push(found);
    }

    let mut groups: BTreeMap<Vec<PoolMember>, Vec<_>> = BTreeMap::new();
    for (own, key) in holders.iter().zip(&keys) {
        let family = &families[key.as_ref()];
        let mut all = own.indexes.clone();
        if family.len() <= MOST_TWINS {
            for (&part, &index) in family.iter().flat_map(|twin| &twin.indexes) {
                all.entry(part).or_insert(index);
            }
        }
        let members = all
            .keys()
            .map(|&part| PoolMember { part, has_the_name: own.indexes.contains_key(&part) });
        groups.entry(members.collect()).or_default().push((own.name, all.into_values().collect()));
    }
    groups.into_iter().map(|(members, kernels)| PoolGroup { members, kernels }).collect()
}

/// Joins a group's parts into one image set, as seen from the part `owner` if they lie in several files.
fn pool<'a>(
    parts: &[ImageSet<'a>],
    PoolGroup { members, kernels: names }: &PoolGroup<'a>,
    owner: Option<usize>,
) -> ImageSet<'a> {
    let mut set = ImageSet::with_kernels(
        names.iter().map(|(name, _)| Kernel::new(name, members.len())).collect(),
    );
    set.is_pool = true;
    let form = parts[members[0].part].form;
    if members.iter().all(|member| parts[member.part].form == form) {
        set.form = form;
    }
    // A twin has a name of its own, which an override may select, and so answers for itself.
    let first = members.iter().find(|member| member.has_the_name).map(|member| member.part);
    set.is_primary = owner.is_none() || owner == first;
    for (position, member) in members.iter().enumerate() {
        let part = &parts[member.part];
        let first_slot = set.slots.len();
        for (kernel, (_, indexes)) in set.kernels.iter_mut().zip(names) {
            let builds = part.kernels[indexes[position]].builds.iter();
            kernel.builds.extend(builds.map(|&(slot, function)| (first_slot + slot, function)));
        }
        let is_own = member.has_the_name && owner.is_none_or(|owner| owner == member.part);
        for &slot in &part.slots {
            set.push(Slot { is_own, ..slot });
        }
    }
    set
}
