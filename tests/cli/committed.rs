//! Files that are committed: ours, which must be current, and users', which must keep opening.

use serde_json::json;

use crate::forge::{Entry, Form, fatbin, in_repository};
use crate::support::{Scratch, check};

fn read(path: &str) -> String {
    std::fs::read_to_string(in_repository(path)).unwrap()
}

/// The files of which `snapshot-v1.lock` was taken.
fn version_1() -> Scratch {
    let scratch = Scratch::new();
    for name in [
        "sample.so",
        "resources/recursion-13.5.fatbin",
        "rdc/linked.so",
        "identity/original/libidentity.so",
        "identity/same-name.so",
        "containers/concat.fatbin",
        "releases/v1/libops.so",
    ] {
        scratch.copy(name, &format!("dist/{}", name.rsplit('/').next().unwrap()));
    }
    scratch.write("snapshot-v1.lock", read("tests/formats/snapshot-v1.lock"));
    scratch
}

#[test]
fn a_version_1_snapshot_still_matches_every_kernel() {
    let scratch = version_1();
    let diff = scratch.run("diff snapshot-v1.lock dist --format json").exits(0).json();
    assert_eq!(json!([diff["unchanged_files"], diff["files"]]), json!([7, []]));
    let policy = "baseline: snapshot-v1.lock\nlimits: {registers: 1, local: 0, shared: 0, code: 1}";
    scratch.check("dist", policy).passes();
    scratch.copy("releases/v2/libops.so", "dist/libops.so");
    assert_eq!(
        scratch.check("dist", "baseline: snapshot-v1.lock\ngrowth: {local: 0}").kernels("template"),
        "ops::gains_stack"
    );
}

#[test]
fn a_version_1_snapshot_says_what_it_cannot_judge() {
    let policy = "baseline: snapshot-v1.lock\nrules: {instruction-change: error}";
    let notes = version_1().check("dist", policy).passes().notes();
    assert!(notes.contains("take the snapshot again"), "{notes}");
}

/// `snapshot-v2.lock` was taken of these files.
#[test]
fn a_version_2_snapshot_keeps_its_classes_counts_and_host_needs() {
    let scratch = Scratch::new();
    for (fixture, name) in [
        ("whole/k.fatbin", "guarded"),
        ("changes-0/k.fatbin", "changes"),
        ("by-tile.fatbin", "tiles"),
        ("unknown-sm.fatbin", "new"),
    ] {
        scratch.copy(&format!("code/{fixture}"), &format!("dist/{name}.fatbin"));
    }
    scratch.copy("host/driver.so", "dist/kernels.so");
    scratch.copy("containers/host-imports.so", "dist/front.so");
    scratch.write("v2.lock", read("tests/formats/snapshot-v2.lock"));
    let diff = scratch.run("diff v2.lock dist --format json").exits(0).json();
    assert_eq!(json!([diff["unchanged_files"], diff["files"], diff["hosts"]]), json!([5, [], []]));
    let policy = "baseline: v2.lock\nrules: {instruction-change: error}";
    scratch.check("dist", policy).passes();
    scratch.copy("code/emptied/k.fatbin", "dist/guarded.fatbin");
    scratch.copy("code/changes-1/k.fatbin", "dist/changes.fatbin");
    scratch.copy("host/plain.so", "dist/front.so");
    scratch.check("dist", policy).fails("lost-coverage instruction-change new-dependency");
}

/// The files of which `snapshot-v3.lock` was taken.
fn version_3() -> Scratch {
    let scratch = Scratch::new();
    for (fixture, name) in [
        ("load/dead-750/k.so", "dead.so"),
        ("load/barriers-8/k.fatbin", "barriers.fatbin"),
        ("load/with-string/k.so", "string.so"),
        ("load/stacks-12.9.fatbin", "stacks.fatbin"),
        ("containers/lz4-12.9.fatbin", "ops_cuda129.fatbin"),
        ("containers/stored.fatbin", "ops_cuda130.fatbin"),
        ("containers/host-imports.so", "front.so"),
    ] {
        scratch.copy(fixture, &format!("dist/{name}"));
    }
    scratch.write("v3.lock", read("tests/formats/snapshot-v3.lock"));
    scratch
}

