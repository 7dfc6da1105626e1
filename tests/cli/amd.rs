//! Code for AMD's GPUs. `tests/fixtures/amd/build.sh` says how each fixture is built.

use std::io::Write;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::forge::{fixture, get};
use crate::support::{Report, Scratch, list, text};

const CUDA: &str = "coverage/complete.so";

fn amd(name: &str) -> Vec<u8> {
    fixture(&format!("../amd/{name}"))
}

fn check_bytes(bytes: &[u8], policy: &str) -> Report {
    let scratch = Scratch::new();
    scratch.write("ops.so", bytes);
    scratch.check("ops.so", policy)
}

fn check(name: &str, policy: &str) -> Report {
    check_bytes(&amd(name), policy)
}

fn position(bytes: &[u8], text: &[u8]) -> usize {
    memchr::memmem::find(bytes, text).unwrap()
}

#[test]
fn figures_equal_those_of_llvm_readelf() {
    let table = String::from_utf8(amd("kernels.tsv")).unwrap();
    let rows = Vec::from_iter(table.lines().skip(1).map(|line| Vec::from_iter(line.split('\t'))));
    assert!(rows.len() > 30);
    for rows in rows.chunk_by(|a, b| a[0] == b[0]) {
        let scratch = Scratch::new();
        scratch.write("k", amd(rows[0][0]));
        let report = scratch.run("inspect k --format json").exits(0).json();
        let mut found = Vec::new();
        for image in list(&report["files"][0]["modules"]).iter().flat_map(|it| list(&it["images"]))
        {
            for kernel in list(&image["functions"]) {
                let figures = [
                    "registers",
                    "local_bytes",
                    "local_unbounded",
                    "shared_bytes",
                    "code_bytes",
                    "parameter_bytes",
                ]
                .map(|key| kernel[key].to_string());
                let threads = kernel["max_threads"].as_u64().unwrap_or(1024);
                found.push(format!(
                    "{} {} {} {threads}",
                    text(&image["arch"]),
                    text(&kernel["name"]),
                    figures.join(" ")
                ));
            }
        }
        let mut expected = Vec::from_iter(rows.iter().map(|row| row[1..].join(" ")));
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "{}", rows[0][0]);
    }
}

#[test]
fn each_target_serves_its_own_gpus() {
    for (name, served, not_served) in [
        (
            "plain.so",
            "MI300X, AMD Instinct MI325X, rx 7900 xtx, 7900XT, gfx942:xnack+",
            "RX 7800 XT, MI355X, gfx1399, A100",
        ),
        ("generic.so", "MI50, RX 7600, Radeon 8060S", "MI100, MI250X, RX 9070 XT"),
        ("xnack.so", "gfx90a:xnack+", "MI210, gfx90a:xnack-"),
        ("spirv.so", "MI300X, RX 9070 XT, gfx1399", "A100"),
        ("windows.obj", "MI300X", "MI210"),
        ("bundle.hsaco", "MI300X", "MI210"),
        ("lone-gfx950.co", "MI355X", "MI300X"),
    ] {
        check(name, &format!("gpus: '{served}'")).passes();
        for gpu in not_served.split(", ") {
            check(name, &format!("gpus: '{gpu}'")).fails("unsupported-gpu");
        }
    }
    check("spirv.so", "gpus: MI300X\njit: false").passes();
    check("spirv.so", "gpus: RX 9070 XT\njit: false").fails("jit-only");
    let gap = check("one-unit-fewer.so", "gpus: MI300X").fails("unsupported-gpu");
    assert_eq!(gap.kernels("name"), "shift");
    assert!(text(&gap.only()["help"]).contains("--offload-arch=gfx942"));
}

#[test]
fn architectures_and_overrides_go_by_name() {
    check("plain.so", "archs: gfx942;gfx1100\nallowed-archs: [gfx942, gfx1100]").passes();
    check("plain.so", "archs: gfx90a").fails("missing-arch");
    check("generic.so", "archs: gfx1100").fails("missing-arch");
    check("plain.so", "allowed-archs: gfx942").fails("unexpected-arch");
    // `tile` has 6 registers on gfx1100, and 4 on gfx942.
    let limited = |sm| {
        check(
            "plain.so",
            &format!(
                "archs: gfx942\noverrides: [{{kernels: tile, sm: '{sm}', limits: {{registers: 5}}}}]"
            ),
        )
    };
    limited("gfx1100").fails("registers");
    limited("gfx942").passes();
    assert_eq!(limited("<90").status, 0);
    assert_eq!(limited(">=gfx942").status, 2);
}

