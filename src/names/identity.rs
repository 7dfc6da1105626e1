//! What stays the same about a kernel's name when it is built again elsewhere.

use std::fmt;

use sha2::{Digest, Sha256};

use super::Name;
use super::demangle::undecorated;
use super::module_id::{file_in, file_of_module_id};
use super::readable::{NameParts, split_parameters};

/// A digest of a kernel's stable signature. Snapshots store it, so its recipe is fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Identity(u64);

impl Identity {
    pub fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16).ok().map(Self)
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl Name {
    pub(super) fn digest(&self) -> Identity {
        self.digest_of(&stable(self.demangled()))
    }

    /// Like `identity`, of the name and the template arguments alone.
    pub(crate) fn identity_without_parameters(&self) -> Identity {
        self.digest_of(split_parameters(&stable(self.demangled())).0)
    }

    /// Like `identity`, of the template arguments and the parameters alone. An `extern "C"` kernel's
    /// are known only by their size.
    pub(crate) fn identity_without_name(&self, parameter_bytes: Option<u32>) -> Identity {
        let NameParts { arguments, parameters, .. } = self.signature();
        let parameters = parameters.unwrap_or_else(|| format!("{parameter_bytes:?}"));
        self.digest_of(&format!("<{}>({parameters})", arguments.unwrap_or_default()))
    }

    fn digest_of(&self, signature: &str) -> Identity {
        let mut hasher = Sha256::new();
        hasher.update(without_cub_policy_numbers(signature));
        // Two files may each have a kernel of one name in their anonymous namespaces.
        if let Some(file) = file_in(undecorated(self.mangled())) {
            hasher.update(format!("@{file}"));
        }
        let digest = hasher.finalize();
        Identity(digest.iter().take(8).fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// The source file's name as nvcc writes it into names of internal linkage: `gemm_cu`.
    pub(crate) fn file_hint(&self) -> Option<&str> {
        let module_id = || self.mangled().strip_prefix("__nv_static_")?.split_once("__");
        file_in(self.mangled()).or_else(|| file_of_module_id(module_id()?.1))
    }
}

/// Namespaces whose names hold a hash, a library version or the architecture list.
fn is_unstable_namespace(name: &str) -> bool {
    let versioned = |prefix| {
        name.strip_prefix(prefix).is_some_and(|rest: &str| {
            rest.get(..6).is_some_and(|version| version.bytes().all(|byte| byte.is_ascii_digit()))
        })
    };
    let abi_number = name.strip_prefix("__").is_some_and(|rest| rest.parse::<u8>().is_ok());
    name.starts_with("_INTERNAL_")
        || name.starts_with("_GLOBAL__N")
        || abi_number
        || ["CUB_", "THRUST_", "_V_"].into_iter().any(versioned)
}

/// Demangled text without unstable namespaces.
pub(super) fn stable(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    let mut parts = text.split("::").peekable();
    while let Some(part) = parts.next() {
        let before = part.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        if parts.peek().is_none() {
            kept += part;
        } else if is_unstable_namespace(&part[before.len()..]) {
            kept += before;
        } else {
            kept += part;
            kept += "::";
        }
    }
    kept
}

/// CUB names its newest tuning after an SM, as in `Policy900`; a later CUB renumbers it.
fn without_cub_policy_numbers(signature: &str) -> String {
    const POLICY: &str = ">::Policy";
    if !signature.contains("cub::") {
        return signature.to_owned();
    }
    let parts =
        signature.split(POLICY).map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit()));
    parts.collect::<Vec<_>>().join(POLICY)
}

/// A kernel cannot be a member, so its qualified name is a plain run of identifiers
/// and can be read without the cost of demangling its arguments.
pub(super) fn template(name: &Name) -> String {
    let symbol = undecorated(name.mangled());
    let Some(mut parts) = leading_identifiers(symbol) else {
        return symbol.to_owned();
    };
    let last = parts.pop();
    parts.retain(|part| !is_unstable_namespace(part));
    parts.extend(last);
    parts.join("::")
}

