use super::engine::ceiling;
use super::{Check, Definition};
use crate::inventory::resource::Resource;

pub(super) const RULE: Definition = Definition {
    summary: "A kernel uses more local memory per thread than the limit.",
    why: "Local memory is the stack: arrays indexed at run time, register spills and the frames \
        of callees. It lives in device memory, and its appearance can slow a kernel several \
        times over. The figure is the STACK of `cuobjdump -res-usage`, whose LOCAL is always \
        0. A stack with no bound exceeds every limit. CUDA 12.9 records 0 for recursion and \
        `alloca`, as does any toolkit for `alloca` under `-rdc` or `-G`; those cannot be seen.",
    cure: "unroll the loops that index local arrays, or relax a register cap that forces spills; \
        `-Xptxas -v` shows which it is",
    key: "limits.local",
    check: Check::File(|file| ceiling::check(file, Resource::Local)),
};
