//! What a name stands for: a local, a constant, a macro, a type, a member of a class or a kernel.

use super::Walker;
use super::locals::{NamedKernel, Operand};
use super::templates::ClassInstance;
use crate::definition::{Definition, Meaning};
use crate::facts::{Folded, identifier};
use crate::scope;
use crate::syntax::{Syntax, integer};
use crate::template::{Argument, Concrete, Segment};
use crate::threads::WARP;
use crate::tokens::{Token, code_tokens, is_macro_name, top_level};
use crate::types::{Type, is_qualifier, is_type_word};
use crate::value::Atom;

/// Projects choose these by platform, and with CUDA they are all the same.
const WARP_SIZES: &[&str] = &["WARP_SIZE", "C10_WARP_SIZE", "kWarpSize"];

/// What stands before the last `::` of a name.
pub(super) enum Qualifier<'a> {
    Class(ClassInstance<'a>),
    /// A namespace, or `None` if the name is not qualified.
    Scope(Option<String>),
    /// A type that is not known.
    Unknown,
}

impl<'a> Walker<'a> {
    /// A name in an expression. `node` is where it is written, if it has a place.
    pub(super) fn name(&mut self, text: &str, node: Option<Syntax>) -> Operand {
        if let Some(slot) = self.locals.find(text) {
            return self.locals.get(slot);
        }
        if let Some(known) = self.built_in(text).or_else(|| self.frame.names.get(text).cloned()) {
            return known;
        }
        let Some(path) = Segment::path(text) else { return Operand::Unknown };
        let last = path.last().map_or("", |last| &last.name);
        if self.program.is_kernel(last) && self.symbols.named(last).definitions.is_empty() {
            return Operand::Kernels(vec![self.kernel(&path, node)]);
        }
        let definition = self.symbols.lookup(text, None, &self.frame.path);
        let meaning = definition.map(|definition| definition.meaning);
        let outer_site = self.frame.macro_site;
        if node.is_some() {
            self.frame.macro_site = Some(self.spot_at(node.and_then(Syntax::offset)).position);
        }
        let operand = self.lookup(&path);
        self.frame.macro_site = outer_site;

        let is_dependent = text.contains('<') || self.locals.find(&path[0].name).is_some();
        let is_constant = is_macro_name(text)
            || meaning == Some(Meaning::Constant)
            || text.contains("::")
            || text.strip_prefix('k').is_some_and(|rest| rest.starts_with(char::is_uppercase));
        let is_hidden = match &operand {
            Operand::Unknown => is_constant || is_dependent,
            Operand::Number(value) => value.constant().is_none(),
            _ => false,
        };
        let operand = match operand {
            Operand::Unknown if WARP_SIZES.contains(&text) => Operand::Number(WARP.into()),
            // A macro may name locals, so it is expanded anew each time.
            operand if meaning == Some(Meaning::Macro) => return operand,
            _ if is_hidden && is_dependent => self.hidden_here(text),
            _ if is_hidden => self.symbol(Atom::Hidden(text.into())),
            operand => operand,
        };
        if !is_dependent {
            self.frame.names.insert(text.into(), operand.clone());
        }
        operand
    }

    fn built_in(&mut self, name: &str) -> Option<Operand> {
        match name {
            "warpSize" => Some(Operand::Number(WARP.into())),
            "threadIdx" | "blockDim" | "blockIdx" | "gridDim" => {
                Some(Operand::Dim3([0, 1, 2].map(|axis| match name {
                    "blockIdx" => self.trace.atoms.atom(Atom::Block(axis)),
                    "gridDim" => self.trace.atoms.atom(Atom::Runtime(format!("{name}{axis}"))),
                    _ => self.block_axis(name, axis),
                })))
            }
            _ => None,
        }
    }

    /// A constant that is not known, and whose name means another in every other frame.
    pub(super) fn hidden_here(&mut self, name: &str) -> Operand {
        self.symbol(Atom::Hidden(format!("{name} in {}", self.frame.id)))
    }

