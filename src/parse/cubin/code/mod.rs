//! Reads what a cubin's instructions show. This is no disassembler: it knows a few opcodes.

mod calls;
mod classes;
mod counts;
mod instruction;
mod loops;
mod maxwell;
mod shortcut;
mod stack;

use calls::CallTargets;
use classes::CodeWalk;
use instruction::Encoding;

use super::info::Attributes;
use super::lines::Wanted;
use super::sections::{Sections, TextSection};
use crate::gpu::Generation;
use crate::inventory::code::InstructionKind;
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
    /// The callees that were placed inside it, in order.
    pub inner: Vec<Subroutine>,
    /// Whether its stack is larger than its own frame.
    pub callees_have_frames: bool,
}

pub(super) struct Subroutine {
    pub offset: u32,
    is_toolkits: bool,
    division: Option<InstructionKind>,
}

impl Body<'_> {
    fn starts_function(&self, offset: u32) -> bool {
        offset == 0 || self.subroutine_from(offset).is_some()
    }

    fn subroutine_from(&self, offset: u32) -> Option<&Subroutine> {
        self.subroutine_at(offset).filter(|it| it.offset == offset)
    }

    fn subroutine_at(&self, offset: u32) -> Option<&Subroutine> {
        self.inner[..self.inner.partition_point(|it| it.offset <= offset)].last()
    }

    /// Its parts that are not the toolkit's subroutines.
    fn own_code(&self) -> impl Iterator<Item = &[u8]> {
        let starts = [(0, false)]
            .into_iter()
            .chain(self.inner.iter().map(|it| (it.offset as usize, it.is_toolkits)));
        let ends = self.inner.iter().map(|it| it.offset as usize).chain([self.code.len()]);
        starts
            .zip(ends)
            .filter(|((_, is_toolkits), _)| !is_toolkits)
            .filter_map(|((start, _), end)| self.code.get(start..end))
    }
}

/// Completes the functions as far as `detail` asks. Gives the instructions whose lines are wanted.
pub(super) fn read(
    bodies: &[Body],
    sections: &Sections,
    image: &mut PayloadFacts,
    detail: PayloadDetail,
) -> Wanted {
    let depth = detail.depth;
    let symbols = CallTargets::new(sections);
    let functions = &mut image.functions;
    let mut wanted = Wanted::default();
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
            let is_watched = detail.watched.is_some() && !sections.module.debug_line.is_empty();
            let mut marks = Vec::new();
            let mark = |offset, kind| marks.extend(is_watched.then_some((offset, kind)));
            let (counts, looped) = counts::count(body, encoding, &symbols.calls(body), mark);
            function.counts = Some(Box::new(counts));
            function.looped_instructions = looped;
            if is_watched {
                marks.sort_unstable();
                wanted.kinds.insert(body.section, marks);
            }
        }
        if detail.wants_stack_of(function) {
            let (stack, offsets) = stack::read(body, function, encoding, &symbols.calls(body));
            function.stack = Some(Box::new(stack));
            wanted.stacks.insert(body.section, offsets);
        }
    }
    walk.finish(functions);
    wanted
}
