//! The record of what each requirement judged. A pass rests on it.
//!
//! A rule marks each kernel, module or file that it held to a requirement as met, broken or unmeasured.
//! Under `gpus: [T4, H100]`, a run in which no mark names `T4` has not checked it, and `idle-requirement`
//! says so. A rule writes to a `RuleOutput` of its own, so that rules run in parallel, and the marks of
//! all of them are then gathered in one `Ledger`.

use std::collections::{BTreeMap, HashSet};

use super::context::FileContext;
use super::finding::Finding;
use super::rule::Rule;
use crate::device_code::{ImageSet, Kernel, NoFigure, Row};
use crate::diagnostic::{Level, Origin};
use crate::input::{Binary, Place};
use crate::inventory::resource::Resource;
use crate::policy::{Counted, LevelSetting, Policy, Setting, Settings};

/// A requirement, or one item of its list.
#[derive(Clone, Copy)]
pub(in crate::rules) struct Requirement<'a> {
    pub setting: &'a Setting,
    pub item: Option<usize>,
}

impl<'a> From<&'a Setting> for Requirement<'a> {
    fn from(setting: &'a Setting) -> Self {
        Self { setting, item: None }
    }
}

/// One of the things that a requirement counts. Each number is an index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::rules) enum Judged {
    Kernel {
        file: u32,
        kernel: u32,
    },
    Module {
        file: u32,
        set: u32,
    },
    File(u32),
    /// A glob, a launch or whatever else its rule numbers.
    Other(u32),
}

impl Judged {
    pub fn file(file: &FileContext) -> Self {
        Self::File(file.index as u32)
    }

    pub fn other(index: usize) -> Self {
        Self::Other(index as u32)
    }

    /// The kernel, its module or its file, whichever the requirement counts.
    pub fn code(
        setting: &Setting,
        file: &FileContext,
        set: &ImageSet,
        kernel: Option<&Kernel>,
    ) -> Self {
        let counts = setting.demand.as_ref().map(|demand| demand.counts);
        let file = file.index as u32;
        match (counts, kernel) {
            (Some(Counted::Kernels), Some(kernel)) => {
                Self::Kernel { file, kernel: kernel.index as u32 }
            }
            (Some(Counted::Kernels | Counted::Modules), _) => {
                Self::Module { file, set: set.index as u32 }
            }
            _ => Self::File(file),
        }
    }

    pub fn row(setting: &Setting, file: &FileContext, row: &Row) -> Self {
        Self::code(setting, file, row.set, Some(row.kernel))
    }
}

/// Where one thing gets several, the last of these stands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::rules) enum Mark {
    Met,
    Unmeasured,
    Broken,
}

impl Mark {
    pub fn broken_if(is_broken: bool) -> Self {
        if is_broken { Self::Broken } else { Self::Met }
    }
}

/// A kernel that a requirement applies to, and cannot be judged on.
pub(in crate::rules) struct Unknown<'a> {
    pub file: &'a FileContext<'a>,
    pub row: Row<'a>,
    pub setting: &'a Setting,
    pub reason: NoFigure,
}

#[derive(Default)]
pub(in crate::rules) struct Ledger<'a> {
    marks: Vec<Entry>,
    /// The requirements that judged something, and their items that did.
    applied: HashSet<RequirementId>,
    /// The ids of the entries of `rules` that a rule took its level from.
    consulted: HashSet<usize>,
    /// The rules that took a level for something that the build no longer has.
    about_the_absent: HashSet<&'static str>,
    pub unknown: Vec<Unknown<'a>>,
}

/// Sorted, those for one thing under one setting stand together, with the mark that stands last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    setting: u32,
    judged: Judged,
    mark: Mark,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct RequirementId {
    setting: usize,
    item: Option<usize>,
}

impl Requirement<'_> {
    fn id(self) -> RequirementId {
        RequirementId { setting: self.setting.id, item: self.item }
    }
}

/// All that one rule says of one file, or of the build.
pub(in crate::rules) struct RuleOutput<'a> {
    pub rule: &'static Rule,
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
    /// Findings that the baseline excused.
    pub excused: usize,
    /// Lint findings in functions that the change does not touch.
    pub untouched: usize,
    ledger: Ledger<'a>,
    last_applied: Option<RequirementId>,
}

impl<'a> RuleOutput<'a> {
    pub fn new(rule: &'static Rule) -> Self {
        Self {
            rule,
            findings: Vec::new(),
            notes: Vec::new(),
            excused: 0,
            untouched: 0,
            ledger: Ledger::default(),
            last_applied: None,
        }
    }

    /// Says that the rule's levels can be for what is gone from the build, which no selector is seen to match.
    pub fn is_about_the_absent(&mut self) {
        self.ledger.about_the_absent.insert(self.rule.id);
    }

    /// The rule's level under these settings; `None` if it is off.
    pub fn level(&mut self, settings: Settings) -> Option<Level> {
        self.chosen_level(settings).unwrap_or(self.rule.default.level())
    }