    pub(super) fn kernel(&mut self, path: &[Segment], node: Option<Syntax>) -> NamedKernel {
        let texts = path.last().and_then(|last| last.arguments.as_deref()).unwrap_or_default();
        let mut arguments = Vec::new();
        let mut written = Vec::new();
        for text in texts {
            let argument = self.template_argument(text).argument();
            let value = if let Argument::Number(number) = argument { Some(number) } else { None };
            written.push(Folded { text: text.clone(), value });
            arguments.push(argument);
        }
        let names: Vec<&str> = path.iter().map(|segment| self.namespace(&segment.name)).collect();
        let kernel = NamedKernel {
            name: names.join("::"),
            written,
            arguments,
            chosen_if: Vec::new(),
            doubt: self.doubt(),
            spot: self.spot_at(node.and_then(Syntax::offset)),
        };
        if !kernel.arguments.is_empty() && !self.trace.is_dead(self.guard) {
            self.trace.named_kernels.push((kernel.name.clone(), kernel.arguments.clone()));
        }
        kernel
    }

    /// A type or a value, as either may stand among template arguments.
    pub(super) fn template_argument(&mut self, text: &str) -> Operand {
        self.quietly(|walker| walker.type_or_value(text))
    }

    fn type_or_value(&mut self, text: &str) -> Operand {
        if let Some(number) = integer(text) {
            return Operand::Number(number.into());
        }
        if !matches!(text, "true" | "false") && Segment::path(text).is_some() && !is_type_word(text)
        {
            return self.deeper(|walker| walker.name(text, None));
        }
        match self.resolve(text) {
            Some(concrete) => Operand::Type(concrete),
            None if text.ends_with(['*', '&']) => Operand::Unknown,
            None => self.evaluate_text(text),
        }
    }

    pub(super) fn constant(&mut self, text: &str) -> Option<i64> {
        match self.template_argument(text) {
            Operand::Number(value) => value.constant(),
            _ => None,
        }
    }

    /// The type behind any aliases, macros and template parameters.
    pub(super) fn resolve(&mut self, type_name: &str) -> Option<Concrete> {
        if matches!(type_name, "auto" | "const auto") {
            return None;
        }
        let tokens = code_tokens(type_name);
        let top = top_level(&tokens);
        let mut name: Vec<Token> = Vec::new();
        let mut pointers = 0;
        for (index, &at) in top.iter().enumerate() {
            match tokens[at].text {
                "*" => pointers += 1,
                text if is_qualifier(text) || matches!(text, "&" | "&&") => {}
                _ if pointers > 0 => return None,
                _ => name.extend(&tokens[at..top.get(index + 1).copied().unwrap_or(tokens.len())]),
            }
        }
        let is_built_in =
            name.iter().all(|word| is_type_word(word.text) || matches!(word.text, "std" | "::"));
        let mut concrete = if is_built_in && !name.is_empty() {
            Concrete::new(&Type::of(type_name).base, Vec::new())
        } else {
            let path = Segment::path_of(&name)?;
            let Operand::Type(concrete) = self.quietly(|walker| walker.lookup(&path)) else {
                return None;
            };
            concrete
        };
        concrete.pointers += pointers;
        Some(concrete)
    }

    fn lookup(&mut self, path: &[Segment]) -> Operand {
        let Some((last, outer)) = path.split_last() else { return Operand::Unknown };
        if outer.is_empty()
            && let Some(slot) = self.locals.find(&last.name)
        {
            return if last.arguments.is_none() { self.locals.get(slot) } else { Operand::Unknown };
        }
        self.deeper(|walker| {
            if let Some(operand) = walker.standard_trait(path) {
                return operand;
            }
            match walker.owner(outer) {
                Qualifier::Class(class) => walker.class_member(&class, last).unwrap_or_default(),
                Qualifier::Scope(qualifier) => {
                    if qualifier.is_none()
                        && let Some(own) = walker.frame.class.clone()
                        && let Some(member) = walker.class_member(&own, last)
                    {
                        return member;
                    }
                    walker.global(last, qualifier.as_deref())
                }
                Qualifier::Unknown => Operand::Unknown,
            }
        })
    }

