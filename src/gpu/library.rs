//! NVIDIA's shared libraries, and the CUDA release that each one's number stands for.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;

const FAMILIES: &str = "cuda|nvcuda|cudart|cublas|cublaslt|cudnn(?:_[a-z_]+)?|cufftw?|cufile|cupti|\
    curand|cusolver|cusolvermg|cusparse|cusparselt|cutensor|nccl|npp[a-z]+|nvidia-ml|nvml|nvjitlink|\
    nvjpeg|nvrtc";

/// auditwheel and delvewheel put a hash in the name of a library that they copy into a wheel.
const HASHES: &str = "(?:[-.][0-9a-f]{8,32})*";

static NAMES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [
        format!(r"^(?<stem>lib(?<family>{FAMILIES}))(?<hash>{HASHES})\.so(?:\.(?<number>\d{{1,3}})[.\d]*)?$"),
        format!(r"^(?<stem>(?<family>{FAMILIES})(?:64)?(?:_(?<number>\d{{1,4}})[._\d]{{0,8}})?)(?<hash>{HASHES})\.dll$"),
    ]
    .map(|pattern| Regex::new(&format!("(?i-u){pattern}")).expect("a fixed pattern"))
});

/// The libraries of NVIDIA's that have device code, or may come to.
const WITH_CODE: &str = "cublas|cublaslt|cublasmp|cudadevrt|cudart|cudensitymat|cudnn|\
    cudnn_(?:adv|cnn|ops)(?:_infer|_train)?|cudnn_(?:engines_[a-z_]+|ext|graph|heuristic)|cudss|\
    cufft|cufftmp|cufftw|cufile|cupti|curand|cusolver|cusolvermg|cusolvermp|cusparse|cusparselt|\
    custatevec|cutensor|cutensormg|cutensornet|nccl|npp(?:c|s|i(?:al|cc|com|dei|f|g|m|st|su|tc))|\
    nvcomp|nvinfer(?:_dispatch|_lean|_plugin|_vc_plugin|_builder_resource[a-z0-9_]*)?|nvjitlink|\
    nvjpeg|nvjpeg2k|nvperf_host|nvperf_target|nvrtc|nvshmem(?:_device|_host)?|nvtiff";

/// Whether a file has the name of one of NVIDIA's own libraries, shared or static. Projects name
/// theirs `cuda.so` and `libnvinfer_ops.so`, so only NVIDIA's own spelling counts.
pub(crate) fn is_nvidias(file_name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let stem = format!("(?:{WITH_CODE})(?:_static[a-z_]*)?");
        let forms = [
            format!(r"lib{stem}(?:_v\d+)?{HASHES}\.(?:so[.\d]*|a|ltoir\.fatbin)"),
            format!(r"{stem}(?:64)?(?:_\d[._\d]*)?{HASHES}\.(?:dll|lib)"),
            // The driver, and parts of cuDNN that are newer than the list.
            format!(r"lib(?:cuda|cudnn_[a-z_]+){HASHES}\.so\.[.\d]+"),
            format!(r"(?:nvcuda|cudnn_[a-z_]+64_\d+){HASHES}\.dll"),
        ];
        Regex::new(&format!("(?i-u)^(?:{})$", forms.join("|"))).expect("a fixed pattern")
    });
    NAME.is_match(file_name)
}

/// The major release of CUDA that one of NVIDIA's libraries belongs to, at the least. Its cubins do
/// not tell: cuFFT of CUDA 13 has some from CUDA 11.
pub(crate) fn release_of(path: &str, needed: &BTreeSet<Library>) -> Option<u16> {
    let own = Library::parse(path.rsplit(['/', '!']).next()?).map(|(library, _)| library);
    let by_number = own.iter().chain(needed).filter_map(|library| Some(*library.majors()?.start()));
    // From CUDA 13, NVIDIA's wheels all install into such a folder.
    let folder = path.rsplit_once("nvidia/cu").and_then(|(_, rest)| rest.split_once('/'));
    by_number.chain(folder.and_then(|(major, _)| major.parse().ok())).max()
}

/// A library by its name, which is the same in every build that needs it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Library {
    /// Without any hash, or any version after the first number.
    name: String,
    /// In lower case.
    family: String,
    number: Option<u16>,
}

