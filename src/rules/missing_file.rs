use super::shared::prelude::*;
use std::collections::HashMap;

use super::shared::keys::EXCEPT;
use super::shared::lists;
use crate::input::{PathGlob, PathGlobs, Place};
use crate::policy::Typed;

pub(crate) static RULE: Rule = Rule {
    id: "missing-file",
    default: DefaultLevel::Broken,
    page: Page {
        summary: "A glob in `require-files` matches no file with device code.",
        why: "Every other requirement is about the files that are there, so a library that \
            drops out of a build, or is built without CUDA, meets them all. At the top of a \
            policy any file will do; in an override, it must be among the files selected, \
            such as the members of one wheel.",
        cure: "look in the build log for an extension that was skipped or found no CUDA \
            toolkit; if it was removed or renamed on purpose, change `require-files`",
        example: Example {
            policy: "require-files: [_C.*.so, _moe.*.so]",
            fails: "a wheel whose _moe extension was skipped, or built without CUDA",
            passes: "a wheel that has kernels in both",
        },
    },
    keys: &[&REQUIRE_FILES, &EXCEPTED],
    selectors: Selectors::FILES,
    reads: Reads::Headers,
    check: Check::Build(check),
};

static EXCEPTED: Key<Vec<String>> = Key {
    group: Some(&EXCEPT),
    name: "require-files",
    meaning: "Globs of `require-files`, as they are written there, that need no longer match.",
    selectors: Selectors { top: false, ..Selectors::FILES },
    shape: Shape::AddedTexts,
    read: |entry| entry.values(crate::policy::values::text),
    demand: |_| None,
};

static REQUIRE_FILES: Key<Vec<Typed<PathGlob>>> = Key {
    group: None,
    name: "require-files",
    meaning: "Path globs that must each match a file with device code, under any Python ABI tag.",
    selectors: Selectors::FILES,
    shape: Shape::Texts,
    read: |entry| entry.each(PathGlob::new),
    demand: |_| Some(Demand::of(Counted::Globs)),
};

fn check<'a>(context: &'a BuildContext<'a>, output: &mut RuleOutput<'a>) {
    for list in lists::in_force(context, output, &REQUIRE_FILES) {
        let globs =
            PathGlobs::new(list.globs.iter().map(|glob| glob.value.for_any_abi()).collect());
        let mut is_met = vec![false; list.globs.len()];
        let mut without_code: HashMap<usize, &Place> = HashMap::new();
        let files =
            list.files.iter().map(|file| (file.place(), file.code.file.inventory.holds_code()));
        for (place, has_code) in files.chain(list.without_code.iter().map(|&place| (place, false)))
        {
            for at in globs.matching(place) {
                is_met[at] |= has_code;
                without_code.entry(at).or_insert(place);
            }
        }
        for (at, glob) in list.globs.iter().enumerate() {
            is_met[at] = is_met[at] || list.excepts(context, &EXCEPTED, &glob.value.to_string());
            output.record(list.setting, Judged::other(at), Mark::broken_if(!is_met[at]));
            if is_met[at] {
                continue;
            }
            let place = without_code.get(&at).copied();
            let pattern = &glob.value;
            let message = match place {
                Some(place) => format!(
                    "{} has no CUDA device code, and `{pattern}` matches no file that has",
                    place.short()
                ),
                None => format!("no file with device code matches `{pattern}`"),
            };
            output.findings.push(Finding {
                place: place.cloned(),
                origin: Some(glob.origin.clone()),
                subject: glob.value.to_string(),
                // A file that is there and was built without CUDA was not dropped on purpose.
                waiver: Waiver::except("require-files", [&glob.value]).filter(|_| place.is_none()),
                ..Finding::new(&RULE, list.level, message)
            });
        }
    }
}
