//! `support`: which GPUs each package serves.

use serde_json::Value;

use crate::forge::fixture;
use crate::pack::zip;
use crate::support::{Scratch, list, text};

/// For sm_75, 80 and 90 and with PTX, by CUDA 12.9 and by CUDA 13.5.
const BY_CUDA_12: &str = "releases/v1/libops.so";
const BY_CUDA_13: &str = "releases/v1-newer-toolkit/libops.so";
const FROM_SM_80: &str = "releases/v1-without-sm75/libops.so";

/// Puts a package in the folder `site`. Each file is a path and a fixture.
fn install(scratch: &Scratch, name: &str, files: &[(&str, &str)]) {
    let info = format!("site/{name}-1.0.dist-info");
    scratch.write(&format!("{info}/METADATA"), format!("Name: {name}\nVersion: 1.0\n"));
    let record = String::from_iter(files.iter().map(|(path, _)| format!("{path},,\n")));
    scratch.write(&format!("{info}/RECORD"), record);
    files.iter().for_each(|(path, name)| scratch.copy(name, &format!("site/{path}")));
}

/// The exit status, and a line for each package with its cells.
fn served(scratch: &Scratch, line: &str) -> (i32, Vec<String>) {
    let run = scratch.run(&format!("support {line} --format json"));
    let cell = |cell: &Value| {
        format!("{} {}", text(&cell["status"]), cell["driver"].as_str().unwrap_or("-"))
    };
    let row = |package: &Value| {
        let cells = Vec::from_iter(list(&package["gpus"]).iter().map(cell));
        format!("{}: {}", text(&package["name"]), cells.join(", "))
    };
    (run.status, list(&run.json()["packages"]).iter().map(row).collect())
}

#[test]
fn each_package_has_a_row_though_they_share_a_folder() {
    let scratch = Scratch::new();
    install(&scratch, "old", &[("shared/old.so", BY_CUDA_12)]);
    install(&scratch, "new", &[("shared/new.so", BY_CUDA_13), ("shared/more.so", FROM_SM_80)]);
    scratch.copy(FROM_SM_80, "site/stray.so");
    let (status, rows) = served(&scratch, "site --gpus A100,T4,B200");
    assert_eq!(
        rows,
        [
            "new: native r580, partial r580, jit r620",
            "old: native r525, native r525, jit r575",
            "stray.so: native r525, none -, jit r575",
        ]
    );
    assert_eq!(status, 1);
    scratch.run("support site --gpus A100,B200").exits(0).says("A100: yes, from r580");
    scratch.run("support site").exits(0).says("new lacks 7 of 14 kernels on T4: all of more.so.");
    scratch
        .run("support site --gpus T4")
        .says("stray.so has nothing that loads on T4: it is built for sm_80");
}

#[test]
fn a_driver_is_taken_exactly() {
    let scratch = Scratch::new();
    install(&scratch, "ops", &[("ops/_C.so", BY_CUDA_12)]);
    for (gpu, driver, status, says) in [
        ("A100", 525, 0, "yes"),
        ("A100", 470, 1, "needs r525 on A100, for cubins from CUDA 12.9; r470 is too old"),
        ("B200", 570, 1, "needs r575 on B200, for PTX ISA 8.8"),
        ("B200", 575, 0, "JIT"),
        ("sm_103", 570, 1, "needs r580, the first driver that knows sm_103"),
        ("Orin", 580, 1, "Arm processor"),
    ] {
        scratch
            .run(&format!("support site --gpus {gpu} --driver {driver}"))
            .exits(status)
            .says(says);
    }
}

#[test]
fn one_library_for_each_toolkit_serves_what_any_of_them_does() {
    let scratch = Scratch::new();
    install(
        &scratch,
        "both",
        &[("both/libops_cuda129.so", FROM_SM_80), ("both/libops_cuda135.so", BY_CUDA_13)],
    );
    install(
        &scratch,
        "folders",
        &[("f/cuda_v12/libops.so", FROM_SM_80), ("f/cuda_v13/libops.so", BY_CUDA_13)],
    );
    let (status, rows) = served(&scratch, "site --gpus T4,A100");
    assert_eq!(rows, ["both: native r580, native r525", "folders: native r580, native r525"]);
    assert_eq!(status, 0);
    assert_eq!(served(&scratch, "site --gpus A100 --driver 535").0, 0);
    assert_eq!(served(&scratch, "site --gpus T4 --driver 535").0, 1);
}

#[test]
fn a_library_that_is_carried_along_does_not_make_up_for_the_packages_own() {
    let (own, carried) = (fixture(FROM_SM_80), fixture(BY_CUDA_12));
    let metadata = b"Name: ops\nVersion: 2.1\n";
    let record = b"ops/_C.so,,\nops.libs/libother.so,,\n";
    let scratch = Scratch::new();
    scratch.write(
        "ops-2.1-py3-none-any.whl",
        zip(&[
            ("ops/_C.so", &own),
            ("ops.libs/libother.so", &carried),
            ("ops-2.1.dist-info/METADATA", metadata),
            ("ops-2.1.dist-info/RECORD", record),
        ]),
    );
    assert_eq!(served(&scratch, ". --gpus T4"), (1, vec!["ops: none -".into()]));
    let markdown = scratch.run("support . --gpus T4,A100 --format markdown").exits(1);
    markdown
        .says("| `ops` 2.1 | no | native, driver r525+ |")
        .says("- `ops` has nothing that loads on T4");
}

#[test]
fn stubs_and_damage_are_no_yes() {
    let scratch = Scratch::with(&["code/emptied/k.fatbin", "containers/host-only.so"]);
    scratch.run("support code --gpus T4").exits(1).says("no kernel with a working body for T4");
    scratch.run("support code --gpus L4").exits(0);
    scratch.run("support containers").exits(2).says("no CUDA device code");
    scratch.write("code/cut.so", &fixture(BY_CUDA_12)[..20_000]);
    scratch.run("support code --gpus L4").exits(2).says("cut.so");
}

#[test]
fn ptx_among_a_packages_sources_is_not_all_that_it_can_run() {
    for (folder, status) in [("csrc", 0), ("kernels", 1)] {
        let scratch = Scratch::new();
        scratch.copy("ptx/directives.ptx", &format!("ops/{folder}/hopper.ptx"));
        scratch
            .run("support ops --gpus A100")
            .exits(status)
            .says(["A100: partly", "A100: no"][status as usize]);
    }
}
