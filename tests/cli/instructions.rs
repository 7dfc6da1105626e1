//! Instruction counts, and the changes in them that cost speed.

use crate::forge::expected;
use crate::support::{Scratch, inspected, list, text};

const GATED: &str = "baseline: old.lock\nrules: {instruction-change: error}";

/// In the order of their gravity.
const CHANGED: [(&str, &str); 6] = [
    ("loses_tensor", "tensor"),
    ("gains_fp64", "fp64"),
    ("loses_wide_loads", "wide-loads"),
    ("gains_malloc", "malloc"),
    ("gains_printf", "printf"),
    ("gains_assert", "assert"),
];

/// With a snapshot of the first build.
fn builds(file: &str, others: &[u8]) -> Scratch {
    let scratch = Scratch::new();
    for build in [0].iter().chain(others) {
        scratch.copy(&format!("code/changes-{build}/{file}"), &format!("{build}/{file}"));
    }
    scratch.run("snapshot 0 -o old.lock").exits(0);
    scratch
}

#[test]
fn counts_equal_those_of_nvdisasm() {
    let rows = expected("counts.tsv");
    assert!(rows.len() > 50);
    for rows in rows.chunk_by(|a, b| a[0] == b[0]) {
        let kernels = inspected(&rows[0][0]);
        for row in rows {
            let is_it = |(image, kernel): &&(String, serde_json::Value)| {
                *image == row[1] && kernel["name"] == row[2]
            };
            let counts = kernels.iter().find(is_it).unwrap().1["counts"].as_object().unwrap();
            assert_eq!(
                Vec::from_iter(counts.values().map(|count| count.to_string())),
                row[3..],
                "{row:?}"
            );
        }
    }
}

#[test]
fn each_kind_gained_or_lost_is_a_finding_in_cubins_and_in_ptx() {
    for file in ["k.fatbin", "k.ptx"] {
        let scratch = builds(file, &[1]);
        let report = scratch.check("1", GATED).fails("instruction-change");
        let names =
            Vec::from_iter(report.findings().iter().map(|it| text(&it["kernels"][0]["name"])));
        assert_eq!(names, CHANGED.map(|(name, _)| name), "{file}");
        scratch.check("0", GATED).passes();

        let diff = scratch.run("diff old.lock 1 --format json").json();
        let changes = list(&diff["files"][0]["instructions"]).iter();
        let changes = changes.map(|change| (text(&change["template"]), text(&change["kind"])));
        // `loses_wide_loads` narrows its stores too.
        assert_eq!(Vec::from_iter(changes.filter(|it| it.1 != "wide-stores")), CHANGED, "{file}");
    }
}

#[test]
fn a_count_that_only_drifts_is_no_change_and_neither_is_a_gain() {
    let scratch = builds("k.fatbin", &[1, 2]);
    scratch.check("2", GATED).passes();
    scratch.check("0", "baseline: '1'\nrules: {instruction-change: error}").passes();
}

#[test]
fn most_are_warnings_and_a_level_in_the_policy_holds_for_all() {
    let scratch = builds("k.fatbin", &[1]);
    let report = scratch.check("1", "baseline: old.lock").gives(0, "instruction-change");
    assert!(report.findings().iter().all(|it| it["kernels"][0]["name"] != "gains_assert"));
    let notes = report.notes();
    assert!(notes.contains("`gains_assert` gained an assert"), "{notes}");
    // `loses_tensor` needs 12 registers fewer.
    assert!(!notes.contains("improved"), "{notes}");
    let off = "baseline: old.lock\ngrowth: {shared: 0}\nrules: {instruction-change: off}";
    assert_eq!(scratch.check("1", off).notes(), "");
    let one = "baseline: old.lock\noverrides: [{kernels: gains_fp64, rules: {instruction-change: error}}]";
    let report = scratch.check("1", one);
    let errors = report.findings().iter().filter(|it| it["level"] == "error");
    assert_eq!(Vec::from_iter(errors.map(|it| text(&it["kernels"][0]["name"]))), ["gains_fp64"]);
}

#[test]
fn each_signal_is_found_and_its_sound_neighbour_is_not() {
    let scratch = Scratch::with(
        &["0", "1", "2", "fast"]
            .map(|it| format!("code/signals-{it}/k.fatbin"))
            .each_ref()
            .map(String::as_str),
    );
    let signals = |old: &str, new: &str| {
        let diff = scratch
            .run(&format!("diff code/signals-{old} code/signals-{new} --format json"))
            .json();
        let found = list(&diff["files"][0]["instructions"]).iter();
        Vec::from_iter(found.map(|it| format!("{} {}", text(&it["template"]), text(&it["kind"]))))
    };
    let expected = [
        "loses_barrier barrier",
        "loses_async_copy async-copy",
        "narrows_stores wide-stores",
        "gains_atomic_in_loop atomic-in-loop",
        "gains_division_64 division-64",
        "gains_ieee_division ieee-division",
        "loses_read_only_loads read-only-loads",
    ];
    assert_eq!(signals("0", "1"), expected);
    assert_eq!(signals("0", "2"), [""; 0]);
    assert!(signals("fast", "0").contains(&"gains_atomic_in_loop fast-math".into()));
    assert_eq!(signals("0", "fast"), [""; 0]);
    let warnings = |old, new| {
        let policy = format!("baseline: code/signals-{old}");
        scratch
            .check(&format!("code/signals-{new}"), &policy)
            .gives(0, "instruction-change")
            .findings()
            .len()
    };
    // The last two are notes, and a flag gives one warning.
    assert_eq!([warnings("0", "1"), warnings("fast", "0")], [5, 1]);
}

#[test]
fn a_cubin_that_cannot_be_counted_is_named() {
    let scratch = Scratch::with(&["code/unknown-sm.fatbin"]);
    let notes = scratch.check("code", "baseline: code\nrules: {instruction-change: error}").notes();
    assert!(notes.contains("cannot count the instructions of sm_107"), "{notes}");
}
