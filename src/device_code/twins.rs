//! Twins are files or kernels whose names differ only in the architecture.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::gpu::{Device, Vendor};
use crate::names::Name;

/// A number, with any word before it that says that it is an architecture, and any suffix.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[._-]?(?<word>(?i:sm|compute|cc|arch)[_-]?)?(?<number>\d+)(?:[af]|[AF]\b)?")
        .expect("a fixed pattern")
});

static FEATURE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("[:_-](xnack|sramecc)[+-]?").expect("a fixed pattern"));

/// The path without its extension or any mention of the image's own architecture.
pub(super) fn path_without_arch(path: &str, own: Option<Device>) -> String {
    let stem = path
        .rsplit_once('.')
        .filter(|(_, ending)| !ending.contains('/'))
        .map_or(path, |(stem, _)| stem);
    let stripped = match own.filter(|device| device.vendor() == Vendor::Amd) {
        Some(device) => FEATURE.replace_all(&stem.replace(&device.to_string(), ""), "").into(),
        None => without_mentions(stem, |_, device| Some(device) == own),
    };
    let parts = stripped
        .split('/')
        .map(|part| part.trim_matches(['_', '-', '.']))
        .filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join("/")
}

/// What a kernel has in common with its twins, or `None` if it names no architecture. `devices` are
/// those that it is built for. A bare number is more often a size, so it must be the only one.
pub(super) fn name_without_arch(
    name: &Name,
    mut devices: impl Iterator<Item = Device>,
) -> Option<String> {
    let only = devices.next().filter(|&first| devices.all(|device| device == first));
    let is_arch =
        |has_word: bool, device: Device| Some(device) == only || has_word && device.is_known();
    // Demangling is slow, and most names cannot have such a mention.
    let symbol = name.mangled();
    let has_own = only.is_some_and(|device| symbol.contains(&device.arch().to_string()));
    if !has_own && !["sm", "Sm", "SM"].iter().any(|word| symbol.contains(word)) {
        return None;
    }
    Some(without_mentions(name.demangled(), is_arch)).filter(|rest| rest != name.demangled())
}

/// `is_arch` is told whether a word stands before the number.
fn without_mentions(text: &str, is_arch: impl Fn(bool, Device) -> bool) -> String {
    let kept = |found: &Captures| match Device::from_digits(&found["number"]) {
        Some(device) if is_arch(found.name("word").is_some(), device) => String::new(),
        _ => found[0].to_owned(),
    };
    MENTION.replace_all(text, kept).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::names::Interner;

    fn device(sm: u32) -> Option<Device> {
        Device::from_digits(&sm.to_string())
    }

    #[test]
    fn paths_pool_once_their_own_architecture_is_out() {
        for (path, sm) in [
            ("k/sm_80/gemm64.cubin", 80),
            ("k/gemm64.sm_90a.cubin", 90),
            ("k/gemm64.SM_90A.cubin", 90),
            ("k/gemm64.ptx", 75),
            ("k/120/gemm64_sm120f.cubin", 120),
        ] {
            assert_eq!(path_without_arch(path, device(sm)), "k/gemm64");
        }
        let [small, large] = [("k/gemm_64.cubin", 80), ("k/gemm_128.cubin", 90)];
        assert_ne!(
            path_without_arch(small.0, device(small.1)),
            path_without_arch(large.0, device(large.1))
        );
    }

    #[test]
    fn kernels_are_twins_only_if_the_architecture_is_all_that_differs() {
        let key = |(symbol, sm): (&str, u32)| {
            let name = Interner::default().intern(symbol.as_bytes());
            name_without_arch(&name, device(sm).into_iter()).unwrap_or(symbol.into())
        };
        for (one, other, are_twins) in [
            (("fmhaSm100aKernel_H128", 100), ("fmhaSm103aKernel_H128", 103), true),
            (("_Z1kI4Sm90Evv", 90), ("_Z1kI5Sm100Evv", 100), true),
            (("sm80_gemm", 86), ("sm90_gemm", 90), true),
            (("gemm_80", 80), ("gemm_90", 90), true),
            (("fmhaSm100aKernel_H128", 100), ("fmhaSm103aKernel_H64", 103), false),
            (("tile_100", 80), ("tile_120", 90), false),
            (("prism128", 80), ("prism256", 90), false),
        ] {
            assert_eq!(key(one) == key(other), are_twins, "{one:?}");
        }
    }
}
