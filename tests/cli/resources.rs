//! Rules about each kernel's figures, and about size.

use serde_json::json;

use crate::support::{Scratch, check, fixture, table};

const ALL: &str = "resources/13.5.fatbin";

#[test]
fn ceilings_are_inclusive() {
    table(&[
        ("sample.so", "limits: {registers: 16, local: 1024, shared: 4096}", ""),
        ("sample.so", "limits: {local: 1KB, shared: 4KiB}", ""),
        ("sample.so", "limits: {registers: 15}", "registers"),
        ("sample.so", "limits: {local: 1023}", "local-memory"),
        ("sample.so", "limits: {shared: 4095}", "shared-memory"),
        (ALL, "limits: {spill-instructions: 175}", ""),
        (ALL, "limits: {spill-instructions: 174}", "spills"),
        ("containers/stored.fatbin", "limits: {code: 1KB}", ""),
        ("launch/bounded-heavy.fatbin", "limits: {code: 1KB}", "code-size"),
    ]);
}

#[test]
fn a_finding_gives_the_kernel_its_image_and_both_figures() {
    let report = check("launch/one-sm-heavy.fatbin", "version: 1\nlimits: {registers: 128}");
    let (finding, kernel) = (report.only(), &report.only()["kernels"][0]);
    let facts = ["name", "image", "actual", "limit"].map(|key| &kernel[key]);
    assert_eq!(json!(facts), json!(["reduce", "sm_90", 158, 128]));
    assert_eq!(finding["file"], "launch/one-sm-heavy.fatbin");
    assert_eq!(
        (&finding["location"]["path"], &finding["location"]["line"]),
        (&json!("cudagate.yml"), &json!(2))
    );
}

#[test]
fn a_templates_instantiations_are_one_finding() {
    let report = check("releases/v2/libops.so", "limits: {registers: 39}");
    let tiled = report.findings().iter().filter(|finding| finding.to_string().contains("5tiled"));
    assert_eq!((report.findings().len(), tiled.count()), (3, 1));
    assert_eq!(report.kernels("name").matches("5tiled").count(), 3);
}

#[test]
fn the_stack_counts_arrays_spills_and_callees_in_every_toolkit() {
    for toolkit in ["12.1", "12.9", "13.5"] {
        let report = check(&format!("resources/{toolkit}.fatbin"), "limits: {local: 0}");
        assert_eq!(report.kernels("name"), "calls_function spills stack_array");
        assert_eq!(report.kernels("actual"), "1024 168 768");
    }
}

#[test]
fn an_unbounded_stack_exceeds_every_ceiling() {
    for toolkit in ["12.1", "13.5"] {
        let report =
            check(&format!("resources/recursion-{toolkit}.fatbin"), "limits: {local: 500KB}");
        assert_eq!(report.fails("local-memory").kernels("name"), "recursive");
    }
}

#[test]
fn two_kernels_of_one_name_are_both_judged() {
    let report = check("identity/same-name.so", "limits: {local: 0}");
    assert_eq!(report.fails("local-memory").kernels("actual"), "512");
}

#[test]
fn what_has_no_figure_is_unmeasured() {
    table(&[
        ("coverage/ptx-only.fatbin", "limits: {registers: 255}", "unmeasured"),
        ("containers/stored.fatbin", "limits: {registers: 255}", ""),
        ("rdc/kernel.o", "limits: {local: 1KB}", "unmeasured"),
        ("rdc/unlinked.a", "limits: {local: 1KB}", "unmeasured"),
        ("rdc/unlinked.a", "archs: 80", ""),
        ("resources/12.1.fatbin", "limits: {spill-instructions: 999}", "unmeasured"),
        ("resources/12.9.fatbin", "limits: {spill-instructions: 999}", ""),
        ("containers/lto-only.fatbin", "archs: 90", "unmeasured"),
        ("containers/lto-only.fatbin", "gpus: H100", "unmeasured"),
    ]);
}

#[test]
fn a_linked_kernel_is_judged_once_by_its_linked_figures() {
    let scratch = Scratch::with(&["rdc/linked.so", "rdc/linked.a"]);
    for name in ["kernel.o", "helper.o", "device.dlink.o"] {
        scratch.copy(&format!("rdc/{name}"), &format!("objects/{name}"));
    }
    for path in ["rdc/linked.so", "rdc/linked.a", "objects"] {
        let report = scratch.check(path, "limits: {local: 520, registers: 36, shared: 1024}");
        assert_eq!(report.passes().json["checked"]["kernels"], 1, "{path}");
        let report = scratch.check(path, "limits: {local: 519}");
        assert_eq!(report.only()["kernels"][0]["actual"], 520, "{path}");
    }
}

#[test]
fn cubs_empty_kernel_is_never_judged() {
    let report = check("identity/original/libidentity.so", "limits: {registers: 1}\narchs: 75");
    assert!(!report.fails("registers missing-arch").kernels("name").contains("EmptyKernel"));
}

#[test]
fn too_many_registers_for_the_block() {
    // 158 registers round up to 160, so each quarter of an SM's 65,536 holds 3 warps.
    table(&[
        ("launch/one-sm-heavy.fatbin", "block-size: 384", ""),
        ("launch/one-sm-heavy.fatbin", "block-size: 385", "unlaunchable"),
        ("launch/one-sm-heavy.fatbin", "block-size: 512\ngpus: A100", ""),
        ("launch/one-sm-heavy.fatbin", "block-size: 512\ngpus: H100", "unlaunchable"),
        ("launch/bounded-heavy.fatbin", "block-size: 1024", ""),
    ]);
    assert_eq!(check("launch/one-sm-heavy.fatbin", "block-size: 512").kernels("image"), "sm_90");
}

#[test]
fn low_occupancy() {
    // 255 registers leave room for 8 of 64 warps.
    table(&[
        ("launch/bounded-heavy.fatbin", "min-occupancy: 12.5%", ""),
        ("launch/bounded-heavy.fatbin", "min-occupancy: 13%", "low-occupancy"),
        ("containers/stored.fatbin", "min-occupancy: 100%\nblock-size: 256", ""),
        ("containers/stored.fatbin", "min-occupancy: 100%\nblock-size: 32", "low-occupancy"),
    ]);
}

#[test]
fn a_required_kernel() {
    table(&[
        ("releases/v1/libops.so", "require-kernels: [ops::removed, \"tiled*\"]", ""),
        ("releases/v2/libops.so", "require-kernels: [ops::removed, \"tiled*\"]", "missing-kernel"),
        ("ptx/directives.ptx", "require-kernels: twice", "missing-kernel"),
    ]);
}

#[test]
fn size_on_disk_and_of_device_code() {
    let on_disk = fixture("containers/library.so").len();
    // The library's one container is this fatbin, with its PTX compressed.
    let code = fixture("containers/stored.fatbin").len();
    for (name, key, bytes) in [
        ("containers/library.so", "artifact", on_disk),
        ("containers/stored.fatbin", "device-code", code),
    ] {
        check(name, &format!("size: {{{key}: {bytes}}}")).passes();
        check(name, &format!("size: {{{key}: {}}}", bytes - 1)).fails("artifact-size");
    }
    check("containers/library.so", &format!("size: {{device-code: {code}}}")).passes();
}
