use super::shared::ceiling;
use super::shared::prelude::*;
use crate::inventory::resource::Resource;

pub(crate) static RULE: Rule = Rule {
    id: "code-size",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A kernel's machine code is larger than the limit.",
        why: "Very large kernels miss the instruction cache and make the library slow to load. \
            The figure is the code in one cubin, before compression.",
        cure: "unroll less, or mark large callees `__noinline__`",
        example: Example {
            policy: "limits: {code: 64KB}",
            fails: "#pragma unroll\n\
                for (int i = 0; i < 4096; ++i) step(i);",
            passes: "#pragma unroll 8\n\
                for (int i = 0; i < 4096; ++i) step(i);",
        },
    },
    keys: &[&LIMIT],
    selectors: Selectors::ALL,
    reads: Reads::Figures,
    check: Check::File(|file, output| ceiling::check(file, output, &LIMIT, Resource::Code)),
};

static LIMIT: Key<u64> = ceiling::key(Resource::Code, "Machine code in one image.");
