//! The limits on how many things one artifact may hold. Each costs memory, however small it is.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::fault::past_limit;
use crate::inventory::Host;

/// Holds what is spent before an image's functions are counted. The most seen is 6,810.
const MAX_FUNCTIONS_PER_IMAGE: usize = 500_000;

#[derive(Clone, Copy)]
pub(crate) enum Item {
    Module,
    Image,
    Function,
    /// Of the memory that imports and exports take.
    TableByte,
}

impl Item {
    const ALL: [Self; 4] = [Self::Module, Self::Image, Self::Function, Self::TableByte];

    /// torch's wheel has 1,000 modules, 4,000 images and 200,000 functions.
    fn limit(self) -> (usize, &'static str) {
        match self {
            Self::Module => (250_000, "module"),
            Self::Image => (1_000_000, "image"),
            Self::Function => (3_000_000, "function"),
            Self::TableByte => (256 << 20, "symbol byte"),
        }
    }
}

#[derive(Default)]
pub(crate) struct Census {
    counts: [AtomicUsize; Item::ALL.len()],
    scale: usize,
}

impl Census {
    /// With limits that are `scale` times the usual ones.
    #[cfg(feature = "cli")]
    pub fn scaled(scale: usize) -> Self {
        Self { scale, ..Self::default() }
    }

    /// Counts a copy of what was counted as it was read.
    #[cfg(feature = "cli")]
    pub fn add_copy(&self, inventory: &crate::inventory::Inventory) -> io::Result<()> {
        let functions = inventory.images().filter_map(|image| image.functions.as_ref());
        self.add(Item::Module, inventory.modules.len())?;
        self.add(Item::Image, inventory.images().count())?;
        self.add(Item::Function, functions.map(Vec::len).sum())
    }

    pub fn add_tables(&self, host: &Host) -> io::Result<()> {
        self.add(Item::TableByte, host.dynamic.cost())
    }

    pub fn add(&self, item: Item, count: usize) -> io::Result<()> {
        self.counts[item as usize].fetch_add(count, Relaxed);
        self.check()
    }

    pub fn check(&self) -> io::Result<()> {
        for item in Item::ALL {
            let (limit, noun) = item.limit();
            let limit = limit.saturating_mul(self.scale.max(1));
            if self.counts[item as usize].load(Relaxed) > limit {
                return Err(past_limit(format!("it exceeds the {noun} count limit of {limit}")));
            }
        }
        Ok(())
    }
}

pub(super) fn check_functions_of_image(count: usize) -> io::Result<()> {
    if count > MAX_FUNCTIONS_PER_IMAGE {
        return Err(past_limit(format!(
            "it exceeds the function count limit of {MAX_FUNCTIONS_PER_IMAGE} for one image"
        )));
    }
    Ok(())
}
