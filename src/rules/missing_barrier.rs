use cudagate_source::HazardKind;

use super::shared::lint::{self, Wording};
use super::shared::prelude::*;

pub(crate) static RULE: Rule = lint::rule(
    "missing-barrier",
    Page {
        summary: "One thread writes shared memory that another reads, with no barrier between.",
        why: "A read that comes too early sees the old value. A write that comes too early, \
            often in the next round of a loop, replaces a value that is still to be read. A \
            finding names a write and a read for which two running threads and one element \
            were found. The threads of one warp are no exception, since from Volta on they \
            need not run in step.",
        cure: "put `__syncthreads()` between the write and the read, or `__syncwarp()` if one \
            warp makes both",
        example: Example {
            policy: "lint: true",
            fails: "__global__ void k(float *a) {\n\
                \x20 __shared__ float s[64];\n\
                \x20 s[threadIdx.x] = a[threadIdx.x];\n\
                \x20 a[threadIdx.x] = s[63 - threadIdx.x];\n\
                }",
            passes: "__global__ void k(float *a) {\n\
                \x20 __shared__ float s[64];\n\
                \x20 s[threadIdx.x] = a[threadIdx.x];\n\
                \x20 __syncthreads();\n\
                \x20 a[threadIdx.x] = s[63 - threadIdx.x];\n\
                }",
        },
    },
    |context, output| lint::check(context, output, wording),
);

fn wording(hazard: &HazardKind) -> Option<Wording> {
    let HazardKind::MissingBarrier(found) = hazard else {
        return None;
    };
    let round = if found.in_previous_round { ", in the previous round of the loop" } else { "" };
    let (here, earlier, kind) = match found.overtakes {
        true => ("written", "may still read", "read"),
        false => ("read", "wrote", "write"),
    };
    Some(Wording {
        message: format!(
            "`{}` is {here} where another thread {earlier}, with no barrier between",
            found.array
        ),
        evidence: Some(format!("the {kind} is on line {}{round}", found.earlier.line)),
        cure: None,
    })
}
