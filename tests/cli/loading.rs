//! What stops a kernel from loading, as each command words it.

use serde_json::json;

use crate::forge::{self, Entry, Form, fatbin, get, put, section_headers};
use crate::pack::wheel;
use crate::support::{Scratch, check, fixture, inspected, table};

/// A scratch folder with each fixture under another name.
fn renamed(files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::new();
    files.iter().for_each(|(fixture, name)| scratch.copy(fixture, name));
    scratch
}

fn wheel_of(files: &[(&str, &str)]) -> Scratch {
    let bytes = Vec::from_iter(files.iter().map(|(name, _)| fixture(name)));
    let members = files.iter().zip(&bytes).map(|((_, name), bytes)| (*name, &bytes[..]));
    let scratch = Scratch::new();
    scratch.write("ops-1.0.whl", wheel(&Vec::from_iter(members)));
    scratch
}

#[test]
fn every_toolkit_gives_the_same_count_of_barriers() {
    for toolkit in ["12.1", "12.9", "13.5"] {
        let kernels = inspected(&format!("resources/{toolkit}.fatbin"));
        let named = kernels.iter().filter(|(image, kernel)| {
            image.starts_with("sm_") && kernel["name"].to_string().contains("named_barriers")
        });
        let counts = Vec::from_iter(named.map(|(_, kernel)| kernel["barriers"].clone()));
        assert!(counts.len() > 1 && counts.iter().all(|count| count == 4), "{toolkit}: {counts:?}");
    }
    table(&[
        ("load/barriers-8/k.fatbin", "min-occupancy: 25%", "low-occupancy"),
        ("load/barriers-8/k.fatbin", "min-occupancy: 12%", ""),
    ]);
}

#[test]
fn registers_cost_no_occupancy_where_barriers_limit_it() {
    let scratch = Scratch::with(&["load/barriers-8/k.fatbin", "load/barriers-80/k.fatbin"]);
    scratch.run("snapshot load/barriers-8 -o old.lock").exits(0);
    scratch.check("load/barriers-80", "baseline: old.lock\ngrowth: {occupancy: 0}").passes();
    let diff = scratch.run("diff old.lock load/barriers-80 --format json").json();
    let registers = &diff["files"][0]["resources"][0];
    assert_eq!(json!([registers["resource"], registers["occupancy"]]), json!(["registers", null]));
}

#[test]
fn a_stack_that_the_cubin_understates_has_no_bound() {
    for name in ["load/stacks-12.9.fatbin", "load/stacks-debug.fatbin"] {
        for (image, kernel) in inspected(name) {
            let grows = kernel["name"].as_str().unwrap().starts_with("grows");
            assert_eq!(kernel["local_unbounded"], grows, "{name} {image} {}", kernel["name"]);
        }
    }
    let report = check("load/stacks-12.9.fatbin", "limits: {local: 1KB}").fails("local-memory");
    assert_eq!(report.kernels("template"), "grows_by_alloca grows_by_recursion");
    assert_eq!(
        check("resources/recursion-12.9.fatbin", "limits: {local: 0}").kernels("template"),
        "recursive"
    );
}

/// The cubin, with `.nv.shared` cut from the name of one kernel's section, as cuDNN has them.
fn with_unknown_memory_section(kernel: &str) -> Vec<u8> {
    let mut cubin = Entry::cubin("resources/13.5.fatbin", 80).payload;
    let headers = section_headers(&cubin);
    let names = get(&cubin, headers[get(&cubin, 0x3E, 2)] + 24, 8);
    let is_its = |&at: &usize| {
        let name = cubin[names + get(&cubin, at, 4)..].split(|&byte| byte == 0).next().unwrap();
        let name = String::from_utf8_lossy(name);
        name.starts_with(".nv.shared.") && name.contains(kernel)
    };
    let at = headers.into_iter().find(is_its).unwrap();
    let cut = get(&cubin, at, 4) + ".nv.shared".len();
    put(&mut cubin, at, 4, cut);
    cubin
}

#[test]
fn a_memory_section_of_unknown_name_is_damage_only_if_it_has_a_size() {
    let scratch = Scratch::new();
    scratch.write("empty.cubin", with_unknown_memory_section("dynamic_shared"));
    scratch.write("hidden.cubin", with_unknown_memory_section("static_shared"));
    scratch.check("empty.cubin", "gpus: A100").passes();
    scratch.check("hidden.cubin", "gpus: A100").gives(2, "unreadable");
}

