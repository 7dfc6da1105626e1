//! The launches that `unlaunchable` and `low-occupancy` judge: the policy's, and the sources'.
//!
//! A `LaunchCase` is one cubin of one kernel, on one GPU, at one block size. `block-size: 512` gives a
//! case for every kernel, and `k<<<g, 256>>>` in the sources gives cases for `k`. Where a launch may
//! start any of several instantiations, the one that fares best is judged, so that a finding is certain.

use std::collections::{BTreeMap, HashMap, HashSet};

use cudagate_source::SkipReason;

use super::context::FileContext;
use super::finding::Finding;
use super::keys::{BLOCK_SIZE, GPUS, SOURCES};
use super::ledger::{Judged, Mark, RuleOutput, Unknown};
use super::sites::{Certainty, Site};
use super::sources::location;
use super::templates::{self, Breach, TemplateGroup};
use crate::device_code::{NoFigure, Row};
use crate::diagnostic::{Level, Origin};
use crate::gpu::Gpu;
use crate::gpu::occupancy::{DEFAULT_SHARED_BYTES, LaunchNeeds, MAX_BLOCK_SIZE, MAX_LOCAL_BYTES};
use crate::inventory::resource::Resource;
use crate::load::load;
use crate::names::Name;
use crate::policy::{AnyKey, Settings};

/// For `min-occupancy`, where neither the policy nor the kernel gives a block size.
const USUAL_BLOCK_SIZES: [u32; 6] = [32, 64, 128, 256, 512, 1024];

const MAX_BLOCK_DEPTH: u32 = 64;

/// One kernel's cubin on one GPU.
pub(in crate::rules) struct LaunchCase<'a> {
    pub row: Row<'a>,
    pub settings: Settings<'a>,
    pub gpu: Gpu,
    pub launch: LaunchNeeds,
    /// What gave the block size; `None` if the kernel did, or it is the best of the usual ones.
    pub origin: Option<&'a Origin>,
    /// The launch in the sources, if that gave the block size.
    pub site: Option<&'a Site<'a>>,
}

/// A limit on the block that holds whatever resources the kernel uses.
pub(in crate::rules) struct Bound {
    pub threads: u32,
    /// Whose limit it is, to stand before "128 threads".
    pub source: &'static str,
    /// To follow "launch it with 128 threads".
    pub leeway: &'static str,
}

/// What keeps a kernel from being launched.
pub(in crate::rules) enum Obstacle {
    Bound(Bound),
    Stack(u32),
    Shared,
    Registers,
    NoOptIn,
}

