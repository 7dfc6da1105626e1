//! What a rule reports, and where.

mod rule;

use std::sync::Arc;

pub(crate) use rule::{Level, Rule};

use crate::input::Place;
use crate::inventory::SourceLine;
use crate::names::Name;

/// A stretch of one line in a text file: a policy, or CUDA source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Location {
    /// Relative to the working directory, with `/` as its separator.
    pub path: Arc<str>,
    pub line: u32,
    /// In characters, from 1.
    pub column: u32,
    pub width: u32,
    /// The whole line, without its ending.
    pub text: Arc<str>,
}

/// Where a setting was made.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Origin {
    Policy(Location),
    /// As it was typed: `--archs 80`.
    Flag(Arc<str>),
}

impl Origin {
    pub fn location(&self) -> Option<&Location> {
        match self {
            Self::Policy(location) => Some(location),
            Self::Flag(_) => None,
        }
    }
}

/// A reason why the run cannot judge, other than an unreadable artifact.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub message: String,
    pub origin: Option<Origin>,
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), origin: None, hint: None }
    }

    pub fn at(self, origin: &Origin) -> Self {
        Self { origin: Some(origin.clone()), ..self }
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub rule: Rule,
    pub level: Level,
    /// One sentence, without the file's name or a full stop.
    pub message: String,
    /// Lines of evidence, the worst first.
    pub details: Vec<String>,
    /// In place of the rule's general cure.
    pub cure: Option<String>,
    /// Tells this finding from the others of its rule and file, in every release.
    pub subject: String,
    pub place: Option<Place>,
    /// The setting that was broken.
    pub origin: Option<Origin>,
    pub source: Option<Location>,
    /// The architectures or GPUs that are not covered.
    pub missing: Vec<String>,
    /// The worst first, where they have figures.
    pub kernels: Vec<KernelFact>,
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
}

impl Finding {
    pub fn new(rule: Rule, level: Level, message: impl Into<String>) -> Self {
        Self {
            rule,
            level,
            message: message.into(),
            details: Vec::new(),
            cure: None,
            subject: String::new(),
            place: None,
            origin: None,
            source: None,
            missing: Vec::new(),
            kernels: Vec::new(),
        }
    }

    /// The source line if there is one, else the policy line.
    pub fn location(&self) -> Option<&Location> {
        self.source.as_ref().or_else(|| self.origin.as_ref()?.location())
    }
}
