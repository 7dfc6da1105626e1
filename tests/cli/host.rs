//! Host code: what it imports and needs, and which kernels it registers.

use crate::forge::{fixture, put};
use crate::pack::zip;
use crate::support::{Scratch, check, list, table, text};

const CUDART_13: &str = "containers/host-imports.so";
const NO_CUDA: &str = "containers/host-only.so";

/// A folder `dist` with device code that any CUDA 12 driver loads, and `front` beside it.
fn beside_kernels(front: &str, name: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.copy("host/plain.so", "dist/kernels.so");
    scratch.copy(front, &format!("dist/{name}"));
    scratch
}

fn wheel(members: &[(&str, &[u8])]) -> Scratch {
    let (scratch, kernels) = (Scratch::new(), fixture("host/plain.so"));
    scratch.write(
        "ops-1.0-py3-none-any.whl",
        zip(&[&[("ops/_C.so", &kernels[..])], members].concat()),
    );
    scratch
}

#[test]
fn imports_and_the_runtime_count_toward_the_driver() {
    table(&[
        ("host/driver.so", "driver: 535", "driver-too-old"),
        ("host/driver.so", "driver: 535\ngpus: A100", "driver-too-old"),
        ("host/driver.so", "driver: 550\ngpus: A100", ""),
        ("host/weak.so", "driver: 535", ""),
        ("host/plain.so", "driver: 525", ""),
        ("host/mixed.so", "driver: 575\nrules: {cuda-mismatch: off}", "driver-too-old"),
        ("host/mixed.so", "driver: 580\nrules: {cuda-mismatch: off}", ""),
    ]);
    let report = check("host/driver.so", "driver: 535\ngpus: A100");
    assert!(text(&report.only()["message"]).contains("`cuGreenCtxDestroy` takes driver r550"));
    assert!(text(&report.only()["help"]).contains("cuGetProcAddress"));
    assert_eq!(list(&report.only()["missing"]), ["A100"]);
    // Its cubins and its runtime are both from CUDA 13.
    check("containers/executable", "driver: 535\ngpus: A100").fails("driver-too-old").only();
}

#[test]
fn a_file_without_device_code_is_judged_too() {
    for (front, rules) in [
        ("host/front-driver.so", "driver-too-old"),
        ("host/front-driver.dll", "driver-too-old"),
        (CUDART_13, "driver-too-old"),
        ("host/front-delayed.dll", ""),
        (NO_CUDA, ""),
    ] {
        let scratch = beside_kernels(front, "front");
        scratch.check("dist", "driver: 535").gives(i32::from(!rules.is_empty()), rules);
    }
    let scratch = beside_kernels("host/front-driver.so", "front.so");
    scratch.check("dist", "driver: 535\noverrides: [{files: front.so, driver: 550}]").passes();
    // No driver older than r570 knows this GPU.
    scratch.copy("coverage/sm120.fatbin", "dist/kernels.so");
    scratch.check("dist", "gpus: sm_120\noverrides: [{files: front.so, driver: 535}]").passes();
}

#[test]
fn imports_are_found_without_a_section_table_and_in_a_large_member() {
    let mut stripped = fixture("host/front-driver.so");
    put(&mut stripped, 0x28, 8, 0);
    put(&mut stripped, 0x3C, 4, 0);
    let mut large = fixture("host/front-driver.so");
    large.resize(65 << 20, 0);
    for front in [stripped, large] {
        wheel(&[("ops/front.so", &front)]).check("*.whl", "driver: 535").fails("driver-too-old");
    }
}

#[test]
fn the_matrix_inspect_and_init_know_the_host() {
    let scratch = beside_kernels("host/front-driver.so", "front.so");
    scratch.run("inspect dist").says("front.so      r550  cuGreenCtxDestroy");
    let listed = &scratch.run("inspect dist --format json").json()["host_only"][0];
    assert_eq!([&listed["file"], &listed["host"]["driver"]], ["dist/front.so", "r550"]);
    scratch.run("init dist").exits(0);
    assert!(scratch.read("cudagate.yml").contains("\ndriver: 550\n"));

    for (name, driver) in [("host/driver.so", "r550"), ("host/weak.so", "r525")] {
        let run = Scratch::with(&[name]).run("inspect host --gpus A100 --format json");
        assert_eq!(run.json()["files"][0]["gpus"][0]["driver"], driver);
    }
}

#[test]
fn cuda_holds_libraries_and_functions_to_a_release() {
    table(&[
        ("host/plain.so", "cuda: '12.0'", ""),
        ("host/plain.so", "cuda: 11.8", "cuda-mismatch"),
        ("host/plain.so", "cuda: 13", "cuda-mismatch"),
        ("host/runtime.so", "cuda: cu121", "cuda-mismatch"),
        ("host/runtime.so", "cuda: CUDA 12.2.1", ""),
        ("host/mixed.so", "cuda: 12.9", "cuda-mismatch"),
    ]);
    let scratch = beside_kernels("host/front-jit-link.so", "front.so");
    scratch.run("check dist --cuda 12.3").exits(1).says("__nvJitLinkAddData_12_4");
    scratch.run("check dist --cuda 12.4").exits(0);
    for wrong in ["535", "12.10", "latest"] {
        scratch.run(&format!("check dist --cuda {wrong}")).exits(2).says("not a CUDA release");
    }
}

