//! The few globs that match some of a file's templates and no others.

use std::collections::BTreeSet;

/// A shorter prefix would catch kernels that are written later.
const SHORTEST_PREFIX: usize = 5;

pub(crate) fn covering(wanted: &BTreeSet<&str>, all: &BTreeSet<&str>) -> Vec<String> {
    let mut others = BTreeSet::new();
    for &other in all.difference(wanted) {
        others.insert(other);
        // A glob also matches a bare identifier.
        others.insert(other.rsplit("::").next().unwrap_or(other));
    }
    let mut globs = BTreeSet::new();
    for name in wanted {
        globs.insert(glob_for(name, wanted, &others));
    }
    globs.into_iter().collect()
}

/// The shortest prefix that another wanted name shares and none of the `others` has, or else the name.
fn glob_for(name: &str, wanted: &BTreeSet<&str>, others: &BTreeSet<&str>) -> String {
    for (at, _) in name.match_indices(['_', ':']) {
        let (prefix, rest) = name.split_at(at + 1);
        if prefix.len() >= SHORTEST_PREFIX
            && !rest.starts_with(':')
            && !others.range(prefix..).next().is_some_and(|it| it.starts_with(prefix))
            && wanted.range(prefix..).nth(1).is_some_and(|it| it.starts_with(prefix))
        {
            return literal(prefix) + "*";
        }
    }
    literal(name)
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
