//! A local pointer to device memory that is neither freed nor leaves its function.
//!
//! Every mention of the pointer must be one that is known to keep it in; any other may hand it on.

use std::collections::{HashMap, HashSet};

use super::Spotted;

use crate::symbols::Defined;
use crate::syntax::{Snippet, Syntax};
use crate::trace::{Spot, Trace};
use crate::walk::Context;

const ALLOCATORS: &[&str] =
    &["cudaMalloc", "cudaMallocManaged", "cudaMallocAsync", "cudaMallocPitch"];
/// Calls that use memory without keeping the pointer.
const BORROWERS: &[&str] = &[
    "cudaMemcpy",
    "cudaMemset",
    "cudaMemPrefetch",
    "cudaMemAdvise",
    "memcpy",
    "memset",
    "printf",
    "assert",
];
/// How many of the launches that a pointer is passed to are looked into.
const MAX_LAUNCHES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeakedAllocation {
    pub pointer: String,
    pub allocator: String,
    /// The kernels that it is passed to, each with its place among their parameters.
    launched_with: Vec<(String, usize)>,
}

/// The kernels that store or free a pointer, each with its place among their parameters.
pub type Keepers = HashSet<(String, usize)>;

pub fn kept_parameters(kernel: Defined, trace: &Trace) -> Keepers {
    let mut keepers = Keepers::new();
    for region in &trace.regions {
        if region.escapes
            && let Some(index) = region.parameter
        {
            keepers.insert((kernel.function.signature.name.clone(), index));
        }
    }
    keepers
}

impl LeakedAllocation {
    pub(super) fn is_kept(&self, keepers: &Keepers) -> bool {
        self.launched_with.iter().any(|parameter| keepers.contains(parameter))
    }
}

pub(super) fn find(
    context: Context,
    body: Option<&Snippet>,
    trace: &Trace,
) -> Spotted<LeakedAllocation> {
    let mut leaks = Vec::new();
    let mut allocations = Vec::from_iter(&trace.memory_operations);
    allocations.retain(|operation| ALLOCATORS.contains(&operation.call.as_str()));
    let Some(body) = body else { return leaks };
    if allocations.is_empty() || trace.partial {
        return leaks;
    }
    let mut uses = Uses::default();
    for node in body.body().descendants() {
        uses.read(node);
    }
    let mut escaping = HashSet::new();
    for name in &uses.mentions {
        if !uses.harmless.contains(&name.offset()) {
            escaping.insert(name.text());
        }
    }
    // A reset frees everything.
    if escaping.contains("cudaDeviceReset") {
        return leaks;
    }
    let mut in_macros = HashSet::new();
    for name in &escaping {
        in_macros.extend(context.symbols.macro_words(name));
    }
    for allocation in allocations {
        let name = allocation.pointer.as_str();
        let may_leave = escaping.contains(name)
            || in_macros.contains(name)
            || context.defined.outline.unseen_words.contains(name);
        if uses.locals.contains(name) && !may_leave {
            let leak = LeakedAllocation {
                pointer: name.into(),
                allocator: allocation.call.clone(),
                launched_with: uses.launched.get(name).cloned().unwrap_or_default(),
            };
            leaks.push((Spot { frame: 0, position: allocation.position }, leak));
        }
    }
    leaks
}

#[derive(Default)]
struct Uses<'n> {
    /// Plain pointers that live no longer than the call.
    locals: HashSet<&'n str>,
    mentions: Vec<Syntax<'n>>,
    /// The offsets of the mentions that keep a pointer in.
    harmless: HashSet<Option<usize>>,
    /// For each pointer, the kernels and parameters that it is passed to.
    launched: HashMap<&'n str, Vec<(String, usize)>>,
    /// The items of each array such as `void* args[] = {&p}`.
    lists: HashMap<&'n str, Vec<Syntax<'n>>>,
    /// The offsets of elements whose address is taken, as in `&p[1]`.
    addressed: HashSet<Option<usize>>,
}

