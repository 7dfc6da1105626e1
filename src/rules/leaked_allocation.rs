use cudagate_source::HazardKind;

use super::shared::lint::{self, Wording};
use super::shared::prelude::*;

pub(crate) static RULE: Rule = lint::rule(
    "leaked-allocation",
    Page {
        summary: "A local `cudaMalloc` pointer is neither freed nor leaves its function.",
        why: "Each call then loses that memory until the process ends. Passing the pointer to \
            a launch, a copy or a fill does not hand it on. Any other use may, and a free on \
            any one path counts.",
        cure: "free it before the function returns, or hold it in an owner that does",
        example: Example {
            policy: "lint: true",
            fails: "void run() {\n\
                \x20 float *a; cudaMalloc(&a, 4096);\n\
                \x20 k<<<1, 32>>>(a);\n\
                }",
            passes: "void run() {\n\
                \x20 float *a; cudaMalloc(&a, 4096);\n\
                \x20 k<<<1, 32>>>(a);\n\
                \x20 cudaFree(a);\n\
                }",
        },
    },
    |context, output| lint::check(context, output, wording),
);

fn wording(hazard: &HazardKind) -> Option<Wording> {
    let HazardKind::LeakedAllocation(found) = hazard else {
        return None;
    };
    let pointer = &found.pointer;
    Some(Wording {
        message: format!("`{pointer}` gets memory from `{}` that is never freed", found.allocator),
        evidence: None,
        cure: Some(format!("call `cudaFree({pointer})` before the function returns")),
    })
}
