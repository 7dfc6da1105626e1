use super::engine::lint::{self, Wording};
use super::{Check, Definition};
use crate::finding::Rule;
use crate::source::hazards::HazardKind;

pub(super) const RULE: Definition = Definition {
    summary: "A global access has a constant stride that wastes most of each memory sector.",
    why: "Global memory moves in sectors of 32 bytes. When a warp uses less than half of the \
        sectors that it touches, most of the traffic is wasted. A thread that also accesses the \
        elements in between is spared.",
    cure: "let `threadIdx.x` run along consecutive elements, by changing the layout or by \
        transposing through shared memory",
    key: "lint",
    check: Check::Build(|context| lint::findings(context, Rule::UncoalescedAccess, wording)),
};

fn wording(hazard: &HazardKind) -> Option<Wording> {
    let HazardKind::UncoalescedAccess(found) = hazard else {
        return None;
    };
    Some(Wording {
        message: format!(
            "this access to `{}` has a stride of {} elements, and uses {}% of each sector",
            found.array, found.stride, found.used_percent
        ),
        subject: found.array.clone(),
        evidence: None,
        cure: None,
    })
}
