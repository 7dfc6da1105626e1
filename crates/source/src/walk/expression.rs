//! Evaluates expressions.

use super::Walker;
use super::follow::LONGEST_FORMULA;
use super::locals::Operand;
use super::loops::variable_of;
use crate::definition::Meaning;
use crate::facts::Mode;
use crate::op::Operator;
use crate::syntax::{Syntax, integer};
use crate::trace::{Action, Reason};
use crate::value::{Atom, Value};

pub(super) fn operator(sign: &str) -> Option<Operator> {
    Some(match sign {
        "+" => Operator::Add,
        "-" => Operator::Sub,
        "*" => Operator::Mul,
        "/" => Operator::Div,
        "%" => Operator::Rem,
        "<<" => Operator::Shl,
        ">>" => Operator::Shr,
        "&" => Operator::BitAnd,
        "|" => Operator::BitOr,
        "^" => Operator::BitXor,
        "<" | ">" => Operator::Less,
        ">=" | "<=" => Operator::AtLeast,
        "==" => Operator::Equal,
        "!=" => Operator::Unequal,
        "&&" | "and" => Operator::And,
        "||" | "or" => Operator::Or,
        _ => return None,
    })
}

pub(super) fn axis(member: &str) -> Option<usize> {
    ["x", "y", "z"].iter().position(|&axis| axis == member)
}