#[test]
fn a_version_3_snapshot_keeps_what_decides_a_load() {
    let scratch = version_3();
    let diff = scratch.run("diff v3.lock dist --format json").exits(0).json();
    assert_eq!(json!([diff["unchanged_files"], diff["files"], diff["hosts"]]), json!([6, [], []]));
    assert_eq!(scratch.check("dist", "baseline: v3.lock").passes().notes(), "");
    scratch.copy("load/dead-800/k.so", "dist/dead.so");
    scratch.check("dist", "baseline: v3.lock").passes();
    scratch.copy("load/barriers-80/k.fatbin", "dist/barriers.fatbin");
    scratch.run("diff v3.lock dist").exits(0).says("barriers.fatbin");
}

#[test]
fn fields_of_a_later_release_are_passed_over() {
    let later = read("tests/formats/snapshot-v2.lock")
        .replace("facts code", "facts code more\nnew-line 1")
        .replace(" | ", " new-word=y | ")
        .replace(",class=", ",new-field=x,class=");
    let is_fact =
        |line: &&str| !(line.is_empty() || line.starts_with('#') || line.starts_with("end "));
    let facts = String::from_iter(
        later.lines().map(str::trim).filter(is_fact).flat_map(|line| [line, "\n"]),
    );
    let scratch = Scratch::new();
    scratch.write("later.lock", format!("{facts}end {:08x}\n", crc32fast::hash(facts.as_bytes())));
    scratch.write("v2.lock", read("tests/formats/snapshot-v2.lock"));
    scratch.run("diff v2.lock later.lock").exits(0).says("no change in 5 files");
}

#[test]
fn a_version_1_policy_keeps_its_meaning() {
    let (scratch, policy) = (version_1(), read("tests/formats/policy-v1.yml"));
    scratch.write("src/k.cu", "__global__ void k() {}");
    scratch.check("--today 2027-06-30", &policy).passes();
    scratch
        .check("--today 2027-07-01", &policy)
        .fails("expired-override unsupported-gpu missing-arch");
    scratch.copy("releases/v2/libops.so", "dist/libops.so");
    scratch
        .check("--today 2027-06-30", &policy)
        .fails("local-memory resource-growth missing-kernel");
}

fn starting_point(name: &str, fixture: &str, rules: &str) {
    check(fixture, &read(&format!("policies/{name}.yml")))
        .gives(i32::from(!rules.is_empty()), rules);
}

#[test]
fn minimal() {
    starting_point("minimal", "containers/library.so", "");
    starting_point("minimal", "coverage/no-ptx.fatbin", "missing-ptx");
}

#[test]
fn release_wheel() {
    let policy = read("policies/release-wheel.yml");
    for (ours, status, rules) in
        [("sample.so", 0, ""), ("containers/library.so", 1, "missing-arch missing-ptx")]
    {
        let (scratch, files) =
            (Scratch::new(), [ours, "coverage/no-ptx.fatbin"].map(crate::forge::fixture));
        scratch.write(
            "dist/ops-1.0.whl",
            crate::pack::zip(&[("ops/_C.so", &files[0]), ("ops.libs/v.so", &files[1])]),
        );
        scratch.check("", &policy).gives(status, rules);
    }
}

#[test]
fn strict_kernels() {
    starting_point("strict-kernels", "coverage/complete.so", "");
    starting_point("strict-kernels", "sample.so", "local-memory");
    starting_point("strict-kernels", "launch/one-sm-heavy.fatbin", "registers low-occupancy");
}

#[test]
fn datacentre() {
    starting_point("datacentre", "resources/13.5.fatbin", "");
    starting_point("datacentre", "containers/library.so", "jit-only driver-too-old");
}

#[test]
fn consumer() {
    starting_point("consumer", "sample.so", "");
    starting_point("consumer", "coverage/dropped-sm75.so", "unsupported-gpu driver-too-old");
}

#[test]
fn vllm() {
    starting_point("vllm", "coverage/dropped-sm75.so", "unsupported-gpu unused-override");
}

#[test]
fn jetson() {
    let scratch = Scratch::new();
    let orin =
        vec![Entry::cubin("coverage/with-sm87.fatbin", 87), Entry::working_ptx("87", &["scale"])];
    scratch.write("k.fatbin", fatbin(&[orin], Form::Stored));
    scratch.check("k.fatbin", &read("policies/jetson.yml")).passes();
    starting_point("jetson", "coverage/without-sm87.fatbin", "uncertain-gpu unsupported-gpu");
}

#[test]
fn generated_files_are_current() {
    for (command, path) in
        [("explain", "docs/rules.md"), ("schema", "policies/cudagate.schema.json")]
    {
        let generated = Scratch::new().run(command).exits(0).stdout;
        assert!(generated == read(path), "run `cargo run -- {command} > {path}`");
    }
}
