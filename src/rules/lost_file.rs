use super::shared::prelude::*;
use std::collections::HashSet;

use super::shared::keys::BASELINE;
use crate::baseline::lost::Lost;

pub(crate) static RULE: Rule = Rule {
    id: "lost-file",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A file that had kernels in the baseline is gone, or has no device code now.",
        why: "An extension can be skipped, or built without CUDA, and leave a package that \
            still installs. A file counts as lost only if its package or folder was \
            searched, so a job that checks one wheel of a larger baseline, or one named \
            file, has lost nothing. Neither is a file that `exclude` leaves out. Refreshing the \
            baseline accepts a file that was removed or renamed.",
        cure: "look in the build log for an extension that was skipped or found no CUDA toolkit",
        example: Example {
            policy: "baseline: cudagate.lock  # of a wheel with _C.so and _moe.so",
            fails: "a wheel whose _moe extension was skipped, or built without CUDA",
            passes: "a wheel that has kernels in both",
        },
    },
    keys: &[&BASELINE],
    selectors: Selectors::FILES,
    reads: Reads::Everything(Depth::Figures),
    check: Check::Build(check),
};

fn check<'a>(context: &'a BuildContext<'a>, output: &mut RuleOutput<'a>) {
    let Some(comparison) = context.baseline else { return };
    let Some(baseline) = context.policy.top.get(&BASELINE) else { return };
    output.is_about_the_absent();
    for file in context.files.iter().filter(|file| file.baseline.is_some()) {
        if output.level(file.settings()).is_some() {
            output.record(baseline.setting, Judged::file(file), Mark::Met);
        }
    }
    let build = context.build;
    let emptied = build.binaries().iter().filter(|binary| !binary.inventory.holds_code());
    let still_there: HashSet<String> = emptied.map(|it| it.place.lasting_name()).collect();
    for (index, Lost { old, place }) in
        comparison.lost_files(build, &context.policy.exclude).into_iter().enumerate()
    {
        let Some(level) = context.level_at(output, &place) else {
            continue;
        };
        output.record(baseline.setting, Judged::other(index), Mark::Broken);
        let now =
            if still_there.contains(&place.lasting_name()) { "has none now" } else { "is gone" };
        let kernels = prose::count(old.kernel_count(), "kernel");
        let message = format!("{} had {kernels} in the baseline, and {now}", place.short());
        let origin = Some(baseline.setting.origin.clone());
        let if_intended = Some(context.review.way_to_accept());
        output.findings.push(Finding {
            origin,
            if_intended,
            ..output.finding(&place, level, message)
        });
    }
}
