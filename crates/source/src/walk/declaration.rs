//! Gives each parameter and local its first value, and each variable in memory its region.

use super::convert::group_scope;
use super::locals::{Binding, Operand, Variable};
use super::loops::variable_of;
use super::{Side, Walker};
use crate::declaration::Declared;
use crate::facts::{Folded, SharedArray, Space};
use crate::syntax::Syntax;
use crate::template::Argument;
use crate::tokens::Token;
use crate::trace::Spot;
use crate::types::Type;
use crate::value::{Atom, Spread, Value};

/// Every name of a declaration repeats its type, so one with a longer type is passed over.
const LONGEST_TYPE: usize = 256;

impl Walker<'_> {
    /// Those of the function that the walk is about, which has no caller.
    pub(super) fn declare_parameters(&mut self, arguments: &[Argument]) {
        let function = self.frame.defined.function;
        self.frame.class = self.own_class(function);
        let arguments = arguments.iter().map(Operand::from).collect();
        let class = self.frame.class.clone();
        for (name, operand) in self.function_bindings(self.frame.defined, class.as_ref(), arguments)
        {
            self.bind_constant(&name, operand);
        }
        for (index, parameter) in function.signature.parameters.iter().enumerate() {
            let Some(name) = &parameter.name else { continue };
            let operand = match group_scope(&Type::of(&parameter.type_name).base) {
                Some(scope) => Operand::Group(scope),
                None if self.side != Side::Kernel => Operand::Unknown,
                None if !parameter.is_pointer() => self.symbol(Atom::Runtime(name.clone())),
                None => {
                    let bytes = self.pointee_size(&parameter.full_type());
                    let element = self.region(name, Space::Global, bytes, vec![None]);
                    self.trace.regions[element.region].parameter = Some(index);
                    Operand::Pointer(element)
                }
            };
            self.bind(parameter, operand, false);
        }
    }

    pub(super) fn bind_constant(&mut self, name: &str, operand: Operand) {
        self.locals
            .declare(name, Variable { operand, binding: Binding::Const, ..Variable::default() });
    }

    pub(super) fn bind(&mut self, declared: &Declared, operand: Operand, is_of_the_gpu: bool) {
        let is_fixed = declared.is_constant()
            || declared.has("__shared__")
            || matches!(operand, Operand::Stored(_));
        let binding = if is_fixed { Binding::Const } else { Binding::Mutable };
        let variable = Variable { operand, binding, type_name: decayed(declared), is_of_the_gpu };
        self.locals.declare(declared.name.as_deref().unwrap_or_default(), variable);
    }

    pub(super) fn alias(&mut self, node: Syntax) {
        self.bind_alias(node.field_text("name"), node.field_text("type"));
    }

    fn bind_alias(&mut self, name: &str, type_name: &str) {
        let operand = self.resolve(type_name).map(Operand::Type).unwrap_or_default();
        self.bind_constant(name, operand);
    }

    /// The parser only says where each name's part ends, which tokens alone cannot in `a = b < c, d = e > f`.
    pub(super) fn declaration(&mut self, node: Syntax) {
        let declarators = node.fields("declarator");
        let common = node.tokens_before(declarators.first().copied());
        for declarator in declarators {
            let value =
                declarator.field("value").filter(|_| declarator.kind() == "init_declarator");
            if common.len() > LONGEST_TYPE {
                self.declare_unknown(declarator, value);
                continue;
            }
            let mut tokens: Vec<Token> = [&common[..], &declarator.tokens_before(value)].concat();
            let doubtful = &self.frame.defined.outline.doubtful;
            for token in &mut tokens {
                token.doubtful = node.offset().is_some() && doubtful.contains(&token.at);
            }
            let declared = Declared::of(&tokens);
            match &declared.name {
                Some(name) if declared.has("typedef") => {
                    self.bind_alias(name, &declared.full_type())
                }
                Some(_) if declared.has("__shared__") => {
                    let spot = self.spot_at(node.offset().map(|_| declared.at));
                    let operand = self.local_memory(&declared, spot);
                    self.bind(&declared, operand, false);
                }
                Some(name)
                    if !node.has_error()
                        && is_followed(&declared)
                        && self.keeps_its_value(&declared, name, node) =>
                {
                    self.local(&declared, value)
                }
                _ => self.declare_unknown(declarator, value),
            }
        }
    }

    /// A `static` has what an earlier call left in it, unless nothing in its block changes it.
    fn keeps_its_value(&self, declared: &Declared, name: &str, declaration: Syntax) -> bool {
        const LONGEST_BLOCK: usize = 16 << 10;
        let block = || declaration.parent().filter(|block| block.text().len() <= LONGEST_BLOCK);
        !declared.has("static")
            || declared.is_constant()
            || !self.on_device
                && block().is_some_and(|it| {
                    !it.text().contains('&') && !self.changed_in(&[it]).contains_key(name)
                })
    }

    fn local(&mut self, declared: &Declared, value: Option<Syntax>) {
        let operand = match (value, &declared.initialiser) {
            (Some(target), _) if declared.is_reference() && !is_list(target) => {
                match self.locate(target) {
                    stored @ Operand::Stored(_) => stored,
                    _ if declared.is_const() => Operand::Unknown,
                    _ => {
                        self.locals.escape(variable_of(target).unwrap_or_default());
                        Operand::Unknown
                    }
                }
            }
            (Some(value), _) => self.initialise(&declared.type_name, value),
            // `dim3 block(width, height)` parses as the declaration of a function.
            (None, Some(list)) => {
                let snippet = self.symbols.fragment(&format!("{{return {list};}}"));
                let list = snippet.as_ref().as_ref().and_then(|snippet| snippet.value());
                let list = list.filter(|_| !declared.is_doubtful);
                list.map(|list| self.initialise(&declared.type_name, list)).unwrap_or_default()
            }
            (None, None) => self.construct(&declared.type_name, &[]),
        };
        let name = declared.name.as_deref().unwrap_or_default();
        let operand = match operand {
            // Whatever initialises a `constexpr`, all threads agree on it.
            Operand::Number(value) if declared.has("constexpr") && !self.is_fixed(&value) => {
                self.hidden_here(name)
            }
            Operand::Unknown if declared.has("constexpr") => self.hidden_here(name),
            operand => operand,
        };
        let is_of_the_gpu = operand.argument() == Argument::Unknown
            && value.is_some_and(|value| self.asks_the_gpu(value));
        self.bind(declared, operand, is_of_the_gpu);
        if declared.is_reference() && !declared.is_const() {
            self.locals.escape(name);
        }
    }

    /// Whether a value follows from constants alone, hidden ones included.
    fn is_fixed(&self, value: &Value) -> bool {
        let atoms = &self.trace.atoms;
        let is_loose =
            |atom: &Atom| !matches!(atom, Atom::Hidden(_) | Atom::Apply(..) | Atom::Select(_));
        atoms.spread(value) == Spread::Uniform && !atoms.mentions(value, &is_loose)
    }

    pub(super) fn initialise(&mut self, type_name: &str, value: Syntax) -> Operand {
        if is_list(value) {
            return self.construct(type_name, &value.children());
        }
        let operand = self.evaluate(value);
        self.convert(operand, type_name)
    }

    /// Declares names of which nothing will be known, as those of an array or of `auto [a, b]`.
    fn declare_unknown(&mut self, declarator: Syntax, value: Option<Syntax>) {
        let operand = value.map(|value| self.evaluate(value)).unwrap_or_default();
        self.let_escape(&operand);
        let head = declarator.field("declarator").filter(|_| value.is_some()).unwrap_or(declarator);
        let most = if head.text().trim_start_matches(['&', ' ']).starts_with('[') {
            usize::MAX
        } else {
            1
        };
        for name in head.descendants().filter(|name| name.kind() == "identifier").take(most) {
            self.locals.declare(
                name.text(),
                Variable { binding: Binding::Escaped, ..Variable::default() },
            );
        }
    }

    /// A function's `__shared__` variable is the same in every call with the same template arguments.
    fn local_memory(&mut self, declared: &Declared, spot: Spot) -> Operand {
        if self.frame.id == 0 {
            return self.allocate(declared, spot);
        }
        let frame = &self.trace.frames[self.frame.id];
        let key = format!(
            "{} {:?} {:?} {:?} {}",
            frame.path, spot.position, declared.name, frame.arguments, self.frame.spelt_arguments
        );
        self.memory_for(key, declared, spot)
    }

    pub(super) fn memory_for(&mut self, key: String, declared: &Declared, spot: Spot) -> Operand {
        if let Some(known) = self.memory.get(&key) {
            return known.clone();
        }
        let operand = self.allocate(declared, spot);
        self.memory.insert(key, operand.clone());
        operand
    }

    fn allocate(&mut self, declared: &Declared, spot: Spot) -> Operand {
        let name = declared.name.as_deref().unwrap_or_default();
        let bytes = self.size_of(&declared.type_name).filter(|_| !declared.is_nested);
        let mut extents: Vec<Option<Value>> = Vec::new();
        for size in &declared.dimensions {
            let is_given = !size.is_empty() && !declared.is_doubtful;
            extents.push(is_given.then(|| {
                let size = self.template_argument(size);
                self.as_number(size)
            }));
        }
        let lengths = extents.iter().map(|extent| extent.as_ref().and_then(Value::constant));
        let space = if declared.has("__shared__") { Space::Shared } else { Space::Global };
        if space == Space::Shared && spot.frame == 0 {
            let written = declared.dimensions.iter().cloned();
            self.trace.shared_arrays.push(SharedArray {
                name: name.into(),
                position: spot.position,
                type_name: Type::unqualified(&declared.type_name),
                dimensions: written
                    .zip(lengths.clone())
                    .map(|(text, value)| Folded { text, value })
                    .collect(),
                bytes: bytes.and_then(|bytes| {
                    lengths.clone().try_fold(bytes, |total, length| total.checked_mul(length?))
                }),
                dynamic: declared.has("extern"),
            });
        }
        let mut element = self.region(name, space, bytes, extents);
        element.volatile = declared.has("volatile");
        if element.extents.is_empty() {
            Operand::Stored(element)
        } else {
            Operand::Pointer(element)
        }
    }
}

/// Whether what is assigned to it is all that it can hold.
fn is_followed(declared: &Declared) -> bool {
    declared.dimensions.is_empty() && !(declared.is_nested && declared.type_name.ends_with(']'))
}

fn is_list(value: Syntax) -> bool {
    matches!(value.kind(), "argument_list" | "initializer_list")
}

/// The type of its value, which for an array is a pointer.
pub(super) fn decayed(declared: &Declared) -> String {
    match declared.dimensions.len() {
        1 => format!("{}*", declared.type_name),
        _ => declared.full_type(),
    }
}
