//! Snapshots, baselines and diffs.

use serde_json::json;

use crate::forge::{self, fixture};
use crate::pack::zip;
use crate::support::{Report, Scratch, list};

/// Checks `new` against `old`, both as an artifact and as its snapshot, which must agree.
pub fn against(old: &str, new: &str, policy: &str) -> Report {
    let scratch = Scratch::new();
    scratch.copy(old, "old/lib.so");
    scratch.copy(new, "new/lib.so");
    scratch.run("snapshot old -o old.lock").exits(0);
    let [direct, saved] = ["old/lib.so", "old.lock"]
        .map(|baseline| scratch.check("new", &format!("{policy}\nbaseline: {baseline}")));
    assert_eq!((direct.status, direct.kernels("name")), (saved.status, saved.kernels("name")));
    saved
}

fn since_v1(new: &str, policy: &str) -> Report {
    against("releases/v1/libops.so", &format!("releases/{new}/libops.so"), policy)
}

const STRICT: &str = "growth: {registers: 0, local: 0, shared: 0}";

#[test]
fn a_build_passes_against_itself() {
    for name in [
        "sample.so",
        "resources/recursion-13.5.fatbin",
        "rdc/linked.so",
        "identity/same-name.so",
        "containers/concat.fatbin",
        "containers/embedded.so",
    ] {
        against(name, name, "growth: {registers: 0, local: 0, shared: 0, size: 0}\nlimits: {registers: 1, local: 0}").passes();
    }
}

#[test]
fn growth_past_the_tolerance() {
    since_v1("v2", "").passes();
    let report = since_v1("v2", "growth: {local: 0}").fails("resource-growth");
    assert_eq!([report.kernels("template"), report.kernels("actual")], ["ops::gains_stack", "256"]);
    since_v1("v2", "growth: {local: 256}").passes();
    for (tolerance, templates) in [
        ("3", "ops::gains_few_registers ops::gains_many_registers ops::tiled"),
        ("8", "ops::gains_many_registers ops::tiled"),
        ("70%", "ops::tiled"),
        ("48", ""),
    ] {
        assert_eq!(
            since_v1("v2", &format!("growth: {{registers: {tolerance}}}")).kernels("template"),
            templates
        );
    }
    since_v1("v2", "growth: {size: 5%}").fails("resource-growth");
    since_v1("v2", "growth: {size: 1MB}").passes();
}

#[test]
fn a_new_instantiation_is_held_to_its_templates_worst() {
    let names = since_v1("v2", "growth: {registers: 0}").kernels("name");
    assert!(names.contains("tiledILi96E") && !names.contains("tiledILi32E"), "{names}");
}

#[test]
fn a_baseline_excuses_limits_that_are_no_worse_but_never_coverage() {
    let report = since_v1("v2", "limits: {local: 0}").fails("local-memory");
    assert_eq!(report.kernels("template"), "ops::gains_stack");
    assert_eq!(report.json["summary"]["excused"], 1);
    since_v1("v1", "archs: 70\ngpus: A100\ndriver: 470").fails("missing-arch driver-too-old");
}

#[test]
fn lost_coverage_and_a_raised_driver() {
    let report = since_v1("v1-without-sm75", "").fails("lost-coverage");
    assert_eq!(report.only()["missing"], json!(["sm_75"]));
    against("releases/v1-without-sm75/libops.so", "releases/v1/libops.so", STRICT).passes();
    since_v1("v1-newer-toolkit", STRICT).gives(0, "driver-raised");
    against("releases/v1-newer-toolkit/libops.so", "releases/v1/libops.so", STRICT).passes();
    against("containers/lz4-12.9.fatbin", "containers/zstd-12.9.fatbin", "")
        .gives(0, "driver-raised");
}

