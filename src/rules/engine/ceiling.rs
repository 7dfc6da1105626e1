//! The check behind every key of `limits`.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::context::FileContext;
use super::templates::{self, Breach};
use crate::finding::{Finding, Rule};
use crate::inventory::resource::{Resource, UNBOUNDED};

pub(in crate::rules) fn rule_of(resource: Resource) -> Rule {
    match resource {
        Resource::Registers => Rule::Registers,
        Resource::Local => Rule::LocalMemory,
        Resource::Shared => Rule::SharedMemory,
        Resource::Spills => Rule::Spills,
        Resource::Code => Rule::CodeSize,
    }
}

pub(in crate::rules) fn check(file: &FileContext, resource: Resource) -> Vec<Finding> {
    if !file.may_have(|settings| settings.limit(resource).is_some()) {
        return Vec::new();
    }
    let rule = rule_of(resource);
    let mut excused = HashSet::new();
    let breaches = file.subject.rows().filter(|row| row.is_measured()).filter_map(|row| {
        let settings = file.settings_of(&row);
        let limit = settings.limit(resource)?;
        let actual = resource.of(row.function).filter(|&actual| actual > limit.value)?;
        let level = settings.level(rule)?;
        let known = file
            .baseline
            .as_ref()
            .and_then(|pair| pair.known.figure(row.kernel.name, row.slot.target, resource));
        let known = known.map(|(figure, _)| figure);
        if known >= Some(actual) {
            excused.insert(row.kernel.name.template());
            return None;
        }
        let (gravity, limit, origin) = (actual as f64, limit.value as f64, &limit.origin);
        Some(Breach { row, level, origin, actual: gravity, limit, gravity, more: known })
    });
    let groups = templates::group(breaches);
    for group in &groups {
        excused.remove(group.worst().row.kernel.name.template());
    }
    file.excused.fetch_add(excused.len(), Relaxed);

    let finding = |group: &templates::Group<Option<u64>>| {
        let (actual, limit) =
            (group.worst().actual as u64, resource.figure(group.worst().limit as u64));
        let message = match actual {
            UNBOUNDED => format!(
                "{} has a stack with no bound (recursion or alloca); the limit is {limit}",
                group.title()
            ),
            _ => format!(
                "{} uses {}{}; the limit is {limit}",
                group.title(),
                group.up_to(),
                resource.amount(actual)
            ),
        };
        group.finding(file, rule, message, |breach| {
            let known = breach.more.map(|known| format!(" (baseline {})", resource.figure(known)));
            resource.figure(breach.actual as u64) + &known.unwrap_or_default()
        })
    };
    groups.par_iter().map(finding).collect()
}
