use serde_json::json;

use crate::Project;

const HAZARDS: &str = "namespace ops {
__global__ void k(float* a) {
  __shared__ float tile[32][32];
  tile[0][threadIdx.x] = a[threadIdx.x * 32];
  a[threadIdx.x] = tile[0][31 - threadIdx.x];
  if (threadIdx.x < 16) __syncthreads();
  a[threadIdx.x] = tile[threadIdx.x][0] + *new float;
}
}
void run() {
  float* d;
  cudaMalloc(&d, 4096);
  ops::k<<<1, 32>>>(d);
}
";

const CURED: &str = "__global__ void k(float* a) {
  __shared__ float tile[32][33];
  tile[0][threadIdx.x] = a[threadIdx.x];
  __syncthreads();
  a[threadIdx.x] = tile[0][31 - threadIdx.x] + tile[threadIdx.x][0];
}
void run() {
  float* d;
  cudaMalloc(&d, 4096);
  k<<<1, 32>>>(d);
  cudaFree(d);
}
";

const FOUND: [&str; 6] = [
    "bank-conflict csrc/a.cu:7",
    "device-heap csrc/a.cu:7",
    "divergent-barrier csrc/a.cu:6",
    "leaked-allocation csrc/a.cu:12",
    "missing-barrier csrc/a.cu:5",
    "uncoalesced-access csrc/a.cu:4",
];

fn project() -> Project {
    Project::new().with("csrc/a.cu", HAZARDS).with("csrc/cured.cu", CURED)
}

#[test]
fn each_rule_warns_of_its_hazard_and_spares_the_cure() {
    let project = project();
    let run = project.check("lint: true");
    assert_eq!((run.status, run.findings()), (0, FOUND.map(String::from).to_vec()));
    let json = run.json();
    assert_eq!(
        json!([
            json["checked"]["sources"],
            json["summary"]["warnings"],
            json["findings"][0]["file"]
        ]),
        json!([2, 6, "csrc/a.cu"])
    );
    assert_eq!(project.run(&["check", "--deny-warnings"]).status, 1);
    assert_eq!(project.check("lint: true\nrules: {device-heap: error}").status, 1);
}

#[test]
fn every_format_has_each_rule_and_the_cure() {
    for format in ["text", "json", "sarif", "github", "markdown", "junit", "gitlab"] {
        let report = project().check_as("lint: true", format).stdout.replace('\\', "");
        for expected in FOUND.map(|finding| finding.split(' ').next().unwrap()).into_iter().chain([
            "32-way",
            "from 32 to 33",
            "csrc/a.cu",
        ]) {
            assert!(report.contains(expected), "{format} lacks {expected}:\n{report}");
        }
    }
}

#[test]
fn a_fingerprint_survives_lines_moving() {
    let fingerprints = |text: &str| -> Vec<_> {
        let report = Project::new().with("a.cu", text).check_as("lint: true", "gitlab").json();
        report.as_array().unwrap().iter().map(|finding| finding["fingerprint"].clone()).collect()
    };
    assert_eq!(fingerprints(HAZARDS).len(), 6);
    assert_eq!(fingerprints(HAZARDS), fingerprints(&format!("\n\n{HAZARDS}")));
}

#[test]
fn an_override_silences_a_finding_and_counts_as_used() {
    let with = |selector: &str| {
        project()
            .check(&format!(
                "lint: true\noverrides: [{{{selector}, rules: {{bank-conflict: off}}}}]"
            ))
            .findings()
    };
    for selector in ["files: csrc/a.cu", "kernels: 'ops::*'", "files: '*.cu', kernels: k"] {
        assert_eq!(with(selector), FOUND[1..], "{selector}");
    }
    assert_eq!(with("files: cured.cu"), FOUND);
    for selector in ["files: b.cu", "kernels: other", "files: cured.cu, kernels: 'ops::k'"] {
        assert_eq!(
            with(selector),
            [&FOUND[..], &["unused-override cudagate.yml:2"]].concat(),
            "{selector}"
        );
    }
}

#[test]
fn a_comment_silences_a_finding() {
    let allowed = HAZARDS.replace("*new float;", "*new float; // cudagate: allow(bank-conflict)");
    assert_eq!(
        Project::new().with("csrc/a.cu", allowed).check("lint: true").findings(),
        FOUND[1..]
    );
}

#[test]
fn sources_and_exclude_choose_the_files() {
    for policy in ["sources: csrc/cured.cu", "exclude: a.cu", "sources: csrc\nexclude: a.cu"] {
        let run = project().check(&format!("lint: true\n{policy}"));
        assert_eq!(
            (run.status, run.findings(), &run.json()["checked"]["sources"]),
            (0, vec![], &json!(1)),
            "{policy}"
        );
    }
}

#[test]
fn a_run_that_reads_no_source_cannot_pass() {
    for (policy, cause) in [
        ("sources: [csrc/**, gone/**]", "`gone/**` matches no CUDA or C++ file"),
        ("sources: '*.yml'", "`*.yml` matches no CUDA or C++ file"),
        ("exclude: '*.cu'", "`lint` finds no CUDA or C++ file"),
    ] {
        let run = project().check(&format!("lint: true\n{policy}"));
        assert_eq!(run.status, 2, "{policy}");
        assert!(run.stderr.contains(cause), "{}", run.stderr);
    }
}

#[test]
fn an_unreadable_source_is_status_2_and_the_rest_is_still_linted() {
    for text in [" ".repeat((8 << 20) + 1), format!("__global__ void k() {}", "{".repeat(300))] {
        let run = project().with("bad.cu", text).check("lint: true");
        assert_eq!(run.status, 2);
        assert_eq!(run.findings(), [&FOUND[..], &["unreadable bad.cu:1"]].concat());
    }
}

#[test]
fn a_function_that_does_not_parse_is_named() {
    let run = Project::new().with("a.cu", "\n__global__ void k() { = @ }").check("lint: true");
    assert_eq!(run.json()["notes"], json!(["1 function could be parsed only in part: a.cu:2"]));
}