impl Library {
    /// Also says whether the name has the hash of a copy that a wheel carries.
    pub fn parse(name: &str) -> Option<(Self, bool)> {
        let [shared_object, dll] = &*NAMES;
        let (found, is_dll) = match shared_object.captures(name) {
            Some(found) => (found, false),
            None => (dll.captures(name)?, true),
        };
        let mut number: Option<u16> =
            found.name("number").and_then(|number| number.as_str().parse().ok());
        let name = match number {
            _ if is_dll => format!("{}.dll", found["stem"].to_ascii_lowercase()),
            Some(number) => format!("{}.so.{number}", &found["stem"]),
            None => format!("{}.so", &found["stem"]),
        };
        // A DLL can spell 11.0 as 110.
        number = number.map(|number| if is_dll && number >= 100 { number / 10 } else { number });
        let family = found["family"].to_ascii_lowercase();
        Some((Self { name, family, number }, !found["hash"].is_empty()))
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.family == other.family
    }

    pub fn is_driver(&self) -> bool {
        ["cuda", "nvcuda"].contains(&self.family.as_str())
    }

    pub fn is_runtime(&self) -> bool {
        self.family == "cudart"
    }

    pub fn is_jit_link(&self) -> bool {
        self.family == "nvjitlink"
    }

    /// The major releases of CUDA that ship it under this number, if the number tells.
    pub fn majors(&self) -> Option<RangeInclusive<u16>> {
        Some(match (self.family.as_str(), self.number?) {
            (
                "cudart" | "cublas" | "cublaslt" | "nvjpeg" | "nvrtc" | "nvjitlink",
                number @ 10..,
            ) => number..=number,
            ("cufft" | "cufftw", 10) => 10..=11,
            ("cufft" | "cufftw", 11) => 12..=12,
            ("cusparse", 11) => 11..=11,
            ("cusolver" | "cusolvermg", 11) => 11..=12,
            // The newest numbers may outlast the newest release.
            ("cusparse", 12) => 12..=u16::MAX,
            ("cufft" | "cufftw" | "cusolver" | "cusolvermg", 12) => 13..=u16::MAX,
            _ => return None,
        })
    }
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::{Library, is_nvidias};

    #[test]
    fn only_the_whole_name_makes_a_library_nvidias() {
        for name in [
            "libcublasLt.so.12.9.1.4",
            "libnvjpeg.4a0b5c81.so.13",
            "libcufft_static_nocallback.a",
            "cudnn_ops64_9.dll",
            "libnvshmem_host.so.3",
            "libnvinfer_plugin.so.10",
            "libcuda.so.575.57.08",
        ] {
            assert!(is_nvidias(name), "{name}");
        }
        for name in [
            "libcudf.so",
            "libnccl_ep.so",
            "cublas_ops.so",
            "nccl.abi3.so",
            "nccl_2.deb",
            "cuda.so",
            "nccl.so",
            "cuda.dll",
            "libcuda_12.so",
            "libcublas_12.so",
            "libcudnn_fused.so",
            "libnvinfer_plugin_tensorrt_llm.so.10",
            "libnppops.so",
        ] {
            assert!(!is_nvidias(name), "{name}");
        }
    }

    #[test]
    fn a_library_keeps_its_name_and_release_however_it_is_packaged() {
        for (name, lasting, first_major) in [
            ("libcudart.so.11.0", "libcudart.so.11", Some(11)),
            ("libcudart.3eda8113.so.13", "libcudart.so.13", Some(13)),
            ("libcudnn-463fd6d5.so.8.9.7", "libcudnn.so.8", None),
            ("libcublasLt.so.12", "libcublasLt.so.12", Some(12)),
            ("libcufft.so.11", "libcufft.so.11", Some(12)),
            ("libcuda.so", "libcuda.so", None),
            ("cudart64_110.dll", "cudart64_110.dll", Some(11)),
            ("CUDART64_12-0123456789abcdef0123456789abcdef.DLL", "cudart64_12.dll", Some(12)),
            ("nvrtc64_120_0.dll", "nvrtc64_120_0.dll", Some(12)),
            ("nvJitLink_130_0.dll", "nvjitlink_130_0.dll", Some(13)),
            ("nvcuda.dll", "nvcuda.dll", None),
        ] {
            let (library, _) = Library::parse(name).unwrap();
            assert_eq!(library.to_string(), lasting);
            assert_eq!(library.majors().map(|majors| *majors.start()), first_major, "{name}");
            assert_eq!(Library::parse(lasting), Some((library, false)));
        }
        for name in ["libcuda_ops.so", "libcudagate.so.1", "libnccl_ep.so", "cuda_kernels.dll"] {
            assert_eq!(Library::parse(name), None, "{name}");
        }
    }
}
