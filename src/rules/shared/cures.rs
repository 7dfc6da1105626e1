//! The build change that closes a gap.

use super::context::FileContext;
use crate::gpu::driver::{Driver, Need};
use crate::gpu::route::route;
use crate::gpu::{Device, Gpu, Route, Target, Vendor, arch_list};
use crate::prose;

/// The change of toolkit, if the one that built `file` cannot target all of `devices`.
pub(in crate::rules) fn other_toolkit(
    file: &FileContext,
    devices: impl Iterator<Item = Device>,
) -> Option<String> {
    let used = file.code.file.inventory.images().filter_map(|image| image.toolkit).max()?;
    for device in devices {
        let Some(first) = device.first_toolkit() else { continue };
        if device.is_target_of(used) {
            continue;
        }
        let toolkit = match device.last_toolkit_major() {
            Some(last) if used >= first => format!("CUDA {last}"),
            _ => format!("CUDA {first} or later"),
        };
        return Some(format!(
            "build with {toolkit}, since CUDA {used} cannot target {device}; or stop requiring it"
        ));
    }
    None
}

/// For something that takes a newer driver. `None` where only another toolkit would do.
pub(in crate::rules) fn for_need(need: Need) -> Option<String> {
    let cure = match need {
        Need::Zstd => {
            "compress with LZ4, by passing `-compress-mode=speed` to nvcc, or require the newer driver"
        }
        Need::Concat => "build without `-concat`, or require the newer driver",
        Need::Ptx(_) => {
            "add a cubin for these GPUs so that they need no PTX, or build with an older toolkit"
        }
        Need::Runtime(_) => {
            "link the runtime of an older CUDA, and check that the build found the toolkit \
             that you meant; or require the newer driver"
        }
        Need::Import(..) => {
            "look the function up with `cuGetProcAddress` where it is needed, or move its \
             callers to a module of their own, with a newer `driver` in an override"
        }
        Need::Parameters => {
            "pass the large arguments through a pointer to device memory, or require the newer driver"
        }
        Need::HiddenPtx => "leave out the PTX with a suffix, or add a cubin for these GPUs",
        Need::Toolkit(_) | Need::Release(_) => return None,
    };
    Some(cure.into())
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
    let mut torch = Vec::new();
    let mut cmake = Vec::new();
    for target in targets {
        torch.push(arch_list::dotted(target.arch()) + if target.is_ptx() { "+PTX" } else { "" });
        cmake.push(format!(
            "{}-{}",
            target.arch(),
            if target.is_ptx() { "virtual" } else { "real" }
        ));
    }
    let nvcc = targets.first().map(|it| format!("-gencode arch=compute_{},code={it}", it.arch()));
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
