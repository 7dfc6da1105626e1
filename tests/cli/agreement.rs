//! The commands agree on what loads, for any fixture, GPU and driver.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use crate::forge::{Entry, Form, all_fixtures, fatbin, library};
use crate::support::{Report, Scratch, list, text};

const SMS: [u32; 24] = [
    30, 32, 35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 103, 107, 110,
    120, 121,
];

const DRIVERS: [u32; 28] = [
    410, 418, 440, 450, 455, 460, 465, 470, 495, 510, 515, 520, 525, 530, 535, 545, 550, 555, 560,
    565, 570, 575, 580, 590, 595, 610, 615, 620,
];

/// The rules about importing, loading and launching.
const OF_LOADING: [&str; 6] = [
    "unsupported-gpu",
    "driver-too-old",
    "unloadable",
    "bundled-driver",
    "unlaunchable",
    "stub-kernel",
];

/// Builds of the same kernels.
const FAMILIES: [&[&str]; 5] = [
    &[
        "containers/stored.fatbin",
        "containers/zstd-12.9.fatbin",
        "containers/concat.fatbin",
        "containers/library.so",
        "coverage/ptx-only.fatbin",
        "coverage/no-ptx.fatbin",
        "coverage/sm90a-suffixed-ptx.fatbin",
        "coverage/sm90a-plain-ptx.fatbin",
        "coverage/sm120.fatbin",
        "coverage/sm120f.fatbin",
        "coverage/sm120a.fatbin",
        "coverage/with-sm87.fatbin",
        "coverage/without-sm87.fatbin",
        "edits/thor-110.fatbin",
        "load/xavier.cubin",
        "load/string-alone.so",
    ],
    &[
        "coverage/complete.so",
        "coverage/dropped-sm75.so",
        "coverage/one-unit-fewer.so",
        "coverage/default-leak.so",
        "hosts/aarch64.so",
        "hosts/windows.dll",
        "load/with-string/k.so",
    ],
    &[
        "code/whole/k.fatbin",
        "code/emptied/k.fatbin",
        "code/old-ptx.fatbin",
        "code/new-ptx.fatbin",
        "code/suffix/k.fatbin",
        "code/no-suffix/k.fatbin",
    ],
    &["code/stack-above.fatbin", "code/stack-below.fatbin"],
    &["load/dead-750/k.so", "load/dead-800/k.so", "load/late-import.so", "host/plain.so"],
];

/// Most fixtures are for the later half of the list, so that half comes up more often.
fn gpus() -> impl Strategy<Value = String> {
    let sms = prop_oneof![select(&SMS[..]), select(&SMS[10..]), select(&SMS[12..18])];
    prop_oneof![9 => sms.prop_map(|sm| format!("sm_{sm}")), 1 => Just("GH200".to_owned())]
}

fn drivers() -> impl Strategy<Value = String> {
    let branches = prop_oneof![select(&DRIVERS[..]), select(&DRIVERS[12..])];
    prop_oneof![1 => Just(String::new()), 3 => branches.prop_map(|it| format!("--driver {it}"))]
}

/// Some get the name of a library of NVIDIA's, which is judged as a whole.
fn files() -> impl Strategy<Value = Vec<(String, bool)>> {
    prop::collection::vec((select(all_fixtures()), prop::bool::weighted(0.2)), 1..3)
}

fn build(files: &[(String, bool)]) -> Scratch {
    let scratch = Scratch::new();
    for (index, (fixture, is_nvidias)) in files.iter().enumerate() {
        let name = if *is_nvidias { "libnccl.so.2" } else { fixture.rsplit('/').next().unwrap() };
        scratch.copy(fixture, &format!("dist/{}/{name}", ["a", "b"][index]));
    }
    scratch
}

fn check(scratch: &Scratch, line: &str) -> Report {
    scratch.run(&format!("check {line} --format json")).report()
}

/// The kernels that work on `gpu`, by what `check --gpus` has against the others.
fn working(scratch: &Scratch, folder: &str, gpu: &str) -> BTreeSet<String> {
    let inspected = scratch.run(&format!("inspect {folder} --format json")).json();
    let mut kernels = BTreeSet::new();
    for module in list(&inspected["files"][0]["modules"]) {
        for function in list(&module["images"]).iter().flat_map(|it| list(&it["functions"])) {
            // The fixtures' only template is a dead variant.
            if function["kernel"] == true && !text(&function["name"]).contains("bump") {
                kernels.insert(text(&function["name"]).to_owned());
            }
        }
    }
    scratch.write("strict.yml", "stubs: false");
    let report = check(scratch, &format!("{folder} -p strict.yml --gpus {gpu}"));
    for finding in report.findings().iter().filter(|it| it["level"] == "error") {
        let named = list(&finding["kernels"]);
        kernels.retain(|name| !named.is_empty() && named.iter().all(|it| it["name"] != *name));
    }
    kernels
}

fn is_among(gpus: &Value, gpu: &str) -> bool {
    list(gpus).iter().any(|it| it == gpu)
}

