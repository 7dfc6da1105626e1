//! Every key of a policy: where it may stand, its shape and its meaning.

use super::values::{COVERAGES, LEVELS};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// Only at the top.
    Policy,
    /// Only in an override.
    Override,
    /// At the top, or in an override that selects no more than files.
    Files,
    /// Also in an override that selects kernels.
    Kernels,
    /// Also in an override that selects images by `sm`.
    Images,
}

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Version,
    Boolean,
    Text,
    /// A number, with or without a unit, or `none`.
    Amount,
    /// One text or several.
    Texts,
    Choice(&'static [&'static str]),
    /// Amounts under these keys.
    Amounts(&'static [(&'static str, &'static str)]),
    /// One of these for each rule id.
    PerRule(&'static [&'static str]),
    Overrides,
}

pub(super) struct KeyInfo {
    pub name: &'static str,
    pub scope: Scope,
    pub shape: Shape,
    pub meaning: &'static str,
}

const fn key(name: &'static str, scope: Scope, shape: Shape, meaning: &'static str) -> KeyInfo {
    KeyInfo { name, scope, shape, meaning }
}

pub(super) const LIMITS: &[(&str, &str)] = &[
    ("registers", "Registers per thread."),
    ("local", "Local memory per thread: the stack, with arrays, spills and callees."),
    ("shared", "Static shared memory per block."),
    ("spill-instructions", "Spill and refill instructions."),
    ("code", "Machine code in one image."),
];

pub(super) const SIZES: &[(&str, &str)] = &[
    ("artifact", "Each matched path on disk."),
    ("device-code", "The stored device code of each file."),
];

pub(super) const GROWTH: &[(&str, &str)] = &[
    ("registers", "More registers per thread."),
    ("local", "More local memory per thread."),
    ("shared", "More static shared memory."),
    ("size", "More stored device code in a file."),
];

#[rustfmt::skip]
pub(super) static KEYS: [KeyInfo; 27] = [
    key("version", Scope::Policy, Shape::Version, "The policy format's version."),
    key("artifacts", Scope::Policy, Shape::Texts, "Files, folders or globs to check. Each must find device code."),
    key("exclude", Scope::Policy, Shape::Texts, "Globs of files and package members to leave out."),
    key("files", Scope::Override, Shape::Texts, "Selects files and package members by glob."),
    key("kernels", Scope::Override, Shape::Texts, "Selects kernels by glob."),
    key("sm", Scope::Override, Shape::Texts, "Selects images by architecture: 90, 90a or \">=90\"."),
    key("archs", Scope::Kernels, Shape::Texts, "The images that each kernel's module must hold, as nvcc, CMake or PyTorch spells them."),
    key("allowed-archs", Scope::Kernels, Shape::Texts, "The only architectures that may have a cubin."),
    key("require-ptx", Scope::Kernels, Shape::Boolean, "Require PTX that future GPUs can compile. false lifts every PTX requirement."),
    key("required-from", Scope::Override, Shape::Text, "Drops required archs and gpus below this SM."),
    key("gpus", Scope::Kernels, Shape::Texts, "GPUs, by product name or SM, for which each kernel must have an image."),
    key("coverage", Scope::Kernels, Shape::Choice(&COVERAGES), "With template, a GPU is covered when any instantiation in the file loads."),
    key("jit", Scope::Kernels, Shape::Boolean, "Whether PTX counts as covering a GPU. The default is true."),
    key("driver", Scope::Kernels, Shape::Text, "The oldest driver to support: 535, r535, 535.104.05, or the CUDA release 12.2."),
    key("limits", Scope::Images, Shape::Amounts(LIMITS), "Inclusive ceilings for each kernel. none lifts one."),
    key("block-size", Scope::Images, Shape::Amount, "Each kernel must be launchable with this many threads, or its declared bound if that is lower."),
    key("min-occupancy", Scope::Images, Shape::Amount, "The lowest theoretical occupancy, such as 25%."),
    key("require-kernels", Scope::Files, Shape::Texts, "Globs that must each match a kernel."),
    key("size", Scope::Files, Shape::Amounts(SIZES), "Inclusive ceilings on size."),
    key("baseline", Scope::Policy, Shape::Text, "A snapshot, or an earlier artifact, to compare with."),
    key("growth", Scope::Images, Shape::Amounts(GROWTH), "How much a figure may exceed the baseline's, as an amount or a percentage."),
    key("sources", Scope::Policy, Shape::Texts, "Globs of the CUDA and C++ sources."),
    key("lint", Scope::Policy, Shape::Boolean, "Turns on the source rules."),
    key("rules", Scope::Images, Shape::PerRule(&LEVELS), "The level of each rule."),
    key("overrides", Scope::Policy, Shape::Overrides, "Other settings for some files, kernels or images. A later one wins, key by key."),
    key("reason", Scope::Override, Shape::Text, "Why this override exists."),
    key("until", Scope::Override, Shape::Text, "The last day (UTC) on which this override applies."),
];

impl KeyInfo {
    pub fn stands_in(&self, is_override: bool) -> bool {
        self.scope != if is_override { Scope::Policy } else { Scope::Override }
    }
}