#[test]
fn no_b200_or_b300_has_a_driver_from_before_it_was_sold() {
    let scratch = Scratch::new();
    for (isa, gpu, rules) in [
        ("8.7", "B200", ""),
        ("8.8", "B200", "driver-too-old"),
        ("8.7", "H100", "driver-too-old"),
        ("9.0", "B300", ""),
    ] {
        scratch.write("k.ptx", forge::ptx("90", &["idle"]).replace("8.0", isa));
        let report = scratch
            .check("k.ptx", &format!("gpus: {gpu}\ndriver: 535\nrules: {{idle-requirement: off}}"));
        report.gives(i32::from(!rules.is_empty()), rules);
    }
}

#[test]
fn large_parameters_need_r530() {
    table(&[
        ("load/parameters-4000.fatbin", "gpus: A100\ndriver: 525", ""),
        ("load/parameters-8000.fatbin", "gpus: A100\ndriver: 525", "driver-too-old"),
        ("load/parameters-8000.fatbin", "gpus: A100\ndriver: 530", ""),
    ]);
}

#[test]
fn suffixed_ptx_may_hide_plain_ptx_before_r580() {
    let scratch = Scratch::new();
    let ptx = |targets: &[&str]| Vec::from_iter(targets.iter().map(|it| Entry::ptx(it, &["k"])));
    scratch.write("hidden.fatbin", fatbin(&[ptx(&["80", "90a"])], Form::Stored));
    scratch.write("usual.fatbin", fatbin(&[ptx(&["90", "90a"])], Form::Stored));
    let on = |name, driver| scratch.check(name, &format!("gpus: RTX 5090\ndriver: {driver}"));
    on("hidden.fatbin", 570).gives(0, "uncertain-gpu");
    on("hidden.fatbin", 580).passes();
    on("usual.fatbin", 570).passes();
}

#[test]
fn a_ptx_string_is_judged_as_embedded_code() {
    table(&[
        ("load/with-string/k.so", "gpus: T4\ndriver: 535", "driver-too-old"),
        ("load/with-string/k.so", "gpus: T4\ndriver: 575", ""),
        ("load/with-string/k.so", "require-kernels: scale", ""),
        ("load/with-template/k.so", "gpus: T4\ndriver: 535", ""),
        ("load/string-alone.so", "gpus: T4", ""),
        ("load/string-alone.so", "gpus: V100", "unsupported-gpu"),
    ]);
    let scratch = Scratch::with(&["load/with-string/k.so", "load/with-template/k.so"]);
    scratch.check("load/with-string", "baseline: load/with-template").gives(0, "driver-raised");
}

#[test]
fn ptx_that_a_gpu_never_compiles_does_not_raise_its_driver() {
    let mut new_ptx = Entry::working_ptx("80", &["scale"]);
    new_ptx.set_isa(8, 8);
    let cubin = Entry::cubin("containers/stored.fatbin", 80);
    let legacy = vec![Entry::ptx("80", &["legacy"])];
    let scratch = Scratch::new();
    let cubin = Entry { payload: fixture("cubin/12.1-sm_80.cubin"), ..cubin };
    scratch.write("old/k.fatbin", fatbin(&[legacy.clone(), vec![cubin.clone()]], Form::Stored));
    scratch.write("new/k.fatbin", fatbin(&[legacy, vec![cubin, new_ptx]], Form::Stored));
    scratch.check("new", "gpus: A100\nbaseline: old").passes();
    scratch.run("support new --gpus A100").says("A100: yes, from r525");
    scratch.run("support new --gpus H100").says("H100: yes, from r575");
}

#[test]
fn without_gpus_the_driver_holds_what_each_known_gpu_would_load() {
    let cubin = Entry::cubin("containers/stored.fatbin", 80);
    let cubin = Entry { payload: fixture("cubin/12.1-sm_80.cubin"), ..cubin };
    let fallback = |target| {
        let mut ptx = Entry::ptx(target, &["scale"]);
        ptx.set_isa(8, 8);
        vec![cubin.clone(), ptx]
    };
    let scratch = Scratch::new();
    // Only a DGX Spark would compile this, and none has so old a driver.
    scratch.write("plain/k.fatbin", fatbin(&[fallback("121")], Form::Stored));
    scratch.write("zstd/k.fatbin", fatbin(&[fallback("121")], Form::Zstd));
    scratch.write("used/k.fatbin", fatbin(&[fallback("80")], Form::Stored));
    scratch.run("init plain --no-limits -o written.yml").exits(0);
    let policy = scratch.read("written.yml");
    assert!(policy.contains("driver: 525"), "{policy}");
    scratch.check("plain", "driver: 525").passes();
    scratch.check("zstd", "driver: 525").fails("driver-too-old");
    scratch.check("used", "driver: 525").fails("driver-too-old");
}

