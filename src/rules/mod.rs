//! One file per rule. Each declares its id, default level, page, keys, selectors and what it reads.

mod run;
mod shared;

use std::sync::LazyLock;

pub(crate) use run::judge::{judge, judges_artifacts, snapshot};
pub(crate) use run::launch_coverage::LaunchCoverage;
pub(crate) use run::outcome::{Outcome, Verdict};
pub(crate) use run::plan::Plan;
pub(crate) use run::review::{Regressions, Review};
pub(crate) use shared::finding::{Finding, KernelFact};
pub(crate) use shared::ledger::Tally;
pub(crate) use shared::rule::{DefaultLevel, Rule};
pub(crate) use shared::sources::CheckedSources;

use shared::keys::{ALSO_ARCHS, ARCHS, BASELINE, Coverage, DRIVER, GPUS, WITH};
use unexpected_arch::ALLOWED_ARCHS;

use crate::device_code::BuildCode;
use crate::device_code::matrix::Matrix;
use crate::gpu::{Drivers, SmSelector, Vendor};
use crate::policy::{Policy, RuleName, SettingValue, Typed, Vocabulary};

macro_rules! rules {
    ($($rule:ident,)*) => {
        $(pub(crate) mod $rule;)*

        /// In the order that reports list them: the gravest first.
        pub(crate) static ALL: &[&Rule] = &[$(&$rule::RULE,)*];
    };
}

rules! {
    unreadable,
    no_device_code,
    missing_file,
    lost_file,
    unloadable,
    missing_library,
    missing_symbol,
    bundled_driver,
    shadowed_driver,
    platform_mismatch,
    unknown_image,
    debug_build,
    missing_arch,
    missing_ptx,
    unexpected_arch,
    unsupported_gpu,
    lost_coverage,
    stub_kernel,
    jit_only,
    driver_too_old,
    cuda_mismatch,
    unlaunchable,
    missing_kernel,
    lost_kernel,
    artifact_size,
    unmeasured,
    resource_growth,
    occupancy_drop,
    instruction_change,
    local_memory,
    spills,
    registers,
    shared_memory,
    low_occupancy,
    code_size,
    not_judged,
    uncertain_gpu,
    driver_raised,
    new_dependency,
    overwritten_library,
    unregistered_kernel,
    divergent_barrier,
    missing_barrier,
    leaked_allocation,
    device_heap,
    bank_conflict,
    uncoalesced_access,
    idle_requirement,
    expired_override,
    unused_override,
}

/// What a policy can say.
pub(crate) static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| {
    let mut vocabulary = Vocabulary { keys: Vec::new(), rules: Vec::new() };
    for rule in ALL {
        let can_be_lowered = rule.default != DefaultLevel::Fatal;
        vocabulary.rules.push(RuleName { id: rule.id, selectors: rule.selectors, can_be_lowered });
        for &key in rule.keys {
            if !vocabulary.keys.iter().any(|&known| std::ptr::addr_eq(known, key)) {
                vocabulary.keys.push(key);
            }
        }
    }
    vocabulary
});

pub(crate) fn find(id: &str) -> Option<&'static Rule> {
    ALL.iter().copied().find(|rule| rule.id == id)
}

/// The path of the baseline, which must be read before the rules run.
pub(crate) fn baseline(policy: &Policy) -> Option<SettingValue<'_, String>> {
    policy.top.get(&BASELINE)
}

/// Code for AMD's GPUs is judged only then, or in a build that has no other.
pub(crate) fn names_amd(policy: &Policy) -> bool {
    let mut vendors = Vec::new();
    for layer in policy.layers() {
        for list in
            [&ARCHS, &ALSO_ARCHS, &ALLOWED_ARCHS].map(|key| layer.get(key)).into_iter().flatten()
        {
            vendors.extend(list.value.iter().map(|target| target.vendor()));
        }
        if let Some(list) = layer.get(&GPUS) {
            vendors.extend(list.value.iter().map(|gpu| gpu.vendor()));
        }
    }
    let mut selectors = policy.overrides.iter().flat_map(|item| &item.sm);
    vendors.contains(&Vendor::Amd)
        || selectors.any(|it| matches!(it, SmSelector::Exact(arch) if arch.gfx.is_some()))
}

/// The paths that supply libraries.
pub(crate) fn lenders(policy: &Policy) -> &[Typed<String>] {
    policy.top.get(&WITH).map_or(&[], |with| with.value)
}

/// What a report shows of the policy's GPUs, or of the common ones.
pub(crate) fn matrix(policy: &Policy, build_code: &BuildCode) -> Matrix {
    let gpus = policy.top.get(&GPUS).map_or_else(|| build_code.usual_gpus(), |it| it.value.clone());
    let drivers = policy.top.get(&DRIVER).map_or(Drivers::Any, |it| Drivers::From(*it.value));
    Matrix::new(build_code, gpus, drivers, |file| {
        policy.merged_for(file.place()).settings().coverage(file) == Coverage::File
    })
}
