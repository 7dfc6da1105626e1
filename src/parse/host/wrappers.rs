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
    let mut starts = Vec::new();
    let mut found = 0;
    for module in modules {
        let is_amds =
            module.images.iter().any(|image| image.arch.is_some_and(|arch| arch.gfx.is_some()));
        if is_amds == (wrapper.magic == HIP.magic) {
            starts.push(module.offset);
            found += module.stored_bytes;
        }
    }
    let size: u64 = sections.iter().map(|section| section.end - section.start).sum();
    // Relocations can be many, and most files have no padding that could hide anything.
    if size.saturating_sub(found) < SMALLEST_MODULE_BYTES {
        return Ok(());
    }
    let cache = ReadCache::new(bytes.cursor());
    let Ok(file) = object::File::parse(&cache) else { return Ok(()) };
    let pointers = pointers(&file, wrapper);
    let lost = if file.kind() != ObjectKind::Relocatable {
        let starts: HashSet<u64> = starts.into_iter().collect();
        file_offsets(&file, pointers.into_values())
            .find(|offset| lies_in(sections, *offset) && !starts.contains(offset))
    } else if pointers.len() > starts.len() {
        // Nothing has an address yet, but every wrapper is for a container of this object.
        sections.first().map(|section| section.start)
    } else {
        None
    };
    match lost {
        Some(offset) => Err(invalid(format!(
            "host code registers a fatbin at {offset:#x}, but the bytes there are zeros"
        ))),
        None => Ok(()),
    }
}

fn lies_in(sections: &[Range<u64>], offset: u64) -> bool {
    let index = sections.partition_point(|section| section.end <= offset);
    sections.get(index).is_some_and(|section| section.contains(&offset))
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
