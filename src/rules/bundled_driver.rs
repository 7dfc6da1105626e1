use super::shared::prelude::*;

pub(crate) static RULE: Rule = Rule {
    id: "bundled-driver",
    default: DefaultLevel::Error,
    page: Page {
        summary: "A wheel holds a copy of libcuda, or of its stub.",
        why: "libcuda must be the one that came with the machine's driver. auditwheel copies \
            whichever it finds into the wheel, and CUDA then fails to start on every machine. \
            Folders and other packages can hold a stub on purpose, and are not judged.",
        cure: "pass `--exclude libcuda.so.1` to `auditwheel repair`, or `--exclude nvcuda.dll` to \
            `delvewheel repair`",
        example: Example {
            policy: "gpus: A100",
            fails: "auditwheel repair dist/*.whl",
            passes: "auditwheel repair --exclude libcuda.so.1 dist/*.whl",
        },
    },
    keys: &[],
    selectors: Selectors::FILES,
    reads: Reads::Headers,
    check: Check::Build(check),
};

fn check<'a>(context: &'a BuildContext<'a>, sheet: &mut Sheet<'a>) {
    for host in context.hosts {
        if context.build_code.faults.is_bundled_driver(host.place)
            && let Some(level) = sheet.level(host.settings())
        {
            let name = host.place.file_name();
            let message = format!("the wheel carries {name}, a copy of the driver or of its stub");
            sheet.findings.push(sheet.finding(host.place, level, message));
        }
    }
}
