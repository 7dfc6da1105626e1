//! Launches, and the runtime's memory operations.

use super::Walker;
use super::locals::Operand;
use crate::source::facts::{Folded, Launch, MemoryOperation};
use crate::source::syntax::Syntax;
use crate::source::tokens::{code_tokens, top_level};
use crate::source::trace::Reason;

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
    /// Records a launch or a memory operation; false if the call is neither.
    pub(super) fn runtime_call(&mut self, node: Syntax, name: &str, arguments: &[Syntax]) -> bool {
        if let (Some(configuration), Some(kernel)) =
            (node.launch_configuration(), node.field("function"))
        {
            self.launch(node, kernel, &configuration.children());
        } else if let (
            "cudaLaunchKernel" | "cudaLaunchCooperativeKernel",
            [kernel, grid, block, _, rest @ ..],
        ) = (name, arguments)
        {
            let kernel = kernel.uncast();
            self.launch(
                node,
                kernel.addressed().unwrap_or(kernel).uncast(),
                &[&[*grid, *block], rest].concat(),
            );
        } else if let Some(&(_, places)) = MEMORY_CALLS.iter().find(|(call, _)| *call == name) {
            self.memory_operation(node, name, places, arguments);
        } else {
            return false;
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
        let (Some(position), Some(pointer)) =
            (self.position(node), arguments.first().map(|pointer| pointer.uncast()))
        else {
            return;
        };
        let argument = |place: Option<usize>| arguments.get(place?).copied();
        let allocates = call.contains("lloc");
        let operation = MemoryOperation {
            call: call.into(),
            position,
            function: self.context.name.into(),
            pointer: pointer.addressed().filter(|_| allocates).unwrap_or(pointer).spelling(),
            size: argument(size).map(|size| self.folded(size)),
            direction: direction(call, argument(kind).map(Syntax::text)),
            stream: argument(stream).map(Syntax::spelling),
        };
        self.trace.memory_operations.push(operation);
    }

    fn launch(&mut self, node: Syntax, kernel: Syntax, configuration: &[Syntax]) {
        let (Some(position), [grid, block, rest @ ..]) = (self.position(node), configuration)
        else {
            return;
        };
        let (name, template) = kernel.named();
        self.note_call(node, name);
        let spelling = kernel.spelling();
        let tokens = code_tokens(&spelling);
        let path =
            top_level(&tokens).into_iter().map(|at| tokens[at].text).filter(|&text| text != "<");
        let guards = self
            .trace
            .live_guards(self.guard)
            .filter(|guards| guards.iter().all(|guard| guard.reason != Reason::Compiled));
        let conditions = guards.map(|guards| {
            guards
                .iter()
                .filter(|guard| guard.reason != Reason::Deferred)
                .map(|guard| guard.text.clone())
                .collect()
        });
        let (grid_axes, block_axes) = (self.axes(*grid), self.axes(*block));
        let extent = |node: &Syntax, [x, y, z]: [Option<i64>; 3]| Folded {
            text: node.spelling(),
            value: x.zip(y).zip(z).map(|((x, y), z)| [x, y, z]),
        };
        let launch = Launch {
            kernel: if name.is_empty() { spelling.clone() } else { path.collect() },
            position,
            function: self.context.name.into(),
            template_arguments: template
                .into_iter()
                .map(|argument| self.template_argument(argument))
                .collect(),
            grid: extent(grid, grid_axes),
            block: extent(block, block_axes),
            block_axes,
            indirect: self.locals.find(name).is_some(),
            dynamic_shared: rest.first().map(|&size| self.folded(size)),
            stream: rest.get(1).map(|stream| stream.spelling()),
            conditions,
        };
        self.trace.launches.push(launch);
    }

    fn folded(&mut self, node: Syntax) -> Folded {
        Folded {
            text: node.spelling(),
            value: self.quietly(|walker| walker.number(node)).constant(),
        }
    }

    /// The parser takes a constant's name among template arguments for a type.
    pub(super) fn template_argument(&mut self, node: Syntax) -> Folded {
        self.folded(node.field("type").filter(|name| name.text() == node.text()).unwrap_or(node))
    }

    fn axes(&mut self, node: Syntax) -> [Option<i64>; 3] {
        let items = if node.kind() == "initializer_list" { node.children() } else { vec![node] };
        match self.quietly(|walker| walker.construct("dim3", &items)) {
            Operand::Dim3(sizes) => sizes.map(|size| size.constant()),
            _ => [None; 3],
        }
    }
}
