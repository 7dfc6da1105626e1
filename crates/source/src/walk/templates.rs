//! Binds template parameters to their arguments. Launchers, kernels, device functions, classes, aliases and
//! constants all take theirs from here.

use std::sync::Arc;

use super::locals::Operand;
use super::{WalkFrame, Walker};
use crate::outline::FunctionDefinition;
use crate::scope::{self, Scope, scopes};
use crate::signature::Signature;
use crate::symbols::{Defined, MAX_DEFINITIONS};
use crate::syntax::Syntax;
use crate::template::{Argument, Concrete, Segment, TemplateParameter, all_hold};
use crate::tokens::words;
use crate::types::Type;
use crate::value::Atom;

/// Each template parameter by name, with its argument. A later one hides an earlier one.
pub(super) type Bindings = Vec<(String, Operand)>;

/// A template with more parameters than this leaves the others undeclared.
const MAX_PARAMETERS: usize = 64;

/// A class, or the specialisation that its arguments pick.
#[derive(Clone)]
pub(super) struct ClassInstance<'a> {
    pub scope: &'a Arc<Scope>,
    pub bindings: Bindings,
}

impl ClassInstance<'_> {
    pub fn is(&self, scope: &Option<Arc<Scope>>) -> bool {
        scope.as_ref().is_some_and(|scope| Arc::ptr_eq(scope, self.scope))
    }
}

fn is_deducible(parameter: &TemplateParameter, signature: &Signature) -> bool {
    let Some(name) = &parameter.name else { return false };
    signature.parameters.iter().any(|one| words(&one.type_name).any(|word| word == name))
}

impl<'a> Walker<'a> {
    pub(super) fn arguments_of(&mut self, segment: &Segment) -> Vec<Operand> {
        let mut arguments = Vec::new();
        // After a pack, no argument's place is known.
        for text in segment.arguments.iter().flatten().take(MAX_PARAMETERS) {
            if text.ends_with("...") {
                arguments.resize(MAX_PARAMETERS, Operand::Unknown);
                break;
            }
            arguments.push(self.template_argument(text));
        }
        arguments
    }

    /// Adds a binding for each parameter: to its argument, else to its default, else to a symbol of its own.
    pub(super) fn bind_template(
        &mut self,
        parameters: &[TemplateParameter],
        mut arguments: Vec<Operand>,
        scope: &'a Option<Arc<Scope>>,
        bindings: &mut Bindings,
    ) {
        if let Some(pack) = parameters.iter().position(|parameter| parameter.is_pack) {
            arguments.truncate(pack);
            arguments.resize(parameters.len(), Operand::Unknown);
        }
        let mut arguments = arguments.into_iter();
        for parameter in parameters.iter().take(MAX_PARAMETERS) {
            let mut argument = arguments.next();
            if argument.is_none()
                && let Some(default) = &parameter.default
                && self.may_expand(default)
            {
                argument = Some(self.in_scope_of(scope, None, bindings, |walker| {
                    walker.template_argument(default)
                }));
            }
            let operand = match argument {
                None | Some(Operand::Unknown) => self.fresh_symbol(),
                Some(operand) => operand,
            };
            bindings.push((parameter.name.clone().unwrap_or_default(), operand));
        }
    }

    fn fresh_symbol(&mut self) -> Operand {
        self.symbol(Atom::Hidden(self.trace.atoms.count().to_string()))
    }

    /// The parameters of the class templates around something. Only those of `class` have arguments.
    pub(super) fn enclosing_bindings(
        &mut self,
        scope: &Option<Arc<Scope>>,
        class: Option<&ClassInstance>,
    ) -> Bindings {
        let parameters = scopes(scope).flat_map(|scope| &scope.template).take(MAX_PARAMETERS);
        let names = parameters.filter_map(|parameter| parameter.name.clone());
        let mut bindings: Bindings = names.map(|name| (name, self.fresh_symbol())).collect();
        bindings.extend(class.into_iter().flat_map(|class| class.bindings.clone()));
        bindings
    }

