//! Calls: the intrinsics whose effect is known, and the rest, which may do anything.

use super::Walker;
use super::declaration::group_scope;
use super::locals::Operand;
use super::loops::variable_of;
use crate::source::facts::{Mode, SyncScope};
use crate::source::syntax::{Syntax, is_cast};
use crate::source::threads::WARP;
use crate::source::tokens::is_macro_name;
use crate::source::trace::Action;
use crate::source::types::Type;
use crate::source::value::{Op, Spread};

/// Functions whose result depends on their arguments alone; each also with the suffix `f`.
const MATHS: &[&str] = &[
    "abs", "fabs", "fmin", "fmax", "fma", "fmod", "sqrt", "rsqrt", "exp", "exp2", "log", "log2",
    "log1p", "pow", "sin", "cos", "tan", "tanh", "erf", "floor", "ceil", "round", "rint", "trunc",
    "isnan", "isinf", "isfinite", "copysign",
];
const PURE_PREFIXES: &[&str] = &[
    "make_",
    "__float",
    "__half",
    "__bfloat",
    "__double",
    "__int",
    "__uint",
    "__expf",
    "__logf",
    "__fdividef",
    "__fma",
    "__fadd",
    "__fmul",
    "__hadd",
    "__hmul",
    "__hfma",
    "__popc",
    "__clz",
    "__ffs",
    "__brev",
];
const WARP_PREFIXES: &[&str] =
    &["__shfl", "__ballot", "__any", "__all", "__match", "__reduce", "__activemask"];

