use super::shared::keys::BASELINE;
use super::shared::prelude::*;

pub(crate) static RULE: Rule = Rule {
    id: "new-dependency",
    default: DefaultLevel::Warning,
    page: Page {
        summary: "A file needs more from outside its package than it did in the baseline.",
        why: "The file no longer loads where that library is missing: a module that Python could \
            import on a machine without a GPU now fails there. A file with no device code \
            counts. So does another number of the same library, one that the package no longer \
            carries, and a function from a later release of the CUDA runtime. A library that is \
            opened at run time, is delay-loaded, or comes with every system does not. To accept one, \
            declare it in the package and refresh the baseline.",
        cure: "load the library when it is first used, or move its callers to a module of their own, \
            or declare the dependency",
        example: Example {
            policy: "baseline: cudagate.lock",
            fails: "target_link_libraries(frontend PRIVATE CUDA::cuda_driver)",
            passes: "target_link_libraries(cuda_backend PRIVATE CUDA::cuda_driver)",
        },
    },
    keys: &[&BASELINE],
    selectors: Selectors::FILES,
    reads: Reads::Headers,
    check: Check::Host(check),
};

const OTHER_TOOLKIT: &str = "check that the build found the toolkit that you meant, and that the \
    package's dependencies name it";

fn check<'a>(host: &'a HostContext<'a>, output: &mut RuleOutput<'a>) {
    let resolver = &host.links.resolver;
    let is_judged =
        resolver.file(host.binary.index).is_some_and(|it| resolver.is_in_gpu_package(it));
    if !is_judged && !host.host.uses_cuda() {
        return;
    }
    let Some(change) = host.since_baseline else { return };
    let settings = host.settings();
    let Some((baseline, level)) = settings.requirement(&BASELINE).zip(output.level(settings))
    else {
        return;
    };
    let name = host.place.file_name();
    let lost = host.lost_libraries();
    let mut found = Vec::new();
    if !change.unmet.is_empty() {
        let mut replaced = Vec::new();
        let mut is_cudas = false;
        for old in &change.removed {
            let mut successors = change.unmet.iter().filter(|new| new.is_like(old)).peekable();
            if successors.peek().is_some() {
                replaced.push(old);
            }
            is_cudas |= successors.any(|new| new.is_nvidias());
        }
        let mut message = format!("{name} now needs {}", prose::list(&change.unmet));
        if !replaced.is_empty() {
            message += &format!(", in place of {}", prose::list(replaced));
        }
        found.push(("", message, is_cudas.then_some(OTHER_TOOLKIT)));
    }
    let dropped = prose::list(change.dropped.iter().filter(|it| !lost.contains(it)));
    if !dropped.is_empty() && host.links.stop(host.binary.index).is_none() {
        let message = format!("{name} needs {dropped}, which its package no longer carries");
        found.push(("dropped", message, Some("declare the package that has it as a dependency")));
    }
    if let Some((symbol, release)) = change.raised_runtime() {
        let message = format!("{name} now needs the CUDA {release} runtime, for `{symbol}`");
        found.push(("runtime", message, Some(OTHER_TOOLKIT)));
    }
    if host.host.uses_cuda() || !found.is_empty() {
        output.record(baseline, host.judged, Mark::broken_if(!found.is_empty()));
    }
    for (subject, message, cure) in found {
        output.findings.push(Finding {
            cure: cure.map(String::from),
            subject: subject.into(),
            origin: Some(baseline.origin.clone()),
            if_intended: Some(host.review.way_to_accept()),
            ..output.finding_in(host.binary, level, message)
        });
    }
}
