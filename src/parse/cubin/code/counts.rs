//! Counts a kernel's instructions by kind.

use super::calls::{CallTarget, Calls};
use super::instruction::{CONTROL, Encoding, Instruction, Op, Ops};
use super::loops::{self, Node};
use super::{Body, Subroutine};
use crate::inventory::code::{Counts, InstructionKind as Kind};

const INSTRUCTION_BYTES: u32 = 16;

const COUNTED: Ops = CONTROL
    .with(Op::Work)
    .with(Op::Fp64)
    .with(Op::Tensor)
    .with(Op::Load)
    .with(Op::Load32)
    .with(Op::AsyncCopy)
    .with(Op::BulkLoad)
    .with(Op::Barrier)
    .with(Op::SharedRead)
    .with(Op::SharedWrite);

/// Calls `found` with the offset of each instruction that it counts, but for FP32's. Also gives
/// the number of instructions in loops.
pub(super) fn count(
    body: &Body,
    encoding: Encoding,
    calls: &Calls,
    mut found: impl FnMut(u32, Kind),
) -> (Counts, u32) {
    let mut counts = Counts::new(true);
    let mut add = |offset, kind| {
        counts.add(kind, 1);
        found(offset, kind);
    };
    // The instructions that decide paths, and those of which it matters whether they are in a loop.
    let mut nodes = Vec::new();
    let mut if_in_loop = Vec::new();
    encoding.for_each(body.code, COUNTED, |op, instruction| {
        let offset = instruction.offset;
        let is_own =
            op == Op::Barrier || body.subroutine_at(offset).is_none_or(|it| !it.is_toolkits);
        let mut kinds = kinds_of(op, instruction, encoding, body, calls);
        if !is_own {
            kinds = kinds.map(|kind| kind.filter(|&kind| kind <= Kind::Malloc));
        }
        for kind in kinds.into_iter().flatten() {
            add(offset, kind);
        }
        let in_loop = match op {
            Op::Load | Op::Load32 if is_own => Some(Kind::LoadInLoop),
            _ => (kinds[0] == Some(Kind::Atomic)).then_some(Kind::AtomicInLoop),
        };
        if in_loop.is_some() || CONTROL.has(op) {
            if let Some(kind) = in_loop {
                if_in_loop.push((nodes.len(), kind));
            }
            nodes.push(node(op, instruction, encoding, body, calls));
        }
    });
    let mut looped_bytes = 0;
    if nodes.iter().any(|node| node.jump.is_some_and(|to| to < node.offset)) {
        let is_in_loop = loops::on_cycles(&nodes);
        for (index, kind) in if_in_loop {
            if is_in_loop[index] {
                add(nodes[index].offset, kind);
            }
        }
        // From the last jump back, so that nested loops count once.
        let mut counted_from = u32::MAX;
        for (node, is_in_loop) in nodes.iter().zip(is_in_loop).rev() {
            if is_in_loop
                && let Some(to) = node.jump
                && to < node.offset.min(counted_from)
            {
                looped_bytes +=
                    node.offset.saturating_add(INSTRUCTION_BYTES).min(counted_from) - to;
                counted_from = to;
            }
        }
    }
    for code in body.own_code() {
        let [all, flushing] = Encoding::fp32(code);
        counts.add(Kind::Fp32, all);
        counts.add(Kind::Fp32Flushing, flushing);
    }
    (counts, looped_bytes / INSTRUCTION_BYTES)
}

fn kinds_of(
    op: Op,
    instruction: Instruction,
    encoding: Encoding,
    body: &Body,
    calls: &Calls,
) -> [Option<Kind>; 2] {
    let kind = match op {
        Op::Load | Op::Load32 => {
            let bytes = if op == Op::Load32 { 32 } else { instruction.width() };
            let read_only = encoding.is_read_only(instruction).then_some(Kind::ReadOnlyLoad);
            let plain = encoding.is_plain(op, instruction).then_some(Kind::PlainLoad);
            return [Kind::sized(&Kind::LOADS, bytes), read_only.or(plain)];
        }
        Op::Work => match instruction.opcode() {
            0x186 => Kind::sized(&Kind::STORES, instruction.width()),
            0x17f => Some(Kind::Store32),
            0x18a | 0x18e | 0x1a2 | 0x1a3 | 0x1a6 | 0x1a8 => Some(Kind::Atomic),
            0x1b5 => Some(Kind::BulkStore),
            // UBLKCP says where it writes to.
            0x1ba if instruction.bits(73, 1) == 1 => Some(Kind::BulkLoad),
            0x1ba => Some(Kind::BulkStore),
            _ => None,
        },
        Op::Fp64 => Some(Kind::Fp64),
        Op::Tensor => Some(Kind::Tensor),
        Op::AsyncCopy => Kind::sized(&Kind::ASYNC_COPIES, encoding.async_copy_bytes(instruction)),
        Op::BulkLoad => Some(Kind::BulkLoad),
        // One that only arrives does not wait.
        Op::Barrier => (instruction.bits(77, 2) != 1).then_some(Kind::Barrier),
        Op::SharedRead => Some(Kind::SharedRead),
        Op::SharedWrite => Some(Kind::SharedWrite),
        Op::CallAbsolute | Op::CallRelative => match calls.at(instruction.offset) {
            Some(CallTarget::External(external))
                if op == Op::CallAbsolute && external.kind().is_some() =>
            {
                external.kind()
            }
            Some(CallTarget::Section(_) | CallTarget::External(_)) => {
                calls.division_at(instruction.offset)
            }
            None => near_target(op, instruction, encoding)
                .and_then(|at| body.subroutine_from(at)?.division),
        },
        _ => None,
    };
    [kind, None]
}

fn near_target(op: Op, instruction: Instruction, encoding: Encoding) -> Option<u32> {
    (op == Op::CallRelative && instruction.is_direct()).then(|| encoding.target(instruction))?
}

fn node(op: Op, instruction: Instruction, encoding: Encoding, body: &Body, calls: &Calls) -> Node {
    let jump = match op {
        Op::Branch => encoding.target(instruction),
        // Compilers also use a call as a long jump, to where no function starts.
        Op::CallRelative if calls.at(instruction.offset).is_none() => {
            near_target(op, instruction, encoding).filter(|&at| !body.starts_function(at))
        }
        _ => None,
    };
    let ends = matches!(op, Op::Branch | Op::Exit | Op::Return | Op::Trap)
        && !instruction.is_conditional(op);
    Node { offset: instruction.offset, jump, goes_on: !ends }
}

impl Subroutine {
    /// `name` is its symbol, such as `$kernel$__cuda_sm20_div_s64`.
    pub fn new(offset: u32, name: &[u8]) -> Self {
        let name = name.rsplit(|&byte| byte == b'$').next().unwrap_or(name);
        let is_toolkits = name.starts_with(b"__cuda_") || name.starts_with(b"__internal_");
        Self { offset, is_toolkits, division: division(name) }
    }
}

/// For one of the toolkit's subroutines that divide, or take a root.
pub(super) fn division(name: &[u8]) -> Option<Kind> {
    let name = str::from_utf8(name.strip_prefix(b"__cuda_sm")?).ok()?;
    let parts = Vec::from_iter(name.split('_').skip(1).take(8));
    match parts[..] {
        ["div" | "rem", "s64" | "u64"] => Some(Kind::Division64),
        ["div" | "rcp" | "sqrt", "rn", ..] if parts.contains(&"f32") => Some(Kind::IeeeDivision),
        _ => None,
    }
}
