//! Runs every rule over a build.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use super::launch_coverage::LaunchCoverage;
use super::outcome::{Checked, Outcome};
use super::review::{Regressions, Review};
use super::{notes, placement, waivers};
use crate::baseline::diff::Diff;
use crate::baseline::{Comparison, Known, Snapshot};
use crate::device_code::BuildCode;
use crate::diagnostic::{Level, Problem};
use crate::input::{Build, Place};
use crate::inventory::Role;
use crate::policy::Policy;
use crate::prose;
use crate::rules::shared::context::{BaselinePair, BuildContext, FileContext, HostContext};

use crate::rules::shared::finding::Finding;
use crate::rules::shared::keys::{BASELINE, LINT, SOURCES};
use crate::rules::shared::ledger::{Ledger, RuleOutput};
use crate::rules::shared::rule::{Check, FileCheck, HostCheck, Reads, Rule};
use crate::rules::shared::sites;
use crate::rules::shared::sources::CheckedSources;
use crate::rules::shared::usage::Usage;
use crate::rules::{ALL, no_device_code};

/// Whether anything is asked of artifacts, as opposed to sources.
pub(crate) fn judges_artifacts(policy: &Policy) -> bool {
    // The launches in `sources` are held against artifacts, which only a lint run may lack.
    let is_lint_run =
        policy.artifacts.is_empty() && policy.top.requirements().any(|setting| setting.is(&LINT));
    policy.requirements().any(|setting| !(setting.is(&LINT) || is_lint_run && setting.is(&SOURCES)))
}

/// With the launches in the policy's `sources`.
pub(crate) fn snapshot(
    policy: &Policy,
    build_code: &BuildCode,
    sources: &CheckedSources,
) -> Snapshot {
    sites::snapshot(build_code, &sites::sites(policy, sources, &build_code.files))
}

pub(crate) fn judge(
    policy: &Policy,
    build_code: &BuildCode,
    sources: &CheckedSources,
    baseline: Option<&Snapshot>,
    review: &Review,
) -> Outcome {
    let build = build_code.build;
    let sites = sites::sites(policy, sources, &build_code.files);
    let mut now = Snapshot::default();
    if let Some(old) = baseline {
        now = sites::snapshot(build_code, &sites);
        now.level_with(old);
    }
    let comparison = baseline.map(|old| Comparison::new(old, &now, false));
    let baseline = comparison.as_ref();
    let files: Vec<FileContext> = sites
        .into_par_iter()
        .enumerate()
        .map(|(index, sites)| {
            let pair = baseline.and_then(|it| it.before(index)).map(|old| BaselinePair {
                known: Known::new(old, &now.files[index]),
                now: &now.files[index],
                excuses: !review.is_unreviewed,
            });
            FileContext::new(index, policy, review, build_code, pair, sites)
        })
        .collect();
    let usage = Usage::new(policy, build, sources, &files);
    let host_changes = baseline.map(Comparison::host_changes).unwrap_or_default();
    let hosts = HostContext::all(policy, review, build_code, &files, &host_changes);
    let context = BuildContext {
        policy,
        build,
        build_code,
        sources,
        files: &files,
        hosts: &hosts,
        baseline,
        review,
        usage,
    };

    let (outputs, ledger) = run_rules(&context);
    let mut outcome = Outcome { policy: policy.start.clone(), ..Outcome::default() };
    let mut untouched = 0;
    for output in outputs {
        untouched += output.untouched;
        outcome.findings.extend(output.findings);
        outcome.notes.extend(output.notes);
        outcome.excused += output.excused;
    }
    mark_namesakes(&mut outcome.findings, build);
    waivers::complete(&mut outcome.findings, &context);
    let unplaced =
        placement::place(&mut outcome.findings, policy, sources, review.changes.as_ref());
    outcome.diff = baseline.map(|it| Diff::new(it, &host_changes));
    outcome.notes.extend(notes::all(&context, outcome.diff.as_ref()));
    outcome.launches = LaunchCoverage::of(&context);
    outcome.notes.extend(outcome.launches.as_ref().and_then(LaunchCoverage::note));
    outcome.notes.extend(sources.note());
    if untouched > 0 {
        let count = prose::count(untouched, "lint finding");
        outcome.notes.push(format!("{count} in functions that the change does not touch"));
    }
    outcome.notes.extend(unplaced);
    // A rule may say the same of several files.
    let mut said = HashSet::new();
    outcome.notes.retain(|note| said.insert(note.clone()));
    outcome.checked = checked(&context, &outcome.findings);
    outcome.problems = sources.problems.clone();
    outcome.problems.extend(nothing_judged(&context, &ledger, &outcome.findings));
    outcome.problems.extend(build.demangling.refusal().map(Problem::new));
    outcome.requirements = ledger.tallies(policy);
    review.apply(&mut outcome, policy);
    outcome
}

fn mark_namesakes(findings: &mut [Finding], build: &Build) {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for place in build.files().iter().map(|file| &file.place).chain(build.without_code()) {
        *counts.entry(place.short()).or_default() += 1;
    }
    for finding in findings {
        let count = finding.place.as_ref().and_then(|place| counts.get(place.short()));
        finding.has_namesake = count.is_some_and(|&count| count > 1);
    }
}

