//! What a reader should know of a run, though it is no finding.

use std::collections::BTreeSet;

use crate::baseline::REGISTER_NOISE;
use crate::baseline::diff::{Diff, LoneFile};
use crate::baseline::figures::ResourceChange;
use crate::gpu::{Device, Gpu};
use crate::input::Build;
use crate::inventory::resource::Resource;
use crate::load::{Form, Loading, Spared, load};
use crate::names::readable::shorten;
use crate::names::{MAX_DEMANGLED_BYTES, MAX_DEPTH};
use crate::policy::Written;
use crate::prose;
use crate::rules::resource_growth::GROWTH;
use crate::rules::shared::context::{BuildContext, FileContext};
use crate::rules::shared::keys::{ALSO_ARCHS, ARCHS, COVERAGE, GPUS};

pub(super) fn all(context: &BuildContext, diff: Option<&Diff>) -> Vec<String> {
    let mut notes = context.policy.notes.clone();
    notes.extend(on_amd_code(context.build));
    notes.extend(on_nvidias_libraries(context));
    notes.extend(on_spared_files(context));
    notes.extend(on_unknown_sms(context));
    notes.extend(diff.map(|diff| on_baseline(context, diff)).unwrap_or_default());
    notes.extend(on_names(context));
    notes
}

fn on_amd_code(build: &Build) -> Option<String> {
    let names = Vec::from_iter(build.amd().map(|(place, _)| place.file_name().into()));
    let names = prose::first(3, "file", names.into_iter());
    (build.skips_amd && !names.is_empty()).then(|| {
        format!(
            "code for AMD GPUs (ROCm) is not judged, since the policy names none of them: {}",
            names.join(", ")
        )
    })
}

/// Names those that would have had a gap, were they judged like any other file.
fn on_nvidias_libraries(context: &BuildContext) -> Option<String> {
    let is_spared = |file: &&FileContext| {
        let settings = file.settings();
        let mut gpus: Vec<Gpu> = settings.required_gpus().map(|(gpu, _)| gpu).collect();
        if gpus.is_empty() && file.baseline.is_some() {
            gpus.extend(Gpu::known());
        }
        let host = &file.code.host;
        let has_gap = |gpu: Gpu| {
            let machine = settings.machine(gpu);
            let route = |loading: Loading| loading.reach().map(|image| image.route);
            let best = host.stand_in(machine).and_then(route);
            let mut codes = file.code.facts.codes.iter().filter(|code| code.form != Form::NoKernel);
            codes.any(|code| route(load(Some(code), host, machine)) < best)
        };
        settings.get(&COVERAGE).is_none() && gpus.into_iter().any(has_gap)
    };
    let files = context.files.iter().filter(|file| file.code.facts.host.chooses_kernels);
    let files = files.filter(is_spared);
    let names: BTreeSet<String> =
        files.map(|file| file.code.library().file_name().into()).collect();
    let names = prose::first(3, "file", names.into_iter());
    (!names.is_empty()).then(|| {
        format!(
            "NVIDIA's libraries choose their kernels at run time, so one that loads covers a GPU in {}; \
            `coverage: kernel` would require them all",
            names.join(", ")
        )
    })
}

/// Says which files a listed GPU does not judge, since another file serves it.
fn on_spared_files(context: &BuildContext) -> Vec<String> {
    let reasons = [
        (Spared::OtherProcessor, "the run has other files for an Arm processor"),
        (Spared::OtherVariant, "a variant from another toolkit serves there"),
    ];
    let mut notes = Vec::new();
    for (reason, words) in reasons {
        let mut gpus = BTreeSet::new();
        let mut names = BTreeSet::new();
        for file in context.files {
            let settings = file.settings();
            for (gpu, _) in settings.required_gpus() {
                if load(None, &file.code.host, settings.machine(gpu)).spared == Some(reason) {
                    gpus.insert(gpu);
                    names.insert(file.code.library().short().to_owned());
                }
            }
        }
        if !names.is_empty() {
            let names = prose::first(2, "file", names.into_iter()).join(", ");
            notes.push(format!("not held to {}, since {words}: {names}", prose::list(gpus)));
        }
    }
    notes
}

