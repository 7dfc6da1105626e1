//! Where the bytes go.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::gpu::Target;
use crate::input::Binary;
use crate::inventory::{Function, Image};

/// All the images of one architecture.
pub(crate) struct ArchSize {
    /// `None` for the images that no driver loads.
    pub target: Option<Target>,
    pub stored_bytes: u64,
    /// In the package, if that was weighed.
    pub shipped_bytes: u64,
}

impl ArchSize {
    pub fn label(&self) -> String {
        self.target.map_or("other".into(), |target| target.to_string())
    }
}

/// Each image, with what it costs in its package.
fn costs(file: &Binary) -> impl Iterator<Item = (&Image, u64)> {
    let images = file.inventory.images().enumerate();
    images.map(|(at, image)| (image, file.costs.get(at).copied().unwrap_or(image.stored_bytes)))
}

/// Cubins first, and in rising order.
pub(crate) fn by_architecture<'a>(files: impl IntoIterator<Item = &'a Binary>) -> Vec<ArchSize> {
    let mut sizes = BTreeMap::new();
    for (image, cost) in files.into_iter().flat_map(costs) {
        let target = image.target();
        let empty = ArchSize { target, stored_bytes: 0, shipped_bytes: 0 };
        let size = sizes.entry((target.is_none(), target)).or_insert(empty);
        size.stored_bytes += image.stored_bytes;
        size.shipped_bytes += cost;
    }
    sizes.into_values().collect()
}

/// Each image's cost, shared among its functions by the length of their code. The largest is first.
pub(crate) fn by_template<'a>(files: impl IntoIterator<Item = &'a Binary>) -> Vec<(&'a str, u64)> {
    let length =
        |function: &Function| f64::from(function.code_bytes.or(function.instructions).unwrap_or(0));
    let mut sizes: BTreeMap<&str, f64> = BTreeMap::new();
    for (image, cost) in files.into_iter().flat_map(costs) {
        let functions = image.functions.as_deref().unwrap_or_default();
        let whole = functions.iter().map(length).sum::<f64>().max(1.0);
        for function in functions.iter().filter(|it| !it.name.is_cub_placeholder()) {
            *sizes.entry(function.name.template()).or_default() +=
                cost as f64 * length(function) / whole;
        }
    }
    let sizes = sizes.into_iter().map(|(name, bytes)| (name, bytes as u64));
    let mut sizes: Vec<_> = sizes.filter(|&(_, bytes)| bytes > 0).collect();
    sizes.sort_by_key(|&(_, bytes)| Reverse(bytes));
    sizes
}