/// Gives the outputs in the order of the rules.
fn run_rules<'a>(context: &'a BuildContext<'a>) -> (Vec<RuleOutput<'a>>, Ledger<'a>) {
    let mut by_rule: Vec<Vec<RuleOutput>> =
        ALL.par_iter().map(|rule| run_check(context, rule, &rule.check)).collect();
    let mut ledger = Ledger::default();
    for output in by_rule.iter_mut().flatten() {
        ledger.take_from(output);
    }
    for (&rule, outputs) in ALL.iter().zip(&mut by_rule) {
        if let Check::Ledger(check) = rule.check {
            let mut output = RuleOutput::new(rule);
            check(context, &ledger, &mut output);
            ledger.take_from(&mut output);
            outputs.push(output);
        }
    }
    (by_rule.into_iter().flatten().collect(), ledger)
}

fn run_check<'a>(
    context: &'a BuildContext<'a>,
    rule: &'static Rule,
    check: &Check,
) -> Vec<RuleOutput<'a>> {
    if !rule.runs_under(context.policy.requirements()) {
        return Vec::new();
    }
    let (mut outputs, of_build) = match *check {
        Check::File(of_file) => return run_on_each(context, rule, Some(of_file), None),
        Check::Host(of_host) => return run_on_each(context, rule, None, Some(of_host)),
        Check::FileAndHost(of_file, of_host) => {
            return run_on_each(context, rule, Some(of_file), Some(of_host));
        }
        Check::Ledger(_) => return Vec::new(),
        Check::Build(of_build) => (Vec::new(), of_build),
        Check::AndBuild(first, of_build) => (run_check(context, rule, first), of_build),
    };
    let mut output = RuleOutput::new(rule);
    of_build(context, &mut output);
    outputs.push(output);
    outputs
}

/// An output for each binary.
fn run_on_each<'a>(
    context: &'a BuildContext<'a>,
    rule: &'static Rule,
    of_file: Option<FileCheck>,
    of_host: Option<HostCheck>,
) -> Vec<RuleOutput<'a>> {
    let mut all: Vec<(&Place, Option<&FileContext>, Option<&HostContext>)> = Vec::new();
    if of_host.is_some() {
        all.extend(context.hosts.iter().map(|host| (host.place, host.file, Some(host))));
    }
    for file in context.files {
        if of_host.is_none() || file.code.file.inventory.host.is_none() {
            all.push((file.place(), Some(file), None));
        }
    }
    all.sort_by_key(|&(place, ..)| place);
    let outputs = all.into_par_iter().map(|(_, file, host)| {
        let mut output = RuleOutput::new(rule);
        if let Some(file) = file
            && let Some(check) = of_file
            && rule.runs_under(file.requirements())
        {
            check(file, &mut output);
        }
        if let Some(host) = host
            && let Some(check) = of_host
        {
            check(host, &mut output);
        }
        output
    });
    outputs.collect()
}

fn checked(context: &BuildContext, findings: &[Finding]) -> Checked {
    let policy = context.policy;
    let mut looked_at_kernels = policy.overrides.iter().any(|item| !item.kernels.is_empty());
    for rule in ALL {
        looked_at_kernels |=
            matches!(rule.reads, Reads::Figures | Reads::Stacks(_) | Reads::Everything(_))
                && rule.runs_under(policy.requirements());
    }
    let mut checked = Checked {
        skipped: context.build.skipped,
        sources: context.sources.files().count(),
        ..Checked::default()
    };
    // Under `archs` alone, a module is read only to name the kernels in a finding.
    let mut read_all_anyway = findings.iter().any(|finding| !finding.kernels.is_empty());
    for file in context.build.files() {
        checked.files.push(file.place.clone());
        checked.modules += file.inventory.modules.len();
        for module in &file.inventory.modules {
            read_all_anyway =
                read_all_anyway && (module.role == Role::Prelink || !module.may_hide_kernels());
        }
    }
    if looked_at_kernels || read_all_anyway {
        checked.kernels = Some(context.files.iter().map(|file| file.code.own_kernel_count()).sum());
    }
    checked
}

/// The ways in which a whole run could pass without having looked.
fn nothing_judged(
    context: &BuildContext,
    ledger: &Ledger,
    findings: &[Finding],
) -> Option<Problem> {
    let BuildContext { policy, build, files, usage, .. } = context;
    if !judges_artifacts(policy) {
        return None;
    }
    if !build.holds_code() {
        // A package that compiles its kernels at run time is judged on its host code.
        if ledger.has_judged_anything() {
            return None;
        }
        for finding in findings {
            if finding.is_fatal()
                || finding.level == Level::Error && finding.rule.id == no_device_code::RULE.id
            {
                return None;
            }
        }
        return Some(Problem::new("there is no device code to judge"));
    }
    let mut overrides = policy.overrides.iter().enumerate();
    let requires_something = policy.top.requirements().any(|setting| !setting.is(&LINT))
        || overrides.any(|(index, item)| {
            item.layer.requirements().next().is_some() && usage.is_used(index, item, ledger)
        });
    if !requires_something {
        let problem = Problem::new("no requirement applies to any device code");
        return Some(problem.with_hint("every override with one matches nothing"));
    }
    let baseline = policy.top.get(&BASELINE)?;
    if files.iter().any(|file| file.baseline.is_some()) {
        return None;
    }
    // The notes say which files were judged without it.
    if context.review.regressions != Regressions::Judged {
        return None;
    }
    let problem = Problem::new(format!("no file matches one in the baseline {}", baseline.value));
    let tie = context.baseline.and_then(|it| Some(it.ties().first()?.sentence()));
    let mut hint =
        tie.unwrap_or("files match by member path or file name, without their versions".into());
    if context.review.is_unreviewed {
        hint += &format!("; if they were renamed, {}", context.review.way_to_accept());
    }
    Some(problem.at(&baseline.setting.origin).with_hint(hint))
}
