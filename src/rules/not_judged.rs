use super::shared::prelude::*;

pub(crate) static RULE: Rule = Rule {
    id: "not-judged",
    default: DefaultLevel::Warning,
    page: Page {
        summary: "A package or a compiled file is recognised, and cannot be opened.",
        why: "It may hold device code, and no requirement was checked on that. This covers \
            rar, cab, squashfs and other packages that cudagate does not read, \
            self-extracting scripts, AppImages, and a platform that `docker save` left out. \
            It also covers what stands in for a library: an empty file, a Git LFS pointer or \
            a dangling link with a library's name. A file that two of the baseline's fit equally \
            is compared with neither, and is reported here too.",
        cure: "unpack or fetch it and check again, or leave it out with `exclude`",
        example: Example {
            policy: "artifacts: dist\n\
                gpus: T4",
            fails: "git clone … && cudagate check  # dist/libops.so is a Git LFS pointer",
            passes: "git clone … && git lfs pull && cudagate check",
        },
    },
    keys: &[],
    selectors: Selectors::FILES,
    reads: Reads::Headers,
    check: Check::Build(check),
};

fn check<'a>(context: &'a BuildContext<'a>, output: &mut RuleOutput<'a>) {
    if let Some(samples) = prose::some_of(3, "file", &context.build.samples) {
        output.notes.push(format!("test data that cannot be read is not judged: {samples}"));
    }
    for tie in context.baseline.iter().flat_map(|comparison| comparison.ties()) {
        let Some(level) = context.level_at(output, &tie.place) else {
            continue;
        };
        let way = context.review.way_to_accept();
        let cure = Some(format!("give `baseline` only the build that this one follows, or {way}"));
        output.findings.push(Finding {
            cure,
            subject: "baseline".into(),
            ..output.finding(&tie.place, level, tie.sentence())
        });
    }
    for (place, _) in context.build.amd().filter(|_| !context.build.skips_amd) {
        let Some(level) = context.level_at(output, place) else {
            continue;
        };
        let message = format!(
            "{} has code for AMD GPUs that lies in kpack archives, awaits its device link, or is of an unknown form",
            place.short()
        );
        let cure = Some("check the linked library, before its code is moved to archives".into());
        output.findings.push(Finding { cure, ..output.finding(place, level, message) });
    }
    for (place, why) in &context.build.unopened {
        let Some(level) = context.level_at(output, place) else {
            continue;
        };
        let message =
            format!("{} is {}, so nothing in it was judged", place.short(), why.description());
        output.findings.push(Finding {
            cure: Some(why.cure().into()),
            ..output.finding(place, level, message)
        });
    }
}
