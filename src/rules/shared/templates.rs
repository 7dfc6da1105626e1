//! Groups kernels by template, so that a thousand instantiations are one finding.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::context::FileContext;
use super::finding::{Finding, KernelFact};
use super::rule::Rule;
use crate::device_code::Row;
use crate::diagnostic::{Level, Origin};
use crate::inventory::resource::UNBOUNDED;
use crate::names::readable::{apart, shorten, shorten_apart};
use crate::prose;
use crate::waiver::Waiver;

pub(in crate::rules) const NAME_WIDTH: usize = 72;

/// A line for each of the largest templates, if there is more than one kernel.
pub(in crate::rules) fn count_by_template(kernels: &[KernelFact]) -> Vec<String> {
    const SHOWN: usize = 5;
    if kernels.len() < 2 {
        return Vec::new();
    }
    let mut counts: HashMap<&str, usize> = HashMap::with_capacity(kernels.len());
    for kernel in kernels {
        *counts.entry(kernel.name.template()).or_default() += 1;
    }
    let mut counts: Vec<_> =
        counts.into_iter().map(|(template, count)| (Reverse(count), template)).collect();
    // `first` can show one more than it is asked for, and the rest need no order.
    let last = SHOWN.min(counts.len() - 1);
    counts.select_nth_unstable(last);
    counts[..last].sort_unstable();
    let names = Vec::from_iter(counts[..=last].iter().map(|&(_, template)| template));
    let names = shorten_apart(&names, NAME_WIDTH);
    let line = |at: usize| format!("{:>5} × {}", prose::number(counts[at].0.0), names[at]);
    prose::first(SHOWN, "template", (0..counts.len()).map(line))
}

/// One kernel breaking a rule in one image. `T` is whatever else the rule wants to say of it.
pub(in crate::rules) struct Breach<'a, T> {
    pub row: Row<'a>,
    pub level: Level,
    pub origin: &'a Origin,
    pub actual: f64,
    pub limit: f64,
    /// The higher, the worse.
    pub gravity: f64,
    pub more: T,
}

/// The breaches of one template, the worst first. Never empty.
pub(in crate::rules) struct TemplateGroup<'a, T>(pub Vec<Breach<'a, T>>);

/// The worst group comes first.
pub(in crate::rules) fn group<'a, T>(
    breaches: impl IntoIterator<Item = Breach<'a, T>>,
) -> Vec<TemplateGroup<'a, T>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for breach in breaches {
        groups.entry((breach.level, breach.row.kernel.name.template())).or_default().push(breach);
    }
    let mut groups: Vec<_> = groups.into_values().map(TemplateGroup).collect();
    for TemplateGroup(breaches) in &mut groups {
        breaches.sort_by(|a, b| {
            let by_gravity = b.gravity.total_cmp(&a.gravity);
            by_gravity
                .then_with(|| a.row.kernel.name.cmp(b.row.kernel.name))
                .then(a.row.slot.target.cmp(&b.row.slot.target))
        });
    }
    groups.sort_by(|a, b| b.worst().gravity.total_cmp(&a.worst().gravity));
    groups
}

impl<'a, T> TemplateGroup<'a, T> {
    pub fn worst(&self) -> &Breach<'a, T> {
        &self.0[0]
    }

    /// The template's name, quoted for a message.
    pub fn title(&self) -> String {
        format!("`{}`", shorten(self.worst().row.kernel.name.template(), NAME_WIDTH))
    }

    /// "up to ", if the figures differ.
    pub fn up_to(&self) -> &'static str {
        if self.0.iter().any(|breach| breach.actual != self.worst().actual) { "up to " } else { "" }
    }

    /// `setting`, for its kernels in the images where they break the rule.
    pub fn waiver(&self, setting: String) -> Option<Waiver> {
        let sm = self.0.iter().map(|breach| breach.row.slot.target.arch()).collect();
        Some(Waiver { sm, ..Waiver::of_figure(setting)? })
    }

    /// `figure` words one breach for the lines of evidence.
    pub fn finding(
        &self,
        file: &FileContext,
        rule: &'static Rule,
        message: String,
        figure: impl Fn(&Breach<T>) -> String,
    ) -> Finding {
        let mut by_kernel: Vec<Vec<&Breach<T>>> = Vec::new();
        let mut positions = HashMap::new();
        // Several modules can hold the same instantiation; its worst stands for it.
        let mut seen = HashSet::new();
        let mut kernels = Vec::new();
        for breach in &self.0 {
            if !seen.insert((
                breach.row.kernel.name,
                breach.row.slot.target,
                breach.limit.to_bits(),
            )) {
                continue;
            }
            let at = *positions.entry(breach.row.kernel.name).or_insert(by_kernel.len());
            by_kernel.resize_with(by_kernel.len().max(at + 1), Vec::new);
            by_kernel[at].push(breach);
            kernels.push(breach.fact());
        }
        const SHOWN: usize = 3;
        let names = by_kernel.iter().take(SHOWN + 1).map(|breaches| breaches[0].row.kernel.name);
        let names = shorten_apart(&apart(&Vec::from_iter(names)), NAME_WIDTH);
        let lines = by_kernel
            .iter()
            .enumerate()
            .map(|(at, it)| format!("{}: {}", worst_images(it, &figure), names[at]));
        let worst = self.worst();
        Finding {
            details: prose::first(SHOWN, "instantiation", lines),
            subject: worst.row.kernel.name.template().into(),
            origin: Some(worst.origin.clone()),
            kernels,
            ..file.finding(rule, worst.level, message)
        }
    }
}

/// `168 registers on sm_80 sm_90 (the worst of 3)`, for the breaches of one kernel.
fn worst_images<T>(breaches: &[&Breach<T>], figure: impl Fn(&Breach<T>) -> String) -> String {
    let worst = figure(breaches[0]);
    let mut images = Vec::new();
    for breach in breaches {
        if figure(breach) == worst {
            images.push(breach.row.slot.target);
        }
    }
    let has_others = images.len() < breaches.len();
    images.dedup();
    let mut line = match &images[..] {
        [first, .., last] if images.len() > 3 => {
            format!("{worst} on {} images, {first} to {last}", images.len())
        }
        _ => format!("{worst} on {}", prose::join(images, " ")),
    };
    if has_others {
        line += &format!(" (the worst of {})", breaches.len());
    }
    line
}
impl<T> Breach<'_, T> {
    fn fact(&self) -> KernelFact {
        KernelFact {
            name: self.row.function.name.clone(),
            image: Some(self.row.slot.target.to_string()),
            actual: Some(self.actual).filter(|&actual| actual < UNBOUNDED as f64),
            limit: Some(self.limit),
            built_from: self.row.function.source.clone(),
            watched: self.row.function.watched.clone(),
        }
    }
}
