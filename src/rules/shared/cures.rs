//! The build change that closes a gap.

use super::context::FileContext;
use crate::gpu::driver::{Driver, Need};
use crate::gpu::route::route;
use crate::gpu::{Device, Gpu, Route, Target, Vendor, arch_list};
use crate::prose;

/// In place of any other, for a file that the reader's build does not compile.
pub(in crate::rules) const FOR_VENDORED: &str = "ship a release of this library that meets the \
    policy, since another project builds it; or leave it out with `exclude`";

/// The change of toolkit, if the one that built `file` cannot target all of `devices`.
pub(in crate::rules) fn other_toolkit(
    file: &FileContext,
    devices: impl Iterator<Item = Device>,
) -> Option<String> {
    let used = file.code.file.inventory.images().filter_map(|image| image.toolkit).max()?;
    let out_of_reach = |device: Device| {
        let first = device.first_toolkit().filter(|_| !device.is_target_of(used))?;
        let cure = match device.last_toolkit_major() {
            Some(last) if used >= first => format!("CUDA {last}"),
            _ => format!("CUDA {first} or later"),
        };
        Some(format!(
            "build with {cure}, since CUDA {used} cannot target {device}; or stop requiring it"
        ))
    };
    devices.filter_map(out_of_reach).next()
}

/// For something that the `last` driver of a retired GPU lacks.
pub(in crate::rules) fn for_retired(need: Need, last: Driver) -> String {
    match need {
        Need::Zstd => "compress with LZ4, by passing `-compress-mode=speed` to nvcc".into(),
        Need::Import(..) => "look the function up with `cuGetProcAddress` where it is needed, or \
            stop requiring this GPU"
            .into(),
        _ => format!("build for this GPU with CUDA {} or earlier, or stop requiring it", last.0),
    }
}

/// The change that adds `targets`, in the words of each build system.
pub(in crate::rules) fn how_to_add(file: &FileContext, targets: &[Target]) -> String {
    let (amds, nvidias): (Vec<Target>, Vec<Target>) =
        targets.iter().partition(|it| it.vendor() == Vendor::Amd);
    if let [first, others @ ..] = &amds[..] {
        let cure = format!(
            "add `{}` to PYTORCH_ROCM_ARCH or CMAKE_HIP_ARCHITECTURES, or `--offload-arch={first}`{} to hipcc",
            prose::join(&amds, ";"),
            if others.is_empty() { "" } else { " and the like" },
        );
        return if nvidias.is_empty() {
            cure
        } else {
            format!("{}; and {cure}", how_to_add(file, &nvidias))
        };
    }
    if let Some(cure) = other_toolkit(file, targets.iter().map(|target| target.device())) {
        return cure;
    }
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
pub(in crate::rules) fn how_to_reach(file: &FileContext, gpus: &[Gpu]) -> String {
    let mut devices: Vec<Device> = gpus.iter().map(|gpu| gpu.device).collect();
    devices.sort_unstable();
    let mut targets: Vec<Target> = Vec::new();
    for device in devices {
        if !targets.iter().any(|&target| route(target, device, None) == Some(Route::Native)) {
            targets.push(Target::Cubin(device.arch()));
        }
    }
    how_to_add(file, &targets)
}
