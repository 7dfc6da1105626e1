//! Host binaries: which of their bytes are device code, and their other signs of CUDA use.

mod dynamic;
pub(super) mod elf;
pub(super) mod lto;
mod pe;
pub(super) mod registration;
mod tables;
mod windows;
mod wrappers;

use std::io;
use std::ops::Range;

use object::{FileKind, ReadCache};

use super::format::BinaryFormat;
use super::layout::Layout;
use super::{amd, fatbin, offload, scan};
use crate::bytes::{Bytes, invalid};
use crate::inventory::{Host, HostKind, ImageKind, Role, Section};

#[derive(Clone, Copy)]
enum SectionContent {
    Fatbins(Role),
    OffloadRecords,
    OffloadBundle,
    /// Pointers to the containers, which we find without them.
    Wrappers,
    Amd,
    /// AMD's code before its device link, or a reference to the archives that it was moved to.
    UnreadAmd,
}

const OFFLOADING: &str = ".llvm.offloading";

const SECTIONS: [(&str, SectionContent); 7] = [
    (".nv_fatbin", SectionContent::Fatbins(Role::Linked)),
    ("__nv_relfatbin", SectionContent::Fatbins(Role::Prelink)),
    (".nvFatBinSegment", SectionContent::Wrappers),
    (OFFLOADING, SectionContent::OffloadRecords),
    (".hip_fatbin", SectionContent::Amd),
    (".rocm_kpack_ref", SectionContent::UnreadAmd),
    (".kpackrf", SectionContent::UnreadAmd),
];

/// PE cuts a section's name to 8 bytes. clang's would be too common so, and is kept whole.
fn short(name: &str) -> &str {
    if name == OFFLOADING { name } else { &name[..8] }
}

/// How the name of each section with device code starts, in any format.
#[cfg(feature = "cli")]
pub(super) fn section_name_starts() -> impl Iterator<Item = &'static str> {
    SECTIONS.iter().map(|(name, _)| short(name)).chain([offload::BUNDLE])
}

fn content_of(section: &[u8]) -> Option<SectionContent> {
    if section.starts_with(offload::BUNDLE.as_bytes()) {
        let for_nvidia = offload::is_for_nvidia(section).then_some(SectionContent::OffloadBundle);
        return for_nvidia.or(amd::names_amd(section).then_some(SectionContent::UnreadAmd));
    }
    let is_named = |name: &str| [name, short(name)].map(str::as_bytes).contains(&section);
    SECTIONS.into_iter().find(|(name, _)| is_named(name)).map(|(_, content)| content)
}

impl Host {
    fn note_section(&mut self, name: &[u8], offset: Option<u64>, bytes: u64) {
        self.has_lto_code |= name.starts_with(lto::GCC_SECTIONS);
        let is_read_only =
            [&b".rodata"[..], b".lrodata", b".rdata"].iter().any(|start| name.starts_with(start));
        if is_read_only && let Some(offset) = offset {
            self.read_only.push(offset..offset.saturating_add(bytes));
        }
        if matches!(name, b".text" | b".strtab")
            && self.without_strings.len() < 2
            && let Some(offset) = offset
        {
            self.without_strings.push(offset..offset.saturating_add(bytes));
        }
        if content_of(name).is_some() {
            self.sections.push(Section {
                name: String::from_utf8_lossy(name).into(),
                offset,
                bytes,
            });
        }
    }
}

