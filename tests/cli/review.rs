//! What a reviewer reads: the step summary, the annotations, and the cures in them.

use crate::support::{Scratch, text};

const GAP: &str = "coverage/dropped-sm75.so";

fn summary(policy: &str) -> String {
    let scratch = Scratch::new();
    scratch.copy(GAP, "ops.so");
    scratch.write("cudagate.yml", policy);
    scratch.run("check ops.so --format markdown").stdout
}

fn matrix(policy: &str) -> String {
    summary(policy)
        .split("What loads where")
        .nth(1)
        .unwrap()
        .split("</details>")
        .next()
        .unwrap()
        .into()
}

#[test]
fn the_matrix_agrees_with_the_verdict() {
    assert!(
        matrix("gpus: [T4, A100]")
            .contains("| T4 (sm_75) | **no**: `unsupported-gpu` |\n| A100 (sm_80) | native")
    );
    let excused = matrix(
        "gpus: [T4, A100]\noverrides: [{files: ops.so, required-from: 80}]\nrules: {idle-requirement: off}",
    );
    assert!(excused.contains("no (allowed)") && !excused.contains("**"), "{excused}");
    assert!(matrix("gpus: A100\ndriver: 470").contains("**: `driver-too-old` |"));
    assert!(matrix("driver: 470").contains("error: `driver-too-old`"));
}

#[test]
fn a_finding_is_one_row_with_its_evidence_folded() {
    let summary = summary("gpus: T4");
    let rows = Vec::from_iter(summary.lines().filter(|line| line.contains("no image for T4")));
    let (seen, folded) = rows[0].split_once("</summary>").unwrap();
    assert!(rows.len() == 1 && seen.contains("<details>") && folded.contains("75-real"));
    assert!(seen.contains("all 2 kernels") && !folded.contains('×'), "{summary}");
}

#[test]
fn one_cause_is_one_annotation() {
    let scratch = Scratch::new();
    scratch.copy("coverage/one-unit-fewer.so", "new/ops.so");
    scratch.copy("coverage/complete.so", "old/ops.so");
    scratch.write("offset.cu", "extern \"C\" __global__ void offset(float *data, float amount) {}");
    let run = scratch.run("check new --archs 75 --gpus T4 --baseline old --format github").exits(1);
    let errors = Vec::from_iter(run.stdout.lines().filter(|line| line.starts_with("::error")));
    assert!(errors.len() == 1 && errors[0].starts_with("::error file=offset.cu,line=1,"));
    for rule in ["missing-arch", "unsupported-gpu", "lost-coverage"] {
        assert!(errors[0].contains(rule), "{}", errors[0]);
    }
}

#[test]
fn a_cure_is_one_that_the_reader_can_follow() {
    let cure = |fixture: &str, name: &str, policy: &str| {
        let scratch = Scratch::new();
        scratch.copy(fixture, &format!("dist/{name}"));
        text(&scratch.check("dist", policy).only()["help"]).to_owned()
    };
    for (name, is_own) in [
        ("libcublas.so.12", false),
        ("ops.libs/libother-1a2b3c4d.so", false),
        ("src/.libs/libops.so", true),
        ("nccl_ops.abi3.so", true),
    ] {
        assert_eq!(cure(GAP, name, "gpus: T4").contains("-gencode"), is_own, "{name}");
    }
    for (toolkit, policy, wanted) in [
        ("13.5", "gpus: V100", "build with CUDA 12, since CUDA 13.5 cannot target sm_70"),
        ("13.5", "archs: 70", "build with CUDA 12,"),
        ("12.9", "archs: 61", "add `6.1`"),
        ("12.1", "archs: 120", "build with CUDA 12.8 or later"),
    ] {
        let cure = cure(&format!("resources/{toolkit}.fatbin"), "k.fatbin", policy);
        assert!(cure.contains(wanted), "{cure}");
    }
}