#[test]
fn a_runtime_that_the_wheel_carries_is_not_held_to_cuda() {
    let mut copy = fixture("host/runtime.so");
    // The symbol's name makes room for a longer name of the library.
    let find = |name: &[u8]| copy.windows(name.len()).position(|bytes| bytes == name).unwrap();
    let (old, room) = (find(b"libcudart.so.12\0"), find(b"_ITM_deregisterTMCloneTable"));
    let strings = find(b"\0__gmon_start__");
    let needed = [1, (old - strings) as u64].map(u64::to_le_bytes).concat();
    let entry = find(&needed);
    copy[room..][..25].copy_from_slice(b"libcudart-0a1b2c3d.so.12\0");
    put(&mut copy, entry + 8, 8, room - strings);
    let lost = wheel(&[("ops/graphs.so", &copy)]);
    lost.check("*.whl", "cuda: 12.1").fails("missing-library");
    let scratch = wheel(&[
        ("ops/graphs.so", &copy),
        ("ops.libs/libcudart-0a1b2c3d.so.12", &fixture(NO_CUDA)),
    ]);
    scratch.check("*.whl", "cuda: 12.1").passes();
    scratch.check("*.whl", "cuda: 13.0").fails("cuda-mismatch");
}

#[test]
fn mixed_majors_are_a_warning_under_any_policy() {
    for policy in ["archs: 80", "gpus: A100"] {
        check("host/mixed.so", policy).gives(0, "cuda-mismatch");
        check("host/plain.so", policy).passes();
    }
}

#[test]
fn a_symbol_that_nothing_defines_is_unloadable() {
    table(&[
        ("host/built-in.so", "archs: 80", "unloadable"),
        ("host/no-device-link.so", "archs: 80", "unloadable"),
        ("host/only-device-link.so", "archs: 80", "unloadable"),
        ("rdc/linked.so", "archs: 80", ""),
        ("rdc/kernel.o", "archs: 80", ""),
        ("rdc/unlinked.a", "archs: 80", ""),
    ]);
    let halves = ["host/no-device-link.so", "host/only-device-link.so"];
    let scratch = Scratch::with(&halves);
    scratch.check("host", "archs: 80").passes();
    let [first, second] = halves.map(|half| zip(&[("half.so", &fixture(half))]));
    scratch.write("both/a-1.zip", &first);
    scratch.write("both/b-1.zip", &second);
    scratch.check("both", "archs: 80").passes();

    // A user installs one build of a project.
    scratch.write("builds.zip", zip(&[("a-1-cp311.whl", &first), ("a-1-cp312.whl", &second)]));
    assert_eq!(scratch.check("builds.zip", "archs: 80").fails("unloadable").findings().len(), 2);
}

#[test]
fn only_a_wheel_may_not_carry_the_driver() {
    let stub = fixture("host/stub.so");
    for (name, status, rules) in [
        ("ops.libs/libcuda-0a1b2c3d.so.1", 1, "bundled-driver"),
        ("ops/lib/libcuda.so.575.51.03", 1, "bundled-driver"),
        ("ops/shim.so", 0, ""),
    ] {
        wheel(&[(name, &stub)]).check("*.whl", "archs: 80").gives(status, rules);
    }
    wheel(&[("ops/libcuda.so", &fixture(NO_CUDA))]).check("*.whl", "archs: 80").passes();
    beside_kernels("host/stub.so", "stubs/libcuda.so").check("dist", "archs: 80").passes();
}

#[test]
fn a_baseline_notices_new_libraries_and_imports() {
    for (old, new, rules) in [
        (NO_CUDA, CUDART_13, "new-dependency"),
        (NO_CUDA, "host/plain.so", "new-dependency"),
        (NO_CUDA, "host/front-driver.so", "driver-raised"),
        (NO_CUDA, "host/front-delayed.dll", ""),
        (CUDART_13, NO_CUDA, ""),
        ("host/weak.so", "host/driver.so", "driver-raised"),
        ("host/driver.so", "host/driver.so", ""),
        ("host/plain.so", "host/mixed.so", "new-dependency driver-raised cuda-mismatch"),
    ] {
        let scratch = beside_kernels(old, "front.so");
        scratch.run("snapshot dist -o old.lock").exits(0);
        scratch.copy(new, "dist/front.so");
        scratch.check("dist", "baseline: old.lock").gives(0, rules);
    }
    let scratch = beside_kernels(NO_CUDA, "front.so");
    scratch.run("snapshot dist -o old.lock").exits(0);
    scratch.copy(CUDART_13, "dist/new.so");
    scratch.check("dist", "baseline: old.lock").passes();
    scratch.copy(CUDART_13, "dist/front.so");
    scratch.run("diff old.lock dist").says("`front.so`: now needs libcudart.so.13");
    let diff = scratch.run("diff dist old.lock --format json").json();
    assert_eq!(list(&diff["hosts"][0]["removed_libraries"]), ["libcudart.so.13"]);
}

#[test]
fn a_variant_is_a_gap_only_if_host_code_could_launch_it() {
    table(&[
        ("host/dead.so", "gpus: [T4, A100]", ""),
        ("host/old-only.so", "gpus: A100", "unsupported-gpu"),
        ("host/new-only.so", "gpus: T4", "unsupported-gpu"),
        ("host/new-only.so", "gpus: A100", ""),
    ]);
    let report = check("host/unregistered.so", "gpus: A100").gives(0, "unregistered-kernel");
    assert_eq!(report.kernels("template"), "bump");
    let matrix = Scratch::with(&["host/dead.so"]).run("inspect host --gpus A100 --format json");
    assert_eq!(matrix.json()["files"][0]["gpus"][0]["status"], "native");
}

#[test]
fn without_any_name_in_host_code_every_kernel_is_judged() {
    let mut nameless = fixture("host/dead.so");
    let rodata = nameless.windows(8).rposition(|bytes| bytes == b".rodata\0").unwrap();
    nameless[rodata + 1] = b'x';
    let scratch = Scratch::new();
    scratch.write("k.so", nameless);
    scratch.check("k.so", "gpus: A100").fails("unsupported-gpu");
}
