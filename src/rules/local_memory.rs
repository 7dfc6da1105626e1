use super::shared::ceiling;
use super::shared::prelude::*;
use crate::inventory::resource::Resource;

pub(crate) static RULE: Rule = Rule {
    id: "local-memory",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A kernel uses more local memory per thread than the limit.",
        why: "Local memory is the stack: arrays indexed at run time, register spills, \
            the arguments of printf and the frames of callees. It lives in device memory, and its appearance can slow a \
            kernel several times over. The finding says which of these it is, and with \
            `-lineinfo` it lands on the line that has most of them. The figure is the STACK of `cuobjdump -res-usage`, \
            whose LOCAL is always 0. Recursion and `alloca` give a stack no bound, which exceeds \
            every limit. That holds even where the toolkit records a size for it.",
        cure: "unroll the loops that index local arrays, or relax a register cap that forces \
            spills; `-Xptxas -v` shows which it is",
        example: Example {
            policy: "limits: {local: 0}",
            fails: "float sums[8]; for (int i = 0; i < n; ++i) sums[i] += in[i];",
            passes: "float sums[8];\n\
                #pragma unroll\n\
                for (int i = 0; i < 8; ++i) if (i < n) sums[i] += in[i];",
        },
    },
    keys: &[&LIMIT],
    selectors: Selectors::ALL,
    reads: Reads::Stacks(|policy| {
        let limits = policy.layers().filter_map(|layer| layer.get(&LIMIT));
        limits.map(|limit| limit.value.saturating_add(1)).min().unwrap_or(0)
    }),
    check: Check::File(|file, output| ceiling::check(file, output, &LIMIT, Resource::Local)),
};

static LIMIT: Key<u64> = ceiling::key(
    Resource::Local,
    "Local memory per thread: the stack, with arrays, spills and callees.",
);
