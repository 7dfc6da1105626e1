//! Where the bytes go.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Subject;
use crate::inventory::Inventory;

/// Stored bytes for each architecture, cubins first and in rising order.
pub(crate) fn by_architecture<'a>(
    inventories: impl IntoIterator<Item = &'a Inventory>,
) -> Vec<(String, u64)> {
    let mut sizes = BTreeMap::new();
    for image in inventories.into_iter().flat_map(Inventory::images) {
        let target = image.target();
        let label = || image.label().filter(|_| target.is_some()).unwrap_or_else(|| "other".into());
        sizes.entry((target.is_none(), target)).or_insert_with(|| (label(), 0)).1 +=
            image.stored_bytes;
    }
    sizes.into_values().collect()
}

/// Machine code for each template over all architectures, before compression, largest first.
pub(crate) fn by_template<'a>(
    subjects: impl IntoIterator<Item = &'a Subject<'a>>,
) -> Vec<(&'a str, u64)> {
    let mut sizes = BTreeMap::new();
    for row in subjects.into_iter().flat_map(Subject::rows) {
        *sizes.entry(row.kernel.name.template()).or_default() +=
            u64::from(row.function.code_bytes.unwrap_or(0));
    }
    let mut sizes: Vec<_> = sizes.into_iter().filter(|&(_, bytes)| bytes > 0).collect();
    sizes.sort_by_key(|&(_, bytes)| Reverse(bytes));
    sizes
}
