//! Writes requirements as a commented policy.

use super::files::Required;
use super::floor::DraftFloor;
use super::requirements::{Archs, DraftRequirements, Limits, common};
use crate::gpu::{Target, Vendor, arch_list};
use crate::inventory::resource::Resource;
use crate::policy::write::{WIDTH, explained, item, list, quoted};
use crate::prose;

/// What stands at the top: the first group's requirements. The others differ from them by override.
struct Top<'a> {
    group: &'a DraftRequirements,
    /// What every kernel has. No override sets `archs` or `gpus`, so that a list given later holds for all.
    everywhere: Archs,
    also: Archs,
    names_files: bool,
}

pub(super) fn write(
    artifacts: &[String],
    files: &[Required],
    groups: &[DraftRequirements],
    floor: Option<DraftFloor>,
) -> String {
    let Some(group) = groups.first() else { return String::new() };
    let everywhere = common(arch_sets(groups).into_iter().cloned()).unwrap_or_default();
    let also = group.archs.as_ref().map(|archs| archs - &everywhere).unwrap_or_default();
    let top = Top { group, everywhere, also, names_files: groups.len() > 1 };

    let mut lines = vec![
        "# What these artifacts achieve today. `cudagate check` fails when a build loses any of it.".into(),
        "version: 1  # of this file's format".into(),
        format!("\n# What is checked. A `*` stands for a version, or whatever else changes.\n{}", list("artifacts", artifacts)),
    ];
    let mut overrides = Vec::new();
    for Required { package, globs } in files {
        let required = list("require-files", globs);
        match package {
            Some(package) => {
                let required = explained(required, "each must be in it, with device code");
                overrides.push(item([format!("files: {}", quoted(package)), required]))
            }
            None => lines
                .push(format!("\n# Each of these must be there, with device code.\n{required}")),
        }
    }
    let notation = notation(groups);
    if !top.everywhere.is_empty() {
        lines.push(format!("\n# Every kernel is built for these architectures.\n{notation}"));
        lines.push(archs("archs", &top.everywhere));
    }
    if !top.also.is_empty() {
        lines.push(match top.everywhere.is_empty() {
            true => format!("\n# Kernels are built for these architectures, unless an override says otherwise.\n{notation}"),
            false => "\n# And for these, unless an override says otherwise.".into(),
        });
        lines.push(archs("also-archs", &top.also));
    }
    if let Some(DraftFloor { floor, without_ptx }) = floor {
        let cause = floor.need.map(|need| format!(", because of {need}")).unwrap_or_default();
        lines.push(format!(
            "\n# The oldest NVIDIA driver on which each GPU loads its image{cause}."
        ));
        if let Some(older) = without_ptx {
            lines.push(format!(
                "# Machine code alone needs {}. Add `gpus` and that driver to promise it to those GPUs.",
                older.short()
            ));
        }
        lines.push(format!("driver: {}", floor.driver.in_a_policy()));
    }
    if group.limits.iter().any(Option::is_some) {
        lines.push("\n# The most that any kernel uses now: registers and stack bytes per thread, and shared bytes.".into());
        lines.push("# To hold each kernel to its own figures, add `baseline` and `growth`.".into());
        lines.push(limits(&group.limits, &Limits::default()));
    }
    let free = groups.iter().filter(|group| group.is_free_of_stubs);
    let free: Vec<String> = free.map(|group| group.glob.clone()).collect();
    if free.len() == groups.len() {
        lines.push(
            "\n# No kernel is emptied, or turned into a trap, for any architecture.\nstubs: false"
                .into(),
        );
    } else if !free.is_empty() {
        let stubs =
            explained("stubs: false".into(), "no kernel in these is emptied for any architecture");
        overrides.push(item([list("files", &free), stubs]));
    }
    overrides.extend(groups.iter().flat_map(|group| overrides_for(group, &top)));
    if !overrides.is_empty() {
        lines.push("\n# Where some files or kernels differ. Check that each is deliberate, and give it a `reason`.\noverrides:".into());
        lines.extend(overrides);
    }
    lines.join("\n") + "\n"
}

