//! The check behind every key of `limits`.

use std::collections::HashSet;

use rayon::prelude::*;

use super::context::FileContext;
use super::finding::Finding;
use super::ledger::{Judged, Mark, RuleOutput};
use super::rule::Rule;
use super::stack;
use super::templates::{self, Breach, TemplateGroup};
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
    output: &mut RuleOutput<'a>,
    key: &Key<u64>,
    resource: Resource,
) {
    let mut breaches = Vec::new();
    let mut excused = HashSet::new();
    for row in file.code.rows() {
        let settings = file.settings_of(&row);
        let Some(limit) = settings.get(key) else { continue };
        let Some(level) = output.level(settings) else { continue };
        let Some(actual) = output.measure(file, row, limit.setting, resource) else { continue };
        let mut mark = Mark::Met;
        if actual > *limit.value {
            let pair = file.baseline.as_ref();
            let known = pair.and_then(|pair| pair.known.figure(&row, resource));
            let known = known.map(|(figure, _)| figure);
            if known >= Some(actual) && pair.is_some_and(|pair| pair.excuses) {
                excused.insert(row.kernel.name.template());
            } else {
                breaches.push(Breach {
                    row,
                    level,
                    origin: &limit.setting.origin,
                    actual: actual as f64,
                    limit: *limit.value as f64,
                    gravity: actual as f64,
                    more: known,
                });
                mark = Mark::Broken;
            }
        }
        output.record(limit.setting, Judged::row(limit.setting, file, &row), mark);
    }
    let groups = templates::group(breaches);
    for group in &groups {
        excused.remove(group.worst().row.kernel.name.template());
    }
    output.excused += excused.len();

    let rule = output.rule;

    output.findings.par_extend(groups.par_iter().map(|group| finding(file, rule, resource, group)));
}

/// Each breach has the figure that the baseline had, if any.
fn finding(
    file: &FileContext,
    rule: &'static Rule,
    resource: Resource,
    group: &TemplateGroup<Option<u64>>,
) -> Finding {
    let actual = group.worst().actual as u64;
    let limit = resource.figure(group.worst().limit as u64);
    let excess = match actual {
        UNBOUNDED => "has a stack with no bound (recursion or alloca)".into(),
        _ => format!("uses {}{}", group.up_to(), resource.amount(actual)),
    };
    let message = format!("{} {excess}; the limit is {limit}", group.title());
    let mut finding = group.finding(file, rule, message, |breach| {
        let figure = resource.figure(breach.actual as u64);
        match breach.more {
            Some(known) => format!("{figure} (baseline {})", resource.figure(known)),
            None => figure,
        }
    });
    let most = if actual == UNBOUNDED { "none".into() } else { actual.to_string() };
    finding.waiver = group.waiver(format!("limits: {{{}: {most}}}", resource.key()));
    let likeliest = match resource {
        Resource::Spills => Some(StackCause::Spills),
        Resource::Local if actual == UNBOUNDED => Some(StackCause::Call),
        Resource::Local => None,
        _ => return finding,
    };
    stack::explain(&mut finding, &group.worst().row, |cause| (Some(cause) == likeliest).into());
    finding
}
