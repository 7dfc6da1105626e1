//! Reads what a cubin's instructions show. This is no disassembler: it knows a few opcodes.

mod calls;
mod classes;
mod instruction;
mod maxwell;
mod shortcut;
mod stack;

use calls::{CallTarget, CallTargets, Calls};
use classes::CodeWalk;
use instruction::{Encoding, Op, Ops};

use super::info::Attributes;
use super::lines::WantedOffsets;
use super::sections::{Sections, TextSection};
use crate::gpu::Generation;
use crate::inventory::code::{Counts, InstructionKind};
use crate::parse::Depth;
use crate::parse::decode::{PayloadDetail, PayloadFacts};

/// The code of one function.
pub(super) struct Body<'a> {
    /// Its index among the image's functions.
    pub function: usize,
    pub section: usize,
    pub text: TextSection<'a>,
    /// Empty if it is missing from the image.
    pub code: &'a [u8],
    pub attributes: Attributes<'a>,
    /// The offsets of the callees that were placed inside it, in order.
    pub inner: Vec<u32>,
    /// Whether its stack is larger than its own frame.
    pub callees_have_frames: bool,
}

impl Body<'_> {
    fn starts_function(&self, offset: u32) -> bool {
        offset == 0 || self.inner.binary_search(&offset).is_ok()
    }
}

/// Completes the functions as far as `detail` asks. Gives the instructions whose lines are wanted.
pub(super) fn read(
    bodies: &[Body],
    sections: &Sections,
    image: &mut PayloadFacts,
    detail: PayloadDetail,
) -> WantedOffsets {
    let depth = detail.depth;
    let (symbols, functions) = (CallTargets::new(sections), &mut image.functions);
    let mut wanted = WantedOffsets::new();
    let bodies = bodies.iter().filter(|body| !body.code.is_empty());
    let Some(encoding) = Encoding::of(image.arch) else {
        if depth >= Depth::Classes && image.arch.encoding() == Some(Generation::Maxwell) {
            for body in bodies {
                let function = &mut functions[body.function];
                function.class = function.kernel.then(|| maxwell::class(body, &symbols));
            }
        }
        return wanted;
    };
    let mut walk = CodeWalk::new(encoding, &symbols);
    for body in bodies {
        let function = &mut functions[body.function];
        if depth >= Depth::Classes {
            walk.add(body, function);
        }
        if function.kernel && depth >= Depth::Counts {
            function.counts = Some(Box::new(count(body, encoding, &symbols.calls(body))));
        }
        if detail.wants_stack_of(function) {
            let (stack, offsets) = stack::read(body, function, encoding, &symbols.calls(body));
            function.stack = Some(Box::new(stack));
            wanted.insert(body.section, offsets);
        }
    }
    walk.finish(functions);
    wanted
}

fn count(body: &Body, encoding: Encoding, calls: &Calls) -> Counts {
    const COUNTED: Ops = Ops::of(&[Op::Fp64, Op::Tensor, Op::Load, Op::Load32, Op::CallAbsolute]);
    let mut counts = Counts::default();
    encoding.for_each(body.code, COUNTED, |op, instruction| {
        let kind = match op {
            Op::Fp64 => Some(InstructionKind::Fp64),
            Op::Tensor => Some(InstructionKind::Tensor),
            Op::Load => InstructionKind::load(instruction.width()),
            Op::Load32 => Some(InstructionKind::Load32),
            _ => match calls.at(instruction.offset) {
                Some(CallTarget::External(external)) => external.kind(),
                _ => None,
            },
        };
        kind.into_iter().for_each(|kind| counts.add(kind, 1));
    });
    counts
}
