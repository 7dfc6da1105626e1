//! A cubin's sections, grouped by the function that they describe.

use std::collections::{BTreeMap, HashMap};
use std::io;

use object::LittleEndian as Le;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader, SymbolTable};

use super::end_of_tables;
use crate::bytes::invalid;
use crate::fields::{Fields, c_string};
use crate::inventory::saturate;
use crate::names::MAX_NAME_BYTES;

type Elf = FileHeader64<Le>;

pub(super) struct Sections<'a> {
    pub count: usize,
    pub relocatable: bool,
    pub used_bytes: usize,
    pub symbols: SymbolTable<'a, Elf>,
    /// By section index.
    pub texts: BTreeMap<usize, TextSection<'a>>,
    pub module: ModuleSections<'a>,
    pub symbol_names: &'a [u8],
    /// Names may overlap in their table, so their number does not bound their total length.
    name_budget: usize,
}

/// A function's code, and the sections named after it.
#[derive(Clone, Copy)]
pub(super) struct TextSection<'a> {
    name: &'a [u8],
    pub header: &'a SectionHeader64<Le>,
    pub info: &'a [u8],
    pub shared_bytes: u32,
    pub local_bytes: u32,
    pub constant_bytes: Option<u32>,
    pub relocations: Relocations<'a>,
}

/// The two tables that one section can have: without addends, and with them.
#[derive(Clone, Copy, Default)]
pub(super) struct Relocations<'a> {
    rel: &'a [u8],
    rela: &'a [u8],
}

pub(super) struct Relocation {
    pub offset: u64,
    pub kind: u32,
    pub symbol: u32,
    /// `None` if it stands at the place to be relocated.
    pub addend: Option<u64>,
}

impl Relocations<'_> {
    pub fn iter(&self) -> impl Iterator<Item = Relocation> {
        self.rel.chunks_exact(16).chain(self.rela.chunks_exact(24)).map(|entry| Relocation {
            offset: entry.u64_at(0),
            kind: entry.u32_at(8),
            symbol: entry.u32_at(12),
            addend: (entry.len() > 16).then(|| entry.u64_at(16)),
        })
    }

    pub fn bytes(&self) -> usize {
        self.rel.len() + self.rela.len()
    }
}

#[derive(Default)]
pub(super) struct ModuleSections<'a> {
    pub info: &'a [u8],
    pub compat: &'a [u8],
    pub toolkit_note: &'a [u8],
    pub debug_line: &'a [u8],
    pub line_relocations: Relocations<'a>,
    /// Those of the constant bank that holds the addresses of symbols.
    pub address_relocations: Relocations<'a>,
    pub debug_info: bool,
    pub debug_frame: &'a [u8],
    pub frame_relocations: Relocations<'a>,
    pub call_graph: &'a [u8],
}

#[derive(Clone, Copy)]
enum Part {
    Info,
    Shared,
    Local,
    Constant,
    Rel,
    Rela,
}

/// Whole prefixes only: from sm_100, `.nv.merc.*` sections repeat these names.
const PARTS: [(&[u8], Part); 6] = [
    (b".nv.info.", Part::Info),
    (b".nv.shared.", Part::Shared),
    (b".nv.local.", Part::Local),
    (b".nv.constant0.", Part::Constant),
    (b".rel.text.", Part::Rel),
    (b".rela.text.", Part::Rela),
];

impl<'a> Sections<'a> {
    pub fn read(data: &'a [u8]) -> io::Result<Self> {
        let header = Elf::parse(data).map_err(invalid)?;
        let table = header.sections(Le, data).map_err(invalid)?;
        let symbols = table.symbols(Le, data, elf::SHT_SYMTAB).map_err(invalid)?;
        if symbols.is_empty() {
            return Err(invalid("it has no symbol table"));
        }
        let contents = |index| {
            table.section(index).and_then(|section| section.data(Le, data)).map_err(invalid)
        };
        let names_index = header.section_strings_index(Le, data).map_err(invalid)?;
        let section_names = contents(names_index)?;
        let mut sections = Self {
            count: table.len(),
            relocatable: header.e_type(Le) == elf::ET_REL,
            used_bytes: end_of_tables(data, table.len()).min(data.len() as u64) as usize,
            symbols,
            texts: BTreeMap::new(),
            module: ModuleSections::default(),
            symbol_names: contents(symbols.string_section())?,
            name_budget: data.len().saturating_mul(4),
        };

        let mut others = Vec::with_capacity(table.len());
        for (index, header) in table.enumerate() {
            let name = sections.name(section_names, header.sh_name(Le))?;
            if index == names_index && !name.ends_with(b"strtab") {
                return Err(invalid("its section names are damaged"));
            }
            match name.strip_prefix(b".text.") {
                Some(name) => {
                    let text = TextSection {
                        name,
                        header,
                        info: &[],
                        shared_bytes: 0,
                        local_bytes: 0,
                        constant_bytes: None,
                        relocations: Relocations::default(),
                    };
                    sections.texts.insert(index.0, text);
                }
                None => others.push((name, header)),
            }
        }
        sections.assign(&others, data)?;
        Ok(sections)
    }

