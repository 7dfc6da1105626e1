//! Laws that hold for any policy on any sound artifacts.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};

use crate::forge::all_fixtures;
use crate::support::{FORMATS, Report, Scratch, list, text};

/// Each key with the values that it may get.
const SETTINGS: [(&str, &[&str]); 15] = [
    ("archs", &["80", "80", "75 80", "8.0 9.0+PTX", "compute_80", "90a", "none"]),
    ("also-archs", &["90", "none"]),
    ("allowed-archs", &["80 90", "75 80 90 100 120", "none"]),
    ("require-ptx", &["true", "false"]),
    ("gpus", &["A100", "[T4, H100]", "[L4, B200]", "Orin", "none"]),
    ("coverage", &["template"]),
    ("stubs", &["false", "true"]),
    ("cuda", &["12.1", "13.0"]),
    ("driver", &["535", "620", "none"]),
    (
        "limits",
        &[
            "{local: 0}",
            "{registers: 255}",
            "{registers: 32, spill-instructions: 0}",
            "{local: none}",
        ],
    ),
    ("block-size", &["256", "1024"]),
    ("min-occupancy", &["10%"]),
    ("size", &["{device-code: 20KB}"]),
    (
        "rules",
        &["{unmeasured: off}", "{missing-arch: warning}", "{debug-build: off, local-memory: off}"],
    ),
    ("required-from", &["sm_80", "sm_90"]),
];

/// Those that `sm` can select images for.
const OF_IMAGES: [&str; 5] = ["stubs", "limits", "block-size", "min-occupancy", "rules"];

const SELECTORS: [&str; 7] = [
    "files: '*.so'",
    "files: ['0-*', '*.o']",
    "files: '1-*'",
    "kernels: scale",
    "kernels: '*a*'",
    "sm: 80",
    "sm: '>=90'",
];

/// It selects by kernel, so that everything is read, and has no effect.
const READS_EVERYTHING: &str = "  - {kernels: no_such_kernel, rules: {unused-override: off}}\n";

fn settings(allows: impl Fn(&str) -> bool) -> impl Strategy<Value = Vec<String>> {
    let keys = Vec::from_iter(SETTINGS.into_iter().filter(|(key, _)| allows(key)));
    let entry = |(key, values): (&'static str, &'static [&str])| {
        select(values).prop_map(move |value| format!("{key}: {value}"))
    };
    subsequence(keys, 1..=2).prop_flat_map(move |keys| Vec::from_iter(keys.into_iter().map(entry)))
}

/// It ends inside its list of overrides.
fn policies() -> impl Strategy<Value = String> {
    let item = select(&SELECTORS[..]).prop_flat_map(|selector| {
        let allows = move |key: &str| match &selector[..2] {
            "sm" => OF_IMAGES.contains(&key),
            "ke" => !["size", "cuda"].contains(&key),
            _ => true,
        };
        settings(allows)
            .prop_map(move |entries| format!("  - {{{selector}, {}}}\n", entries.join(", ")))
    });
    (settings(|key| key != "required-from"), prop::collection::vec(item, 0..3)).prop_map(
        |(top, items)| {
            format!(
                "{}\noverrides:\n  - {{rules: {{unreadable: error}}}}\n{}",
                top.join("\n"),
                items.concat()
            )
        },
    )
}

fn fixtures() -> impl Strategy<Value = String> {
    select(all_fixtures())
}

/// Each file gets a folder of its own, so that none is pooled or linked with another.
fn add(scratch: &Scratch, index: usize, fixture: &str) {
    let name = fixture.rsplit(['/', '\\']).next().unwrap();
    scratch.copy(fixture, &format!("dist/{index}/{index}-{name}"));
}

fn build(files: &[String]) -> Scratch {
    let scratch = Scratch::new();
    files.iter().enumerate().for_each(|(index, fixture)| add(&scratch, index, fixture));
    scratch
}

/// Each finding's rule, level, file, and what it misses.
fn findings(report: &Report) -> BTreeSet<String> {
    let fields = ["rule", "level", "file", "missing"];
    report
        .findings()
        .iter()
        .map(|found| fields.map(|field| found[field].to_string()).join(" "))
        .collect()
}

proptest! {
    #![proptest_config(Config { cases: 120, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_verdict_is_the_same_in_every_format(policy in policies(), files in prop::collection::vec(fixtures(), 1..3)) {
        let scratch = build(&files);
        let alone = scratch.check("dist", &policy);
        let reports = FORMATS.map(|format| format!("--report {format}={format}")).join(" ");
        let with_all = scratch.check(&format!("dist {reports}"), &policy);
        prop_assert_eq!((alone.status, &alone.json), (with_all.status, &with_all.json));
        prop_assert_eq!(scratch.run("check dist --format markdown").status, alone.status);
    }

    #[test]
    fn lazy_and_whole_reading_find_the_same(policy in policies(), files in prop::collection::vec(fixtures(), 1..3)) {
        let scratch = build(&files);
        let (lazy, whole) = (scratch.check("dist", &policy), scratch.check("dist", &(policy + READS_EVERYTHING)));
        prop_assert_eq!((lazy.status, findings(&lazy)), (whole.status, findings(&whole)));
    }

    #[test]
    fn adding_a_file_removes_no_finding_about_another(
        policy in policies(),
        files in prop::collection::vec(fixtures(), 1..3),
        added in fixtures(),
    ) {
        let scratch = build(&files);
        let mut before = findings(&scratch.check("dist", &policy));
        // The rest say that the build lacks something, which a new file can supply.
        before.retain(|finding| finding.contains(" \"dist/") && !finding.starts_with("\"no-device-code"));
        add(&scratch, files.len(), &added);
        let after = findings(&scratch.check("dist", &policy));
        prop_assert!(before.is_subset(&after), "{:?}", before.difference(&after));
    }

    #[test]
    fn a_pass_has_judged_something_for_every_requirement_or_says_so(
        policy in policies(),
        files in prop::collection::vec(fixtures(), 1..3),
    ) {
        let report = build(&files).check("dist", &policy);
        let notes = report.json["notes"].to_string();
        for requirement in list(&report.json["requirements"]).iter().filter(|_| report.status == 0) {
            let is_about_it = |found: &serde_json::Value| match text(&found["rule"]) {
                "idle-requirement" | "unused-override" => found["location"]["line"] == requirement["location"]["line"],
                rule => ["unmeasured", "unknown-image"].contains(&rule) && requirement["unmeasured"] != 0,
            };
            let has_judged = requirement["met"] != 0 || requirement["broken"] != 0;
            let is_noted = notes.contains("raw cubins") || notes.contains(&format!("`{}` is replaced", text(&requirement["key"])));
            prop_assert!(has_judged || is_noted || report.findings().iter().any(is_about_it), "{requirement}");
        }
    }
}
