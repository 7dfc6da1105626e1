use cudagate_source::HazardKind;

use super::shared::lint::{self, Wording};
use super::shared::prelude::*;

pub(crate) static RULE: Rule = lint::rule(
    "divergent-barrier",
    Page {
        summary: "A block barrier stands under a condition that differs between threads.",
        why: "Every running thread of a block must reach the same barrier; otherwise the \
            kernel may hang or read data that is not yet written. The condition may be that \
            of a branch, a loop, a `break` or a `continue`. A thread that returns early does \
            not count.",
        cure: "move the barrier out of the condition, and guard only the work before and after \
            it",
        example: Example {
            policy: "lint: true",
            fails: "__global__ void k(float *a) {\n\
                \x20 if (threadIdx.x < 16) { a[threadIdx.x] = 0; __syncthreads(); }\n\
                }",
            passes: "__global__ void k(float *a) {\n\
                \x20 if (threadIdx.x < 16) a[threadIdx.x] = 0;\n\
                \x20 __syncthreads();\n\
                }",
        },
    },
    |context, output| lint::check(context, output, wording),
);

fn wording(hazard: &HazardKind) -> Option<Wording> {
    let HazardKind::DivergentBarrier(found) = hazard else {
        return None;
    };
    let barrier = match found.is_in_call {
        true => format!("the `{}` in this call", found.barrier),
        false => format!("this `{}`", found.barrier),
    };
    Some(Wording {
        message: format!("only some threads of the block reach {barrier}"),
        evidence: Some(format!(
            "`{}` on line {} differs between threads",
            found.condition, found.condition_position.line
        )),
        cure: None,
    })
}