impl<'n> Uses<'n> {
    fn read(&mut self, node: Syntax<'n>) {
        match (node.kind(), node.field_text("operator")) {
            // `Owner owner(p);` parses as a function whose parameter has the type `p`.
            ("identifier" | "type_identifier", _) => self.mentions.push(node),
            ("declaration", _) => self.declare(node),
            ("call_expression", _) => self.call(node),
            ("pointer_expression", "&") => {
                if let Some(target) = node.addressed() {
                    self.addressed.insert(target.uncast().offset());
                }
            }
            ("subscript_expression", _)
            | ("pointer_expression" | "field_expression", "*" | "->")
                if !self.addressed.contains(&node.offset()) =>
            {
                self.keep(node.field("argument"))
            }
            ("unary_expression", "!") => self.keep(node.field("argument")),
            ("binary_expression", "==" | "!=") => {
                for side in node.children() {
                    self.keep(Some(side));
                }
            }
            ("sizeof_expression" | "condition_clause", _) => self.keep(node.field("value")),
            _ => {}
        }
    }

    fn declare(&mut self, node: Syntax<'n>) {
        let outlives_call =
            node.children().iter().any(|part| part.kind() == "storage_class_specifier");
        for declarator in node.fields("declarator") {
            let parts: Vec<Syntax> =
                std::iter::successors(Some(declarator), |part| part.field("declarator")).collect();
            match parts[..] {
                [.., pointer, name]
                    if pointer.kind() == "pointer_declarator"
                        && name.kind() == "identifier"
                        && !outlives_call =>
                {
                    self.locals.insert(name.text());
                    self.harmless.insert(name.offset());
                }
                [.., array, name] if array.kind() == "array_declarator" => {
                    self.lists.insert(
                        name.text(),
                        declarator.field("value").map(Syntax::children).unwrap_or_default(),
                    );
                }
                _ => {}
            }
        }
    }

    fn call(&mut self, node: Syntax<'n>) {
        let name = node.callee().0;
        let mut arguments = node.arguments();
        let mut kernel = node.launch_configuration().map(|_| name);
        if name.starts_with("cudaLaunch") && name.ends_with("Kernel") {
            let named = arguments.first().map(|first| first.uncast());
            kernel = named.map(|named| named.addressed().unwrap_or(named).named().0);
            arguments = arguments
                .get(3)
                .and_then(|list| self.lists.remove(list.uncast().text()))
                .unwrap_or_default();
        } else if name.starts_with("cudaMemcpy") {
            // Copying the pointer itself, from `&p`, stores it.
            arguments.retain(|argument| {
                argument.uncast().addressed().is_none_or(|target| target.kind() != "identifier")
            });
        } else if !(kernel.is_some()
            || ALLOCATORS.contains(&name)
            || BORROWERS.iter().any(|prefix| name.starts_with(prefix)))
        {
            return;
        }
        for (index, argument) in arguments.into_iter().enumerate() {
            self.keep(Some(argument));
            if let Some((kernel, pointer)) = kernel.zip(pointer_in(argument)) {
                let all = self.launched.entry(pointer.text()).or_default();
                if all.len() < MAX_LAUNCHES {
                    all.push((kernel.into(), index));
                }
            }
        }
    }

    fn keep(&mut self, operand: Option<Syntax<'n>>) {
        if let Some(pointer) = operand.and_then(pointer_in) {
            self.harmless.insert(pointer.offset());
        }
    }
}

/// The `p` of `p`, `&p`, `p + n` or `&p[n]`.
fn pointer_in(operand: Syntax) -> Option<Syntax> {
    const DEEPEST: usize = 16;
    let mut node = operand.uncast();
    for _ in 0..DEEPEST {
        let inner = match node.kind() {
            "identifier" => return Some(node),
            "pointer_expression" | "subscript_expression" => node.field("argument"),
            "binary_expression" => node.field("left"),
            _ => None,
        };
        node = inner?.uncast();
    }
    None
}
