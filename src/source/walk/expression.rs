//! Evaluates expressions and names.

use super::Walker;
use super::locals::Operand;
use super::loops::variable_of;
use crate::source::facts::Mode;
use crate::source::outline::{Definition, Meaning};
use crate::source::syntax::{Snippet, Syntax, integer};
use crate::source::threads::WARP;
use crate::source::tokens::is_macro_name;
use crate::source::trace::{Action, Reason};
use crate::source::value::{Atom, Op, Value};

pub(super) fn operator(sign: &str) -> Option<Op> {
    Some(match sign {
        "+" => Op::Add,
        "-" => Op::Sub,
        "*" => Op::Mul,
        "/" => Op::Div,
        "%" => Op::Rem,
        "<<" => Op::Shl,
        ">>" => Op::Shr,
        "&" => Op::BitAnd,
        "|" => Op::BitOr,
        "^" => Op::BitXor,
        "<" | ">" => Op::Less,
        ">=" | "<=" => Op::AtLeast,
        "==" => Op::Equal,
        "!=" => Op::Unequal,
        "&&" | "and" => Op::And,
        "||" | "or" => Op::Or,
        _ => return None,
    })
}

pub(super) fn axis(member: &str) -> Option<usize> {
    ["x", "y", "z"].iter().position(|&axis| axis == member)
}

