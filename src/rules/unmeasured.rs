use std::collections::{BTreeMap, HashSet};

use super::engine::context::FileContext;
use super::engine::{ceiling, gaps, launch, templates};
use super::{Check, Definition};
use crate::catalog::Row;
use crate::finding::{Finding, KernelFact, Origin, Rule};
use crate::inventory::resource::Resource;
use crate::policy::Settings;
use crate::prose;

pub(super) const RULE: Definition = Definition {
    summary: "A ceiling applies to a kernel whose figure is not known.",
    why: "A pass means that it was checked. PTX has no register count or final stack size, \
        `-rdc` figures are only lower bounds before the device link, and older toolkits do not \
        record spills. A module that holds only LTO-IR or Tile IR does not even show its \
        kernels, so it is unmeasured under any requirement.",
    cure: "check a linked build that has cubins, or lift the ceiling for these kernels with \
        `none` in an override",
    key: "limits, block-size, min-occupancy",
    check: Check::File(check),
};

/// Any register count fits a block of this size.
const ALWAYS_LAUNCHABLE: u32 = 256;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    PtxOnly,
    CompiledOnTheGpu,
    NotLinked,
    NotRecorded(Resource),
}

impl Reason {
    fn words(self) -> (String, &'static str) {
        match self {
            Self::PtxOnly => ("is PTX only".into(), "add a cubin, which is where the figures are"),
            Self::CompiledOnTheGpu => {
                ("reaches a listed GPU only as PTX".into(), "add a cubin for each GPU in `gpus`")
            }
            Self::NotLinked => (
                "awaits its device link".into(),
                "check the linked library, or add the `-dlink` object",
            ),
            Self::NotRecorded(resource) => (
                format!("comes from a toolkit that did not record its {}", resource.noun()),
                "build with CUDA 12.9 or later",
            ),
        }
    }
}

fn check(file: &FileContext) -> Vec<Finding> {
    let mut groups: BTreeMap<_, (&Origin, Vec<KernelFact>, HashSet<_>)> = BTreeMap::new();
    if file.may_have(|settings| settings.has_limit() || settings.has_launch_requirement()) {
        for row in file.subject.rows() {
            let settings = file.settings_of(&row);
            if let Some(((reason, origin), level)) =
                reason(&row, settings).zip(settings.level(Rule::Unmeasured))
            {
                let (_, kernels, seen) =
                    groups.entry((level, reason)).or_insert((origin, Vec::new(), HashSet::new()));
                if seen.insert(row.kernel.name) {
                    kernels.push(KernelFact {
                        image: Some(row.slot.target.to_string()),
                        ..gaps::fact(row.kernel)
                    });
                }
            }
        }
    }
    let mut findings = Vec::from_iter(opaque(file));
    for ((level, reason), (origin, kernels, _)) in groups {
        let (why, cure) = reason.words();
        let message = match &kernels[..] {
            [only] => {
                format!("`{}` cannot be measured: it {why}", only.name.short(templates::NAME_WIDTH))
            }
            _ => {
                format!("{} cannot be measured: each {why}", prose::count(kernels.len(), "kernel"))
            }
        };
        findings.push(Finding {
            details: templates::count_by_template(&kernels),
            cure: Some(format!("{cure}; or lift the ceiling with `none` in an override")),
            subject: why,
            origin: Some(origin.clone()),
            kernels,
            ..file.finding(Rule::Unmeasured, level, message)
        });
    }
    findings
}

fn reason<'a>(row: &Row, settings: &'a Settings) -> Option<(Reason, &'a Origin)> {
    let block_size =
        settings.block_size.get().filter(|_| settings.level(Rule::Unlaunchable).is_some());
    let occupancy =
        settings.min_occupancy.get().filter(|_| settings.level(Rule::LowOccupancy).is_some());
    let launch = occupancy.map(|set| &set.origin).or(block_size.map(|set| &set.origin));
    let needed = |resource: Resource| {
        let limit = settings
            .limit(resource)
            .filter(|_| settings.level(ceiling::rule_of(resource)).is_some());
        limit.map(|limit| &limit.origin).or(launch.filter(|_| resource == Resource::Registers))
    };
    if row.is_measured() {
        let mut unknown =
            Resource::ALL.into_iter().filter(|resource| resource.of(row.function).is_none());
        return unknown
            .find_map(|resource| Some((Reason::NotRecorded(resource), needed(resource)?)));
    }
    let origin = Resource::ALL.into_iter().find_map(needed)?;
    if row.unit.is_prelink || !row.slot.target.is_ptx() {
        return Some((Reason::NotLinked, origin));
    }
    if row.unit.is_ptx_only(row.kernel) {
        return Some((Reason::PtxOnly, origin));
    }
    // The driver's compiler honours a declared bound, so only an unbounded kernel can fail to launch.
    let is_bounded = row.function.max_threads.or(row.function.required_threads).is_some();
    let is_open = occupancy.is_some()
        || block_size.is_some_and(|size| size.value > ALWAYS_LAUNCHABLE && !is_bounded);
    let is_picked = settings.gpus.get().is_some() && !launch::gpus_of(row, settings).is_empty();
    launch.filter(|_| is_open && is_picked).map(|origin| (Reason::CompiledOnTheGpu, origin))
}

fn opaque(file: &FileContext) -> Option<Finding> {
    let count = file.subject.units.iter().filter(|unit| unit.is_opaque).count();
    let is_required = file.settings().has_requirement() || file.policy.baseline.is_some();
    let level = file.settings().level(Rule::Unmeasured).filter(|_| count > 0 && is_required)?;
    let message =
        format!("{} with only LTO-IR or Tile IR cannot be measured", prose::count(count, "module"));
    Some(Finding {
        cure: Some(
            "check the build after its device link, or add a cubin with `code=sm_XY`".into(),
        ),
        subject: "opaque".into(),
        ..file.finding(Rule::Unmeasured, level, message)
    })
}
