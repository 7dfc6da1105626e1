//! Groups kernels by what their modules lack: one finding per rule, file, cause and set of targets.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt::Display;

use super::context::FileContext;
use super::finding::{Finding, KernelFact};
use super::ledger::{Asked, Judged, Mark, Sheet};
use super::templates;
use crate::device_code::{ImageSet, Kernel};
use crate::diagnostic::{Level, Origin};
use crate::gpu::Target;
use crate::policy::Settings;
use crate::prose;

/// The kernels of a file that lack the same targets or GPUs, `T`, for the same cause, `C`.
pub(in crate::rules) struct Gap<'a, C, T> {
    pub cause: C,
    pub missing: Vec<T>,
    pub level: Level,
    origin: Option<&'a Origin>,
    pub kernels: Vec<KernelFact>,
    pub sets: Vec<&'a ImageSet<'a>>,
}

/// What a gap among raw cubins is. Host code picks one of those, and usually has a fallback.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::rules) enum AmongRawCubins {
    Finding,
    Note,
}

/// One kernel, or one module that matters without any, as a rule looks at it.
pub(in crate::rules) struct Trial<'a, 's, C, T> {
    pub set: &'a ImageSet<'a>,
    pub kernel: Option<&'a Kernel<'a>>,
    pub settings: Settings<'a>,
    file: &'a FileContext<'a>,
    pub sheet: &'s mut Sheet<'a>,
    is_note: bool,
    lacks: BTreeMap<Lack<C>, Missing<'a, T>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Lack<C> {
    level: Level,
    cause: C,
    is_note: bool,
}

/// What is missing, and the first setting that asked for it.
type Missing<'a, T> = (Vec<T>, Option<&'a Origin>);

impl<'a, C: Ord, T: PartialEq> Trial<'a, '_, C, T> {
    /// Says whether one thing that was asked for is there. `settings` give the rule's level for it.
    pub fn judge(&mut self, asked: Asked<'a>, settings: Settings, lack: Option<(C, T)>) {
        if let Some(level) = self.sheet.level(settings) {
            self.judge_at(level, asked, lack);
        }
    }

    /// Like `judge`, for a rule whose level depends on the cause.
    pub fn judge_at(&mut self, level: Level, asked: Asked<'a>, lack: Option<(C, T)>) {
        self.record(asked, lack.is_some());
        if let Some((cause, missing)) = lack {
            self.add(Lack { level, cause, is_note: self.is_note }, asked, missing);
        }
    }

    /// Reports what would only be a note, as a warning unless the policy sets the rule's level.
    pub fn warn(&mut self, asked: Asked<'a>, settings: Settings, (cause, missing): (C, T)) {
        let Some(level) = self.sheet.chosen_level(settings).unwrap_or(Some(Level::Warning)) else {
            return;
        };
        let judged = Judged::code(asked.written, self.file, self.set, self.kernel);
        self.sheet.record(asked, judged, Mark::Broken);
        self.add(Lack { level, cause, is_note: false }, asked, missing);
    }

    fn add(&mut self, lack: Lack<C>, asked: Asked<'a>, missing: T) {
        let origin = Some(&asked.written.origin);
        let (all, _) = self.lacks.entry(lack).or_insert((Vec::new(), origin));
        if !all.contains(&missing) {
            all.push(missing);
        }
    }

    /// Counts it in the ledger alone.
    pub fn record(&mut self, asked: Asked<'a>, is_lacking: bool) {
        let judged = Judged::code(asked.written, self.file, self.set, self.kernel);
        let mark =
            if is_lacking && self.is_note { Mark::Unmeasured } else { Mark::broken_if(is_lacking) };
        self.sheet.record(asked, judged, mark);
    }

    /// A fault that no requirement is about.
    pub fn fault(&mut self, settings: Settings, cause: C) {
        if let Some(level) = self.sheet.level(settings) {
            self.lacks.entry(Lack { level, cause, is_note: self.is_note }).or_default();
        }
    }

    /// Whether a target is for this module to hold, and not for the other vendor's code in the run.
    pub fn concerns(&self, target: Target) -> bool {
        !self.file.code.host.leaves_to_others(self.set.vendor(), target.vendor())
    }

    pub fn has_lack(&self) -> bool {
        !self.lacks.is_empty()
    }
}

