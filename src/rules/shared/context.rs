//! What a rule gets to look at.

use std::collections::HashMap;

use super::finding::Finding;
use super::keys::Coverage;
use super::ledger::{Judged, RuleOutput};
use super::rule::Rule;
use super::sites::{OtherSites, Site, Sites};
use super::sources::CheckedSources;
use super::usage::Usage;
use crate::baseline::host::HostChange;
use crate::baseline::{Comparison, FileRecord, Known};
use crate::device_code::packages::Refusal;
use crate::device_code::{BuildCode, FileCode, ImageSet, Kernel, Row};
use crate::diagnostic::Level;
use crate::gpu::Machine;
use crate::gpu::library::{Library, is_repaired_copy};
use crate::input::{Binary, Build, Place};
use crate::inventory::{Host, saturate};
use crate::linking::{HostNeeds, Links, Supplier};
use crate::load::{Group, HostFile, Loading, load};
use crate::policy::{FileMatch, FileSelections, Merged, Policy, Setting, Settings};
use crate::rules::Review;

pub(in crate::rules) struct BuildContext<'a> {
    pub policy: &'a Policy,
    pub build: &'a Build,
    pub build_code: &'a BuildCode<'a>,
    pub sources: &'a CheckedSources,
    pub files: &'a [FileContext<'a>],
    /// In the order of `Build::hosts`.
    pub hosts: &'a [HostContext<'a>],
    pub baseline: Option<&'a Comparison<'a>>,
    pub review: &'a Review,
    pub usage: Usage,
}

pub(in crate::rules) struct FileContext<'a> {
    /// Among the build's files.
    pub index: usize,
    pub policy: &'a Policy,
    pub review: &'a Review,
    pub code: &'a FileCode<'a>,
    pub matched: FileMatch<'a>,
    pub selections: FileSelections<'a>,
    pub baseline: Option<BaselinePair<'a>>,
    /// The launches in `sources` that start this file's kernels with a constant block.
    pub sites: Vec<Site<'a>>,
    pub other_sites: OtherSites<'a>,
    /// Filled only if the policy uses `coverage: template` here.
    templates: HashMap<&'a str, Group>,
    build_code: &'a BuildCode<'a>,
}

/// How a kernel fares on a machine, under the policy's `coverage`.
#[derive(Clone, Copy)]
pub(in crate::rules) struct Served {
    pub own: Loading,
    /// Its own, or that of a better kernel that may stand in for it.
    pub best: Loading,
    /// Under `coverage: file`, whether the library would launch another kernel in its place.
    pub is_passed_over: bool,
}

/// A host binary, with or without device code.
pub(in crate::rules) struct HostContext<'a> {
    pub review: &'a Review,
    pub binary: &'a Binary,
    pub place: &'a Place,
    pub host: &'a Host,
    pub host_file: &'a HostFile,
    pub links: &'a Links<'a>,
    /// `None` without device code.
    pub file: Option<&'a FileContext<'a>>,
    /// How the ledger counts it.
    pub judged: Judged,
    pub merged: Merged<'a>,
    pub since_baseline: Option<&'a HostChange>,
}

impl<'a> HostContext<'a> {
    pub fn all(
        policy: &'a Policy,
        review: &'a Review,
        build_code: &'a BuildCode<'a>,
        files: &'a [FileContext<'a>],
        changes: &'a [HostChange],
    ) -> Vec<Self> {
        let mut with_code = files.iter().filter(|file| file.code.file.inventory.host.is_some());
        let mut changes = changes.iter().peekable();
        let mut all = Vec::new();
        for (index, (binary, host)) in build_code.build.hosts().enumerate() {
            let file = with_code.next();
            all.push(Self {
                review,
                binary,
                place: &binary.place,
                host,
                host_file: &build_code.hosts[index].file,
                links: &build_code.links,
                file,
                judged: file.map_or(Judged::File(saturate(files.len() + index)), Judged::file),
                merged: policy.merged_for(&binary.place),
                since_baseline: changes.next_if(|change| change.index == index),
            });
        }
        all
    }

    pub fn settings(&self) -> Settings<'_> {
        self.merged.settings()
    }

    pub fn needs(&self) -> &'a HostNeeds<'a> {
        self.links.needs(self.binary.index)
    }

    /// The package's own libraries that it needs, that the baseline had, and that nothing has now.
    /// One with a hash in its name is known to be lost without a baseline.
    pub fn lost_libraries(&self) -> Vec<&'a Library> {
        let mut lost = Vec::new();
        let Some(change) = self.since_baseline else { return lost };
        let Some(file) = self.links.resolver.file(self.binary.index) else { return lost };
        for needed in &file.dependencies {
            let is_own = needed.supplier == Supplier::Unknown && !is_repaired_copy(needed.name);
            if is_own && needed.is_absent() && change.dropped.contains(&needed.library) {
                lost.push(&needed.library);
            }
        }
        lost
    }
}

