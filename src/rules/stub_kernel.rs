use std::collections::{BTreeSet, HashSet};
use std::fmt;

use super::shared::gaps::{self, AmongRawCubins, Gap, Trial};
use super::shared::keys::{GPUS, STUBS};
use super::shared::ledger::{Asked, Unknown};
use super::shared::prelude::*;
use super::shared::stubs::Evidence;
use super::shared::{cures, gpu_gaps};
use crate::device_code::packages::Refusal;
use crate::device_code::{Kernel, NoFigure, Row};
use crate::diagnostic::Level;
use crate::gpu::{Generation, Gpu, Machine, Suffix, Target};

pub(crate) static RULE: Rule = Rule {
    id: "stub-kernel",
    default: DefaultLevel::Error,
    page: Page {
        summary: "The image that a GPU loads holds no working body for a kernel.",
        why: "`#if __CUDA_ARCH__` can leave a kernel that loads, and then does nothing or traps. \
            Many such stubs are deliberate, so under `gpus` most are only counted in a note. \
            Three kinds are findings. A GPU that would compile a stub from PTX, although a newer \
            image that it could have used is real, is an error. A kernel that always traps, \
            and that an `a` suffix could mend, is a warning, and so is a package that has nothing but stubs \
            for a GPU. `stubs: false` makes every stub an error, \
            and `stubs: true` accepts them all.",
        cure: "give the kernel a body for this architecture; if host code never launches it \
            there, set `stubs: true` for it in an override",
        example: Example {
            policy: "gpus: T4\n\
                stubs: false",
            fails: "#if __CUDA_ARCH__ >= 800\n\
                *out = __reduce_add_sync(~0u, x);\n\
                #endif",
            passes: "#if __CUDA_ARCH__ >= 800\n\
                *out = __reduce_add_sync(~0u, x);\n\
                #else\n\
                *out = reduce_by_shuffles(x);\n\
                #endif",
        },
    },
    keys: &[&GPUS, &STUBS],
    selectors: Selectors::ALL,
    reads: Reads::Everything(Depth::Classes),
    check: Check::Build(check),
};

const UNKNOWN_SM: NoFigure = NoFigure {
    why: "has machine code that this version cannot read",
    cure: "upgrade cudagate if the architecture is new, or set `stubs: true` for its `sm` in an \
        override",
};

const FOR_AMD: NoFigure = NoFigure {
    why: "is code for AMD's GPUs, in which stubs are not looked for",
    cure: "set `stubs: true` for its file in an override",
};

const NEVER_REAL: &str = "build for the architecture that its body needs, which is often one with \
    the `a` suffix, such as `9.0a`";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum StubCause {
    /// The GPU compiles PTX that is older than this real image.
    OldPtx(Target),
    NeverReal,
    Other,
}

/// Where a kernel is judged: on a listed GPU or, without a list, in each image.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum On {
    Gpu(Gpu),
    Image(Target),
}

impl fmt::Display for On {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gpu(gpu) => gpu.fmt(f),
            Self::Image(image) => image.fmt(f),
        }
    }
}

struct StubCase<'a> {
    on: On,
    image: Target,
    settings: Settings<'a>,
    listed: Option<Listed<'a>>,
}

/// What is known only on a GPU in `gpus`.
#[derive(Clone, Copy)]
struct Listed<'a> {
    asked: Asked<'a>,
    machine: Machine,
    newer_body: Option<Target>,
    has_stand_in: bool,
}

enum Loudness {
    Finding,
    Note,
}

/// The stubs that no finding speaks for.
#[derive(Default)]
struct Noted {
    kernels: HashSet<(usize, usize)>,
    gpus: BTreeSet<On>,
}

fn check<'a>(context: &'a BuildContext<'a>, sheet: &mut Sheet<'a>) {
    let mut noted = Noted::default();
    for file in context.files.iter().filter(|file| RULE.runs_under(file.requirements())) {
        let mut evidence = Evidence::default();
        // The templates that have an instantiation with a body.
        let mut working = HashSet::new();
        if file.code.facts.codes.iter().any(|code| !code.is_ever_real) {
            let real =
                file.code.kernels().filter(|(set, kernel)| set.code(Some(kernel)).is_ever_real);
            working.extend(real.map(|(_, kernel)| kernel.name.template()));
        }
        let working = &working;
        let gaps = gaps::find(file, sheet, AmongRawCubins::Note, |trial| {
            let Some(kernel) = trial.kernel.filter(|kernel| !kernel.is_dead()) else { return };
            for case in cases(file, trial, kernel) {
                match judge(file, trial, kernel, &case, working) {
                    Some(Loudness::Finding) => {
                        evidence.add(trial.set, kernel, case.on.to_string(), case.image)
                    }
                    Some(Loudness::Note) => {
                        noted.kernels.insert((file.index, kernel.index));
                        noted.gpus.insert(case.on);
                    }
                    None => {}
                }
            }
        });
        for gap in gaps {
            let mut finding = finding(file, sheet, gap);
            evidence.explain(&mut finding);
            let sm = evidence.images(&finding).into_iter().map(Target::arch).collect();
            finding.waiver =
                Some(Waiver { setting: "stubs: true".into(), sm, ..Waiver::default() });
            sheet.findings.push(finding);
        }
    }
    if !noted.kernels.is_empty() {
        let (count, gpus) = (noted.kernels.len(), prose::join(&noted.gpus, ", "));
        sheet.notes.push(format!(
            "{} on a listed GPU ({gpus}), with no working body there; `cudagate inspect` lists \
            stubs, and `stubs: false` would fail on them",
            match count {
                1 => "1 kernel is a stub".into(),
                _ => format!("{} kernels are stubs", prose::number(count)),
            }
        ));
    }
}

