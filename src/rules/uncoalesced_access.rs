use cudagate_source::HazardKind;

use super::shared::lint::{self, Wording};
use super::shared::prelude::*;

pub(crate) static RULE: Rule = lint::rule(
    "uncoalesced-access",
    Page {
        summary: "A global access has a constant stride that wastes most of each memory sector.",
        why: "Global memory moves in sectors of 32 bytes. When a warp uses less than half of \
            the sectors that it touches, most of the traffic is wasted. A thread that also \
            accesses the elements in between is spared.",
        cure: "let `threadIdx.x` run along consecutive elements, by changing the layout or by \
            transposing through shared memory",
        example: Example {
            policy: "lint: true",
            fails: "__global__ void k(float *a) {\n\
                \x20 a[threadIdx.x * 32 + blockIdx.x] = 0;\n\
                }",
            passes: "__global__ void k(float *a) {\n\
                \x20 a[blockIdx.x * 32 + threadIdx.x] = 0;\n\
                }",
        },
    },
    |context, output| lint::check(context, output, wording),
);

fn wording(hazard: &HazardKind) -> Option<Wording> {
    let HazardKind::UncoalescedAccess(found) = hazard else {
        return None;
    };
    Some(Wording {
        message: format!(
            "this access to `{}` has a stride of {} elements, and uses {}% of each sector",
            found.array, found.stride, found.used_percent
        ),
        evidence: None,
        cure: None,
    })
}
