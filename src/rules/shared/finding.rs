//! What a rule reports.

use super::rule::{DefaultLevel, Rule};
use crate::diagnostic::{Level, Location, Origin};
use crate::input::{Binary, Place};
use crate::inventory::SourceLine;
use crate::inventory::code::{InstructionKind, StackUse, WatchedLine};
use crate::names::Name;
use crate::waiver::Waiver;

const FOR_VENDORED: &str = "ship a release of this library that meets the policy, since another \
    project builds it; or leave it out with `exclude`";

#[derive(Clone)]
pub(crate) struct Finding {
    pub rule: &'static Rule,
    pub level: Level,
    /// One sentence, without the file's name or a full stop.
    pub message: String,
    /// Lines of evidence, the worst first.
    pub details: Vec<String>,
    /// In place of the rule's general cure.
    pub cure: Option<String>,
    /// Whether another project built its file, so that no change to the reader's build can cure it.
    pub(in crate::rules) is_vendored: bool,
    /// How to accept it, if it is a change since the baseline that may be intended.
    pub(in crate::rules) if_intended: Option<String>,
    /// Tells this finding from the others of its rule and file, in every release.
    pub subject: String,
    pub place: Option<Place>,
    /// Whether another file of the run has the same `Place::short`.
    pub(in crate::rules) has_namesake: bool,
    /// The setting that was broken.
    pub origin: Option<Origin>,
    pub source: Option<Location>,
    /// The architectures or GPUs that are not covered.
    pub missing: Vec<String>,
    /// The worst first, where they have figures.
    pub kernels: Vec<KernelFact>,
    /// What the worst kernel's stack holds, until the finding is placed on its line.
    pub(in crate::rules) stack_use: Option<StackUse>,
    /// The instructions whose lines are to blame.
    pub kinds: &'static [InstructionKind],
    /// Whether a change has brought it about: it only compares with the baseline, or lies on a changed line.
    pub is_of_the_change: bool,
    pub(in crate::rules) stays_a_warning: bool,
    /// The override that would accept it. A rule gives the setting, and the run adds the selectors.
    pub waiver: Option<Waiver>,
}

#[derive(Clone, Debug)]
pub(crate) struct KernelFact {
    pub name: Name,
    pub image: Option<String>,
    /// `None` where no figure applies, and for a stack with no bound.
    pub actual: Option<f64>,
    pub limit: Option<f64>,
    /// As the image's line table gives it.
    pub built_from: Option<SourceLine>,
    pub watched: Box<[WatchedLine]>,
}

impl Finding {
    pub fn new(rule: &'static Rule, level: Level, message: impl Into<String>) -> Self {
        Self {
            rule,
            level,
            message: message.into(),
            details: Vec::new(),
            cure: None,
            is_vendored: false,
            if_intended: None,
            subject: String::new(),
            place: None,
            has_namesake: false,
            origin: None,
            source: None,
            missing: Vec::new(),
            kernels: Vec::new(),
            stack_use: None,
            kinds: &[],
            is_of_the_change: false,
            stays_a_warning: false,
            waiver: None,
        }
    }

    /// About the way in which a binary was built.
    pub fn in_binary(
        rule: &'static Rule,
        binary: &Binary,
        level: Level,
        message: impl Into<String>,
    ) -> Self {
        let place = Some(binary.place.clone());
        Self { place, is_vendored: binary.is_vendored, ..Self::new(rule, level, message) }
    }

    /// Its file, by a path that no other file of the run has.
    pub fn file(&self) -> Option<String> {
        let place = self.place.as_ref()?;
        Some(if self.has_namesake { place.to_string() } else { place.short().into() })
    }

    /// The source line if there is one, else the policy line.
    pub fn location(&self) -> Option<&Location> {
        self.source.as_ref().or_else(|| self.origin.as_ref()?.location())
    }

    /// A sentence that starts in lower case.
    pub fn cure(&self) -> String {
        let cure = if self.is_vendored {
            FOR_VENDORED
        } else {
            self.cure.as_deref().unwrap_or(self.rule.page.cure)
        };
        match &self.if_intended {
            Some(way) => format!("{cure}; if it is intended, {way}"),
            None => cure.into(),
        }
    }

    /// Whether it means that the run could not judge.
    pub fn is_fatal(&self) -> bool {
        self.rule.default == DefaultLevel::Fatal
    }
}
