use super::shared::imports;
use super::shared::prelude::*;
use crate::diagnostic::Level;
use crate::linking::FailureKind;

pub(crate) static RULE: Rule = Rule {
    id: "missing-library",
    default: DefaultLevel::Broken,
    page: Page {
        summary: "A file needs a library that the bytes show to be absent.",
        why: "The import fails with \"cannot open shared object file\". A library of CUDA's or \
            torch's is absent if another major release is here, or a torch without it. That is an \
            error for kernels in an image or under `with`, and otherwise a warning, since the \
            machine may have its own. In an image, it is enough that kernels need it and it is \
            not there. It is also an error to lack a library that only the package can supply: \
            one with auditwheel's or delvewheel's hash in its name, or one of its own that the \
            baseline had. The driver and the system's libraries are never missing.",
        cure: "install the library, or the build of this package that fits the libraries here",
        example: Example {
            policy: "with: deps  # has cuBLAS 12",
            fails: "a library that was linked with cuBLAS 13",
            passes: "the same library, linked with cuBLAS 12",
        },
    },
    keys: &[],
    selectors: Selectors::FILES,
    reads: Reads::Imports,
    check: Check::Build(check),
};

fn check<'a>(context: &'a BuildContext<'a>, output: &mut RuleOutput<'a>) {
    imports::report(context, output, FailureKind::Library);
    for host in context.hosts {
        let lost = prose::list(host.lost_libraries());
        if !lost.is_empty()
            && let Some(level) = output.level_or(host.settings(), Level::Error)
        {
            let name = host.place.file_name();
            let message = format!(
                "{name} needs {lost}, which its package had in the baseline and has no longer"
            );
            let cure =
                "put it back in the package; if another package has it now, name that in `with`";
            output.findings.push(Finding {
                cure: Some(cure.into()),
                if_intended: Some(context.review.way_to_accept()),
                subject: "baseline".into(),
                ..output.finding(host.place, level, message)
            });
        }
    }
}
