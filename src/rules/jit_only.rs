use super::engine::context::FileContext;
use super::engine::gaps;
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
    gaps::of_gpus(file, Rule::JitOnly, Route::Jit, |gpus| format!("only PTX for {gpus}"))
}
