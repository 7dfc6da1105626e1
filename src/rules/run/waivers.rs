//! Gives each finding's override its selectors.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::device_code::FileCode;
use crate::input::{NESTING, PathGlob, Place, file_name, lasting_glob};
use crate::rules::shared::context::BuildContext;
use crate::rules::{DefaultLevel, Finding};
use crate::waiver::{FileKernels, KernelChoice, Waiver};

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
    let mut globs = HashMap::new();
    let mut kernels = HashMap::new();
    for finding in findings {
        let is_offered =
            !matches!(finding.rule.default, DefaultLevel::Fatal | DefaultLevel::Broken);
        let mut waiver = match finding.waiver.take() {
            Some(waiver) => waiver,
            None if is_offered && finding.place.is_some() => Waiver::default(),
            None => continue,
        };
        let selectors = finding.rule.selectors;
        if let Some(place) = &finding.place {
            if waiver.files.is_empty() {
                let others = namesakes.get(first_word(place)).map_or(&[][..], Vec::as_slice);
                let glob = globs.entry(place.clone()).or_insert_with(|| glob_for(place, others));
                waiver.files.push(glob.clone());
            }
            if selectors.kernels
                && !finding.kernels.is_empty()
                && let Some(code) = files.get(place)
            {
                select_kernels(
                    &mut waiver,
                    finding,
                    code,
                    kernels.entry(code.place()).or_default(),
                );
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

/// `all` keeps the file's kernels for its other findings.
fn select_kernels(
    waiver: &mut Waiver,
    finding: &Finding,
    code: &FileCode,
    all: &mut Option<Arc<FileKernels>>,
) {
    let wanted: HashSet<_> = finding.kernels.iter().map(|it| &it.name).collect();
    let is_all = wanted.len() == code.names.len()
        && !waiver.may_take_templates
        && !waiver.setting.is_empty();
    if !is_all {
        let file = all.get_or_insert_with(|| {
            Arc::new(FileKernels::new(code.names.iter().copied().cloned().collect()))
        });
        waiver.kernels = Some(KernelChoice {
            wanted: wanted.into_iter().cloned().collect(),
            file: file.clone(),
        });
    }
    // An override for every architecture of the file needs no list of them.
    let mut targets = code.file.inventory.images().filter_map(|it| it.target());
    if !waiver.sm.is_empty()
        && waiver.may_take_templates
        && targets.all(|it| it.is_ptx() || waiver.sm.contains(&it.arch()))
    {
        waiver.sm.clear();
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
    for text in lasting.into_iter().chain(exact) {
        if let Ok(glob) = PathGlob::new(&text)
            && glob.matches(place)
            && !others.iter().any(|&it| it != place && glob.matches(it))
        {
            return text;
        }
    }
    literal(&place.file)
}
/// A backslash would be read as a separator.
fn literal(path: &str) -> String {
    globset::escape(path).replace('\\', "?")
}
