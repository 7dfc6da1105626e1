//! Sorts a kernel's local loads and stores by their cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Body;
use super::calls::{CallTarget, Calls};
use super::instruction::{Encoding, Op, Ops};
use crate::inventory::code::{Stack, StackCause, StackUse};
use crate::inventory::{Function, saturate};
use crate::parse::flow::External;

const WANTED: Ops =
    Ops::of(&[Op::LocalLoad, Op::LocalStore, Op::Branch, Op::CallAbsolute, Op::CallRelative]);

/// Also gives the offsets of each use's instructions, in order.
pub(super) fn read(
    body: &Body,
    function: &Function,
    encoding: Encoding,
    calls: &Calls,
) -> (Stack, Vec<Vec<u32>>) {
    let mut spills = body.attributes.spills.clone();
    spills.sort_unstable();
    let own_end = body.inner.first().map_or(u32::MAX, |it| it.offset);
    let mut stack = Stack::default();
    let mut found: BTreeMap<StackCause, Vec<u32>> = BTreeMap::new();
    let mut add = |cause, offsets: &[u32]| found.entry(cause).or_default().extend(offsets);
    // The loads and stores that no other cause explains, and how many lie before the last branch.
    let mut rest = Vec::new();
    let mut settled = 0;
    let mut reads_back = false;
    let mut prints = false;
    encoding.for_each(body.code, WANTED, |op, instruction| {
        let offset = instruction.offset;
        match op {
            Op::LocalLoad | Op::LocalStore if spills.binary_search(&offset).is_ok() => {
                let bytes = match op {
                    Op::LocalLoad => &mut stack.spill_load_bytes,
                    _ => &mut stack.spill_store_bytes,
                };
                *bytes = bytes.saturating_add(instruction.width());
                add(StackCause::Spills, &[offset]);
            }
            Op::LocalLoad | Op::LocalStore if offset >= own_end => add(StackCause::Call, &[offset]),
            Op::LocalStore => rest.push(offset),
            _ => {
                match calls.at(offset).filter(|_| op != Op::Branch && op != Op::LocalLoad) {
                    Some(CallTarget::External(External::Printf)) => {
                        prints = true;
                        add(StackCause::Printf, &rest.split_off(settled));
                    }
                    Some(CallTarget::Section(_)) if body.callees_have_frames => {
                        add(StackCause::Call, &[offset]);
                    }
                    _ => {}
                }
                reads_back |= op == Op::LocalLoad;
                rest.extend((op == Op::LocalLoad).then_some(offset));
                settled = rest.len();
            }
        }
    });
    let cause = match function.spill_instructions {
        // Nothing but printf reads its arguments, however early they are stored.
        _ if prints && !reads_back => StackCause::Printf,
        Some(_) => StackCause::Array,
        None => StackCause::SpillsOrArray,
    };
    add(cause, &rest);

    let mut found: Vec<_> = found.into_iter().filter(|(_, offsets)| !offsets.is_empty()).collect();
    found.sort_by_key(|(_, offsets)| Reverse(offsets.len()));
    for (cause, offsets) in &mut found {
        offsets.sort_unstable();
        let instructions = saturate(offsets.len());
        stack.uses.push(StackUse { cause: *cause, instructions, lines: Vec::new() });
    }
    (stack, found.into_iter().map(|(_, offsets)| offsets).collect())
}
