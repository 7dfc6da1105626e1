//! Paths without the parts that change from one release to the next.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::place::Place;

/// Each pattern finds a changing part between the groups `before` and `after`.
const CHANGING: [&str; 7] = [
    // A wheel's version and Python tags. Its platform stays.
    r"(?<before>(?:^|[/!])[^/!-]+)-\d[^/!-]*(?:-\d[^/!-]*)?-[^/!-]+-[^/!-]+(?:-[a-z]*linux[^/!]*?)??(?<after>(?:_x86_64|_aarch64|_ppc64le|-win_amd64|-win_arm64|-any)\.whl)",
    // A conda package's version and build string.
    r"(?<before>[^/!-])-\d[^/!-]*-[^/!-]+(?<after>\.(?:conda|tar\.zst|tar\.bz2)(?:$|!))",
    // A Python extension's ABI tag.
    r"(?<before>)\.(?:abi3t?|(?:cpython-|cp|pypy)\d[\w-]*)(?<after>\.(?:so|pyd))",
    // auditwheel's and delvewheel's hashes.
    r"(?<before>)(?:[-.](?:[0-9a-f]{32}|[0-9a-f]{8}))+(?<after>\.(?:so|dll))",
    // A shared library's version.
    r"(?<before>\.so)(?:\.\d+)+(?<after>$|!)",
    // Any other version of two or more numbers.
    r"(?<before>[^/!])[-_.]v?\d+(?:\.\d+)+(?:[-.~]?(?:a|b|rc|dev|post)\d+)*(?:\+[0-9A-Za-z]+)?(?:-\d+)?(?<after>$|[-_./!])",
    // A folder that is only a version.
    r"(?<before>^|[/!])v?\d+(?:\.\d+)+(?<after>/)",
];

/// What the patterns above leave, or take only in part. These are for globs alone.
const ALSO_CHANGING: [&str; 5] = [
    // A Debian package's version, with any epoch, repack mark and revision.
    r"(?<before>(?:^|[/!])[^/!_]+)_\d[^/!_]*(?<after>_[a-z0-9-]+\.[du]?deb(?:$|!))",
    // An rpm's version and release.
    r"(?<before>[^/!-])-\d[^/!-]*-[^/!-]+(?<after>\.\w+\.rpm(?:$|!))",
    // An unpacked conda package's version and build string.
    r"(?<before>[^/!-])-\d[^/!-]*-(?:\w*h[0-9a-f]{7}\w*|\w*_\d+)(?<after>$|/)",
    // A folder that is named by a commit or by a hash of its contents.
    r"(?<before>^|[/!])[0-9a-f]{32,64}(?<after>/)",
    // Commits at the end of a folder's name.
    r"(?<before>[^/!])(?:-[0-9a-f]{7,40})+(?<after>/)",
];

fn compiled(patterns: &[&str]) -> Vec<Regex> {
    patterns.iter().map(|pattern| Regex::new(pattern).expect("a fixed pattern")).collect()
}

static FOR_NAMES: LazyLock<Vec<Regex>> = LazyLock::new(|| compiled(&CHANGING));
static FOR_GLOBS: LazyLock<Vec<Regex>> =
    LazyLock::new(|| [compiled(&ALSO_CHANGING), FOR_NAMES.clone()].concat());

/// The release of CUDA, ROCm or torch that a file is built for.
static RELEASES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [
        r"(?i-u)(cuda|cu)[-_.]?v?1\d(?:[._]?\d(?:\.\d+)?)?x?((?u:[^0-9])|$)",
        r"(?i-u)(torch|rocm)[-_.]?v?\d+(?:\.\d+){0,2}(?:_\d\d?)?((?u:[^0-9])|$)",
    ]
    .map(|pattern| Regex::new(pattern).expect("a fixed pattern"))
});

/// `with` is given each changing part.
fn replace_changing(path: &str, patterns: &[Regex], with: impl Fn(&str) -> String) -> String {
    let replacement = |found: &Captures| {
        let whole = &found[0];
        let before = &found["before"];
        let after = &found["after"];
        format!("{before}{}{after}", with(&whole[before.len()..whole.len() - after.len()]))
    };
    patterns
        .iter()
        .fold(path.to_owned(), |path, pattern| pattern.replace_all(&path, replacement).into())
}

/// Snapshots store these, so what this gives for a path must not change.
pub(crate) fn without_versions(path: &str) -> String {
    replace_changing(path, &FOR_NAMES, |_| String::new()).replace("//", "/")
}

/// `libops_cuda.so` for `libops_cuda128.so`.
pub(crate) fn without_releases(path: &str) -> String {
    RELEASES
        .iter()
        .fold(path.to_owned(), |path, release| release.replace_all(&path, "${1}${2}").into())
}

