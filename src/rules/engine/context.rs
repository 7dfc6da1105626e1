//! What a rule gets to look at.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Mutex, PoisonError};

use super::code::Code;
use super::sites::Site;
use crate::baseline::{FileRecord, Known};
use crate::catalog::{Kernel, Row, Slot, Subject, Unit};
use crate::finding::{Finding, Level, Rule};
use crate::gpu::driver::Driver;
use crate::gpu::load::{self, Route};
use crate::input::Build;
use crate::names::Name;
use crate::policy::{Coverage, FileRules, Policy, Scope, Settings};

pub(in crate::rules) struct BuildContext<'a> {
    pub policy: &'a Policy,
    pub build: &'a Build,
    pub code: &'a Code,
    pub files: &'a [FileContext<'a>],
}

pub(in crate::rules) struct FileContext<'a> {
    pub policy: &'a Policy,
    pub subject: &'a Subject<'a>,
    /// Each kernel once.
    pub names: Vec<&'a Name>,
    pub rules: FileRules<'a>,
    pub baseline: Option<Pair<'a>>,
    /// The launches in `sources` that start this file's kernels with a constant block.
    pub sites: Vec<Site<'a>>,
    /// Findings that the baseline excused.
    pub excused: AtomicUsize,
    /// Filled only if the policy uses `coverage: template`.
    templates: HashMap<&'a str, Vec<Member<'a>>>,
    template_routes: Mutex<HashMap<TemplateOn, Route>>,
}

/// A file in the baseline, and the same file now.
pub(in crate::rules) struct Pair<'a> {
    pub known: Known<'a>,
    pub now: &'a FileRecord,
}

type Member<'a> = (&'a Unit<'a>, &'a Kernel<'a>);
/// A template's first kernel, an SM, the driver, and whether PTX counts.
type TemplateOn = (Name, u32, Option<Driver>, bool);

impl<'a> FileContext<'a> {
    pub fn new(
        policy: &'a Policy,
        subject: &'a Subject<'a>,
        baseline: Option<Pair<'a>>,
        sites: Vec<Site<'a>>,
    ) -> Self {
        let names = subject.names();
        let archs =
            subject.units.iter().flat_map(|unit| &unit.slots).map(|slot| slot.target.arch());
        let rules = policy.for_file(subject.place(), &names, &archs.collect());
        let mut templates: HashMap<_, Vec<_>> = HashMap::new();
        if policy.layers().any(|layer| layer.coverage.value() == Some(Coverage::Template)) {
            for (unit, kernel) in subject.kernels() {
                templates.entry(kernel.name.template()).or_default().push((unit, kernel));
            }
        }
        let (excused, template_routes) = Default::default();
        Self { policy, subject, names, rules, baseline, sites, excused, templates, template_routes }
    }

    /// The settings for the file as a whole.
    pub fn settings(&self) -> &Settings {
        &self.scope(None).general
    }

    pub fn scope(&self, kernel: Option<&Kernel>) -> &Scope {
        self.rules.scope(kernel.map(|kernel| kernel.name))
    }

    pub fn settings_of(&self, row: &Row) -> &Settings {
        self.scope(Some(row.kernel)).at(row.slot.target.arch())
    }

    /// Whether any layer of the policy that could apply here passes `test`.
    /// Rules use it to skip a walk over every kernel.
    pub fn may_have(&self, test: impl Fn(&Settings) -> bool) -> bool {
        let overrides =
            self.rules.candidates().iter().map(|&at| &self.policy.overrides[at].settings);
        overrides.chain([&self.policy.settings]).any(test)
    }

    pub fn finding(&self, rule: Rule, level: Level, message: impl Into<String>) -> Finding {
        Finding { place: Some(self.subject.place().clone()), ..Finding::new(rule, level, message) }
    }

    /// How a kernel reaches a GPU or, under `coverage: template`, how the best of its template does.
    pub fn route(
        &self,
        unit: &Unit,
        kernel: Option<&Kernel>,
        sm: u32,
        settings: &Settings,
    ) -> Route {
        let own = own_route(unit, kernel, sm, settings);
        let by_template =
            settings.coverage.value() == Some(Coverage::Template) && own != Route::Native;
        let Some(members) = kernel
            .filter(|_| by_template)
            .and_then(|kernel| self.templates.get(kernel.name.template()))
        else {
            return own;
        };
        let key = (members[0].1.name.clone(), sm, settings.driver.value(), settings.allows_jit());
        let mut routes = self.template_routes.lock().unwrap_or_else(PoisonError::into_inner);
        *routes.entry(key).or_insert_with(|| {
            members
                .iter()
                .map(|&(unit, kernel)| own_route(unit, Some(kernel), sm, settings))
                .max()
                .unwrap_or(own)
        })
    }
}

fn own_route(unit: &Unit, kernel: Option<&Kernel>, sm: u32, settings: &Settings) -> Route {
    let driver = settings.driver.value();
    let route = unit.reach(kernel, sm, driver).map_or(Route::None, |(route, _)| route);
    // Where PTX does not count, a disputed cubin is the kernel's remaining chance.
    let is_disputed =
        |(slot, _): (&Slot, _)| load::route(slot.target, sm, driver) == Route::Uncertain;
    let falls_to_dispute = route == Route::Jit
        && !settings.allows_jit()
        && kernel.is_some_and(|kernel| unit.builds(kernel).any(is_disputed));
    if falls_to_dispute { Route::Uncertain } else { route }
}
