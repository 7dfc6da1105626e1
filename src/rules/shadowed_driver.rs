use super::shared::imports;
use super::shared::prelude::*;
use crate::linking::FailureKind;

pub(crate) static RULE: Rule = Rule {
    id: "shadowed-driver",
    default: DefaultLevel::Broken,
    page: Page {
        summary: "In an image, the loader finds a stub or a copy of the driver before the host's.",
        why: "The container runtime mounts the host's libcuda and NVML in the system's library \
            folder. A folder that comes earlier in the image's `LD_LIBRARY_PATH` or `ld.so.conf` \
            wins. A stub there is an error, since CUDA then never starts. A forward-compatible \
            copy is a warning, since it works with older drivers on data-centre GPUs. A copy that \
            no list leads to is harmless.",
        cure: "take that folder out of `LD_LIBRARY_PATH` and `ld.so.conf`",
        example: Example {
            policy: "gpus: A100",
            fails: "RUN echo /usr/local/cuda/lib64/stubs >/etc/ld.so.conf.d/cuda-stubs.conf && make",
            passes: "RUN LIBRARY_PATH=/usr/local/cuda/lib64/stubs make",
        },
    },
    keys: &[],
    selectors: Selectors::FILES,
    reads: Reads::Imports,
    check: Check::Build(|context, output| {
        imports::report(context, output, FailureKind::ShadowedDriver)
    }),
};