#[test]
fn a_need_past_a_gpus_last_driver_loses_that_gpu() {
    let cubin = Entry::cubin("containers/stored.fatbin", 80);
    let module = [vec![Entry { sm: 72, payload: fixture("load/xavier.cubin"), ..cubin }]];
    let scratch = Scratch::new();
    for (folder, form) in [("old", Form::Stored), ("lz4", Form::Lz4), ("zstd", Form::Zstd)] {
        scratch.write(&format!("{folder}/k.fatbin"), fatbin(&module, form));
    }
    scratch.check("lz4", "baseline: old\ngpus: Jetson Xavier").passes();
    scratch.check("zstd", "gpus: Jetson Xavier").fails("unsupported-gpu");
    scratch.check("zstd", "baseline: old").fails("lost-coverage");
    scratch.run("diff old zstd").says("lost sm_72");

    table(&[
        ("load/late-import.so", "gpus: A100", ""),
        ("load/late-import.so", "gpus: V100", "unsupported-gpu"),
    ]);
    let scratch = Scratch::with(&["load/late-import.so"]);
    scratch.run("support load --gpus V100").exits(1).says("cuDevSmResourceSplit");
}

#[test]
fn a_driver_that_has_dropped_the_gpu_is_a_no() {
    let scratch = Scratch::with(&["load/dead-750/k.so"]);
    scratch.run("support load --gpus V100 --driver 580").exits(0).says("V100: yes");
    scratch
        .run("support load --gpus V100 --driver 590")
        .exits(1)
        .says("last driver for it is r580");
}

#[test]
fn a_dead_variant_loses_no_gpu() {
    let scratch = Scratch::with(&["load/dead-800/k.so", "load/dead-750/k.so"]);
    scratch.run("snapshot load/dead-800 -o old.lock").exits(0);
    for old in ["old.lock", "load/dead-800"] {
        scratch.check("load/dead-750", &format!("baseline: {old}")).passes();
        let diff = scratch.run(&format!("diff {old} load/dead-750 --format json")).json();
        assert_eq!(diff["files"][0]["coverage"], json!([]));
    }
}

#[test]
fn a_stub_that_gains_a_body_has_not_grown() {
    let scratch = Scratch::with(&["code/emptied/k.fatbin", "code/whole/k.fatbin"]);
    let policy = "baseline: code/emptied\ngrowth: {registers: 0, shared: 0, occupancy: 0}";
    scratch.check("code/whole", policy).passes();
    scratch.run("diff code/emptied code/whole").says("gained sm_75");
}

#[test]
fn a_kernel_that_only_trapped_on_a_gpu_has_not_lost_it() {
    let scratch = renamed(&[
        ("code/no-suffix/k.fatbin", "trapped/k.fatbin"),
        ("code/suffix/k.fatbin", "worked/k.fatbin"),
        ("code/whole/k.fatbin", "new/k.fatbin"),
    ]);
    scratch.check("new", "baseline: trapped").passes();
    scratch.check("new", "baseline: worked").fails("lost-coverage");
}

#[test]
fn only_nvidias_own_spelling_makes_a_library_theirs() {
    for (name, rules) in [
        ("cuda.so", "unsupported-gpu"),
        ("libcuda_12.so", "unsupported-gpu"),
        ("libnvinfer_my_plugin.so", "unsupported-gpu"),
        ("libcublas.so.12", ""),
    ] {
        let scratch = renamed(&[("coverage/one-unit-fewer.so", name)]);
        scratch.check(name, "gpus: T4").gives(i32::from(!rules.is_empty()), rules);
    }
}

#[test]
fn a_library_of_nvidias_needs_the_driver_of_its_release() {
    let scratch = renamed(&[
        ("releases/v1/libops.so", "12/libcufft.so.11"),
        ("releases/v1/libops.so", "13/libcufft.so.12"),
    ]);
    scratch.run("support 12 --gpus T4 --driver 535").exits(0).says("T4: yes, from r525");
    scratch.run("support 13 --gpus T4 --driver 535").exits(1).says("r580 is needed");
    scratch.check("13", "gpus: T4\ndriver: 535").fails("driver-too-old");
}

