use super::shared::imports;
use super::shared::prelude::*;
use crate::linking::FailureKind;

pub(crate) static RULE: Rule = Rule {
    id: "unloadable",
    default: DefaultLevel::Broken,
    page: Page {
        summary: "A library or program imports a CUDA symbol that nothing can define.",
        why: "It links, and then fails to load on every machine with \"undefined symbol\". That \
            happens when host code reads a device built-in such as `blockDim`, when `-rdc` code \
            misses its device link, and when a device link is shipped without its objects. A \
            symbol that another library of the package defines is spared, and so are objects \
            and static libraries.",
        cure: "link it with `-Wl,--no-undefined`, which shows the cause at build time",
        example: Example {
            policy: "gpus: A100",
            fails: "nvcc -rdc=true -c ops.cu && c++ -shared ops.o",
            passes: "nvcc -rdc=true -c ops.cu && nvcc -dlink ops.o -o link.o && c++ -shared ops.o link.o",
        },
    },
    keys: &[],
    selectors: Selectors::FILES,
    reads: Reads::Headers,
    check: Check::Build(|context, output| {
        imports::report(context, output, FailureKind::NvccSymbol)
    }),
};