pub(super) fn read(bytes: Bytes, format: BinaryFormat, layout: &mut Layout) -> io::Result<()> {
    let cache = ReadCache::new(bytes.cursor());
    let kind = FileKind::parse(&cache);
    let host = match kind {
        Ok(FileKind::Elf32) => elf::read::<object::elf::FileHeader32<_>>(&cache),
        Ok(FileKind::Elf64) => elf::read::<object::elf::FileHeader64<_>>(&cache),
        Ok(kind) => windows::read(&cache, bytes, kind),
        Err(error) => Err(invalid(error)),
    };
    drop(cache);
    let host = match host {
        Ok(host) => host,
        Err(error) => {
            let scanned = scan::read(bytes, Role::Embedded, layout);
            let is_pe = matches!(kind, Ok(FileKind::Pe32 | FileKind::Pe64));
            let holds_code = scanned.is_err() || !layout.inventory.modules.is_empty();
            if error.kind() == io::ErrorKind::FileTooLarge {
                return Err(error);
            }
            if format == BinaryFormat::Elf || is_pe || holds_code {
                return Err(invalid(format!("the host binary is truncated or damaged: {error}")));
            }
            return Ok(());
        }
    };
    layout.census.add_tables(&host)?;
    let sections = device_sections(&host, bytes);
    let may_hide_code = host.has_lto_code && host.kind == HostKind::Object;
    for section in &host.sections {
        amd::note_targets(section.name.as_bytes(), layout);
    }
    let without_strings = host.without_strings.clone();
    layout.inventory.host = Some(host);
    let sections = sections?;
    let taken: Vec<_> = sections.iter().map(|(range, _)| range.clone()).collect();
    // Headers are read one after another, which leaves the other threads free for the search.
    let ((), hits) = rayon::join(
        || read_sections(bytes, &sections, layout),
        || scan::search(bytes, &taken, &without_strings),
    );
    // A fat LTO object has its fatbin in both forms.
    if may_hide_code && layout.inventory.modules.is_empty() {
        lto::read(bytes, layout)?;
    }
    // Wrappers point at linked code. If they stand alone, its section has lost its name.
    let is_nameless = matches!(sections[..], [(_, SectionContent::Wrappers)]);
    scan::read_hits(bytes, hits?, if is_nameless { Role::Linked } else { Role::Embedded }, layout)
}

fn read_sections(bytes: Bytes, sections: &[(Range<u64>, SectionContent)], layout: &mut Layout) {
    let mut with_containers = Vec::new();
    let mut with_bundles = Vec::new();
    for (range, content) in sections.iter().cloned() {
        let result = match content {
            SectionContent::Fatbins(role) => {
                with_containers.push(range.clone());
                fatbin::read_section(bytes, range, role, layout)
            }
            SectionContent::OffloadRecords => offload::read_section(bytes, range, layout),
            SectionContent::OffloadBundle => layout.push_unknown(ImageKind::Offload, range),
            SectionContent::Amd => {
                if layout.reads_amd {
                    with_bundles.push(range.clone());
                }
                amd::read(bytes, range, Role::Linked, layout)
            }
            SectionContent::UnreadAmd => {
                layout.inventory.amd_targets.get_or_insert_default();
                Ok(())
            }
            SectionContent::Wrappers => Ok(()),
        };
        layout.note(result);
    }
    // A bundle that was only named is no module.
    if layout.inventory.amd_targets.is_some() {
        with_bundles.clear();
    }
    for (sections, wrapper) in [(with_containers, &wrappers::CUDA), (with_bundles, &wrappers::HIP)]
    {
        if layout.inventory.damage.is_empty() {
            let result = wrappers::check(bytes, &sections, &layout.inventory.modules, wrapper);
            layout.note(result);
        }
    }
}

/// In file order, and checked not to overlap, so that no byte is read twice.
fn device_sections(host: &Host, bytes: Bytes) -> io::Result<Vec<(Range<u64>, SectionContent)>> {
    let mut sections = Vec::new();
    for section in host.sections.iter().filter(|section| section.bytes > 0) {
        if let (Some(offset), Some(content)) = (section.offset, content_of(section.name.as_bytes()))
        {
            let cut_short = |_| invalid(format!("the file ends inside section {}", section.name));
            bytes.window(offset, section.bytes).map_err(cut_short)?;
            sections.push((offset..offset + section.bytes, content));
        }
    }
    sections.sort_by_key(|(range, _)| range.start);
    if !sections.is_sorted_by(|(first, _), (second, _)| first.end <= second.start) {
        return Err(invalid("its device code sections overlap"));
    }
    Ok(sections)
}
