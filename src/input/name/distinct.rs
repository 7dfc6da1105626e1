//! Names that tell files apart in a report.

use std::collections::HashMap;

use super::{NESTING, Place};

/// A path that needs more parts than this is given whole.
const MOST_PARTS: usize = 8;

/// For each place, the shortest ending of its path that no other place has.
pub(crate) fn shortest_names(places: &[&Place]) -> Vec<String> {
    let paths: Vec<String> = places.iter().map(ToString::to_string).collect();
    let mut names: Vec<Option<&str>> = vec![None; paths.len()];
    for parts in 1..=MOST_PARTS {
        let mut owners: HashMap<&str, Option<&str>> = HashMap::new();
        for path in &paths {
            let owner = owners.entry(ending(path, parts)).or_insert(Some(path));
            *owner = owner.filter(|owner| owner == path);
        }
        for (name, path) in names.iter_mut().zip(&paths).filter(|(name, _)| name.is_none()) {
            *name = owners[ending(path, parts)].map(|_| ending(path, parts));
        }
    }
    names.iter().zip(&paths).map(|(name, path)| name.unwrap_or(path).into()).collect()
}

/// The last `parts` parts of a path.
fn ending(path: &str, parts: usize) -> &str {
    path.rmatch_indices(['/', NESTING]).nth(parts - 1).map_or(path, |(at, _)| &path[at + 1..])
}
