//! The register counts behind these are in `tests/fixtures/README.md`.

use serde_json::json;

use crate::{Project, Run};

const POLICY: &str = "artifacts: bin/launch/wrong.fatbin\nsources: src/**\n";

fn project() -> Project {
    Project::new().with_fixtures(&["bin/launch/wrong.fatbin", "src/launch/kernels.cuh"])
}

fn wrong() -> Project {
    project().with_fixtures(&["src/launch/wrong/launch.cu"])
}

fn launching(body: &str, policy: &str) -> Run {
    let text = format!("template <int N> void run(float* data, int n) {{ {body} }}");
    project().with("src/a.cu", text).check(&format!("{POLICY}{policy}"))
}

#[test]
fn each_launch_that_cannot_run_is_a_finding_on_its_line() {
    let run = wrong().check(POLICY);
    let expected =
        [11, 14, 9].map(|line| format!("unlaunchable src/launch/wrong/launch.cu:{line}"));
    assert_eq!((run.status, run.findings()), (1, expected.to_vec()));
    let json = run.json();
    let on_line = |line| {
        json["findings"]
            .as_array()
            .unwrap()
            .iter()
            .find(|finding| finding["location"]["line"] == line)
            .unwrap()
    };
    let figures = |line| -> Vec<_> {
        on_line(line)["kernels"]
            .as_array()
            .unwrap()
            .iter()
            .map(|kernel| json!([kernel["image"], kernel["actual"], kernel["limit"]]))
            .collect()
    };
    assert_eq!(figures(9), [json!(["sm_90", 158, 128])]);
    assert_eq!(figures(11), [json!(["sm_80", 256, 128]), json!(["sm_90", 256, 128])]);
    assert!(json["notes"][0].as_str().unwrap().starts_with("launches checked: 5 of 6"));
}

#[test]
fn launches_that_fit_pass() {
    let files = ["bin/launch/right.fatbin", "src/launch/kernels.cuh", "src/launch/right/launch.cu"];
    let run = Project::new().with_fixtures(&files).check(&POLICY.replace("wrong", "right"));
    assert_eq!((run.status, run.findings()), (0, vec![]));
}

#[test]
fn launches_are_judged_only_with_sources_and_on_the_listed_gpus() {
    assert_eq!(
        wrong().check("artifacts: bin/launch/wrong.fatbin\narchs: 80\nlint: true").status,
        0
    );
    assert_eq!(wrong().check(&format!("{POLICY}gpus: A100")).findings().len(), 2);
    assert_eq!(
        wrong()
            .check(&format!(
                "{POLICY}overrides: [{{kernels: tiled, rules: {{unlaunchable: off}}}}]"
            ))
            .findings()
            .len(),
        2
    );
}

#[test]
fn only_what_holds_for_the_launched_kernel_is_reported() {
    for (fails, passes) in [
        ("tiled<96><<<1, 1024>>>(data, n);", "tiled<8><<<1, 1024>>>(data, n);"),
        (
            "constexpr int w = 96; tiled<w><<<1, 1024>>>(data, n);",
            "tiled<N><<<1, 1024>>>(data, n);",
        ),
        ("tiled<N><<<1, 1025>>>(data, n);", "other::tiled<96><<<1, 1024>>>(data, n);"),
        ("light<<<1, dim3(1, 1, 65)>>>(data);", "light<<<1, dim3(1, 1, 64)>>>(data);"),
        ("bounded<<<1, 129>>>(data);", "auto bounded = pick(n); bounded<<<1, 129>>>(data);"),
        (
            "cudaLaunchKernel((void*)bounded, 1, 256, args, 0, 0);",
            "if (false) bounded<<<1, 256>>>(data);",
        ),
        (
            "if (n > 0) heavy_on_sm90<<<1, 512>>>(data, n);",
            "if (device.major < 9) heavy_on_sm90<<<1, 512>>>(data, n);",
        ),
        (
            "if (isSmall) heavy_on_sm90<<<1, 512>>>(data, n);",
            "if (isSm90) return; heavy_on_sm90<<<1, 512>>>(data, n);",
        ),
        (
            "\n#if 1\nbounded<<<1, 256>>>(data);\n#endif\n",
            "\n#if WIDE\nbounded<<<1, 256>>>(data);\n#endif\n",
        ),
    ] {
        assert_eq!(launching(fails, "").status, 1, "{fails}");
        assert_eq!(launching(passes, "").status, 0, "{passes}");
    }
}

#[test]
fn a_launcher_is_judged_at_each_instantiation_and_is_one_finding() {
    let run = |calls: &str| {
        let text = format!(
            "template <int W, int T> void go(float* d) {{ tiled<W><<<1, T>>>(d, 1); }}\nvoid run(float* d) {{ {calls} }}"
        );
        project().with("src/a.cu", text).check(POLICY)
    };
    let failing = run("go<96, 512>(d); go<96, 1024>(d); go<96, 896>(d); go<8, 1024>(d);");
    assert_eq!(failing.findings(), ["unlaunchable src/a.cu:1"]);
    assert!(failing.stdout.contains("as called from src/a.cu:2"), "{}", failing.stdout);
    let passing = run("go<96, 512>(d); go<8, 1024>(d);");
    assert_eq!((passing.status, &passing.json()["launches"]["unchecked"]), (0, &json!([])));
}