fn is_pure(name: &str) -> bool {
    MATHS.contains(&name)
        || name.strip_suffix('f').is_some_and(|name| MATHS.contains(&name))
        || PURE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn integer_function(name: &str) -> Option<Op> {
    match name {
        "min" | "umin" => Some(Op::Min),
        "max" | "umax" => Some(Op::Max),
        "__mul24" | "__umul24" => Some(Op::Mul),
        _ => None,
    }
}

fn wait_scope(name: &str) -> Option<SyncScope> {
    Some(match name {
        "__syncthreads" | "__syncthreads_count" | "__syncthreads_and" | "__syncthreads_or" => {
            SyncScope::Block
        }
        "__syncwarp" => SyncScope::Warp,
        "cudaDeviceSynchronize" | "cudaThreadSynchronize" => SyncScope::Device,
        "cudaStreamSynchronize" => SyncScope::Stream,
        "cudaEventSynchronize" | "cudaStreamWaitEvent" => SyncScope::Event,
        _ => return None,
    })
}

/// Such as `ceil_div` or `divUp`, which sizes pass through on the way to a launch.
fn is_rounding(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace('_', "");
    ["ceil", "divup", "cdiv", "roundup"].iter().any(|part| name.contains(part))
}

fn is_type(name: &str) -> bool {
    name == "dim3" || Type::of(name).base_size().is_some()
}

impl Walker<'_> {
    /// Whether a call could take a variable by reference and change it.
    pub(super) fn may_change_arguments(&self, call: Syntax) -> bool {
        let name = call.callee().0;
        let takes_values = ["__", "atomic", "cuda", "printf", "fprintf", "assert", "malloc"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
            || matches!(name, "sync" | "tiled_partition")
            || is_pure(name)
            || is_rounding(name)
            || is_cast(name)
            || is_type(name)
            || integer_function(name).is_some()
            || self.context.symbols.takes_values(name)
            || call.launch_configuration().is_some();
        !takes_values
    }

    pub(super) fn call(&mut self, node: Syntax) -> Operand {
        let (name, template) = node.callee();
        let (Some(callee), arguments) = (node.field("function"), node.arguments()) else {
            return Operand::Unknown;
        };
        if self.runtime_call(node, name, &arguments) {
            return Operand::Unknown;
        }
        if let Some(receiver) =
            callee.field("argument").filter(|_| callee.kind() == "field_expression")
        {
            return self.method(node, receiver, name, &arguments);
        }
        if let Some(scope) = wait_scope(name) {
            self.evaluate_all(&arguments);
            return self.wait(node, name, scope);
        }
        if let Some(scope) = group_scope(name) {
            return Operand::Group(scope);
        }
        match (name, &arguments[..], integer_function(name)) {
            (_, &[value], _) if is_cast(name) => {
                let operand = self.evaluate(value);
                self.cast(operand, template.first().map_or("", |target| target.text()))
            }
            (_, &[left, right], Some(op)) => {
                let (left, right) = (self.evaluate(left), self.evaluate(right));
                self.arithmetic(op, left, right)
            }
            ("sync", &[group], _) => match self.evaluate(group) {
                Operand::Group(scope) => self.wait(node, callee.text(), scope),
                _ if self.on_device => self.wait(node, callee.text(), SyncScope::Unknown),
                _ => Operand::Unknown,
            },
            ("tiled_partition", ..) => {
                let size =
                    template.first().or(arguments.get(1)).map(|&size| self.template_argument(size));
                let in_warp = size.and_then(|size| size.value).is_some_and(|size| size <= WARP);
                Operand::Group(if in_warp { SyncScope::Warp } else { SyncScope::Unknown })
            }
            (_, [pointer, rest @ ..], _) if name.starts_with("atomic") || name == "__ldg" => {
                let target = self.evaluate(*pointer);
                self.evaluate_all(rest);
                match (target, name) {
                    (Operand::Pointer(element), "__ldg") => {
                        return self.access(*pointer, element, Mode::Read);
                    }
                    (Operand::Pointer(element), _) => {
                        drop(self.access(*pointer, element, Mode::Atomic))
                    }
                    _ => {}
                }
                Operand::Unknown
            }
            _ if is_type(name) => self.construct(name, &arguments),
            _ if is_pure(name) => {
                let values = arguments.iter().map(|&argument| self.number(argument)).collect();
                Operand::Number(self.trace.atoms.derived(values))
            }
            _ if matches!(name, "printf" | "assert")
                || WARP_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) =>
            {
                self.evaluate_all(&arguments);
                Operand::Unknown
            }
            _ => {
                if self.on_device
                    && matches!(callee.text(), "malloc" | "::malloc" | "std::malloc")
                    && !self.context.symbols.takes_values(name)
                {
                    self.record(node, Action::Allocate("malloc"));
                }
                self.unknown_call(node, name, &arguments)
            }
        }
    }

    pub(super) fn evaluate_all(&mut self, arguments: &[Syntax]) {
        for &argument in arguments {
            match argument.kind() {
                "lambda_expression" => {
                    self.descend(argument, |walker| walker.lambda(argument, true))
                }
                _ => {
                    if let Operand::Pointer(element) = self.evaluate(argument) {
                        self.trace.regions[element.region].lent = true;
                    }
                }
            }
        }
    }

    fn wait(&mut self, node: Syntax, call: &str, scope: SyncScope) -> Operand {
        let call = call.into();
        self.record(node, Action::Wait { call, scope });
        Operand::Number(self.trace.atoms.opaque(Spread::Uniform))
    }

    fn method(
        &mut self,
        node: Syntax,
        receiver: Syntax,
        name: &str,
        arguments: &[Syntax],
    ) -> Operand {
        match (self.locate(receiver), name) {
            (Operand::Group(scope), "sync") => {
                self.wait(node, &format!("{}.sync", receiver.spelling()), scope)
            }
            (Operand::Group(SyncScope::Block), "thread_rank") => {
                let rank =
                    [1, 0].into_iter().fold(self.block_axis("threadIdx", 2), |outer, axis| {
                        let (size, index) =
                            (self.block_axis("blockDim", axis), self.block_axis("threadIdx", axis));
                        let start = self.trace.atoms.apply(Op::Mul, &outer, &size);
                        self.trace.atoms.apply(Op::Add, &start, &index)
                    });
                Operand::Number(rank)
            }
            (Operand::Group(_), _) => self.unknown_call(node, name, arguments),
            _ => {
                self.locals.forget(variable_of(receiver).unwrap_or_default());
                self.unknown_call(node, name, arguments)
            }
        }
    }

    fn unknown_call(&mut self, node: Syntax, name: &str, arguments: &[Syntax]) -> Operand {
        match node.field("function") {
            Some(lambda) if name.is_empty() => self.evaluate_all(&[lambda.uncast()]),
            _ => self.note_call(node, name),
        }
        if is_macro_name(name) {
            self.deferred(node, |walker| walker.evaluate_all(arguments));
        } else {
            self.evaluate_all(arguments);
            self.record(node, Action::Unseen);
        }
        if self.may_change_arguments(node) {
            arguments
                .iter()
                .filter_map(|&argument| variable_of(argument))
                .for_each(|name| self.locals.forget(name));
        }
        Operand::Unknown
    }

    pub(super) fn note_call(&mut self, node: Syntax, name: &str) {
        if self.position(node).is_some() && !name.starts_with("__") {
            self.trace.calls.push(name.into());
        }
    }
}
