//! Which libraries and symbols show that a host binary uses CUDA.

use std::io;

use crate::fault::past_limit;
use crate::inventory::host::{DEVICE_BUILT_IN, DEVICE_LINK, DRIVER_ENTRY, JIT_LINK, LINKED_OBJECT};
use crate::inventory::{Host, HostFormat, HostKind};

/// A longer name is known by its start.
pub(super) const MAX_SIGN_BYTES: usize = 256;

/// More than CUDA has, so that a crafted table cannot grow the lists without bound.
const MAX_SIGNS: usize = 4096;

const LIBRARIES: [&str; 18] = [
    "cuda",
    "nvcuda",
    "cublas",
    "cudnn",
    "cufft",
    "cufile",
    "cupti",
    "curand",
    "cusolver",
    "cusparse",
    "cutensor",
    "nccl",
    "npp",
    "nvidia-ml",
    "nvjitlink",
    "nvjpeg",
    "nvml",
    "nvrtc",
];

/// Whether a file name is that of one of NVIDIA's libraries.
fn is_cuda_library(name: &[u8]) -> bool {
    let lower = name.to_ascii_lowercase();
    let stem = lower.strip_prefix(b"lib").unwrap_or(&lower);
    LIBRARIES.iter().any(|known| stem.starts_with(known.as_bytes()))
}

/// How a symbol stands in a binary.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Linkage {
    Defined,
    Required,
    /// Weak or delay-loaded: the binary loads without it.
    Optional,
}

impl Host {
    pub(super) fn new(format: HostFormat, kind: HostKind, machine: &'static str) -> Self {
        Self {
            format,
            kind,
            machine,
            sections: Vec::new(),
            libraries: Vec::new(),
            driver_imports: Vec::new(),
            runtime_imports: Vec::new(),
            required_symbols: Vec::new(),
            delayed_libraries: Vec::new(),
            exports: Vec::new(),
            read_only: Vec::new(),
            without_strings: Vec::new(),
            is_device_link: false,
            has_lto_code: false,
        }
    }

    pub(super) fn note_library(&mut self, name: &[u8], binding: Linkage) {
        if is_cuda_library(name) {
            insert(&mut self.libraries, name);
            if binding == Linkage::Optional {
                insert(&mut self.delayed_libraries, name);
            }
        }
    }

    pub(super) fn note_symbol(&mut self, name: &[u8], binding: Linkage) {
        let is_api = |prefix: &[u8]| {
            name.strip_prefix(prefix).and_then(<[u8]>::first).is_some_and(u8::is_ascii_uppercase)
        };
        let starts = |prefix: &str| name.starts_with(prefix.as_bytes());
        let is_from_nvcc = [DEVICE_BUILT_IN, DEVICE_LINK, LINKED_OBJECT].into_iter().any(starts);
        if binding == Linkage::Defined {
            self.is_device_link |= starts(DEVICE_LINK) && self.kind == HostKind::Object;
            if is_from_nvcc || name == DRIVER_ENTRY.as_bytes() {
                insert(&mut self.exports, name);
            }
            return;
        }
        if is_api(b"cuda") || is_api(b"__cuda") {
            insert(&mut self.runtime_imports, name);
        } else if is_api(b"cu") {
            insert(&mut self.driver_imports, name);
        } else if !is_from_nvcc && !starts(JIT_LINK) {
            return;
        }
        if binding == Linkage::Required {
            insert(&mut self.required_symbols, name);
        }
    }

    /// A binary is refused when a list is full, since what it lost could be what a rule looks for.
    pub(in crate::parse) fn check_lists(&self) -> io::Result<()> {
        if [&self.libraries, &self.required_symbols].iter().any(|list| list.len() > MAX_SIGNS) {
            return Err(past_limit(format!("it exceeds the limit of {MAX_SIGNS} CUDA imports")));
        }
        Ok(())
    }
}

fn insert(sorted: &mut Vec<String>, name: &[u8]) {
    let name = String::from_utf8_lossy(&name[..name.len().min(MAX_SIGN_BYTES)]).into_owned();
    if let Err(at) = sorted.binary_search(&name)
        && sorted.len() <= MAX_SIGNS
    {
        sorted.insert(at, name);
    }
}