impl Walker<'_> {
    /// The value of an expression, reading memory where it names some.
    pub(super) fn evaluate(&mut self, node: Syntax) -> Operand {
        match self.locate(node) {
            Operand::Stored(element) => self.access(node, element, Mode::Read),
            operand => operand,
        }
    }

    pub(super) fn evaluate_field(&mut self, node: Syntax, field: &str) -> Operand {
        node.field(field).map(|part| self.evaluate(part)).unwrap_or_default()
    }

    pub(super) fn number(&mut self, node: Syntax) -> Value {
        let operand = self.evaluate(node);
        self.as_number(operand)
    }

    pub(super) fn as_number(&mut self, operand: Operand) -> Value {
        match operand {
            Operand::Number(value) => value,
            Operand::Pointer(element) => self.trace.atoms.derived(vec![element.offset]),
            _ => self.trace.atoms.unknown(),
        }
    }

    /// Like `evaluate`, but an element of memory is not yet read.
    pub(super) fn locate(&mut self, node: Syntax) -> Operand {
        self.descend(node, |walker| match node.kind() {
            "ERROR" | "gnu_asm_expression" => walker.unseen(node),
            "number_literal" | "identifier"
                if node
                    .offset()
                    .is_some_and(|at| walker.context.outline.doubtful.contains(&at)) =>
            {
                Operand::Unknown
            }
            "number_literal" => match integer(node.text()) {
                Some(number) => Operand::Number(number.into()),
                None => walker.symbol(Atom::Runtime(node.text().into())),
            },
            "char_literal" => walker.symbol(Atom::Runtime(node.text().into())),
            "true" => Operand::Number(1.into()),
            "false" | "null" => Operand::Number(0.into()),
            "identifier" | "qualified_identifier" | "type_identifier" => walker.name(node),
            "parenthesized_expression" if !node.has_error() => {
                node.first().map(|inner| walker.locate(inner)).unwrap_or_default()
            }
            "binary_expression" => walker.binary(node),
            "unary_expression" => walker.unary(node),
            "assignment_expression" | "update_expression" => walker.assign(node),
            "conditional_expression" => {
                walker.trace.branches += usize::from(walker.position(node).is_some());
                let (condition, written) = walker.condition(node);
                let side = |field| move |walker: &mut Self| walker.evaluate_field(node, field);
                walker.fork(&condition, written, side("consequence"), side("alternative"))
            }
            "subscript_expression" => walker.subscript(node),
            "pointer_expression" => walker.indirection(node),
            "field_expression" => walker.member(node),
            "cast_expression" => {
                let operand = walker.evaluate_field(node, "value");
                walker.cast(operand, node.field_text("type"))
            }
            "sizeof_expression" => {
                let named = node
                    .field("type")
                    .or(node.field("value"))
                    .map_or("", |named| named.uncast().text());
                match walker.size_of(named) {
                    Some(size) => Operand::Number(size.into()),
                    None => walker.symbol(Atom::Hidden(node.spelling())),
                }
            }
            "call_expression" => walker.call(node),
            "compound_literal_expression" => {
                let items = node.field("value").map(Syntax::children).unwrap_or_default();
                walker.construct(node.field_text("type"), &items)
            }
            "lambda_expression" => {
                walker.lambda(node, false);
                Operand::Unknown
            }
            "compound_statement" => {
                walker.statement(node);
                Operand::Unknown
            }
            kind => {
                if kind == "new_expression" && walker.on_device && node.field("placement").is_none()
                {
                    walker.record(node, Action::Allocate("new"));
                }
                let last = node.children().into_iter().map(|part| walker.evaluate(part)).last();
                last.filter(|_| kind == "comma_expression").unwrap_or_default()
            }
        })
    }

    fn unseen(&mut self, node: Syntax) -> Operand {
        self.pass_over(node.field("output_operands").unwrap_or(node));
        Operand::Unknown
    }

    pub(super) fn symbol(&mut self, atom: Atom) -> Operand {
        Operand::Number(self.trace.atoms.atom(atom))
    }

    /// `threadIdx` or `blockDim` along one axis, as a constant where the launch settles it.
    pub(super) fn block_axis(&mut self, variable: &str, axis: usize) -> Value {
        match (variable, self.trace.axes[axis]) {
            ("threadIdx", Some(1)) => 0.into(),
            ("threadIdx", _) => self.trace.atoms.atom(Atom::Thread(axis)),
            (_, Some(size)) => size.into(),
            _ => self.trace.atoms.atom(Atom::BlockDim(axis)),
        }
    }

    fn name(&mut self, node: Syntax) -> Operand {
        let name = node.text();
        if let Some(slot) = self.locals.find(name) {
            return self.locals.get(slot);
        }
        match name {
            "warpSize" => return Operand::Number(WARP.into()),
            "threadIdx" | "blockDim" => {
                return Operand::Dim3([0, 1, 2].map(|axis| self.block_axis(name, axis)));
            }
            "blockIdx" => {
                return Operand::Dim3(
                    [0, 1, 2].map(|axis| self.trace.atoms.atom(Atom::Block(axis))),
                );
            }
            "gridDim" => {
                return Operand::Dim3(
                    [0, 1, 2]
                        .map(|axis| self.trace.atoms.atom(Atom::Runtime(format!("{name}{axis}")))),
                );
            }
            _ => {}
        }
        if let Some(known) = self.globals.get(name) {
            return known.clone();
        }
        let definition = self.definition(name);
        let operand =
            definition.map(|definition| self.expand(definition, node)).unwrap_or_default();
        let named_as_constant = is_macro_name(name)
            || name.contains("::")
            || name.strip_prefix('k').is_some_and(|rest| rest.starts_with(char::is_uppercase));
        let operand = match (operand, definition.map(|definition| definition.meaning)) {
            // A macro may name locals, so it is expanded anew each time.
            (operand, Some(Meaning::Macro)) => return operand,
            (Operand::Number(value), Some(Meaning::Constant)) if value.constant().is_none() => {
                self.symbol(Atom::Hidden(name.into()))
            }
            (Operand::Unknown, meaning)
                if named_as_constant || meaning == Some(Meaning::Constant) =>
            {
                self.symbol(Atom::Hidden(name.into()))
            }
            (operand, _) => operand,
        };
        self.globals.insert(name.into(), operand.clone());
        operand
    }

    fn expand(&mut self, definition: &Definition, at: Syntax) -> Operand {
        if self.expansions_left == 0
            || matches!(definition.meaning, Meaning::Other | Meaning::Alias)
        {
            return Operand::Unknown;
        }
        self.expansions_left = self.expansions_left.saturating_sub(1 + definition.text.len() / 16);
        let was_out_of_sight = self.locals.out_of_sight;
        self.locals.out_of_sight |= definition.meaning != Meaning::Macro;
        let operand = parsed(definition).map(|snippet| match definition.meaning {
            Meaning::Memory => {
                snippet.body().first().map(|declaration| self.outer_variable(declaration, at))
            }
            _ => snippet.value().map(|value| self.evaluate(value)),
        });
        self.locals.out_of_sight = was_out_of_sight;
        operand.flatten().unwrap_or_default()
    }

    fn binary(&mut self, node: Syntax) -> Operand {
        let sign = node.field_text("operator");
        let (Some(op), Some(left), Some(right)) =
            (operator(sign), node.field("left"), node.field("right"))
        else {
            return self.unseen(node);
        };
        let first = self.evaluate(left);
        if matches!(op, Op::And | Op::Or) {
            let first = self.as_number(first);
            let goes_on = if op == Op::And { first.clone() } else { self.trace.atoms.not(&first) };
            let outer = self.guard;
            self.assume(&goes_on, Reason::Branch, left);
            let second = self.number(right);
            self.guard = outer;
            let [first, second] = [first, second].map(|side| self.trace.atoms.truth(&side));
            return Operand::Number(self.trace.atoms.apply(op, &first, &second));
        }
        let second = self.evaluate(right);
        self.locals.forget(self.extracted_into(node).and_then(variable_of).unwrap_or_default());
        match sign {
            _ if self.regroups(left, sign, true) || self.regroups(right, sign, false) => {
                Operand::Unknown
            }
            ">" | "<=" => self.arithmetic(op, second, first),
            _ => self.arithmetic(op, first, second),
        }
    }

    /// Whether an operand is a macro such as `A + B` whose text would bind differently beside this operator.
    fn regroups(&self, operand: Syntax, sign: &str, on_left: bool) -> bool {
        let strength = |sign: &str| {
            [&["<", ">", "<=", ">=", "==", "!="][..], &["<<", ">>"], &["+", "-"], &["*", "/", "%"]]
                .iter()
                .position(|level| level.contains(&sign))
        };
        let definition =
            (operand.kind() == "identifier").then(|| self.definition(operand.text())).flatten();
        let body = definition
            .filter(|definition| definition.meaning == Meaning::Macro)
            .and_then(parsed)
            .and_then(Snippet::value);
        body.filter(|body| matches!(body.kind(), "binary_expression" | "conditional_expression"))
            .is_some_and(|body| {
                let inner = body.field_text("operator");
                let associates = on_left || (inner == sign && matches!(sign, "+" | "*"));
                strength(inner) < strength(sign)
                    || (strength(inner) == strength(sign) && !associates)
            })
    }

    pub(super) fn arithmetic(&mut self, op: Op, left: Operand, right: Operand) -> Operand {
        match (op, left, right) {
            (
                Op::Add | Op::Sub,
                Operand::Pointer(element),
                by @ (Operand::Number(_) | Operand::Unknown),
            )
            | (Op::Add, by @ Operand::Number(_), Operand::Pointer(element)) => {
                let by = self.as_number(by);
                let by = self.trace.atoms.apply(op, &0.into(), &by);
                Operand::Pointer(self.advance(element, &by))
            }
            (_, left, right) => {
                let (left, right) = (self.as_number(left), self.as_number(right));
                Operand::Number(self.trace.atoms.apply(op, &left, &right))
            }
        }
    }

    fn unary(&mut self, node: Syntax) -> Operand {
        let operand = self.evaluate_field(node, "argument");
        let value = self.as_number(operand);
        let atoms = &mut self.trace.atoms;
        Operand::Number(match node.field_text("operator") {
            "!" | "not" => atoms.not(&value),
            "-" => atoms.apply(Op::Sub, &0.into(), &value),
            "+" => value,
            _ => atoms.apply(Op::Sub, &(-1).into(), &value),
        })
    }

    fn assign(&mut self, node: Syntax) -> Operand {
        let sign = node.field_text("operator");
        let Some(target) = node.field("left").or(node.field("argument")) else {
            return Operand::Unknown;
        };
        let slot = variable_of(target).and_then(|name| self.locals.find(name));
        let type_name =
            slot.map(|slot| self.locals.variable(slot).type_name.clone()).unwrap_or_default();
        let (op, right) = match node.field("right") {
            Some(right) if right.kind() == "initializer_list" => {
                (None, self.construct(&type_name, &right.children()))
            }
            Some(right) => (sign.strip_suffix('=').and_then(operator), self.evaluate(right)),
            None => (sign.get(..1).and_then(operator), Operand::Number(1.into())),
        };
        let before = match self.locate(target) {
            Operand::Stored(element) => {
                self.access(target, element, if op.is_some() { Mode::Update } else { Mode::Write });
                return Operand::Unknown;
            }
            before => before,
        };
        let after = match op {
            Some(op) => self.arithmetic(op, before.clone(), right),
            None => right,
        };
        if let Some(slot) = slot {
            let whole = match (self.locals.get(slot), axis(target.field_text("field"))) {
                _ if target.kind() == "identifier" => self.convert(after.clone(), &type_name),
                (Operand::Dim3(mut sizes), Some(axis)) => {
                    sizes[axis] = self.as_number(after.clone());
                    Operand::Dim3(sizes)
                }
                _ => Operand::Unknown,
            };
            self.locals.set(slot, whole);
        }
        let is_postfix = node.kind() == "update_expression" && node.text().ends_with(sign);
        if is_postfix { before } else { after }
    }
}

impl<'a> Walker<'a> {
    pub(super) fn definition(&self, name: &str) -> Option<&'a Definition> {
        self.context
            .symbols
            .lookup(name, self.context.function)
            .filter(|_| self.locals.find(name).is_none())
    }
}

fn parsed(definition: &Definition) -> Option<&Snippet> {
    let parse = || match definition.meaning {
        Meaning::Memory => Snippet::block(&format!("{{{};}}", definition.text), None)
            .filter(|snippet| !snippet.has_error()),
        _ => Snippet::expression(&definition.text),
    };
    definition.parsed.get_or_init(parse).as_ref()
}
