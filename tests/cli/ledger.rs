//! Every requirement is accounted for: it judged something, or the report says that it did not.

use serde_json::{Value, json};

use crate::forge::fixture;
use crate::pack::zip;
use crate::support::{FORMATS, Report, Scratch, check, list, text};

/// Each requirement's key, and what met it, broke it and could not be measured.
fn tallies(report: &Report) -> Value {
    let row = |it: &Value| json!([it["key"], it["met"], it["broken"], it["unmeasured"]]);
    list(&report.json["requirements"]).iter().map(row).collect()
}

#[test]
fn json_has_each_requirement_as_it_is_written() {
    let policy = "archs: 75 80\nlimits: {local: 0}\nrequire-kernels: [fill, absent]\n\
        overrides:\n  - {kernels: axpy, limits: {local: 8}, jit: true}";
    let report = Scratch::with(&["sample.so"]).check("sample.so --gpus V100,T4", policy);
    let expected = json!([
        ["archs", 2, 0, 0],
        ["limits.local", 3, 1, 0],
        ["require-kernels", 1, 1, 0],
        ["limits.local", 3, 0, 0],
        ["gpus", 0, 7, 0]
    ]);
    assert_eq!(tallies(&report), expected);
    let requirements = &report.json["requirements"];
    assert_eq!(requirements[3]["location"], json!({"path": "cudagate.yml", "line": 5}));
    assert_eq!(
        json!([requirements[4]["location"], requirements[4]["flag"]]),
        json!([null, "--gpus=V100,T4"])
    );
}

#[test]
fn the_step_summary_says_what_was_checked() {
    let scratch = Scratch::with(&["sample.so"]);
    scratch
        .run("check sample.so --max-local 0 --format markdown")
        .says("| `limits.local` | kernels | 6 | 1 | 0 |");
}

#[test]
fn a_requirement_that_judged_nothing_is_a_warning_on_its_line() {
    for (policy, said) in [
        ("gpus: V100\noverrides: [{files: '*', gpus: none}]", "`gpus` judged nothing"),
        ("gpus: [V100, H100]\noverrides: [{required-from: sm_80}]", "V100"),
        ("archs: 80 compute_90\nrequire-ptx: false", "compute_90"),
        ("limits: {registers: 1}\nrules: {registers: off}", "limits.registers"),
        ("overrides: [{kernels: [axpy, rowmode], limits: {local: 0}}]", "rowmode"),
        ("overrides: [{files: ['*.so', '*.dll'], archs: 80}]", "*.dll"),
        ("overrides: [{sm: [80, 86], limits: {registers: 64}}]", "sm_86"),
        (
            "overrides: [{sm: 120, limits: {code: 1}}, {sm: 120, limits: {code: 1MB}}]",
            "limits.code",
        ),
    ] {
        let report = check("sample.so", policy).gives(0, "idle-requirement");
        assert!(text(&report.only()["message"]).contains(said), "{report}");
        assert_eq!(report.only()["location"]["line"], 1, "{policy}");
    }
    for policy in [
        "gpus: [T4, H100]\noverrides: [{kernels: fill, required-from: sm_80}]",
        "overrides: [{kernels: [axpy, row_mode], limits: {local: 1KB}}]",
        "gpus: A100\ndriver: 580\nrules: {unsupported-gpu: off}",
        "gpus: V100\nrules: {idle-requirement: off}\noverrides: [{files: '*', gpus: T4}]",
    ] {
        check("sample.so", policy).passes();
    }
}

#[test]
fn a_flag_that_judged_nothing_is_an_error() {
    let (scratch, policy) =
        (Scratch::with(&["sample.so"]), "overrides: [{kernels: '*', gpus: H100}]");
    scratch.check("sample.so --gpus V100", policy).fails("idle-requirement");
    scratch.check("sample.so --gpus V100,H100", policy).gives(0, "idle-requirement");
    let same = scratch.check("sample.so --gpus H100", policy).passes();
    assert!(text(&same.json["notes"][0]).contains("--gpus"));
}

#[test]
fn growth_of_a_kernel_without_figures_is_unmeasured() {
    let scratch = Scratch::new();
    scratch.copy("containers/stored.fatbin", "old/k.fatbin");
    scratch.copy("coverage/ptx-only.fatbin", "new/k.fatbin");
    for key in ["registers", "local", "shared"] {
        let policy = format!("baseline: old\ngrowth: {{{key}: 0}}");
        let report = scratch.check("new", &policy);
        assert_eq!(
            (report.status, &tallies(&report)[1]),
            (1, &json!([format!("growth.{key}"), 0, 0, 1]))
        );
        assert_eq!(report.findings()[0]["rule"], "unmeasured");
        scratch.check("old", &policy).passes();
    }
    // With no earlier figure there is nothing to compare, and that is said too.
    scratch
        .check("old", "baseline: new\ngrowth: {local: 0}")
        .gives(0, "idle-requirement uncertain-gpu");
}

#[test]
fn turning_unmeasured_off_does_not_hide_that_nothing_was_judged() {
    let policy = "limits: {local: 0}\nrules: {unmeasured: off}";
    let report = check("coverage/ptx-only.fatbin", policy).gives(0, "idle-requirement");
    assert_eq!(tallies(&report), json!([["limits.local", 0, 0, 1]]));
}

