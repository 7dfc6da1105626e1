use super::engine::context::FileContext;
use super::engine::{cures, gaps};
use super::{Check, Definition};
use crate::finding::{Finding, Origin, Rule};
use crate::gpu::load::meets;
use crate::gpu::{Arch, Target};
use crate::policy::Settings;
use crate::prose;

pub(super) const RULE: Definition = Definition {
    summary: "A kernel's module lacks required PTX.",
    why: "PTX is what a driver compiles for a GPU that is newer than every cubin. `require-ptx` \
        asks for any PTX without an `a` or `f` suffix, since suffixed PTX stays within one GPU \
        or family; PTX named in `archs` must be there exactly. After a device link, the PTX of \
        the pre-link modules counts if every one of them has it.",
    cure: "add `+PTX` to the newest entry of TORCH_CUDA_ARCH_LIST, or a `-virtual` entry to \
        CMAKE_CUDA_ARCHITECTURES",
    key: "require-ptx, archs",
    check: Check::File(check),
};

/// An empty list stands for any PTX without a suffix.
pub(super) fn lack<'a>(
    held: &[Target],
    settings: &'a Settings,
) -> Option<(Vec<Target>, &'a Origin)> {
    let is_missing =
        |required: &Target| required.is_ptx() && !held.iter().any(|&image| meets(image, *required));
    let named = gaps::some(settings.required_targets().filter(is_missing));
    let portable = || {
        settings.portable_ptx_origin().filter(|_| !held.iter().any(|image| image.is_portable_ptx()))
    };
    match named {
        Some(named) => Some((named, &settings.archs.get()?.origin)),
        None => Some((Vec::new(), portable()?)),
    }
}

fn check(file: &FileContext) -> Vec<Finding> {
    if !file.may_have(Settings::has_image_requirement) {
        return Vec::new();
    }
    let gaps =
        gaps::find(file, Rule::MissingPtx, |unit, _, settings| lack(&unit.targets(), settings));
    let newest = file
        .subject
        .file
        .inventory
        .images()
        .filter_map(|image| Some(image.target()?.arch().number))
        .max();
    let finding = |gap: gaps::Gap<Vec<Target>>| {
        let named = gap.lack.clone();
        if named.is_empty() {
            let cure = newest.and_then(|number| {
                gap.unless_pooled(cures::how_to_add(&[Target::Ptx(Arch::new(number, None))]))
            });
            return Finding {
                cure,
                ..gap.finding(
                    file,
                    Rule::MissingPtx,
                    &["ptx"],
                    "no PTX that future GPUs can compile",
                )
            };
        }
        let predicate = format!("no PTX for {}", prose::list(&named));
        Finding {
            cure: gap.unless_pooled(cures::how_to_add(&named)),
            ..gap.finding(file, Rule::MissingPtx, &named, &predicate)
        }
    };
    gaps.into_iter().map(finding).collect()
}
