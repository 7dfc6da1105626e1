//! The runtime's memory operations.

use super::Walker;
use crate::facts::{Folded, MemoryOperation};
use crate::syntax::Syntax;

/// Each call with the places of its size, direction and stream among the arguments.
type Places = (Option<usize>, Option<usize>, Option<usize>);
const MEMORY_CALLS: &[(&str, Places)] = &[
    ("cudaMalloc", (Some(1), None, None)),
    ("cudaMallocManaged", (Some(1), None, None)),
    ("cudaMallocHost", (Some(1), None, None)),
    ("cudaHostAlloc", (Some(1), None, None)),
    ("cudaMallocAsync", (Some(1), None, Some(2))),
    ("cudaMallocPitch", (None, None, None)),
    ("cudaMemcpy2D", (None, Some(6), None)),
    ("cudaMemcpy2DAsync", (None, Some(6), Some(7))),
    ("cudaFree", (None, None, None)),
    ("cudaFreeHost", (None, None, None)),
    ("cudaFreeAsync", (None, None, Some(1))),
    ("cudaMemcpy", (Some(2), Some(3), None)),
    ("cudaMemcpyAsync", (Some(2), Some(3), Some(4))),
    ("cudaMemcpyToSymbol", (Some(2), Some(4), None)),
    ("cudaMemcpyToSymbolAsync", (Some(2), Some(4), Some(5))),
    ("cudaMemcpyFromSymbol", (Some(2), Some(4), None)),
    ("cudaMemcpyFromSymbolAsync", (Some(2), Some(4), Some(5))),
    ("cudaMemset", (Some(2), None, None)),
    ("cudaMemsetAsync", (Some(2), None, Some(3))),
];

fn direction(call: &str, written: Option<&str>) -> Option<&'static str> {
    match (written, call) {
        (Some("cudaMemcpyHostToDevice"), _) | (None, "cudaMemcpyToSymbol") => {
            Some("host-to-device")
        }
        (Some("cudaMemcpyDeviceToHost"), _) | (None, "cudaMemcpyFromSymbol") => {
            Some("device-to-host")
        }
        (Some("cudaMemcpyDeviceToDevice"), _) => Some("device-to-device"),
        (Some("cudaMemcpyHostToHost"), _) => Some("host-to-host"),
        _ => None,
    }
}

impl Walker<'_> {
    /// Records a memory operation; false if the call is none.
    pub(super) fn runtime_call(&mut self, node: Syntax, name: &str, arguments: &[Syntax]) -> bool {
        let Some(&(_, places)) = MEMORY_CALLS.iter().find(|(call, _)| *call == name) else {
            return false;
        };
        if self.frame.id == 0 {
            self.memory_operation(node, name, places, arguments);
        }
        self.evaluate_all(arguments);
        true
    }

    fn memory_operation(
        &mut self,
        node: Syntax,
        call: &str,
        (size, kind, stream): Places,
        arguments: &[Syntax],
    ) {
        let (Some(spot), Some(pointer)) =
            (self.spot(node), arguments.first().map(|pointer| pointer.uncast()))
        else {
            return;
        };
        let argument = |place: Option<usize>| arguments.get(place?).copied();
        let allocates = call.contains("lloc");
        let operation = MemoryOperation {
            call: call.into(),
            position: spot.position,
            function: self.trace.frames[0].function.clone(),
            pointer: pointer.addressed().filter(|_| allocates).unwrap_or(pointer).spelling(),
            size: argument(size).map(|size| self.folded(size)),
            direction: direction(call, argument(kind).map(Syntax::text)),
            stream: argument(stream).map(Syntax::spelling),
        };
        self.trace.memory_operations.push(operation);
    }

    fn folded(&mut self, node: Syntax) -> Folded {
        Folded {
            text: node.spelling(),
            value: self.quietly(|walker| walker.number(node)).constant(),
        }
    }
}
