//! Entry points for the targets in `fuzz/`, which cannot reach the private parsers themselves.

use std::io;

use crate::baseline::Snapshot;
use crate::bytes::Bytes;
use crate::gpu::Gpu;
use crate::gpu::arch_list;
use crate::gpu::driver::Driver;
use crate::input::{Build, Discovery, Exclusions, Extras, Options, SizeLimits, Unwatched};
use crate::inventory::{Image, Inventory};
use crate::linking::Links;
use crate::names::{Interner, Name, rehearsal_agrees};
use crate::parse::{Census, Depth, Job, Reader};
use crate::policy::Policy;
use crate::rules::VOCABULARY;

/// Low, so that the time goes into parsing and not into clearing buffers.
const MAX_IMAGE_BYTES: u64 = 1 << 20;

struct Throughout(Depth, Census);

impl Job for Throughout {
    fn depths(&self, so_far: &Inventory) -> Vec<Vec<Depth>> {
        self.0.throughout(so_far)
    }

    fn reads_amd(&self) -> bool {
        true
    }

    fn census(&self) -> &Census {
        &self.1
    }

    fn spend(&self, _bytes: u64) -> io::Result<()> {
        Ok(())
    }
}

/// Work on another thread would blur the coverage that guides the fuzzer.
fn stay_on_this_thread() {
    thread_local! {
        static POOL: Result<rayon::ThreadPool, rayon::ThreadPoolBuildError> =
            rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build();
    }
    POOL.with(|_| ());
}

/// Reads a file at each depth. The figures must not depend on how much else is read.
pub fn file(bytes: &[u8]) {
    stay_on_this_thread();
    let images = |depth: Depth| {
        let job = Throughout(depth, Census::default());
        let inventory = Reader::new(MAX_IMAGE_BYTES).read(Bytes::Memory(bytes), true, &job);
        Vec::from_iter(inventory.ok().flatten().iter().flat_map(Inventory::images).cloned())
    };
    let figures = |image: &Image| {
        let functions = image.functions.iter().flatten();
        Vec::from_iter(
            functions.map(|it| (it.name.mangled().to_owned(), it.registers, it.local_bytes)),
        )
    };
    images(Depth::Confirm);
    for (shallow, deep) in images(Depth::Figures).iter().zip(&images(Depth::Counts)) {
        if deep.error.is_none() {
            assert_eq!(figures(shallow), figures(deep));
        }
    }
}

/// Reads a file on disk as `check` does, through any packages, and holds its libraries to each other.
pub fn package(path: &str) {
    stay_on_this_thread();
    let exclude = &Exclusions::default();
    let options = Options {
        exclude,
        limits: SizeLimits { image: MAX_IMAGE_BYTES, member: Some(8 << 20), total: Some(16 << 20) },
        plan: &|_, so_far| Depth::Header.throughout(so_far),
        extras: Extras::default(),
        progress: &Unwatched,
    };
    Links::of(&Build::read(Discovery::of([path], exclude), &options));
}

/// A policy that is refused must come with a reason.
pub fn policy(bytes: &[u8]) {
    let text = crate::files::decode(bytes);
    let today = Default::default();
    match Policy::parse(Some(("p.yml", &text)), &[], today, &VOCABULARY) {
        Ok(policy) => drop(policy.contradictions()),
        Err(problems) => assert!(!problems.is_empty()),
    }
}

/// Derives every form of a symbol that a rule or a report asks for.
pub fn name(symbol: &[u8]) {
    let name: Name = Interner::default().intern(symbol);
    let _ = (name.identity(), name.identifier(), name.file_hint(), name.is_cub_placeholder());
    assert!(name.short(40).chars().count() <= 40);
    assert!(rehearsal_agrees(name.mangled()));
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