#[test]
fn a_package_of_nvidias_is_a_no_when_most_of_its_libraries_are() {
    let [has, lacks] = ["coverage/complete.so", "coverage/dropped-sm75.so"];
    for (second, status, answer) in [(has, 0, "T4: partly"), (lacks, 1, "T4: no")] {
        let names = ["libnppc.so.13", "libnpps.so.13", "libnppif.so.13"];
        let scratch = wheel_of(&[(has, names[0]), (second, names[1]), (lacks, names[2])]);
        scratch.run("support ops-1.0.whl --gpus T4").exits(status).says(answer);
    }
}

#[test]
fn an_x86_build_serves_no_gpu_that_comes_with_an_arm_processor() {
    for gpu in ["DGX Spark", "GH200", "GB200", "GB300", "Jetson Thor"] {
        let policy = format!("gpus: [H100, {gpu}]");
        let scratch = Scratch::with(&["containers/library.so", "hosts/aarch64.so"]);
        scratch.check("containers", &policy).fails("unsupported-gpu");
        scratch.run_args(&["support", "containers", "--gpus", gpu]).exits(1).says("Arm");
        scratch.check("containers hosts", &policy).passes();
        scratch.run_args(&["support", "containers", "hosts", "--gpus", gpu]).exits(0);
    }
}

#[test]
fn a_variant_is_held_to_no_more_than_its_toolkit_allows() {
    let scratch = wheel_of(&[
        ("releases/v1/libops.so", "ops/libops_cuda129.so"),
        ("releases/v1-newer-toolkit/libops.so", "ops/libops_cuda135.so"),
    ]);
    scratch.check("ops-1.0.whl", "gpus: A100\ndriver: 535").passes();
    scratch.check("ops-1.0.whl", "gpus: A100\ndriver: 470").fails("driver-too-old");
    let answer = scratch.run("support ops-1.0.whl --gpus A100 --driver 535").exits(0);
    answer.says("A100: yes").says("only through ops/libops_cuda129.so");
}

#[test]
fn only_a_build_by_another_toolkit_stands_in_for_a_file() {
    for (has, lacks, status) in [
        ("libops_cuda118.so", "libops_cuda128.so", 0),
        ("cuda_v12/libops.so", "cuda_v13/libops.so", 0),
        ("libops.so.1", "libops.so.2", 1),
        ("1.0/libops.so", "2.0/libops.so", 1),
        ("_C.cpython-310-x86_64-linux-gnu.so", "_C.cpython-312-x86_64-linux-gnu.so", 1),
    ] {
        let scratch =
            renamed(&[("coverage/complete.so", has), ("coverage/dropped-sm75.so", lacks)]);
        scratch.run("support . --gpus T4").exits(status);
    }
}

#[test]
fn support_says_no_yes_where_check_finds_that_nothing_can_load() {
    let plain = ("host/plain.so", "ops/_C.so");
    for (files, rule) in [
        (&[plain][..], ""),
        (&[plain, ("host/front-driver.so", "ops/_front.so")], "driver-too-old"),
        (&[("host/built-in.so", "ops/_C.so")], "unloadable"),
        (&[("host/no-device-link.so", "ops/_C.so")], "unloadable"),
        (&[plain, ("host/stub.so", "ops/libcuda-12345678.so.1")], "bundled-driver"),
    ] {
        let (scratch, status) = (wheel_of(files), i32::from(!rule.is_empty()));
        scratch.check("ops-1.0.whl", "gpus: A100\ndriver: 535").gives(status, rule);
        scratch.run("support ops-1.0.whl --gpus A100 --driver 535").exits(status);
    }
}

#[test]
fn support_says_no_yes_beside_what_it_could_not_judge() {
    let cut = fixture("coverage/dropped-sm75.so")[..900].to_vec();
    for (name, bytes) in [
        ("b.so", b"version https://git-lfs.github.com/spec/v1\n".to_vec()),
        ("b.fatbin", fixture("containers/lto-only.fatbin")),
        ("b.so", cut),
    ] {
        let scratch = renamed(&[("coverage/complete.so", "dist/a.so")]);
        scratch.run("support dist --gpus T4").exits(0).says("T4: yes");
        scratch.write(&format!("dist/{name}"), bytes);
        scratch.run("support dist --gpus T4").exits(2).says("T4: unknown");
    }
    let scratch = wheel_of(&[("coverage/complete.so", "a.so")]);
    scratch.write("cpu-1.0.whl", wheel(&[("a.so", &fixture("containers/host-only.so"))]));
    let answer = scratch.run("support . --gpus T4").says("no CUDA device code in `cpu-1.0.whl`");
    assert!(!answer.stdout.contains("T4: yes"), "{}", answer.stdout);
}