/// A comment on as much of the notation for architectures as the policy uses.
fn notation(groups: &[DraftRequirements]) -> String {
    let all = Vec::from_iter(arch_sets(groups).into_iter().flatten());
    let mut text = String::from("A number is machine code for GPUs of that compute capability.");
    if all.iter().any(|target| target.is_ptx()) {
        text += " `+PTX` and `compute_` add code that the driver compiles for later GPUs.";
    }
    if all.iter().any(|target| target.vendor() == Vendor::Amd) {
        text += " A `gfx` name is machine code for that one of AMD's processors.";
    }
    if all.iter().any(|target| target.arch().suffix.is_some()) {
        text += " The letter `a` ties code to that one GPU, and `f` to its family.";
    }
    format!("# {}", prose::wrap(&text, WIDTH - 2).join("\n# "))
}

fn arch_sets(groups: &[DraftRequirements]) -> Vec<&Archs> {
    let mut sets = Vec::new();
    for group in groups {
        sets.extend(&group.archs);
        sets.extend(group.other_archs.iter().map(|(_, archs)| archs));
    }
    sets
}

impl Top<'_> {
    /// An override for a group's files, or for these kernels in them.
    fn item(&self, group: &DraftRequirements, kernels: &[String], settings: Vec<String>) -> String {
        let mut entries = Vec::new();
        if self.names_files {
            entries.push(format!("files: {}", quoted(&group.glob)));
        }
        if !kernels.is_empty() {
            entries.push(list("kernels", kernels));
        }
        entries.extend(settings);
        item(entries)
    }

    fn also_archs(&self, own: &Archs) -> String {
        let more = own - &self.everywhere;
        let why = match (more.is_empty(), self.everywhere.is_empty()) {
            (true, true) => "no one architecture is in all of these",
            (true, false) => "built for `archs` alone",
            (false, _) if self.also.is_empty() => "built for these too",
            (false, _) => "in place of the list above",
        };
        explained(archs("also-archs", &more), why)
    }
}

fn overrides_for(group: &DraftRequirements, top: &Top) -> Vec<String> {
    let mut own = Vec::new();
    if let Some(archs) = group.archs.as_ref().filter(|&archs| archs - &top.everywhere != top.also) {
        own.push(top.also_archs(archs));
    }
    if group.limits != top.group.limits {
        let has_limits = group.limits.iter().any(Option::is_some);
        let why = if has_limits { "the most that its kernels use now" } else { "no ceilings" };
        own.push(explained(limits(&group.limits, &top.group.limits), why));
    }
    if !group.lowered.is_empty() {
        let rules =
            prose::join(group.lowered.iter().map(|(rule, _)| format!("{rule}: warning")), ", ");
        let why = prose::join(group.lowered.iter().map(|(_, why)| why), "; ");
        own.push(explained(format!("rules: {{{rules}}}"), &why));
    }
    let mut items = Vec::new();
    if !own.is_empty() {
        if group.is_vendored {
            own.push("reason: another project builds this library".into());
        }
        items.push(top.item(group, &[], own));
    }
    for (kernels, own) in &group.other_archs {
        items.push(top.item(group, kernels, vec![top.also_archs(own)]));
    }
    for (device, templates) in &group.split {
        let sm = device.arch();
        let sm =
            explained(format!("sm: {sm}"), "these templates must keep some instantiation for it");
        items.push(top.item(group, &[], vec![sm, list("require-kernels", templates)]));
    }
    for (kernels, bytes) in &group.stacks {
        let why = if bytes.is_some() {
            "the largest stack here now"
        } else {
            "recursion or alloca, so no bound"
        };
        items.push(top.item(
            group,
            kernels,
            vec![explained(format!("limits: {{local: {}}}", figure(*bytes)), why)],
        ));
    }
    if !group.unmeasured.is_empty() {
        let lifted = explained(
            limits(&Limits::default(), &group.limits),
            "PTX only or not yet linked, so no figures",
        );
        items.push(top.item(group, &group.unmeasured, vec![lifted]));
    }
    items
}

fn archs(key: &str, targets: &Archs) -> String {
    let targets: Vec<Target> = targets.iter().copied().collect();
    format!(
        "{key}: {}",
        if targets.is_empty() { "none".into() } else { quoted(&arch_list::torch_style(&targets)) }
    )
}

fn figure(figure: Option<u64>) -> String {
    figure.map_or("none".into(), |figure| figure.to_string())
}

/// Only the keys that differ from `inherited`.
fn limits(own: &Limits, inherited: &Limits) -> String {
    let mut changed = Vec::new();
    for (at, resource) in Resource::GROWING.into_iter().enumerate() {
        if own[at] != inherited[at] {
            changed.push(format!("{}: {}", resource.key(), figure(own[at])));
        }
    }
    format!("limits: {{{}}}", changed.join(", "))
}
