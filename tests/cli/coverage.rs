//! Rules about which images there are: architectures, PTX, GPUs and drivers.

use serde_json::json;

use crate::forge::{Entry, Form, fatbin};
use crate::support::{Scratch, check, fixture, table};

#[test]
fn a_dropped_architecture() {
    table(&[
        ("coverage/complete.so", "archs: 7.5 8.0 9.0+PTX", ""),
        ("coverage/dropped-sm75.so", "archs: 7.5 8.0 9.0+PTX", "missing-arch"),
        ("coverage/complete.so", "gpus: [T4, A100, H100]", ""),
        ("coverage/dropped-sm75.so", "gpus: [T4, A100, H100]", "unsupported-gpu"),
        ("coverage/without-sm87.fatbin", "gpus: L4\njit: false", ""),
        ("coverage/sm120.fatbin", "gpus: dgx-spark\njit: false", ""),
        ("hosts/windows.dll", "archs: 80 90+PTX", ""),
        ("hosts/windows.lib", "archs: 75 80", "missing-arch"),
    ]);
    let report = check("coverage/dropped-sm75.so", "archs: 70 75 80");
    assert_eq!(report.only()["missing"], json!(["sm_70", "sm_75"]));
}

#[test]
fn one_translation_unit_with_fewer_targets() {
    const FEWER: &str = "coverage/one-unit-fewer.so";
    for (policy, rule) in
        [("archs: 75 80", "missing-arch"), ("gpus: [T4, A100]", "unsupported-gpu")]
    {
        assert_eq!(check(FEWER, policy).fails(rule).kernels("name"), "offset");
        let scoped =
            |kernel| format!("{policy}\noverrides: [{{kernels: {kernel}, required-from: sm_80}}]");
        check(FEWER, &scoped("offset")).passes();
        check(FEWER, &scoped("scale")).fails(rule);
    }
}

#[test]
fn nvccs_default_leaking_into_one_file() {
    for (policy, rule) in [
        ("archs: 80 90", "missing-arch"),
        ("allowed-archs: [80, 90]", "unexpected-arch"),
        ("gpus: [A100, H100]\njit: false", "jit-only"),
    ] {
        assert_eq!(check("coverage/default-leak.so", policy).fails(rule).kernels("name"), "offset");
        check("coverage/default-no-kernel.so", policy).passes();
        check("coverage/dropped-sm75.so", policy).passes();
    }
    check("coverage/default-leak.so", "gpus: [A100, H100]").passes();
}

#[test]
fn ptx_for_future_gpus() {
    check("coverage/no-ptx.fatbin", "archs: 8.0 9.0+PTX\nrequire-ptx: false")
        .gives(0, "idle-requirement");
    table(&[
        ("containers/stored.fatbin", "require-ptx: true", ""),
        ("coverage/no-ptx.fatbin", "require-ptx: true", "missing-ptx"),
        ("coverage/no-ptx.fatbin", "archs: 8.0 9.0+PTX", "missing-ptx"),
        ("containers/stored.fatbin", "archs: compute_80", "missing-ptx"),
        ("coverage/ptx-only.fatbin", "archs: 80-virtual", ""),
        ("coverage/ptx-only.fatbin", "archs: 80", "missing-arch"),
        ("coverage/ptx-only.fatbin", "gpus: [A100, RTX 5090]", ""),
        ("coverage/ptx-only.fatbin", "gpus: A100\njit: false", "jit-only"),
        ("coverage/ptx-only.fatbin", "gpus: T4", "unsupported-gpu"),
        ("coverage/no-ptx.fatbin", "gpus: B200", "unsupported-gpu"),
        ("containers/stored.fatbin", "gpus: sm_130", ""),
    ]);
}

