//! The architecture and toolkit of a cubin, which each ABI records in its own way.

use super::info;
use super::sections::Sections;
use crate::gpu::{Arch, Suffix, Version};
use crate::parse::bytes::Fields;

const EM_CUDA: u16 = 190;
const COMPAT_SPECIFIC: u8 = 9;

pub(in crate::parse) fn is_cubin(head: &[u8]) -> bool {
    // Either will do, so that damage to one does not turn a cubin into a host binary.
    let has_cuda_abi = matches!(head.field(7), [51, 7] | [65, 8]);
    head.starts_with(b"\x7fELF") && (head.u16_at(0x12) == EM_CUDA || has_cuda_abi)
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
    Some(Arch::new(number, (specific != 0 && number >= 90).then_some(Suffix::Specific)))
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
    // Only the suffix is at stake here, and a fatbin's entry header overrules it.
    let _ = info::for_each(sections.module.compat, |attribute, value| {
        if attribute == COMPAT_SPECIFIC && value.first() == Some(&1) {
            arch.suffix = Some(Suffix::Specific);
        }
    });
    // The note holds each tool's release and command line.
    let note = String::from_utf8_lossy(sections.module.toolkit_note);
    if note.contains(&format!("sm_{}f", arch.number)) {
        arch.suffix = arch.suffix.or(Some(Suffix::Family));
    }
    let releases = note.split("release ").skip(1);
    (arch, releases.filter_map(|rest| Version::parse(rest.split(',').next()?)).max())
}