    pub fn symbol_name(&mut self, offset: u32) -> io::Result<&'a [u8]> {
        self.name(self.symbol_names, offset)
    }

    /// A symbol's name if that is as short as the runtime's own, which costs no budget. Else nothing.
    pub fn short_name(&self, offset: u32) -> &'a [u8] {
        c_string(self.symbol_names, offset as usize, 64).unwrap_or_default()
    }

    fn name(&mut self, table: &'a [u8], offset: u32) -> io::Result<&'a [u8]> {
        let name = c_string(table, offset as usize, MAX_NAME_BYTES).ok_or_else(|| {
            invalid(format!(
                "a name is damaged, or exceeds the name length limit of {MAX_NAME_BYTES} bytes"
            ))
        })?;
        let left = self.name_budget.checked_sub(name.len());
        self.name_budget =
            left.ok_or_else(|| invalid("its names are longer than the image itself"))?;
        Ok(name)
    }

    fn assign(
        &mut self,
        others: &[(&'a [u8], &'a SectionHeader64<Le>)],
        data: &'a [u8],
    ) -> io::Result<()> {
        let mut by_name: Option<HashMap<&[u8], usize>> = None;
        let mut info_bytes = 0;
        for &(name, header) in others {
            let contents = || header.data(Le, data).map_err(invalid);
            let linked = header.sh_info(Le) as usize;
            let Some((owner, part)) =
                PARTS.iter().find_map(|(prefix, part)| Some((name.strip_prefix(*prefix)?, *part)))
            else {
                // cuDNN has empty sections of other names, which hide no memory.
                if header.sh_type(Le) == elf::SHT_NOBITS
                    && header.sh_size(Le) > 0
                    && !name.starts_with(b".nv.")
                    && self.texts.contains_key(&linked)
                {
                    return Err(invalid("a function's memory section has a damaged name"));
                }
                self.module.note(name, contents)?;
                continue;
            };
            // Names can repeat after a device link, so `sh_info` goes first; it is also cheaper.
            let index = match self.texts.get(&linked) {
                Some(text) if text.name == owner => Some(linked),
                linked_text => {
                    let index =
                        || self.texts.iter().map(|(&index, text)| (text.name, index)).collect();
                    let named = by_name.get_or_insert_with(index).get(owner).copied();
                    named.or(linked_text.map(|_| linked))
                }
            };
            let Some(text) = index.and_then(|index| self.texts.get_mut(&index)) else {
                if matches!(part, Part::Constant) {
                    return Err(invalid("a kernel's parameters have no code section"));
                }
                continue;
            };
            let size = saturate(header.sh_size(Le));
            match part {
                Part::Info => {
                    text.info = contents()?;
                    info_bytes += text.info.len();
                }
                Part::Shared => text.shared_bytes = size,
                Part::Local => text.local_bytes = size,
                Part::Constant => text.constant_bytes = Some(size),
                Part::Rel => text.relocations.rel = contents()?,
                Part::Rela => text.relocations.rela = contents()?,
            }
        }
        if info_bytes > data.len() {
            return Err(invalid("its attribute sections overlap"));
        }
        Ok(())
    }
}

impl<'a> ModuleSections<'a> {
    fn note(&mut self, name: &[u8], contents: impl Fn() -> io::Result<&'a [u8]>) -> io::Result<()> {
        match name {
            b".nv.info" => self.info = contents()?,
            b".nv.compat" => self.compat = contents()?,
            b".note.nv.tkinfo" => self.toolkit_note = contents()?,
            b".debug_line" => self.debug_line = contents()?,
            b".rel.debug_line" => self.line_relocations.rel = contents()?,
            b".rela.debug_line" => self.line_relocations.rela = contents()?,
            b".debug_frame" => self.debug_frame = contents()?,
            b".rel.debug_frame" => self.frame_relocations.rel = contents()?,
            b".rela.debug_frame" => self.frame_relocations.rela = contents()?,
            b".nv.callgraph" => self.call_graph = contents()?,
            b".rel.nv.constant4" => self.address_relocations.rel = contents()?,
            b".rela.nv.constant4" => self.address_relocations.rela = contents()?,
            // Unlike `.debug_info`, which other compilers write with their line tables.
            b".nv_debug_info_reg_sass" => self.debug_info = true,
            _ => {}
        }
        Ok(())
    }
}