#[test]
fn ceilings_and_occupancy_hold() {
    for name in ["stacks.so", "split-notes.so"] {
        let policy = "limits: {registers: 128, local: 60, shared: 16384}\n";
        assert_eq!(check(name, policy).fails("local-memory").kernels("name"), "search");
        check(name, "limits: {registers: 127}").fails("registers");
        check(name, "limits: {shared: 16383}").fails("shared-memory");
    }
    // 16 KiB leaves room for 4 workgroups of one wave, of a compute unit's 32.
    check("fewer.so", "block-size: 64\nmin-occupancy: 12.5%").passes();
    check("fewer.so", "block-size: 64\nmin-occupancy: 13%").fails("low-occupancy");
}

#[test]
fn what_is_not_judged_for_amd_says_so() {
    check("plain.so", "stubs: false").fails("unmeasured");
    check("plain.so", "limits: {spill-instructions: 0}").fails("unmeasured");
    check("plain.so", "gpus: MI300X\ndriver: 535").gives(0, "idle-requirement");
    let scratch = Scratch::new();
    scratch.write("dist/ops.so", amd("plain.so"));
    scratch.write("dist/other.o", amd("unlinked.o"));
    scratch.check("dist", "gpus: MI300X").gives(0, "not-judged");
    scratch.run("support dist --gpus MI300X").exits(2);
}

#[test]
fn each_vendors_gpus_judge_its_own_code() {
    let scratch = Scratch::new();
    scratch.copy(CUDA, "both/cuda.so");
    scratch.write("both/rocm.so", amd("stacks.so"));
    let unnamed = scratch.check("both", "gpus: A100\nlimits: {local: 0}").passes();
    assert!(unnamed.notes().contains("AMD"));
    scratch.check("both", "gpus: [A100, MI300X]\narchs: 80 gfx942\nrequire-ptx: true").passes();
    scratch.check("both", "gpus: [A100, MI300X]\nlimits: {local: 0}").fails("local-memory");
    scratch.check("both", "gpus: [A100, MI210]").fails("unsupported-gpu");
    for alone in ["both/cuda.so", "both/rocm.so"] {
        scratch.check(alone, "gpus: [A100, MI300X]").fails("unsupported-gpu");
        scratch.check(alone, "archs: 80 gfx942").fails("missing-arch");
    }
    // Code with no host file fits any processor, and must not make up for a missing Arm build.
    scratch.write("both/k.co", amd("lone-gfx942.co"));
    scratch.check("both", "gpus: [DGX Spark, MI300X]").fails("unsupported-gpu");

    scratch.run("snapshot both -o a.lock").exits(0);
    scratch.run("init both --force").exits(0);
    scratch.run("check").exits(0);
    scratch.check("both", "baseline: a.lock").passes();
    scratch.write("both/rocm.so", amd("xnack.so"));
    scratch.check("both", "baseline: a.lock").passes();
    assert_eq!(
        scratch
            .check("both", "baseline: a.lock\nallowed-archs: [gfx90a, gfx942]")
            .fails("lost-coverage")
            .status,
        1
    );
}

#[test]
fn lone_code_objects_are_alternatives() {
    let scratch = Scratch::new();
    for target in ["gfx942", "gfx950"] {
        scratch.write(&format!("k/{target}/ops_{target}.co"), amd(&format!("lone-{target}.co")));
    }
    scratch.check("k", "gpus: [MI300X, MI355X]").passes();
    scratch.check("k", "gpus: MI210").fails("unsupported-gpu");
}

