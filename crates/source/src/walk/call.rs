//! Calls: the intrinsics whose effect is known, and the rest, which may do anything.

use super::Walker;
use super::convert::group_scope;
use super::locals::Operand;
use super::loops::variable_of;
use super::waits::is_intrinsic;
use crate::facts::{Mode, Space, SyncScope};
use crate::op::Operator;
use crate::syntax::{Syntax, is_cast};
use crate::template::{Argument, Segment};
use crate::threads::WARP;
use crate::tokens::is_macro_name;
use crate::trace::Action;
use crate::types::is_type_word;
use crate::value::Spread;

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

pub(super) fn is_known_to_take_values(name: &str) -> bool {
    let prefixes = ["__", "atomic", "cuda", "printf", "fprintf", "assert", "malloc"];
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

fn integer_function(name: &str) -> Option<Operator> {
    match name {
        "min" | "umin" => Some(Operator::Min),
        "max" | "umax" => Some(Operator::Max),
        "__mul24" | "__umul24" => Some(Operator::Mul),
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

impl Walker<'_> {
    /// Whether a call could take a variable by reference and change it.
    pub(super) fn may_change_arguments(&self, call: Syntax) -> bool {
        let name = call.callee().0;
        let takes_values = is_known_to_take_values(name)
            || self.only_passes_on(name)
            || matches!(name, "sync" | "tiled_partition")
            || is_pure(name)
            || is_rounding(name)
            || is_cast(name)
            || is_type_word(name)
            || integer_function(name).is_some()
            || self.symbols.takes_values(name)
            || self.is_formula(name)
            || call.launch_configuration().is_some();
        !takes_values
    }

    pub(super) fn call(&mut self, node: Syntax) -> Operand {
        let (name, template) = node.callee();
        let (Some(callee), arguments) = (node.field("function"), node.arguments()) else {
            return Operand::Unknown;
        };
        if self.launch(node, name, &arguments) || self.runtime_call(node, name, &arguments) {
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
                let left = self.evaluate(left);
                let right = self.evaluate(right);
                self.arithmetic(op, left, right)
            }
            ("sync", &[group], _) => match self.evaluate(group) {
                Operand::Group(scope) => self.wait(node, callee.text(), scope),
                _ if self.on_device => self.wait(node, callee.text(), SyncScope::Unknown),
                _ => Operand::Unknown,
            },
            ("tiled_partition", ..) => {
                let size = template.first().or(arguments.get(1));
                let size = size.map(|size| self.template_argument(size.text()).argument());
                let in_warp = matches!(size, Some(Argument::Number(..=WARP)));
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
                let anywhere = self.trace.atoms.unknown();
                Operand::Number(self.trace.atoms.loaded(anywhere))
            }
            _ if is_type_word(name) => self.construct(name, &arguments),
            _ if is_pure(name) => {
                let values = arguments.iter().map(|&argument| self.number(argument)).collect();
                Operand::Number(self.trace.atoms.derived(values))
            }
            _ if WARP_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) => {
                self.evaluate_all(&arguments);
                self.record(node, Action::Exchange);
                Operand::Unknown
            }
            _ => {
                if self.on_device
                    && matches!(callee.text(), "malloc" | "::malloc" | "std::malloc")
                    && !self.symbols.takes_values(name)
                {
                    self.record(node, Action::Allocate("malloc"));
                }
                self.named_call(node, callee, name, &arguments)
            }
        }
    }

    /// An argument, not yet read if it is an element of memory.
    fn argument(&mut self, argument: Syntax) -> Operand {
        match argument.kind() {
            "lambda_expression" => self.descend(argument, |walker| walker.lambda(argument, true)),
            _ => self.locate(argument),
        }
    }

    /// Evaluates the arguments of a call that is not followed. True if one points into shared memory.
    pub(super) fn evaluate_all(&mut self, arguments: &[Syntax]) -> bool {
        let operands = arguments.iter().map(|&argument| self.argument(argument)).collect();
        self.lend(arguments, operands)
    }

    fn lend(&mut self, arguments: &[Syntax], operands: Vec<Operand>) -> bool {
        let mut lends_shared = false;
        for (&argument, operand) in arguments.iter().zip(operands) {
            if let Operand::Pointer(element) = self.load(argument, operand) {
                let region = &mut self.trace.regions[element.region];
                region.lent = true;
                lends_shared |= region.space == Space::Shared;
            }
        }
        lends_shared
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
                        let size = self.block_axis("blockDim", axis);
                        let index = self.block_axis("threadIdx", axis);
                        let start = self.trace.atoms.apply(Operator::Mul, &outer, &size);
                        self.trace.atoms.apply(Operator::Add, &start, &index)
                    });
                Operand::Number(rank)
            }
            (Operand::Group(_), _) => self.unknown_call(node, name, arguments),
            // The object stands for dynamic shared memory, and hands it out.
            (pointer @ Operand::Pointer(_), _)
                if node
                    .field("function")
                    .is_some_and(|callee| callee.field_text("operator") == ".") =>
            {
                pointer
            }
            _ => {
                self.locals.forget(variable_of(receiver).unwrap_or_default());
                self.unknown_call(node, name, arguments)
            }
        }
    }

    /// A call of a macro, a constructor or a function, followed where its definition is visible.
    fn named_call(
        &mut self,
        node: Syntax,
        callee: Syntax,
        name: &str,
        arguments: &[Syntax],
    ) -> Operand {
        let path = Some(callee.text()).filter(|_| !name.is_empty()).and_then(Segment::path);
        let Some(path) = path.filter(|_| self.locals.find(callee.text()).is_none()) else {
            return self.unknown_call(node, name, arguments);
        };
        self.assume_checked(node, name, arguments);
        if let Some(result) = self.expand_macro(node, name) {
            self.note_call(node, name);
            return result;
        }
        if is_macro_name(name) && self.symbols.named(name).functions.is_empty() {
            return self.unknown_call(node, name, arguments);
        }
        self.note_call(node, name);
        self.note_launcher(name, !self.symbols.named(name).functions.is_empty());
        if !self.symbols.named(name).classes.is_empty() && !self.may_wait(name, false) {
            let object = self.construct(callee.text(), arguments);
            self.forget_arguments(node, arguments);
            return object;
        }
        let operands: Vec<Operand> = arguments.iter().map(|&one| self.argument(one)).collect();
        let result = self.follow(node, &path, arguments, &operands).unwrap_or_else(|| {
            for one in operands.iter().filter(|_| !is_intrinsic(name)) {
                self.let_escape(one);
            }
            let lends_shared = self.lend(arguments, operands);
            if self.on_device && self.may_wait(name, lends_shared || node.stands_alone()) {
                self.record(node, Action::Unseen);
            }
            Operand::Unknown
        });
        self.forget_arguments(node, arguments);
        result
    }

    fn unknown_call(&mut self, node: Syntax, name: &str, arguments: &[Syntax]) -> Operand {
        let callee = node.field("function").unwrap_or(node);
        let target = match self.locals.find(callee.text()) {
            _ if name.is_empty() => self.argument(callee.uncast()),
            Some(slot) => self.locals.get(slot),
            None => Operand::Unknown,
        };
        if let Operand::Type(_) = target {
            return self.construct(name, arguments);
        }
        self.note_call(node, name);
        self.note_launcher(name, false);
        if is_macro_name(name) {
            let may_wait = self.may_wait(name, self.on_device && node.stands_alone());
            self.deferred(node, may_wait, |walker| walker.evaluate_all(arguments));
        } else {
            let lends_shared = self.evaluate_all(arguments);
            let may_wait = match target {
                Operand::Lambda { may_wait } => may_wait,
                _ => self.on_device && self.may_wait(name, lends_shared || node.stands_alone()),
            };
            if may_wait {
                self.record(node, Action::Unseen);
            }
        }
        self.forget_arguments(node, arguments);
        Operand::Unknown
    }

    /// After a call that may have changed them.
    fn forget_arguments(&mut self, call: Syntax, arguments: &[Syntax]) {
        if self.may_change_arguments(call) {
            arguments
                .iter()
                .filter_map(|&one| variable_of(one))
                .for_each(|name| self.locals.forget(name));
        }
        let mut outputs =
            arguments.iter().filter_map(|one| variable_of(one.addressed()?)).peekable();
        if outputs.peek().is_some() && self.asks_the_gpu(call) {
            for name in outputs {
                self.locals.mark_as_of_the_gpu(name);
            }
        }
    }

    pub(super) fn note_call(&mut self, node: Syntax, name: &str) {
        if self.is_own(node)
            && !name.is_empty()
            && !name.starts_with("__")
            && !matches!(name, "printf" | "assert")
        {
            self.trace.calls.push(name.into());
        }
    }
}
