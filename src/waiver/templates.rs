//! The few globs that match some of a file's templates and no others.

use std::collections::BTreeSet;

/// A shorter prefix would catch kernels that are written later.
const SHORTEST_PREFIX: usize = 5;

pub(crate) fn covering(wanted: &BTreeSet<&str>, all: &BTreeSet<&str>) -> Vec<String> {
    // A glob also matches a bare identifier, so those of the other templates must be kept out too.
    let others = all
        .difference(wanted)
        .flat_map(|&other| [other, other.rsplit("::").next().unwrap_or(other)]);
    let others: BTreeSet<&str> = others.collect();
    let starting_with = |names: &BTreeSet<&str>, prefix: &str| {
        names.range(prefix..).take(2).filter(|name| name.starts_with(prefix)).count()
    };
    let glob = |name: &&str| {
        let ends = name
            .match_indices(['_', ':'])
            .map(|(at, _)| at + 1)
            .filter(|&end| end >= SHORTEST_PREFIX && !name[end..].starts_with(':'));
        let mut prefixes = ends.map(|end| &name[..end]);
        let shared = prefixes.find(|prefix| {
            starting_with(&others, prefix) == 0 && starting_with(wanted, prefix) > 1
        });
        shared.map_or_else(|| literal(name), |prefix| literal(prefix) + "*")
    };
    wanted.iter().map(glob).collect::<BTreeSet<_>>().into_iter().collect()
}

pub(crate) fn literal(name: &str) -> String {
    name.chars()
        .map(|c| if c.is_ascii_alphanumeric() || "_:".contains(c) { c } else { '?' })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_used_only_where_it_catches_no_other() {
        let wanted =
            BTreeSet::from(["flash::fwd", "flash::bwd", "ops::gemm_a", "ops::gemm_b", "ops::scan"]);
        let all = wanted.iter().copied().chain(["ops::sort"]).collect();
        assert_eq!(covering(&wanted, &all), ["flash::*", "ops::gemm_*", "ops::scan"]);
    }
}
