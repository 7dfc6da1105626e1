//! Finds the stacks that have no bound, although the cubin records one.
//!
//! For recursion and `alloca`, CUDA 12.6 to 13.2 record the kernel's own frame as its whole stack.
//! Every toolkit does so for `alloca` under `-G` or after a device link. The unwinding table gives
//! nearly all of these away. What it leaves out has a frame of 0, and shows in the code.
//!
//! ```text
//! search:  def_cfa R1, 64    recorded stack: 64
//! walk:    def_cfa R1, 24    a callee with a frame that the 64 leaves out, so it recurses
//! collect: def_cfa R2, 64    a frame that is not found from the stack pointer, R1: alloca
//! ```

use std::collections::{HashMap, HashSet};

use memchr::memmem;
use object::read::elf::Sym;
use object::{LittleEndian as Le, SymbolIndex};

use super::sections::{Relocation, Sections};
use crate::fields::Fields;
use crate::gpu::Generation;

const DEF_CFA: u8 = 0x0C;

/// A register takes four bytes, which end in these. gimli refuses so large a number.
const REGISTER_END: [u8; 2] = [0x80, 0x28];
const STACK_POINTER: [u8; 2] = [0x81, 0x80];

/// The frames of the functions in one code section.
#[derive(Default)]
struct SectionFrames {
    own_bytes: u64,
    /// The largest among the callees that were placed inside it.
    callee_bytes: u64,
}

#[derive(Default)]
pub(super) struct Frames {
    by_section: HashMap<usize, SectionFrames>,
    /// The sections that use `alloca`, or call one that does.
    growing: HashSet<usize>,
}

impl Frames {
    pub fn read(sections: &Sections) -> Self {
        let table = sections.module.debug_frame;
        let mut frames = Self::default();
        let mut relocations: Option<Vec<Relocation>> = None;
        for end in memmem::find_iter(table, &REGISTER_END) {
            let Some(start) = end.checked_sub(3).filter(|&start| table[start] == DEF_CFA) else {
                continue;
            };
            let is_fixed = table[start + 1..end] == STACK_POINTER;
            let mut operand = gimli::EndianSlice::new(&table[end + 2..], gimli::LittleEndian);
            let bytes = gimli::leb128::read::unsigned(&mut operand).unwrap_or(0);
            if is_fixed && bytes == 0 {
                continue;
            }
            // An entry's last relocation is the address of its function.
            let relocations = relocations.get_or_insert_with(|| sorted_relocations(sections));
            let before = relocations.partition_point(|it| it.offset < start as u64);
            let Some(address) = relocations[..before].last() else { continue };
            let Some((section, value)) = locate(sections, address.symbol) else { continue };
            let addend = address.addend.unwrap_or_else(|| table.u64_at(address.offset as usize));
            let known = frames.by_section.entry(section).or_default();
            if !is_fixed {
                frames.growing.insert(section);
            } else if value == 0 && addend == 0 {
                known.own_bytes = known.own_bytes.max(bytes);
            } else {
                known.callee_bytes = known.callee_bytes.max(bytes);
            }
        }
        frames.add_callers(sections);
        frames
    }

    /// Whether the kernel in `section` can take more stack than the `recorded` bytes.
    pub fn exceed(&self, section: usize, recorded: u32) -> bool {
        if self.growing.contains(&section) {
            return true;
        }
        let Some(frames) = self.by_section.get(&section) else { return false };
        frames.callee_bytes > 0
            && frames.own_bytes.saturating_add(frames.callee_bytes) > recorded.into()
    }
    /// Under `-G` and after a device link, each function has a section of its own.
    fn add_callers(&mut self, sections: &Sections) {
        if self.growing.is_empty() {
            return;
        }
        let mut callers: HashMap<usize, Vec<usize>> = HashMap::new();
        // The calls follow one marker and end at the next. A marker's caller is 0.
        let calls = sections.module.call_graph.chunks_exact(8).skip(1);
        for call in calls.take_while(|call| call.u32_at(0) != 0) {
            if let Some((caller, _)) = locate(sections, call.u32_at(0))
                && let Some((callee, _)) = locate(sections, call.u32_at(4))
            {
                callers.entry(callee).or_default().push(caller);
            }
        }
        let mut pending = Vec::from_iter(self.growing.iter().copied());
        while let Some(callee) = pending.pop() {
            for caller in callers.remove(&callee).unwrap_or_default() {
                self.growing.insert(caller);
                pending.push(caller);
            }
        }
    }
}

