use super::shared::imports;
use super::shared::prelude::*;
use crate::linking::FailureKind;

pub(crate) static RULE: Rule = Rule {
    id: "overwritten-library",
    default: DefaultLevel::Warning,
    page: Page {
        summary: "Two installed packages own one GPU library, with different contents.",
        why: "pip lets the later install replace the file, and says nothing. The other package then \
            runs with a library that it was not built for: NCCL for CUDA 11 under a torch for CUDA \
            12, or a module for the CPU in place of the one for GPUs. The packages' `RECORD` files \
            show it. An owner must have a GPU file, or a name that speaks of GPUs.",
        cure: "uninstall both, and then install only the one that is needed",
        example: Example {
            policy: "gpus: A100",
            fails: "pip install onnxruntime-gpu onnxruntime",
            passes: "pip install onnxruntime-gpu",
        },
    },
    keys: &[],
    selectors: Selectors::FILES,
    reads: Reads::Imports,
    check: Check::Build(|context, output| {
        imports::report(context, output, FailureKind::Overwritten)
    }),
};