fn cases<'a>(
    file: &'a FileContext<'a>,
    trial: &Trial<'a, '_, StubCause, On>,
    kernel: &'a Kernel<'a>,
) -> Vec<StubCase<'a>> {
    if trial.settings.get(&GPUS).is_some() {
        let mut cases = Vec::new();
        for (on, asked) in gpu_gaps::on_each_gpu(file, trial) {
            let Some(image) = on.image() else { continue };
            let has_stand_in = on.served.best.reach().is_some_and(|best| !best.is_stub);
            let listed = Some(Listed {
                asked,
                machine: on.machine,
                newer_body: image.newer_body,
                has_stand_in,
            });
            cases.push(StubCase {
                on: On::Gpu(on.gpu),
                image: image.target,
                settings: on.settings,
                listed,
            });
        }
        return cases;
    }
    let images: BTreeSet<Target> = trial.set.builds(kernel).map(|(slot, _)| slot.target).collect();
    let required = images.into_iter().filter(|image| trial.settings.requires(image.device()));
    let case = |image: Target| {
        let settings = trial.settings.at(image.arch());
        StubCase { on: On::Image(image), image, settings, listed: None }
    };
    required.map(case).collect()
}

/// `None` unless it is a stub that the policy does not accept.
fn judge<'a>(
    file: &'a FileContext<'a>,
    trial: &mut Trial<'a, '_, StubCause, On>,
    kernel: &'a Kernel<'a>,
    case: &StubCase<'a>,
    working: &HashSet<&str>,
) -> Option<Loudness> {
    let (set, &StubCase { on, image, settings, listed }) = (trial.set, case);
    let forbidden = settings.requirement(&STUBS);
    let asked = forbidden
        .map(Asked::from)
        .or(listed.map(|it| it.asked))
        .filter(|_| !settings.accepts_stubs())?;
    let mut level = trial.sheet.level(settings)?;
    let code = set.code(Some(kernel));
    let class = code.candidate(image).and_then(|candidate| candidate.class);
    if !code.is_stub_as(class) {
        let written = forbidden?;
        if class.is_some() {
            trial.record(asked, false);
        } else {
            let builds = || set.builds(kernel);
            let (slot, function) =
                builds().find(|(slot, _)| slot.target == image).or(builds().next())?;
            let row = Row { set, kernel, slot, function };
            let reason = if slot.image.is_amds() { FOR_AMD } else { UNKNOWN_SM };
            trial.sheet.cannot_measure(Unknown { file, row, written, reason });
        }
        return None;
    }
    let cause = match listed.and_then(|listed| listed.newer_body) {
        _ if !code.is_ever_real => StubCause::NeverReal,
        Some(real) => StubCause::OldPtx(real),
        None => StubCause::Other,
    };
    if let Some(listed) = listed.filter(|_| forbidden.is_none()) {
        let is_meant = match cause {
            StubCause::NeverReal => !may_lack_suffix(kernel, image, listed.machine.gpu, working),
            _ => cause == StubCause::Other,
        };
        let is_quiet = is_meant || set.is_raw() && !code.is_optional;
        if is_quiet && file.refusal(listed.machine) == Some(Refusal::OnlyStubs) {
            trial.warn(asked, settings, (cause, on));
            return Some(Loudness::Finding);
        }
        if is_meant || listed.has_stand_in {
            return Some(Loudness::Note);
        }
        if cause == StubCause::NeverReal && settings.level_of(RULE.id).is_none() {
            level = Level::Warning;
        }
    }
    trial.judge_at(level, asked, Some((cause, on)));
    Some(Loudness::Finding)
}

/// Whether a kernel that works in no image may only lack its `a` suffix. A template that traps for
/// some arguments and works for others means to, unless those arguments name this GPU's SM.
fn may_lack_suffix(kernel: &Kernel, image: Target, gpu: Gpu, working: &HashSet<&str>) -> bool {
    let names_it = || {
        let sm = gpu.device.to_string().replace('_', "");
        kernel.name.mangled().to_ascii_lowercase().replace('_', "").contains(&sm)
    };
    gpu.device.arch().generation() >= Generation::Hopper
        && image.arch().suffix != Some(Suffix::Specific)
        && (!working.contains(kernel.name.template()) || names_it())
}

fn finding(file: &FileContext, sheet: &Sheet, gap: Gap<StubCause, On>) -> Finding {
    let described = |on: &On| match on {
        On::Gpu(gpu) => gpu.described(),
        On::Image(image) => image.to_string(),
    };
    let (cause, places) = (gap.cause, prose::list(gap.missing.iter().map(described)));
    let (predicate, subject, cure) = match cause {
        StubCause::OldPtx(real) => (
            format!("no working body in the PTX that {places} would compile"),
            "ptx",
            // PTX with a suffix would not reach a later GPU.
            real.arch()
                .suffix
                .is_none()
                .then(|| cures::how_to_add(file, &[Target::Ptx(real.arch())])),
        ),
        StubCause::NeverReal => (
            format!("a body that always traps on {places}, and no working one in any image"),
            "trap",
            Some(NEVER_REAL.into()),
        ),
        StubCause::Other => (format!("no working body for {places}"), "", None),
    };
    let cure = if file.code.file.is_vendored { Some(cures::FOR_VENDORED.into()) } else { cure };
    let finding = gap.finding(file, sheet, &predicate);
    Finding { cure, subject: format!("{} {subject}", finding.subject), ..finding }
}
