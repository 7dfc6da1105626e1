//! Says in a finding what a kernel's local memory holds, and how to be rid of that.

use super::finding::Finding;
use crate::advice::stack::{cure, described};
use crate::device_code::Row;
use crate::inventory::code::{StackCause, StackUse};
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
