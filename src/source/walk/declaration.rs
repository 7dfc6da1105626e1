//! Declarations, types and conversions.

use super::locals::{Binding, Operand, Variable};
use super::loops::variable_of;
use super::{Side, Walker};
use crate::source::facts::{Folded, SharedArray, Space, SyncScope};
use crate::source::outline::{Meaning, scopes};
use crate::source::syntax::Syntax;
use crate::source::types::Type;
use crate::source::value::{Atom, Value};

/// How many aliases are followed to reach a type.
const MAX_ALIASES: usize = 8;
const MAX_QUALIFIERS: usize = 8;

/// One declared name, with what surrounds it.
#[derive(Default)]
struct Declarator<'n> {
    name: Option<Syntax<'n>>,
    pointers: usize,
    is_reference: bool,
    /// Outermost first.
    dimensions: Vec<Option<Syntax<'n>>>,
    initializer: Option<Syntax<'n>>,
    /// `dim3 block(width, height)` parses as the declaration of a function.
    arguments: Option<Syntax<'n>>,
    /// Parenthesised, as a pointer to an array is.
    is_nested: bool,
}

impl<'n> Declarator<'n> {
    fn of(node: Syntax<'n>) -> Self {
        let mut found = Self::default();
        let inner = |part: &Syntax<'n>| {
            part.field("declarator")
                .or_else(|| part.first().filter(|_| part.kind().ends_with("_declarator")))
        };
        for part in std::iter::successors(Some(node), inner) {
            match part.kind() {
                "init_declarator" => found.initializer = part.field("value"),
                "function_declarator" => found.arguments = part.field("parameters"),
                "pointer_declarator" => found.pointers += 1,
                "reference_declarator" => found.is_reference = true,
                "parenthesized_declarator" | "structured_binding_declarator" => {
                    found.is_nested = true
                }
                "array_declarator" => found.dimensions.push(part.field("size")),
                _ => found.name = Some(part),
            }
        }
        found.dimensions.reverse();
        found
    }
}

pub(super) fn group_scope(name: &str) -> Option<SyncScope> {
    Some(match name {
        "thread_block" | "this_thread_block" => SyncScope::Block,
        "grid_group" | "this_grid" => SyncScope::Grid,
        "cluster_group" | "this_cluster" => SyncScope::Cluster,
        "coalesced_group" | "coalesced_threads" => SyncScope::Warp,
        _ => return None,
    })
}

fn has_qualifier(declaration: Syntax, word: &str) -> bool {
    // Qualifiers come before the declarators, of which there may be very many.
    let parts = (0..).map_while(|index| declaration.child(index));
    parts.take(MAX_QUALIFIERS).any(|part| part.text() == word)
}

