//! The variables in scope and what is known of each.

use std::collections::{BTreeMap, HashMap};

use crate::facts::{Folded, SyncScope};
use crate::launches::SkipReason;
use crate::template::{Argument, Concrete};
use crate::trace::{Element, Spot};
use crate::value::Value;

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
    Type(Concrete),
    /// One of these kernels.
    Kernels(Vec<NamedKernel>),
    /// The members of a structure that are known. None is a structure itself.
    Record(BTreeMap<String, Operand>),
    Lambda {
        may_wait: bool,
    },
}

/// A kernel, as some expression names it.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedKernel {
    /// Without template arguments.
    pub name: String,
    pub written: Vec<Folded>,
    pub arguments: Vec<Argument>,
    /// Where there are several, the conditions under which it is this one.
    pub chosen_if: Vec<Value>,
    /// Why it may not be chosen on every GPU.
    pub doubt: Option<SkipReason>,
    pub spot: Spot,
}

impl Operand {
    /// What is left of it outside the walk that made it.
    pub fn argument(&self) -> Argument {
        match self {
            Self::Number(value) => value.constant().map(Argument::Number).unwrap_or_default(),
            Self::Type(concrete) => Argument::Type(concrete.clone()),
            _ => Argument::Unknown,
        }
    }
}

impl From<&Argument> for Operand {
    fn from(argument: &Argument) -> Self {
        match argument {
            Argument::Unknown => Self::Unknown,
            Argument::Number(number) => Self::Number((*number).into()),
            Argument::Type(concrete) => Self::Type(concrete.clone()),
        }
    }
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
    /// Its value comes from asking which GPU there is.
    pub is_of_the_gpu: bool,
}

#[derive(Default)]
pub struct Locals {
    variables: Vec<Variable>,
    by_name: HashMap<String, Vec<usize>>,
    declared: Vec<(String, usize)>,
    scope_starts: Vec<usize>,
    /// Earlier operands, so that a branch can be undone at the cost of what it changed.
    journal: Vec<(usize, Operand)>,
    /// The slots below this belong to callers.
    pub first_in_sight: usize,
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

    /// Puts all variables so far out of sight, and gives what `first_in_sight` was.
    pub fn hide(&mut self) -> usize {
        std::mem::replace(&mut self.first_in_sight, self.variables.len())
    }

    pub fn mark_as_of_the_gpu(&mut self, name: &str) {
        if let Some(slot) = self.find(name) {
            self.variables[slot].is_of_the_gpu = true;
        }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name)?.last().copied().filter(|&slot| slot >= self.first_in_sight)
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

    pub fn changeable(&self, name: &str) -> Option<usize> {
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
        // A `case` inside a loop may have taken back more than that already.
        for (slot, earlier) in self.journal.drain(mark.min(self.journal.len())..).rev() {
            let latest = std::mem::replace(&mut self.variables[slot].operand, earlier);
            if self.declared.binary_search_by_key(&slot, |&(_, slot)| slot).is_ok() {
                changed.entry(slot).or_insert(latest);
            }
        }
        changed
    }
}
