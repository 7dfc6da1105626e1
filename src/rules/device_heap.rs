use super::engine::lint::{self, Wording};
use super::{Check, Definition};
use crate::finding::Rule;
use crate::source::hazards::HazardKind;

pub(super) const RULE: Definition = Definition {
    summary: "Device code allocates with `malloc` or `new`.",
    why: "The device heap is slow when many threads use it, and holds 8 MB unless the host raises \
        `cudaLimitMallocHeapSize`. Placement `new` is spared.",
    cure: "allocate on the host and pass the buffer in, or use shared memory or a local array",
    key: "lint",
    check: Check::Build(|context| lint::findings(context, Rule::DeviceHeap, wording)),
};

fn wording(hazard: &HazardKind) -> Option<Wording> {
    let HazardKind::DeviceHeap(found) = hazard else {
        return None;
    };
    Some(Wording {
        message: format!("`{}` allocates on the device heap", found.allocator),
        subject: found.allocator.into(),
        evidence: None,
        cure: None,
    })
}
