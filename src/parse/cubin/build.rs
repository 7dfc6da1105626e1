//! The architecture and toolkit of a cubin, which each ABI records in its own way.

use super::info;
use super::sections::Sections;
use crate::bytes::Bytes;
use crate::fields::Fields;
use crate::gpu::{Arch, Generation, Suffix, Version};

const EM_CUDA: u16 = 190;
const COMPAT_SPECIFIC: u8 = 9;
const SHT_STRTAB: u32 = 3;

/// Three for each of the most functions that an image may have.
const MAX_SECTIONS: u32 = 1_500_000;

pub(in crate::parse) fn has_cuda_abi(head: &[u8]) -> bool {
    matches!(head.field(7), [51, 7] | [65, 8])
}

pub(in crate::parse) fn is_cubin(head: &[u8]) -> bool {
    // Either will do, so that damage to one does not turn a cubin into a host binary.
    head.starts_with(b"\x7fELF") && (head.u16_at(0x12) == EM_CUDA || has_cuda_abi(head))
}

/// The length of a cubin that starts at `start` among other bytes. `None` for a lone header, as
/// in code that writes cubins: it leads to no table of section names.
pub(in crate::parse) fn length_at(bytes: Bytes, start: u64) -> Option<u64> {
    let rest = bytes.window(start, bytes.len() - start).ok()?;
    let head = rest.array::<64>(0).ok()?;
    if head.u16_at(0x12) != EM_CUDA || head.u16_at(0x3A) != 64 {
        return None;
    }
    let first = rest.array::<64>(head.u64_at(0x28)).ok()?;
    // Numbers that overflow their field stand in the first section's header.
    let count = match head.u16_at(0x3C) {
        0 => first.u32_at(32),
        count => count.into(),
    };
    let names_index = match head.u16_at(0x3E) {
        0xFFFF => first.u32_at(40),
        index => index.into(),
    };
    let names =
        rest.array::<64>(head.u64_at(0x28).checked_add(u64::from(names_index) * 64)?).ok()?;
    if first.u32_at(4) != 0 || names.u32_at(4) != SHT_STRTAB {
        return None;
    }

    // The tables are usually last, but some libraries put them first.
    let mut end = end_of_tables(&head, count as usize);
    let table = rest.up_to(head.u64_at(0x28), count.min(MAX_SECTIONS) as usize * 64).ok()?;
    for header in table.chunks_exact(64).filter(|header| !has_no_bytes(header.u32_at(4))) {
        end = end.max(header.u64_at(24).saturating_add(header.u64_at(32)));
    }
    Some(end.min(rest.len()))
}

/// Sections of memory that is only reserved have a size, and no bytes in the file.
fn has_no_bytes(section_type: u32) -> bool {
    const SHT_NULL: u32 = 0;
    const SHT_NOBITS: u32 = 8;
    // Global, local and shared memory, as relocatable cubins and Mercury sections type them.
    const RESERVED: [u32; 4] = [0x7000_0007, 0x7000_0009, 0x7000_000A, 0x7000_0015];
    [SHT_NULL, SHT_NOBITS].contains(&section_type) || RESERVED.contains(&section_type)
}

/// Whether `.nv.compat` records confine the code to one GPU. Damaged records say nothing.
pub(in crate::parse) fn is_specific(compat: &[u8]) -> bool {
    let mut is_specific = false;
    let _ = info::for_each(compat, |attribute, value| {
        is_specific |= attribute == COMPAT_SPECIFIC && value.first() == Some(&1);
    });
    is_specific
}

fn abi(head: &[u8]) -> Option<u8> {
    head.get(8).copied().filter(|_| is_cubin(head))
}

/// The section and program header tables are the last things in nearly every cubin.
/// `sections` is their number where it is known, since the header's own field can overflow.
pub(in crate::parse) fn end_of_tables(head: &[u8], sections: usize) -> u64 {
    let sections = (sections as u64).max(head.u16_at(0x3C).into());
    let segments = u64::from(head.u16_at(0x38));
    let end = |offset, bytes| head.u64_at(offset).saturating_add(bytes);
    end(0x28, sections * 64).max(end(0x20, segments * 56))
}

/// The ELF header shows no `f` suffix, and since CUDA 13 no `a` either.
pub(in crate::parse) fn arch_in_header(head: &[u8]) -> Option<Arch> {
    let flags = head.u32_at(0x30);
    let (number, specific) = match abi(head)? {
        7 => (flags & 0xFF, flags & 0x800),
        8 => (flags >> 8 & 0xFF, flags & 0x8),
        _ => return None,
    };
    let plain = Arch::new(number, None);
    let is_specific = specific != 0 && plain.generation() >= Generation::Hopper;
    Some(Arch { suffix: is_specific.then_some(Suffix::Specific), ..plain })
}

pub(super) fn arch_and_toolkit(
    data: &[u8],
    mut arch: Arch,
    sections: &Sections,
) -> (Arch, Option<Version>) {
    if abi(data) == Some(7) {
        let release = data.u16_at(0x14);
        return (arch, (release >= 10).then_some(Version::new(release / 10, release % 10)));
    }
    if is_specific(sections.module.compat) {
        arch.suffix = Some(Suffix::Specific);
    }
    // The note holds each tool's release and command line.
    let note = String::from_utf8_lossy(sections.module.toolkit_note);
    if note.contains(&format!("sm_{}", Arch { suffix: Some(Suffix::Family), ..arch })) {
        arch.suffix = arch.suffix.or(Some(Suffix::Family));
    }
    let releases = note.split("release ").skip(1);
    (arch, releases.filter_map(|rest| Version::parse(rest.split(',').next()?)).max())
}
