use std::collections::{BTreeSet, HashSet};
use std::fmt;

use super::shared::gaps::{self, AmongRawCubins, Gap, KernelChecker};
use super::shared::keys::{GPUS, STUBS};
use super::shared::ledger::{Requirement, Unknown};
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
    requirement: Requirement<'a>,
    machine: Machine,
    newer_body: Option<Target>,
    has_stand_in: bool,
}

enum Severity {
    Finding,
    Note,
}

/// The stubs that no finding speaks for.
#[derive(Default)]
struct Noted {
    kernels: HashSet<(usize, usize)>,
    gpus: BTreeSet<On>,
}

fn check<'a>(context: &'a BuildContext<'a>, output: &mut RuleOutput<'a>) {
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

        let gaps = gaps::find(file, output, AmongRawCubins::Note, |checker| {
            let Some(kernel) = checker.kernel.filter(|kernel| !kernel.is_dead()) else { return };
            for case in cases(checker, kernel) {
                match judge(checker, kernel, &case, &working) {
                    Some(Severity::Finding) => {
                        evidence.add(checker.set, kernel, case.on.to_string(), case.image)
                    }
                    Some(Severity::Note) => {
                        noted.kernels.insert((file.index, kernel.index));
                        noted.gpus.insert(case.on);
                    }
                    None => {}
                }
            }
        });
        for gap in gaps {
            let mut finding = finding(file, gap);
            evidence.explain(&mut finding);
            let sm = evidence.images(&finding).into_iter().map(Target::arch).collect();
            finding.waiver =
                Some(Waiver { setting: "stubs: true".into(), sm, ..Waiver::default() });
            output.findings.push(finding);
        }
    }
    if !noted.kernels.is_empty() {
        let kernels = match noted.kernels.len() {
            1 => "1 kernel is a stub".into(),
            count => format!("{} kernels are stubs", prose::number(count)),
        };
        output.notes.push(format!(
            "{kernels} on a listed GPU ({}), with no working body there; `cudagate inspect` lists \
             stubs, and `stubs: false` would fail on them",
            prose::join(&noted.gpus, ", ")
        ));
    }
}
fn cases<'a>(
    checker: &KernelChecker<'a, '_, StubCause, On>,
    kernel: &'a Kernel<'a>,
) -> Vec<StubCase<'a>> {
    let mut cases = Vec::new();
    if checker.settings.get(&GPUS).is_some() {
        for (on, requirement) in gpu_gaps::on_each_gpu(checker) {
            let Some(image) = on.image() else { continue };
            let has_stand_in = on.served.best.reach().is_some_and(|best| !best.is_stub);
            let listed = Some(Listed {
                requirement,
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
    let images: BTreeSet<Target> =
        checker.set.builds(kernel).map(|(slot, _)| slot.target).collect();
    for image in images {
        if checker.settings.requires(image.device()) {
            let settings = checker.settings.at(image.arch());
            cases.push(StubCase { on: On::Image(image), image, settings, listed: None });
        }
    }
    cases
}
/// `None` unless it is a stub that the policy does not accept.
fn judge<'a>(
    checker: &mut KernelChecker<'a, '_, StubCause, On>,
    kernel: &'a Kernel<'a>,
    case: &StubCase<'a>,
    working: &HashSet<&str>,
) -> Option<Severity> {
    let KernelChecker { file, set, .. } = *checker;
    let StubCase { on, image, settings, listed } = *case;
    if settings.accepts_stubs() {
        return None;
    }
    let forbidden = settings.requirement(&STUBS);
    let requirement = match forbidden {
        Some(setting) => Requirement::from(setting),
        None => listed?.requirement,
    };
    let mut level = checker.output.level(settings)?;
    let code = set.code(Some(kernel));
    let class = code.candidate(image).and_then(|candidate| candidate.class);
    if !code.is_stub_as(class) {
        let setting = forbidden?;
        if class.is_some() {
            checker.record(requirement, false);
        } else {
            let own = set.builds(kernel).find(|(slot, _)| slot.target == image);
            let (slot, function) = own.or(set.builds(kernel).next())?;
            let row = Row { set, kernel, slot, function };
            let reason = if slot.image.is_amds() { FOR_AMD } else { UNKNOWN_SM };
            checker.output.cannot_measure(Unknown { file, row, setting, reason });
        }
        return None;
    }
    let cause = match listed.and_then(|listed| listed.newer_body) {
        _ if !code.is_ever_real => StubCause::NeverReal,
        Some(real) => StubCause::OldPtx(real),
        None => StubCause::Other,
    };
    if forbidden.is_none()
        && let Some(listed) = listed
    {
        let is_meant = match cause {
            StubCause::NeverReal => !may_lack_suffix(kernel, image, listed.machine.gpu, working),
            _ => cause == StubCause::Other,
        };
        let is_quiet = is_meant || set.is_raw() && !code.is_optional;
        if is_quiet && file.refusal(listed.machine) == Some(Refusal::OnlyStubs) {
            checker.warn(requirement, settings, cause, on);
            return Some(Severity::Finding);
        }
        if is_meant || listed.has_stand_in {
            return Some(Severity::Note);
        }
        if cause == StubCause::NeverReal && settings.level_of(RULE.id).is_none() {
            level = Level::Warning;
        }
    }
    checker.lacks_at(level, requirement, cause, on);
    Some(Severity::Finding)
}

/// Whether a kernel that works in no image may only lack its `a` suffix. A template that traps for
/// some arguments and works for others means to, unless those arguments name this GPU's SM.
fn may_lack_suffix(kernel: &Kernel, image: Target, gpu: Gpu, working: &HashSet<&str>) -> bool {
    if gpu.device.arch().generation() < Generation::Hopper
        || image.arch().suffix == Some(Suffix::Specific)
    {
        return false;
    }
    let sm = gpu.device.to_string().replace('_', "");
    !working.contains(kernel.name.template())
        || kernel.name.mangled().to_ascii_lowercase().replace('_', "").contains(&sm)
}

fn finding(file: &FileContext, gap: Gap<StubCause, On>) -> Finding {
    let places = prose::list(gap.missing.iter().map(|on| match on {
        On::Gpu(gpu) => gpu.described(),
        On::Image(image) => image.to_string(),
    }));
    let (predicate, subject, cure) = match gap.cause {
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

    let finding = gap.finding(&predicate);
    Finding { cure, subject: format!("{} {subject}", finding.subject), ..finding }
}
