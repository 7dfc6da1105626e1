//! Which overrides match a file and its kernels.

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;

use super::kernel_glob::KernelGlobs;
use super::{Merged, Override, Policy};
use crate::input::{PathGlobs, Place};
use crate::names::Name;

/// One glob in the `files` or the `kernels` of an override.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GlobAt {
    /// The override's index.
    pub item: usize,
    pub glob: usize,
}

/// The selectors of all overrides, arranged so that a file or kernel meets only those that could
/// match it.
#[derive(Default)]
pub(super) struct OverrideIndex {
    files: PathGlobs,
    file_owners: Vec<GlobAt>,
    /// Of the overrides that have no `files`.
    kernels: KernelGlobs,
    kernel_owners: Vec<GlobAt>,
    /// The overrides with neither `files` nor `kernels`.
    everywhere: Vec<usize>,
}

impl OverrideIndex {
    pub fn new(overrides: &[Override]) -> Self {
        let mut index = Self::default();
        let mut file_globs = Vec::new();
        let mut kernel_globs = Vec::new();
        for (item, Override { files, kernels, .. }) in overrides.iter().enumerate() {
            for (glob, typed) in files.iter().enumerate() {
                file_globs.push(typed.value.clone());
                index.file_owners.push(GlobAt { item, glob });
            }
            if !files.is_empty() {
                continue;
            }
            for (glob, typed) in kernels.iter().enumerate() {
                kernel_globs.push(typed.value.clone());
                index.kernel_owners.push(GlobAt { item, glob });
            }
            if kernels.is_empty() {
                index.everywhere.push(item);
            }
        }
        Self { files: PathGlobs::new(file_globs), kernels: KernelGlobs::new(kernel_globs), ..index }
    }
}

/// The overrides that match one file, whatever their `sm`.
pub(crate) struct FileMatch<'a> {
    policy: &'a Policy,
    pub file_globs: Vec<GlobAt>,
    /// Those that select no kernels, in order.
    pub whole: Vec<usize>,
    /// Those that select this file by name, and kernels in it.
    by_kernel: Vec<usize>,
}

/// The settings under one set of matching overrides.
pub(crate) struct Selection<'a> {
    pub overrides: Vec<usize>,
    pub merged: Merged<'a>,
}

/// A policy as it applies to the kernels of one file.
pub(crate) struct FileSelections<'a> {
    /// The first is for the file as a whole, and for kernels that no `kernels` selector matches.
    pub all: Vec<Selection<'a>>,
    /// For each kernel, an index into `all`. Empty if all have the first.
    by_kernel: Vec<usize>,
    /// The `kernels` globs that matched.
    pub kernel_globs: BTreeSet<GlobAt>,
}

impl Policy {
    pub fn match_file(&self, place: &Place) -> FileMatch<'_> {
        let index = &self.index;
        let file_globs =
            Vec::from_iter(index.files.matching(place).map(|glob| index.file_owners[glob]));
        let named: BTreeSet<usize> = file_globs.iter().map(|at| at.item).collect();
        let (mut whole, by_kernel): (Vec<usize>, _) =
            named.into_iter().partition(|&at| self.overrides[at].kernels.is_empty());
        whole.extend(&self.index.everywhere);
        whole.sort_unstable();
        FileMatch { policy: self, file_globs, whole, by_kernel }
    }

    /// The settings for a file as a whole.
    pub fn merged_for(&self, place: &Place) -> Merged<'_> {
        self.match_file(place).selection(&[]).merged
    }

    /// The top-level settings, and then those of these overrides.
    pub fn merge<'a>(&'a self, overrides: impl IntoIterator<Item = &'a Override>) -> Merged<'a> {
        let mut merged = Merged::default();
        merged.overlay(&self.top, &[]);
        for item in overrides {
            merged.overlay(&item.layer, &item.sm);
        }
        merged
    }
}

impl<'a> FileMatch<'a> {
    /// Whether some override may select kernels here.
    pub fn selects_kernels(&self) -> bool {
        !self.by_kernel.is_empty() || !self.policy.index.kernel_owners.is_empty()
    }

    /// The `kernels` globs that match a function known by its qualified name alone.
    pub fn globs_for_text(&self, name: &str) -> Vec<GlobAt> {
        let index = &self.policy.index;
        let mut globs = self.own_globs(|glob| glob.matches_text(name));
        globs.extend(index.kernels.matching_text(name).map(|glob| index.kernel_owners[glob]));
        globs
    }

    /// The `kernels` globs that match whatever a kernel is called.
    pub fn globs_for_any_kernel(&self) -> Vec<GlobAt> {
        let mut globs = self.globs_for_text("");
        globs.retain(|at| {
            self.policy.overrides[at.item].kernels[at.glob].value.matches_everything()
        });
        globs
    }

    fn globs_for(&self, name: &Name) -> Vec<GlobAt> {
        let index = &self.policy.index;
        let mut globs = self.own_globs(|glob| glob.matches(name));
        globs.extend(index.kernels.matching(name).map(|glob| index.kernel_owners[glob]));
        globs
    }

    fn own_globs(&self, matches: impl Fn(&super::KernelGlob) -> bool) -> Vec<GlobAt> {
        let mut globs = Vec::new();
        for &item in &self.by_kernel {
            for (glob, typed) in self.policy.overrides[item].kernels.iter().enumerate() {
                if matches(&typed.value) {
                    globs.push(GlobAt { item, glob });
                }
            }
        }
        globs
    }

    /// The settings for whatever these `kernels` globs match.
    pub fn selection(&self, kernel_globs: &[GlobAt]) -> Selection<'a> {
        let mut overrides = self.whole.clone();
        overrides.extend(kernel_globs.iter().map(|at| at.item));
        overrides.sort_unstable();
        overrides.dedup();
        let policy = self.policy;
        Selection {
            merged: policy.merge(overrides.iter().map(|&at| &policy.overrides[at])),
            overrides,
        }
    }

    /// `kernels` are all that the file holds.
    pub fn selections(&self, kernels: &[&Name]) -> FileSelections<'a> {
        let mut selections = vec![self.selection(&[])];
        let mut by_kernel = Vec::new();
        let mut kernel_globs = BTreeSet::new();
        if self.selects_kernels() {
            let matched: Vec<_> = kernels.par_iter().map(|name| self.globs_for(name)).collect();
            let mut known: HashMap<&[GlobAt], usize> = HashMap::from([(&[][..], 0)]);
            for globs in &matched {
                by_kernel.push(*known.entry(globs).or_insert_with(|| {
                    kernel_globs.extend(globs);
                    selections.push(self.selection(globs));
                    selections.len() - 1
                }));
            }
        }
        FileSelections { all: selections, by_kernel, kernel_globs }
    }
}

impl FileSelections<'_> {
    /// The index of a kernel's selection. `None` stands for code that is not a kernel.
    pub fn index_of(&self, kernel: Option<usize>) -> usize {
        kernel.and_then(|kernel| self.by_kernel.get(kernel)).copied().unwrap_or(0)
    }
}