#[test]
fn suffix_mistakes() {
    table(&[
        ("coverage/sm90a-plain-ptx.fatbin", "archs: 9.0a", ""),
        ("containers/stored.fatbin", "archs: 9.0a", "missing-arch"),
        ("coverage/sm90a-plain-ptx.fatbin", "archs: 90\nrequire-ptx: true\ngpus: B200", ""),
        ("coverage/sm90a-suffixed-ptx.fatbin", "require-ptx: true", "missing-ptx"),
        ("coverage/sm90a-suffixed-ptx.fatbin", "gpus: B200", "unsupported-gpu"),
        ("coverage/sm90a-suffixed-ptx.fatbin", "archs: 9.0a+PTX", ""),
        ("coverage/sm120f.fatbin", "archs: 120\ngpus: sm_121", ""),
        ("coverage/sm120a.fatbin", "gpus: sm_121", "unsupported-gpu"),
        ("coverage/sm120a.fatbin", "archs: 120", "missing-arch"),
        ("coverage/sm120.fatbin", "archs: 120f", "missing-arch"),
        ("cubin/13.5-sm_100f.cubin", "archs: 100f", ""),
        ("cubin/12.9-sm_100a.cubin", "gpus: B300", "unsupported-gpu"),
    ]);
}

#[test]
fn every_spelling_of_an_arch_list() {
    for spelling in [
        "\"7.5;8.0 9.0+ptx\"",
        "[7.5, 8.0, 9.0+PTX]",
        "75-real;80-real;90;90-virtual",
        "SM_75,sm_80,Compute_90",
        "-gencode arch=compute_75,code=sm_75 -gencode arch=compute_90,code=[sm_90,compute_90]",
    ] {
        let policy = format!("archs: {spelling}");
        check("coverage/complete.so", &policy).passes();
        check("coverage/no-ptx.fatbin", &policy).fails("missing-arch missing-ptx");
    }
}

#[test]
fn a_driver_older_than_the_code() {
    table(&[
        // 12.9 writes PTX 8.8, which needs r575; its cubins load from r525.
        ("containers/lz4-12.9.fatbin", "gpus: B200\ndriver: 570", "driver-too-old"),
        ("containers/lz4-12.9.fatbin", "gpus: B200\ndriver: r575", ""),
        ("containers/lz4-12.9.fatbin", "gpus: [A100, H100]\ndriver: 535.104.05", ""),
        ("containers/lz4-12.9.fatbin", "driver: 535", "driver-too-old"),
        ("containers/lz4-12.9.fatbin", "driver: 575", ""),
        ("containers/lz4-12.9.fatbin", "gpus: A100\ndriver: 470", "driver-too-old"),
        // zstd needs r550, which is CUDA 12.4.
        ("containers/zstd-12.9.fatbin", "gpus: A100\ndriver: 12.2", "driver-too-old"),
        ("containers/zstd-12.9.fatbin", "gpus: A100\ndriver: 12.4", ""),
        // Cubins from 13.x need r580.
        ("containers/stored.fatbin", "gpus: A100\ndriver: 575", "driver-too-old"),
        ("containers/stored.fatbin", "gpus: A100\ndriver: 580", ""),
    ]);
}

#[test]
fn jetson_orin_without_its_own_cubin_is_only_a_warning() {
    check("coverage/with-sm87.fatbin", "gpus: Jetson Orin").passes();
    check("containers/stored.fatbin", "gpus: Xavier").fails("unsupported-gpu");
    let scratch = Scratch::with(&["coverage/without-sm87.fatbin"]);
    let report = scratch.check("coverage", "gpus: Jetson Orin").gives(0, "uncertain-gpu");
    assert_eq!(report.only()["level"], "warning");
    scratch.check("coverage --deny-warnings", "gpus: Jetson Orin").fails("uncertain-gpu");
}

#[test]
fn instantiations_that_share_out_the_gpus() {
    table(&[
        ("coverage/split-template.so", "gpus: [T4, A100]", "unsupported-gpu"),
        ("coverage/split-template.so", "gpus: [T4, A100]\ncoverage: template", ""),
        ("coverage/split-template.so", "gpus: V100\ncoverage: template", "unsupported-gpu"),
        ("coverage/one-unit-fewer.so", "gpus: T4\ncoverage: template", "unsupported-gpu"),
    ]);
}

