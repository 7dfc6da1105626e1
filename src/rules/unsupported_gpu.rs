use super::engine::context::FileContext;
use super::engine::gaps::Gap;
use super::engine::gpu_gaps;
use super::{Check, Definition};
use crate::finding::{Finding, Level, Rule};
use crate::gpu::device::Gpu;
use crate::gpu::load::Route;
use crate::names::Name;

pub(super) const RULE: Definition = Definition {
    summary: "A kernel has no image for a GPU in `gpus`.",
    why: "The launch would fail with \"no kernel image is available for execution on the \
        device\". The driver picks one image for a whole module, a cubin before PTX, so a \
        kernel that `#if __CUDA_ARCH__` leaves out of that image is lost even if another image \
        has it. A pass means that the kernel has an image, not that it works there. Where the \
        only kernels missing are in the image under another return type, this is a warning.",
    cure: "add an architecture that this GPU loads, or scope a deliberate gap with an override \
        and `required-from`",
    key: "gpus",
    check: Check::File(check),
};

/// Bounds a search that is quadratic. Real cases have up to three.
const MOST_RENAMED: usize = 64;

fn check(file: &FileContext) -> Vec<Finding> {
    let finding = |gap: Gap<Vec<Gpu>>| {
        if !is_only_renamed(&gap) {
            return gpu_gaps::finding(file, Rule::UnsupportedGpu, gap, "no image for");
        }
        Finding {
            level: Level::Warning,
            cure: Some("the launch works only if host code asks for that name; keep `__CUDA_ARCH__` out of the kernel's signature".into()),
            ..gpu_gaps::finding(file, Rule::UnsupportedGpu, gap, "another mangled name in the image for")
        }
    };
    gpu_gaps::find(file, Rule::UnsupportedGpu, Route::None).into_iter().map(finding).collect()
}

/// A return type is part of a mangled name, and `enable_if` can change it with the architecture.
/// Of two such names only one is ever launched, and the images do not tell which.
fn is_only_renamed(gap: &Gap<Vec<Gpu>>) -> bool {
    let has_twin = |name: &Name, sm: u32| {
        let mut holders =
            gap.units.iter().filter(|unit| unit.kernels.iter().any(|kernel| kernel.name == name));
        holders.all(|unit| {
            let mut twins = unit
                .kernels
                .iter()
                .filter(|kernel| kernel.name != name && kernel.name.template() == name.template());
            twins.any(|twin| {
                unit.reach(Some(twin), sm, None).is_some()
                    && twin.name.identity() == name.identity()
            })
        })
    };
    (1..=MOST_RENAMED).contains(&gap.kernels.len())
        && gap
            .kernels
            .iter()
            .all(|kernel| gap.lack.iter().all(|gpu| has_twin(&kernel.name, gpu.sm)))
}