fn on_unknown_sms(context: &BuildContext) -> Vec<String> {
    let lists = context.policy.layers().filter_map(|layer| layer.get(&GPUS));
    let listed = lists.flat_map(|gpus| gpus.value).map(|gpu| gpu.device);
    // The tables say nothing of how a file was built, and `gpus` says which devices matter.
    let is_asked = |written: &Written| [&ARCHS, &ALSO_ARCHS].iter().all(|&key| !written.is(key));
    let matters =
        context.policy.top.get(&GPUS).is_none() && context.policy.requirements().any(is_asked);
    let built = context.files.iter().filter(|_| matters).flat_map(|file| file.code.devices());
    let devices: BTreeSet<Device> = listed.chain(built).collect();
    devices.into_iter().filter_map(Device::caveat).collect()
}

fn on_baseline(context: &BuildContext, diff: &Diff) -> Vec<String> {
    let files = |lead: &str, files: &[LoneFile]| {
        let names = prose::first(3, "file", files.iter().map(|file| file.shown_name.clone()));
        (!names.is_empty()).then(|| format!("{lead}: {}", names.join(", ")))
    };
    let added = files("not in the baseline, and so judged without it", &diff.added_files);
    let removed = files(
        "in the baseline, but not among the files with device code that were checked",
        &diff.removed_files,
    );
    let pairs = context.files.iter().filter_map(|file| file.baseline.as_ref());
    let improved: usize = pairs.map(|pair| pair.known.improved_kernels(pair.now)).sum();
    let refresh = (improved > 0 && !context.review.is_unreviewed).then(|| {
        let kernels = prose::count(improved, "kernel");
        format!("{kernels} improved on the baseline; refresh it with `cudagate snapshot` to keep the gain")
    });
    let hosts = files("in the baseline with no device code, and now gone", &diff.removed_hosts);
    let named = |lead: &str, names: Vec<String>| {
        let names = prose::first(3, "template", names.into_iter());
        (!names.is_empty()).then(|| format!("{lead}: {}", names.join(", ")))
    };
    let quoted = |name: &str| format!("`{}`", shorten(name, 48));
    let new = diff.files.iter().flat_map(|file| &file.new_templates).map(|it| quoted(&it.name));
    let new = named("not in the baseline, and so not compared", new.collect());
    let renamed = diff.files.iter().flat_map(|file| &file.renamed);
    let renamed = renamed.map(|[old, new]| format!("{} with {}", quoted(new), quoted(old)));
    let renamed = named("taken to be renamed, and so compared", renamed.collect());
    [
        removed,
        hosts,
        added,
        new,
        renamed,
        on_ungated_growth(context, diff),
        refresh,
        diff.recorded.caveat(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// What got worse, for a policy that has no `growth`.
fn on_ungated_growth(context: &BuildContext, diff: &Diff) -> Option<String> {
    if context.policy.requirements().any(|it| it.key.info().outer_name() == GROWTH.name) {
        return None;
    }
    let matters = |change: &&ResourceChange| match change.resource {
        Resource::Registers if change.occupancy.is_none() => change.step() > REGISTER_NOISE.into(),
        _ => change.step() > 0,
    };
    let changes =
        Vec::from_iter(diff.files.iter().flat_map(|file| &file.resources).filter(matters));
    let line = |change: &&ResourceChange| {
        let [old, new] = change.figures.map(|figure| change.resource.figure(figure));
        format!("`{}` {} {old} to {new}", shorten(&change.template, 48), change.resource.key())
    };
    let has_grown = |resource: &Resource| changes.iter().any(|it| it.resource == *resource);
    let key = |resource: Resource| match resource {
        Resource::Registers => format!("registers: {REGISTER_NOISE}"),
        _ => format!("{}: 0", resource.key()),
    };
    let keys = prose::join(Resource::GROWING.into_iter().filter(has_grown).map(key), ", ");
    let worse = prose::first(2, "figure", changes.iter().map(line)).join(", ");
    (!changes.is_empty()).then(|| {
        format!("worse than the baseline: {worse}; `growth: {{{keys}}}` would gate such figures")
    })
}

fn on_names(context: &BuildContext) -> Option<String> {
    let kernels = context.files.iter().flat_map(|file| &file.code.names);
    let count = kernels.filter(|name| name.exceeded_demangling_limit()).count();
    (count > 0 && context.build.demangling.refusal().is_none()).then(|| {
        format!(
            "{} stayed mangled, past the demangling depth limit of {MAX_DEPTH} or length limit of {}",
            prose::count(count, "kernel name"),
            prose::size(MAX_DEMANGLED_BYTES as u64)
        )
    })
}
