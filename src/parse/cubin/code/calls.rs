//! Finds out what a call instruction calls.

use std::collections::HashMap;

use object::read::elf::Sym;
use object::{LittleEndian as Le, SymbolIndex};

use super::Body;
use super::instruction::Instruction;
use crate::fields::Fields;
use crate::inventory::code::InstructionKind;
use crate::parse::cubin::sections::Sections;
use crate::parse::flow::External;

/// `MOV Rd, constant`, `LDC Rd, c[bank][Ra + offset]` and `CALL.ABS Ra`.
const MOVE_CONSTANT: u64 = 0x802;
const LOAD_CONSTANT: u64 = 0xb82;
const CALL_REGISTER: u64 = 0x343;

/// The constant bank that holds the addresses of symbols.
const ADDRESS_BANK: u64 = 4;

const ZERO_REGISTER: usize = 255;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CallTarget {
    /// The index of its text section.
    Section(usize),
    External(External),
}

/// What the calls of all the functions in an image can name.
pub(super) struct CallTargets<'a> {
    sections: &'a Sections<'a>,
    /// Symbol indexes, by their offset in the address bank.
    addresses: HashMap<u64, u32>,
}

impl<'a> CallTargets<'a> {
    pub fn new(sections: &'a Sections<'a>) -> Self {
        let addresses = sections.module.address_relocations.iter();
        Self { sections, addresses: addresses.map(|entry| (entry.offset, entry.symbol)).collect() }
    }

    fn callee(&self, index: u32) -> CallTarget {
        let symbols = &self.sections.symbols;
        let index = SymbolIndex(index as usize);
        let Ok(symbol) = symbols.symbol(index) else {
            return CallTarget::External(External::Other);
        };
        match symbols.symbol_section(Le, symbol, index) {
            Ok(Some(section)) if symbol.st_value(Le) == 0 => CallTarget::Section(section.0),
            _ => {
                CallTarget::External(External::named(self.sections.short_name(symbol.st_name(Le))))
            }
        }
    }

    /// The functions outside the image that a body calls.
    pub fn externs(&self, body: &Body) -> impl ExactSizeIterator<Item = CallTarget> {
        body.attributes.externs.chunks_exact(4).map(|index| self.callee(index.u32_at(0)))
    }

    /// The callees that relocations name, and `system` for each call of printf, assert or the like
    /// whose address comes in a register.
    pub fn calls_with(&self, body: &Body, system: CallTarget) -> Calls {
        let relocations = body.text.relocations.iter();
        let direct = relocations.map(|entry| (entry.offset, self.callee(entry.symbol)));
        let offsets = body.attributes.system_calls.chunks_exact(4);
        let targets =
            offsets.map(|offset| (offset.u32_at(0).into(), system)).chain(direct).collect();
        // With `-rdc`, the toolkit's subroutines have sections of their own.
        let divisions = body.text.relocations.iter().filter_map(|entry| {
            let symbol = self.sections.symbols.symbol(SymbolIndex(entry.symbol as usize)).ok()?;
            Some((
                entry.offset,
                super::counts::division(self.sections.short_name(symbol.st_name(Le)))?,
            ))
        });
        Calls { targets, divisions: divisions.collect() }
    }

    /// For code of sm_70 or later.
    pub fn calls(&self, body: &Body) -> Calls {
        let mut externs = self.externs(body);
        if let (Some(only), 0) = (externs.next(), externs.len()) {
            return self.calls_with(body, only);
        }
        let mut calls = self.calls_with(body, CallTarget::External(External::Other));
        if !body.attributes.system_calls.is_empty() {
            self.follow_registers(body.code, &mut calls);
        }
        calls
    }

    /// Tells several system calls apart, by the place in the bank that each address was loaded from.
    fn follow_registers(&self, code: &[u8], calls: &mut Calls) {
        let mut constants = [0; 256];
        let mut loaded_from = [None; 256];
        for instruction in Instruction::all(code) {
            let to = instruction.bits(16, 8) as usize;
            let from = instruction.bits(24, 8) as usize;
            match instruction.form() {
                MOVE_CONSTANT if to != ZERO_REGISTER => constants[to] = instruction.bits(32, 32),
                LOAD_CONSTANT if instruction.bits(54, 5) == ADDRESS_BANK => {
                    loaded_from[to] = Some(constants[from] + instruction.bits(38, 16));
                }
                CALL_REGISTER => {
                    let symbol = loaded_from[from].and_then(|place| self.addresses.get(&place));
                    let call = calls.targets.get_mut(&instruction.offset.into());
                    if let (Some(&symbol), Some(call)) = (symbol, call) {
                        *call = self.callee(symbol);
                    }
                }
                _ => {}
            }
        }
    }
}

/// The calls of one function.
pub(super) struct Calls {
    targets: HashMap<u64, CallTarget>,
    divisions: HashMap<u64, InstructionKind>,
}

impl Calls {
    /// `None` for a call through a pointer, or within its own section.
    pub fn at(&self, offset: u32) -> Option<CallTarget> {
        self.targets.get(&offset.into()).copied()
    }

    pub fn division_at(&self, offset: u32) -> Option<InstructionKind> {
        self.divisions.get(&offset.into()).copied()
    }
}
