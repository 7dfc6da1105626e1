//! Source lines, from the line table that `-lineinfo` and `-G` write.
//!
//! The table has a row wherever the code moves to another line, and a row holds up to the next one. With
//! rows at 0x40 for line 12 and at 0x90 for line 13, a spill at 0x70 is counted for line 12. A row of
//! inlined code also names the row that inlined it, which gives the chain of calls.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use gimli::{
    DebugLine, DebugLineOffset, DwLne, EndianSlice, FileEntry, LineInstruction, LineProgramHeader,
    LineRow, LittleEndian, Reader,
};
use object::SymbolIndex;
use object::read::elf::Sym;

use super::sections::Sections;
use crate::inventory::code::{BusyLine, InstructionKind, WatchedLine, WatchedLines};
use crate::inventory::{Function, SourceLine, saturate};

type Slice<'a> = EndianSlice<'a, LittleEndian>;

const R_CUDA_64: u32 = 2;
const MAX_PATH_BYTES: usize = 4096;

/// NVIDIA's extension. It starts with the number, from 1, of the row that inlined what follows.
const SET_INLINING_ROW: DwLne = DwLne(0x90);

const MOST_BUSY_LINES: usize = 16;
/// Rows can overlap, and the same instructions would then be gone through again and again.
const MOST_MARKS_OF_A_ROW: usize = 64;
const MOST_INLINED_CALLS: usize = 32;

/// The instructions whose lines are wanted, by text section, and in the order of their offsets.
#[derive(Default)]
pub(super) struct Wanted {
    /// For each use of a kernel's stack.
    pub stacks: HashMap<usize, Vec<Vec<u32>>>,
    pub kinds: HashMap<usize, Vec<(u32, InstructionKind)>>,
}

/// What the table says of one function.
#[derive(Default)]
struct FunctionLines {
    /// The first row of its code is the line of its name.
    first: Option<(u32, SourceLine)>,
    /// By the use of the stack, and then by file and line.
    busy: BTreeMap<(usize, usize, u32), LineTally>,
    /// By file and line.
    watched: BTreeMap<(usize, u32), WatchedLine>,
}

#[derive(Default)]
struct LineTally {
    instructions: u32,
    /// The first row with the most of them stands for the line.
    busiest_row: usize,
    in_busiest_row: u32,
}

#[derive(Clone, Copy)]
struct SourceRow {
    offset: u32,
    /// An index into the table's paths.
    file: Option<usize>,
    line: u32,
    /// The index of the row that inlined this one.
    caller: Option<usize>,
    /// The innermost of it and those that inlined it, by file and line, that is watched.
    watched: Option<(usize, u32)>,
}

#[derive(Default)]
pub(super) struct LineTable<'a> {
    watched: Option<&'a WatchedLines>,
    /// For each of `paths`.
    watched_in: Vec<Option<&'a BTreeSet<u32>>>,
    paths: Vec<Arc<str>>,
    /// Files share their folders' names, so the table's size does not bound that of its paths.
    path_bytes: usize,
    /// Only those of the functions that have a stack, unless lines are watched.
    rows: Vec<SourceRow>,
    by_section: HashMap<usize, FunctionLines>,
}

impl<'a> LineTable<'a> {
    /// Lines only place findings, so a damaged table gives fewer, not an error.
    pub fn read(sections: &Sections, wanted: &Wanted, watched: Option<&'a WatchedLines>) -> Self {
        let bytes = relocated(sections);
        let mut table = Self { watched, ..Self::default() };
        let mut offset = 0;
        while offset < bytes.len() {
            let Ok(next) = table.read_unit(&bytes, offset, wanted) else { break };
            offset = next;
        }
        table
    }

    /// Gives the offset of the next unit.
    fn read_unit(&mut self, bytes: &[u8], offset: usize, wanted: &Wanted) -> gimli::Result<usize> {
        let mut program =
            DebugLine::new(bytes, LittleEndian).program(DebugLineOffset(offset), 8, None, None)?;
        let length = program.header().unit_length();
        let next = offset + usize::from(program.header().format().initial_length_size()) + length;
        let mut files: HashMap<u64, Option<usize>> = HashMap::new();
        let mut instructions = program.header().instructions();
        let mut row = LineRow::new(program.header());
        // The sequence's section and its first row, once it has one.
        let mut sequence = None;
        let mut inlining_row = 0;
        while let Some(instruction) = instructions.next_instruction(program.header())? {
            if let LineInstruction::UnknownExtended(SET_INLINING_ROW, mut operands) = instruction {
                inlining_row = operands.read_uleb128().unwrap_or(0) as usize;
            }
            if !row.execute(instruction, &mut program)? {
                continue;
            }
            let header = program.header();
            let is_first = sequence.is_none();
            let (section, first_row) =
                *sequence.get_or_insert(((row.address() >> 32) as usize, self.rows.len()));
            if is_first || self.watched.is_some() || wanted.stacks.contains_key(&section) {
                let file = *files.entry(row.file_index()).or_insert_with(|| {
                    let has_room = self.path_bytes < 16 * bytes.len();
                    let path = path_of(header, row.file(header).filter(|_| has_room)?)?;
                    self.path_bytes += path.len();
                    let name = path.rsplit(['/', '\\']).next().unwrap_or_default();
                    self.watched_in.push(self.watched.and_then(|all| all.get(name)));
                    self.paths.push(path);
                    Some(self.paths.len() - 1)
                });
                let caller = inlining_row.checked_sub(1).and_then(|at| first_row.checked_add(at));
                let caller = caller.filter(|&at| at < self.rows.len());
                let line = row.line().map_or(0, |line| saturate(line.get()));
                let own =
                    file.filter(|&file| self.watched_in[file].is_some_and(|it| it.contains(&line)));
                let watched = own.map(|file| (file, line)).or_else(|| self.rows[caller?].watched);
                let found = SourceRow { offset: row.address() as u32, file, line, caller, watched };
                self.add(section, found, is_first, wanted);
            }
            if row.end_sequence() {
                sequence = None;
                inlining_row = 0;
            }
            row.reset(header);
        }
        Ok(next)
    }

