use super::shared::imports;
use super::shared::prelude::*;
use crate::linking::FailureKind;

pub(crate) static RULE: Rule = Rule {
    id: "bundled-driver",
    default: DefaultLevel::Broken,
    page: Page {
        summary: "A wheel holds a copy of libcuda or of NVML, or of a stub of theirs.",
        why: "Each must be the one that came with the machine's driver. auditwheel copies \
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
    check: Check::Build(|context, output| {
        imports::report(context, output, FailureKind::BundledDriver)
    }),
};