pub(super) fn is_cub_placeholder(symbol: &str) -> bool {
    let parts = || leading_identifiers(undecorated(symbol)).unwrap_or_default();
    symbol.contains("11EmptyKernel")
        && matches!(&parts()[..], [scopes @ .., "EmptyKernel"] if scopes.contains(&"cub"))
}

fn leading_identifiers(symbol: &str) -> Option<Vec<&str>> {
    let encoding = symbol.strip_prefix("_Z")?;
    let nested = encoding.strip_prefix('N');
    let mut rest = nested.unwrap_or(encoding);
    let mut parts = Vec::new();
    while let Some((identifier, after)) = length_prefixed(rest.trim_start_matches('L')) {
        parts.push(identifier);
        let after_abi_tag = after.strip_prefix('B').and_then(length_prefixed);
        rest = after_abi_tag.map_or(after, |(_tag, after)| after);
        if nested.is_none() {
            break;
        }
    }
    (!parts.is_empty()).then_some(parts)
}

fn length_prefixed(text: &str) -> Option<(&str, &str)> {
    let (length, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    rest.split_at_checked(length.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::names::{Interner, Name};

    fn name(symbol: &str) -> Name {
        Interner::default().intern(symbol.as_bytes())
    }

    #[test]
    fn a_rebuilt_kernel_keeps_its_identity() {
        for (before, after) in [
            (
                "_ZN35_GLOBAL__N__216c40c8_5_id_cu_e4_1111kEPf",
                "_ZN33_GLOBAL__N__9a0c11f2_5_id_cu_e4_21kEPf",
            ),
            ("_Z4statPf", "__nv_static_21__216c40c8_5_id_cu_abc__Z4statPf"),
            ("_ZL4statPf", "_ZL4statPf__intern__3fa0c1"),
            (
                "_ZN3cub17CUB_200802_SM_8006detail1kIiEEvv",
                "_ZN3cub21_V_300200_SM_800_12006detail1kIiEEvv",
            ),
            ("_Z1kIiEvPf", "_Z1kIiEiPf"),
        ] {
            assert_eq!(name(before).identity(), name(after).identity(), "{before}");
            assert_eq!(name(before).template(), name(after).template(), "{before}");
        }
    }

    #[test]
    fn different_kernels_stay_apart() {
        for (one, other) in [
            ("_Z1kILi1EEvPf", "_Z1kILi2EEvPf"),
            ("_Z1kPf", "_Z1kPd"),
            (
                "_ZN30_GLOBAL__N__216c40c8_4_a_cu_e41kEPf",
                "_ZN30_GLOBAL__N__216c40c8_4_b_cu_e41kEPf",
            ),
            ("_ZN5CUB_11kEv", "_ZN5CUB_21kEv"),
        ] {
            assert_ne!(name(one).identity(), name(other).identity(), "{one}");
        }
    }

    #[test]
    fn a_name_past_a_limit_stays_mangled() {
        let deep = format!("_Z1k{}i", "P".repeat(5000));
        let doubling: String = (0..30)
            .map(|level| match level {
                0 => "1aIiiE".to_owned(),
                _ => format!(
                    "S_IS{0}_S{0}_E",
                    char::from_digit(level - 1, 36).unwrap().to_ascii_uppercase()
                ),
            })
            .collect();
        for symbol in [deep, format!("_Z1k{doubling}")] {
            let name = name(&symbol);
            assert_eq!(name.demangled(), symbol);
            assert!(name.exceeded_demangling_limit());
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(512))]

        #[test]
        fn the_quick_template_name_agrees_with_the_demangler(
            parts in prop::collection::vec("[a-z][a-z0-9_]{0,12}", 2..5),
        ) {
            let nested: String = parts.iter().map(|part| format!("{}{part}", part.len())).collect();
            let name = name(&format!("_ZN{nested}IfEEvPT_"));
            prop_assert_eq!(format!("{}<float>(float*)", name.template()), name.demangled());
        }
    }
}
