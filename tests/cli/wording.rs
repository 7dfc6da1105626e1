//! Names, counts and line lengths in the output.

use std::collections::HashSet;

use crate::forge::{self, Entry, Form, fixture};
use crate::pack::zip;
use crate::support::Scratch;

/// The first words of the lines that have `marker`.
fn first_words<'a>(output: &'a str, marker: &str) -> HashSet<&'a str> {
    let lines = output.lines().filter(|line| line.contains(marker));
    lines.filter_map(|line| line.split("  ").next()).collect()
}

#[test]
fn copies_of_a_library_have_real_names_that_differ() {
    let scratch = Scratch::new();
    for simd in ["AVX2_256", "AVX_256", "SSE2"] {
        scratch.copy(
            "sample.so",
            &format!("a/long/way/down/to/lib.{simd}/libmolecular_dynamics.so.11.0.0"),
        );
    }
    let output = scratch.run("inspect a").exits(0).stdout;
    assert_eq!(
        first_words(&output, "compute_120").iter().filter(|it| it.starts_with("lib.")).count(),
        3,
        "{output}"
    );
    assert_eq!(first_words(&output, "native").len(), 3, "{output}");

    scratch.copy("sample.so", "b/libops.so.1.2");
    scratch.run("inspect b").says("libops.so.1.2 ");
}

#[test]
fn one_member_of_two_wheels_is_named_with_its_wheel() {
    let scratch = Scratch::new();
    for python in ["cp311", "cp312"] {
        scratch.write(&format!("ops-{python}.whl"), zip(&[("ops/_C.so", &fixture("sample.so"))]));
    }
    let run = scratch.run("check . --gpus V100 --format markdown").exits(1);
    run.says("<code>ops-cp311.whl!ops/_C.so</code></summary>")
        .says("<code>ops-cp312.whl!ops/_C.so</code></summary>");
}

#[test]
fn instantiations_that_differ_far_inside_are_told_apart() {
    let padding = "ff".repeat(20);
    let names = [1, 2].map(|tile| format!("_Z4gemmI{padding}Li{tile}E{padding}Evv"));
    let scratch = Scratch::new();
    scratch.write("k.ptx", forge::ptx("80", &names.each_ref().map(String::as_str)));
    let output = scratch.run("inspect k.ptx --kernel gemm").exits(0).stdout;
    assert_eq!(first_words(&output, "compute_80").len(), 2, "{output}");

    let modules =
        [("80", &names[0]), ("90", &names[1])].map(|(sm, name)| vec![Entry::ptx(sm, &[name])]);
    scratch.write("k.fatbin", forge::fatbin(&modules, Form::Stored));
    scratch.run("check k.fatbin --gpus A100").exits(1).says("…2, float");
}

#[test]
fn a_files_kernels_are_counted_alike_everywhere() {
    // cuobjdump lists nine kernels, one of them CUB's placeholder.
    let name = "identity/original/libidentity.so";
    let scratch = Scratch::with(&[name]);
    scratch
        .run(&format!("check {name} --gpus T4"))
        .says("all 9 kernels have")
        .says("checked 9 kernels");
    scratch.run(&format!("inspect {name}")).says("libidentity.so        9");
    scratch.run(&format!("snapshot {name} -o a.lock")).says("9 kernels in 1 file");

    let uneven = "coverage/split-template.so";
    let scratch = Scratch::with(&[uneven]);
    let summary = scratch.run(&format!("check {uneven} --gpus T4 --format markdown"));
    summary.says("2 of 4 kernels have no image").says("2 of 4 lacking");
    scratch.run(&format!("inspect {uneven}")).says("lacking, of 4");
    scratch.run(&format!("support {uneven}")).says("lacks 2 of 4 kernels");
}

#[cfg(unix)]
#[test]
fn prose_and_tables_keep_within_the_terminal() {
    let scratch = Scratch::new();
    scratch.copy("releases/v1/libops.so", "old/ops.so");
    scratch.copy("releases/v2/libops.so", "new/ops.so");
    for line in [
        "check new --gpus V100,K80 --baseline old",
        "inspect new",
        "support new --gpus V100,B200 --driver 535",
        "size new --without 75",
        "diff old new",
    ] {
        let output = scratch.shell(&format!("COLUMNS=80 \"$0\" {line}")).stdout;
        assert!(
            output.lines().count() > 5 && output.lines().all(|line| line.chars().count() <= 80),
            "{output}"
        );
    }
}

#[test]
fn a_legend_is_there_only_for_what_the_table_has() {
    let scratch = Scratch::with(&["coverage/complete.so"]);
    for (line, gpus, legend) in [
        ("support coverage", ["B200", "A100"], "JIT:"),
        ("check coverage --format markdown", ["V100", "A100"], "is bold"),
    ] {
        let has_it =
            gpus.map(|gpu| scratch.run(&format!("{line} --gpus {gpu}")).stdout.contains(legend));
        assert_eq!(has_it, [true, false], "{line}");
    }
}
