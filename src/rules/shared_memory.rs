use super::engine::ceiling;
use super::{Check, Definition};
use crate::inventory::resource::Resource;

pub(super) const RULE: Definition = Definition {
    summary: "A kernel declares more static shared memory than the limit.",
    why: "Shared memory limits the blocks that an SM holds. The figure is the one that `ptxas \
        -v` prints, without the 1 KiB that the system reserves from sm_90. The size of dynamic \
        shared memory is not in the binary, and is not checked.",
    cure: "shrink the `__shared__` arrays, or raise the limit for this kernel in an override",
    key: "limits.shared",
    check: Check::File(|file| ceiling::check(file, Resource::Shared)),
};
