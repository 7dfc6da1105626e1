use super::shared::ceiling;
use super::shared::prelude::*;
use crate::inventory::resource::Resource;

pub(crate) static RULE: Rule = Rule {
    id: "registers",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A kernel uses more registers per thread than the limit.",
        why: "Registers decide how many warps an SM holds at once, and how large a block can \
            launch at all. The count differs by architecture, so each cubin is judged.",
        cure: "cap it with `__launch_bounds__` or `__maxnreg__`, or raise the limit for this \
            kernel in an override",
        example: Example {
            policy: "limits: {registers: 64}",
            fails: "__global__ void gemm(…)  // 168 registers",
            passes: "__global__ void __maxnreg__(64) gemm(…)",
        },
    },
    keys: &[&LIMIT],
    selectors: Selectors::ALL,
    reads: Reads::Figures,
    check: Check::File(|file, output| ceiling::check(file, output, &LIMIT, Resource::Registers)),
};

static LIMIT: Key<u64> = ceiling::key(Resource::Registers, "Registers per thread.");
