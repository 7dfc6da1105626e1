//! How a rule declares a key of the policy. Reading, merging and the schema follow from that.

use std::any::Any;

use super::entry::Parsed;
use super::yaml::MapEntry;
use super::{Ignored, Policy};

/// Declare each as a `static`: a key is known by its address.
pub(crate) struct Key<T> {
    /// The mapping that it stands in, as `local` does in `limits`.
    pub group: Option<&'static KeyGroup>,
    pub name: &'static str,
    pub meaning: &'static str,
    pub selectors: Selectors,
    pub shape: Shape,
    pub read: fn(&MapEntry) -> Parsed<T>,
    /// What a value requires of a build. `None` if it only changes how other keys are judged.
    pub demand: fn(&T) -> Option<Demand>,
}

pub(crate) struct KeyGroup {
    pub name: &'static str,
    pub meaning: &'static str,
}

/// Where a key or a rule's level can stand, and which selectors of an override it honours.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Selectors {
    pub top: bool,
    pub files: bool,
    pub kernels: bool,
    pub sm: bool,
}

impl Selectors {
    /// In no override.
    pub const TOP: Self = Self { top: true, files: false, kernels: false, sm: false };
    pub const FILES: Self = Self { files: true, ..Self::TOP };
    pub const KERNELS: Self = Self { kernels: true, ..Self::FILES };
    pub const ALL: Self = Self { sm: true, ..Self::KERNELS };

    pub fn stands_in(self, is_override: bool) -> bool {
        if is_override { self.files } else { self.top }
    }

    /// The names of those that it honours.
    pub fn names(self) -> Vec<&'static str> {
        let all = [("files", self.files), ("kernels", self.kernels), ("sm", self.sm)];
        all.into_iter().filter_map(|(name, is_honoured)| is_honoured.then_some(name)).collect()
    }
}

/// What the schema holds a value to. Text, amounts and lists are lifted by the word `none`.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Boolean,
    Choice(&'static [&'static str]),
    Text,
    /// A number, with or without a unit.
    Amount,
    /// One text or several.
    Texts,
    /// The same, but a later override adds to them.
    AddedTexts,
}

/// What makes a setting a requirement, for which the ledger must then account.
pub(crate) struct Demand {
    pub counts: Counted,
    /// The parts of a list that can each be left without effect.
    pub items: Vec<String>,
    pub needs: Option<Prerequisite>,
    /// Whether it is about the GPUs that code can run on, which is open until the code is linked.
    pub is_of_coverage: bool,
    pub if_idle: IfIdle,
    /// Finds what keeps it from meaning anything beside the policy's other settings.
    pub conflict: fn(&Policy) -> Option<Ignored>,
}

/// Keys of which one must be set for a requirement to do anything.
#[derive(Clone, Copy)]
pub(crate) struct Prerequisite {
    pub keys: &'static [&'static str],
    pub hint: &'static str,
}

/// What to say of a requirement that judged nothing.
#[derive(Clone, Copy)]
pub(crate) enum IfIdle {
    Usual,
    /// Nothing, unless the policy has no other. It also serves those.
    OnlyIfAlone,
    /// `predicate` follows the names of its idle items.
    Say {
        predicate: &'static str,
        cause: &'static str,
        cure: &'static str,
    },
}

impl Demand {
    pub fn of(counts: Counted) -> Self {
        Self {
            counts,
            items: Vec::new(),
            needs: None,
            is_of_coverage: false,
            if_idle: IfIdle::Usual,
            conflict: |_| None,
        }
    }

    pub fn of_coverage(self) -> Self {
        Self { is_of_coverage: true, ..self }
    }

    pub fn of_each(counts: Counted, items: &[impl ToString]) -> Self {
        Self { items: items.iter().map(ToString::to_string).collect(), ..Self::of(counts) }
    }
}

/// What a requirement is judged on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Counted {
    Kernels,
    Modules,
    Files,
    Globs,
    Launches,
    SourceFiles,
}

impl Counted {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kernels => "kernels",
            Self::Modules => "modules",
            Self::Files => "files",
            Self::Globs => "globs",
            Self::Launches => "launches",
            Self::SourceFiles => "source files",
        }
    }
}

