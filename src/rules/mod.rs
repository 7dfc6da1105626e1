//! One small file per rule, each with its page and its check.

mod artifact_size;
mod bank_conflict;
mod code_size;
mod debug_build;
mod device_heap;
mod divergent_barrier;
mod driver_raised;
mod driver_too_old;
mod expired_override;
mod jit_only;
mod leaked_allocation;
mod local_memory;
mod lost_coverage;
mod low_occupancy;
mod missing_arch;
mod missing_barrier;
mod missing_kernel;
mod missing_ptx;
mod no_device_code;
mod registers;
mod resource_growth;
mod shared_memory;
mod spills;
mod uncertain_gpu;
mod uncoalesced_access;
mod unexpected_arch;
mod unknown_image;
mod unlaunchable;
mod unmeasured;
mod unreadable;
mod unsupported_gpu;
mod unused_override;

mod engine;

pub(crate) use engine::judge::{Outcome, Verdict, judge};
pub(crate) use engine::plan::depths;
pub(crate) use no_device_code::holds_code;

use engine::context::{BuildContext, FileContext};

use crate::finding::{Finding, Rule};

pub(crate) struct Definition {
    /// One sentence on what is wrong.
    pub summary: &'static str,
    /// Why it matters, and what exactly is checked. Markdown.
    pub why: &'static str,
    /// A sentence that starts in lower case, to follow "help:".
    pub cure: &'static str,
    /// The policy key that turns it on; empty if it is always on.
    pub key: &'static str,
    check: Check,
}

enum Check {
    File(fn(&FileContext) -> Vec<Finding>),
    Build(fn(&BuildContext) -> Vec<Finding>),
}

pub(crate) fn definition(rule: Rule) -> &'static Definition {
    match rule {
        Rule::ArtifactSize => &artifact_size::RULE,
        Rule::BankConflict => &bank_conflict::RULE,
        Rule::CodeSize => &code_size::RULE,
        Rule::DebugBuild => &debug_build::RULE,
        Rule::DeviceHeap => &device_heap::RULE,
        Rule::DivergentBarrier => &divergent_barrier::RULE,
        Rule::DriverRaised => &driver_raised::RULE,
        Rule::DriverTooOld => &driver_too_old::RULE,
        Rule::ExpiredOverride => &expired_override::RULE,
        Rule::JitOnly => &jit_only::RULE,
        Rule::LeakedAllocation => &leaked_allocation::RULE,
        Rule::LocalMemory => &local_memory::RULE,
        Rule::LostCoverage => &lost_coverage::RULE,
        Rule::LowOccupancy => &low_occupancy::RULE,
        Rule::MissingArch => &missing_arch::RULE,
        Rule::MissingBarrier => &missing_barrier::RULE,
        Rule::MissingKernel => &missing_kernel::RULE,
        Rule::MissingPtx => &missing_ptx::RULE,
        Rule::NoDeviceCode => &no_device_code::RULE,
        Rule::Registers => &registers::RULE,
        Rule::ResourceGrowth => &resource_growth::RULE,
        Rule::SharedMemory => &shared_memory::RULE,
        Rule::Spills => &spills::RULE,
        Rule::UncertainGpu => &uncertain_gpu::RULE,
        Rule::UncoalescedAccess => &uncoalesced_access::RULE,
        Rule::UnexpectedArch => &unexpected_arch::RULE,
        Rule::UnknownImage => &unknown_image::RULE,
        Rule::Unlaunchable => &unlaunchable::RULE,
        Rule::Unmeasured => &unmeasured::RULE,
        Rule::Unreadable => &unreadable::RULE,
        Rule::UnsupportedGpu => &unsupported_gpu::RULE,
        Rule::UnusedOverride => &unused_override::RULE,
    }
}

/// The finding's own cure, or its rule's.
pub(crate) fn cure(finding: &Finding) -> &str {
    finding.cure.as_deref().unwrap_or(definition(finding.rule).cure)
}
