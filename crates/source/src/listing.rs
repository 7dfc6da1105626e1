//! All that was found in one source file.

use std::collections::HashSet;

use serde::Serialize;

use crate::facts::{FunctionFacts, MemoryOperation, Pattern, Synchronisation, identifier};
use crate::files::Position;
use crate::hazards::Hazard;
use crate::launches::Launch;

#[derive(Debug, Default, Serialize)]
pub struct Listing {
    /// Kernels and device functions.
    pub functions: Vec<FunctionFacts>,
    pub launches: Vec<Launch>,
    pub memory_operations: Vec<MemoryOperation>,
    pub synchronisations: Vec<Synchronisation>,
    /// The functions, those of the host included, of which the parser had to pass over a part.
    pub partly_parsed: Vec<Position>,
    pub summary: Summary,
    #[serde(skip)]
    pub hazards: Vec<Hazard>,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Summary {
    pub kernels: usize,
    pub device_functions: usize,
    pub shared_arrays: usize,
    pub loops: usize,
    pub branches: usize,
    pub launches: usize,
    pub memory_operations: usize,
    pub synchronisations: usize,
    pub coalesced_accesses: usize,
    pub strided_accesses: usize,
    pub broadcast_accesses: usize,
    pub unknown_accesses: usize,
    pub partly_parsed_functions: usize,
}

impl Listing {
    /// Leaves only what concerns the functions whose qualified name passes, and their launches.
    pub fn retain(&mut self, passes: impl Fn(&str) -> bool) {
        self.functions.retain(|function| passes(&function.name));
        let kept: HashSet<&str> =
            self.functions.iter().map(|function| identifier(&function.name)).collect();
        self.launches
            .retain(|launch| passes(&launch.kernel) || kept.contains(identifier(&launch.kernel)));
        self.memory_operations.retain(|operation| passes(&operation.function));
        self.synchronisations.retain(|point| passes(&point.function));
        self.summarise();
    }

    pub(crate) fn summarise(&mut self) {
        self.summary = Summary::default();
        let summary = &mut self.summary;
        summary.partly_parsed_functions = self.partly_parsed.len();
        summary.launches = self.launches.len();
        summary.memory_operations = self.memory_operations.len();
        summary.synchronisations = self.synchronisations.len();
        for function in &self.functions {
            summary.kernels += usize::from(function.kernel);
            summary.device_functions += usize::from(!function.kernel);
            summary.shared_arrays += function.shared_arrays.len();
            summary.loops += function.loops;
            summary.branches += function.branches;
            for access in &function.accesses {
                *match access.pattern {
                    Pattern::Coalesced => &mut summary.coalesced_accesses,
                    Pattern::Strided { .. } => &mut summary.strided_accesses,
                    Pattern::Broadcast => &mut summary.broadcast_accesses,
                    Pattern::Unknown => &mut summary.unknown_accesses,
                } += 1;
            }
        }
    }
}