impl LaunchCase<'_> {
    pub fn obstacle(&self) -> Option<Obstacle> {
        let launch = self.launch;
        match (self.broken_bound(), self.row.function.local_bytes) {
            (Some(bound), _) => Some(Obstacle::Bound(bound)),
            (_, Some(local)) if local > MAX_LOCAL_BYTES => Some(Obstacle::Stack(local)),
            _ if launch.shared_bytes > launch.max_shared_bytes() => Some(Obstacle::Shared),
            _ if launch.occupancy().active_blocks == 0 => Some(Obstacle::Registers),
            _ => self.lacks_opt_in().then_some(Obstacle::NoOptIn),
        }
    }

    /// PTX has no register count, but can still break a bound or ask for too much shared memory.
    pub fn can_be_judged(&self) -> bool {
        self.row.is_measured() || self.obstacle().is_some()
    }

    pub fn dynamic_shared(&self) -> u32 {
        self.site.map_or(0, Site::dynamic_shared)
    }

    /// Whether a launch in the sources takes more shared memory than its kernel is seen to opt in to.
    fn exceeds_opt_in(&self) -> bool {
        let Some(Site { instance, .. }) = self.site else { return false };
        let allowed = instance.opted_in.bytes.unwrap_or(0);
        self.launch.shared_bytes > DEFAULT_SHARED_BYTES
            && instance.dynamic_shared.is_some_and(|it| it > allowed)
    }

    /// Whether a launch of one of several kernels is surer to work with this one than with `other`, or as sure.
    fn fares_as_well_as(&self, other: &Self) -> bool {
        if self.broken_bound().is_some() || other.broken_bound().is_some() {
            return other.broken_bound().is_some();
        }
        // What is not measured may fit.
        if self.row.is_measured() != other.row.is_measured() {
            return other.row.is_measured();
        }
        let warps = self.launch.occupancy().active_warps;
        let other_warps = other.launch.occupancy().active_warps;
        if (warps == 0) != (other_warps == 0) {
            return other_warps == 0;
        }
        if self.lacks_opt_in() != other.lacks_opt_in() {
            return other.lacks_opt_in();
        }
        warps >= other_warps
    }

    fn lacks_opt_in(&self) -> bool {
        self.exceeds_opt_in() && self.site.is_some_and(|site| !site.instance.opted_in.may_be_more)
    }

    /// What of a launch in the sources was not understood, so that it is not known to work.
    pub fn doubt(&self) -> Option<&SkipReason> {
        self.site?
            .instance
            .shared_doubt
            .as_ref()
            .or(self.exceeds_opt_in().then_some(&SkipReason::UnknownOptIn))
    }

    /// The limit that a launch in the sources breaks.
    pub fn broken_bound(&self) -> Option<Bound> {
        let site = self.site.filter(|site| site.certainty != Certainty::SharedOnly)?;
        let function = self.row.function;
        let asked = site.threads();
        let depth = site.block[2];
        let (threads, source, leeway) = match (function.required_threads, function.max_threads) {
            (Some(exact), _) if asked != exact => (exact, "the kernel requires exactly", ""),
            (_, Some(most)) if asked > most => {
                (most, "`__launch_bounds__` allows", " or fewer, or raise its `__launch_bounds__`")
            }
            _ if asked > MAX_BLOCK_SIZE => (MAX_BLOCK_SIZE, "a block can have", " or fewer"),
            _ if depth > MAX_BLOCK_DEPTH => {
                (MAX_BLOCK_DEPTH, "along z, a block can have", " or fewer along z")
            }
            _ => return None,
        };
        Some(Bound { threads, source, leeway })
    }
}

/// What a rule makes of each case. `None` if the case meets it.
pub(in crate::rules) type Test<'a> =
    fn(LaunchCase<'a>, Level) -> Option<Breach<'a, LaunchCase<'a>>>;

const COMPILED_ON_THE_GPU: NoFigure = NoFigure {
    why: "reaches a listed GPU only as PTX",
    cure: "add a cubin for each GPU in `gpus`",
};

/// One of the two rules.
pub(in crate::rules) struct LaunchRule<'a> {
    pub key: &'static dyn AnyKey,
    /// Whether the launches in `sources` are judged where `key` is not set.
    pub judges_every_launch: bool,
    /// Whether the driver could compile this PTX to something that breaks the rule.
    pub could_break: fn(&Row, Settings) -> bool,
    pub test: Test<'a>,
}

/// One finding for each template that breaks the policy's block size, and one for each launch.
pub(in crate::rules) fn check<'a>(
    file: &'a FileContext<'a>,
    output: &mut RuleOutput<'a>,
    rule: &LaunchRule<'a>,
    finding: impl Fn(&TemplateGroup<LaunchCase>) -> Finding,
) {
    let mut of_sites = site_cases(file, &file.sites);
    let launched: HashSet<usize> = of_sites.iter().map(|case| case.row.kernel.index).collect();
    if rule.judges_every_launch {
        of_sites.extend(site_cases(file, &file.other_sites.shared_only));
        record_worst_cases(file, output);
    }
    let mut by_launch: BTreeMap<_, Vec<LaunchCase>> = BTreeMap::new();
    for case in of_sites {
        by_launch.entry(case.site.map(|site| site.index)).or_default().push(case);
    }
    let mut of_policy = policy_cases(file, output, rule);
    // A block size that was only assumed gives way to a real one.
    of_policy.retain(|case| case.origin.is_some() || !launched.contains(&case.row.kernel.index));
    for cases in [of_policy].into_iter().chain(by_launch.into_values()) {
        let breaches = cases.into_iter().filter_map(|case| judge(file, output, rule, case));
        for group in templates::group(breaches) {
            let mut finding = finding(&group);
            if let Some(site) = group.worst().more.site {
                finding.source = Some(location(site.file, site.launch.position));
                finding.subject += &format!(" from {}", site.launch.function);
                if let Some((path, line)) = &site.instance.caller {
                    finding.details.push(format!("as called from {path}:{line}"));
                }
            }
            output.findings.push(finding);
        }
    }
}

