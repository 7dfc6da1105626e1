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
}

#[test]
fn sources_without_artifacts_or_lint_check_nothing() {
    let run = wrong().check("sources: src/**");
    assert_eq!(run.status, 2);
    assert!(run.stderr.contains("there is nothing to check"), "{}", run.stderr);
}
