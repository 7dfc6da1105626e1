//! What a rule declares. Every field is required, so a rule that forgets a part does not compile.

use std::fmt;

use super::context::{BuildContext, FileContext, HostContext};
use super::ledger::{Ledger, RuleOutput};
use crate::diagnostic::Level;
use crate::input::Discovery;
use crate::inventory::{Image, Inventory, Module};
use crate::parse::Depth;
use crate::policy::{AnyKey, Policy, Selectors, Setting, Settings};

pub(crate) struct Rule {
    pub id: &'static str,
    pub default: DefaultLevel,
    pub page: Page,
    /// The keys that it reads. It runs where one of them is a requirement, or always if it has none.
    pub keys: &'static [&'static dyn AnyKey],
    /// The selectors under which an override can set its level.
    pub selectors: Selectors,
    pub(in crate::rules) reads: Reads,
    pub(in crate::rules) check: Check,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DefaultLevel {
    /// An error that cannot be lowered, and means that the run could not judge.
    Fatal,
    /// An error that means that a file cannot be used at all, so that only the rule itself can offer an override for it.
    Broken,
    Error,
    Warning,
    /// Off until a policy turns it on. What it finds is a note meanwhile.
    Note,
}

impl DefaultLevel {
    pub fn level(self) -> Option<Level> {
        match self {
            Self::Fatal | Self::Broken | Self::Error => Some(Level::Error),
            Self::Warning => Some(Level::Warning),
            Self::Note => None,
        }
    }
}

pub(crate) struct Page {
    /// One sentence on what is wrong.
    pub summary: &'static str,
    /// Why it matters, and what exactly is checked. Markdown.
    pub why: &'static str,
    /// A sentence that starts in lower case, to follow "help:".
    pub cure: &'static str,
    pub example: Example,
}

/// Something that breaks the rule under a policy, and the same thing cured.
pub(crate) struct Example {
    pub policy: &'static str,
    pub fails: &'static str,
    pub passes: &'static str,
}

/// How much of a file's images a rule needs, wherever it runs.
pub(in crate::rules) enum Reads {
    /// No more than entry headers, which are always read.
    Headers,
    /// The tables of host code, which are always read. The rule runs without its keys too.
    Imports,
    /// One cubin of each file, for its toolkit. That costs so little that the rule always runs.
    Toolkit,
    /// Headers settle it, unless they show a fault. The module is then read to name its kernels.
    Targets {
        is_faulty: fn(&Module, Settings) -> bool,
        /// Whether a pass rests on this image's header, which is then compared with its first bytes.
        rests_on: fn(&Image, Settings) -> bool,
    },
    /// The figures of the cubins for which one of its keys is set.
    Figures,
    /// Those, and what each stack holds from this size on.
    Stacks(fn(&Policy) -> u64),
    /// Every image, to this depth.
    Everything(Depth),
    /// Every image's classes, in every file or in one, but only where it has a finding to explain.
    EverythingIf {
        in_all: fn(&Policy, &Discovery) -> bool,
        in_file: fn(&Inventory, Settings) -> bool,
    },
}

pub(in crate::rules) type FileCheck = for<'a> fn(&'a FileContext<'a>, &mut RuleOutput<'a>);
pub(in crate::rules) type HostCheck = for<'a> fn(&'a HostContext<'a>, &mut RuleOutput<'a>);
pub(in crate::rules) type BuildCheck = for<'a> fn(&'a BuildContext<'a>, &mut RuleOutput<'a>);

pub(in crate::rules) enum Check {
    /// For each file with device code.
    File(FileCheck),
    /// For each host binary.
    Host(HostCheck),
    /// For a file that is both, the second sees the findings of the first.
    FileAndHost(FileCheck, HostCheck),
    Build(BuildCheck),
    /// One of those, and then one for what no single file has.
    AndBuild(&'static Check, BuildCheck),
    /// Runs after the others, and after those of its kind that are listed before it.
    Ledger(for<'a> fn(&'a BuildContext<'a>, &Ledger<'a>, &mut RuleOutput<'a>)),
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id)
    }
}

impl Rule {
    /// Whether it runs where these requirements hold.
    pub(in crate::rules) fn runs_under<'a>(
        &self,
        mut requirements: impl Iterator<Item = &'a Setting>,
    ) -> bool {
        self.keys.is_empty()
            || matches!(self.reads, Reads::Toolkit | Reads::Imports)
            || requirements.any(|setting| self.reads_key(setting.key))
    }

    pub(in crate::rules) fn reads_key(&self, key: &dyn AnyKey) -> bool {
        self.keys.iter().any(|&own| std::ptr::addr_eq(own, key))
    }
}
