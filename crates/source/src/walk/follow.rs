//! Follows a call into the function that it names: a launcher, a device function, or one that computes a size.
//!
//! What decides a launch often stands in its caller. At `launch<256>(p)`, the body of `launch` is walked
//! in a frame of its own with `N` bound to 256, so its `k<N><<<grid, N>>>` is a launch of 256 threads.
//! A call is followed only if one visible function fits it, and if that could change a finding.

use super::declaration::decayed;
use super::locals::Operand;
use super::names::Qualifier;
use super::templates::ClassInstance;
use super::{MAX_DEPTH, WalkFrame, Walker};
use crate::facts::Space;
use crate::gpu_test::asks_the_gpu;
use crate::signature::Signature;
use crate::symbols::{Defined, MAX_DEFINITIONS, nearest};
use crate::syntax::Syntax;
use crate::template::{Argument, Concrete, Segment};
use crate::trace::{self, Reason};

/// Calls are followed this deep.
const MAX_CALLS: usize = 8;
/// What a called function needs of the walk's depth, at least.
const DEPTH_FOR_A_BODY: usize = 24;
/// A called function's syntax is kept, so a longer one is not followed.
const LONGEST_BODY: usize = 64 << 10;
/// A macro, or a function that is not `constexpr`, is taken for a plain formula only if it is this short.
pub(super) const LONGEST_FORMULA: usize = 1 << 10;

/// A function, and all that a call gives its template.
struct Callee<'a> {
    defined: Defined<'a>,
    class: Option<ClassInstance<'a>>,
    arguments: Vec<Operand>,
}

impl<'a> Walker<'a> {
    /// The result of a call; `None` if it is not followed. `operands` are the arguments, not yet read from memory.
    pub(super) fn follow(
        &mut self,
        node: Syntax,
        path: &[Segment],
        arguments: &[Syntax],
        operands: &[Operand],
    ) -> Option<Operand> {
        let name = &path.last()?.name;
        let named = self.symbols.named(name);
        if named.functions.is_empty() || self.trace.is_dead(self.guard) {
            return None;
        }
        let launches = !self.on_device && !self.muted && self.program.launches(name);
        if launches && !self.follows_launchers {
            return None;
        }
        let mut result = None;
        if named.functions.iter().any(|&found| self.is_worth_following(found, operands, launches))
            && let Some(callee) = self.callee(path, arguments)
        {
            result = self.enter(node, callee, path, arguments, operands);
        }
        if launches && result.is_none() {
            self.trace.not_followed.push(name.clone());
        }
        result
    }

    fn is_worth_following(&self, found: Defined, operands: &[Operand], launches: bool) -> bool {
        if self.on_device {
            return self.matters_on_device(found, operands);
        }
        // Given nothing, a launcher does what it does on its own.
        let may_learn = found.function.is_template()
            || operands.iter().any(is_known)
            || operands.len() < found.function.signature.parameters.len();
        launches && may_learn || is_formula(found, operands)
    }

    fn is_in_shared_memory(&self, operand: &Operand) -> bool {
        let (Operand::Pointer(element) | Operand::Stored(element)) = operand else { return false };
        self.trace.regions[element.region].space == Space::Shared
    }

    /// Whether a device function may wait, use shared memory, or compute an index.
    fn matters_on_device(&self, found: Defined, operands: &[Operand]) -> bool {
        let signature = &found.function.signature;
        let gives_an_index = signature.return_type != "void"
            && !signature.return_type.contains("float")
            && !signature.return_type.contains("half");
        let is_given_numbers = operands
            .iter()
            .all(|operand| matches!(operand, Operand::Number(_) | Operand::Pointer(_)));
        operands.iter().any(|operand| self.is_in_shared_memory(operand))
            || is_formula(found, operands)
            || gives_an_index && is_given_numbers && found.code().len() <= LONGEST_FORMULA
            || found.code().contains("__shared__")
            || self.may_wait(&signature.name, false)
    }

