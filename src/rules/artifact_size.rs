use super::shared::prelude::*;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use super::shared::keys::DRIVER;
use super::shared::templates::NAME_WIDTH;
use crate::device_code::cut::{Effect, Listed, Shapes};
use crate::device_code::sizes::{self, ArchSize};
use crate::diagnostic::Level;

use crate::gpu::route::meets;
use crate::input::{Match, Place};
use crate::names::readable::shorten;
use crate::policy::{KeyGroup, Policy, SettingValue, values};
use crate::prose::size;

pub(crate) static RULE: Rule = Rule {
    id: "artifact-size",
    default: DefaultLevel::Error,
    page: Page {
        summary: "An artifact, or the device code in a file, is larger than `size` allows.",
        why: "Package indexes cap uploads, and linkers fail near 2 GiB. `artifact` is each \
            matched path on disk and, in an override, each file that it selects in a folder. \
            `device-code` is the stored device code of each file. The finding suggests the \
            architectures to drop that hurt the fewest GPUs, and none that the policy requires.",
        cure: "drop an architecture or some instantiations, or pass `-compress-mode=size` to \
            nvcc, which needs driver r550",
        example: Example {
            policy: "size: {artifact: 400MB}",
            fails: "TORCH_CUDA_ARCH_LIST=\"7.5 8.0 8.6 8.9 9.0\" pip wheel .  # 460 MB",
            passes: "TORCH_CUDA_ARCH_LIST=\"7.5 8.0 9.0\" pip wheel .  # sm_80 code also runs on 8.6 and 8.9",
        },
    },
    keys: &[&ARTIFACT, &DEVICE_CODE],
    selectors: Selectors::FILES,
    reads: Reads::EverythingIf {
        in_all: |policy, found| {
            let files = found.artifacts.iter().map(|file| (&file.place, file.bytes));
            artifacts(policy, &found.matches, files)
                .iter()
                .any(|artifact| artifact.bytes > *artifact.limit.value)
        },
        in_file: |inventory, settings| {
            settings.value(&DEVICE_CODE).is_some_and(|limit| inventory.stored_bytes() > limit)
        },
    },
    check: Check::Build(check),
};

static SIZE: KeyGroup = KeyGroup { name: "size", meaning: "Inclusive ceilings on size." };

static ARTIFACT: Key<u64> = Key {
    group: Some(&SIZE),
    name: "artifact",
    meaning: "Each matched path on disk.",
    selectors: Selectors::FILES,
    shape: Shape::Amount,
    read: |entry| entry.one(values::size),
    demand: |_| Some(Demand::of(Counted::Files)),
};

static DEVICE_CODE: Key<u64> =
    Key { name: "device-code", meaning: "The stored device code of each file.", ..ARTIFACT };

struct SizedFile<'a> {
    place: &'a Place,
    bytes: u64,
    limit: SettingValue<'a, u64>,
}

impl<'a> SizedFile<'a> {
    /// `None` if it has no limit.
    fn of(policy: &'a Policy, place: &'a Place, bytes: u64) -> Option<Self> {
        let (limit, _) = policy.merged_for(place).all(&ARTIFACT).next()?;
        Some(Self { place, bytes, limit })
    }
}

/// The matched paths that have a limit, and the files in folders that an override gives one.
fn artifacts<'a>(
    policy: &'a Policy,
    matches: &'a [Match],
    files: impl Iterator<Item = (&'a Place, u64)>,
) -> Vec<SizedFile<'a>> {
    let mut found = Vec::new();
    let mut named = HashSet::new();
    for matched in matches {
        found.extend(SizedFile::of(policy, &matched.place, matched.bytes));
        named.insert(matched.place.file.as_str());
    }
    // A folder's limit is for all that it holds, and so for none of its files in particular.
    let top = policy.top.get(&ARTIFACT).map(|limit| limit.setting.id);
    for (place, bytes) in files {
        if !named.contains(place.file.as_str())
            && let Some(file) = SizedFile::of(policy, place, bytes)
            && Some(file.limit.setting.id) != top
        {
            found.push(file);
        }
    }
    found
}