/// The digits of each release that `path` names, after its first letter: `c128` for `cuda-12.8` and `cu128`.
pub(crate) fn releases_in(path: &str) -> BTreeSet<String> {
    let tag = |found: regex::Match| {
        let (letter, rest) = found.as_str().split_at(1);
        letter.to_ascii_lowercase() + &rest.replace(|c: char| !c.is_ascii_digit(), "")
    };
    RELEASES.iter().flat_map(|release| release.find_iter(path)).map(tag).collect()
}

/// A glob that matches `path`, and the same file of a later release.
pub(crate) fn lasting_glob(path: &str) -> String {
    // The separator stays, so that `_C.abi3.so` does not become a glob for `_C_extra.so` too.
    let separator_and_mark =
        |part: &str| part.chars().take(1).filter(|c| "-_.".contains(*c)).chain(['\0']).collect();
    globset::escape(&replace_changing(path, &FOR_GLOBS, separator_and_mark)).replace('\0', "*")
}

impl Place {
    /// Names this file in any release, wherever the release lies on disk.
    pub fn lasting_name(&self) -> String {
        without_versions(&self.path())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::PathGlob;

    #[test]
    fn a_packages_whole_version_becomes_a_wildcard() {
        for (path, glob) in [
            ("libops1_1%3a2.0~rc1+dfsg-3ubuntu0.1_amd64.deb", "libops1_*_amd64.deb"),
            ("dist/cuda-ops-12-9_7-1_arm64.deb", "dist/cuda-ops-12-9_*_arm64.deb"),
            ("ops-1.0~rc1-2.el9_4.x86_64.rpm", "ops-*.x86_64.rpm"),
            ("llama.cpp-7880-cuda129_heccb243_0.conda", "llama.cpp-*.conda"),
            ("ops-1.2-py311_0.tar.bz2", "ops-*.tar.bz2"),
            ("pkgs/gromacs-2026.3-nompi_cuda_h39c90b0_0/lib", "pkgs/gromacs-*/lib"),
        ] {
            assert_eq!(lasting_glob(path), glob);
        }
    }

    #[test]
    fn a_hash_in_a_folders_name_becomes_a_wildcard() {
        for (path, glob) in [
            ("c/10f64528a1172dae8e29601a3b99ab9dc78d37be/k.cubin", "c/*/k.cubin"),
            ("c/batched_gemm-91e0ba0-2710384/k.cubin", "c/batched_gemm-*/k.cubin"),
            ("c/deep-gemm/face/k-91e0ba0.cubin", "c/deep-gemm/face/k-91e0ba0.cubin"),
        ] {
            assert_eq!(lasting_glob(path), glob);
        }
    }

    #[test]
    fn the_next_release_has_the_same_name_and_matches_the_glob() {
        for (path, next, bare) in [
            (
                "vllm-0.4.0-cp311-cp311-manylinux1_x86_64.whl",
                "vllm-0.35.1rc2.dev3+g1a2b.cu129-cp38-abi3-manylinux_2_27_x86_64.manylinux_2_28_x86_64.whl",
                "vllm_x86_64.whl",
            ),
            ("a-1-py3-none-win_amd64.whl", "a-2.0-py3-none-win_amd64.whl", "a-win_amd64.whl"),
            ("p/_C.cpython-311-x86_64-linux-gnu.so", "p/_C.abi3.so", "p/_C.so"),
            ("p/_C.cp311-win_amd64.pyd", "p/_C.cp312-win_amd64.pyd", "p/_C.pyd"),
            ("p.libs/libj.4a0b5c81.so.13", "p.libs/libj.0badf00d.so.13.1.2", "p.libs/libj.so"),
            (
                "ops-1.2.3/lib/libops-1.2.3.so",
                "ops-1.10.0rc1/lib/libops-1.10.0.so",
                "ops/lib/libops.so",
            ),
            ("ops_1.2-1_amd64.deb", "ops_1.3-2_amd64.deb", "ops_amd64.deb"),
            ("ops-1.2-h1a2b_0.conda", "ops-1.3-h9c8d_1.conda", "ops.conda"),
            ("libb_cuda128.so", "libb_cuda128.so", "libb_cuda128.so"),
            ("sm_80/k[1].cubin", "sm_80/k[1].cubin", "sm_80/k[1].cubin"),
        ] {
            assert_eq!([without_versions(path), without_versions(next)], [bare, bare]);
            let glob = PathGlob::new(&lasting_glob(path)).unwrap();
            assert!(glob.matches_path(path) && glob.matches_path(next), "{}", lasting_glob(path));
        }
    }
}
