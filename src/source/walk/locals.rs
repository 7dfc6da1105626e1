//! The variables in scope and what is known of each.

use std::collections::{BTreeMap, HashMap};

use crate::source::facts::SyncScope;
use crate::source::trace::Element;
use crate::source::value::Value;

/// What an expression evaluates to.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Operand {
    #[default]
    Unknown,
    Number(Value),
    /// Into shared or global memory; an array is one too.
    Pointer(Element),
    /// A variable that itself lives in shared or global memory.
    Stored(Element),
    Dim3([Value; 3]),
    /// A cooperative group.
    Group(SyncScope),
    /// A local alias, with its size.
    Type(Option<i64>),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Binding {
    #[default]
    Mutable,
    Const,
    /// Its address got away, so it may change at any time.
    Escaped,
}

#[derive(Default)]
pub struct Variable {
    pub operand: Operand,
    pub binding: Binding,
    /// The declared type, to convert what is assigned.
    pub type_name: String,
}

#[derive(Default)]
pub struct Locals {
    variables: Vec<Variable>,
    by_name: HashMap<String, Vec<usize>>,
    declared: Vec<(String, usize)>,
    scope_starts: Vec<usize>,
    /// Earlier operands, so that a branch can be undone at the cost of what it changed.
    journal: Vec<(usize, Operand)>,
    /// Set while the definition of a constant is read, which sees no local.
    pub out_of_sight: bool,
}

impl Locals {
    pub fn enter(&mut self) {
        self.scope_starts.push(self.declared.len());
    }

    pub fn leave(&mut self) {
        let start = self.scope_starts.pop().unwrap_or(0);
        for (name, _) in self.declared.drain(start..) {
            self.by_name.get_mut(&name).and_then(Vec::pop);
        }
    }

    /// A second declaration in one scope comes from another `#if` branch, and shares the first one's slot.
    pub fn declare(&mut self, name: &str, mut variable: Variable) {
        let first_in_scope = self.declared.get(self.scope_starts.last().copied().unwrap_or(0));
        let twin =
            self.find(name).filter(|slot| first_in_scope.is_some_and(|(_, first)| slot >= first));
        let operand = std::mem::take(&mut variable.operand);
        let slot = twin.unwrap_or_else(|| {
            let slot = self.variables.len();
            self.variables.push(variable);
            self.by_name.entry(name.into()).or_default().push(slot);
            self.declared.push((name.into(), slot));
            slot
        });
        self.set(slot, operand);
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name)?.last().copied().filter(|_| !self.out_of_sight)
    }

    pub fn variable(&self, slot: usize) -> &Variable {
        &self.variables[slot]
    }

    pub fn get(&self, slot: usize) -> Operand {
        match &self.variables[slot] {
            Variable { binding: Binding::Escaped, .. } => Operand::Unknown,
            variable => variable.operand.clone(),
        }
    }

    pub fn set(&mut self, slot: usize, operand: Operand) {
        let earlier = std::mem::replace(&mut self.variables[slot].operand, operand);
        self.journal.push((slot, earlier));
    }

    fn changeable(&self, name: &str) -> Option<usize> {
        self.find(name).filter(|&slot| self.variables[slot].binding == Binding::Mutable)
    }

    /// The variable may have been changed.
    pub fn forget(&mut self, name: &str) {
        if let Some(slot) = self.changeable(name) {
            self.set(slot, Operand::Unknown);
        }
    }

    /// The variable may be changed at any later time.
    pub fn escape(&mut self, name: &str) {
        if let Some(slot) = self.changeable(name) {
            self.variables[slot].binding = Binding::Escaped;
        }
    }

    pub fn mark(&self) -> usize {
        self.journal.len()
    }

    /// Takes back every change since `mark`, and returns what the variables still in scope had become.
    pub fn undo(&mut self, mark: usize) -> BTreeMap<usize, Operand> {
        let mut changed = BTreeMap::new();
        for (slot, earlier) in self.journal.drain(mark..).rev() {
            let latest = std::mem::replace(&mut self.variables[slot].operand, earlier);
            if self.declared.binary_search_by_key(&slot, |&(_, slot)| slot).is_ok() {
                changed.entry(slot).or_insert(latest);
            }
        }
        changed
    }
}
