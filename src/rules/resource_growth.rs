use rayon::prelude::*;

use super::engine::context::FileContext;
use super::engine::templates::{self, Breach, Group};
use super::{Check, Definition};
use crate::baseline::{Basis, KernelRecord};
use crate::catalog::Row;
use crate::finding::{Finding, Rule};
use crate::inventory::resource::Resource;
use crate::policy::Tolerance;
use crate::prose::{self, size};

pub(super) const RULE: Definition = Definition {
    summary: "A figure grew over the baseline by more than `growth` allows.",
    why: "A new stack frame or a jump in registers slows a kernel without failing any test. Each \
        kernel is compared on the same architecture. A new instantiation is held to the worst \
        known figure of its template. New templates and new architectures have nothing to be \
        compared with, and only `limits` holds them.",
    cure: "find what changed with `cudagate diff`; if it is intended, refresh the baseline with \
        `cudagate snapshot`",
    key: "growth",
    check: Check::File(check),
};

/// Registers move by a few with any compiler change, so a smaller fall is no improvement.
const REGISTER_NOISE: u64 = 8;

struct Growth {
    resource: Resource,
    known: u64,
    basis: Basis,
    tolerance: Tolerance,
}

/// Each figure that the baseline has too: now, then, and whose that was.
fn compared<'a>(
    file: &'a FileContext,
) -> impl Iterator<Item = (Row<'a>, Resource, u64, u64, Basis)> {
    file.baseline.iter().flat_map(|pair| {
        let rows = file.subject.rows().filter(Row::is_measured);
        rows.flat_map(|row| Resource::GROWING.map(|resource| (row, resource))).filter_map(
            |(row, resource)| {
                let (known, basis) =
                    pair.known.figure(row.kernel.name, row.slot.target, resource)?;
                Some((row, resource, resource.of(row.function)?, known, basis))
            },
        )
    })
}

fn check(file: &FileContext) -> Vec<Finding> {
    let breaches = compared(file).filter_map(|(row, resource, actual, known, basis)| {
        let settings = file.settings_of(&row);
        let allowed = settings.growth(resource).filter(|_| basis != Basis::OtherArchitectures)?;
        let limit = Some(allowed.value.above(known)).filter(|&limit| actual > limit)?;
        // A stack outranks any number of registers or shared bytes.
        let gravity = (actual - known) as f64 * if resource == Resource::Local { 1e6 } else { 1.0 };
        Some(Breach {
            row,
            level: settings.level(Rule::ResourceGrowth)?,
            origin: &allowed.origin,
            actual: actual as f64,
            limit: limit as f64,
            gravity,
            more: Growth { resource, known, basis, tolerance: allowed.value },
        })
    });
    let groups = templates::group(breaches);
    size_growth(file)
        .into_iter()
        .chain(groups.par_iter().map(|group| finding(file, group)).collect::<Vec<_>>())
        .collect()
}

fn finding(file: &FileContext, group: &Group<Growth>) -> Finding {
    let Growth { resource, known, tolerance, .. } = group.worst().more;
    let (now, allowed) =
        (group.worst().actual as u64, tolerance.describe(|amount| resource.figure(amount)));
    let change = match known {
        0 if resource == Resource::Local => {
            format!("gained a stack ({}{})", group.up_to(), resource.figure(now))
        }
        _ => format!("grew from {} to {}", resource.figure(known), resource.amount(now)),
    };
    let message = format!("{} {change}; the growth allowed is {allowed}", group.title());
    group.finding(file, Rule::ResourceGrowth, message, |breach| {
        let Growth { resource, known, basis, .. } = breach.more;
        let new = if basis == Basis::Template { " (new, against its template)" } else { "" };
        format!("{} to {}{new}", resource.figure(known), resource.amount(breach.actual as u64))
    })
}

fn size_growth(file: &FileContext) -> Option<Finding> {
    let (pair, allowed) = (file.baseline.as_ref()?, file.settings().size_growth.get()?);
    let (old, new) = (pair.known.file.stored_bytes, pair.now.stored_bytes);
    let level =
        file.settings().level(Rule::ResourceGrowth).filter(|_| new > allowed.value.above(old))?;
    let rise = prose::percent(100.0 * (new - old) as f64 / old.max(1) as f64);
    let message = format!(
        "the device code grew by {rise}, from {} to {}; the growth allowed is {}",
        size(old),
        size(new),
        allowed.value.describe(size)
    );
    let origin = Some(allowed.origin.clone());
    Some(Finding {
        origin,
        subject: "device code size".into(),
        ..file.finding(Rule::ResourceGrowth, level, message)
    })
}

/// Kernels whose figures fell far enough that the baseline would let a real regression through.
pub(super) fn improved_kernels(file: &FileContext) -> usize {
    let Some(pair) = &file.baseline else { return 0 };
    let has_improved = |kernel: &&KernelRecord| {
        let Some(old) = pair.known.kernel(kernel.identity) else { return false };
        kernel.figures().any(|(target, _)| {
            Resource::GROWING.into_iter().any(|resource| {
                let noise = if resource == Resource::Registers { REGISTER_NOISE } else { 0 };
                let figures = old.figure(target, resource).zip(kernel.figure(target, resource));
                figures.is_some_and(|(known, now)| now.saturating_add(noise) < known)
            })
        })
    };
    pair.now.kernels.iter().filter(has_improved).count()
}
