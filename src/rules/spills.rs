use super::engine::ceiling;
use super::{Check, Definition};
use crate::inventory::resource::Resource;

pub(super) const RULE: Definition = Definition {
    summary: "A kernel has more spill instructions than the limit.",
    why: "A spill moves a register to local memory and back. The figure counts the stores and \
        loads in the code, not their bytes or how often they run. Toolkits before 12.9 may not \
        record it; a kernel with a stack is then `unmeasured`.",
    cure: "relax its `__launch_bounds__` or `-maxrregcount`, or keep fewer values live",
    key: "limits.spill-instructions",
    check: Check::File(|file| ceiling::check(file, Resource::Spills)),
};