    pub(super) fn owner(&mut self, outer: &[Segment]) -> Qualifier<'a> {
        let Some(last) = outer.last() else { return Qualifier::Scope(None) };
        if let Operand::Type(concrete) = self.lookup(outer) {
            return self.class(&concrete).map_or(Qualifier::Unknown, Qualifier::Class);
        }
        let named = self.symbols.named(&last.name);
        let is_type = outer.iter().any(|segment| segment.arguments.is_some())
            || self.locals.find(&outer[0].name).is_some()
            || named.definitions.iter().any(|found| found.meaning == Meaning::Alias);
        if is_type {
            Qualifier::Unknown
        } else {
            Qualifier::Scope(Some(identifier(self.namespace(&last.name)).trim().into()))
        }
    }

    /// The namespace behind any alias.
    fn namespace<'n>(&'n self, name: &'n str) -> &'n str {
        if let Some(target) = self.frame.namespaces.get(name) {
            return target;
        }
        match self.symbols.lookup(name, None, &self.frame.path) {
            Some(found) if found.meaning == Meaning::Namespace => &found.text,
            _ => name,
        }
    }

    fn global(&mut self, segment: &Segment, qualifier: Option<&str>) -> Operand {
        if let Some(definition) = self.symbols.lookup(&segment.name, qualifier, &self.frame.path) {
            return self.read_definition(definition, segment, None);
        }
        let named = self.symbols.named(&segment.name);
        let mut homes = named.classes.iter().map(|class| scope::path(&class.outer));
        match homes.next() {
            // A type keeps only its last name, so classes of one name in two namespaces cannot be told apart.
            Some(home) if named.definitions.is_empty() && homes.all(|other| other == home) => {
                let arguments = self.arguments_of(segment).iter().map(Operand::argument).collect();
                Operand::Type(Concrete::new(&segment.name, arguments))
            }
            _ => Operand::Unknown,
        }
    }

    pub(super) fn read_definition(
        &mut self,
        definition: &'a Definition,
        segment: &Segment,
        class: Option<&ClassInstance<'a>>,
    ) -> Operand {
        let is_read = !matches!(
            definition.meaning,
            Meaning::Other | Meaning::MacroWithArguments | Meaning::Namespace
        );
        if !is_read || !self.may_expand(&definition.text) {
            return Operand::Unknown;
        }
        if definition.meaning == Meaning::Macro {
            if segment.arguments.is_some() {
                return Operand::Unknown;
            }
            if let Some(concrete) = Some(&definition.text)
                .filter(|text| is_type_word(text.rsplit(' ').next().unwrap_or_default()))
                .and_then(|text| self.resolve(text))
            {
                return Operand::Type(concrete);
            }
            if !self.muted && self.program.launches(&segment.name) {
                self.trace.expanded.push(segment.name.clone());
            }
            return match definition.value().filter(|_| !definition.text.contains(';')) {
                Some(value) => self.locate(value),
                None => self.expand_statements(&definition.text),
            };
        }
        let spot = self.spot_at(None);
        let arguments = self.arguments_of(segment);
        let mut bindings = self.enclosing_bindings(&definition.scope, class);
        self.bind_template(&definition.template, arguments, &definition.scope, &mut bindings);
        self.in_scope_of(&definition.scope, class, &bindings, |walker| {
            match (definition.meaning, definition.declared.as_deref()) {
                (Meaning::Alias, _) => {
                    walker.resolve(&definition.text).map(Operand::Type).unwrap_or_default()
                }
                (Meaning::Memory, Some(declared)) => {
                    walker.memory_for(format!("{definition:p}"), declared, spot)
                }
                (_, declared) => {
                    let type_name = declared.map_or("auto", |declared| &declared.type_name);
                    definition
                        .value()
                        .map(|value| walker.initialise(type_name, value))
                        .unwrap_or_default()
                }
            }
        })
    }
}
