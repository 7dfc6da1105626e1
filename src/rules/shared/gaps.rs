//! Groups kernels by what their modules lack: one finding per rule, file, cause and set of targets.
//!
//! A coverage rule gives `find` a function that looks at one kernel. For each requirement, that
//! function tells a `KernelChecker` whether the kernel `meets` it or `lacks` something. Under
//! `archs: 75 80`, say that 300 kernels lack sm_75 and two lack both. `find` gives two `Gap`s, and the
//! rule words each as one finding. Every answer also goes to the ledger.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt::Display;

use super::context::FileContext;
use super::finding::{Finding, KernelFact};
use super::ledger::{Judged, Mark, Requirement, RuleOutput};
use super::rule::Rule;
use super::templates;
use crate::device_code::{ImageSet, Kernel};
use crate::diagnostic::{Level, Origin};
use crate::gpu::{Target, route};
use crate::policy::Settings;
use crate::prose;

/// The kernels of a file that lack the same targets or GPUs, `T`, for the same cause, `C`.
pub(in crate::rules) struct Gap<'a, C, T> {
    pub cause: C,
    pub missing: Vec<T>,
    pub level: Level,
    pub kernels: Vec<KernelFact>,
    pub sets: Vec<&'a ImageSet<'a>>,
    rule: &'static Rule,
    file: &'a FileContext<'a>,
    origin: Option<&'a Origin>,
    /// The indexes of `kernels`, since several modules can hold one kernel.
    seen: HashSet<usize>,
}

/// What the kernels of one gap have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GapKey<C, T> {
    level: Level,
    missing: Vec<T>,
    cause: C,
}

/// What a gap among raw cubins is. Host code picks one of those, and usually has a fallback.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::rules) enum AmongRawCubins {
    Finding,
    Note,
}

/// One kernel, or one module that matters without any, and what a rule has found it to lack.
pub(in crate::rules) struct KernelChecker<'a, 'o, C, T> {
    pub file: &'a FileContext<'a>,
    pub set: &'a ImageSet<'a>,
    pub kernel: Option<&'a Kernel<'a>>,
    pub settings: Settings<'a>,
    pub output: &'o mut RuleOutput<'a>,
    /// What it lacks is only worth a note.
    is_note: bool,
    lacks: Vec<Lack<'a, C, T>>,
}

/// All that one kernel lacks for one cause.
struct Lack<'a, C, T> {
    level: Level,
    cause: C,
    is_note: bool,
    missing: Vec<T>,
    /// The first setting that asked for any of it.
    origin: Option<&'a Origin>,
}