/// A file in the baseline, and the same file now.
pub(in crate::rules) struct BaselinePair<'a> {
    pub known: Known<'a>,
    pub now: &'a FileRecord,
    /// Whether a figure that it had is excused from `limits`.
    pub excuses: bool,
}

impl BuildContext<'_> {
    pub fn has_unreadable(&self) -> bool {
        !self.build.unreadable.is_empty() || !self.sources.all.unreadable.is_empty()
    }

    /// The rule's level for a file or a package; `None` if it is off there.
    pub fn level_at(&self, output: &mut RuleOutput, place: &Place) -> Option<Level> {
        output.level(self.policy.merged_for(place).settings())
    }
}

impl<'a> FileContext<'a> {
    pub fn new(
        index: usize,
        policy: &'a Policy,
        review: &'a Review,
        build_code: &'a BuildCode<'a>,
        baseline: Option<BaselinePair<'a>>,
        sites: Sites<'a>,
    ) -> Self {
        let code = &build_code.files[index];
        let matched = policy.match_file(code.place());
        let selections = matched.selections(&code.names);
        let mut coverages = selections.all.iter().map(|it| it.merged.settings().coverage(code));
        let mut templates: HashMap<_, Group> = HashMap::new();
        if coverages.any(|coverage| coverage == Coverage::Template) {
            for (set, kernel) in code.kernels() {
                templates
                    .entry(kernel.name.template())
                    .or_default()
                    .add(set.code(Some(kernel)), code.facts.host);
            }
        }
        Self {
            index,
            policy,
            review,
            code,
            matched,
            selections,
            baseline,
            sites: sites.whole,
            other_sites: sites.others,
            templates,
            build_code,
        }
    }

    pub fn place(&self) -> &'a Place {
        self.code.place()
    }

    /// The rule's finding about the way in which this file was built.
    pub fn finding(
        &self,
        rule: &'static Rule,
        level: Level,
        message: impl Into<String>,
    ) -> Finding {
        Finding::in_binary(rule, self.code.file, level, message)
    }

    /// The settings for the file as a whole.
    pub fn settings(&self) -> Settings<'_> {
        self.settings_for(None)
    }

    /// `None` stands for code that is not a kernel.
    pub fn settings_for(&self, kernel: Option<&Kernel>) -> Settings<'_> {
        let selection = self.selections.index_of(kernel.map(|kernel| kernel.index));
        self.selections.all[selection].merged.settings()
    }

    pub fn settings_of(&self, row: &Row) -> Settings<'_> {
        self.settings_for(Some(row.kernel)).at(row.slot.target.arch())
    }

    /// Those that hold for anything here.
    pub fn requirements(&self) -> impl Iterator<Item = &'a Setting> {
        self.selections.all.iter().flat_map(|selection| selection.merged.requirements())
    }

    pub fn is_judged_whole(&self, settings: Settings) -> bool {
        settings.coverage(self.code) == Coverage::File
    }

    /// `host` is this file's, or that of its record where it is compared with a baseline.
    pub fn serve(
        &self,
        host: &HostFile,
        set: &ImageSet,
        kernel: Option<&Kernel>,
        machine: Machine,
    ) -> Served {
        let code = set.code(kernel);
        let own = load(Some(code), host, machine);
        let coverage = self.settings_for(kernel).coverage(self.code);
        let stand_ins = match coverage {
            Coverage::Kernel => None,
            Coverage::Template => kernel.and_then(|it| self.templates.get(it.name.template())),
            Coverage::File => Some(host.library()),
        };
        let stand_in = stand_ins.and_then(|group| host.best_of(group, machine));
        let is_passed_over = coverage == Coverage::File
            && stand_in.is_some_and(|best| {
                best.reach().is_some() && !host.library().speaks(code, own, best)
            });
        Served { own, best: own.or_stand_in(stand_in), is_passed_over }
    }

    /// Why its package as a whole is of no use on a machine, if so.
    pub fn refusal(&self, machine: Machine) -> Option<Refusal> {
        self.build_code.refusal(self.index, machine)
    }
}