impl Walker<'_> {
    /// The value of an expression, reading memory where it names some.
    pub(super) fn evaluate(&mut self, node: Syntax) -> Operand {
        let operand = self.locate(node);
        self.load(node, operand)
    }

    pub(super) fn load(&mut self, node: Syntax, operand: Operand) -> Operand {
        match operand {
            Operand::Stored(element) => self.access(node, element, Mode::Read),
            operand => operand,
        }
    }

    /// The value of an expression that has no place in the function's text.
    pub(super) fn evaluate_text(&mut self, text: &str) -> Operand {
        if !self.may_expand(text) {
            return Operand::Unknown;
        }
        let snippet = self.symbols.fragment(&format!("{{return {text};}}"));
        let value = snippet.as_ref().as_ref().and_then(|snippet| snippet.value());
        value.map(|value| self.evaluate(value)).unwrap_or_default()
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
            "ERROR" => walker.unseen(node),
            "gnu_asm_expression" => walker.assembly(node),
            "number_literal" | "identifier"
                if node
                    .offset()
                    .is_some_and(|at| walker.frame.defined.outline.doubtful.contains(&at)) =>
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
            "identifier" | "qualified_identifier" | "type_identifier" | "template_function" => {
                walker.name(node.text(), Some(node))
            }
            "parenthesized_expression" if !node.has_error() => {
                node.first().map(|inner| walker.locate(inner)).unwrap_or_default()
            }
            "binary_expression" => walker.binary(node),
            "unary_expression" => walker.unary(node),
            "assignment_expression" | "update_expression" => walker.assign(node),
            "conditional_expression" => {
                walker.trace.branches += usize::from(walker.is_own(node));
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
                    None => walker.hidden_here(&node.spelling()),
                }
            }
            "call_expression" => walker.call(node),
            "compound_literal_expression" => {
                let items = node.field("value").map(Syntax::children).unwrap_or_default();
                walker.construct(node.field_text("type"), &items)
            }
            "lambda_expression" => walker.lambda(node, false),
            "compound_statement" => {
                walker.statement(node);
                Operand::Unknown
            }
            kind => {
                if kind == "new_expression" && walker.on_device && node.field("placement").is_none()
                {
                    walker.record(node, Action::Allocate("new"));
                }
                let parts: Vec<Operand> =
                    node.children().into_iter().map(|part| walker.evaluate(part)).collect();
                if kind == "comma_expression" {
                    return parts.into_iter().last().unwrap_or_default();
                }
                for part in parts.iter() {
                    walker.let_escape(part);
                }
                Operand::Unknown
            }
        })
    }

    fn unseen(&mut self, node: Syntax) -> Operand {
        self.pass_over(node);
        Operand::Unknown
    }

    fn assembly(&mut self, node: Syntax) -> Operand {
        if self.may_wait_in(node.text()) {
            self.record(node, Action::Unseen);
        }
        self.forget_names_in(node.field("output_operands").unwrap_or(node));
        Operand::Unknown
    }

    pub(super) fn symbol(&mut self, atom: Atom) -> Operand {
        Operand::Number(self.trace.atoms.atom(atom))
    }

    /// `threadIdx` or `blockDim` along one axis, as a constant where the launch settles it.
    pub(super) fn block_axis(&mut self, variable: &str, axis: usize) -> Value {
        match (variable, self.trace.atoms.axes[axis]) {
            ("threadIdx", Some(1)) => 0.into(),
            ("threadIdx", _) => self.trace.atoms.atom(Atom::Thread(axis)),
            (_, Some(size)) => size.into(),
            _ => self.trace.atoms.atom(Atom::BlockDim(axis)),
        }
    }

    fn binary(&mut self, node: Syntax) -> Operand {
        let sign = node.field_text("operator");
        let (Some(op), Some(left), Some(right)) =
            (operator(sign), node.field("left"), node.field("right"))
        else {
            return self.unseen(node);
        };
        let first = self.evaluate(left);
        if matches!(op, Operator::And | Operator::Or) {
            let first = self.as_number(first);
            let goes_on =
                if op == Operator::And { first.clone() } else { self.trace.atoms.not(&first) };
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
        let name =
            if operand.kind() == "call_expression" { operand.callee().0 } else { operand.text() };
        let is_name = matches!(operand.kind(), "identifier" | "call_expression");
        let definition = (is_name && self.locals.find(name).is_none())
            .then(|| self.symbols.lookup(name, None, &[]))
            .flatten();
        let body = match definition {
            Some(found) if found.meaning == Meaning::Macro => found.text.as_str(),
            Some(found) if found.meaning == Meaning::MacroWithArguments => {
                found.text.split_once(')').map_or("", |(_, body)| body)
            }
            _ => return false,
        };
        if body.len() > LONGEST_FORMULA {
            return true;
        }
        let snippet = self.symbols.fragment(&format!("{{return {body};}}"));
        let body = snippet.as_ref().as_ref().and_then(|snippet| snippet.value());
        body.filter(|body| matches!(body.kind(), "binary_expression" | "conditional_expression"))
            .is_some_and(|body| {
                let inner = body.field_text("operator");
                let associates = on_left || (inner == sign && matches!(sign, "+" | "*"));
                strength(inner) < strength(sign)
                    || (strength(inner) == strength(sign) && !associates)
            })
    }

    pub(super) fn arithmetic(&mut self, op: Operator, left: Operand, right: Operand) -> Operand {
        match (op, left, right) {
            (
                Operator::Add | Operator::Sub,
                Operand::Pointer(element),
                by @ (Operand::Number(_) | Operand::Unknown),
            )
            | (Operator::Add, by @ Operand::Number(_), Operand::Pointer(element)) => {
                let by = self.as_number(by);
                let by = self.trace.atoms.apply(op, &0.into(), &by);
                Operand::Pointer(self.advance(element, &by))
            }
            (_, left, right) => {
                let left = self.as_number(left);
                let right = self.as_number(right);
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
            "-" => atoms.apply(Operator::Sub, &0.into(), &value),
            "+" => value,
            _ => atoms.apply(Operator::Sub, &(-1).into(), &value),
        })
    }

    fn assign(&mut self, node: Syntax) -> Operand {
        let sign = node.field_text("operator");
        let Some(target) = node.field("left").or(node.field("argument")) else {
            return Operand::Unknown;
        };
        let slot = variable_of(target).and_then(|name| self.locals.find(name));
        let members = members_of(target);
        let type_name = match (slot, &members[..]) {
            (Some(slot), []) => self.locals.variable(slot).type_name.clone(),
            (_, [.., "blockDim" | "gridDim"]) => "dim3".into(),
            _ => "auto".into(),
        };
        let (op, right) = match node.field("right") {
            Some(right) if right.kind() == "initializer_list" => {
                (None, self.construct(&type_name, &right.children()))
            }
            Some(right) => (sign.strip_suffix('=').and_then(operator), self.evaluate(right)),
            None => (sign.get(..1).and_then(operator), Operand::Number(1.into())),
        };
        if self.asks_the_gpu(node) {
            self.locals.mark_as_of_the_gpu(variable_of(target).unwrap_or_default());
        }
        if slot.is_none() || !members.is_empty() {
            self.let_escape(&right);
        }
        let before = match self.locate(target) {
            Operand::Stored(element) => {
                self.let_escape(&right);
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
            let part = self.convert(after.clone(), &type_name);
            let whole = self.with_member(self.locals.get(slot), &members, part);
            self.locals.set(slot, whole);
        }
        let is_postfix = node.kind() == "update_expression" && node.text().ends_with(sign);
        if is_postfix { before } else { after }
    }

    /// `whole` after `whole.a.b = part`.
    pub(super) fn with_member(
        &mut self,
        whole: Operand,
        members: &[&str],
        part: Operand,
    ) -> Operand {
        const MAX_MEMBERS: usize = 32;
        let Some((&member, inner)) = members.split_first() else { return part };
        let mut record = match (whole, axis(member)) {
            (Operand::Dim3(mut sizes), Some(axis)) => {
                sizes[axis] = self.as_number(part);
                return Operand::Dim3(sizes);
            }
            (Operand::Record(record), _) => record,
            _ => Default::default(),
        };
        let before = record.remove(member).unwrap_or_default();
        if inner.len() <= 1 && record.len() < MAX_MEMBERS {
            match self.with_member(before, inner, part) {
                Operand::Record(_) | Operand::Unknown => {}
                after => drop(record.insert(member.into(), after)),
            }
        }
        Operand::Record(record)
    }
}

/// The `a` and `b` of `v.a.b`.
fn members_of(target: Syntax<'_>) -> Vec<&str> {
    let steps = std::iter::successors(Some(target), |part| part.field("argument"));
    let steps = steps.take_while(|part| part.kind() == "field_expression");
    let mut members: Vec<&str> = steps.map(|part| part.field_text("field")).collect();
    members.reverse();
    members
}
