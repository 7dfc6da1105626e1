//! The first and last driver of a GPU, and the cause of each floor.

use crate::forge::{Entry, Form, fatbin};
use crate::support::{Scratch, check, text};

#[test]
fn a_retired_gpu_cannot_load_what_its_last_driver_predates() {
    let scratch = Scratch::new();
    // PTX ISA 8.0 is CUDA 12.0's.
    scratch.write("k.fatbin", fatbin(&[vec![Entry::ptx("35", &["k"])]], Form::Stored));
    for (gpu, last) in [("Jetson Nano", "CUDA 10.2"), ("K80", "r470")] {
        let report =
            scratch.check("k.fatbin", &format!("gpus: [{gpu}, V100]")).fails("unsupported-gpu");
        assert!(text(&report.only()["message"]).contains(last), "{report}");
        let matrix =
            scratch.run_args(&["inspect", "k.fatbin", "--gpus", gpu, "--format", "json"]).json();
        assert_eq!(matrix["files"][0]["gpus"][0]["status"], "none");
    }
    scratch.check("k.fatbin", "gpus: [V100, Jetson Xavier]").passes();
}

#[test]
fn a_jetsons_driver_number_is_no_desktop_branch() {
    let scratch = Scratch::new();
    scratch.write(
        "k.fatbin",
        fatbin(&[vec![Entry::cubin("coverage/with-sm87.fatbin", 87)]], Form::Zstd),
    );
    scratch.check("k.fatbin", "gpus: Orin\ndriver: 540.4.0").passes();
    scratch.check("k.fatbin", "gpus: Orin\ndriver: 540.3.0").fails("driver-too-old");
}

#[test]
fn a_gpu_that_the_stated_driver_does_not_know_gets_a_note() {
    let notes = |gpus| {
        check("resources/12.9.fatbin", &format!("gpus: {gpus}\ndriver: 560")).passes().json["notes"]
            .to_string()
    };
    assert!(notes("[A100, RTX 5070]").contains("RTX 5070 (sm_120), which is judged at r570"));
    assert_eq!(notes("A100"), "[]");
}

#[test]
fn each_cause_of_a_floor_has_its_own_finding() {
    let report = check("containers/zstd-12.9.fatbin", "gpus: [A100, B200]\ndriver: 535")
        .fails("driver-too-old");
    let mut causes = Vec::from_iter(
        report.findings().iter().map(|found| (text(&found["missing"][0]), text(&found["message"]))),
    );
    causes.sort_unstable();
    assert!(
        matches!(causes[..], [("A100", zstd), ("B200", ptx)] if zstd.contains("zstd") && ptx.contains("PTX ISA 8.8")),
        "{report}"
    );
}
