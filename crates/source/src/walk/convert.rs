//! Constructs and converts values.

use std::collections::BTreeMap;

use super::Walker;
use super::launch::{CONFIGURATION, CONFIGURATION_MEMBERS};
use super::locals::Operand;
use crate::facts::{Space, SyncScope};
use crate::syntax::Syntax;
use crate::template::{Argument, Concrete};
use crate::types::Type;

pub(super) fn group_scope(name: &str) -> Option<SyncScope> {
    Some(match name {
        "thread_block" | "this_thread_block" => SyncScope::Block,
        "grid_group" | "this_grid" => SyncScope::Grid,
        "cluster_group" | "this_cluster" => SyncScope::Cluster,
        "coalesced_group" | "coalesced_threads" => SyncScope::Warp,
        _ => return None,
    })
}

impl Walker<'_> {
    pub(super) fn size_of(&mut self, type_name: &str) -> Option<i64> {
        match self.resolve(type_name) {
            Some(concrete) => concrete.size(),
            None => type_name.trim_end().ends_with('*').then_some(8),
        }
    }

    pub(super) fn pointee_size(&mut self, type_name: &str) -> Option<i64> {
        let pointee = type_name.rsplit_once('*').map(|(pointee, _)| pointee);
        self.size_of(pointee.or(type_name.strip_suffix("[]"))?)
    }

    /// `T(items…)` or `T{items…}`.
    pub(super) fn construct(&mut self, type_name: &str, items: &[Syntax]) -> Operand {
        let spelled = Type::of(type_name);
        if spelled.base == CONFIGURATION {
            return self.configuration(items);
        }
        let mut operands: Vec<Operand> = items.iter().map(|&item| self.evaluate(item)).collect();
        let is_plain = spelled.pointers > 0 || spelled.base_size().is_some();
        let class = (!is_plain).then(|| self.resolve(type_name)).flatten();
        if let Some(object) = class.as_ref().and_then(|class| self.object(class, &operands)) {
            return object;
        }
        if operands.len() == 1 {
            return self.convert(operands.remove(0), type_name);
        }
        if class.is_none_or(|class| class.base != "dim3") || operands.len() > 3 {
            for operand in operands.iter() {
                self.let_escape(operand);
            }
            return Operand::Unknown;
        }
        operands.resize(3, Operand::Number(1.into()));
        Operand::Dim3([0, 1, 2].map(|axis| self.as_number(std::mem::take(&mut operands[axis]))))
    }

    /// A `cudaLaunchConfig_t`, with its members given in order or by name.
    fn configuration(&mut self, items: &[Syntax]) -> Operand {
        let mut record = BTreeMap::new();
        for (index, &item) in items.iter().enumerate() {
            let (member, value) = match item.field("designator").zip(item.field("value")) {
                Some((designator, value)) => {
                    (designator.text().trim_start_matches(['.', ' ']), value)
                }
                None => (CONFIGURATION_MEMBERS.get(index).copied().unwrap_or_default(), item),
            };
            match self.initialise(if member.ends_with("Dim") { "dim3" } else { "auto" }, value) {
                copied @ Operand::Record(_) => return copied,
                operand => drop(record.insert(member.into(), operand)),
            }
        }
        Operand::Record(record)
    }

    /// An object of a visible class, if it stands for dynamic shared memory or its constructor only sets members.
    fn object(&mut self, class: &Concrete, operands: &[Operand]) -> Option<Operand> {
        if !self.on_device {
            return self.run_constructor(class, operands);
        }
        if !operands.is_empty() || !self.symbols.wraps_shared_memory(&class.base) {
            return None;
        }
        let bytes = match class.arguments.first() {
            Some(Argument::Type(element)) => element.size(),
            _ => None,
        };
        Some(Operand::Pointer(self.region(&class.base, Space::Shared, bytes, vec![None])))
    }

    pub(super) fn convert(&mut self, operand: Operand, type_name: &str) -> Operand {
        match operand {
            Operand::Pointer(mut element) => {
                let target = Type::of(type_name);
                element.volatile |= type_name.contains("volatile");
                if target.base == "auto" {
                    return Operand::Pointer(element);
                }
                let bytes = self.pointee_size(type_name);
                let is_plain = element.indices.len() == element.extents.len();
                if target.pointers == 0 || type_name.ends_with(']') {
                    self.trace.regions[element.region].escapes = true;
                    Operand::Unknown
                } else if bytes == element.bytes && is_plain {
                    Operand::Pointer(element)
                } else {
                    Operand::Pointer(self.reinterpret(element, bytes))
                }
            }
            Operand::Number(value) => match self.resolve(type_name).map(|found| found.plain()) {
                Some(found) if found.pointers > 0 => Operand::Unknown,
                Some(found) if found.base == "dim3" => Operand::Dim3([value, 1.into(), 1.into()]),
                Some(found) if found.base == "bool" => {
                    Operand::Number(self.trace.atoms.truth(&value))
                }
                Some(found)
                    if found.base_size().is_some_and(|size| size == 1 || !found.is_integer()) =>
                {
                    Operand::Number(self.trace.atoms.derived(vec![value]))
                }
                None if type_name.contains('*') && !type_name.contains('<') => Operand::Unknown,
                _ => Operand::Number(value),
            },
            Operand::Unknown => match Type::of(type_name) {
                target if target.base == "dim3" && target.pointers == 0 => {
                    Operand::Dim3([0, 1, 2].map(|_| self.trace.atoms.unknown()))
                }
                target => group_scope(&target.base).map(Operand::Group).unwrap_or_default(),
            },
            operand => operand,
        }
    }

    /// An explicit conversion, which between types of unknown size may change the size.
    pub(super) fn cast(&mut self, operand: Operand, type_name: &str) -> Operand {
        match operand {
            Operand::Pointer(element) if element.bytes.is_none() => {
                let bytes = self.pointee_size(type_name);
                let element = self.reinterpret(element, bytes);
                self.convert(Operand::Pointer(element), type_name)
            }
            operand => self.convert(operand, type_name),
        }
    }
}
