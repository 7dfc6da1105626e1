//! The source line of each function, from the line table that `-lineinfo` and `-G` write.

use std::collections::HashMap;
use std::sync::Arc;

use gimli::{DebugLine, DebugLineOffset, EndianSlice, FileEntry, LineProgramHeader, LittleEndian};
use object::SymbolIndex;

use super::sections::Sections;
use crate::inventory::SourceLine;
use crate::parse::bytes::{Fields, saturate};

type Slice<'a> = EndianSlice<'a, LittleEndian>;

const R_CUDA_64: u32 = 2;
const MAX_PATH_BYTES: usize = 4096;

/// By text section index. Lines only place findings, so a damaged table gives fewer, not an error.
pub(super) fn by_section(sections: &Sections) -> HashMap<usize, SourceLine> {
    let table = relocated(sections);
    let mut lines = HashMap::new();
    let mut offset = 0;
    while offset < table.len() {
        let Ok(next) = read_unit(&table, offset, sections, &mut lines) else { break };
        offset = next;
    }
    lines
}

/// Every sequence starts at address 0, and only its relocation tells whose it is.
/// So each address is replaced by one that has the owner's section index in its upper half.
fn relocated(sections: &Sections) -> Vec<u8> {
    let (module, symbols) = (&sections.module, &sections.symbols);
    let mut table = module.debug_line.to_vec();
    for relocation in module.line_rel.chunks_exact(16).chain(module.line_rela.chunks_exact(24)) {
        let index = SymbolIndex(relocation.u32_at(12) as usize);
        let section = symbols
            .symbol(index)
            .and_then(|symbol| symbols.symbol_section(object::LittleEndian, symbol, index));
        let operand =
            table.get_mut(relocation.u64_at(0) as usize..).and_then(<[u8]>::first_chunk_mut);
        if let (Ok(Some(section)), Some(operand), R_CUDA_64) =
            (section, operand, relocation.u32_at(8))
        {
            *operand = ((section.0 as u64) << 32).to_le_bytes();
        }
    }
    table
}

/// Gives the offset of the next unit.
fn read_unit(
    table: &[u8],
    offset: usize,
    sections: &Sections,
    lines: &mut HashMap<usize, SourceLine>,
) -> gimli::Result<usize> {
    let program =
        DebugLine::new(table, LittleEndian).program(DebugLineOffset(offset), 8, None, None)?;
    let length = program.header().unit_length();
    let next = offset + usize::from(program.header().format().initial_length_size()) + length;
    let mut paths: HashMap<u64, Option<Arc<str>>> = HashMap::new();
    let mut rows = program.rows();
    // A sequence's first row is the line of the function's name; later ones include inlined code.
    let mut is_first = true;
    while let Some((header, row)) = rows.next_row()? {
        let section = (row.address() >> 32) as usize;
        if let (true, Some(line)) = (is_first && sections.texts.contains_key(&section), row.line())
        {
            let path =
                paths.entry(row.file_index()).or_insert_with(|| path_of(header, row.file(header)?));
            if let Some(path) = path.clone() {
                lines.entry(section).or_insert(SourceLine { path, line: saturate(line.get()) });
            }
        }
        is_first = row.end_sequence();
    }
    Ok(next)
}

fn path_of(header: &LineProgramHeader<Slice>, file: &FileEntry<Slice>) -> Option<Arc<str>> {
    let text = |value| match value {
        gimli::AttributeValue::<Slice>::String(text) if text.len() <= MAX_PATH_BYTES => {
            Some(text.to_string_lossy().into_owned())
        }
        _ => None,
    };
    let name = text(file.path_name())?;
    Some(match file.directory(header).and_then(text) {
        Some(directory) if !name.starts_with('/') => format!("{directory}/{name}").into(),
        _ => name.into(),
    })
}