    /// The one function that a call can mean.
    fn callee(&mut self, path: &[Segment], arguments: &[Syntax]) -> Option<Callee<'a>> {
        let (last, outer) = path.split_last()?;
        let named = self.symbols.named(&last.name);
        let (class, mut candidates) = match self.owner(outer) {
            Qualifier::Class(class) => (Some(class.clone()), members(&named.functions, &class)),
            Qualifier::Scope(qualifier) => {
                let class = self.frame.class.clone().filter(|_| qualifier.is_none());
                match class.as_ref().map(|class| members(&named.functions, class)) {
                    Some(own) if !own.is_empty() => (class, own),
                    _ => {
                        let mut free = nearest(
                            &named.functions,
                            qualifier.as_deref(),
                            &self.frame.path,
                            |found| &found.function.scope,
                        );
                        free.retain(|found| found.function.signature.qualifiers.is_empty());
                        (None, free)
                    }
                }
            }
            Qualifier::Unknown => return None,
        };
        let written = last.arguments.as_ref().map(Vec::len);
        let count = Some(arguments.len()).filter(|_| !self.is_instantiation());
        candidates.retain(|found| accepts(&found.function.signature, written, count));
        let (general, special): (Vec<Defined>, Vec<_>) = candidates
            .into_iter()
            .partition(|found| found.function.signature.specialisation.is_empty());
        let mut explicit = self.arguments_of(last);
        let general = match general[..] {
            [] => None,
            [only] => Some(only),
            _ => return None,
        };
        if let Some(general) = general {
            self.deduce(&general.function.signature, &mut explicit, arguments);
        }
        for defined in special {
            let pattern = (&defined.function.signature.specialisation[..], &[][..]);
            if self.specialises(pattern, &defined.function.scope, &explicit, &mut Vec::new())? {
                return Some(Callee { defined, class, arguments: Vec::new() });
            }
        }
        Some(Callee { defined: general?, class, arguments: explicit })
    }

    /// Whether the text is an explicit instantiation, which says nothing of a call's arguments.
    fn is_instantiation(&self) -> bool {
        self.frame.defined.function.body.is_empty()
    }

    fn enter(
        &mut self,
        node: Syntax,
        callee: Callee<'a>,
        path: &[Segment],
        arguments: &[Syntax],
        operands: &[Operand],
    ) -> Option<Operand> {
        let Callee { defined, class, arguments: template } = callee;
        let signature = &defined.function.signature;
        let spot = self.spot_or_start(node);
        let gives_a_variable =
            signature.return_type.ends_with('&') && !signature.return_type.contains("const");
        if signature.has("virtual")
            || signature.may_be_kernel()
            || gives_a_variable
            || defined.code().len() > LONGEST_BODY
            || self.depth + DEPTH_FOR_A_BODY > MAX_DEPTH
            || self.trace.callers(spot).count() > MAX_CALLS
        {
            return None;
        }
        let outer = self.guard;
        // A launcher that is named for a GPU is meant to be called on that one.
        let callee_text =
            node.field("function").filter(|callee| !self.on_device && asks_the_gpu(callee.text()));
        let is_repeat = !self.on_device
            && signature.return_type == "void"
            && self.is_repeat(defined, class.as_ref(), &template, operands);
        if is_repeat {
            return Some(Operand::Unknown);
        }
        let body = defined.function.parsed.get_or_init(|| defined.parse()).as_ref();
        let body = body.filter(|body| !self.on_device || !body.has_error())?;
        if !self.budget.spend(defined.code().len()) {
            return None;
        }
        self.expansions_left += defined.code().len();
        if let Some(callee) = callee_text {
            let is_meant = self.trace.atoms.unknown();
            self.assume(&is_meant, Reason::Branch, callee);
        }

        let mut values = Vec::new();
        for (index, (&argument, operand)) in arguments.iter().zip(operands).enumerate() {
            let parameter = signature.parameters.get(index);
            let value = match parameter.is_some_and(|parameter| parameter.is_reference()) {
                true => operand.clone(),
                false => self.load(argument, operand.clone()),
            };
            values.push((value, self.asks_the_gpu(argument)));
        }
        let has_defaults = !self.is_instantiation();
        let id = self.trace.frames.len();
        self.trace.frames.push(trace::CallFrame::new(defined, Some(spot)));
        let class = class.or_else(|| self.own_class(defined.function));
        let bindings = self.function_bindings(defined, class.as_ref(), template);
        let own = bindings.iter().rev().take(signature.template.as_ref().map_or(0, Vec::len));
        let of_class = class.iter().flat_map(|class| &class.bindings);
        self.trace.frames[id].arguments =
            own.chain(of_class).map(|(_, operand)| operand.argument()).collect();
        let mut frame = WalkFrame::new(id, defined, defined.function.path(), class);
        if self.trace.frames[id].arguments.contains(&Argument::Unknown) {
            let written = path.iter().flat_map(|segment| segment.arguments.iter().flatten());
            frame.spelt_arguments =
                format!("{}{:?}", self.frame.spelt_arguments, Vec::from_iter(written));
        }
        let result = self.in_frame(frame, &bindings, |walker| {
            walker.bind_arguments(signature, values, has_defaults);
            walker.body(body.body());
            let result = walker.result();
            if body.has_error() {
                Operand::Unknown
            } else {
                walker.convert(result, &signature.return_type)
            }
        });
        self.guard = outer;
        Some(result)
    }

    /// Whether a launcher was already followed with the same constants, and under the same doubts.
    fn is_repeat(
        &mut self,
        defined: Defined,
        class: Option<&ClassInstance>,
        template: &[Operand],
        operands: &[Operand],
    ) -> bool {
        let of_class =
            class.into_iter().flat_map(|class| class.bindings.iter().map(|(_, operand)| operand));
        let mut key = format!("{:?} {:?}", defined.id(), self.doubt());
        for operand in of_class.chain(template).chain(operands) {
            key += &match operand {
                Operand::Dim3(sizes) => {
                    format!("{:?}", sizes.each_ref().map(|size| size.constant()))
                }
                Operand::Kernels(_) | Operand::Record(_) => return false,
                _ => format!("{:?}", operand.argument()),
            };
        }
        !self.followed.insert(key)
    }

    fn bind_arguments(
        &mut self,
        signature: &Signature,
        values: Vec<(Operand, bool)>,
        has_defaults: bool,
    ) {
        let mut values = values.into_iter();
        let mut is_after_pack = false;
        for parameter in &signature.parameters {
            is_after_pack |= parameter.has("...");
            let default = parameter.initialiser.as_ref().filter(|_| has_defaults);
            let (value, is_of_the_gpu) = match (values.next(), default) {
                _ if is_after_pack => (Operand::Unknown, false),
                (Some(given), _) => given,
                (None, Some(default)) => (self.template_argument(default), false),
                (None, None) => (Operand::Unknown, false),
            };
            let value = match value {
                // An array stays whole behind a reference, or a parameter with its dimensions.
                array @ Operand::Pointer(_)
                    if parameter.is_nested || parameter.dimensions.len() > 1 =>
                {
                    array
                }
                value => self.convert(value, &decayed(parameter)),
            };
            self.bind(parameter, value, is_of_the_gpu);
        }
    }

    /// Notes what a `return` gives.
    pub(super) fn give_back(&mut self, result: Operand) {
        if self.frame.id != 0 && !self.trace.is_dead(self.guard) {
            let condition = self.condition_since(self.frame.entry);
            self.frame.returns.push((condition, result));
        }
    }

    fn result(&mut self) -> Operand {
        let mut returns = std::mem::take(&mut self.frame.returns);
        let mut result = returns.pop().map(|(_, last)| last).unwrap_or_default();
        for (condition, earlier) in returns.into_iter().rev() {
            result = self.join(&condition, earlier, result);
        }
        result
    }

    /// The members that a constructor with an empty body sets, if all that could be meant agree.
    pub(super) fn run_constructor(
        &mut self,
        concrete: &Concrete,
        operands: &[Operand],
    ) -> Option<Operand> {
        let named = self.symbols.named(&concrete.base);
        let mut constructors = named.functions.clone();
        constructors.retain(|found| found.function.signature.parameters.len() == operands.len());
        let class =
            (operands.len() > 1 && !constructors.is_empty()).then(|| self.class(concrete))??;
        let mut object: Option<Operand> = None;
        for defined in members(&constructors, &class) {
            let signature = &defined.function.signature;
            let mut members = signature.initialised.iter();
            if !defined.code().trim_matches(['{', '}', ' ']).is_empty() || !self.may_expand("") {
                return None;
            }
            let values = operands.iter().map(|operand| (operand.clone(), false)).collect();
            let built = self.in_scope_of(
                &defined.function.scope,
                Some(&class),
                &class.bindings,
                |walker| {
                    walker.bind_arguments(signature, values, true);
                    members.by_ref().fold(Operand::Unknown, |object, (member, text)| {
                        let value = walker.template_argument(text);
                        walker.with_member(object, &[member], value)
                    })
                },
            );
            let either = self.trace.atoms.unknown();
            object = Some(match object {
                Some(other) => self.join(&either, other, built),
                None => built,
            });
        }
        object
    }
}