/// A launch that fits at its worst has met the requirement, and one that does not is not judged.
fn record_worst_cases<'a>(file: &'a FileContext<'a>, output: &mut RuleOutput<'a>) {
    let cases = Vec::from_iter(rivals(file, &file.other_sites.worst_cases).into_iter().flatten());
    let mut unfit = HashSet::new();
    for case in &cases {
        if let Some(site) = case.site
            && (case.obstacle().is_some() || case.doubt().is_some())
        {
            unfit.insert(site.index);
        }
    }
    for case in cases {
        if let Some(site) = case.site
            && !unfit.contains(&site.index)
            && case.can_be_judged()
            && let Some(sources) = case.settings.requirement(&SOURCES)
            && output.level(case.settings).is_some()
        {
            output.record(sources, Judged::other(site.index), Mark::Met);
        }
    }
}

fn judge<'a>(
    file: &'a FileContext<'a>,
    output: &mut RuleOutput<'a>,
    rule: &LaunchRule<'a>,
    case: LaunchCase<'a>,
) -> Option<Breach<'a, LaunchCase<'a>>> {
    let LaunchCase { row, settings, site, .. } = case;
    let level = output.level(settings)?;
    let is_in_doubt = rule.judges_every_launch && case.doubt().is_some();
    let breach = (rule.test)(case, level);
    let mark = Mark::broken_if(breach.is_some());
    match site.zip(settings.requirement(&SOURCES)) {
        // Shared memory that fits says nothing of the block.
        Some((site, _))
            if (site.certainty == Certainty::SharedOnly || is_in_doubt) && breach.is_none() => {}
        Some((site, sources)) if rule.judges_every_launch => {
            output.record(sources, Judged::other(site.index), mark);
        }
        _ => {
            let setting = settings.requirement(rule.key)?;
            output.record(setting, Judged::row(setting, file, &row), mark);
        }
    }
    breach
}

/// For each launch and GPU, the kernel that fares best of those that it may start.
/// What fails for that one fails for certain.
fn site_cases<'a>(file: &'a FileContext<'a>, sites: &'a [Site<'a>]) -> Vec<LaunchCase<'a>> {
    let mut chosen = Vec::new();
    for cases in rivals(file, sites) {
        let best = cases
            .into_iter()
            .reduce(|best, case| if case.fares_as_well_as(&best) { case } else { best });
        chosen.extend(best.filter(LaunchCase::can_be_judged));
    }
    chosen
}

/// For each launch and GPU, all the kernels that it may start.
pub(in crate::rules) fn rivals<'a>(
    file: &'a FileContext<'a>,
    sites: &'a [Site<'a>],
) -> Vec<Vec<LaunchCase<'a>>> {
    if sites.is_empty() {
        return Vec::new();
    }
    let mut rows: HashMap<&Name, Vec<Row>> = HashMap::new();
    for row in file.code.rows() {
        rows.entry(row.kernel.name).or_default().push(row);
    }
    let origin = file
        .policy
        .top
        .get(&SOURCES)
        .and_then(|sources| sources.value.first())
        .map(|glob| &glob.origin);
    let mut all = Vec::new();
    let mut by_list: HashMap<*const &Name, Vec<(Row, Gpu)>> = HashMap::new();
    for site in sites {
        let mut rivals: BTreeMap<_, Vec<LaunchCase>> = BTreeMap::new();
        let all_rows = site.kernels.iter().filter_map(|name| rows.get(name)).flatten().copied();
        for &(row, gpu) in
            &*by_list.entry(site.kernels.as_ptr()).or_insert_with(|| distinct(file, all_rows))
        {
            let mut launch = launch_of(&row, gpu, site.threads());
            launch.shared_bytes = launch.shared_bytes.saturating_add(site.dynamic_shared());
            let case = LaunchCase {
                row,
                settings: file.settings_of(&row),
                gpu,
                launch,
                origin,
                site: Some(site),
            };
            rivals.entry((gpu.device, row.slot.target)).or_default().push(case);
        }
        all.extend(rivals.into_values());
    }
    all
}