/// All of a key that does not depend on the type of its value.
#[derive(Clone, Copy)]
pub(crate) struct KeyInfo {
    pub group: Option<&'static KeyGroup>,
    pub name: &'static str,
    pub meaning: &'static str,
    pub selectors: Selectors,
    pub shape: Shape,
}

impl KeyInfo {
    /// `archs` or `limits.local`.
    pub fn path(&self) -> String {
        self.group.map_or_else(|| self.name.into(), |group| format!("{}.{}", group.name, self.name))
    }

    /// `archs` or `limits`.
    pub fn outer_name(&self) -> &'static str {
        self.group.map_or(self.name, |group| group.name)
    }
}

pub(crate) type AnyValue = Box<dyn Any + Send + Sync>;

/// A `Key` of any type.
pub(crate) trait AnyKey: Sync {
    fn info(&self) -> KeyInfo;
    fn read_any(&self, entry: &MapEntry) -> Parsed<(AnyValue, Option<Demand>)>;
}

impl<T: Any + Send + Sync> AnyKey for Key<T> {
    fn info(&self) -> KeyInfo {
        let Self { group, name, meaning, selectors, shape, .. } = *self;
        KeyInfo { group, name, meaning, selectors, shape }
    }

    fn read_any(&self, entry: &MapEntry) -> Parsed<(AnyValue, Option<Demand>)> {
        let value = (self.read)(entry)?;
        let demand = (self.demand)(&value);
        Ok((Box::new(value), demand))
    }
}

/// A rule, as far as the `rules` key concerns it.
#[derive(Clone, Copy)]
pub(crate) struct RuleName {
    pub id: &'static str,
    pub selectors: Selectors,
    pub can_be_lowered: bool,
}

/// Every key and rule that the rules declare.
pub(crate) struct Vocabulary {
    pub keys: Vec<&'static dyn AnyKey>,
    pub rules: Vec<RuleName>,
}

impl Vocabulary {
    /// The keys that stand under `outer`: itself, or the members of that group.
    pub(super) fn under(&self, outer: &str) -> Vec<&'static dyn AnyKey> {
        self.keys.iter().copied().filter(|key| key.info().outer_name() == outer).collect()
    }

    /// The names that can start an entry, at the top or in an override.
    pub(super) fn outer_names(&self, is_override: bool) -> Vec<&'static str> {
        let own = FRAME.iter().copied();
        let mut names = Vec::new();
        for key in own.chain(self.keys.iter().map(|key| key.info())) {
            if key.selectors.stands_in(is_override) && !names.contains(&key.outer_name()) {
                names.push(key.outer_name());
            }
        }
        names.push(RULES.name);
        if !is_override {
            names.push(OVERRIDES.name);
        }
        names
    }
}

pub(super) const VERSION: &str = "1";

pub(super) static RULES: KeyGroup = KeyGroup { name: "rules", meaning: "The level of each rule." };

pub(super) static OVERRIDES: KeyGroup = KeyGroup {
    name: "overrides",
    meaning: "Other settings for some files, kernels or images. A later one wins, key by key.",
};

const fn frame(name: &'static str, is_top: bool, shape: Shape, meaning: &'static str) -> KeyInfo {
    let selectors =
        if is_top { Selectors::TOP } else { Selectors { top: false, ..Selectors::ALL } };
    KeyInfo { group: None, name, meaning, selectors, shape }
}

/// The keys that belong to no rule.
#[rustfmt::skip]
pub(super) static FRAME: [KeyInfo; 8] = [
    frame("version", true, Shape::Amount, "The policy format's version."),
    frame("artifacts", true, Shape::Texts, "Files, folders or globs to check. Each must find device code."),
    frame("exclude", true, Shape::Texts, "Globs of files and package members to leave out."),
    frame("files", false, Shape::Texts, "Selects files and package members by glob."),
    frame("kernels", false, Shape::Texts, "Selects kernels by glob."),
    frame("sm", false, Shape::Texts, "Selects images by architecture: 90, 90a or \">=90\"."),
    frame("reason", false, Shape::Text, "Why this override exists."),
    frame("until", false, Shape::Text, "The last day (UTC) on which this override applies."),
];
