use super::engine::ceiling;
use super::{Check, Definition};
use crate::inventory::resource::Resource;

pub(super) const RULE: Definition = Definition {
    summary: "A kernel uses more registers per thread than the limit.",
    why: "Registers decide how many warps an SM holds at once, and how large a block can launch \
        at all. The count differs by architecture, so each cubin is judged.",
    cure: "cap it with `__launch_bounds__` or `__maxnreg__`, or raise the limit for this kernel \
        in an override",
    key: "limits.registers",
    check: Check::File(|file| ceiling::check(file, Resource::Registers)),
};
