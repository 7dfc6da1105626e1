//! The launches that `unlaunchable` and `low-occupancy` judge: the policy's, and the sources'.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::code::location;
use super::context::FileContext;
use super::sites::Site;
use super::templates::{self, Breach, Group};
use crate::catalog::Row;
use crate::finding::{Finding, Origin};
use crate::gpu::device::Gpu;
use crate::gpu::occupancy::{Launch, MAX_BLOCK_SIZE};
use crate::names::Name;
use crate::policy::Settings;

/// For `min-occupancy`, where neither the policy nor the kernel gives a block size.
const USUAL_BLOCK_SIZES: [u32; 6] = [32, 64, 128, 256, 512, 1024];

const MAX_BLOCK_DEPTH: u32 = 64;

/// One kernel's cubin on one GPU.
pub(in crate::rules) struct Case<'a> {
    pub row: Row<'a>,
    pub settings: &'a Settings,
    pub gpu: Gpu,
    pub launch: Launch,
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

impl Case<'_> {
    /// The limit that a launch in the sources breaks.
    pub fn broken_bound(&self) -> Option<Bound> {
        let (site, function) = (self.site?, self.row.function);
        let (asked, depth) = (site.threads(), site.block[2]);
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

/// One finding for each template that breaks the policy's block size, and one for each launch.
pub(in crate::rules) fn findings<'a>(
    file: &'a FileContext<'a>,
    breach: fn(Case<'a>) -> Option<Breach<'a, Case<'a>>>,
    finding: impl Fn(&Group<Case>) -> Finding,
) -> Vec<Finding> {
    let of_sites = site_cases(file);
    let launched: HashSet<&Name> =
        of_sites.iter().flatten().map(|case| case.row.kernel.name).collect();
    let mut of_policy = cases(file);
    // A block size that was only assumed gives way to a real one.
    of_policy.retain(|case| case.origin.is_some() || !launched.contains(case.row.kernel.name));
    let groups = [of_policy]
        .into_iter()
        .chain(of_sites)
        .flat_map(|cases| templates::group(cases.into_iter().filter_map(breach)));
    let at_its_launch = |group: Group<Case>| {
        let mut finding = finding(&group);
        if let Some(site) = group.worst().more.site {
            finding.source = Some(location(site.file, site.launch.position));
            finding.subject += &format!(" from {}", site.launch.function);
        }
        finding
    };
    groups.map(at_its_launch).collect()
}

/// For each launch and GPU, the kernel that fares best of those that it may start.
/// What fails for that one fails for certain.
fn site_cases<'a>(file: &'a FileContext<'a>) -> Vec<Vec<Case<'a>>> {
    if file.sites.is_empty() {
        return Vec::new();
    }
    let mut rows: HashMap<&Name, Vec<Row>> = HashMap::new();
    file.subject.rows().for_each(|row| rows.entry(row.kernel.name).or_default().push(row));
    let origin = file.policy.sources.first().map(|glob| &glob.origin);
    let of_site = |site: &'a Site<'a>| {
        let mut rivals: BTreeMap<_, Vec<Case>> = BTreeMap::new();
        for &row in site.kernels.iter().filter_map(|name| rows.get(name)).flatten() {
            let settings = file.settings_of(&row);
            for gpu in gpus_of(&row, settings) {
                let case = Case {
                    row,
                    settings,
                    gpu,
                    launch: launch_of(&row, gpu, site.threads()),
                    origin,
                    site: Some(site),
                };
                rivals.entry((gpu.sm, row.slot.target)).or_default().push(case);
            }
        }
        let merit = |case: &Case| {
            case.broken_bound()
                .is_none()
                .then(|| (!case.row.is_measured(), case.launch.occupancy().active_warps))
        };
        let best = rivals.into_values().filter_map(|cases| cases.into_iter().max_by_key(merit));
        best.filter(|case| case.row.is_measured() || case.broken_bound().is_some()).collect()
    };
    file.sites.iter().map(of_site).collect()
}

fn launch_of(row: &Row, gpu: Gpu, block_size: u32) -> Launch {
    Launch {
        sm: gpu.sm,
        block_size,
        registers: row.function.registers.unwrap_or(0),
        shared_bytes: row.function.shared_bytes.unwrap_or(0),
        barriers: row.function.barriers.unwrap_or(0),
    }
}

/// Each measured image on every listed GPU that would pick it or, with no list, on its own SM.
pub(in crate::rules) fn cases<'a>(file: &'a FileContext<'a>) -> Vec<Case<'a>> {
    if !file.may_have(Settings::has_launch_requirement) {
        return Vec::new();
    }
    let mut cases = Vec::new();
    for row in file.subject.rows().filter(Row::is_measured) {
        let settings = file.settings_of(&row);
        if row.function.registers.is_none() || !settings.has_launch_requirement() {
            continue;
        }
        let asked = settings.block_size.get();
        let bounded =
            asked.map(|asked| asked.value).into_iter().chain(row.function.max_threads).min();
        for gpu in gpus_of(&row, settings) {
            let launch = |block_size| launch_of(&row, gpu, block_size);
            let best = || {
                USUAL_BLOCK_SIZES
                    .map(launch)
                    .into_iter()
                    .max_by_key(|launch| launch.occupancy().active_warps)
            };
            let launch = row.function.required_threads.or(bounded).map(launch).or_else(best);
            cases.extend(launch.map(|launch| Case {
                row,
                settings,
                gpu,
                launch,
                origin: asked.map(|asked| &asked.origin),
                site: None,
            }));
        }
    }
    cases
}

pub(in crate::rules) fn gpus_of(row: &Row, settings: &Settings) -> Vec<Gpu> {
    if settings.gpus.get().is_none() {
        return vec![Gpu::from_sm(row.slot.target.arch().number)];
    }
    let picks_this = |gpu: &Gpu| {
        let picked = row.unit.reach(Some(row.kernel), gpu.sm, settings.driver.value());
        // A pool can hold several images for one target, and host code may load any of them.
        picked.is_some_and(|(_, slot)| slot.target == row.slot.target)
    };
    settings.required_gpus().filter(picks_this).collect()
}
