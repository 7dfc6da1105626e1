//! Writes requirements as a commented policy.

use std::collections::BTreeSet;

use super::requirements::{Limits, Requirements};
use crate::gpu::{Target, arch_list};
use crate::inventory::resource::Resource;
use crate::prose;

const WIDTH: usize = 100;

/// The first group's requirements stand at the top; the others differ from them by override.
pub(super) fn write(artifacts: &[String], groups: &[Requirements]) -> String {
    let Some(top) = groups.first() else { return String::new() };
    let mut lines = vec![
        "# What these artifacts achieve today. `cudagate check` fails when a build loses any of it.".into(),
        "version: 1".into(),
        list("artifacts", artifacts),
    ];
    if !top.archs.is_empty() {
        lines.push(
            "\n# Every kernel's module holds these images. `+PTX` is the fallback for newer GPUs."
                .into(),
        );
        lines.push(archs(&top.archs));
    }
    if top.limits.iter().any(Option::is_some) {
        lines.push("\n# The worst figures now. To hold each kernel to its own, add `baseline` and `growth`.".into());
        lines.push(limits(&top.limits, &Limits::default()));
    }
    let overrides: Vec<String> =
        groups.iter().flat_map(|group| overrides(group, top, groups.len() > 1)).collect();
    if !overrides.is_empty() {
        lines.push("\n# Where the build differs. Check that each is deliberate, and give it a `reason`.\noverrides:".into());
        lines.extend(overrides);
    }
    lines.join("\n") + "\n"
}

fn overrides(group: &Requirements, top: &Requirements, names_files: bool) -> Vec<String> {
    let files = names_files.then(|| format!("files: {}", quoted(&group.glob)));
    let item = |kernels: &[String], settings: Vec<String>| {
        let kernels = (!kernels.is_empty()).then(|| list("kernels", kernels));
        let entries = prose::join(files.iter().cloned().chain(kernels).chain(settings), "\n");
        format!("  - {}", entries.replace('\n', "\n    "))
    };
    let lowered = prose::join(group.lowered.iter().map(|rule| format!("{rule}: warning")), ", ");
    let own = [
        (group.archs != top.archs).then(|| archs(&group.archs)),
        (group.limits != top.limits).then(|| limits(&group.limits, &top.limits)),
        (!lowered.is_empty()).then(|| format!("rules: {{{lowered}}}")),
    ];
    let mut own: Vec<String> = own.into_iter().flatten().collect();
    own.extend(
        (group.is_vendored && !own.is_empty())
            .then(|| "reason: vendored, so its kernels are not ours to tune".into()),
    );
    let mut items = Vec::from_iter((!own.is_empty()).then(|| item(&[], own)));

    for (kernels, reach) in &group.other_archs {
        let mut settings =
            Vec::from_iter((reach.archs != group.archs).then(|| archs(&reach.archs)));
        if !reach.split_sms.is_empty() {
            settings.push(format!(
                "gpus: [{}]",
                prose::join(reach.split_sms.iter().map(|sm| format!("sm_{sm}")), ", ")
            ));
            settings.push("coverage: template  # its instantiations differ by architecture".into());
        }
        items.push(item(kernels, settings));
    }
    for (kernels, bytes) in &group.stacks {
        items.push(item(kernels, vec![format!("limits: {{local: {}}}", figure(*bytes))]));
    }
    if !group.unmeasured.is_empty() {
        let lifted = limits(&Limits::default(), &group.limits)
            + "  # PTX only or not yet linked, so no figures";
        items.push(item(&group.unmeasured, vec![lifted]));
    }
    items
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn list(key: &str, items: &[String]) -> String {
    match items {
        [only] => format!("{key}: {}", quoted(only)),
        _ => {
            // Blanks inside an item must not become line breaks.
            let items = prose::join(items.iter().map(|item| quoted(item).replace(' ', "\0")), ", ");
            prose::wrap(&format!("{key}: [{items}]"), WIDTH - 6).join("\n  ").replace('\0', " ")
        }
    }
}

fn archs(targets: &BTreeSet<Target>) -> String {
    let targets: Vec<Target> = targets.iter().copied().collect();
    format!(
        "archs: {}",
        if targets.is_empty() { "none".into() } else { quoted(&arch_list::torch_style(&targets)) }
    )
}

fn figure(figure: Option<u64>) -> String {
    figure.map_or("none".into(), |figure| figure.to_string())
}

/// Only the keys that differ from `inherited`.
fn limits(own: &Limits, inherited: &Limits) -> String {
    let changed = Resource::GROWING
        .into_iter()
        .zip(own.iter().zip(inherited))
        .filter(|(_, (own, inherited))| own != inherited);
    format!(
        "limits: {{{}}}",
        prose::join(
            changed.map(|(resource, (own, _))| format!("{}: {}", resource.key(), figure(*own))),
            ", "
        )
    )
}
