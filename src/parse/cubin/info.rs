//! The attribute records of `.nv.info` and `.nv.compat` sections.

use std::io;

use crate::bytes::invalid;
use crate::fields::Fields;

const MAX_THREADS: u8 = 0x05;
const EXTERNS: u8 = 0x0F;
const REQNTID: u8 = 0x10;
const FRAME_SIZE: u8 = 0x11;
const MIN_STACK_SIZE: u8 = 0x12;
const CBANK_PARAM_SIZE: u8 = 0x19;
const EXIT_INSTR_OFFSETS: u8 = 0x1C;
const REGCOUNT: u8 = 0x2F;
const SYSCALL_OFFSETS: u8 = 0x46;
const NUM_BARRIERS: u8 = 0x4C;
const ANNOTATIONS: u8 = 0x55;
const SPILL_ANNOTATION: u32 = 1;

/// Calls `visit` with each record's attribute and value.
pub(super) fn for_each<'a>(
    mut records: &'a [u8],
    mut visit: impl FnMut(u8, &'a [u8]),
) -> io::Result<()> {
    let damaged = || invalid("an attribute record is damaged");
    while !records.is_empty() {
        let (header, rest) = records.split_first_chunk::<4>().ok_or_else(damaged)?;
        let (value, rest) = match header[0] {
            1..=3 => (&header[2..], rest),
            4 => rest.split_at_checked(header.u16_at(2).into()).ok_or_else(damaged)?,
            _ => return Err(damaged()),
        };
        visit(header[1], value);
        records = rest;
    }
    Ok(())
}

/// What the module-wide section records for one symbol.
#[derive(Clone, Default)]
pub(super) struct Measured {
    pub registers: Option<u32>,
    pub frame: Option<u32>,
    /// The frame and its callees'; `u32::MAX` if that has no bound.
    pub stack: Option<u32>,
}

pub(super) fn by_symbol(records: &[u8], symbols: usize) -> io::Result<Vec<Measured>> {
    let mut all = vec![Measured::default(); symbols];
    for_each(records, |attribute, value| {
        let Some(measured) = all.get_mut(value.u32_at(0) as usize).filter(|_| value.len() >= 8)
        else {
            return;
        };
        let figure = match attribute {
            REGCOUNT => &mut measured.registers,
            FRAME_SIZE => &mut measured.frame,
            MIN_STACK_SIZE => &mut measured.stack,
            _ => return,
        };
        *figure = (*figure).max(Some(value.u32_at(4)));
    })?;
    Ok(all)
}

/// What a function's own section records.
#[derive(Default)]
pub(super) struct Attributes<'a> {
    pub parameter_bytes: u32,
    pub max_threads: Option<u32>,
    pub required_threads: Option<u32>,
    pub barriers: Option<u32>,
    /// The offsets of its spill and refill instructions.
    pub spills: Vec<u32>,
    /// The offsets of its calls of printf and the like, and the symbols that those call; 4 bytes each.
    pub system_calls: &'a [u8],
    pub externs: &'a [u8],
    pub lists_exits: bool,
}

impl<'a> Attributes<'a> {
    pub fn read(records: &'a [u8]) -> io::Result<Self> {
        let mut found = Self::default();
        for_each(records, |attribute, value| match attribute {
            CBANK_PARAM_SIZE => found.parameter_bytes = value.u16_at(0).into(),
            MAX_THREADS => found.max_threads = Some(threads(value)),
            REQNTID => found.required_threads = Some(threads(value)),
            NUM_BARRIERS => found.barriers = value.first().map(|&count| count.into()),
            ANNOTATIONS => {
                for pair in value.chunks_exact(8) {
                    if pair.u32_at(0) == SPILL_ANNOTATION {
                        found.spills.push(pair.u32_at(4));
                    }
                }
            }
            SYSCALL_OFFSETS => found.system_calls = value,
            EXTERNS => found.externs = value,
            EXIT_INSTR_OFFSETS => found.lists_exits = true,
            _ => {}
        })?;
        Ok(found)
    }
}

/// The product of a block's three sizes.
fn threads(sizes: &[u8]) -> u32 {
    let [x, y, z] = [0, 4, 8].map(|at| sizes.u32_at(at).max(1));
    x.saturating_mul(y).saturating_mul(z)
}
