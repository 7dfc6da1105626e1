//! Gives each finding's override its selectors.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::input::{NESTING, PathGlob, Place, file_name, lasting_glob};
use crate::rules::shared::context::BuildContext;
use crate::rules::{DefaultLevel, Finding};
use crate::waiver::{FileKernels, KernelChoice};

pub(super) fn complete(findings: &mut [Finding], context: &BuildContext) {
    let files: HashMap<&Place, _> =
        context.files.iter().map(|file| (file.place(), file.code)).collect();
    let mut namesakes: HashMap<String, Vec<&Place>> = HashMap::new();
    let mut counts: HashMap<(&str, Option<Place>), usize> = HashMap::new();
    for finding in findings.iter() {
        *counts.entry((finding.rule.id, finding.place.clone())).or_default() += 1;
    }
    if !findings.is_empty() {
        let hosts =
            context.hosts.iter().map(|host| host.place).filter(|it| !files.contains_key(it));
        for place in files.keys().copied().chain(hosts) {
            namesakes.entry(first_word(place).into()).or_default().push(place);
        }
    }
    let (mut globs, mut kernels) = (HashMap::new(), HashMap::new());
    for finding in findings {
        let is_offered =
            !matches!(finding.rule.default, DefaultLevel::Fatal | DefaultLevel::Broken);
        let mut waiver = match finding.waiver.take() {
            Some(waiver) => waiver,
            None if is_offered && finding.place.is_some() => Default::default(),
            None => continue,
        };
        let file = finding.place.as_ref().and_then(|place| files.get_key_value(place));
        if let Some(place) = finding.place.as_ref().filter(|_| waiver.files.is_empty()) {
            let others = namesakes.get(first_word(place)).map_or(&[][..], Vec::as_slice);
            waiver.files.push(
                globs.entry(place.clone()).or_insert_with(|| glob_for(place, others)).clone(),
            );
        }
        let wanted: HashSet<_> = finding.kernels.iter().map(|it| &it.name).collect();
        let selectors = finding.rule.selectors;
        if let Some((&place, code)) = file.filter(|_| selectors.kernels && !wanted.is_empty()) {
            let is_all = wanted.len() == code.names.len()
                && !waiver.may_take_templates
                && !waiver.setting.is_empty();
            let all =
                || Arc::new(FileKernels::new(code.names.iter().map(|&it| it.clone()).collect()));
            waiver.kernels = (!is_all).then(|| KernelChoice {
                wanted: wanted.into_iter().cloned().collect(),
                file: kernels.entry(place).or_insert_with(all).clone(),
            });
            // An override for every architecture of the file needs no list of them.
            let mut archs =
                code.file.inventory.images().filter_map(|it| it.target()).filter(|it| !it.is_ptx());
            if !waiver.sm.is_empty()
                && waiver.may_take_templates
                && archs.all(|it| waiver.sm.contains(&it.arch()))
            {
                waiver.sm.clear();
            }
        }
        if waiver.setting.is_empty() {
            waiver.setting = format!("rules: {{{}: off}}", finding.rule.id);
            let is_alone = counts[&(finding.rule.id, finding.place.clone())] == 1;
            waiver.is_wide = waiver.kernels.is_none() && (selectors.kernels || !is_alone);
        }
        finding.waiver = Some(waiver);
    }
}

/// What any glob for a file keeps of its name.
fn first_word(place: &Place) -> &str {
    place
        .file_name()
        .split(|c: char| c.is_ascii_digit() || "-.".contains(c))
        .next()
        .unwrap_or_default()
}

/// The shortest that matches none of `others`; if possible, one that also fits the next release.
fn glob_for(place: &Place, others: &[&Place]) -> String {
    // Among more, the search would be quadratic.
    const MOST_OTHERS: usize = 64;
    let whole = place.path();
    if others.len() > MOST_OTHERS {
        return literal(&whole);
    }
    let path = whole.rsplit(NESTING).next().unwrap_or(&whole);
    let lasting = [file_name(path), path, &whole].map(lasting_glob);
    let exact = [file_name(path), path, &whole].map(literal);
    let is_own = |text: &String| {
        PathGlob::new(text).is_ok_and(|glob| {
            glob.matches(place) && !others.iter().any(|&it| it != place && glob.matches(it))
        })
    };
    lasting.into_iter().chain(exact).find(is_own).unwrap_or_else(|| literal(&place.file))
}

/// A backslash would be read as a separator.
fn literal(path: &str) -> String {
    globset::escape(path).replace('\\', "?")
}