#[test]
fn sm_selects_the_code_or_gpu_that_a_rule_is_about() {
    let on = |sm: &str, rule: &str, level: &str| {
        format!("\noverrides: [{{sm: '{sm}', rules: {{{rule}: {level}}}}}]")
    };
    for (fixture, top, rule, selected, other) in [
        ("coverage/default-leak.so", "allowed-archs: 80 90", "unexpected-arch", "75", "80"),
        ("coverage/dropped-sm75.so", "archs: 75 80", "missing-arch", "75", "80"),
        ("coverage/no-ptx.fatbin", "archs: 8.0 9.0+PTX", "missing-ptx", "90", "80"),
        ("coverage/dropped-sm75.so", "gpus: [T4, A100]", "unsupported-gpu", "75", "80"),
        ("coverage/ptx-only.fatbin", "gpus: H100\njit: false", "jit-only", "90", "<80"),
        ("sample.so", "gpus: A100\ndriver: 535", "driver-too-old", "80", "90"),
        ("lines/debug.fatbin", "archs: 80", "debug-build", ">=80", "90"),
    ] {
        check(fixture, &(top.to_owned() + &on(selected, rule, "warning"))).gives(0, rule);
        assert_eq!(check(fixture, &(top.to_owned() + &on(other, rule, "off"))).status, 1, "{rule}");
    }
    for sm in ["87", "86"] {
        let policy = format!("gpus: Orin{}", on(sm, "uncertain-gpu", "error"));
        check("coverage/without-sm87.fatbin", &policy).fails("uncertain-gpu");
    }
}

#[test]
fn a_ceiling_in_an_override_reaches_code_whose_kernels_are_not_known() {
    for selector in ["sm: '>=70'", "kernels: '*'"] {
        let policy = format!("overrides: [{{{selector}, limits: {{registers: 1}}}}]");
        check("containers/lto-only.fatbin", &policy).fails("unmeasured");
    }
}

#[test]
fn a_selector_that_a_setting_cannot_honour_is_reported() {
    let scratch = Scratch::with(&["sample.so"]);
    for (setting, name) in [
        ("kernels: '*', growth: {size: 0}", "growth.size"),
        ("sm: 80, rules: {driver-raised: error}", "rules.driver-raised"),
        ("kernels: fill, rules: {artifact-size: off}", "rules.artifact-size"),
        ("sm: 80, rules: {bank-conflict: off}", "rules.bank-conflict"),
    ] {
        let policy = format!("baseline: sample.so\noverrides:\n  - {{{setting}}}");
        let report = scratch.check("sample.so", &policy).gives(0, "idle-requirement");
        assert!(text(&report.only()["message"]).contains(name));
        assert_eq!(report.only()["location"]["line"], 3);
    }
}

#[test]
fn an_override_can_limit_a_package_that_is_found_in_a_folder() {
    let scratch = Scratch::new();
    scratch.write("dist/a.whl", zip(&[("k.so", &fixture("sample.so"))]));
    let policy =
        |limit| format!("archs: 80\noverrides: [{{files: '*.whl', size: {{artifact: {limit}}}}}]");
    assert_eq!(
        scratch.check("dist", &policy("1")).fails("artifact-size").only()["file"],
        "dist/a.whl"
    );
    scratch.check("dist", &policy("1MB")).passes();
}

#[test]
fn what_is_typed_does_what_it_seems_to_say() {
    let bounds =
        "limits: {registers: 1}\noverrides: [{sm: ['>=80', '<90'], limits: {registers: 255}}]";
    assert_eq!(check("sample.so", bounds).kernels("image"), "sm_120 sm_75 sm_90");

    let scratch = Scratch::with(&[
        "coverage/complete.so",
        "coverage/dropped-sm75.so",
        "coverage/default-leak.so",
    ]);
    let kept = scratch.check("coverage", "gpus: T4\nexclude: ['d*', '!dropped*']");
    assert_eq!(kept.fails("unsupported-gpu").only()["file"], "coverage/dropped-sm75.so");

    let curly = check("sample.so", "overrides: [{kernels: “*row_mode*”, limits: {local: 0}}]");
    assert!(text(&curly.fails("local-memory").json["notes"][0]).contains("curly"));

    scratch.write("cudagate.yaml", "gpus: V100");
    let second = scratch.check("coverage/complete.so", "gpus: T4").gives(0, "idle-requirement");
    assert!(text(&second.only()["message"]).contains("cudagate.yaml"));
}

#[test]
fn damage_that_only_the_matrix_meets_is_a_note() {
    let (scratch, mut bytes) = (Scratch::new(), fixture("coverage/no-ptx.fatbin"));
    let last_cubin = bytes.windows(4).rposition(|window| window == b"\x7fELF").unwrap();
    // The index of its section names.
    bytes[last_cubin + 0x3E] = 0xF0;
    let healthy = fixture("coverage/no-ptx.fatbin").repeat(2);
    scratch.write("k.fatbin", [healthy, bytes].concat());
    for format in FORMATS {
        scratch.run(&format!("check k.fatbin --archs 80 --format {format}")).exits(0);
        scratch.run(&format!("check k.fatbin --gpus H100 --format {format}")).exits(2);
    }
    scratch.run("check k.fatbin --archs 80 --format markdown").says("matrix is incomplete");
    // Nor does a limit that only the matrix would pass.
    scratch.copy("resources/13.5.fatbin", "big.fatbin");
    scratch
        .run("check big.fatbin --archs 80 --max-total-size 100KB --format markdown")
        .exits(0)
        .says("total size limit");
}
