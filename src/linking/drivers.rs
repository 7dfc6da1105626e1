//! Copies of the driver that stand in the way of the machine's own.

use super::failure::{Failure, FailureKind};
use super::file::File;
use super::resolver::Resolver;
use super::search::Shadow;
use crate::gpu::library::Library;

/// Each library's stems, its soname, and a function by which a copy is known.
const PARTS: [([&str; 2], &str, &str); 2] = [
    (["cuda", "nvcuda"], "libcuda.so.1", "cuInit"),
    (["nvidia-ml", "nvml"], "libnvidia-ml.so.1", "nvmlInit_v2"),
];

/// The toolkit's stubs take under 100 KB, and the driver's libraries megabytes.
const MAX_STUB_BYTES: u64 = 1 << 20;

/// Sound wheels define the function under other names too, as a shim that opens the driver.
pub(super) fn is_copy(file: &File) -> bool {
    let library = Library::named(file.binary.place.file_name());
    PARTS.iter().any(|(stems, _, entry)| {
        stems.iter().any(|it| library.is(it)) && file.dynamic().defines(entry)
    })
}

pub(super) fn bundled<'a>(resolver: &'a Resolver) -> impl Iterator<Item = Failure> + 'a {
    let in_wheels = resolver.judged().filter(|file| file.build.package(file.binary).is_wheel());
    in_wheels.filter(|file| is_copy(file)).map(|file| {
        let name = file.binary.place.file_name();
        let message = format!("the wheel carries {name}, a copy of the driver or of its stub");
        let cure = Library::named(name)
            .is("nvidia-ml")
            .then(|| "pass `--exclude libnvidia-ml.so.1` to `auditwheel repair`".into());
        Failure { cure, ..Failure::new(FailureKind::BundledDriver, file, true, message) }
    })
}

pub(super) fn shadowing(resolver: &Resolver) -> Vec<Failure> {
    let mut failures = Vec::new();
    for search in resolver.searches.iter().flatten() {
        for (_, name, _) in PARTS {
            let Some(Shadow { binary, folder, list }) = search.shadow(name) else { continue };
            let Some(file) = resolver.file(binary.index) else { continue };
            // A small library that opens another is an interposer.
            let opens_another = file.dynamic().imports.iter().any(|it| &*it.name == "dlopen");
            let is_stub = file.is_stub() || binary.bytes <= MAX_STUB_BYTES && !opens_another;
            let (what, why, cure) = match is_stub {
                true => (
                    "a stub of",
                    "every call to it fails, with error 34 from libcuda",
                    "is for linking, so name it only in the step that builds",
                ),
                false => (
                    "the image's own",
                    "a forward-compatible copy fails with error 803 on a newer driver, and with 804 on a GeForce",
                    "is put first by NVIDIA's container toolkit where the host's driver is older",
                ),
            };
            let message = format!("the loader finds {what} {name} before the driver's");
            failures.push(Failure {
                details: vec![format!("{list} has {folder}"), why.into()],
                cure: Some(format!(
                    "take {folder} out of {list}; {} {cure}",
                    if is_stub { "a stub" } else { "the compat folder" }
                )),
                subject: name.into(),
                ..Failure::new(FailureKind::ShadowedDriver, file, is_stub, message)
            });
        }
    }
    failures
}
