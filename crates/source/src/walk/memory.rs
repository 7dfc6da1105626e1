//! Pointers into shared and global memory, and accesses through them.

use super::Walker;
use super::expression::axis;
use super::locals::Operand;
use super::loops::variable_of;
use crate::facts::{Mode, Space};
use crate::op::Operator;
use crate::syntax::Syntax;
use crate::threads::WARP;
use crate::trace::{Action, Element, Region};
use crate::value::{Atom, Spread, Value};

impl Walker<'_> {
    /// The start of a new region.
    pub(super) fn region(
        &mut self,
        name: &str,
        space: Space,
        bytes: Option<i64>,
        extents: Vec<Option<Value>>,
    ) -> Element {
        self.trace.regions.push(Region {
            name: name.into(),
            space,
            lent: false,
            escapes: false,
            parameter: None,
        });
        Element {
            region: self.trace.regions.len() - 1,
            bytes,
            extents,
            indices: vec![0.into()],
            offset: 0.into(),
            member: None,
            volatile: false,
        }
    }

    /// Records an access, and returns the value read.
    pub(super) fn access(&mut self, node: Syntax, element: Element, mode: Mode) -> Operand {
        let loaded = self.trace.atoms.loaded(element.offset.clone());
        self.record(node, Action::Access(element, mode));
        Operand::Number(loaded)
    }

    /// If this is a pointer, it goes where it is not followed.
    pub(super) fn let_escape(&mut self, operand: &Operand) {
        if let Operand::Pointer(element) = operand {
            self.trace.regions[element.region].escapes = true;
        }
    }

    /// Moves along the dimension that is being subscripted.
    pub(super) fn advance(&mut self, mut element: Element, by: &Value) -> Element {
        let atoms = &mut self.trace.atoms;
        let mut distance = by.clone();
        for extent in element.extents.iter().skip(element.indices.len()) {
            let extent = extent.clone().unwrap_or_else(|| atoms.unknown());
            distance = atoms.apply(Operator::Mul, &distance, &extent);
        }
        element.offset = atoms.apply(Operator::Add, &element.offset, &distance);
        if let Some(index) = element.indices.last_mut() {
            *index = atoms.apply(Operator::Add, index, by);
        }
        element
    }

    fn dereference(&mut self, pointer: Operand, index: Value) -> Operand {
        match pointer {
            Operand::Pointer(element) => {
                let mut element = self.advance(element, &index);
                if element.indices.len() >= element.extents.len() {
                    return Operand::Stored(element);
                }
                element.indices.push(0.into());
                Operand::Pointer(element)
            }
            Operand::Number(address) => {
                let offset = self.trace.atoms.apply(Operator::Add, &address, &index);
                Operand::Number(self.trace.atoms.loaded(offset))
            }
            kernel @ Operand::Kernels(_) => kernel,
            _ => Operand::Unknown,
        }
    }

    pub(super) fn subscript(&mut self, node: Syntax) -> Operand {
        let Some(base) = node.field("argument") else {
            return Operand::Unknown;
        };
        let mut array = self.locate(base);
        let index = match node.field("indices").map(Syntax::children).as_deref() {
            Some(&[index]) => self.number(index),
            _ => self.trace.atoms.unknown(),
        };
        if let Operand::Stored(mut element) = array {
            if element.member.is_some() {
                // An array inside a structure, whose layout is not known.
                element.offset = self.trace.atoms.derived(vec![element.offset, index.clone()]);
                element.indices.push(index);
                return Operand::Stored(element);
            }
            array = self.access(base, element, Mode::Read);
        }
        self.dereference(array, index)
    }

    pub(super) fn indirection(&mut self, node: Syntax) -> Operand {
        match node.addressed() {
            Some(target) => self.address_of(target),
            None => {
                let pointer = self.evaluate_field(node, "argument");
                self.dereference(pointer, 0.into())
            }
        }
    }

    pub(super) fn address_of(&mut self, target: Syntax) -> Operand {
        match self.locate(target) {
            Operand::Stored(element) if element.member.is_none() => {
                Operand::Pointer(flattened(element))
            }
            kernel @ Operand::Kernels(_) if self.locals.find(target.text()).is_none() => kernel,
            _ => {
                self.locals.escape(variable_of(target).unwrap_or_default());
                Operand::Unknown
            }
        }
    }

    pub(super) fn member(&mut self, node: Syntax) -> Operand {
        let (Some(base), member) = (node.field("argument"), node.field_text("field")) else {
            return Operand::Unknown;
        };
        self.trace.uses_rows |= base.text() == "threadIdx"
            && axis(member).is_some_and(|axis| axis > 0 && self.trace.atoms.axes[axis] != Some(1));
        // Every NVIDIA GPU gives the same answer.
        let is_of_a_device =
            || ["prop", "Prop", "device"].iter().any(|word| base.text().contains(word));
        if matches!(member, "warpSize" | "warp_size") && is_of_a_device() {
            return Operand::Number(WARP.into());
        }
        let owner = match node.field_text("operator") {
            "." => self.locate(base),
            _ => {
                let pointer = self.evaluate(base);
                self.dereference(pointer, 0.into())
            }
        };
        match (owner, axis(member)) {
            (Operand::Dim3(sizes), Some(axis)) => Operand::Number(sizes[axis].clone()),
            (Operand::Record(mut record), _) => record.remove(member).unwrap_or_default(),
            (Operand::Stored(mut element), _) => {
                element.member = Some(format!("{}.{member}", element.member.unwrap_or_default()));
                Operand::Stored(element)
            }
            (Operand::Number(owner), _) => match self.trace.atoms.single(&owner) {
                Some(Atom::Runtime(name)) => self.symbol(Atom::Runtime(format!("{name}.{member}"))),
                _ => Operand::Number(self.trace.atoms.derived(vec![owner])),
            },
            _ => Operand::Unknown,
        }
    }

    /// The same address, seen as a pointer to elements of another size.
    pub(super) fn reinterpret(&mut self, element: Element, bytes: Option<i64>) -> Element {
        let atoms = &mut self.trace.atoms;
        let uniform = element.offset.filter(|product| atoms.is_uniform(product));
        let varying = element.offset.filter(|product| !atoms.is_uniform(product));
        let mut rescale = |part: &Value, spread| {
            let scaled = element.bytes.and_then(|old| Value::default().plus(old, part));
            match scaled.zip(bytes) {
                // An access is aligned, so nothing is lost in the division.
                Some((scaled, new)) => scaled
                    .divided(new)
                    .unwrap_or_else(|| atoms.apply(Operator::Div, &scaled, &new.into())),
                None if part.constant() == Some(0) => 0.into(),
                None => atoms.opaque(spread),
            }
        };
        let uniform = rescale(&uniform, Spread::Uniform);
        let varying = rescale(&varying, Spread::Unknown);
        flattened(Element {
            offset: atoms.apply(Operator::Add, &uniform, &varying),
            bytes,
            ..element
        })
    }
}

/// A plain pointer to the element.
fn flattened(element: Element) -> Element {
    Element { extents: vec![None], indices: vec![element.offset.clone()], ..element }
}
