//! The wrappers through which host code registers containers. They show when zeros, which would
//! pass for padding, lie where a module was.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::ops::Range;

use object::{Object, ObjectKind, ObjectSection, ObjectSegment, ReadCache, RelocationTarget};

use super::short;
use crate::bytes::{Bytes, invalid};
use crate::fields::Fields;
use crate::inventory::Module;

pub(super) struct Wrapper {
    magic: u32,
    section: &'static str,
}

pub(super) const CUDA: Wrapper = Wrapper { magic: 0x4662_43B1, section: ".nvFatBinSegment" };
pub(super) const HIP: Wrapper = Wrapper { magic: 0x4849_5046, section: ".hipFatBinSegment" };

const WRAPPER_BYTES: usize = 24;

/// A container's header alone.
const SMALLEST_MODULE_BYTES: u64 = 16;

/// `sections` are those that hold containers, and `modules` what was found in them.
pub(super) fn check(
    bytes: Bytes,
    sections: &[Range<u64>],
    modules: &[Module],
    wrapper: &Wrapper,
) -> io::Result<()> {
    let is_amds = |module: &&Module| {
        module.images.iter().any(|image| image.arch.is_some_and(|arch| arch.gfx.is_some()))
    };
    let modules =
        Vec::from_iter(modules.iter().filter(|it| is_amds(it) == (wrapper.magic == HIP.magic)));
    let size: u64 = sections.iter().map(|section| section.end - section.start).sum();
    let found: u64 = modules.iter().map(|module| module.stored_bytes).sum();
    // Relocations can be many, and most files have no padding that could hide anything.
    if size.saturating_sub(found) < SMALLEST_MODULE_BYTES {
        return Ok(());
    }
    let cache = ReadCache::new(bytes.cursor());
    let Ok(file) = object::File::parse(&cache) else { return Ok(()) };
    let pointers = pointers(&file, wrapper);
    let starts: HashSet<u64> = modules.iter().map(|module| module.offset).collect();
    let is_lost = |offset: &u64| {
        let section = sections.partition_point(|section| section.end <= *offset);
        sections.get(section).is_some_and(|section| section.contains(offset))
            && !starts.contains(offset)
    };
    let lost = match file.kind() {
        // Nothing has an address yet, but every wrapper is for a container of this object.
        ObjectKind::Relocatable => {
            sections.first().map(|section| section.start).filter(|_| pointers.len() > modules.len())
        }
        _ => file_offsets(&file, pointers.into_values()).find(is_lost),
    };
    match lost {
        Some(offset) => Err(invalid(format!(
            "host code registers a fatbin at {offset:#x}, but the bytes there are zeros"
        ))),
        None => Ok(()),
    }
}

/// For the address of each wrapper's pointer, the address of its container.
fn pointers<'a>(file: &impl Object<'a>, wrapper: &Wrapper) -> BTreeMap<u64, u64> {
    let mut pointers = BTreeMap::new();
    let is_wrappers =
        |name: &[u8]| [wrapper.section, short(wrapper.section)].map(str::as_bytes).contains(&name);
    let section = file.sections().find(|section| section.name_bytes().is_ok_and(is_wrappers));
    let Some(section) = section.filter(|_| file.is_64() && file.is_little_endian()) else {
        return pointers;
    };
    let data = section.data().unwrap_or_default();
    let mut at = 0;
    while at + WRAPPER_BYTES <= data.len() {
        if data.u32_at(at) == wrapper.magic {
            pointers.insert(section.address().wrapping_add(at as u64 + 8), data.u64_at(at + 8));
            at += WRAPPER_BYTES;
        } else {
            at += 8;
        }
    }
    // Some linkers leave the address to the relocation alone.
    for (address, relocation) in file.dynamic_relocations().into_iter().flatten() {
        if let Some(pointer) = pointers.get_mut(&address)
            && relocation.target() == RelocationTarget::Absolute
            && !relocation.has_implicit_addend()
        {
            *pointer = relocation.addend().cast_unsigned();
        }
    }
    pointers
}

fn file_offsets<'a>(
    file: &impl Object<'a>,
    addresses: impl Iterator<Item = u64>,
) -> impl Iterator<Item = u64> {
    let segments: BTreeMap<u64, (u64, u64)> =
        file.segments().map(|segment| (segment.address(), segment.file_range())).collect();
    addresses.filter_map(move |address| {
        let (start, &(offset, size)) = segments.range(..=address).next_back()?;
        offset.checked_add(address - start).filter(|_| address - start < size)
    })
}
