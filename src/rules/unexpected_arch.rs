use super::engine::context::FileContext;
use super::engine::gaps;
use super::{Check, Definition};
use crate::finding::{Finding, Origin, Rule};
use crate::gpu::Target;
use crate::gpu::table::current_number;
use crate::policy::Settings;
use crate::prose;

pub(super) const RULE: Definition = Definition {
    summary: "A kernel's module has a cubin outside `allowed-archs`.",
    why: "A stray cubin usually means that one file missed the project's flags and got nvcc's \
        default: sm_52 in CUDA 12, sm_75 in CUDA 13. Otherwise it is size that nobody asked \
        for. Only the number is compared, so allowing 90 allows sm_90a.",
    cure: "give this file the same `-gencode` flags or CUDA_ARCHITECTURES as the rest, or allow \
        the architecture",
    key: "allowed-archs",
    check: Check::File(check),
};

pub(super) fn excess<'a>(
    held: &[Target],
    settings: &'a Settings,
) -> Option<(Vec<Target>, &'a Origin)> {
    let allowed = settings.allowed_archs.get()?;
    let number = |target: &Target| current_number(target.arch().number);
    let is_stray = |image: &Target| {
        !image.is_ptx() && !allowed.value.iter().any(|allowed| number(allowed) == number(image))
    };
    Some((gaps::some(held.iter().copied().filter(is_stray))?, &allowed.origin))
}

fn check(file: &FileContext) -> Vec<Finding> {
    if !file.may_have(|settings| settings.allowed_archs.get().is_some()) {
        return Vec::new();
    }
    let gaps = gaps::find(file, Rule::UnexpectedArch, |unit, _, settings| {
        excess(&unit.targets(), settings)
    });
    let finding = |gap: gaps::Gap<Vec<Target>>| {
        let stray = gap.lack.clone();
        let predicate = format!("code for {}, which is not allowed", prose::list(&stray));
        Finding {
            missing: Vec::new(),
            ..gap.finding(file, Rule::UnexpectedArch, &stray, &predicate)
        }
    };
    gaps.into_iter().map(finding).collect()
}
