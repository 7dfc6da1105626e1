//! What a reader should know of a run, though it is no finding.

use std::collections::BTreeSet;

use super::context::BuildContext;
use crate::baseline::diff::Diff;
use crate::gpu::table;
use crate::names::{self, MAX_DEMANGLED_BYTES, MAX_DEPTH};
use crate::policy::Settings;
use crate::prose;
use crate::rules::resource_growth;

pub(super) fn all(context: &BuildContext, diff: Option<&Diff>) -> Vec<String> {
    let baseline = diff.map(|diff| on_baseline(context, diff)).unwrap_or_default();
    [on_unknown_sms(context), baseline, Vec::from_iter(on_names(context)), on_sources(context)]
        .concat()
}

fn on_unknown_sms(context: &BuildContext) -> Vec<String> {
    let gpus = context.policy.layers().flat_map(Settings::required_gpus).map(|gpu| gpu.sm);
    let images = context.build.files.iter().flat_map(|file| file.inventory.images());
    let built = images.filter_map(|image| Some(image.target()?.arch().number));
    let is_newer = |&sm: &u32| table::is_plausible(sm) && table::find(sm).is_none();
    let unknown: BTreeSet<u32> = gpus.chain(built).filter(is_newer).collect();
    unknown.into_iter().map(table::caveat).collect()
}

fn on_baseline(context: &BuildContext, diff: &Diff) -> Vec<String> {
    let files = |lead: &str, files: &[(String, usize)]| {
        let names = prose::first(3, "file", files.iter().map(|(name, _)| name.clone()));
        (!names.is_empty()).then(|| format!("{lead}: {}", names.join(", ")))
    };
    let improved: usize = context.files.iter().map(resource_growth::improved_kernels).sum();
    let refresh = (improved > 0).then(|| {
        let kernels = prose::count(improved, "kernel");
        format!("{kernels} improved on the baseline; refresh it with `cudagate snapshot` to keep the gain")
    });
    let added = files("not in the baseline, and so judged without it", &diff.added_files);
    let removed =
        files("in the baseline, but gone or without device code now", &diff.removed_files);
    [removed, added, refresh].into_iter().flatten().collect()
}

fn on_names(context: &BuildContext) -> Option<String> {
    let kernels = context.files.iter().flat_map(|file| &file.names);
    let count = kernels.filter(|name| name.exceeded_demangling_limit()).count();
    (count > 0 && names::stall().is_none()).then(|| {
        format!(
            "{} stayed mangled, past the demangling depth limit of {MAX_DEPTH} or length limit of {}",
            prose::count(count, "kernel name"),
            prose::size(MAX_DEMANGLED_BYTES as u64)
        )
    })
}

/// How far the sources could be checked.
fn on_sources(context: &BuildContext) -> Vec<String> {
    let launches: usize = context.code.files().map(|(_, inventory)| inventory.launches.len()).sum();
    let sites = context.files.iter().flat_map(|file| &file.sites);
    let judged: BTreeSet<_> = sites.map(|site| (&site.file.path, site.launch.position)).collect();
    let were_asked_for = !context.policy.sources.is_empty() && !context.files.is_empty();
    let coverage = (were_asked_for && (judged.len() < launches || launches == 0)).then(|| {
        format!(
            "launches checked: {} of {}; a launch needs a constant block size and a kernel in the artifacts",
            prose::number(judged.len()),
            prose::number(launches)
        )
    });
    coverage.into_iter().chain(context.code.note()).collect()
}
