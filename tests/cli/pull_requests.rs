//! `--changes`, `--accept-changes`, the comment, and the commands that refresh a lock.

use crate::forge::fixture;
use crate::support::{Report, Scratch, list, text};

const GROWTH: &str = "baseline: releases/v1\ngrowth: {registers: 8, local: 0}\n";

fn releases() -> Scratch {
    Scratch::with(&[
        "releases/v1/libops.so",
        "releases/v2/libops.so",
        "releases/v1-without-sm75/libops.so",
    ])
}

fn source(name: &str) -> String {
    String::from_utf8(fixture(&format!("../src/{name}"))).unwrap()
}

fn line_of(source: &str, text: &str) -> usize {
    source.lines().position(|line| line.contains(text)).unwrap() + 1
}

fn adding(path: &str, lines: &[usize]) -> String {
    let hunks = lines.iter().map(|line| format!("@@ -{},0 +{line} @@\n+text\n", line - 1));
    format!("--- a/{path}\n+++ b/{path}\n{}", String::from_iter(hunks))
}

fn line_of_finding(report: &Report, kernel: &str) -> usize {
    let finding =
        report.findings().iter().find(|it| text(&it["message"]).contains(kernel)).unwrap();
    finding["location"]["line"].as_u64().unwrap() as usize
}

#[test]
fn a_finding_lands_on_the_changed_line_that_explains_it_best() {
    let scratch = Scratch::with(&["code/signals-0/k.fatbin", "code/signals-1/k.fatbin"]);
    let code = source("code/signals.cu");
    scratch.write("code/signals.cu", &code);
    let [wide, narrow, inlined, definition] =
        ["first[T] = v", "(short *)second", "at += T", "KERNEL gains_division_64"]
            .map(|it| line_of(&code, it));
    for (kernel, changed, expected) in [
        ("narrows_stores", vec![wide, narrow], narrow),
        ("narrows_stores", vec![wide, inlined], wide),
        ("gains_division_64", vec![wide, inlined], inlined),
        ("gains_division_64", vec![wide], definition),
    ] {
        let diff = adding("code/signals.cu", &changed);
        for saved in [diff.clone(), format!("\u{feff}{}", diff.replace('\n', "\r\n"))] {
            scratch.write("a.diff", saved);
            let report =
                scratch.check("code/signals-1 --changes a.diff", "baseline: code/signals-0");
            assert_eq!(line_of_finding(&report, kernel), expected);
        }
    }
}

#[test]
fn lint_keeps_to_the_functions_that_a_change_touches() {
    let scratch = Scratch::new();
    let kernel = |name| {
        format!(
            "__global__ void {name}(float *p) {{\n  *p = 1;\n  if (threadIdx.x < 16) __syncthreads();\n}}\n"
        )
    };
    scratch.write("a.cu", kernel("first") + &kernel("second"));
    assert_eq!(scratch.check("", "lint: true").findings().len(), 2);
    scratch.write("a.diff", adding("a.cu", &[6]));
    let report = scratch.check("--changes a.diff", "lint: true");
    assert_eq!(report.only()["location"]["line"], 7);
    assert!(report.notes().contains("1 lint finding in functions that the change does not touch"));
    for (diff, status) in [("", 0), ("a.cu\n", 2), ("+++ b/a.cu\n@@ nonsense\n", 2)] {
        scratch.write("a.diff", diff);
        scratch.run("check --changes a.diff --deny-warnings").exits(status);
    }
}

#[test]
fn accepting_changes_keeps_them_in_sight_and_lifts_no_stated_requirement() {
    let scratch = releases();
    let failed = scratch.check("releases/v2", GROWTH).fails("resource-growth");
    let accepted = scratch.check("releases/v2 --accept-changes --deny-warnings", GROWTH).passes();
    assert_eq!(list(&accepted.json["accepted"]), failed.findings());
    scratch.run("check releases/v2 --accept-changes").exits(0).says("accepted resource-growth");
    scratch.check("releases/v2 --warn-changes --deny-warnings", GROWTH).gives(0, "resource-growth");
    scratch.check("releases/v2 --accept-changes --max-local 200", GROWTH).fails("local-memory");

    let dropped = "releases/v1-without-sm75 --accept-changes";
    scratch.check(dropped, "{baseline: releases/v1, gpus: A100}").passes();
    scratch.check(dropped, "{baseline: releases/v1, gpus: T4}").fails("unsupported-gpu");
    scratch.check(dropped, "{baseline: releases/v1, archs: 75}").fails("missing-arch");
}

