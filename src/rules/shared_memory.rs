use super::shared::ceiling;
use super::shared::prelude::*;
use crate::inventory::resource::Resource;

pub(crate) static RULE: Rule = Rule {
    id: "shared-memory",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A kernel declares more static shared memory than the limit.",
        why: "Shared memory limits the blocks that an SM holds. The figure is the one that \
            `ptxas -v` prints, without the 1 KiB that the system reserves from sm_90. The \
            size of dynamic shared memory is not in the binary, and is not checked.",
        cure: "shrink the `__shared__` arrays, or raise the limit for this kernel in an \
            override",
        example: Example {
            policy: "limits: {shared: 16KB}",
            fails: "__shared__ float tile[96][96];",
            passes: "__shared__ float tile[64][64];",
        },
    },
    keys: &[&LIMIT],
    selectors: Selectors::ALL,
    reads: Reads::Figures,
    check: Check::File(|file, output| ceiling::check(file, output, &LIMIT, Resource::Shared)),
};

static LIMIT: Key<u64> = ceiling::key(Resource::Shared, "Static shared memory per block.");
