//! What a kernel's local memory holds, in words, and how to be rid of it.

use crate::inventory::Function;
use crate::inventory::code::{Stack, StackCause};
use crate::prose;

pub(crate) fn described(cause: StackCause, stack: &Stack) -> String {
    match cause {
        StackCause::Spills => format!(
            "spills, with {} B of spill stores and {} B of spill loads",
            prose::number(stack.spill_store_bytes),
            prose::number(stack.spill_load_bytes)
        ),
        StackCause::Array => "an array that is not kept in registers".into(),
        StackCause::SpillsOrArray => {
            "spills or an array, which its toolkit does not tell apart".into()
        }
        StackCause::Printf => "the arguments of printf".into(),
        StackCause::Call => "a call of a function that was not inlined".into(),
    }
}

pub(crate) fn cure(cause: StackCause, function: &Function) -> &'static str {
    match cause {
        StackCause::Spills if function.max_threads.or(function.required_threads).is_some() => {
            "relax its `__launch_bounds__`, which caps its registers, or keep fewer values live"
        }
        StackCause::Spills => {
            "keep fewer values live, as with a smaller tile, or raise `-maxrregcount` if that is set"
        }
        StackCause::Array | StackCause::SpillsOrArray if function.local_unbounded => {
            "replace `alloca` with an array of a fixed size, or turn the recursion into a loop"
        }
        StackCause::Array => {
            "index the array with constants, as `#pragma unroll` does, or move it to shared memory; \
            `sinf`, `cosf` and `tanf` can bring one of about 32 B"
        }
        StackCause::SpillsOrArray => {
            "unroll the loops that index local arrays, or relax a register cap that forces spills; \
            `-Xptxas -v`, or a build with CUDA 12.6 or later, shows which it is"
        }
        StackCause::Printf => "remove the printf, or keep it to debug builds",
        StackCause::Call if function.local_unbounded => "turn the recursion into a loop",
        StackCause::Call => {
            "let the callee be inlined, with `__forceinline__` or `-dlto`, or make its own frame \
            smaller; `sin` and `cos` of doubles can make such a call"
        }
    }
}
