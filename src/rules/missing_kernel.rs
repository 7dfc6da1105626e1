use std::collections::BTreeMap;

use super::engine::context::{BuildContext, FileContext};
use super::{Check, Definition};
use crate::finding::{Finding, Origin, Rule};
use crate::policy::values::nearest;
use crate::policy::{KernelGlob, Set};

pub(super) const RULE: Definition = Definition {
    summary: "No kernel matches a glob in `require-kernels`.",
    why: "An optional feature can drop out of a build in silence, when a dependency or a CMake \
        option is missing. At the top of a policy, a kernel in any file will do; in an \
        override, it must be in one of the files selected.",
    cure: "check the build options that select this kernel; `cudagate inspect --kernel GLOB` \
        lists what matches",
    key: "require-kernels",
    check: Check::Build(check),
};

type Globs = Set<Vec<Set<KernelGlob>>>;

fn check(context: &BuildContext) -> Vec<Finding> {
    let mut lists: BTreeMap<&Origin, (&Globs, Vec<&FileContext>)> = BTreeMap::new();
    for file in context.files {
        if let Some(globs) = file.settings().require_kernels.get() {
            lists.entry(&globs.origin).or_insert((globs, Vec::new())).1.push(file);
        }
    }
    let top = context.policy.settings.require_kernels.get().map(|globs| &globs.origin);
    let mut findings = Vec::new();
    for (origin, (globs, files)) in lists {
        let Some(level) =
            files.iter().filter_map(|file| file.settings().level(Rule::MissingKernel)).min()
        else {
            continue;
        };
        let searched = if Some(origin) == top { context.files.iter().collect() } else { files };
        let names = || searched.iter().flat_map(|file| &file.names);
        for glob in globs.value.iter().filter(|glob| !names().any(|name| glob.value.matches(name)))
        {
            let text = glob.value.to_string();
            let close = nearest(text.trim_matches('*'), names().map(|name| name.template()));
            findings.push(Finding {
                place: searched
                    .first()
                    .filter(|_| searched.len() == 1)
                    .map(|file| file.subject.place().clone()),
                details: Vec::from_iter(close.map(|name| format!("the nearest name is `{name}`"))),
                origin: Some(glob.origin.clone()),
                subject: text.clone(),
                ..Finding::new(Rule::MissingKernel, level, format!("no kernel matches `{text}`"))
            });
        }
    }
    findings
}
