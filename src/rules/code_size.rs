use super::engine::ceiling;
use super::{Check, Definition};
use crate::inventory::resource::Resource;

pub(super) const RULE: Definition = Definition {
    summary: "A kernel's machine code is larger than the limit.",
    why: "Very large kernels miss the instruction cache and make the library slow to load. The \
        figure is the code in one cubin, before compression.",
    cure: "unroll less, or mark large callees `__noinline__`",
    key: "limits.code",
    check: Check::File(|file| ceiling::check(file, Resource::Code)),
};