/// Each row with each GPU that takes it. Of kernels that any launch fits alike, the last stands for all.
fn distinct<'a>(
    file: &'a FileContext<'a>,
    rows: impl Iterator<Item = Row<'a>>,
) -> Vec<(Row<'a>, Gpu)> {
    let mut distinct = Vec::new();
    let mut places = HashMap::new();
    for row in rows {
        let it = row.function;
        let figures =
            [it.registers, it.shared_bytes, it.barriers, it.max_threads, it.required_threads];
        let selection = file.selections.index_of(Some(row.kernel.index));
        for gpu in gpus_of(file, &row, file.settings_of(&row)) {
            let key =
                (figures, it.has_huge_stack(), row.is_measured(), row.slot.target, selection, gpu);
            let place = *places.entry(key).or_insert(distinct.len());
            if place == distinct.len() {
                distinct.push((row, gpu));
            } else {
                distinct[place] = (row, gpu);
            }
        }
    }
    distinct
}

pub(in crate::rules) fn launch_of(row: &Row, gpu: Gpu, block_size: u32) -> LaunchNeeds {
    LaunchNeeds {
        device: gpu.device,
        block_size,
        registers: row.function.registers.unwrap_or(0),
        shared_bytes: row.function.shared_bytes.unwrap_or(0),
        barriers: row.function.barriers.unwrap_or(0),
        scalar_registers: row.function.scalar_registers,
    }
}

/// Each measured image on every listed GPU that would pick it or, with no list, on its own SM.
fn policy_cases<'a>(
    file: &'a FileContext<'a>,
    output: &mut RuleOutput<'a>,
    rule: &LaunchRule<'a>,
) -> Vec<LaunchCase<'a>> {
    let mut cases = Vec::new();
    for row in file.code.rows() {
        let settings = file.settings_of(&row);
        let Some(setting) = settings.requirement(rule.key) else { continue };
        if output.level(settings).is_none() {
            continue;
        }
        if output.measure(file, row, setting, Resource::Registers).is_none() {
            let is_beside_a_cubin = row.figure(Resource::Registers).is_ok();
            if is_beside_a_cubin
                && settings.get(&GPUS).is_some()
                && !gpus_of(file, &row, settings).is_empty()
            {
                if (rule.could_break)(&row, settings) {
                    output.cannot_measure(Unknown {
                        file,
                        row,
                        setting,
                        reason: COMPILED_ON_THE_GPU,
                    });
                } else {
                    output.record(setting, Judged::row(setting, file, &row), Mark::Met);
                }
            }
            continue;
        }
        let asked = settings.get(&BLOCK_SIZE);
        let origin = asked.as_ref().map(|asked| &asked.setting.origin);
        let bounded =
            asked.map(|asked| *asked.value).into_iter().chain(row.function.max_threads).min();
        for gpu in gpus_of(file, &row, settings) {
            let launch = match row.function.required_threads.or(bounded) {
                Some(block_size) => launch_of(&row, gpu, block_size),
                None => best_usual_launch(&row, gpu),
            };
            cases.push(LaunchCase { row, settings, gpu, launch, origin, site: None });
        }
    }
    cases
}

fn best_usual_launch(row: &Row, gpu: Gpu) -> LaunchNeeds {
    let [mut best, larger @ ..] = USUAL_BLOCK_SIZES.map(|size| launch_of(row, gpu, size));
    for launch in larger {
        if launch.occupancy().active_warps >= best.occupancy().active_warps {
            best = launch;
        }
    }
    best
}
pub(in crate::rules) fn gpus_of(file: &FileContext, row: &Row, settings: Settings) -> Vec<Gpu> {
    if settings.get(&GPUS).is_none() {
        return vec![row.slot.target.device().into()];
    }
    let mut gpus = Vec::new();
    for (gpu, _) in settings.required_gpus() {
        let loading =
            load(Some(row.set.code(Some(row.kernel))), &file.code.host, settings.machine(gpu));
        // A pool can hold several images for one target, and host code may load any of them.
        if loading.image.is_some_and(|image| image.target == row.slot.target)
            && !loading.is_unused()
        {
            gpus.push(gpu);
        }
    }
    gpus
}
