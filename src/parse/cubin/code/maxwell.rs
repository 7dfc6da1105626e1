//! A cautious class for the kernels of sm_50 to sm_62, whose branches are not followed.
//!
//! An instruction is 64 bits, with its opcode at the top. Every fourth word is for scheduling.

use super::Body;
use super::calls::{CallTarget, CallTargets};
use crate::fields::Fields;
use crate::inventory::code::Class;
use crate::parse::flow::{External, Step};

/// Above this size, real kernels have been seen without a list of their exits.
const EXITS_ALWAYS_LISTED_BYTES: usize = 2048;

/// A kernel with any store is real, unless it traps and has no exit at all.
pub(super) fn class(body: &Body, symbols: &CallTargets) -> Class {
    let step_of = |callee| match callee {
        Some(CallTarget::External(external)) => external.step(),
        _ => Step::Work,
    };
    // Which system call is which is not known, so each stands for the gravest of them.
    let gravity = |&callee: &CallTarget| match step_of(Some(callee)) {
        Step::Print => 0,
        Step::Trap => 1,
        _ => 2,
    };
    let system = symbols.externs(body).max_by_key(gravity);
    let calls = symbols.calls_with(body, system.unwrap_or(CallTarget::External(External::Other)));
    let mut works = false;
    let mut traps = false;
    let mut prints = false;
    for offset in (0..body.code.len()).step_by(8).filter(|offset| offset % 32 != 0) {
        let step = match body.code.u16_at(offset + 6) {
            // ST, STG, RED, ATOM and its CAS form, SUATOM, SUST and SURED, and BRX.
            0xa000..=0xbfff
            | 0xeed8..=0xeedf
            | 0xebf8..=0xebff
            | 0xed00..=0xedff
            | 0xeef0..=0xeeff
            | 0xea00..=0xeaff
            | 0xeb20..=0xeb7f
            | 0xe250..=0xe25f => Step::Work,
            // JMX, JMP and JCAL.
            0xe200..=0xe22f => step_of(calls.at(offset as u32)),
            // BPT.
            0xe3a0..=0xe3af => Step::Trap,
            _ => continue,
        };
        works |= step == Step::Work;
        traps |= step == Step::Trap;
        prints |= step == Step::Print;
    }
    let may_exit = body.attributes.lists_exits || body.code.len() > EXITS_ALWAYS_LISTED_BYTES;
    match () {
        () if traps && !may_exit => Class::Trap,
        () if works => Class::Real,
        () if traps => Class::Check,
        () if prints => Class::Print,
        () => Class::Empty,
    }
}