impl<'a, C: PartialEq, T: PartialEq> KernelChecker<'a, '_, C, T> {
    /// Here and below, `settings` give the rule's level. Nothing is recorded where the rule is off.
    pub fn meets(&mut self, requirement: Requirement<'a>, settings: Settings) {
        if self.output.level(settings).is_some() {
            self.record(requirement, false);
        }
    }

    pub fn lacks(
        &mut self,
        requirement: Requirement<'a>,
        settings: Settings,
        cause: C,
        missing: T,
    ) {
        if let Some(level) = self.output.level(settings) {
            self.lacks_at(level, requirement, cause, missing);
        }
    }

    /// Requires that its module hold an image for `target`.
    pub fn holds(&mut self, requirement: Requirement<'a>, target: Target, cause: C)
    where
        T: From<Target>,
    {
        if !self.concerns(target) {
            return;
        }
        let settings = self.settings.at(target.arch());
        if self.set.targets().any(|image| route::meets(image, target)) {
            self.meets(requirement, settings);
        } else {
            self.lacks(requirement, settings, cause, target.into());
        }
    }

    /// Like `lacks`, for a rule whose level depends on the cause.
    pub fn lacks_at(&mut self, level: Level, requirement: Requirement<'a>, cause: C, missing: T) {
        self.record(requirement, true);
        let origin = Some(&requirement.setting.origin);
        self.add(Lack { level, cause, is_note: self.is_note, missing: vec![missing], origin });
    }

    /// Reports what would only be a note, as a warning unless the policy sets the rule's level.
    pub fn warn(&mut self, requirement: Requirement<'a>, settings: Settings, cause: C, missing: T) {
        let Some(level) = self.output.level_or(settings, Level::Warning) else { return };
        self.mark(requirement, Mark::Broken);
        let origin = Some(&requirement.setting.origin);
        self.add(Lack { level, cause, is_note: false, missing: vec![missing], origin });
    }

    /// A fault that no requirement is about.
    pub fn fault(&mut self, settings: Settings, cause: C) {
        if let Some(level) = self.output.level(settings) {
            self.add(Lack {
                level,
                cause,
                is_note: self.is_note,
                missing: Vec::new(),
                origin: None,
            });
        }
    }

    /// Counts it in the ledger alone.
    pub fn record(&mut self, requirement: Requirement<'a>, is_lacking: bool) {
        let mark =
            if is_lacking && self.is_note { Mark::Unmeasured } else { Mark::broken_if(is_lacking) };
        self.mark(requirement, mark);
    }

    /// Whether a target is for this module to hold, and not for the other vendor's code in the run.
    pub fn concerns(&self, target: Target) -> bool {
        !self.file.code.host.leaves_to_others(self.set.vendor(), target.vendor())
    }

    pub fn has_lack(&self) -> bool {
        !self.lacks.is_empty()
    }

    fn mark(&mut self, requirement: Requirement<'a>, mark: Mark) {
        let judged = Judged::code(requirement.setting, self.file, self.set, self.kernel);
        self.output.record(requirement, judged, mark);
    }

    fn add(&mut self, new: Lack<'a, C, T>) {
        for lack in &mut self.lacks {
            if lack.level == new.level && lack.cause == new.cause && lack.is_note == new.is_note {
                for missing in new.missing {
                    if !lack.missing.contains(&missing) {
                        lack.missing.push(missing);
                    }
                }
                return;
            }
        }
        self.lacks.push(new);
    }
}

/// Checks each kernel, and each module that matters without one. The largest gap is first.
pub(in crate::rules) fn find<'a, C: Ord + Clone, T: Ord + Clone + Display>(
    file: &'a FileContext<'a>,
    output: &mut RuleOutput<'a>,
    among_raw_cubins: AmongRawCubins,
    mut check_kernel: impl FnMut(&mut KernelChecker<'a, '_, C, T>),
) -> Vec<Gap<'a, C, T>> {
    let rule = output.rule;
    let mut gaps = BTreeMap::new();
    let mut noted_kernels = HashSet::new();
    let mut noted_missing = BTreeSet::new();
    for set in file.code.covered_sets() {
        let is_note = set.is_raw() && among_raw_cubins == AmongRawCubins::Note;
        for kernel in set.members() {
            let settings = file.settings_for(kernel);
            let mut checker =
                KernelChecker { file, set, kernel, settings, output, is_note, lacks: Vec::new() };
            check_kernel(&mut checker);
            for lack in checker.lacks {
                if lack.is_note {
                    noted_kernels.extend(kernel.map(|kernel| kernel.index));
                    noted_missing.extend(lack.missing);
                    continue;
                }
                let key = GapKey {
                    level: lack.level,
                    missing: lack.missing.clone(),
                    cause: lack.cause.clone(),
                };
                gaps.entry(key).or_insert_with(|| Gap::new(rule, file, lack)).add(set, kernel);
            }
        }
    }
    if !noted_kernels.is_empty() {
        let kernels = prose::count(noted_kernels.len(), "kernel");
        let mut place = file.place().short().to_owned();
        if !noted_missing.is_empty() {
            place += &format!(" ({})", prose::list(&noted_missing));
        }
        output.notes.push(format!(
            "`{rule}` is not held against {kernels} in the raw cubins of {place}; host code picks one \
             and usually has a fallback"
        ));
    }
    let mut gaps = Vec::from_iter(gaps.into_values());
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

