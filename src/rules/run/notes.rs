//! What a reader should know of a run, though it is no finding.

use std::collections::BTreeSet;

use crate::baseline::REGISTER_NOISE;
use crate::baseline::diff::{Diff, LoneFile};

use crate::gpu::{Device, Gpu};
use crate::input::Build;
use crate::inventory::resource::Resource;
use crate::load::{Form, Spared, load};
use crate::names::readable::shorten;
use crate::names::{MAX_DEMANGLED_BYTES, MAX_DEPTH};

use crate::prose;

use crate::rules::shared::context::{BuildContext, FileContext};
use crate::rules::shared::keys::{ALSO_ARCHS, ARCHS, COVERAGE, GPUS, GROWTH};

pub(super) fn all(context: &BuildContext, diff: Option<&Diff>) -> Vec<String> {
    let mut notes = context.policy.notes.clone();
    notes.extend(on_amd_code(context.build));
    notes.extend(on_nvidias_libraries(context));
    notes.extend(on_spared_files(context));
    notes.extend(on_unknown_sms(context));
    if let Some(diff) = diff {
        notes.extend(on_baseline(context, diff));
    }
    notes.extend(on_names(context));
    notes
}

fn on_amd_code(build: &Build) -> Option<String> {
    if !build.skips_amd {
        return None;
    }
    let names =
        prose::some_of(3, "file", Vec::from_iter(build.amd().map(|(place, _)| place.file_name())))?;
    Some(format!(
        "code for AMD GPUs (ROCm) is not judged, since the policy names none of them: {names}"
    ))
}

/// Names those that would have had a gap, were they judged like any other file.
fn on_nvidias_libraries(context: &BuildContext) -> Option<String> {
    let mut names = BTreeSet::new();
    for file in context.files {
        if file.code.facts.host.chooses_kernels
            && file.settings().get(&COVERAGE).is_none()
            && has_gap(file)
        {
            names.insert(file.code.library().file_name().to_owned());
        }
    }
    let names = prose::some_of(3, "file", names)?;
    Some(format!(
        "NVIDIA's libraries choose their kernels at run time, so one that loads covers a GPU in {names}; \
         `coverage: kernel` would require them all"
    ))
}

/// Whether some kernel fares worse on a GPU than the file's best.
fn has_gap(file: &FileContext) -> bool {
    let settings = file.settings();
    let mut gpus: Vec<Gpu> = settings.required_gpus().map(|(gpu, _)| gpu).collect();
    if gpus.is_empty() && file.baseline.is_some() {
        gpus.extend(Gpu::known());
    }
    let host = &file.code.host;
    for gpu in gpus {
        let machine = settings.machine(gpu);
        let Some(best) = host.stand_in(machine).and_then(|best| best.reach()) else { continue };
        for code in &file.code.facts.codes {
            if code.form != Form::NoKernel
                && load(Some(code), host, machine).reach().is_none_or(|own| own.route < best.route)
            {
                return true;
            }
        }
    }
    false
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
        if let Some(names) = prose::some_of(2, "file", names) {
            notes.push(format!("not held to {}, since {words}: {names}", prose::list(gpus)));
        }
    }
    notes
}

fn on_unknown_sms(context: &BuildContext) -> Vec<String> {
    let policy = context.policy;
    let mut devices: BTreeSet<Device> = BTreeSet::new();
    for list in policy.layers().filter_map(|layer| layer.get(&GPUS)) {
        devices.extend(list.value.iter().map(|gpu| gpu.device));
    }
    // The tables say nothing of how a file was built, and `gpus` says which devices matter.
    if policy.top.get(&GPUS).is_none()
        && policy.requirements().any(|it| !it.is(&ARCHS) && !it.is(&ALSO_ARCHS))
    {
        for file in context.files {
            devices.extend(file.code.devices());
        }
    }
    devices.into_iter().filter_map(Device::caveat).collect()
}

fn on_baseline(context: &BuildContext, diff: &Diff) -> Vec<String> {
    let mut notes = Vec::new();
    let lone_files: [(&str, &[LoneFile]); 3] = [
        (
            "in the baseline, but not among the files with device code that were checked",
            &diff.removed_files,
        ),
        ("in the baseline with no device code, and now gone", &diff.removed_hosts),
        ("not in the baseline, and so judged without it", &diff.added_files),
    ];
    for (lead, files) in lone_files {
        if let Some(names) = prose::some_of(3, "file", files.iter().map(|file| &file.shown_name)) {
            notes.push(format!("{lead}: {names}"));
        }
    }
    let mut added = Vec::new();
    let mut renamed = Vec::new();
    for file in &diff.files {
        added.extend(file.new_templates.iter().map(|it| quoted(&it.name)));
        renamed.extend(
            file.renamed.iter().map(|[old, new]| format!("{} with {}", quoted(new), quoted(old))),
        );
    }
    if let Some(names) = prose::some_of(3, "template", added) {
        notes.push(format!("not in the baseline, and so not compared: {names}"));
    }
    if let Some(names) = prose::some_of(3, "template", renamed) {
        notes.push(format!("taken to be renamed, and so compared: {names}"));
    }
    notes.extend(on_ungated_growth(context, diff));
    let pairs = context.files.iter().filter_map(|file| file.baseline.as_ref());
    let improved: usize = pairs.map(|pair| pair.known.improved_kernels(pair.now)).sum();
    if improved > 0 && !context.review.is_unreviewed {
        let kernels = prose::count(improved, "kernel");
        notes.push(format!("{kernels} improved on the baseline; refresh it with `cudagate snapshot` to keep the gain"));
    }
    notes.extend(diff.recorded.caveat());
    notes
}

fn quoted(template: &str) -> String {
    format!("`{}`", shorten(template, 48))
}

/// What got worse, for a policy that has no `growth`.
fn on_ungated_growth(context: &BuildContext, diff: &Diff) -> Option<String> {
    if context.policy.requirements().any(|it| it.key.info().outer_name() == GROWTH.name) {
        return None;
    }
    let mut lines = Vec::new();
    let mut grown = Vec::new();
    for change in diff.files.iter().flat_map(|file| &file.resources) {
        let resource = change.resource;
        let may_be_noise = resource == Resource::Registers && change.occupancy.is_none();
        if change.step() > if may_be_noise { REGISTER_NOISE.into() } else { 0 } {
            let [old, new] = change.figures.map(|figure| resource.figure(figure));
            lines.push(format!("{} {} {old} to {new}", quoted(&change.template), resource.key()));
            grown.push(resource);
        }
    }
    let worse = prose::some_of(2, "figure", lines)?;
    let mut keys = Vec::new();
    for resource in Resource::GROWING {
        if grown.contains(&resource) {
            let allowed = if resource == Resource::Registers { REGISTER_NOISE } else { 0 };
            keys.push(format!("{}: {allowed}", resource.key()));
        }
    }
    Some(format!(
        "worse than the baseline: {worse}; `growth: {{{}}}` would gate such figures",
        keys.join(", ")
    ))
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
