use cudagate_source::HazardKind;

use super::shared::lint::{self, Wording};
use super::shared::prelude::*;

pub(crate) static RULE: Rule = lint::rule(
    "device-heap",
    Page {
        summary: "Device code allocates with `malloc` or `new`.",
        why: "The device heap is slow when many threads use it, and holds 8 MB unless the host \
            raises `cudaLimitMallocHeapSize`. Placement `new` is spared.",
        cure: "allocate on the host and pass the buffer in, or use shared memory or a local \
            array",
        example: Example {
            policy: "lint: true",
            fails: "__global__ void k(float *a) {\n\
                \x20 float *scratch = (float *)malloc(64);\n\
                \x20 a[0] = scratch[0];\n\
                }",
            passes: "__global__ void k(float *a) {\n\
                \x20 float scratch[16] = {};\n\
                \x20 a[0] = scratch[0];\n\
                }",
        },
    },
    |context, output| lint::check(context, output, wording),
);

fn wording(hazard: &HazardKind) -> Option<Wording> {
    let HazardKind::DeviceHeap(found) = hazard else {
        return None;
    };
    Some(Wording {
        message: format!("`{}` allocates on the device heap", found.allocator),
        evidence: None,
        cure: None,
    })
}