    fn add(&mut self, section: usize, row: SourceRow, is_first: bool, wanted: &Wanted) {
        let line = self.line_of(row).filter(|_| is_first);
        let lines = self.by_section.entry(section).or_default();
        if lines.first.as_ref().is_none_or(|(offset, _)| row.offset < *offset) && line.is_some() {
            lines.first = line.map(|line| (row.offset, line));
        }
        let uses = wanted.stacks.get(&section);
        if uses.is_none() && self.watched.is_none() {
            return;
        }
        // The previous row holds for the instructions up to this one.
        if let Some(last @ SourceRow { file: Some(file), line: 1.., .. }) =
            self.rows.last().filter(|_| !is_first)
        {
            let mut watched = last.watched.map(|key @ (file, line)| {
                let line = SourceLine { path: self.paths[file].clone(), line };
                lines.watched.entry(key).or_insert(WatchedLine {
                    line,
                    kinds: BTreeSet::new(),
                    uses_stack: false,
                })
            });
            if let Some((watched, marks)) = watched.as_mut().zip(wanted.kinds.get(&section)) {
                let from_here = &marks[marks.partition_point(|mark| mark.0 < last.offset)..];
                let within = from_here
                    .iter()
                    .take(MOST_MARKS_OF_A_ROW)
                    .take_while(|mark| mark.0 < row.offset);
                watched.kinds.extend(within.map(|mark| mark.1));
            }
            for (index, offsets) in uses.into_iter().flatten().enumerate() {
                let first = offsets.partition_point(|&offset| offset < last.offset);
                let end = offsets.partition_point(|&offset| offset < row.offset);
                let count = saturate(end.saturating_sub(first));
                if count > 0 {
                    if let Some(watched) = &mut watched {
                        watched.uses_stack = true;
                    }
                    let tally = lines.busy.entry((index, *file, last.line)).or_default();
                    tally.instructions = tally.instructions.saturating_add(count);
                    if count > tally.in_busiest_row {
                        tally.in_busiest_row = count;
                        tally.busiest_row = self.rows.len() - 1;
                    }
                }
            }
        }
        self.rows.push(row);
    }

    fn line_of(&self, row: SourceRow) -> Option<SourceLine> {
        let path = self.paths[row.file?].clone();
        (row.line > 0).then_some(SourceLine { path, line: row.line })
    }

    /// Gives `function` its own line, and the busiest ones for each use of its stack.
    pub fn complete(&self, section: usize, function: &mut Function) {
        let Some(lines) = self.by_section.get(&section) else { return };
        function.source = lines.first.clone().map(|(_, line)| line);
        function.watched = lines.watched.values().cloned().collect();
        let Some(stack) = &mut function.stack else { return };
        for (index, stack_use) in stack.uses.iter_mut().enumerate() {
            let of_use = lines.busy.range((index, 0, 0)..(index + 1, 0, 0));
            let mut tallies: Vec<&LineTally> = of_use.map(|(_, tally)| tally).collect();
            tallies.sort_by_key(|tally| Reverse(tally.instructions));
            stack_use.lines =
                tallies.iter().take(MOST_BUSY_LINES).map(|it| self.busy_line(it)).collect();
        }
    }

    fn busy_line(&self, tally: &LineTally) -> BusyLine {
        let mut chain = Vec::new();
        let mut row = self.rows[tally.busiest_row];
        for _ in 0..MOST_INLINED_CALLS {
            chain.extend(self.line_of(row));
            let Some(caller) = row.caller else { break };
            row = self.rows[caller];
        }
        BusyLine { instructions: tally.instructions, chain }
    }
}
/// Every sequence starts at address 0, and only its relocation tells whose it is.
/// So each address is replaced by one that has the owner's section index in its upper half.
fn relocated(sections: &Sections) -> Vec<u8> {
    let module = &sections.module;
    let symbols = &sections.symbols;
    let mut table = module.debug_line.to_vec();
    for relocation in module.line_relocations.iter().filter(|entry| entry.kind == R_CUDA_64) {
        let index = SymbolIndex(relocation.symbol as usize);
        let Ok(symbol) = symbols.symbol(index) else { continue };
        let section = symbols.symbol_section(object::LittleEndian, symbol, index);
        let operand = table.get_mut(relocation.offset as usize..).and_then(<[u8]>::first_chunk_mut);
        if let (Ok(Some(section)), Some(operand)) = (section, operand) {
            let addend = relocation.addend.unwrap_or(u64::from_le_bytes(*operand));
            let offset = symbol.st_value(object::LittleEndian).wrapping_add(addend) as u32;
            *operand = ((section.0 as u64) << 32 | u64::from(offset)).to_le_bytes();
        }
    }
    table
}

fn path_of(header: &LineProgramHeader<Slice>, file: &FileEntry<Slice>) -> Option<Arc<str>> {
    let name = text(file.path_name())?;
    Some(match file.directory(header).and_then(text) {
        Some(directory) if !name.starts_with('/') => format!("{directory}/{name}").into(),
        _ => name.into(),
    })
}

fn text(value: gimli::AttributeValue<Slice>) -> Option<String> {
    let gimli::AttributeValue::String(text) = value else { return None };
    (text.len() <= MAX_PATH_BYTES).then(|| text.to_string_lossy().into_owned())
}
