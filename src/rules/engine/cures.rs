//! The build change that closes a gap.

use crate::gpu::device::Gpu;
use crate::gpu::load::{self, Route};
use crate::gpu::{Arch, Target, arch_list};
use crate::prose;

/// The change that adds `targets`, in the words of each build system.
pub(in crate::rules) fn how_to_add(targets: &[Target]) -> String {
    let torch = targets
        .iter()
        .map(|target| arch_list::dotted(target.arch()) + if target.is_ptx() { "+PTX" } else { "" });
    let cmake = targets.iter().map(|target| {
        format!("{}-{}", target.arch(), if target.is_ptx() { "virtual" } else { "real" })
    });
    let nvcc = targets
        .iter()
        .take(1)
        .map(|target| format!("-gencode arch=compute_{},code={target}", target.arch()));
    format!(
        "add `{}` to TORCH_CUDA_ARCH_LIST, `{}` to CMAKE_CUDA_ARCHITECTURES, or `{}`{} to nvcc",
        prose::join(torch, " "),
        prose::join(cmake, ";"),
        prose::join(nvcc, " "),
        if targets.len() > 1 { " and the like" } else { "" },
    )
}

/// Like `how_to_add`, with the fewest cubins that serve `gpus`.
pub(in crate::rules) fn how_to_reach(gpus: &[Gpu]) -> String {
    let mut sms: Vec<u32> = gpus.iter().map(|gpu| gpu.sm).collect();
    sms.sort_unstable();
    let mut targets: Vec<Target> = Vec::new();
    for sm in sms {
        if !targets.iter().any(|&target| load::route(target, sm, None) == Route::Native) {
            targets.push(Target::Cubin(Arch::new(sm, None)));
        }
    }
    how_to_add(&targets)
}
