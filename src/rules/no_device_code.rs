use std::collections::{HashMap, HashSet};

use super::engine::context::BuildContext;
use super::{Check, Definition};
use crate::finding::{Finding, Rule};
use crate::input::{Opened, Place};
use crate::inventory::Inventory;
use crate::prose;

pub(super) const RULE: Definition = Definition {
    summary: "An `artifacts` pattern, or a package that it matches, holds no device code.",
    why: "A CUDA package that was built as CPU-only would otherwise meet every requirement. \
        Modules without any function do not count. Other files beside CUDA ones are skipped.",
    cure: "check that the build found the CUDA toolkit; if this is meant to be host-only, `exclude` \
        it, or quote a glob so that its files count as one pattern",
    key: "",
    check: Check::Build(check),
};

/// Whether the images read so far show a function, or code in which we cannot look for one.
pub(crate) fn holds_code(inventory: &Inventory) -> bool {
    inventory.images().any(|image| {
        let mut functions = image.functions.iter().flatten();
        image.target().is_none() || functions.any(|function| !function.name.is_cub_placeholder())
    })
}

fn check(context: &BuildContext) -> Vec<Finding> {
    let build = context.build;
    let with_code =
        build.files.iter().filter(|file| holds_code(&file.inventory)).map(|file| &file.place);
    // What could not be read may have had code, and is reported as unreadable.
    let answered: HashSet<&str> = with_code
        .chain(build.unreadable.iter().map(|(place, _)| place))
        .map(|place| place.file.as_str())
        .collect();
    let is_empty = |opened: &&Opened| !answered.contains(opened.place.file.as_str());

    let empty_packages = build.opened.iter().filter(|opened| opened.is_release).filter(is_empty);
    let mut findings: Vec<_> =
        empty_packages.filter_map(|opened| finding(context, &opened.place, &[opened])).collect();
    let mut by_pattern: HashMap<usize, Vec<&Opened>> = HashMap::new();
    for opened in &build.opened {
        opened.patterns.iter().for_each(|&index| by_pattern.entry(index).or_default().push(opened));
    }
    for &index in &build.patterns_found {
        let Some(pattern) = context.policy.artifacts.get(index) else { continue };
        let opened = by_pattern.remove(&index).unwrap_or_default();
        if opened.iter().all(|opened| is_empty(opened) && !opened.is_release) {
            let whole = Place {
                file: pattern.value.clone(),
                member: None,
                relative: pattern.value.clone(),
            };
            let place = if let [only] = opened[..] { &only.place } else { &whole };
            let origin = Some(pattern.origin.clone()).filter(|origin| origin.location().is_some());
            findings.extend(
                finding(context, place, &opened).map(|finding| Finding { origin, ..finding }),
            );
        }
    }
    findings
}

fn finding(context: &BuildContext, place: &Place, searched: &[&Opened]) -> Option<Finding> {
    let level = context.policy.settings_for(place).level(Rule::NoDeviceCode)?;
    let searched: HashSet<&String> = searched.iter().map(|opened| &opened.place.file).collect();
    let hosts = context.build.host_only.iter().filter(|(place, _)| searched.contains(&place.file));
    let hollow = context.build.files.iter().filter(|file| searched.contains(&file.place.file));
    let signs = hosts
        .filter_map(|(place, host)| Some(format!("{} {}", place.short(), host.sign_of_cuda()?)));
    let hollow = hollow
        .map(|file| format!("{} has CUDA modules, but no function in them", file.place.short()));
    Some(Finding {
        place: Some(place.clone()),
        details: prose::first(3, "file", hollow.chain(signs).collect::<Vec<_>>().into_iter()),
        ..Finding::new(
            Rule::NoDeviceCode,
            level,
            format!("no CUDA device code was found in {}", place.short()),
        )
    })
}
