use super::engine::lint::{self, Wording};
use super::{Check, Definition};
use crate::finding::Rule;
use crate::source::hazards::HazardKind;

pub(super) const RULE: Definition = Definition {
    summary: "Shared memory is read at another thread's index with no barrier since the write.",
    why: "The reader may see the old value. A finding names a write and a read for which two \
        running threads and one element were found. The threads of one warp are no exception, \
        since from Volta on they need not run in step.",
    cure: "put `__syncthreads()` between the write and the read, or `__syncwarp()` if one warp \
        makes both",
    key: "lint",
    check: Check::Build(|context| lint::findings(context, Rule::MissingBarrier, wording)),
};

fn wording(hazard: &HazardKind) -> Option<Wording> {
    let HazardKind::MissingBarrier(found) = hazard else {
        return None;
    };
    let round = if found.in_previous_round { ", in the previous round of the loop" } else { "" };
    Some(Wording {
        message: format!(
            "`{}` is read where another thread wrote, with no barrier between",
            found.array
        ),
        subject: found.array.clone(),
        evidence: Some(format!("the write is on line {}{round}", found.write.line)),
        cure: None,
    })
}