#[test]
fn pre_link_code() {
    table(&[
        ("rdc/linked.so", "require-ptx: true\ngpus: B200", ""),
        ("rdc/linked.a", "require-ptx: true\ngpus: B200", ""),
        ("rdc/one-without-ptx.so", "require-ptx: true", "missing-ptx"),
        ("rdc/one-without-ptx.so", "gpus: B200", "unsupported-gpu"),
        ("hosts/windows-rdc.dll", "archs: 80\nrequire-ptx: true", ""),
        ("rdc/helper.o", "archs: 80 90", ""),
        ("rdc/helper.o", "archs: 75", "missing-arch"),
        ("clang/new-driver-rdc.o", "archs: 80 90", ""),
        ("clang/new-driver-rdc.o", "archs: 75", "missing-arch"),
    ]);
}

#[test]
fn embedded_images_pool_within_their_file() {
    table(&[
        ("containers/embedded.so", "archs: 80 90\ngpus: [A100, H100]", ""),
        ("containers/embedded.so", "archs: 75 80", "missing-arch"),
        ("containers/no-section-table.so", "archs: 80 90+PTX", ""),
    ]);
    // Linked modules do not pool, even where their kernels share a name.
    let scratch = Scratch::new();
    let modules = [80, 90].map(|sm| vec![Entry::cubin("containers/stored.fatbin", sm)]);
    scratch.write("two.fatbin", fatbin(&modules, Form::Stored));
    scratch.check("two.fatbin", "archs: 80 90").fails("missing-arch");
}

#[test]
fn lone_images_pool_across_paths_that_differ_only_in_architecture() {
    let scratch = Scratch::with(&[
        "pooled/by-folder/sm_80/k.cubin",
        "pooled/by-folder/sm_90/k.cubin",
        "pooled/by-name/k.sm_80.cubin",
        "pooled/by-name/k.ptx",
    ]);
    scratch.check("pooled/by-folder", "archs: 80 90").passes();
    scratch.check("pooled/by-folder", "require-ptx: true").fails("missing-ptx");
    scratch.check("pooled/by-name", "archs: 8.0+PTX").passes();
    scratch.check("pooled", "archs: 80 90").fails("missing-arch");
}

#[test]
fn a_build_without_device_code() {
    for name in ["host-only.so", "host-imports.so", "debug-only.so"] {
        check(&format!("containers/{name}"), "archs: 80").fails("no-device-code");
    }
    let scratch = Scratch::with(&["containers/library.so", "containers/host-only.so"]);
    scratch.write("containers/rocm.so", b"__CLANG_OFFLOAD_BUNDLE__hipv4-amdgcn-amd-amdhsa--gfx90a");
    assert_eq!(scratch.check("containers", "archs: 80").passes().json["checked"]["files"], 1);
    scratch
        .check("containers/library.so containers/host-only.so", "archs: 80")
        .fails("no-device-code");
    scratch.write("empty.fatbin", fatbin(&[vec![Entry::ptx("80", &[])]], Form::Stored));
    scratch.check("empty.fatbin", "require-ptx: true").fails("no-device-code");
}

#[test]
fn a_debug_build() {
    table(&[
        ("lines/debug.fatbin", "archs: 80", "debug-build"),
        ("ptx/debug.ptx", "require-ptx: true", "debug-build"),
        ("lines/lineinfo-12.1.fatbin", "archs: 80", ""),
        ("lines/lineinfo-13.5.fatbin", "archs: 80", ""),
    ]);
}

#[test]
fn an_image_of_an_unknown_kind() {
    let scratch = Scratch::new();
    let known = Entry::cubin("containers/stored.fatbin", 80);
    let unknown = Entry { kind: 0x10, ..Entry::ptx("80", &[]) };
    scratch.write("new.fatbin", fatbin(&[vec![known, unknown]], Form::Stored));
    scratch.check("new.fatbin", "archs: 80").fails("unknown-image");
    let old = [&0x1EE5_5A01_u32.to_le_bytes()[..], &[7; 60], &fixture("containers/stored.fatbin")];
    scratch.write("old.fatbin", old.concat());
    scratch.check("old.fatbin", "archs: 80").fails("unknown-image");
    check("rdc/relocatable-ptx.dlink.o", "archs: 80").passes();
}