fn check<'a>(context: &'a BuildContext<'a>, output: &mut RuleOutput<'a>) {
    let build = context.build;
    let opened = build.opened.iter().map(|opened| (&opened.place, opened.bytes));
    for (index, artifact) in
        artifacts(context.policy, &build.matches, opened).into_iter().enumerate()
    {
        let SizedFile { place, bytes, limit } = artifact;
        let Some(level) = context.level_at(output, place) else { continue };
        output.record(limit.setting, Judged::other(index), Mark::broken_if(bytes > *limit.value));
        if bytes > *limit.value {
            let inside = files_in(place, context.files);
            let archs = architectures(&inside);
            let excess = Excess { what: "the artifact", place, bytes, limit, inside, archs };
            output.findings.push(finding(excess, level));
        }
    }
    for file in context.files {
        let Some(limit) = file.settings().get(&DEVICE_CODE) else { continue };
        let Some(level) = output.level(file.settings()) else { continue };
        let bytes = file.code.file.inventory.stored_bytes();
        output.record(limit.setting, Judged::file(file), Mark::broken_if(bytes > *limit.value));
        if bytes > *limit.value {
            let inside = vec![file];
            let mut archs = architectures(&inside);
            for arch in &mut archs {
                arch.shipped_bytes = arch.stored_bytes;
            }
            let excess = Excess {
                what: "the device code",
                place: file.place(),
                bytes,
                limit,
                inside,
                archs,
            };
            output.findings.push(finding(excess, level));
        }
    }
}
/// `files` are in path order, so those below a path stand together.
fn files_in<'a>(artifact: &Place, files: &'a [FileContext<'a>]) -> Vec<&'a FileContext<'a>> {
    let start = if artifact.file == "." { "" } else { artifact.file.as_str() };
    let first = files.partition_point(|file| file.place().file.as_str() < start);
    let alike = files[first..].iter().take_while(|file| file.place().file.starts_with(start));
    alike.filter(|file| Path::new(&file.place().file).starts_with(start)).collect()
}

/// Something that is over its limit.
struct Excess<'a> {
    what: &'static str,
    place: &'a Place,
    bytes: u64,
    limit: SettingValue<'a, u64>,
    inside: Vec<&'a FileContext<'a>>,
    /// What each architecture adds to `bytes`.
    archs: Vec<ArchSize>,
}

fn architectures(files: &[&FileContext]) -> Vec<ArchSize> {
    sizes::by_architecture(files.iter().map(|file| file.code.file))
}

fn finding(mut excess: Excess, level: Level) -> Finding {
    let bytes = excess.bytes;
    let limit = *excess.limit.value;
    let message = format!(
        "{} takes {}, {} over the limit of {}",
        excess.what,
        size(bytes),
        size(bytes - limit),
        size(limit)
    );
    excess.archs.sort_by_key(|arch| Reverse(arch.shipped_bytes));
    let archs =
        excess.archs.iter().map(|arch| format!("{} {}", arch.label(), size(arch.shipped_bytes)));
    let mut details = Vec::from_iter(Vec::from_iter(archs).chunks(5).map(|archs| archs.join(", ")));
    for (name, bytes) in
        sizes::by_template(excess.inside.iter().map(|file| file.code.file)).iter().take(5)
    {
        details.push(format!("about {}: {}", size(*bytes), shorten(name, NAME_WIDTH)));
    }
    Finding {
        place: Some(excess.place.clone()),
        details,
        origin: Some(excess.limit.setting.origin.clone()),
        subject: excess.what.into(),
        waiver: Waiver::of(format!(
            "size: {{{}: {}KB}}",
            excess.limit.setting.key.info().name,
            bytes.div_ceil(1024)
        )),
        cure: cheapest_cut(excess),
        ..Finding::new(&RULE, level, message)
    }
}

/// One that the rest of the policy allows.
fn cheapest_cut(Excess { bytes, limit, inside, mut archs, .. }: Excess) -> Option<String> {
    let mut listed = BTreeSet::new();
    let mut required = BTreeSet::new();
    let mut needs_ptx = false;
    let mut allows_jit = true;
    let mut driver = None;
    for selection in inside.iter().flat_map(|file| &file.selections.all) {
        let settings = selection.merged.settings();
        listed.extend(settings.required_gpus().map(|(gpu, _)| gpu));
        required.extend(settings.required_targets().map(|(target, _)| target));
        needs_ptx |= !settings.portable_ptx().is_empty();
        allows_jit &= settings.allows_jit();
        driver = driver.into_iter().chain(settings.value(&DRIVER)).min();
    }
    // Another project's library is not built with this one's flags.
    let own = Vec::from_iter(inside.iter().copied().filter(|file| !file.code.file.is_vendored));
    if own.len() < inside.len() {
        archs = architectures(&own);
    }
    archs.retain(|arch| {
        let Some(target) = arch.target else { return false };
        !(needs_ptx && target.is_portable_ptx() || required.iter().any(|&it| meets(target, it)))
    });
    let shapes = Shapes::of(own.iter().map(|file| file.code));
    let listed = Listed { gpus: &Vec::from_iter(listed), allows_jit, driver };
    let cut = shapes.cheapest_cut(&archs, bytes - *limit.value, &listed)?;
    let saved = archs.iter().filter(|it| it.target.is_some_and(|it| cut.contains(&it)));
    let effects = shapes.effects(&cut);
    let price = match effects.is_empty() {
        true => "no GPU would be lost or fall to JIT".into(),
        false => prose::first(2, "effect", effects.iter().map(Effect::described)).join("; "),
    };
    let saved = size(saved.map(|arch| arch.shipped_bytes).sum());
    Some(format!(
        "drop {}, which saves about {saved}; {price}. `cudagate size --without` weighs other cuts",
        prose::list(&cut)
    ))
}
