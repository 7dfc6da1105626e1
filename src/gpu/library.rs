//! What a library's name says: whose it is, and the CUDA release that its number stands for.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

use std::fmt;
use std::ops::RangeInclusive;

use super::family::{CUDNN_PART, Family, FamilyKind};

/// A library by its name, which is the same in every build that needs it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Library {
    /// Without any folder or hash, or any version after the first number.
    name: String,
    /// In lower case, and without `lib` or any number.
    stem: String,
    number: Option<u16>,
    /// `Some` for NVIDIA's. Projects name theirs `cuda.so` and `libnvinfer_ops.so`, so only
    /// NVIDIA's own spelling counts.
    family: Option<Family>,
}

/// A file name in its parts: `libcudart`, `-1a2b3c4d`, `.so`, `.12.4`.
struct Spelling<'a> {
    start: &'a str,
    has_hash: bool,
    ending: &'a str,
    numbers: &'a str,
}

impl<'a> Spelling<'a> {
    fn of(path: &'a str) -> Self {
        let name = last_part(path);
        let before_numbers = name.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit());
        let starts_at = |ending: &str| {
            let at = before_numbers.len().checked_sub(ending.len())?;
            before_numbers.get(at..)?.eq_ignore_ascii_case(ending).then_some(at)
        };
        let endings = [".so", ".dll", ".a", ".lib", ".ltoir.fatbin"];
        let Some(at) = endings.into_iter().find_map(starts_at) else {
            return Self { start: name, has_hash: false, ending: "", numbers: "" };
        };
        let (mut start, ending) = before_numbers.split_at(at);
        while let Some((rest, _)) = start.rsplit_once(['-', '.']).filter(|it| is_hash(it.1)) {
            start = rest;
        }
        Self { start, has_hash: start.len() < at, ending, numbers: &name[before_numbers.len()..] }
    }
}

/// A needed name can be a path.
pub(crate) fn last_part(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// As auditwheel and delvewheel put one in the name of a library that they copy into a wheel.
fn is_hash(text: &str) -> bool {
    let is_date = text.starts_with("20") && text.bytes().all(|byte| byte.is_ascii_digit());
    [8, 32].contains(&text.len()) && text.bytes().all(|it| it.is_ascii_hexdigit()) && !is_date
}

/// Whether a name has the hash of a copy that a wheel carries.
pub(crate) fn is_repaired_copy(name: &str) -> bool {
    Spelling::of(name).has_hash
}

/// Whether a file has the name of one of NVIDIA's own libraries, shared or static.
pub(crate) fn is_nvidias(file_name: &str) -> bool {
    let library = Library::named(file_name);
    // The toolkit's libcuda.so has no device code, so one that has is a project's.
    library.is_nvidias() && (library.stem != "cuda" || library.number.is_some())
}

/// The major release of CUDA that one of NVIDIA's libraries belongs to, at the least. Its cubins do
/// not tell: cuFFT of CUDA 13 has some from CUDA 11.
pub(crate) fn release_of(path: &str, needed: impl Iterator<Item = Library>) -> Option<u16> {
    let own = Library::named(path.rsplit('!').next()?);
    let by_number = needed.chain([own]).filter_map(|library| Some(*library.majors()?.start()));
    // From CUDA 13, NVIDIA's wheels all install into such a folder.
    let folder = path.rsplit_once("nvidia/cu").and_then(|(_, rest)| rest.split_once('/'));
    by_number.chain(folder.and_then(|(major, _)| major.parse().ok())).max()
}

impl Library {
    pub fn named(path: &str) -> Self {
        let Spelling { start, ending, numbers, .. } = Spelling::of(path);
        let lower = start.to_ascii_lowercase();
        let ending = ending.to_ascii_lowercase();

        let (name, stem, number, may_be_nvidias);
        if ending == ".dll" || ending == ".lib" {
            // `cudart64_110.dll` and `nvrtc64_120_0.dll`: a DLL can spell 11.0 as 110.
            let (word, numbers) = split_dll_numbers(&lower);
            number = first_number(numbers).map(|it| if it >= 100 { it / 10 } else { it });
            stem = word.strip_suffix("64").unwrap_or(word);
            may_be_nvidias = stem != "cuda";
            name = format!("{lower}{ending}");
        } else {
            number = first_number(numbers);
            stem = lower.strip_prefix("lib").unwrap_or(&lower);
            may_be_nvidias = stem.len() < lower.len() && !ending.is_empty();
            name =
                format!("{start}{ending}{}", number.map_or(String::new(), |it| format!(".{it}")));
        }
        // `libcufft_static_nocallback.a` and `libnvjpeg2k_v2.so`.
        let mut plain = stem.split("_static").next().unwrap_or(stem);
        if let Some((before, version)) = plain.rsplit_once("_v")
            && version.parse::<u8>().is_ok()
        {
            plain = before;
        }
        let family = Family::of(plain)
            .filter(|family| may_be_nvidias && (family.name != CUDNN_PART || number.is_some()));
        Self { name, stem: stem.into(), number, family }
    }

    /// Whether the two are one library, under any numbers.
    pub fn is_like(&self, other: &Self) -> bool {
        self.stem == other.stem
    }

    pub fn stem(&self) -> &str {
        &self.stem
    }

    pub fn number(&self) -> Option<u16> {
        self.number
    }

    pub fn is_nvidias(&self) -> bool {
        self.family.is_some()
    }

    pub fn kind(&self) -> Option<FamilyKind> {
        self.family.map(|family| family.kind)
    }

    pub fn is_driver(&self) -> bool {
        self.kind() == Some(FamilyKind::Driver)
    }

    /// Whether it is NVIDIA's library with this stem.
    pub fn is(&self, stem: &str) -> bool {
        self.is_nvidias() && self.stem == stem
    }

    /// The major releases of CUDA that ship it under this number, if the number tells.
    pub fn majors(&self) -> Option<RangeInclusive<u16>> {
        let family = self.family?;
        Some(match (family.name, self.number?) {
            // CUPTI's DLLs are numbered by year.
            (_, number @ 10..100) if family.kind == FamilyKind::ByRelease => number..=number,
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

/// The 12 of `.12.4` or `_12_0`.
fn first_number(numbers: &str) -> Option<u16> {
    numbers.split(['.', '_']).nth(1)?.parse().ok()
}

/// `nvrtc64` and `_120_0`.
fn split_dll_numbers(name: &str) -> (&str, &str) {
    for (at, _) in name.match_indices('_') {
        if name[at..].chars().all(|c| c.is_ascii_digit() || c == '_' || c == '.') {
            return name.split_at(at);
        }
    }
    (name, "")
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
            ("/opt/cuda/lib64/libnppicc.so.13", "libnppicc.so.13", Some(13)),
            ("cupti64_2024.1.1.dll", "cupti64_2024.1.1.dll", None),
        ] {
            let library = Library::named(name);
            assert!(library.is_nvidias(), "{name}");
            assert_eq!(library.to_string(), lasting);
            assert_eq!(library.majors().map(|majors| *majors.start()), first_major, "{name}");
            assert_eq!(Library::named(lasting), library);
        }
        for name in ["libcuda_ops.so", "libcudagate.so.1", "libnccl_ep.so", "cuda_kernels.dll"] {
            assert!(!Library::named(name).is_nvidias(), "{name}");
        }
    }
}
