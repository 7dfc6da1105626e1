use super::shared::cures;
use super::shared::gaps::{self, AmongRawCubins, Gap, KernelChecker};
use super::shared::gpu_gaps::OnGpu;
use super::shared::keys::{BASELINE, JIT};
use super::shared::prelude::*;
use super::shared::since::SinceBaseline;
use super::shared::stubs::Evidence;
use crate::gpu::{Device, Gpu};
use crate::load::{Change, Obstacle};
use crate::policy::Setting;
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
            that is gone altogether is left to `lost-kernel`. Refreshing the baseline accepts a loss, and so does `required-from` \
            in an override.",
        cure: "restore the architecture",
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

const EMPTIED: &str = "look for a new `#if __CUDA_ARCH__` or a dropped `a` suffix";
const PTX_BACK: &str = "put the PTX back, with `+PTX` in TORCH_CUDA_ARCH_LIST or no `-real` in \
    CMAKE_CUDA_ARCHITECTURES";

/// The obstacle, or `None` for a kernel that loads and has lost its body.
type Cause = Option<Obstacle>;

fn check<'a>(file: &'a FileContext<'a>, output: &mut RuleOutput<'a>) {
    let Some(baseline) = file.settings().requirement(&BASELINE) else { return };
    let Some(mut since) = SinceBaseline::new(file, |_| true) else { return };
    let mut evidence = Evidence::default();
    let gaps = gaps::find(file, output, AmongRawCubins::Note, |checker| {
        for (on, change) in since.changes(checker) {
            check_change(checker, baseline, &on, change, &mut evidence);
        }
    });
    for gap in gaps {
        // One that cannot be imported has not lost a GPU on purpose.
        let waiver = if gap.cause == Some(Obstacle::Import) { None } else { waiver(&gap.missing) };
        let if_intended = Some(file.review.way_to_accept());
        output.findings.push(Finding { waiver, if_intended, ..finding(file, gap, &evidence) });
    }
}

fn check_change<'a>(
    checker: &mut KernelChecker<'a, '_, Cause, Gpu>,
    baseline: &'a Setting,
    on: &OnGpu<'a>,
    change: Change,
    evidence: &mut Evidence<'a>,
) {
    let Some(kernel) = checker.kernel else { return };
    if on.gpu.device == Device::FUTURE && checker.settings.lifts_ptx() {
        return;
    }
    if let Some(jit) = checker.settings.requirement(&JIT) {
        if change.old.is_some_and(|it| !it.target.is_ptx()) {
            checker.record(jit.into(), change.falls_to_jit());
        }
        if change.falls_to_jit() {
            return on.lacks(checker, baseline.into(), Some(Obstacle::NoImage), on.gpu);
        }
    }
    if !change.is_loss() {
        return checker.meets(baseline.into(), on.settings);
    }
    let now = on.served.best;
    match now.reach() {
        Some(image) if now.obstacle != Some(Obstacle::Import) => {
            evidence.add(checker.set, kernel, on.gpu.to_string(), image.target);
            if on.settings.on_gpu(on.gpu.device, Some(image.target.arch())).accepts_stubs() {
                checker.meets(baseline.into(), on.settings);
            } else {
                on.lacks(checker, baseline.into(), None, on.gpu);
            }
        }
        _ => on.lacks(checker, baseline.into(), now.obstacle, on.gpu),
    }
}

fn waiver(lost: &[Gpu]) -> Option<Waiver> {
    let (future, known): (Vec<&Gpu>, Vec<_>) =
        lost.iter().partition(|it| it.device == Device::FUTURE);
    let mut lists = Vec::new();
    if !known.is_empty() {
        lists.push(flow_list("gpus", known));
    }
    if !future.is_empty() {
        lists.push("archs: ptx".into());
    }
    Waiver::of(format!("except: {{{}}}", lists.join(", ")))
}
fn finding(file: &FileContext, gap: Gap<Cause, Gpu>, evidence: &Evidence) -> Finding {
    let names = prose::list(gap.missing.iter().map(|gpu| Gpu::typical(gpu.device).described()));
    let Some(obstacle) = gap.cause else {
        let mut finding = gap.finding(&format!("no working body any more for {names}"));
        evidence.explain(&mut finding);
        finding.subject += " stub";
        return Finding { cure: Some(EMPTIED.into()), ..finding };
    };
    let has_lost_ptx = gap.missing.iter().any(|gpu| gpu.device == Device::FUTURE);
    let cure = match obstacle {
        Obstacle::NoImage if has_lost_ptx => Some(PTX_BACK.into()),
        Obstacle::NoImage => cures::other_toolkit(file, gap.missing.iter().map(|gpu| gpu.device)),
        Obstacle::Retired { need, last } => Some(cures::for_retired(need, last)),
        _ => Some("mend that".into()),
    };
    let mut finding = Finding { cure, ..gap.finding(&format!("lost {names}")) };
    if obstacle != Obstacle::NoImage {
        finding.details.insert(0, obstacle.to_string());
    } else if has_lost_ptx {
        finding
            .details
            .push("the baseline had PTX without a suffix, and this build has none".into());
    }
    finding
}
