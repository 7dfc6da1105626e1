//! Says in a finding what a kernel's local memory holds, and how to be rid of that.

use super::finding::Finding;
use crate::device_code::Row;
use crate::inventory::Function;
use crate::inventory::code::{Stack, StackCause, StackUse};
use crate::prose;

/// The finding's cure and line are those of the use that ranks highest, and then of the busiest.
pub(in crate::rules) fn explain(finding: &mut Finding, row: &Row, rank: impl Fn(StackCause) -> i8) {
    let Some(stack) = &row.function.stack else { return };
    let mut uses: Vec<&StackUse> = stack.uses.iter().collect();
    uses.sort_by_key(|it| std::cmp::Reverse(rank(it.cause)));
    let Some(main) = uses.first() else { return };
    let causes = prose::join(uses.iter().map(|it| described(it.cause, stack)), "; also ");
    finding.details.push(format!("cause on {}: {causes}", row.slot.target));
    finding.cure = Some(cure(main.cause, row.function).into());
    finding.stack_use = Some((*main).clone());
}

fn described(cause: StackCause, stack: &Stack) -> String {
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

fn cure(cause: StackCause, function: &Function) -> &'static str {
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
