//! The check behind every key of `limits`.

use std::collections::HashSet;

use rayon::prelude::*;

use super::context::FileContext;
use super::ledger::{Judged, Mark, Sheet};
use super::stack;
use super::templates::{self, Breach};
use crate::inventory::code::StackCause;
use crate::inventory::resource::{Resource, UNBOUNDED};
use crate::policy::{Counted, Demand, Key, KeyGroup, Selectors, Shape, values};

static LIMITS: KeyGroup =
    KeyGroup { name: "limits", meaning: "Inclusive ceilings for each kernel. none lifts one." };

/// The key of `limits` for one resource.
pub(in crate::rules) const fn key(resource: Resource, meaning: &'static str) -> Key<u64> {
    Key {
        group: Some(&LIMITS),
        name: resource.key(),
        meaning,
        selectors: Selectors::ALL,
        shape: Shape::Amount,
        read: match resource.is_bytes() {
            true => |entry| entry.one(values::size),
            false => |entry| entry.one(values::count),
        },
        demand: |_| Some(Demand::of(Counted::Kernels)),
    }
}

pub(in crate::rules) fn check<'a>(
    file: &'a FileContext<'a>,
    sheet: &mut Sheet<'a>,
    key: &Key<u64>,
    resource: Resource,
) {
    let (mut breaches, mut excused) = (Vec::new(), HashSet::new());
    for row in file.code.rows() {
        let settings = file.settings_of(&row);
        let Some(limit) = settings.get(key) else { continue };
        let Some(level) = sheet.level(settings) else { continue };
        let Some(actual) = sheet.measure(file, row, limit.written, resource) else { continue };
        let mut mark = Mark::Met;
        if actual > *limit.value {
            let pair = file.baseline.as_ref();
            let known = pair.and_then(|pair| pair.known.figure(&row, resource));
            let known = known.map(|(figure, _)| figure);
            if known >= Some(actual) && pair.is_some_and(|pair| pair.excuses) {
                excused.insert(row.kernel.name.template());
            } else {
                let (actual, origin, limit) =
                    (actual as f64, &limit.written.origin, *limit.value as f64);
                breaches.push(Breach {
                    row,
                    level,
                    origin,
                    actual,
                    limit,
                    gravity: actual,
                    more: known,
                });
                mark = Mark::Broken;
            }
        }
        sheet.record(limit.written, Judged::row(limit.written, file, &row), mark);
    }
    let groups = templates::group(breaches);
    for group in &groups {
        excused.remove(group.worst().row.kernel.name.template());
    }
    sheet.excused += excused.len();

    let rule = sheet.rule;
    let finding = |group: &templates::TemplateGroup<Option<u64>>| {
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
        let mut finding = group.finding(file, rule, message, |breach| {
            let known = breach.more.map(|known| format!(" (baseline {})", resource.figure(known)));
            resource.figure(breach.actual as u64) + &known.unwrap_or_default()
        });
        let most = if actual == UNBOUNDED { "none".into() } else { actual.to_string() };
        finding.waiver = group.waiver(format!("limits: {{{}: {most}}}", resource.key()));
        if matches!(resource, Resource::Local | Resource::Spills) {
            let asked = match resource {
                Resource::Spills => Some(StackCause::Spills),
                _ => (actual == UNBOUNDED).then_some(StackCause::Call),
            };
            stack::explain(&mut finding, &group.worst().row, |cause| (Some(cause) == asked).into());
        }
        finding
    };
    sheet.findings.par_extend(groups.par_iter().map(finding));
}
