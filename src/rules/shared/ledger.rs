//! The record of what each requirement judged. A pass rests on it.

use std::collections::{HashMap, HashSet};

use super::context::FileContext;
use super::finding::Finding;
use super::rule::Rule;
use crate::device_code::{ImageSet, Kernel, NoFigure, Row};
use crate::diagnostic::{Level, Origin};
use crate::input::Place;
use crate::inventory::resource::Resource;
use crate::policy::{Counted, Policy, Settings, Written};

/// A requirement, or one item of its list.
#[derive(Clone, Copy)]
pub(in crate::rules) struct Asked<'a> {
    pub written: &'a Written,
    pub item: Option<usize>,
}

impl<'a> From<&'a Written> for Asked<'a> {
    fn from(written: &'a Written) -> Self {
        Self { written, item: None }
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
        written: &Written,
        file: &FileContext,
        set: &ImageSet,
        kernel: Option<&Kernel>,
    ) -> Self {
        let counts = written.demand.as_ref().map(|demand| demand.counts);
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

    pub fn row(written: &Written, file: &FileContext, row: &Row) -> Self {
        Self::code(written, file, row.set, Some(row.kernel))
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
    pub written: &'a Written,
    pub reason: NoFigure,
}

#[derive(Default)]
pub(in crate::rules) struct Ledger<'a> {
    marks: Vec<(u32, Judged, Mark)>,
    /// The ids of the requirements that judged something, and of their items that did.
    applied: HashSet<(usize, Option<usize>)>,
    /// The ids of the entries of `rules` that a rule took its level from.
    consulted: HashSet<usize>,
    pub unknown: Vec<Unknown<'a>>,
}

/// All that one rule says of one file, or of the build.
pub(in crate::rules) struct Sheet<'a> {
    pub rule: &'static Rule,
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
    /// Findings that the baseline excused.
    pub excused: usize,
    /// Lint findings in functions that the change does not touch.
    pub untouched: usize,
    ledger: Ledger<'a>,
    last_applied: Option<(usize, Option<usize>)>,
}

impl<'a> Sheet<'a> {
    pub fn new(rule: &'static Rule) -> Self {
        let (findings, notes, ledger) = Default::default();
        Self { rule, findings, notes, excused: 0, untouched: 0, ledger, last_applied: None }
    }

    /// The rule's level under these settings; `None` if it is off.
    pub fn level(&mut self, settings: Settings) -> Option<Level> {
        self.chosen_level(settings).unwrap_or(self.rule.default.level())
    }

    /// Like `level`, but `None` if the policy leaves it at its default.
    pub fn chosen_level(&mut self, settings: Settings) -> Option<Option<Level>> {
        let written = settings.level_of(self.rule.id)?;
        self.ledger.consulted.insert(written.id);
        Some(written.level)
    }

    pub fn record(&mut self, asked: impl Into<Asked<'a>>, judged: Judged, mark: Mark) {
        let asked = asked.into();
        self.count(asked.written, judged, mark);
        self.apply(asked);
    }

    /// Counts something for which no finding will speak, and so leaves its requirement idle.
    pub fn count(&mut self, written: &Written, judged: Judged, mark: Mark) {
        match self.ledger.marks.last_mut() {
            Some((id, last, worst)) if (*id, *last) == (written.id as u32, judged) => {
                *worst = mark.max(*worst);
            }
            _ => self.ledger.marks.push((written.id as u32, judged, mark)),
        }
    }

    fn apply(&mut self, Asked { written, item }: Asked) {
        if self.last_applied.replace((written.id, item)) != Some((written.id, item)) {
            self.ledger.applied.extend([(written.id, None), (written.id, item)]);
        }
    }

    /// The figure that `written` is to be judged on. One that is not known goes to the ledger.
    pub fn measure(
        &mut self,
        file: &'a FileContext<'a>,
        row: Row<'a>,
        written: &'a Written,
        resource: Resource,
    ) -> Option<u64> {
        row.figure(resource).unwrap_or_else(|reason| {
            self.cannot_measure(Unknown { file, row, written, reason });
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
    pub fn take_from(&mut self, sheet: &mut Sheet<'a>) {
        let Self { marks, applied, consulted, unknown } = std::mem::take(&mut sheet.ledger);
        absorb(&mut self.marks, marks);
        self.applied.extend(applied);
        self.consulted.extend(consulted);
        absorb(&mut self.unknown, unknown);
    }

    pub fn was_applied(&self, asked: impl Into<Asked<'a>>) -> bool {
        let Asked { written, item } = asked.into();
        self.applied.contains(&(written.id, item))
    }

    pub fn has_judged_anything(&self) -> bool {
        !self.applied.is_empty()
    }

    pub fn was_consulted(&self, level_id: usize) -> bool {
        self.consulted.contains(&level_id)
    }

    /// One for each requirement, in the order in which they were written.
    pub fn tallies(mut self, policy: &Policy) -> Vec<Tally> {
        self.marks.sort();
        let mut totals: HashMap<u32, [usize; 3]> = HashMap::new();
        for marks in self.marks.chunk_by(|a, b| a.0 == b.0) {
            let total = totals.entry(marks[0].0).or_default();
            for marks in marks.chunk_by(|a, b| a.1 == b.1) {
                total[marks[marks.len() - 1].2 as usize] += 1;
            }
        }
        let mut requirements: Vec<&Written> = policy.requirements().collect();
        requirements.sort_by_key(|written| written.id);
        let tally = |written: &Written| {
            let [met, unmeasured, broken] =
                totals.get(&(written.id as u32)).copied().unwrap_or_default();
            let (key, origin) = (written.key.info().path(), written.origin.clone());
            Some(Tally {
                key,
                origin,
                counts: written.demand.as_ref()?.counts,
                met,
                broken,
                unmeasured,
            })
        };
        requirements.into_iter().filter_map(tally).collect()
    }
}
