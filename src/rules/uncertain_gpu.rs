use super::engine::context::FileContext;
use super::engine::gpu_gaps;
use super::{Check, Definition};
use crate::finding::{Finding, Rule};
use crate::gpu::load::Route;

pub(super) const RULE: Definition = Definition {
    summary: "Sources disagree on whether an image loads on a GPU.",
    why: "NVIDIA's tools refuse sm_80 and sm_86 cubins for Jetson Orin (sm_87) before CUDA 13.2 \
        and accept them from then on, and field reports go both ways for CUDA 13.0. Stating \
        `driver` settles it: CUDA 12 makes it `unsupported-gpu`, and 13.2 or later passes.",
    cure: "add the GPU's own architecture or PTX, or state a `driver` of CUDA 13.2 or later",
    key: "gpus",
    check: Check::File(check),
};

fn check(file: &FileContext) -> Vec<Finding> {
    let gaps = gpu_gaps::find(file, Rule::UncertainGpu, Route::Uncertain).into_iter();
    gaps.map(|gap| {
        gpu_gaps::finding(file, Rule::UncertainGpu, gap, "only a cubin that may not load on")
    })
    .collect()
}
