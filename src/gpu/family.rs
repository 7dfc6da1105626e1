//! The one list of NVIDIA's libraries.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

/// The releases of one library, under any number and on any system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Family {
    /// In lower case, and without `lib`. A closing `*` stands for any ending.
    pub name: &'static str,
    pub kind: FamilyKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum FamilyKind {
    /// It comes with the driver, and fits only its own.
    Driver,
    /// Its number is CUDA's major release.
    ByRelease,
    OwnNumbers,
    /// It has its own numbers, and other files import C++ names from it.
    Cxx,
}

#[rustfmt::skip]
const FAMILIES: [(FamilyKind, &[&str]); 4] = [
    (FamilyKind::Driver, &[
        "cuda", "nvcuda", "nvidia-ml", "nvml", "nvidia-*", "nvcuvid", "nvencodeapi", "nvoptix",
        "cudadebugger",
    ]),
    (FamilyKind::ByRelease, &[
        "cublas", "cublaslt", "cudart", "cupti", "nppc", "nppial", "nppicc", "nppicom", "nppidei",
        "nppif", "nppig", "nppim", "nppist", "nppisu", "nppitc", "npps", "nvblas", "nvfatbin",
        "nvjitlink", "nvjpeg", "nvrtc", "nvrtc-builtins",
    ]),
    (FamilyKind::OwnNumbers, &[
        "cublasmp", "cudadevrt", "cudensitymat", "cudnn", "cudss", "cufft", "cufftmp", "cufftw",
        "cufile", "cufile_rdma", "curand", "cusolver", "cusolvermg", "cusolvermp", "cusparse",
        "cusparselt", "custatevec", "cutensor", "cutensormg", "cutensornet", "nccl", "nvjpeg2k",
        "nvperf_host", "nvperf_target", "nvtiff", "nvtoolsext", "nvvm",
    ]),
    (FamilyKind::Cxx, &[
        "cudnn_adv", "cudnn_adv_infer", "cudnn_adv_train", "cudnn_cnn", "cudnn_cnn_infer",
        "cudnn_cnn_train", "cudnn_engines_*", "cudnn_ext", "cudnn_graph", "cudnn_heuristic",
        "cudnn_ops", "cudnn_ops_infer", "cudnn_ops_train", CUDNN_PART, "nvcomp", "nvinfer",
        "nvinfer_builder_resource*", "nvinfer_dispatch", "nvinfer_lean", "nvinfer_plugin",
        "nvinfer_vc_plugin", "nvonnxparser", "nvshmem", "nvshmem_device", "nvshmem_host",
    ]),
];

/// A part of cuDNN that is newer than the list. Projects use such names too, but give them no number.
pub(super) const CUDNN_PART: &str = "cudnn_*";

/// How the functions of each API start, before a capital or `_`, and how its libraries' names start.
/// The runtime is not here, since its imports always name it.
const APIS: [(&str, &str); 18] = [
    ("cublas", "cublas"),
    ("cudnn", "cudnn"),
    ("cudss", "cudss"),
    ("cufft", "cufft"),
    ("cuFile", "cufile"),
    ("cupti", "cupti"),
    ("curand", "curand"),
    ("cusolver", "cusolver"),
    ("cusparse", "cusparse"),
    ("cutensor", "cutensor"),
    ("nccl", "nccl"),
    ("nppi", "nppi"),
    ("npps", "npps"),
    ("nvFatbin", "nvfatbin"),
    ("nvJitLink", "nvjitlink"),
    ("nvjpeg", "nvjpeg"),
    ("nvrtc", "nvrtc"),
    ("nvshmem", "nvshmem"),
];

/// A set of NVIDIA's C APIs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Apis(u32);

impl Family {
    /// `stem` is in lower case.
    pub(super) fn of(stem: &str) -> Option<Self> {
        let fits =
            |name: &&&str| name.strip_suffix('*').map_or(**name == stem, |it| stem.starts_with(it));
        FAMILIES
            .iter()
            .find_map(|&(kind, names)| Some(Self { name: names.iter().find(fits)?, kind }))
    }
}

impl Apis {
    /// The one that a function belongs to, or none.
    pub fn of_symbol(name: &[u8]) -> Self {
        let name = name.strip_prefix(b"__").unwrap_or(name);
        if !matches!(name.first(), Some(b'c' | b'n')) {
            return Self::default();
        }
        Self::of_those(|(start, _)| {
            let next = name.strip_prefix(start.as_bytes()).and_then(<[u8]>::first);
            // Other projects write `cuda_…` and `cudnn_…`.
            next.is_some_and(|&next| {
                next.is_ascii_uppercase() || next == b'_' && start == "nvshmem"
            })
        })
    }

    /// Those that a library of this name might define.
    pub fn of_library(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        Self::of_those(|(_, start)| name.contains(start))
    }

    fn of_those(is_in: impl Fn((&str, &str)) -> bool) -> Self {
        Self(APIS.iter().enumerate().map(|(at, &api)| u32::from(is_in(api)) << at).sum())
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}
