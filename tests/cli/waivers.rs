//! The override that a finding prints, and `init --update`.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use crate::support::{Report, Scratch, list, text};

const FIXTURES: [&str; 14] = [
    "sample.so",
    "coverage/complete.so",
    "coverage/dropped-sm75.so",
    "coverage/one-unit-fewer.so",
    "coverage/no-ptx.fatbin",
    "releases/v1/libops.so",
    "releases/v2/libops.so",
    "releases/v1-newer-toolkit/libops.so",
    "code/by-tile.fatbin",
    "code/causes-13.5.fatbin",
    "code/emptied/k.fatbin",
    "code/no-suffix/k.fatbin",
    "code/idioms-13.5.fatbin",
    "launch/wrong.fatbin",
];

const REQUIREMENTS: [&str; 11] = [
    "archs: 7.5 8.0 9.0+PTX",
    "gpus: [V100, T4, A100, L4, H100, B200]\njit: false",
    "require-ptx: true",
    "limits: {registers: 24, local: 0, shared: 100, code: 1000}",
    "stubs: false",
    "driver: 535",
    "min-occupancy: 70%",
    "size: {device-code: 2KB}",
    "require-files: gone.*.so",
    "require-kernels: 'gone::*'",
    "allowed-archs: 80",
];

/// Names that a careless glob would not tell apart.
const NAMES: [&str; 3] = ["a/libops.so", "b/libops.so", "a/libops_cuda[1].so"];

fn project() -> impl Strategy<Value = (Vec<&'static str>, Vec<&'static str>)> {
    (prop::collection::vec(select(&FIXTURES[..]), 1..=3), subsequence(&REQUIREMENTS[..], 1..=3))
}

fn build(fixtures: &[&str], requirements: &[&str]) -> (Scratch, String) {
    let scratch = Scratch::new();
    for (fixture, name) in fixtures.iter().zip(NAMES) {
        scratch.copy(fixture, &format!("dist/{name}"));
    }
    (scratch, format!("artifacts: dist\n{}\n", requirements.join("\n")))
}

/// Each kernel's part in a finding. An override can regroup the findings that it leaves.
fn facts(finding: &Value) -> BTreeSet<String> {
    let or_nothing =
        |key: &str| Some(list(&finding[key])).filter(|it| !it.is_empty()).unwrap_or(&[Value::Null]);
    let mut facts = BTreeSet::new();
    for kernel in or_nothing("kernels") {
        for missing in or_nothing("missing") {
            let image = if missing.is_null() { &kernel["image"] } else { missing };
            let about = if kernel.is_null() { &finding["message"] } else { &kernel["name"] };
            facts.insert(format!("{} {} {about} {image}", finding["rule"], finding["file"]));
        }
    }
    facts
}

fn all_facts(report: &Report) -> BTreeSet<String> {
    report.findings().iter().filter(|it| it["rule"] != "idle-requirement").flat_map(facts).collect()
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn an_override_removes_its_finding_and_hides_no_other((fixtures, requirements) in project(), which in 0..100usize) {
        let (scratch, policy) = build(&fixtures, &requirements);
        let before = scratch.check("", &policy);
        let offers = Vec::from_iter(before.findings().iter().filter(|it| it["override"].is_string()));
        for finding in offers.iter().cycle().skip(which).take(offers.len().min(3)) {
            let after = scratch.check("", &format!("{policy}overrides:\n{}\n", text(&finding["override"])));
            prop_assert!(after.status < 2 && after.findings().iter().all(|it| it["rule"] != "unused-override"), "{finding:#}{after}");
            let (own, left) = (facts(finding), all_facts(&after));
            prop_assert!(own.is_disjoint(&left), "{finding:#}{after}");
            // A driver that is new enough for one need is so for the older needs of the same code.
            let is_older_need = |fact: &&String| fact.starts_with(&format!("\"driver-too-old\" {}", finding["file"])) && finding["rule"] == "driver-too-old";
            let hidden = Vec::from_iter(all_facts(&before).difference(&left).filter(|it| !own.contains(*it) && !is_older_need(it)).cloned());
            prop_assert!(hidden.is_empty(), "{finding:#}{hidden:?}");
        }
    }

    #[test]
    fn a_build_passes_its_updated_policy((fixtures, requirements) in project()) {
        let (scratch, policy) = build(&fixtures, &requirements);
        scratch.write("cudagate.yml", &policy);
        scratch.run("init --update").exits(0);
        let updated = scratch.read("cudagate.yml");
        prop_assert!(updated.starts_with(&policy) && !updated.contains(": off"), "{updated}");
        scratch.run("check").exits(0);
        scratch.run("init --update").exits(0).says("unchanged");
    }
}