impl Walker<'_> {
    pub(super) fn declare_parameters(&mut self) {
        let function = self.context.function;
        let of_classes = scopes(&function.scope).flat_map(|scope| &scope.template_names);
        for name in of_classes.chain(
            function
                .signature
                .template
                .iter()
                .flatten()
                .filter_map(|parameter| parameter.name.as_ref()),
        ) {
            let operand = self.symbol(Atom::Hidden(name.clone()));
            self.bind(name, operand, Binding::Const, "");
        }
        for parameter in &function.signature.parameters {
            let Some(name) = &parameter.name else { continue };
            let declared = Type::of(&parameter.type_name);
            let operand = match group_scope(&declared.base) {
                Some(scope) => Operand::Group(scope),
                None if self.context.side != Side::Kernel => Operand::Unknown,
                None if declared.pointers == 0 => self.symbol(Atom::Runtime(name.clone())),
                None => {
                    let bytes = self.pointee_size(&parameter.type_name);
                    Operand::Pointer(self.region(name, Space::Global, bytes, vec![None]))
                }
            };
            let binding = if parameter.is_const && !parameter.pointer {
                Binding::Const
            } else {
                Binding::Mutable
            };
            self.bind(name, operand, binding, &parameter.type_name);
        }
    }

    fn bind(&mut self, name: &str, operand: Operand, binding: Binding, type_name: &str) {
        let type_name = type_name.into();
        self.locals.declare(name, Variable { operand, binding, type_name });
    }

    pub(super) fn alias(&mut self, node: Syntax) {
        let Some(name) = node.field("name").or(node.field("declarator")) else { return };
        let size = self.size_of(node.field_text("type"));
        self.bind(name.text(), Operand::Type(size), Binding::Const, "");
    }

    pub(super) fn declaration(&mut self, node: Syntax) {
        let has = |word| has_qualifier(node, word);
        let (is_shared, is_const, is_volatile) =
            (has("__shared__"), has("const") || has("constexpr"), has("volatile"));
        let is_unsure = node.has_error() || (has("static") && !is_const);
        for declarator in node.fields("declarator").into_iter().map(Declarator::of) {
            let Some(name) = declarator.name else { continue };
            if is_shared {
                let operand = self.allocate(node, &declarator, name);
                self.bind(name.text(), operand, Binding::Const, "");
                continue;
            }
            let volatile = if is_volatile { "volatile " } else { "" };
            let type_name =
                format!("{volatile}{}{}", node.field_text("type"), "*".repeat(declarator.pointers));
            let (operand, binding) = match self.initial_value(&declarator, &type_name, is_const) {
                _ if is_unsure || declarator.is_nested || !declarator.dimensions.is_empty() => {
                    (Operand::Unknown, Binding::Escaped)
                }
                // Whatever initialises a `constexpr`, all threads agree on it.
                Operand::Number(value) if has("constexpr") && value.constant().is_none() => {
                    (self.symbol(Atom::Hidden(name.text().into())), Binding::Const)
                }
                Operand::Unknown if has("constexpr") => {
                    (self.symbol(Atom::Hidden(name.text().into())), Binding::Const)
                }
                operand if declarator.is_reference || (is_const && declarator.pointers == 0) => {
                    (operand, Binding::Const)
                }
                operand => (operand, Binding::Mutable),
            };
            self.bind(name.text(), operand, binding, &type_name);
        }
    }

    fn initial_value(
        &mut self,
        declarator: &Declarator,
        type_name: &str,
        is_const: bool,
    ) -> Operand {
        if let Some(arguments) = declarator.arguments {
            let names = arguments
                .children()
                .into_iter()
                .map(|argument| argument.first().filter(|name| name.text() == argument.text()));
            return names
                .collect::<Option<Vec<_>>>()
                .map(|names| self.construct(type_name, &names))
                .unwrap_or_default();
        }
        match declarator.initializer {
            None => self.construct(type_name, &[]),
            Some(list) if matches!(list.kind(), "argument_list" | "initializer_list") => {
                self.construct(type_name, &list.children())
            }
            Some(target) if declarator.is_reference => match self.locate(target) {
                stored @ Operand::Stored(_) => stored,
                _ if is_const => Operand::Unknown,
                _ => {
                    self.locals.escape(variable_of(target).unwrap_or_default());
                    Operand::Unknown
                }
            },
            Some(value) => {
                let operand = self.evaluate(value);
                self.convert(operand, type_name)
            }
        }
    }

    /// A `__shared__` or `__device__` variable declared outside the function, and first used `at`.
    pub(super) fn outer_variable(&mut self, declaration: Syntax, at: Syntax) -> Operand {
        declaration
            .field("declarator")
            .map(|declarator| self.allocate(declaration, &Declarator::of(declarator), at))
            .unwrap_or_default()
    }

    fn allocate(&mut self, declaration: Syntax, declarator: &Declarator, at: Syntax) -> Operand {
        let name = declarator.name.map_or("", Syntax::text);
        let type_name =
            format!("{}{}", declaration.field_text("type"), "*".repeat(declarator.pointers));
        let bytes = self.size_of(&type_name).filter(|_| !declarator.is_nested);
        let extents: Vec<Option<Value>> =
            declarator.dimensions.iter().map(|size| size.map(|size| self.number(size))).collect();
        let lengths = extents.iter().map(|extent| extent.as_ref().and_then(Value::constant));
        let space =
            if has_qualifier(declaration, "__shared__") { Space::Shared } else { Space::Global };
        if space == Space::Shared {
            let written = declarator
                .dimensions
                .iter()
                .map(|size| size.map(Syntax::spelling).unwrap_or_default());
            self.trace.shared_arrays.push(SharedArray {
                name: name.into(),
                position: self.position_or_start(at),
                type_name,
                dimensions: written
                    .zip(lengths.clone())
                    .map(|(text, value)| Folded { text, value })
                    .collect(),
                bytes: bytes.and_then(|bytes| {
                    lengths.clone().try_fold(bytes, |total, length| total.checked_mul(length?))
                }),
                dynamic: has_qualifier(declaration, "extern"),
            });
        }
        let mut element = self.region(name, space, bytes, extents);
        element.volatile = has_qualifier(declaration, "volatile");
        if element.extents.is_empty() {
            Operand::Stored(element)
        } else {
            Operand::Pointer(element)
        }
    }

    /// The type behind any aliases; `Err` with its size for one that a local name stands for.
    fn resolve(&self, type_name: &str) -> Result<Type, Option<i64>> {
        let mut found = Type::of(type_name);
        for _ in 0..MAX_ALIASES {
            if let Some(slot) = self.locals.find(&found.base).filter(|_| found.pointers == 0) {
                return Err(match self.locals.get(slot) {
                    Operand::Type(size) => size,
                    _ => None,
                });
            }
            let alias = self
                .definition(&found.base)
                .filter(|_| !found.scoped && found.base_size().is_none());
            let Some(alias) = alias.filter(|alias| {
                matches!(alias.meaning, Meaning::Alias | Meaning::Macro)
                    && !alias.text.contains('[')
            }) else {
                break;
            };
            let pointers = found.pointers;
            found = Type::of(&alias.text);
            found.pointers += pointers;
        }
        Ok(found)
    }

    pub(super) fn size_of(&self, type_name: &str) -> Option<i64> {
        match self.resolve(type_name) {
            _ if type_name.contains('[') => None,
            Ok(found) if found.pointers > 0 => Some(8),
            Ok(found) => found.base_size(),
            Err(size) => size,
        }
    }

    fn pointee_size(&self, type_name: &str) -> Option<i64> {
        self.size_of(
            type_name
                .rsplit_once('*')
                .map_or(type_name.strip_suffix("[]"), |(pointee, _)| Some(pointee))?,
        )
    }

    /// `T(items…)` or `T{items…}`.
    pub(super) fn construct(&mut self, type_name: &str, items: &[Syntax]) -> Operand {
        let mut operands: Vec<Operand> = items.iter().map(|&item| self.evaluate(item)).collect();
        if operands.len() == 1 {
            return self.convert(operands.remove(0), type_name);
        }
        if Type::of(type_name).base != "dim3" || operands.len() > 3 {
            return Operand::Unknown;
        }
        operands.resize(3, Operand::Number(1.into()));
        Operand::Dim3([0, 1, 2].map(|axis| self.as_number(std::mem::take(&mut operands[axis]))))
    }

    pub(super) fn convert(&mut self, operand: Operand, type_name: &str) -> Operand {
        let target = Type::of(type_name);
        match operand {
            Operand::Pointer(mut element) => {
                element.volatile |= type_name.contains("volatile");
                if target.base == "auto" {
                    return Operand::Pointer(element);
                }
                let bytes = self.pointee_size(type_name);
                match target.pointers {
                    0 => Operand::Unknown,
                    _ if bytes == element.bytes
                        && element.indices.len() == element.extents.len() =>
                    {
                        Operand::Pointer(element)
                    }
                    _ => Operand::Pointer(self.reinterpret(element, bytes)),
                }
            }
            Operand::Number(value) => match self.resolve(type_name) {
                Ok(found) if found.base == "dim3" => Operand::Dim3([value, 1.into(), 1.into()]),
                Ok(found) if found.base == "bool" => {
                    Operand::Number(self.trace.atoms.truth(&value))
                }
                Ok(found) if found.pointers > 0 => Operand::Unknown,
                Ok(found)
                    if found.base_size().is_some_and(|size| size == 1 || !found.is_integer()) =>
                {
                    Operand::Number(self.trace.atoms.derived(vec![value]))
                }
                _ => Operand::Number(value),
            },
            Operand::Unknown if target.base == "dim3" && target.pointers == 0 => {
                Operand::Dim3([0, 1, 2].map(|_| self.trace.atoms.unknown()))
            }
            Operand::Unknown => group_scope(&target.base).map(Operand::Group).unwrap_or_default(),
            operand => operand,
        }
    }

    /// An explicit conversion, which between types of unknown size may change the size.
    pub(super) fn cast(&mut self, operand: Operand, type_name: &str) -> Operand {
        match operand {
            Operand::Pointer(element) if element.bytes.is_none() => {
                let element = self.reinterpret(element, self.pointee_size(type_name));
                self.convert(Operand::Pointer(element), type_name)
            }
            operand => self.convert(operand, type_name),
        }
    }
}
