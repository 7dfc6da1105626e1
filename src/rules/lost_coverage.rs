use super::shared::cures;
use super::shared::gaps::{self, AmongRawCubins, Gap};
use super::shared::keys::{BASELINE, JIT};
use super::shared::prelude::*;
use super::shared::since::SinceBaseline;
use super::shared::stubs::Evidence;
use crate::gpu::{Device, Gpu};
use crate::load::Obstacle;
use crate::waiver::flow_list;

pub(crate) static RULE: Rule = Rule {
    id: "lost-coverage",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A kernel no longer works on a GPU that it worked on in the baseline.",
        why: "Users of that GPU would get \"no kernel image is available\" after upgrading. \
            A kernel that was real there and now does no work is lost too, unless \
            `stubs: true` accepts it. \
            A new instantiation has lost a GPU if its whole template has. \
            Every known GPU is compared, and so are future ones, which only PTX reaches. \
            A kernel that was a stub on a GPU had nothing to lose there, and a GPU that only \
            needs a newer driver is left to `driver-raised`. \
            Falling back from a cubin to PTX is a loss only under `jit: false`. A kernel \
            that is gone altogether is left to `lost-kernel`.",
        cure: "restore the architecture; if it was dropped on purpose, refresh the baseline or \
            set `required-from` in an override",
        example: Example {
            policy: "baseline: cudagate.lock  # of a build for 7.5 and 8.0",
            fails: "TORCH_CUDA_ARCH_LIST=\"8.0\" pip wheel .",
            passes: "TORCH_CUDA_ARCH_LIST=\"7.5 8.0\" pip wheel .",
        },
    },
    keys: &[&BASELINE],
    selectors: Selectors::ALL,
    reads: Reads::Everything(Depth::Counts),
    check: Check::File(check),
};

const EMPTIED: &str = "look for a new `#if __CUDA_ARCH__` or a dropped `a` suffix; if the kernel \
    is no longer meant to run there, refresh the baseline";

/// The obstacle, or `None` for a kernel that loads and has lost its body.
type Cause = Option<Obstacle>;

fn check<'a>(file: &'a FileContext<'a>, sheet: &mut Sheet<'a>) {
    let Some(baseline) = file.settings().requirement(&BASELINE) else { return };
    let Some(mut since) = SinceBaseline::new(file, |_| true) else { return };
    let mut evidence = Evidence::default();
    let gaps = gaps::find(file, sheet, AmongRawCubins::Note, |trial| {
        let Some(kernel) = trial.kernel else { return };
        let no_jit = trial.settings.requirement(&JIT);
        for (on, change) in since.changes(trial) {
            if on.gpu.device == Device::FUTURE && trial.settings.lifts_ptx() {
                continue;
            }
            if let Some(jit) = no_jit.filter(|_| change.old.is_some_and(|it| !it.target.is_ptx())) {
                trial.record(jit.into(), change.falls_to_jit());
            }
            let now = on.served.best;
            let cause: Option<Cause> = match (now.reach(), now.obstacle) {
                _ if no_jit.is_some() && change.falls_to_jit() => Some(Some(Obstacle::NoImage)),
                _ if !change.is_loss() => None,
                (None, obstacle) | (_, obstacle @ Some(Obstacle::Import)) => Some(obstacle),
                (Some(image), _) => {
                    evidence.add(trial.set, kernel, on.gpu.to_string(), image.target);
                    let settings = on.settings.on_gpu(on.gpu.device, Some(image.target.arch()));
                    (!settings.accepts_stubs()).then_some(None)
                }
            };
            on.judge(file, trial, baseline.into(), cause.map(|cause| (cause, on.gpu)));
        }
    });
    for gap in gaps {
        let (future, known): (Vec<&Gpu>, Vec<_>) =
            gap.missing.iter().partition(|it| it.device == Device::FUTURE);
        let lists = [
            (!known.is_empty()).then(|| flow_list("gpus", known)),
            future.first().map(|_| "archs: ptx".into()),
        ];
        let waiver =
            Waiver::of(format!("except: {{{}}}", prose::join(lists.into_iter().flatten(), ", ")));
        // One that cannot be imported has not lost a GPU on purpose.
        let waiver = waiver.filter(|_| gap.cause != Some(Obstacle::Import));
        sheet.findings.push(Finding { waiver, ..finding(file, sheet, gap, &evidence) });
    }
}

fn finding(
    file: &FileContext,
    sheet: &Sheet,
    gap: Gap<Cause, Gpu>,
    evidence: &Evidence,
) -> Finding {
    let names = prose::list(gap.missing.iter().map(|gpu| Gpu::typical(gpu.device).described()));
    let Some(obstacle) = gap.cause else {
        let mut finding =
            gap.finding(file, sheet, &format!("no working body any more for {names}"));
        evidence.explain(&mut finding);
        finding.subject += " stub";
        return Finding { cure: Some(EMPTIED.into()), ..finding };
    };
    let has_lost_ptx = gap.missing.iter().any(|gpu| gpu.device == Device::FUTURE);
    let cure = match obstacle {
        Obstacle::NoImage if has_lost_ptx => Some(
            "put the PTX back, with `+PTX` in TORCH_CUDA_ARCH_LIST or no `-real` in CMAKE_CUDA_ARCHITECTURES; \
            if it was dropped on purpose, refresh the baseline with `cudagate snapshot`".into(),
        ),
        Obstacle::NoImage => cures::other_toolkit(file, gap.missing.iter().map(|gpu| gpu.device)),
        Obstacle::Retired { need, last } => Some(cures::for_retired(need, last)),
        _ => {
            Some("mend that; if it is meant, refresh the baseline with `cudagate snapshot`".into())
        }
    };
    let mut finding = Finding { cure, ..gap.finding(file, sheet, &format!("lost {names}")) };
    if obstacle != Obstacle::NoImage {
        finding.details.insert(0, obstacle.to_string());
    } else if has_lost_ptx {
        finding
            .details
            .push("the baseline had PTX without a suffix, and this build has none".into());
    }
    finding
}