#[test]
fn a_launcher_outside_the_sources_is_judged_at_its_call() {
    let header = "template <int T> void go(float* d) { bounded<<<1, T>>>(d); }";
    let run = |threads| {
        let text = format!("#include \"../go.cuh\"\nvoid run(float* d) {{ go<{threads}>(d); }}");
        project().with("go.cuh", header).with("src/a.cu", text).check(POLICY).findings()
    };
    assert_eq!(run(256), ["unlaunchable src/a.cu:2"]);
    assert_eq!(run(128), [""; 0]);
}

const OPT_IN: &str = "cudaFuncSetAttribute(light, cudaFuncAttributeMaxDynamicSharedMemorySize, n);";

#[test]
fn dynamic_shared_memory_must_fit_each_gpu() {
    // An A100 allows a block 163 KiB, and an H100 227 KiB.
    for block in ["32", "n"] {
        let run = |bytes: &str, gpus: &str| {
            launching(
                &format!("{OPT_IN} light<<<1, {block}, {bytes}>>>(data);"),
                &format!("gpus: {gpus}"),
            )
        };
        let failing = run("163 * 1024 + 1", "[A100, H100]");
        let kernels = &failing.json()["findings"][0]["kernels"];
        assert_eq!((failing.status, kernels.as_array().unwrap().len()), (1, 1));
        assert_eq!(json!([kernels[0]["actual"], kernels[0]["limit"]]), json!([166_913, 166_912]));
        assert_eq!(run("163 * 1024", "[A100, H100]").findings(), [""; 0]);
        assert_eq!(run("163 * 1024 + 1", "H100").findings(), [""; 0]);
    }
}

#[test]
fn static_shared_memory_counts_towards_the_48_kib_that_need_no_opt_in() {
    // `both_shared` has 4,096 B of its own.
    let run = |before: &str, bytes| {
        let text = format!("void run() {{ {before}\nboth_shared<<<1, 32, {bytes}>>>(0); }}");
        let project =
            Project::new().with_fixtures(&["bin/cubin/directives.cubin"]).with("a.cu", text);
        let run = project.check("artifacts: bin/cubin\nsources: a.cu");
        (run.status, run.findings().len())
    };
    assert_eq!(run("", 44 * 1024 + 1), (0, 1));
    assert_eq!(run(&format!("// {OPT_IN}"), 44 * 1024 + 1), (0, 1));
    assert_eq!(run("", 44 * 1024), (0, 0));
    let opt_in = |kernel, bytes| {
        format!(
            "cudaFuncSetAttribute({kernel}, cudaFuncAttributeMaxDynamicSharedMemorySize, {bytes});"
        )
    };
    assert_eq!(run(&opt_in("both_shared", "45057"), 44 * 1024 + 1), (0, 0));
    assert_eq!(run(&opt_in("another", "45057"), 44 * 1024 + 1), (0, 1));
    assert_eq!(run(&opt_in("both_shared", "45057"), 44 * 1024 + 2).1, 1);
}

#[test]
fn each_launch_that_is_not_checked_has_its_reason() {
    for (body, expected) in [
        ("light<<<1, n>>>(data);", Some("run-time-block")),
        ("light<<<1, min(n, 1024)>>>(data);", None),
        ("bounded<<<1, min(n, 1024)>>>(data);", Some("run-time-block")),
        ("light<<<1, N>>>(data);", Some("hidden-block")),
        ("pick(n)<<<1, 32>>>(data);", Some("unknown-kernel")),
        ("absent<<<1, 32>>>(data);", Some("no-kernel")),
        ("tiled<N><<<1, 1024>>>(data, n);", Some("unknown-argument")),
        ("tiled<N><<<1, 512>>>(data, n);", None),
        ("if (prop.major < 9) heavy_on_sm90<<<1, 512>>>(data, n);", Some("gpu-test")),
        ("if (prop.major < 9) heavy_on_sm90<<<1, 256>>>(data, n);", None),
        ("\n#if WIDE\nbounded<<<1, 256>>>(data);\n#endif\n", Some("under-if")),
        ("if (false) light<<<1, 32>>>(data);", Some("never-made")),
    ] {
        let run = launching(body, "");
        let launches = &run.json()["launches"];
        assert_eq!(
            (run.status, launches["unchecked"][0]["reason"].as_str()),
            (0, expected),
            "{body}"
        );
        assert!(expected.is_some() || run.findings().is_empty(), "{body}");
        assert_eq!(
            json!([launches["total"], launches["checked"]]),
            json!([1, u8::from(expected.is_none())]),
            "{body}"
        );
    }
}

#[test]
fn a_launch_of_a_namesake_that_was_not_compiled_is_not_judged() {
    let text = "namespace mine { __global__ void bounded(float*) {} void run() { bounded<<<1, 256>>>(0); } }";
    assert_eq!(project().with("src/a.cu", text).check(POLICY).status, 0);
}

#[test]
fn occupancy_is_that_of_the_launch() {
    let policy = "overrides: [{kernels: light, min-occupancy: 75%}]";
    // 32 blocks of one warp fill half of an SM's 64 warps.
    let small = launching("light<<<1, 32>>>(data);", policy);
    assert_eq!(small.findings(), ["low-occupancy src/a.cu:1"]);
    assert_eq!(small.json()["findings"][0]["kernels"][0]["actual"], 50);
    assert_eq!(launching("light<<<1, 64>>>(data);", policy).status, 0);
    assert_eq!(launching("light<<<1, 64, 16384>>>(data);", policy).status, 1);
}

#[test]
fn sources_without_artifacts_or_lint_check_nothing() {
    let run = wrong().check("sources: src/**");
    assert_eq!(run.status, 2);
    assert!(run.stderr.contains("there is nothing to check"), "{}", run.stderr);
}
