use super::shared::ceiling;
use super::shared::prelude::*;
use crate::inventory::resource::Resource;

pub(crate) static RULE: Rule = Rule {
    id: "spills",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A kernel has more spill instructions than the limit.",
        why: "A spill moves a register to local memory and back. The figure counts the stores \
            and loads in the code, not their bytes or how often they run; the finding \
            gives the bytes too. Toolkits before \
            12.6 do not record it; a kernel with a stack is then `unmeasured`.",
        cure: "relax its `__launch_bounds__` or `-maxrregcount`, or keep fewer values live",
        example: Example {
            policy: "limits: {spill-instructions: 0}",
            fails: "__global__ void __launch_bounds__(256, 4) gemm(…)  // held to 64 registers",
            passes: "__global__ void __launch_bounds__(256, 1) gemm(…)",
        },
    },
    keys: &[&LIMIT],
    selectors: Selectors::ALL,
    reads: Reads::Stacks(|_| 0),
    check: Check::File(|file, output| ceiling::check(file, output, &LIMIT, Resource::Spills)),
};

static LIMIT: Key<u64> = ceiling::key(Resource::Spills, "Spill and refill instructions.");
