//! Entry points for the targets in `fuzz/`, which cannot reach the private parsers themselves.

use std::io;

use crate::baseline::Snapshot;
use crate::gpu::arch_list;
use crate::gpu::device::Gpu;
use crate::gpu::driver::Driver;
use crate::inventory::Inventory;
use crate::names::{Interner, Name};
use crate::parse::bytes::Bytes;
use crate::parse::{Depth, Job, Reader};

/// Low, so that the time goes into parsing and not into clearing buffers.
const MAX_IMAGE_BYTES: u64 = 1 << 20;

impl Job for Depth {
    fn depths(&self, so_far: &Inventory) -> Vec<Vec<Depth>> {
        self.throughout(so_far)
    }

    fn spend(&self, _bytes: u64) -> io::Result<()> {
        Ok(())
    }
}

/// Reads a file at each depth. Reading deeper must neither gain nor lose an image.
pub fn file(bytes: &[u8]) {
    thread_local! {
        // Work on another thread would blur the coverage that guides the fuzzer.
        static POOL: Result<rayon::ThreadPool, rayon::ThreadPoolBuildError> =
            rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build();
    }
    POOL.with(|_| ());
    let images = |depth: Depth| {
        let inventory = Reader::new(MAX_IMAGE_BYTES).read(Bytes::Memory(bytes), true, &depth);
        inventory.ok().flatten().map(|inventory| inventory.images().count())
    };
    assert_eq!(images(Depth::Confirm), images(Depth::Whole));
}

/// Derives every form of a symbol that a rule or a report asks for.
pub fn name(symbol: &[u8]) {
    let name: Name = Interner::default().intern(symbol);
    let _ = (name.identity(), name.identifier(), name.file_hint(), name.is_cub_placeholder());
    assert!(name.short(40).chars().count() <= 40);
}

/// Reads text as each of the lists that a policy holds. An arch list must survive being printed.
pub fn arch_list(text: &str) {
    let _ = (Gpu::parse_list(text), Driver::parse(text));
    for target in arch_list::parse(text).unwrap_or_default() {
        assert_eq!(arch_list::parse(&target.to_string()), Ok(vec![target]));
    }
}

/// A snapshot that opens must open again once it is written.
pub fn snapshot(bytes: &[u8]) {
    if let Ok(snapshot) = Snapshot::parse(bytes) {
        assert!(Snapshot::parse(snapshot.to_string().as_bytes()).is_ok());
    }
}
