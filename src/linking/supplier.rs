//! Who is expected to supply a library.

use crate::gpu::library::{Library, is_repaired_copy};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Supplier {
    /// The operating system, or Python.
    System,
    Driver,
    Cuda,
    Torch,
    Unknown,
}

/// What manylinux lets a wheel rely on, OpenMP, and the DLLs of Windows that GPU code uses.
const SYSTEMS: &str = "anl atomic c crypt dl expat gcc_s gl glib-2.0 gobject-2.0 gomp gthread-2.0 \
    ice ld ld64 m mvec nsl pthread resolv rt sm stdc++ util x11 xext xrender z \
    advapi32 bcrypt bcryptprimitives cfgmgr32 comctl32 comdlg32 crypt32 d3d11 d3d12 d3d9 dbghelp \
    dnsapi dwmapi dxgi gdi32 imm32 iphlpapi kernel32 mswsock ncrypt netapi32 normaliz ntdll ole32 \
    oleaut32 opengl32 pdh powrprof psapi rpcrt4 secur32 setupapi shell32 shlwapi ucrtbase user32 \
    userenv version winhttp wininet winmm wintrust wldap32 ws2_32 wsock32";

const SYSTEM_STARTS: [&str; 10] = [
    "ld-linux",
    "c.musl-",
    "python",
    "api-ms-win-",
    "ext-ms-",
    "msvcp",
    "msvcr",
    "vcruntime",
    "vcomp",
    "concrt",
];

const TORCH_STARTS: [&str; 8] = [
    "c10",
    "caffe2",
    "torch_cpu",
    "torch_cuda",
    "torch_global_deps",
    "torch_hip",
    "torch_nvshmem",
    "torch_python",
];

impl Supplier {
    /// `name` is `library` as a file spells it.
    pub(crate) fn of(name: &str, library: &Library) -> Self {
        let stem = library.stem();
        let has_start = |starts: &[&str]| starts.iter().any(|start| stem.starts_with(start));
        match () {
            () if library.is_driver() => Self::Driver,
            () if library.is_nvidias() => Self::Cuda,
            () if is_repaired_copy(name) => Self::Unknown,
            () if SYSTEMS.split(' ').any(|it| it == stem) || has_start(&SYSTEM_STARTS) => {
                Self::System
            }
            () if stem == "torch" || has_start(&TORCH_STARTS) => Self::Torch,
            () => Self::Unknown,
        }
    }
}