    /// The class in which a function is defined, with no template argument known.
    pub(super) fn own_class(
        &mut self,
        function: &'a FunctionDefinition,
    ) -> Option<ClassInstance<'a>> {
        let scope = function.scope.as_ref().filter(|scope| scope.is_class)?;
        Some(ClassInstance { scope, bindings: self.enclosing_bindings(&function.scope, None) })
    }

    pub(super) fn function_bindings(
        &mut self,
        defined: Defined<'a>,
        class: Option<&ClassInstance<'a>>,
        mut arguments: Vec<Operand>,
    ) -> Bindings {
        let FunctionDefinition { signature, scope, .. } = defined.function;
        let parameters = signature.template.as_deref().unwrap_or_default();
        // Outside its class, a member repeats the parameters of the class before its own.
        if let Some(class) = class.filter(|_| !signature.qualifiers.is_empty()) {
            let own = class.bindings.iter().rev().take(class.scope.template.len()).rev();
            arguments.splice(..0, own.map(|(_, operand)| operand.clone()));
        }
        // A default gives way to deduction, and holds for no caller that is not seen.
        let is_called = self.is_instance || self.trace.frames.len() > 1;
        for (index, parameter) in parameters.iter().enumerate().take(MAX_PARAMETERS) {
            if index >= arguments.len() && (!is_called || is_deducible(parameter, signature)) {
                arguments.resize(index + 1, Operand::Unknown);
            }
        }
        let mut bindings = self.enclosing_bindings(scope, class);
        self.bind_template(parameters, arguments, scope, &mut bindings);
        bindings
    }

    /// Adds the type arguments that follow from the declared types of a call's arguments.
    pub(super) fn deduce(
        &mut self,
        signature: &Signature,
        explicit: &mut Vec<Operand>,
        arguments: &[Syntax],
    ) {
        let parameters = signature.template.as_deref().unwrap_or_default();
        for (index, parameter) in
            parameters.iter().enumerate().take(MAX_PARAMETERS).skip(explicit.len())
        {
            if parameter.is_pack {
                break;
            }
            if let Some(name) = &parameter.name
                && let Some(concrete) = self.deduced_type(name, signature, arguments)
                && signature.qualifiers.is_empty()
            {
                explicit.resize(index, Operand::Unknown);
                explicit.push(Operand::Type(concrete));
            }
        }
    }

    /// For a parameter `const T *` and an argument of type `float *`, `T` is `float`.
    fn deduced_type(
        &mut self,
        name: &str,
        signature: &Signature,
        arguments: &[Syntax],
    ) -> Option<Concrete> {
        for (declared, &argument) in signature.parameters.iter().zip(arguments) {
            if !declared.has(name) || declared.has("<") {
                continue;
            }
            let written = Type::of(&declared.full_type());
            if written.base == name
                && !written.scoped
                && let Some(mut concrete) = self.type_of(argument)
                && concrete.pointers >= written.pointers
            {
                concrete.pointers -= written.pointers;
                return Some(concrete);
            }
        }
        None
    }
    fn type_of(&mut self, argument: Syntax) -> Option<Concrete> {
        match (argument.kind(), argument.callee()) {
            ("cast_expression", _) => self.resolve(argument.field_text("type")),
            ("call_expression", (name, template)) if name.ends_with("_cast") => {
                self.resolve(template.first()?.text())
            }
            ("call_expression", (name, template)) if name.ends_with("data_ptr") => {
                self.resolve(&format!("{}*", template.first()?.text()))
            }
            _ => {
                let slot = self.locals.find(argument.text())?;
                self.resolve(&self.locals.variable(slot).type_name.clone())
            }
        }
    }

    /// Runs `step` where only the bindings and the names of that scope are in sight.
    pub(super) fn in_scope_of<T>(
        &mut self,
        scope: &'a Option<Arc<Scope>>,
        class: Option<&ClassInstance<'a>>,
        bindings: &Bindings,
        step: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let frame =
            WalkFrame::new(self.frame.id, self.frame.defined, scope::path(scope), class.cloned());
        self.quietly(|walker| walker.in_frame(frame, bindings, step))
    }

    pub(super) fn in_frame<T>(
        &mut self,
        frame: WalkFrame<'a>,
        bindings: &Bindings,
        step: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = std::mem::replace(&mut self.frame, frame);
        let first_in_sight = self.locals.hide();
        self.locals.enter();
        for (name, operand) in bindings {
            self.bind_constant(name, operand.clone());
        }
        let result = step(self);
        self.locals.leave();
        self.frame = outer;
        self.locals.first_in_sight = first_in_sight;
        result
    }

    /// `None` if it is not certain which definition the type means.
    pub(super) fn class(&mut self, concrete: &Concrete) -> Option<ClassInstance<'a>> {
        let named = self.symbols.named(&concrete.base);
        if concrete.pointers > 0 || named.classes.len() > MAX_DEFINITIONS || !self.may_expand("") {
            return None;
        }
        let (primaries, special): (Vec<&'a Arc<Scope>>, Vec<_>) =
            named.classes.iter().partition(|scope| scope.specialisation.is_empty());
        let mut arguments: Vec<Operand> = concrete.arguments.iter().map(Operand::from).collect();
        let primary = match primaries[..] {
            [] => None,
            [scope] => {
                let mut bindings = Bindings::new();
                self.bind_template(&scope.template, arguments, &scope.outer, &mut bindings);
                arguments = bindings.iter().map(|(_, operand)| operand.clone()).collect();
                Some(ClassInstance { scope, bindings })
            }
            _ => return None,
        };
        let mut fitting = Vec::new();
        for scope in special {
            let mut bindings = Bindings::new();
            let pattern = (&scope.specialisation[..], &scope.template[..]);
            if self.specialises(pattern, &scope.outer, &arguments, &mut bindings)? {
                fitting.push(ClassInstance { scope, bindings });
            }
        }
        if fitting.len() > 1 {
            fitting.retain(|class| class.scope.template.is_empty());
            return fitting.pop().filter(|_| fitting.is_empty());
        }
        fitting.pop().or(primary)
    }

    /// Whether the arguments fit the list of a specialisation, whose own parameters are then bound.
    pub(super) fn specialises(
        &mut self,
        (written, parameters): (&[String], &[TemplateParameter]),
        scope: &'a Option<Arc<Scope>>,
        arguments: &[Operand],
        bindings: &mut Bindings,
    ) -> Option<bool> {
        let own: Vec<&str> = parameters.iter().filter_map(|one| one.name.as_deref()).collect();
        let mut truths = vec![(written.len() == arguments.len()).then_some(true)];
        for (text, argument) in written.iter().zip(arguments) {
            let wanted = match bindings.iter().find(|(name, _)| name == text) {
                Some((_, earlier)) => earlier.argument(),
                None if own.contains(&text.as_str()) => {
                    bindings.push((text.clone(), argument.clone()));
                    continue;
                }
                None if words(text).any(|word| own.contains(&word)) => Argument::Unknown,
                None => self
                    .in_scope_of(scope, None, &Vec::new(), |walker| walker.template_argument(text))
                    .argument(),
            };
            truths.push(wanted.equals(&argument.argument()));
        }
        all_hold(truths.into_iter())
    }

    /// A constant or a type of a class or of its bases; `None` if it has no such member.
    pub(super) fn class_member(
        &mut self,
        class: &ClassInstance<'a>,
        segment: &Segment,
    ) -> Option<Operand> {
        let named = self.symbols.named(&segment.name);
        let mut members = named.definitions.iter().filter(|found| class.is(&found.scope));
        if let Some(&first) = members.next() {
            let is_certain = named.definitions.len() <= MAX_DEFINITIONS
                && members.all(|other| other.text == first.text);
            return Some(if is_certain {
                self.read_definition(first, segment, Some(class))
            } else {
                Operand::Unknown
            });
        }
        if named.definitions.iter().all(|found| scopes(&found.scope).all(|scope| !scope.is_class)) {
            return None;
        }
        class.scope.bases.iter().find_map(|base| {
            let base = self.in_scope_of(&class.scope.outer, None, &class.bindings, |walker| {
                walker.resolve(base)
            })?;
            let base = self.class(&base)?;
            self.deeper(|walker| walker.class_member(&base, segment))
        })
    }

    /// `std::is_same` and `std::conditional`, with which templates choose their code.
    pub(super) fn standard_trait(&mut self, path: &[Segment]) -> Option<Operand> {
        let (template, suffix) = match path {
            [.., template, member] if matches!(&member.name[..], "value" | "type") => {
                (template, "")
            }
            [.., template] if template.name.ends_with("_v") => (template, "_v"),
            [.., template] => (template, "_t"),
            [] => return None,
        };
        let name = template
            .name
            .strip_suffix(suffix)
            .filter(|name| matches!(*name, "is_same" | "conditional"))?;
        Some(match (name, &self.arguments_of(template)[..]) {
            ("is_same", [left, right]) => match left.argument().equals(&right.argument()) {
                Some(is_same) => Operand::Number(i64::from(is_same).into()),
                None => Operand::Unknown,
            },
            (_, [condition, yes, no]) => match condition.argument() {
                Argument::Number(0) => no.clone(),
                Argument::Number(_) => yes.clone(),
                _ => Operand::Unknown,
            },
            _ => Operand::Unknown,
        })
    }
}
