//! Which settings hold for a file, a kernel and an image.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rayon::prelude::*;

use super::{Override, Policy, Settings};
use crate::gpu::Arch;
use crate::input::Place;
use crate::names::Name;

/// The settings under one set of matching overrides.
pub(crate) struct Scope {
    /// Without any override that selects by `sm`.
    pub general: Settings,
    /// Only for architectures that such an override selects.
    by_arch: BTreeMap<Arch, Settings>,
}

impl Scope {
    pub fn at(&self, arch: Arch) -> &Settings {
        self.by_arch.get(&arch).unwrap_or(&self.general)
    }
}

/// A policy as it applies to one file.
pub(crate) struct FileRules<'a> {
    /// The first is for kernels that no `kernels` selector matches.
    scopes: Vec<Scope>,
    /// Indexes into `scopes`, for the other kernels.
    by_kernel: HashMap<&'a Name, usize>,
    /// The indexes of the overrides whose `files` match.
    candidates: Vec<usize>,
}

impl Override {
    pub fn selects_file(&self, place: &Place) -> bool {
        self.files.is_empty() || self.files.iter().any(|glob| glob.matches(place))
    }

    pub fn selects_kernel(&self, name: &Name) -> bool {
        self.kernels.is_empty() || self.kernels.iter().any(|glob| glob.matches(name))
    }

    /// For a function in the sources, by its qualified name.
    pub fn selects_function(&self, name: &str) -> bool {
        self.kernels.is_empty() || self.kernels.iter().any(|glob| glob.matches_text(name))
    }

    pub fn selects_arch(&self, arch: Arch) -> bool {
        self.sm.is_empty() || self.sm.iter().any(|selector| selector.matches(arch))
    }
}

impl Policy {
    /// `kernels` and `archs` are all that the file holds.
    pub fn for_file<'a>(
        &self,
        place: &Place,
        kernels: &[&'a Name],
        archs: &BTreeSet<Arch>,
    ) -> FileRules<'a> {
        let candidates: Vec<usize> = (0..self.overrides.len())
            .filter(|&at| self.overrides[at].selects_file(place))
            .collect();
        let matching = |name: Option<&Name>| -> Vec<usize> {
            let selects = |item: &Override| {
                name.map_or(item.kernels.is_empty(), |name| item.selects_kernel(name))
            };
            candidates.iter().copied().filter(|&at| selects(&self.overrides[at])).collect()
        };
        let common = matching(None);
        let mut scopes = vec![self.scope(&common, archs)];
        let mut by_kernel = HashMap::new();
        if common.len() < candidates.len() {
            let matched: Vec<Vec<usize>> =
                kernels.par_iter().map(|name| matching(Some(name))).collect();
            let mut known = HashMap::from([(&common, 0)]);
            for (&name, overrides) in kernels.iter().zip(&matched) {
                let scope = *known.entry(overrides).or_insert_with(|| {
                    scopes.push(self.scope(overrides, archs));
                    scopes.len() - 1
                });
                by_kernel.insert(name, scope);
            }
        }
        FileRules { scopes, by_kernel, candidates }
    }

    /// The settings for a file as a whole.
    pub fn settings_for(&self, place: &Place) -> Settings {
        let applies = |item: &&Override| {
            item.kernels.is_empty() && item.sm.is_empty() && item.selects_file(place)
        };
        self.layered(self.overrides.iter().filter(applies))
    }

    /// The settings for a function in a source file.
    pub fn settings_in_source(&self, place: &Place, function: &str) -> Settings {
        let applies = |item: &&Override| {
            item.sm.is_empty() && item.selects_file(place) && item.selects_function(function)
        };
        self.layered(self.overrides.iter().filter(applies))
    }

    fn layered<'a>(&self, overrides: impl Iterator<Item = &'a Override>) -> Settings {
        let mut settings = self.settings.clone();
        overrides.for_each(|item| settings.overlay(&item.settings));
        settings
    }

    fn scope(&self, indexes: &[usize], archs: &BTreeSet<Arch>) -> Scope {
        let overrides = || indexes.iter().map(|&at| &self.overrides[at]);
        let is_selected =
            |arch: &&Arch| overrides().any(|item| !item.sm.is_empty() && item.selects_arch(**arch));
        let at =
            |&arch: &Arch| (arch, self.layered(overrides().filter(|item| item.selects_arch(arch))));
        Scope {
            general: self.layered(overrides().filter(|item| item.sm.is_empty())),
            by_arch: archs.iter().filter(is_selected).map(at).collect(),
        }
    }
}

impl FileRules<'_> {
    /// `None` stands for code that is not a kernel.
    pub fn scope(&self, kernel: Option<&Name>) -> &Scope {
        &self.scopes[kernel.and_then(|name| self.by_kernel.get(name)).copied().unwrap_or(0)]
    }

    /// The indexes of the overrides that could apply to something in this file.
    pub fn candidates(&self) -> &[usize] {
        &self.candidates
    }
}
