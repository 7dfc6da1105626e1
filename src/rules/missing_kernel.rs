use super::shared::keys::EXCEPT;
use super::shared::lists::{self, GlobList};
use super::shared::prelude::*;
use crate::gpu::SmSelector;
use crate::names::Name;
use crate::policy::values::nearest;
use crate::policy::{KernelGlob, KernelGlobs, Typed};

pub(crate) static RULE: Rule = Rule {
    id: "missing-kernel",
    default: DefaultLevel::Error,
    page: Page {
        summary: "No kernel matches a glob in `require-kernels`.",
        why: "An optional feature can drop out of a build in silence, when a dependency or a \
            CMake option is missing. At the top of a policy, a kernel in any file will do; \
            in an override, it must be in one of the files selected and, with `sm`, in one \
            of those images. A selected file that was built without CUDA has no kernel.",
        cure: "check the build options that select this kernel; `cudagate inspect --kernel \
            GLOB` lists what matches",
        example: Example {
            policy: "require-kernels: \"flash::*\"",
            fails: "cmake -B build  # finds no CUTLASS, and leaves those kernels out",
            passes: "cmake -B build -DCUTLASS_DIR=third_party/cutlass",
        },
    },
    keys: &[&REQUIRE_KERNELS, &EXCEPTED],
    selectors: Selectors::FILES,
    reads: Reads::Everything(Depth::Figures),
    check: Check::Build(check),
};

type Globs = Vec<Typed<KernelGlob>>;

static EXCEPTED: Key<Vec<String>> = Key {
    group: Some(&EXCEPT),
    name: "require-kernels",
    meaning: "Globs of `require-kernels`, as they are written there, that need no longer match. `GLOB for sm_90` is the entry under that `sm` alone.",
    selectors: Selectors { top: false, ..Selectors::FILES },
    shape: Shape::AddedTexts,
    read: |entry| entry.values(crate::policy::values::text),
    demand: |_| None,
};

static REQUIRE_KERNELS: Key<Globs> = Key {
    group: None,
    name: "require-kernels",
    meaning: "Globs that must each match a kernel.",
    selectors: Selectors { sm: true, ..Selectors::FILES },
    shape: Shape::Texts,
    read: |entry| entry.each(KernelGlob::new),
    demand: |_| Some(Demand::of(Counted::Globs)),
};

/// The search for a near name looks at every kernel.
const MOST_WITH_NEAREST: usize = 20;

fn check<'a>(context: &'a BuildContext<'a>, output: &mut RuleOutput<'a>) {
    for list in lists::in_force(context, output, &REQUIRE_KERNELS) {
        let names = names(&list);
        let globs = KernelGlobs::new(list.globs.iter().map(|glob| glob.value.clone()).collect());
        let mut is_met = vec![false; list.globs.len()];
        let mut left = list.globs.len();
        for name in &names {
            for at in globs.candidates(name) {
                if !is_met[at] && list.globs[at].value.matches(name) {
                    is_met[at] = true;
                    left -= 1;
                }
            }
            if left == 0 {
                break;
            }
        }
        let mut reported = 0;
        for (at, glob) in list.globs.iter().enumerate() {
            is_met[at] = is_met[at]
                || list.excepts(context, &EXCEPTED, &glob.value.to_string())
                || list.excepts(context, &EXCEPTED, &format!("{}{}", glob.value, archs(&list)));
            output.record(list.setting, Judged::other(at), Mark::broken_if(!is_met[at]));
            if !is_met[at] {
                reported += 1;
                let names = if reported <= MOST_WITH_NEAREST { &names[..] } else { &[] };
                output.findings.push(finding(&list, glob, names));
            }
        }
    }
}

fn names<'a>(list: &GlobList<'a, Globs>) -> Vec<&'a Name> {
    let subjects = list.files.iter().map(|file| file.code);
    if list.sm.is_empty() {
        return subjects.flat_map(|subject| subject.names.iter().copied()).collect();
    }
    let rows = subjects.flat_map(|subject| subject.rows());
    let selected = rows.filter(|row| SmSelector::any(list.sm, row.slot.target.arch()));
    selected.map(|row| row.kernel.name).collect()
}

fn archs(list: &GlobList<Globs>) -> String {
    if list.sm.is_empty() {
        String::new()
    } else {
        format!(" for {}", prose::join(list.sm, " or "))
    }
}

fn finding(list: &GlobList<Globs>, glob: &Typed<KernelGlob>, names: &[&Name]) -> Finding {
    let text = glob.value.to_string();
    let mut details = Vec::new();
    if let Some(name) = nearest(text.trim_matches('*'), names.iter().map(|name| name.template())) {
        details.push(format!("the nearest name is `{name}`"));
    }
    if list.files.is_empty() {
        for place in list.without_code.iter().take(3) {
            details.push(format!("{} has no CUDA device code", place.short()));
        }
    }
    let archs = archs(list);
    Finding {
        place: list.sole_place(),
        details,
        origin: Some(glob.origin.clone()),
        subject: format!("{text}{archs}"),
        waiver: Waiver::except("require-kernels", [format!("{text}{archs}")]),
        ..Finding::new(&RULE, list.level, format!("no kernel{archs} matches `{text}`"))
    }
}
