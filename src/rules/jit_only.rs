use super::engine::context::FileContext;
use super::engine::gpu_gaps;
use super::{Check, Definition};
use crate::finding::{Finding, Rule};
use crate::gpu::load::Route;

pub(super) const RULE: Definition = Definition {
    summary: "A kernel reaches a GPU only through PTX.",
    why: "The driver then compiles the module at first use, which can take minutes, needs a \
        driver as new as the PTX, and leaves its registers and stack unknown.",
    cure: "add a cubin for this GPU's architecture",
    key: "jit",
    check: Check::File(check),
};

fn check(file: &FileContext) -> Vec<Finding> {
    let gaps = gpu_gaps::find(file, Rule::JitOnly, Route::Jit).into_iter();
    gaps.map(|gap| gpu_gaps::finding(file, Rule::JitOnly, gap, "only PTX for")).collect()
}