#[test]
fn an_unreviewed_baseline_excuses_nothing_and_none_skips_growth() {
    let scratch = releases();
    let policy = format!("{GROWTH}limits: {{local: 0}}");
    scratch.check("releases/v1", &policy).passes();
    scratch.check("releases/v1 --unreviewed-baseline", &policy).fails("local-memory");
    scratch.check("releases/v2 --no-baseline", &policy).fails("local-memory");
    scratch.check("releases/v2 --no-baseline", GROWTH).gives(2, "");
    let first = scratch.check("releases/v2 --no-baseline --snapshot a.lock", GROWTH).passes();
    assert!(first.notes().contains("`growth` was not judged"));
    scratch.run("snapshot releases/v2 -o b.lock").exits(0);
    assert_eq!(scratch.read("a.lock"), scratch.read("b.lock"));
}

#[test]
fn sources_without_a_launch_do_not_fail_the_run_that_saves_the_first_snapshot() {
    let scratch = releases();
    scratch.write("ops.cu", "__global__ void unchanged(float *data, int pick) {}\n");
    let line = "releases/v2 --no-baseline --snapshot a.lock --deny-warnings";
    scratch.check(line, &format!("{GROWTH}sources: ops.cu")).passes();
    scratch.check(line, "sources: ops.cu").fails("idle-requirement");
}

#[test]
fn the_comment_is_empty_unless_something_changed() {
    let scratch = releases();
    scratch.write("cudagate.yml", format!("{GROWTH}archs: 100"));
    let comment = |line: &str| scratch.run(&format!("check {line} --format comment")).exits(1);
    assert_eq!(comment("releases/v1").stdout, "");
    comment("releases/v2")
        .says("#### Worse")
        .says("gains_stack")
        .says("#### Other errors")
        .says("#### Size");
    comment("releases/v1 --baseline releases/v2")
        .says("#### Better\n\n- `ops::gains_stack`: local 256 B to 0 B");
    comment("releases/v1 --baseline releases/v1-without-sm75").says("7 kernels gained sm_75");

    scratch.copy("code/changes-0/k.fatbin", "old/k.fatbin");
    scratch.copy("code/signals-0/k.fatbin", "new/k.fatbin");
    comment("new --baseline old")
        .says("#### New kernels")
        .says("4,096 B of")
        .says("`gains_async_copy`: ");
}

#[test]
fn a_cure_that_refreshes_the_lock_runs_as_typed() {
    for (flags, policy) in [
        ("", "artifacts: a b\nbaseline: ci/ops.lock\nexclude: cut.so\n"),
        ("'a b/libops.so' --baseline ci/ops.lock", ""),
    ] {
        let scratch = Scratch::new();
        scratch.write("cudagate.yml", format!("{policy}growth: {{local: 0}}"));
        scratch.write("ci/README", "");
        scratch.write("a b/cut.so", &fixture("sample.so")[..5000]);
        scratch.copy("releases/v1/libops.so", "a b/libops.so");
        let check = || scratch.shell(&format!("\"$0\" check {flags} --format json"));
        check().exits(2).says("cudagate snapshot");
        scratch.shell("\"$0\" snapshot 'a b/libops.so' -o ci/ops.lock").exits(0);
        scratch.copy("releases/v2/libops.so", "a b/libops.so");
        let report = check().exits(1).report();
        if flags.is_empty() {
            scratch.run("diff").exits(0).says("gains_stack");
        }
        let cure = text(&report.findings()[0]["help"]);
        let command = cure.split('`').find_map(|it| it.strip_prefix("cudagate ")).unwrap();
        scratch.shell(&format!("\"$0\" {command}")).exits(0);
        check().exits(0);
    }
}

#[test]
fn a_conflict_in_a_lock_is_named() {
    let scratch = releases();
    scratch.run("snapshot releases/v1").exits(0);
    let lock = scratch.read("cudagate.lock");
    for merged in
        [lock.replace("\nend ", "\n<<<<<<< HEAD\nend "), format!("<<<<<<< HEAD\n{lock}=======\n")]
    {
        scratch.write("cudagate.lock", merged);
        scratch.run("check releases/v1 --baseline cudagate.lock").exits(2).says("merge conflict");
    }
    scratch.run("snapshot releases/v1").exits(0);
}

#[test]
fn each_build_is_judged_at_its_own_launch() {
    let scratch = Scratch::with(&["launch/wrong.fatbin"]);
    let launch = |bytes| {
        scratch.write("a.cu", format!("void run(float *p) {{ light<<<1, 512, {bytes}>>>(p); }}"))
    };
    scratch.write(
        "cudagate.yml",
        "artifacts: launch\nsources: a.cu\nbaseline: a.lock\ngrowth: {occupancy: 0}",
    );
    launch(0);
    scratch.run("snapshot").exits(0);
    scratch.run("check").exits(0);
    launch(48000);
    scratch.run("check").exits(1).says("occupancy-drop").says("a.cu:1");
    scratch.run("snapshot").exits(0);
    launch(0);
    scratch.run("check").exits(0);
}
