//! Which overrides, and which of their selectors, matched something.

use std::collections::{BTreeSet, HashSet};

use super::context::FileContext;
use super::keys::LINT;
use super::ledger::Ledger;
use super::sources::CheckedSources;
use crate::gpu::Arch;
use crate::input::{Build, Place};
use crate::policy::{GlobAt, Override, Policy};
use crate::rules;

#[derive(Default)]
pub(in crate::rules) struct Usage {
    /// The overrides whose selectors all matched one thing.
    overrides: HashSet<usize>,
    pub file_globs: HashSet<GlobAt>,
    pub kernel_globs: HashSet<GlobAt>,
    /// An override's index, and that of one selector in its `sm`.
    pub sm_selectors: HashSet<(usize, usize)>,
}

impl Usage {
    pub fn new(
        policy: &Policy,
        build: &Build,
        sources: &CheckedSources,
        files: &[FileContext],
    ) -> Self {
        let mut usage = Self::default();
        if policy.overrides.is_empty() {
            return usage;
        }
        for file in files {
            usage.add_file(file);
        }
        // An override may be for a package as a whole, such as one with no device code.
        let opened = build.opened.iter().map(|opened| &opened.place);
        for place in opened.chain(build.matches.iter().map(|matched| &matched.place)) {
            let matched = policy.match_file(place);
            usage.file_globs.extend(matched.file_globs);
            for index in matched.whole {
                if policy.overrides[index].sm.is_empty() {
                    usage.overrides.insert(index);
                }
            }
        }
        for place in build.without_code() {
            usage.file_globs.extend(policy.match_file(place).file_globs);
        }
        usage.add_sources(policy, sources);
        usage
    }

    /// Whether its selectors matched, or a rule found some other use for one of its settings.
    pub fn is_used(&self, index: usize, item: &Override, ledger: &Ledger) -> bool {
        self.overrides.contains(&index)
            || item.layer.settings.iter().any(|setting| ledger.was_applied(setting))
            || item.layer.levels.iter().any(|level| ledger.was_consulted(level.id))
    }

    fn add_file(&mut self, file: &FileContext) {
        self.file_globs.extend(&file.matched.file_globs);
        self.kernel_globs.extend(&file.selections.kernel_globs);
        let selections = &file.selections.all;
        let mut archs: Vec<BTreeSet<Arch>> = vec![BTreeSet::new(); selections.len()];
        archs[0].extend(file.code.file.inventory.images().filter_map(|image| image.arch));
        if selections.len() > 1 {
            for (set, kernel) in file.code.kernels() {
                let built = set.builds(kernel).map(|(slot, _)| slot.target.arch());
                archs[file.selections.index_of(Some(kernel.index))].extend(built);
            }
        }
        for (selection, archs) in selections.iter().zip(&archs) {
            for &index in &selection.overrides {
                let selectors = &file.policy.overrides[index].sm;
                if selectors.is_empty() {
                    self.overrides.insert(index);
                }
                for (at, selector) in selectors.iter().enumerate() {
                    if archs.iter().any(|&arch| selector.matches(arch)) {
                        self.overrides.insert(index);
                        self.sm_selectors.insert((index, at));
                    }
                }
            }
        }
    }

    /// In the sources, an override can only set the level of a lint rule.
    fn add_sources(&mut self, policy: &Policy, sources: &CheckedSources) {
        let for_lint: Vec<bool> = policy.overrides.iter().map(sets_a_lint_rule).collect();
        for (file, listing) in sources.files() {
            let matched = policy.match_file(&Place::on_disk(&file.path));
            self.file_globs.extend(matched.file_globs.iter().filter(|at| for_lint[at.item]));
            self.overrides.extend(matched.whole.iter().filter(|&&item| for_lint[item]));
            let mut functions = Vec::from_iter(listing.functions.iter().map(|it| &it.name));
            functions.extend(listing.memory_operations.iter().map(|it| &it.function));
            functions.extend(listing.hazards.iter().map(|it| &it.function));
            for name in functions {
                for at in matched.globs_for_text(name) {
                    if for_lint[at.item] {
                        self.overrides.insert(at.item);
                        self.kernel_globs.insert(at);
                    }
                }
            }
        }
    }
}

fn sets_a_lint_rule(item: &Override) -> bool {
    item.layer
        .levels
        .iter()
        .filter_map(|level| rules::find(level.rule))
        .any(|rule| rule.reads_key(&LINT))
}