    /// Like `level`, for a finding whose usual level is not the rule's. A level in the policy holds for all.
    pub fn level_or(&mut self, settings: Settings, usual: Level) -> Option<Level> {
        self.chosen_level(settings).unwrap_or(Some(usual))
    }

    /// Like `level`, but `None` if the policy leaves it at its default.
    pub fn chosen_level(&mut self, settings: Settings) -> Option<Option<Level>> {
        let setting = settings.level_of(self.rule.id)?;
        self.ledger.consulted.insert(setting.id);
        Some(setting.level)
    }

    pub fn record(&mut self, requirement: impl Into<Requirement<'a>>, judged: Judged, mark: Mark) {
        let requirement = requirement.into();
        self.count(requirement.setting, judged, mark);
        self.apply(requirement);
    }

    /// Counts something for which no finding will speak, and so leaves its requirement idle.
    pub fn count(&mut self, setting: &Setting, judged: Judged, mark: Mark) {
        let setting = setting.id as u32;
        match self.ledger.marks.last_mut() {
            Some(last) if last.setting == setting && last.judged == judged => {
                last.mark = last.mark.max(mark)
            }
            _ => self.ledger.marks.push(Entry { setting, judged, mark }),
        }
    }

    fn apply(&mut self, requirement: Requirement) {
        let id = requirement.id();
        if self.last_applied.replace(id) != Some(id) {
            self.ledger.applied.extend([RequirementId { item: None, ..id }, id]);
        }
    }

    /// The figure that `setting` is to be judged on. One that is not known goes to the ledger.
    pub fn measure(
        &mut self,
        file: &'a FileContext<'a>,
        row: Row<'a>,
        setting: &'a Setting,
        resource: Resource,
    ) -> Option<u64> {
        row.figure(resource).unwrap_or_else(|reason| {
            self.cannot_measure(Unknown { file, row, setting, reason });
            None
        })
    }

    /// Leaves a kernel to the `unmeasured` rule.
    pub fn cannot_measure(&mut self, unknown: Unknown<'a>) {
        self.ledger.unknown.push(unknown);
    }

    /// A finding of this rule, which is not filed yet.
    pub fn finding(&self, place: &Place, level: Level, message: impl Into<String>) -> Finding {
        Finding { place: Some(place.clone()), ..Finding::new(self.rule, level, message) }
    }

    /// Like `finding`, about the way in which a binary was built.
    pub fn finding_in(&self, binary: &Binary, level: Level, message: impl Into<String>) -> Finding {
        Finding::in_binary(self.rule, binary, level, message)
    }
}

/// What one requirement judged.
pub(crate) struct Tally {
    /// Like `limits.local`.
    pub key: String,
    pub origin: Origin,
    pub counts: Counted,
    pub met: usize,
    pub broken: usize,
    pub unmeasured: usize,
}

/// Like `extend`, without a copy for the first list, which in a run on one file is often the only one.
fn absorb<T>(all: &mut Vec<T>, more: Vec<T>) {
    if all.is_empty() { *all = more } else { all.extend(more) }
}

impl<'a> Ledger<'a> {
    pub fn take_from(&mut self, output: &mut RuleOutput<'a>) {
        let Self { marks, applied, consulted, about_the_absent, unknown } =
            std::mem::take(&mut output.ledger);
        absorb(&mut self.marks, marks);
        self.applied.extend(applied);
        self.consulted.extend(consulted);
        self.about_the_absent.extend(about_the_absent);
        absorb(&mut self.unknown, unknown);
    }

    pub fn was_applied(&self, requirement: impl Into<Requirement<'a>>) -> bool {
        self.applied.contains(&requirement.into().id())
    }

    pub fn has_judged_anything(&self) -> bool {
        !self.applied.is_empty()
    }

    pub fn was_consulted(&self, level_id: usize) -> bool {
        self.consulted.contains(&level_id)
    }

    pub fn may_be_for_the_absent(&self, level: &LevelSetting) -> bool {
        self.was_consulted(level.id) && self.about_the_absent.contains(level.rule)
    }

    /// One for each requirement, in the order in which they were written.
    pub fn tallies(mut self, policy: &Policy) -> Vec<Tally> {
        let mut tallies = BTreeMap::new();
        for setting in policy.requirements() {
            let Some(demand) = &setting.demand else { continue };
            let tally = Tally {
                key: setting.key.info().path(),
                origin: setting.origin.clone(),
                counts: demand.counts,
                met: 0,
                broken: 0,
                unmeasured: 0,
            };
            tallies.insert(setting.id as u32, tally);
        }
        self.marks.sort();
        for entries in self.marks.chunk_by(|a, b| a.setting == b.setting && a.judged == b.judged) {
            let Entry { setting, mark, .. } = entries[entries.len() - 1];
            let Some(tally) = tallies.get_mut(&setting) else { continue };
            match mark {
                Mark::Met => tally.met += 1,
                Mark::Unmeasured => tally.unmeasured += 1,
                Mark::Broken => tally.broken += 1,
            }
        }
        tallies.into_values().collect()
    }
}