/// Whether a call only computes a constant.
fn is_formula(found: Defined, operands: &[Operand]) -> bool {
    let signature = &found.function.signature;
    signature.return_type != "void"
        && (signature.has("constexpr") || found.code().len() <= LONGEST_FORMULA)
        && operands.iter().all(is_known)
}

/// Whether an argument can say anything of a launch.
fn is_known(operand: &Operand) -> bool {
    match operand {
        Operand::Dim3(sizes) => sizes[0].constant().is_some(),
        Operand::Kernels(_) | Operand::Record(_) => true,
        operand => operand.argument() != Argument::Unknown,
    }
}

/// The functions that are members of a class, whether they are defined inside it or after it.
fn members<'a>(functions: &[Defined<'a>], class: &ClassInstance) -> Vec<Defined<'a>> {
    if functions.len() > MAX_DEFINITIONS {
        return Vec::new();
    }
    let mut members = functions.to_vec();
    members.retain(|found| match found.function.signature.qualifiers.last() {
        Some(qualifier) => *qualifier == class.scope.name,
        None => class.is(&found.function.scope),
    });
    members
}

/// Whether a function can take this many template arguments, and this many others.
fn accepts(
    signature: &Signature,
    template_arguments: Option<usize>,
    arguments: Option<usize>,
) -> bool {
    let takes_template = match (&signature.template, template_arguments) {
        (_, None) => true,
        (None, Some(_)) => false,
        (Some(template), Some(count)) => {
            count <= template.len() || template.is_empty() || template.iter().any(|one| one.is_pack)
        }
    };
    let parameters = &signature.parameters;
    let needed =
        parameters.iter().filter(|one| one.initialiser.is_none() && !one.has("...")).count();
    let has_pack = parameters.iter().any(|one| one.has("..."));
    takes_template
        && arguments.is_none_or(|count| count >= needed && (has_pack || count <= parameters.len()))
}