/// Whether a kernel with no frame of its own takes stack all the same. Local loads and stores do
/// not show that alone: NCCL's kernels have them for pointers that their callers might pass.
pub(super) fn takes_stack(code: &[u8], generation: Generation) -> bool {
    match generation {
        Generation::Kepler => false,
        // These have no unwinding table.
        Generation::Maxwell => {
            has_on_maxwell(code, moves_stack_pointer) && has_on_maxwell(code, is_local_access)
        }
        // This reads most of a build, so it goes by blocks.
        _ => {
            let (blocks, rest) = code.as_chunks::<16>().0.as_chunks::<8>();
            let likely = blocks
                .iter()
                .filter(|block| block.iter().fold(false, |any, it| any | masks_r1(it)));
            likely.flatten().chain(rest).any(aligns_stack_pointer)
        }
    }
}

/// Each four words are one for scheduling and three instructions.
fn has_on_maxwell(code: &[u8], test: fn(&[u8]) -> bool) -> bool {
    code.as_chunks::<32>()
        .0
        .iter()
        .any(|it| test(&it[8..16]) || test(&it[16..24]) || test(&it[24..]))
}

/// Maxwell's `IADD32I` or `IADD` from R1 to R1.
fn moves_stack_pointer(word: &[u8]) -> bool {
    word[..2] == [1, 1] && (word[7] == 0x1C || word.u16_at(6) & 0xFFF8 == 0x5C10)
}

/// Maxwell's `LDL` or `STL`.
fn is_local_access(word: &[u8]) -> bool {
    word.u16_at(6) & 0xFFE8 == 0xEF40
}

/// `LOP3 R1, R1, constant`.
fn masks_r1(word: &[u8; 16]) -> bool {
    word.u32_at(0) & 0xFFFF_0FFF == 0x0101_0812
}

/// `alloca` ends in `LOP3 R1, R1, -alignment`.
fn aligns_stack_pointer(word: &[u8; 16]) -> bool {
    masks_r1(word) && word.u32_at(4) & 0xFFFF_0001 == 0xFFFF_0000
}
fn sorted_relocations(sections: &Sections) -> Vec<Relocation> {
    let mut relocations = Vec::from_iter(sections.module.frame_relocations.iter());
    relocations.sort_unstable_by_key(|relocation| relocation.offset);
    relocations
}

/// A symbol's section, and its offset there.
fn locate(sections: &Sections, symbol: u32) -> Option<(usize, u64)> {
    let index = SymbolIndex(symbol as usize);
    let symbol = sections.symbols.symbol(index).ok()?;
    let section = sections.symbols.symbol_section(Le, symbol, index).ok()??;
    Some((section.0, symbol.st_value(Le)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The words are nvdisasm's.
    #[test]
    fn only_an_addition_moves_the_stack_pointer_on_maxwell() {
        let takes = |word: u64| {
            let store_local = 0xEF50_0000_0047_0B0D_u64;
            let code = [0, store_local, word, 0].map(u64::to_le_bytes).concat();
            takes_stack(&code, Generation::Maxwell)
        };
        assert!(takes(0x1C0F_FFFF_FF87_0101), "IADD32I R1, R1, -0x8");
        assert!(takes(0x5C11_0000_0007_0101), "IADD R1, R1, -R0");
        assert!(!takes(0xEF98_0000_0007_0101), "MEMBAR.GL.IVALLD");
    }
}