/// Puts each kernel on trial, and each module that matters without one. The largest gap is first.
pub(in crate::rules) fn find<'a, C: Ord + Clone, T: Ord + Clone + Display>(
    file: &'a FileContext<'a>,
    sheet: &mut Sheet<'a>,
    among_raw_cubins: AmongRawCubins,
    mut try_one: impl FnMut(&mut Trial<'a, '_, C, T>),
) -> Vec<Gap<'a, C, T>> {
    let mut gaps = BTreeMap::new();
    let (mut raw_kernels, mut raw_missing) = (HashSet::new(), BTreeSet::new());
    for set in file.code.covered_sets() {
        let is_note = set.is_raw() && among_raw_cubins == AmongRawCubins::Note;
        for kernel in set.members() {
            let (settings, lacks) = (file.settings_for(kernel), BTreeMap::new());
            let mut trial = Trial { set, kernel, settings, file, sheet, is_note, lacks };
            try_one(&mut trial);
            for (Lack { level, cause, is_note }, (missing, origin)) in trial.lacks {
                if is_note {
                    raw_kernels.extend(kernel.map(|kernel| kernel.index));
                    raw_missing.extend(missing);
                    continue;
                }
                let key = (level, missing.clone(), cause.clone());
                let (gap, seen) = gaps.entry(key).or_insert_with(|| {
                    let (kernels, sets, seen) = Default::default();
                    (Gap { cause, missing, level, origin, kernels, sets }, seen)
                });
                gap.kernels.extend(
                    kernel.filter(|kernel| HashSet::<usize>::insert(seen, kernel.index)).map(fact),
                );
                if !gap.sets.last().is_some_and(|&last| std::ptr::eq(last, set)) {
                    gap.sets.push(set);
                }
            }
        }
    }
    if !raw_kernels.is_empty() {
        let missing = prose::list(&raw_missing);
        sheet.notes.push(format!(
            "`{}` is not held against {} in the raw cubins of {}{}; host code picks one and usually has a fallback",
            sheet.rule,
            prose::count(raw_kernels.len(), "kernel"),
            file.place().short(),
            if missing.is_empty() { missing } else { format!(" ({missing})") },
        ));
    }
    let mut gaps: Vec<_> = gaps.into_values().map(|(gap, _)| gap).collect();
    gaps.sort_by_key(|gap| Reverse(gap.kernels.len()));
    gaps
}

pub(in crate::rules) fn fact(kernel: &Kernel) -> KernelFact {
    let built_from = kernel.builds.iter().find_map(|(_, function)| function.source.clone());
    KernelFact {
        name: kernel.name.clone(),
        image: None,
        actual: None,
        limit: None,
        built_from,
        watched: Box::default(),
    }
}

impl<C, T: Display> Gap<'_, C, T> {
    /// `cure` names build flags, which do nothing for images that another tool made, and are seldom
    /// wanted for code that is tied to some GPUs.
    pub fn unless_pooled(&self, cure: String) -> Option<String> {
        let targets: BTreeSet<Target> = self.sets.iter().flat_map(|set| set.targets()).collect();
        if !targets.is_empty() && targets.iter().all(|target| target.arch().suffix.is_some()) {
            return Some(
                format!(
                    "this code is built only for {}, and so is probably meant for those GPUs alone: accept the gap with an override",
                    prose::join(
                        BTreeSet::from_iter(targets.iter().map(|it| Target::Cubin(it.arch()))),
                        " "
                    )
                ) + &if self.sets.iter().all(|set| set.is_pool) {
                    String::new()
                } else {
                    format!(". If not, {cure}")
                },
            );
        }
        Some(cure).filter(|_| !self.sets.iter().all(|set| set.is_pool))
    }

    /// `predicate` follows "… kernels have" and "… kernel has".
    pub fn finding(self, file: &FileContext, sheet: &Sheet, predicate: &str) -> Finding {
        let (count, total) = (self.kernels.len(), file.code.kernel_count());
        // What holds for every other kernel holds for CUB's placeholder too.
        let is_all = count == file.code.names.len();
        let is_complete = file.code.sets.iter().all(|set| !set.may_hold_code);
        let who = match &self.kernels[..] {
            [] if self.sets.len() == 1 => "1 module of device functions has".into(),
            [] => format!("{} of device functions have", prose::count(self.sets.len(), "module")),
            [only] => format!("`{}` has", file.code.label(&only.name, templates::NAME_WIDTH)),
            _ if !is_complete => format!("{} have", prose::count(count, "kernel")),
            _ if is_all => format!("all {} have", prose::count(total, "kernel")),
            _ => format!("{} of {} have", prose::number(count), prose::count(total, "kernel")),
        };
        let kernels = self.kernels;
        let mut details = built_for(&self.sets);
        if !is_all || !is_complete {
            details.extend(templates::count_by_template(&kernels));
        }
        let missing: Vec<String> = self.missing.iter().map(ToString::to_string).collect();
        Finding {
            subject: missing.join(" "),
            origin: self.origin.cloned(),
            details,
            missing,
            kernels,
            ..sheet.finding(file.place(), self.level, format!("{who} {predicate}"))
        }
    }
}

/// The sets of images that these modules do hold, the commonest first.
fn built_for(sets: &[&ImageSet]) -> Vec<String> {
    let mut by_targets: BTreeMap<Vec<Target>, Vec<&ImageSet>> = BTreeMap::new();
    for set in sets {
        by_targets.entry(set.targets().collect()).or_default().push(set);
    }
    let mut by_targets: Vec<_> = by_targets.into_iter().collect();
    by_targets.sort_by_key(|(_, sets)| Reverse(sets.len()));
    let line = |(targets, sets): &(Vec<Target>, Vec<&ImageSet>)| {
        let what = match sets[0] {
            set if set.is_pool => "images for host code to load,".into(),
            _ => prose::count(sets.len(), "module"),
        };
        let partial = if sets.iter().any(|set| set.has_uneven_images()) {
            " (not every image has every kernel)"
        } else {
            ""
        };
        let sources: BTreeSet<&str> = sets.iter().filter_map(|set| set.source_file()).collect();
        let mut source = prose::join(sources.iter().take(2), ", ");
        if !source.is_empty() {
            let others = if sets.len() > sources.len().min(2) { " and others" } else { "" };
            source = format!(" ({source}{others})");
        }
        format!("{what}{source} built for {}{partial}", prose::join(targets, " "))
    };
    prose::first(2, "architecture set", by_targets.iter().map(line))
}
