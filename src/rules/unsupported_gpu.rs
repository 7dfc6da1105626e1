use super::engine::context::FileContext;
use super::engine::gaps;
use super::{Check, Definition};
use crate::finding::{Finding, Rule};
use crate::gpu::load::Route;

pub(super) const RULE: Definition = Definition {
    summary: "A kernel has no image for a GPU in `gpus`.",
    why: "The launch would fail with \"no kernel image is available for execution on the \
        device\". The driver picks one image for a whole module, a cubin before PTX, so a \
        kernel that `#if __CUDA_ARCH__` leaves out of that image is lost even if another image \
        has it. A pass means that the kernel has an image, not that it works there.",
    cure: "add an architecture that this GPU loads, or scope a deliberate gap with an override \
        and `required-from`",
    key: "gpus",
    check: Check::File(check),
};

fn check(file: &FileContext) -> Vec<Finding> {
    gaps::of_gpus(file, Rule::UnsupportedGpu, Route::None, |gpus| format!("no image for {gpus}"))
}
