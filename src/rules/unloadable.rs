use super::shared::prelude::*;
use crate::inventory::host::{DEVICE_BUILT_IN, DEVICE_LINK, LINKED_OBJECT};
use crate::names::readable::shorten;

pub(crate) static RULE: Rule = Rule {
    id: "unloadable",
    default: DefaultLevel::Error,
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
    check: Check::Build(check),
};

/// How a symbol starts, what that shows, and the cure.
const CAUSES: [(&str, &str, &str); 3] = [
    (
        DEVICE_BUILT_IN,
        "its host code reads a device built-in",
        "find the `__host__ __device__` function that reads it, and put that under `#ifdef __CUDA_ARCH__`",
    ),
    (
        DEVICE_LINK,
        "its `-rdc` code missed the device link",
        "link it with nvcc, add the object that `nvcc -dlink` makes, or set CUDA_RESOLVE_DEVICE_SYMBOLS \
        in CMake; if another library holds that link, check the two together",
    ),
    (
        LINKED_OBJECT,
        "it has a device link without the objects that went into it",
        "link the `-rdc` objects too; if another library holds them, check the two together",
    ),
];

fn check<'a>(context: &'a BuildContext<'a>, sheet: &mut Sheet<'a>) {
    for host in context.hosts {
        let undefined = context.build_code.faults.undefined_symbols(host.place);
        for (start, cause, cure) in CAUSES {
            let names = Vec::from_iter(undefined.iter().filter(|name| name.starts_with(start)));
            if names.is_empty() {
                continue;
            }
            let Some(level) = sheet.level(host.settings()) else { continue };
            let message = format!("{} cannot be loaded, since {cause}", host.place.file_name());
            let line = |name: &&&str| format!("undefined symbol: {}", shorten(name, 100));
            sheet.findings.push(Finding {
                details: prose::first(3, "symbol", names.iter().map(line)),
                cure: Some(cure.into()),
                subject: start.into(),
                ..sheet.finding(host.place, level, message)
            });
        }
    }
}