#[test]
fn an_update_keeps_every_line_however_the_policy_is_saved() {
    let item = "- kernels: scale # mine\n  jit: true\n";
    let indented = format!("    {}", item.trim_end().replace('\n', "\n    "));
    for policy in [
        "archs: 75 80".to_owned(),
        "---\narchs: 75 80\n...\n".into(),
        format!("# why\noverrides: # some\n{item}\n# next\narchs: 75 80\n"),
        format!("archs: 75 80\n'overrides':\n{indented}"),
        format!("\u{feff}overrides:\n{item}archs: 75 80\n").replace('\n', "\r\n"),
    ] {
        let scratch = Scratch::with(&["coverage/dropped-sm75.so"]);
        scratch.write(".github/cudagate.yml", &policy);
        scratch.run("init --update coverage").exits(0).says("accepted missing-arch").says("reason");
        let updated = scratch.read(".github/cudagate.yml");
        let mut lines = updated.lines();
        assert!(policy.lines().all(|line| lines.any(|it| it == line)), "{updated}");
        assert!(
            updated.contains("except: {archs: sm_75}") && updated.contains("reason: TODO"),
            "{updated}"
        );
        assert_eq!(
            updated.matches("\r\n").count() == updated.matches('\n').count(),
            policy.contains('\r')
        );
        scratch.run("check coverage").exits(0);
        // What was accepted is one architecture.
        scratch.run("check coverage --archs 75,100").exits(1);
    }
}

#[test]
fn an_update_that_cannot_be_made_changes_nothing() {
    for (fixture, policy, status, cause) in [
        ("coverage/dropped-sm75.so", "{archs: 75}", 2, "without changing its lines"),
        (
            "coverage/dropped-sm75.so",
            "archs: 75\noverrides: [{sm: 80, stubs: true}]",
            2,
            "without changing its lines",
        ),
        ("host/no-device-link.so", "archs: 70", 1, "unloadable"),
    ] {
        let scratch = Scratch::new();
        scratch.copy(fixture, "ops.so");
        scratch.write("cudagate.yml", policy);
        scratch.run("init --update ops.so").exits(status).says(cause);
        assert_eq!(scratch.read("cudagate.yml"), policy);
    }
    Scratch::new().run("init --update").exits(2).says("no policy to update");
}

#[test]
fn an_update_accepts_what_changed_since_a_baseline() {
    for new in ["v2", "v1-without-sm75"] {
        let scratch =
            Scratch::with(&["releases/v1/libops.so", &format!("releases/{new}/libops.so")]);
        let policy = "baseline: releases/v1\ngrowth: {registers: 0, local: 0, size: 0, occupancy: 0}\nrules: {lost-kernel: error}\n";
        assert_eq!(scratch.check(&format!("releases/{new}"), policy).status, 1);
        scratch.run(&format!("init --update releases/{new}")).exits(0);
        scratch.run(&format!("check releases/{new}")).exits(0);
    }
}

#[test]
fn code_that_is_tied_to_one_gpu_is_probably_meant_for_it() {
    let cure =
        |fixture| text(&crate::support::check(fixture, "gpus: T4").only()["help"]).to_owned();
    assert!(cure("code/suffix/k.fatbin").starts_with("this code is built only for sm_90a"));
    assert!(cure("code/no-suffix/k.fatbin").starts_with("add `7.5`"));
}

#[test]
fn a_module_is_named_by_its_source_file() {
    let scratch = Scratch::new();
    scratch.copy("identity/original/libidentity.so", "k.fatbin");
    scratch.run("check k.fatbin --archs 100").exits(1).says("1 module (identity.cu) built for");
}

#[test]
fn exclude_on_the_command_line_adds_to_the_policy() {
    let scratch = Scratch::with(&[
        "coverage/complete.so",
        "coverage/dropped-sm75.so",
        "coverage/one-unit-fewer.so",
    ]);
    let policy = "archs: 75\nexclude: dropped-*";
    scratch.check("coverage", policy).fails("missing-arch");
    scratch.check("coverage --exclude one-*", policy).passes();
}