#[test]
fn kernels_keep_their_identity_across_builds() {
    let scratch = Scratch::new();
    let path = |build| format!("identity/{build}/libidentity.so");
    let changes = |build| {
        [path("original"), path(build)].iter().for_each(|name| scratch.copy(name, name));
        let diff =
            scratch.run(&format!("diff {} {} --format json", path("original"), path(build))).json();
        ["added", "removed"].map(|key| diff["files"][0][key].to_string())
    };
    assert_eq!(changes("moved"), ["[]", "[]"]);
    // The device link drops the one kernel that nothing launches.
    assert_eq!(changes("rdc"), ["[]", r#"[{"template":"takes_cub_type","kernels":1}]"#]);
    for name in ["anonymous", "file_local", "takes_cub_type", "apply"] {
        assert!(!changes("other-toolkit").concat().contains(name), "{name}");
    }
    against(&path("original"), &path("moved"), STRICT).passes();
    // The device link takes one kernel from 40 registers to 70.
    assert_eq!(
        against(&path("original"), &path("rdc"), "growth: {registers: 8}").kernels("actual"),
        "70"
    );
}

#[test]
fn files_match_without_version_abi_tag_or_hash() {
    let scratch = Scratch::new();
    for (release, abi, hash) in [("v1", "311", "0a1b2c3d"), ("v2", "312", "9f8e7d6c")] {
        let library = fixture(&format!("releases/{release}/libops.so"));
        let names = [
            format!("ops/_C.cpython-{abi}-x86_64-linux-gnu.so"),
            format!("ops.libs/libk-{hash}.so.{abi}"),
        ];
        scratch
            .write(&format!("{release}.whl"), zip(&[(&names[0], &library), (&names[1], &library)]));
    }
    let report =
        scratch.check("v2.whl", "baseline: v1.whl\ngrowth: {local: 0}").fails("resource-growth");
    assert_eq!(report.findings().len(), 2);
    scratch.copy("sample.so", "sample.so");
    assert_eq!(scratch.check("sample.so", "baseline: v1.whl").status, 2);
}

#[test]
fn a_changed_kernel_is_a_changed_line() {
    let scratch = Scratch::with(&["releases/v1/libops.so", "releases/v2/libops.so"]);
    let [old, new] = ["v1", "v2"].map(|release| {
        scratch.run(&format!("snapshot releases/{release} -o a.lock")).exits(0);
        scratch.read("a.lock")
    });
    let is_kept =
        |kernel| old.lines().filter(|line| line.contains(kernel)).all(|line| new.contains(line));
    assert!(old.contains("unchanged") && is_kept("unchanged") && !is_kept("gains_stack"));
}

#[test]
fn a_snapshot_survives_windows_and_refuses_damage() {
    let scratch = Scratch::with(&["sample.so"]);
    scratch.run("snapshot sample.so -o a.lock").exits(0);
    let whole = scratch.read("a.lock");
    let with = |text: &str| {
        scratch.write("b.lock", text);
        scratch.run("check sample.so --baseline b.lock --max-local 0")
    };
    with(&format!("\u{feff}{}", whole.replace('\n', "\r\n"))).exits(0);
    with(&whole.replacen("snapshot 3", "snapshot 4", 1)).exits(2).says("newer");
    with(&whole.replacen("=1024,", "=9024,", 1)).exits(2).says("damaged");
    with(&format!("<<<<<<< HEAD\n{whole}")).exits(2);
    with("").exits(2);
    for line in whole.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        with(&whole.replacen(&format!("{line}\n"), "", 1)).exits(2);
    }
}

#[test]
fn no_snapshot_is_taken_of_what_was_not_read_whole() {
    let scratch = Scratch::with(&["sample.so"]);
    scratch.write("cut.so", &forge::fixture("sample.so")[..30_000]);
    scratch.run("snapshot sample.so cut.so -o a.lock").exits(2).says("cut.so");
    assert!(!scratch.path("a.lock").exists());
}

#[test]
fn diff_tells_what_changed() {
    let releases = ["v1", "v2", "v1-without-sm75", "v1-newer-toolkit"]
        .map(|name| format!("releases/{name}/libops.so"));
    let scratch = Scratch::with(&releases.each_ref().map(String::as_str));
    let diff = |new, format| {
        scratch.run(&format!("diff releases/v1 releases/{new} --format {format}")).exits(0)
    };
    assert_eq!(diff("v1", "json").json()["files"], json!([]));
    let file = &diff("v2", "json").json()["files"][0];
    assert_eq!(file["kernels"], json!({"old": 7, "new": 9}));
    assert_eq!(file["renamed"], json!([{"old": "ops::removed", "new": "ops::added"}]));
    let figure = |template| {
        &list(&file["resources"]).iter().find(|item| item["template"] == template).unwrap()["figure"]
    };
    assert_eq!(*figure("ops::gains_many_registers"), json!({"old": 48, "new": 80}));
    for format in ["text", "markdown", "json"] {
        assert!(
            !diff("v2", format)
                .says("gains_stack")
                .says("ops::added")
                .stdout
                .contains("ops::unchanged")
        );
        diff("v1-without-sm75", format).says("sm_75");
        diff("v1-newer-toolkit", format).says("580");
    }
}
