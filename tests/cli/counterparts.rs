//! Which file of a baseline each file is compared with.

use serde_json::json;

use crate::forge::fixture;
use crate::images::{bad, good};
use crate::pack::wheel;
use crate::support::{Scratch, text};

fn release(scratch: &Scratch, folder: &str, version: &str, library: &[u8]) {
    let path = format!("{folder}/ops-{version}-py3-none-linux_x86_64.whl");
    scratch.write(&path, wheel(&[("ops/_C.so", library)]));
}

/// The folder `old`, and a snapshot of it.
fn baselines(scratch: &Scratch) -> [&'static str; 2] {
    scratch.run("snapshot old -o old.lock").exits(0);
    ["baseline: old", "baseline: old.lock"]
}

#[test]
fn a_wheel_is_compared_with_that_of_its_own_toolkit() {
    let scratch = Scratch::new();
    release(&scratch, "old", "1.0+cu118", &bad());
    release(&scratch, "old", "1.0+cu128", &good());
    for toolkit in ["cu118", "cu124", "cu128"] {
        release(&scratch, toolkit, &format!("1.1+{toolkit}"), &bad());
    }
    for policy in baselines(&scratch) {
        scratch.check("cu118", policy).passes();
        scratch.check("cu128", policy).fails("lost-coverage");
        scratch.run("check cu124").exits(2).says("fit it equally");
        let report = scratch.check("cu118 cu128 cu124", policy).fails("lost-coverage");
        assert!(report.notes().contains("not in the baseline"), "{report}");
    }
}

#[test]
fn two_that_fit_equally_are_reported_unless_they_are_alike() {
    let scratch = Scratch::new();
    for path in ["old/a/k.so", "old/b/k.so", "old/ok.so", "new/ok.so", "new/c/k.so"] {
        scratch.write(path, good());
    }
    scratch.check("new/c new/ok.so", "baseline: old").passes();
    scratch.write("old/b/k.so", bad());
    let report = scratch.check("new/c new/ok.so", "baseline: old").gives(0, "not-judged");
    assert!(text(&report.only()["message"]).ends_with("a/k.so, b/k.so"), "{report}");
}

#[test]
fn losing_one_of_two_namesakes_is_a_loss() {
    for [kept, lost] in [
        ["cuda-12.1/libops.so", "cuda-12.8/libops.so"],
        ["_C.cpython-312-x86_64-linux-gnu.so", "_C.cpython-310-x86_64-linux-gnu.so"],
    ] {
        let scratch = Scratch::new();
        [kept, lost].iter().for_each(|path| scratch.write(&format!("old/{path}"), good()));
        scratch.write(&format!("new/{kept}"), good());
        for policy in baselines(&scratch) {
            scratch.check("old", policy).passes();
            let report = scratch.check("new", policy).fails("lost-file");
            assert_eq!(report.only()["file"], format!("new/{lost}"));
        }
    }
}

#[test]
fn a_kernel_is_followed_to_another_library_of_its_package() {
    let scratch = Scratch::new();
    release(&scratch, "old", "1.0", &good());
    for (folder, taker) in [("good", good()), ("bad", bad())] {
        let members = [("ops/_C.so", &fixture("sample.so")[..]), ("ops/_more.so", &taker)];
        scratch.write(&format!("{folder}/ops-1.1-py3-none-linux_x86_64.whl"), wheel(&members));
    }
    for policy in baselines(&scratch) {
        let policy = format!("{policy}\nrules: {{lost-kernel: error}}");
        scratch.check("good", &policy).passes();
        let report = scratch.check("bad", &policy).fails("lost-coverage");
        assert_eq!(report.only()["member"], "ops/_more.so");
    }
}

#[test]
fn a_file_with_nothing_left_for_a_gpu_has_lost_it_whatever_its_kernels_are_called() {
    let scratch = Scratch::new();
    scratch.copy("sample.so", "old/k.so");
    scratch.write("renamed/k.so", good());
    scratch.check("renamed", "baseline: old").gives(0, "driver-raised");
    scratch.write("dropped/k.so", bad());
    scratch.check("dropped", "baseline: old").gives(1, "lost-coverage driver-raised");
    scratch.run("diff old dropped").says("lost sm_75 (T4)");
}

#[test]
fn a_lone_library_is_compared_under_a_new_name() {
    let scratch = Scratch::new();
    scratch.write("old/libops.so", good());
    scratch.write("new/libkernels.so", bad());
    scratch.check("new", "baseline: old").fails("lost-coverage");
    scratch.copy("sample.so", "other/libother.so");
    scratch.run("check other").exits(2).says("no file matches");
}

#[test]
fn a_required_module_may_gain_an_abi_tag() {
    let scratch = Scratch::new();
    scratch.write("new/libops.abi3.so", good());
    scratch.check("new", "require-files: libops.so").passes();
    scratch.check("new", "require-files: libop.so").fails("missing-file");
}

#[test]
fn diff_accounts_for_all_of_a_packages_growth() {
    let scratch = Scratch::new();
    release(&scratch, "old", "1.0", &good());
    let members =
        [("ops/_C.so", &good()[..]), ("ops/table.bin", &[7; 200_000]), ("ops/a.py", b"1")];
    scratch.write("new/ops-1.1-py3-none-linux_x86_64.whl", wheel(&members));
    scratch.run("snapshot new -o new.lock").exits(0);
    for new in ["new", "new.lock"] {
        let package = &scratch.run(&format!("diff old {new} --format json")).json()["packages"][0];
        assert_eq!(
            package["members"],
            json!([{"member": "ops/table.bin", "bytes": {"old": 0, "new": 200_000}}])
        );
        let [old, now] =
            ["old", "new"].map(|side| package["unpacked"]["other_files"][side].as_u64().unwrap());
        assert_eq!(now - old, 200_001);
        scratch.run(&format!("diff old {new}")).says("ops/table.bin");
    }
}