impl<'a, C, T: Display> Gap<'a, C, T> {
    fn new(rule: &'static Rule, file: &'a FileContext<'a>, lack: Lack<'a, C, T>) -> Self {
        Self {
            cause: lack.cause,
            missing: lack.missing,
            level: lack.level,
            kernels: Vec::new(),
            sets: Vec::new(),
            rule,
            file,
            origin: lack.origin,
            seen: HashSet::new(),
        }
    }

    fn add(&mut self, set: &'a ImageSet<'a>, kernel: Option<&Kernel>) {
        if let Some(kernel) = kernel
            && self.seen.insert(kernel.index)
        {
            self.kernels.push(fact(kernel));
        }
        if self.sets.last().is_none_or(|&last| !std::ptr::eq(last, set)) {
            self.sets.push(set);
        }
    }

    /// `cure` names build flags, which do nothing for images that another tool made, and are seldom
    /// wanted for code that is tied to some GPUs.
    pub fn unless_pooled(&self, cure: String) -> Option<String> {
        let is_pooled = self.sets.iter().all(|set| set.is_pool);
        let mut cubins = BTreeSet::new();
        for set in &self.sets {
            cubins.extend(set.targets().map(|target| Target::Cubin(target.arch())));
        }
        if cubins.is_empty() || cubins.iter().any(|cubin| cubin.arch().suffix.is_none()) {
            return if is_pooled { None } else { Some(cure) };
        }
        let mut advice = format!(
            "this code is built only for {}, and so is probably meant for those GPUs alone: accept the \
             gap with an override",
            prose::join(cubins, " ")
        );
        if !is_pooled {
            advice += &format!(". If not, {cure}");
        }
        Some(advice)
    }

    /// `predicate` follows "… kernels have" and "… kernel has".
    pub fn finding(self, predicate: &str) -> Finding {
        let code = self.file.code;
        let count = self.kernels.len();
        let total = prose::count(code.kernel_count(), "kernel");
        // What holds for every other kernel holds for CUB's placeholder too.
        let is_all = count == code.names.len();
        let is_complete = code.sets.iter().all(|set| !set.may_hold_code);
        let who = match &self.kernels[..] {
            [] if self.sets.len() == 1 => "1 module of device functions has".into(),
            [] => format!("{} of device functions have", prose::count(self.sets.len(), "module")),
            [only] => format!("`{}` has", code.label(&only.name, templates::NAME_WIDTH)),
            _ if !is_complete => format!("{} have", prose::count(count, "kernel")),
            _ if is_all => format!("all {total} have"),
            _ => format!("{} of {total} have", prose::number(count)),
        };
        let mut details = built_for(&self.sets);
        if !is_all || !is_complete {
            details.extend(templates::count_by_template(&self.kernels));
        }
        let missing: Vec<String> = self.missing.iter().map(ToString::to_string).collect();
        Finding {
            subject: missing.join(" "),
            origin: self.origin.cloned(),
            details,
            missing,
            kernels: self.kernels,
            ..self.file.finding(self.rule, self.level, format!("{who} {predicate}"))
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

    prose::first(
        2,
        "architecture set",
        by_targets.iter().map(|(targets, sets)| described(targets, sets)),
    )
}

/// `3 modules (a.cu, b.cu and others) built for sm_80 sm_90`.
fn described(targets: &[Target], sets: &[&ImageSet]) -> String {
    let mut line = if sets[0].is_pool {
        "images for host code to load,".into()
    } else {
        prose::count(sets.len(), "module")
    };
    let sources: BTreeSet<&str> = sets.iter().filter_map(|set| set.source_file()).collect();
    let shown = prose::join(sources.iter().take(2), ", ");
    if !shown.is_empty() {
        let others = if sets.len() > sources.len().min(2) { " and others" } else { "" };
        line += &format!(" ({shown}{others})");
    }
    line += &format!(" built for {}", prose::join(targets, " "));
    if sets.iter().any(|set| set.has_uneven_images()) {
        line += " (not every image has every kernel)";
    }
    line
}
