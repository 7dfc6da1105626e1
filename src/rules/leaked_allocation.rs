use super::engine::lint::{self, Wording};
use super::{Check, Definition};
use crate::finding::Rule;
use crate::source::hazards::HazardKind;

pub(super) const RULE: Definition = Definition {
    summary: "A local `cudaMalloc` pointer is neither freed nor leaves its function.",
    why: "Each call then loses that memory until the process ends. Passing the pointer to a \
        launch, a copy or a fill does not hand it on. Any other use may, and a free on any one \
        path counts.",
    cure: "free it before the function returns, or hold it in an owner that does",
    key: "lint",
    check: Check::Build(|context| lint::findings(context, Rule::LeakedAllocation, wording)),
};

fn wording(hazard: &HazardKind) -> Option<Wording> {
    let HazardKind::LeakedAllocation(found) = hazard else {
        return None;
    };
    let pointer = &found.pointer;
    Some(Wording {
        message: format!("`{pointer}` gets memory from `{}` that is never freed", found.allocator),
        subject: pointer.clone(),
        evidence: None,
        cure: Some(format!("call `cudaFree({pointer})` before the function returns")),
    })
}
