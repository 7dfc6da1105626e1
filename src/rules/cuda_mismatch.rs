use std::ops::RangeInclusive;

use super::shared::imports;
use super::shared::prelude::*;
use crate::diagnostic::Level;
use crate::gpu::Version;
use crate::gpu::driver::Driver;
use crate::gpu::library::Library;
use crate::linking::FailureKind;
use crate::policy::SettingValue;

pub(crate) static RULE: Rule = Rule {
    id: "cuda-mismatch",
    default: DefaultLevel::Broken,
    page: Page {
        summary: "A file needs another major release of CUDA than `cuda`, or a function that is newer.",
        why: "It would fail to load with \"cannot open shared object file\" or \"undefined symbol\". \
            The number of each library that it needs must be one that `cuda` ships. Each function \
            of the runtime or nvJitLink must be in that release, unless the wheel carries its own \
            copy of the library. Without `cuda`, a file whose libraries and cubins come from \
            different major releases is a warning. A wheel that is named for one major release, \
            as `ops_cu12` is, must not need only the libraries of another.",
        cure: "build against the toolkit that `cuda` names, and check that no other comes first \
            on the library path; or raise `cuda` and tell your users",
        example: Example {
            policy: "cuda: \"12.1\"",
            fails: "cudaGraphAddNode(…);  // new in 12.2",
            passes: "cudaGraphAddKernelNode(…);",
        },
    },
    keys: &[&CUDA],
    selectors: Selectors::FILES,
    reads: Reads::Toolkit,
    check: Check::AndBuild(&Check::Host(check), |context, output| {
        imports::report(context, output, FailureKind::Release)
    }),
};

static CUDA: Key<Version> = Key {
    group: None,
    name: "cuda",
    meaning: "The oldest CUDA runtime that the artifacts promise to run with, such as 12.1.",
    selectors: Selectors::FILES,
    shape: Shape::Text,
    read: |entry| entry.one(release),
    demand: |_| Some(Demand::of(Counted::Files)),
};

/// `12`, `12.1`, `12.1.1`, `CUDA 12.1` or `cu121`.
fn release(text: &str) -> Result<Version, String> {
    let lower = text.trim().to_ascii_lowercase();
    let spelt = match lower.strip_prefix("cu").and_then(|digits| digits.parse::<u16>().ok()) {
        Some(digits @ 100..) => format!("{}.{}", digits / 10, digits % 10),
        Some(major) => major.to_string(),
        None => lower.trim_start_matches("cuda").trim_start_matches([' ', '-', '_', 'v']).into(),
    };
    match spelt.split('.').next().and_then(|major| major.parse::<u16>().ok()) {
        Some(10..30) => Driver::parse(&spelt).map(|driver| driver.0).ok(),
        _ => None,
    }
    .ok_or_else(|| format!("`{text}` is not a CUDA release from 10.0; write it like \"12.1\""))
}

fn check<'a>(host: &'a HostContext<'a>, output: &mut RuleOutput<'a>) {
    let mut libraries = Vec::new();
    for library in host.host.needed_libraries() {
        if let Some(majors) = library.majors() {
            libraries.push(Dated { library, majors });
        }
    }
    match host.settings().get(&CUDA) {
        Some(stated) => check_against(host, output, &libraries, stated),
        None => check_among_themselves(host, output, &libraries),
    }
}

/// A needed library, and the major releases of CUDA that have it.
struct Dated {
    library: Library,
    majors: RangeInclusive<u16>,
}

fn described(Dated { library, majors }: &Dated) -> String {
    match (*majors.start(), *majors.end()) {
        (first, u16::MAX) => format!("{library} (CUDA {first} or later)"),
        (first, last) if first == last => format!("{library} (CUDA {first})"),
        (first, last) => format!("{library} (CUDA {first} or {last})"),
    }
}

fn check_against<'a>(
    host: &HostContext,
    output: &mut RuleOutput<'a>,
    libraries: &[Dated],
    stated: SettingValue<'a, Version>,
) {
    if host.file.is_none() && !host.host.uses_cuda() {
        return;
    }
    let Some(level) = output.level(host.settings()) else { return };
    let name = host.place.file_name();
    let cuda = *stated.value;
    let foreign: Vec<&Dated> =
        libraries.iter().filter(|it| !it.majors.contains(&cuda.major)).collect();
    let newer = Vec::from_iter(host.needs().runtime.iter().copied().filter(|it| it.1 > cuda));
    output.record(
        stated.setting,
        host.judged,
        Mark::broken_if(!foreign.is_empty() || !newer.is_empty()),
    );
    let finding = match &newer[..] {
        // Its functions are then beside the point.
        _ if !foreign.is_empty() => {
            let libraries = prose::list(foreign.into_iter().map(described));
            let message = format!("{name} needs {libraries}, and `cuda` is {cuda}");
            Finding {
                subject: "libraries".into(),
                ..output.finding_in(host.binary, level, message)
            }
        }
        [(symbol, release), rest @ ..] => {
            let message = format!(
                "{name} imports `{symbol}`, which is new in CUDA {release}, and `cuda` is {cuda}"
            );
            let lines =
                rest.iter().map(|(symbol, release)| format!("`{symbol}` is new in {release}"));
            Finding {
                details: prose::first(5, "import", lines),
                cure: Some(format!(
                    "build with CUDA {cuda}, or link the runtime statically; or raise `cuda` to {release} and tell your users"
                )),
                subject: "imports".into(),
                ..output.finding_in(host.binary, level, message)
            }
        }
        [] => return,
    };
    output.findings.push(Finding { origin: Some(stated.setting.origin.clone()), ..finding });
}

fn check_among_themselves(host: &HostContext, output: &mut RuleOutput, libraries: &[Dated]) {
    let toolkit = host.file.and_then(|file| {
        let inventory = &file.code.file.inventory;
        let (module, image) = inventory.sample_cubin()?;
        inventory.modules[module].images[image].toolkit
    });
    let mut first = toolkit.map_or(0, |it| it.major);
    let mut last = toolkit.map_or(u16::MAX, |it| it.major);
    for Dated { majors, .. } in libraries {
        first = first.max(*majors.start());
        last = last.min(*majors.end());
    }
    if first <= last {
        return;
    }
    let Some(level) = output.level_or(host.settings(), Level::Warning) else { return };
    let cubins = toolkit.map(|toolkit| format!("cubins from CUDA {toolkit}"));
    let parts = prose::list(libraries.iter().map(described).chain(cubins));
    let message = format!("{} mixes major releases of CUDA: {parts}", host.place.file_name());
    let cure = Some(
        "build and link with one toolkit, and check that no other comes first on the library path"
            .into(),
    );
    output.findings.push(Finding {
        cure,
        subject: "mixed".into(),
        ..output.finding_in(host.binary, level, message)
    });
}
