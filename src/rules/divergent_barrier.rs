use super::engine::lint::{self, Wording};
use super::{Check, Definition};
use crate::finding::Rule;
use crate::source::hazards::HazardKind;

pub(super) const RULE: Definition = Definition {
    summary: "A block barrier stands under a condition that differs between threads.",
    why: "Every running thread of a block must reach the same barrier; otherwise the kernel may \
        hang or read data that is not yet written. The condition may be that of a branch, a loop, \
        a `break` or a `continue`. A thread that returns early does not count.",
    cure: "move the barrier out of the condition, and guard only the work before and after it",
    key: "lint",
    check: Check::Build(|context| lint::findings(context, Rule::DivergentBarrier, wording)),
};

fn wording(hazard: &HazardKind) -> Option<Wording> {
    let HazardKind::DivergentBarrier(found) = hazard else {
        return None;
    };
    Some(Wording {
        message: format!("only some threads of the block reach this `{}`", found.barrier),
        subject: found.barrier.clone(),
        evidence: Some(format!(
            "`{}` on line {} differs between threads",
            found.condition, found.condition_position.line
        )),
        cure: None,
    })
}