/// One module of `scale`, with a choice of cubins and PTX.
fn modules() -> impl Strategy<Value = Vec<Entry>> {
    let ptx = |target| Entry::ptx(target, &["scale"]);
    let entries = vec![
        Entry::cubin("containers/stored.fatbin", 80),
        Entry::cubin("coverage/with-sm87.fatbin", 86),
        Entry::cubin("coverage/with-sm87.fatbin", 87),
        Entry::cubin("containers/stored.fatbin", 90),
        Entry::cubin("coverage/sm120.fatbin", 120),
        ptx("75"),
        ptx("90a"),
        ptx("100"),
    ];
    prop::sample::subsequence(entries, 2..=5)
}

fn target(entry: &Entry) -> String {
    match entry.kind {
        crate::forge::CUBIN => format!("sm_{}", entry.sm),
        _ if entry.sm == 90 => "compute_90a".into(),
        _ => format!("compute_{}", entry.sm),
    }
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn check_agrees_with_a_yes_and_with_a_no(files in files(), gpu in gpus(), driver in drivers()) {
        let scratch = build(&files);
        let question = format!("dist --gpus {gpu} {driver}");
        let answer = scratch.run(&format!("support {question}")).stdout;
        if answer.contains(&format!("\n{gpu}: yes")) {
            let report = check(&scratch, &question);
            // A file for another processor has no part in the answer, and can still be one that loads nowhere.
            let is_aside = |it: &Value| it["rule"] == "unloadable" && answer.contains("n/a");
            let is_error = |it: &Value| it["level"] == "error" && OF_LOADING.contains(&text(&it["rule"])) && !is_aside(it);
            prop_assert!(!report.findings().iter().any(is_error), "{answer}{report}");
        } else if answer.contains(&format!("\n{gpu}: no")) {
            let report = check(&scratch, &format!("{question} --deny-warnings"));
            prop_assert!(report.status != 0, "{answer}");
        }
    }

    #[test]
    fn support_reads_enough_of_a_library_of_nvidias(fixture in select(all_fixtures()), gpu in gpus(), driver in drivers()) {
        // `check` reads every image.
        let scratch = build(&[(fixture, true)]);
        let question = format!("dist --gpus {gpu} {driver}");
        let answer = scratch.run(&format!("support {question}")).stdout;
        if check(&scratch, &format!("{question} --deny-warnings")).status == 0 && driver.is_empty() {
            prop_assert!(!answer.contains(&format!("\n{gpu}: no")), "{answer}");
        }
        if let Some((_, floor)) = answer.split_once(&format!("\n{gpu}: yes, from r")) {
            let report = check(&scratch, &format!("dist --gpus {gpu} --driver {}", floor.trim()));
            prop_assert!(!report.findings().iter().any(|it| it["rule"] == "driver-too-old"), "{answer}{report}");
        }
    }

    #[test]
    fn a_baseline_and_diff_lose_a_gpu_exactly_where_check_does(
        (old, new) in select(&FAMILIES[..]).prop_flat_map(|family| (select(family), select(family))),
        gpu in gpus().prop_filter("a comparison goes by SM", |gpu| gpu.starts_with("sm_")),
        is_stored: bool,
    ) {
        let scratch = Scratch::new();
        scratch.copy(old, "old/k");
        scratch.copy(new, "new/k");
        let is_lost = !working(&scratch, "old", &gpu).is_subset(&working(&scratch, "new", &gpu));
        scratch.run("snapshot old -o old.lock").exits(0);
        let old = if is_stored { "old.lock" } else { "old" };

        let report = check(&scratch, &format!("new --baseline {old}"));
        let loses = |it: &Value| it["rule"] == "lost-coverage" && is_among(&it["missing"], &gpu);
        prop_assert_eq!(report.findings().iter().any(loses), is_lost, "{}", report);

        let diff = scratch.run(&format!("diff {old} new --format json")).json();
        let mut changes = list(&diff["files"]).iter().flat_map(|file| list(&file["coverage"]));
        let loses = |it: &Value| it["route"]["new"] == "none" && is_among(&it["gpus"], &gpu);
        prop_assert_eq!(changes.any(loses), is_lost, "{}", diff);
    }

    #[test]
    fn size_loses_a_gpu_exactly_where_check_does(
        (entries, dropped) in modules().prop_flat_map(|it| (0..it.len()).prop_map(move |at| (it.clone(), at))),
        gpu in gpus().prop_filter("a comparison goes by SM", |gpu| gpu.starts_with("sm_")),
        is_x86: bool,
    ) {
        let pack = |entries: Vec<Entry>| match is_x86 {
            true => library(&[entries], Form::Stored).bytes,
            false => fatbin(&[entries], Form::Stored),
        };
        let mut rest = entries.clone();
        let dropped = target(&rest.remove(dropped));
        let scratch = Scratch::new();
        scratch.write("old/k", pack(entries));
        scratch.write("new/k", pack(rest));
        let is_lost = !working(&scratch, "old", &gpu).is_subset(&working(&scratch, "new", &gpu));

        let size = scratch.run(&format!("size old --without {dropped} --format json")).json();
        let loses = list(&size["without"]["lost"]).iter().any(|it| it["sm"] == gpu);
        prop_assert_eq!(loses, is_lost, "{}", size["without"]);
    }
}