#[test]
fn a_baseline_holds_gpus_and_figures() {
    let scratch = Scratch::new();
    for name in ["plain", "fewer", "generic", "heavier", "xnack"] {
        scratch.write(&format!("{name}/ops.so"), amd(&format!("{name}.so")));
    }
    scratch.run("snapshot plain -o a.lock").exits(0);
    scratch.run("snapshot xnack -o b.lock").exits(0);
    scratch.run("diff b.lock xnack").exits(0).says("no change");
    for baseline in ["plain", "a.lock"] {
        let policy = format!("baseline: {baseline}\ngrowth: {{registers: 8}}");
        scratch.check("generic", &policy).passes();
        scratch.check("fewer", &policy).fails("lost-coverage");
        scratch.check("heavier", &policy).fails("resource-growth");
    }
    scratch.run("diff plain fewer").says("2 kernels lost gfx1100 (RX 7900 XTX)");
    scratch.run("size plain --without gfx1100").exits(0).says("RX 7900 XTX");
}

#[test]
fn a_bundle_is_read_in_zlib_too() {
    let bundle = amd("bundle.hsaco");
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(&bundle).unwrap();
    let stream = encoder.finish().unwrap();
    let sizes = [24 + stream.len(), bundle.len()].map(|size| (size as u32).to_le_bytes()).concat();
    let mut packed = [b"CCOB\x02\0\0\0".as_slice(), &sizes, &[0; 8], &stream].concat();
    check_bytes(&packed, "limits: {registers: 22}").passes();
    check_bytes(&packed, "limits: {registers: 21}").fails("registers");
    *packed.last_mut().unwrap() ^= 1;
    assert_eq!(check_bytes(&packed, "limits: {registers: 22}").status, 2);
}

#[test]
fn damage_that_would_hide_a_kernel_is_no_pass() {
    let policy = "gpus: MI300X\nlimits: {local: 0}";
    let mut wiped = amd("one-unit-fewer.so");
    let second = memchr::memmem::rfind(&wiped, b"__CLANG_OFFLOAD_BUNDLE__").unwrap();
    let id = second + position(&wiped[second..], b"hipv4-");
    let length = get(&wiped, id - 24, 8) + get(&wiped, id - 16, 8);
    wiped[second..second + length].fill(0);
    assert_eq!(check_bytes(&wiped, policy).status, 2);

    let lone = amd("lone-gfx942.co");
    let kernels = position(&lone, b"amdhsa.kernels");
    for (at, byte) in [(kernels, b'x'), (kernels + 14, 0x91), (position(&lone, b"AMDGPU\0"), b'x')]
    {
        let mut damaged = lone.clone();
        damaged[at] = byte;
        assert_eq!(check_bytes(&damaged, policy).status, 2, "{at}");
    }
    let mut relabelled = amd("plain.so");
    let id = position(&relabelled, b"--gfx942");
    relabelled[id..id + 8].copy_from_slice(b"--gfx950");
    assert_eq!(check_bytes(&relabelled, "archs: gfx950").status, 2);
}

const BUILDS: [&str; 7] =
    ["plain.so", "zstd.so", "fewer.so", "generic.so", "xnack.so", "spirv.so", "heavier.so"];
const GPUS: [&str; 8] =
    ["MI50", "MI210", "MI300X", "MI355X", "gfx1030", "gfx1100", "gfx1151", "A100"];

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_commands_agree(old in select(&BUILDS[..]), new in select(&BUILDS[..]), gpu in select(&GPUS[..])) {
        let scratch = Scratch::new();
        scratch.write("old/ops.so", amd(old));
        scratch.write("new/ops.so", amd(new));
        let [was, is] = ["old", "new"].map(|side| scratch.run(&format!("check {side} --gpus {gpu}")).status == 0);
        prop_assert_eq!(scratch.run(&format!("support new --gpus {gpu}")).status == 0, is);

        let sm = scratch.run(&format!("support new --gpus {gpu} --format json")).json()["packages"][0]["gpus"][0]["sm"].clone();
        let report = scratch.run("check new --baseline old --format json").report();
        prop_assert_eq!(report.findings().iter().any(|it| list(&it["missing"]).contains(&sm)), was && !is);
    }

    #[test]
    fn a_changed_byte_never_crashes(name in select(&["bundle.hsaco", "lone-gfx942.co", "spirv.so"][..]), at in 0..9000usize, byte: u8) {
        let mut bytes = amd(name);
        let at = at % bytes.len();
        bytes[at] = byte;
        let report = check_bytes(&bytes, "gpus: MI210\njit: false\nlimits: {code: 1}");
        prop_assert!((1..=2).contains(&report.status));
    }
}
