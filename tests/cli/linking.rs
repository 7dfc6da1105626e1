//! Libraries against each other. What the real loader says of them is in `fixtures/linking/loader.tsv`.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::forge::{fixture, get, in_repository, put};
use crate::oci::{Item, Layout, layer};
use crate::pack::zip;
use crate::support::{Scratch, list, text};

const A100: &str = "gpus: A100";
const KERNELS: &str = "host/plain.so";

fn library(name: &str) -> Vec<u8> {
    std::fs::read(in_repository("tests/fixtures/linking").join(name)).unwrap()
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

impl Scratch {
    /// Puts libraries in a folder under their own names.
    fn lay(&self, folder: &str, names: &str) -> &Self {
        for name in names.split_whitespace() {
            self.write(&format!("{folder}/{}", file_name(name)), library(name));
        }
        self
    }

    /// As pip does. A later package replaces the files of an earlier one.
    fn install(&self, site: &str, package: &str, folder: &str, names: &str) {
        let (name, version) = package.split_once(' ').unwrap();
        let metadata = format!("{site}/{}-{version}.dist-info", name.replace('-', "_"));
        self.write(&format!("{metadata}/METADATA"), format!("Name: {name}\nVersion: {version}\n"));
        let row =
            |it: &str| format!("{folder}/{},sha256={it},{}\n", file_name(it), library(it).len());
        self.write(&format!("{metadata}/RECORD"), String::from_iter(names.split(' ').map(row)));
        self.lay(&format!("{site}/{folder}"), names);
    }

    fn wheel(&self, name: &str, libraries: &str) {
        let own =
            libraries.split_whitespace().map(|it| (format!("ops/{}", file_name(it)), library(it)));
        let members = Vec::from_iter(own.chain([("ops/kernels.so".into(), library("unused.so"))]));
        self.write(
            name,
            zip(&Vec::from_iter(members.iter().map(|(name, bytes)| (&**name, &**bytes)))),
        );
    }

    fn root(&self, folder: &str) {
        self.write(&format!("{folder}/etc/os-release"), "ID=debian\n");
        self.copy("coverage/no-ptx.fatbin", &format!("{folder}/opt/k.fatbin"));
    }
}

#[test]
fn a_file_fails_exactly_where_the_loader_refuses_it_and_for_the_same_name() {
    let table = String::from_utf8(library("loader.tsv")).unwrap();
    for row in table.lines().skip(1) {
        let [file, libraries, error] = Vec::from_iter(row.split('\t'))[..] else { panic!("{row}") };
        let scratch = Scratch::new();
        scratch.root("root");
        scratch.lay("root/opt/ops", file).lay("root/usr/lib", libraries);
        let report = scratch.check("root", A100);
        if error.is_empty() {
            report.passes();
            scratch.run("support root --gpus A100").exits(0);
            continue;
        }
        let (rule, name) = match (error.split_once("undefined symbol: "), error.split('`').nth(1)) {
            (Some((_, rest)), _) => ("missing-symbol", rest.split(',').next().unwrap()),
            (_, Some(rest)) => ("missing-symbol", rest.split('\'').next().unwrap()),
            _ => ("missing-library", error.split(':').next().unwrap()),
        };
        // A plugin without kernels may be meant to fail.
        let status = i32::from(file != "cublas-plugin.so");
        let report = report.gives(status, rule);
        let finding = report.only();
        let first = list(&finding["details"])
            .iter()
            .map(text)
            .find(|it| it.starts_with("undefined symbol"));
        assert!(first.unwrap_or(text(&finding["message"])).contains(name), "{row}\n{report}");
        scratch.run("support root --gpus A100").exits(status);
    }
}

#[test]
fn the_package_to_blame_is_named_with_its_version() {
    let scratch = Scratch::new();
    scratch.install("site-packages", "torch 2.16.0", "torch/lib", "nccl.so");
    scratch.install("site-packages", "vision 1.0", "vision", "through-nccl.so");
    scratch.install("site-packages", "nvidia-nccl-cu13 2.32.3", "nvidia/nccl", "new/libnccl.so.2");
    scratch.check("site-packages", A100).passes();
    scratch.run("support site-packages --gpus A100").exits(0).says("A100: yes");

    scratch.install("site-packages", "nvidia-nccl-cu12 2.27.3", "nvidia/nccl", "old/libnccl.so.2");
    let report =
        scratch.check("site-packages", A100).gives(1, "missing-symbol overwritten-library");
    let [symbol, overwritten] = report.findings() else { panic!("{report}") };
    assert_eq!(
        symbol["message"],
        "torch needs `ncclAlltoAll` and 1 more symbol, and nvidia-nccl-cu12 2.27.3 lacks them"
    );
    assert!(text(&symbol["help"]).starts_with("uninstall nvidia-nccl-cu12"));
    assert_eq!(list(&overwritten["details"]), ["the copy here is that of nvidia-nccl-cu12"]);
    scratch
        .run("support site-packages --gpus A100")
        .exits(1)
        .says("2 of 2 packages cannot be imported");
}

#[test]
fn with_supplies_libraries_and_is_not_judged() {
    let scratch = Scratch::new();
    scratch.wheel("ops-1.0-py3-none-any.whl", "old-abi.so glibcxx.so");
    scratch.lay("old", "old/libc10.so").lay("new", "new/libc10.so").lay("idle", "new/libcuda.so.1");
    scratch.copy("coverage/sm120.fatbin", "old/other-gpu.fatbin");
    scratch.check("*.whl", A100).passes();
    scratch.check("*.whl", "gpus: A100\nwith: old").passes();
    scratch.run("check ops-1.0-py3-none-any.whl --with old").exits(0);
    let report = scratch.check("*.whl --with new", A100).fails("missing-symbol");
    assert!(text(&report.only()["help"]).ends_with("`-D_GLIBCXX_USE_CXX11_ABI=1`"));
    scratch.run("support *.whl --gpus A100 --with new").exits(1).says("c10::check");
    let report = scratch.check("*.whl --with old --with idle", A100).gives(0, "idle-requirement");
    assert_eq!(report.only()["message"], "idle in `--with` supplies nothing");
    scratch.check("*.whl --with idle", A100).fails("idle-requirement");

    // A system's library counts where a package installs it, and not where one keeps its own.
    scratch.lay("gcc/lib", "old/libstdc++.so.6").lay("old/private", "old/libstdc++.so.6");
    scratch.check("*.whl --with old", A100).passes();
    scratch.check("*.whl --with gcc", A100).fails("missing-symbol");

    scratch.write("deps/torch-1.0-py3-none-any.whl", "half a download");
    for path in ["deps", "nowhere"] {
        scratch.run(&format!("check *.whl --gpus A100 --with {path}")).exits(2).says(path);
    }
}

#[test]
fn worlds_and_other_builds_of_a_project_lend_nothing() {
    let scratch = Scratch::new();
    scratch
        .lay("a/site-packages", "nccl.so old/libnccl.so.2")
        .lay("b/site-packages", "nccl.so new/libnccl.so.2");
    let report = scratch.check("a b", A100).fails("missing-symbol");
    assert_eq!(report.only()["file"], "a/site-packages/nccl.so");

    scratch.wheel("new/ops-2.0-py3-none-any.whl", "own.so");
    scratch.wheel("old/ops-1.0-py3-none-any.whl", "own.so new/libcore.so");
    scratch.wheel("other/core-1.0-py3-none-any.whl", "new/libcore.so");
    scratch.check("new old", A100).fails("missing-symbol");
    scratch.check("new --with old", A100).gives(1, "missing-symbol idle-requirement");
    scratch.check("new other", A100).passes();
    scratch.check("new --with other", A100).passes();
}

#[test]
fn what_an_absent_torch_may_define_is_not_missing() {
    let scratch = Scratch::new();
    scratch.lay("alone", "own-with-torch.so torch-global.so").lay("torch", "new/libc10.so");
    scratch.write("alone/libtorch_cuda.so", library("own-with-torch.so"));
    scratch.check("alone/own-with-torch.so", A100).fails("missing-symbol");
    for name in ["torch-global.so", "libtorch_cuda.so"] {
        scratch.check(&format!("alone/{name}"), A100).passes();
        scratch.check(&format!("alone/{name} --with torch"), A100).fails("missing-symbol");
    }
}

#[test]
fn a_library_that_is_excluded_or_not_searched_is_not_missing() {
    let scratch = Scratch::new();
    scratch.root("root");
    scratch.lay("root/opt", "cublas-13.so").lay("root/usr/lib", "new/libcublas.so.13");
    scratch.check("root", "gpus: A100\nexclude: usr/**").passes();
    std::fs::rename(scratch.path("root/usr/lib"), scratch.path("root/usr/stubs")).unwrap();
    scratch.check("root", A100).fails("missing-library");
    scratch.check("root", "gpus: A100\nexclude: usr/**").fails("missing-library");

    scratch
        .lay("pkg/ops", "repaired.so unused.so")
        .lay("pkg/ops.libs", "new/libhelper-0a1b2c3d.so.1");
    for path in ["pkg", "pkg/ops", "pkg/ops/*.so"] {
        scratch.check(path, A100).passes();
    }
    scratch.check("pkg", "gpus: A100\nexclude: '*.libs/*'").passes();
    std::fs::remove_dir_all(scratch.path("pkg/ops.libs")).unwrap();
    scratch.check("pkg", A100).fails("missing-library");
}

#[test]
fn an_environment_may_find_cuda_on_its_machine() {
    let scratch = Scratch::new();
    scratch.install("site-packages", "ops 1.0", "ops", "cublas-13.so");
    assert!(scratch.check("site-packages", A100).passes().notes().contains("libcublas.so.13"));
    let run = || scratch.run("support site-packages --gpus A100").exits(0);
    run().says("A100: only if this machine has libcublas.so.13");
    scratch.install("site-packages", "cublas 12.9", "nvidia", "old/libcublas.so.12");
    scratch.check("site-packages", A100).gives(0, "missing-library");
    run().says("only if");
    scratch.install("site-packages", "cublas-cu13 13.0", "nvidia", "new/libcublas.so.13");
    run().says("A100: yes");
}

#[test]
fn one_variant_that_loads_excuses_the_rest() {
    let scratch = Scratch::new();
    for (name, major) in [("ops_cuda126.so", 12), ("ops_cuda128.so", 12), ("ops_cuda130.so", 13)] {
        scratch.write(&format!("all/{name}"), library(&format!("cublas-{major}.so")));
    }
    scratch.lay("cu13", "new/libcublas.so.13");
    scratch.check("all --with cu13", A100).passes();
    scratch.run("support all --with cu13 --gpus A100").exits(0).says("only through ops_cuda130.so");
    scratch.check("all/ops_cuda12*.so --with cu13", A100).fails("missing-library").only();

    for release in [28, 29] {
        scratch.write(&format!("site-packages/addon_torch{release}.so"), library("old-abi.so"));
    }
    scratch.lay("site-packages/torch", "new/libc10.so");
    scratch.check("site-packages", A100).gives(0, "missing-symbol").only();
}

#[test]
fn a_system_library_is_judged_where_the_search_finds_it() {
    let scratch = Scratch::new();
    scratch.lay("env/lib/site-packages", "glibcxx.so").lay("env/lib", "old/libstdc++.so.6");
    scratch.check("env", A100).passes();
    scratch.write("env/conda-meta/history", "");
    scratch.check("env", A100).fails("missing-symbol");

    let (user, old, new) =
        (library("glibcxx.so"), library("old/libstdc++.so.6"), library("new/libstdc++.so.6"));
    let files =
        [("app/ops.so", &user), ("usr/lib/libstdc++.so.6", &old), ("opt/gcc/libstdc++.so.6", &new)];
    let files = layer(&files.map(|(name, bytes)| (name, Item::File(bytes))));
    scratch.write("plain.tar", Layout::with_variables(files.clone(), &[]).tar());
    scratch.check("plain.tar", A100).fails("missing-symbol");
    scratch.write("listed.tar", Layout::with_variables(files, &["LD_LIBRARY_PATH=/opt/gcc"]).tar());
    scratch.check("listed.tar", A100).passes();
}

#[test]
fn a_stub_or_a_copy_must_not_come_before_the_driver() {
    let (kernels, stub) = (library("process.so"), library("new/libcuda.so.1"));
    let mut large = stub.clone();
    large.resize(2 << 20, 0);
    let check = |config: &str, lines: &str, variable: &str| {
        let items = [
            ("app/ops.so", Item::File(&kernels)),
            ("cuda-12/stubs/libcuda.so", Item::File(&stub)),
            ("cuda-12/compat/libcuda.so.1", Item::File(&large)),
            ("cuda", Item::Symlink("cuda-12")),
            ("etc/ld.so.conf", Item::File(b"include /etc/ld.so.conf.d/*.conf\n")),
            ("etc/ld.so.conf.d/x86_64.conf", Item::File(b"/usr/lib/x86_64-linux-gnu\n")),
            ("opt/lines", Item::File(lines.as_bytes())),
            (&format!("etc/ld.so.conf.d/{config}"), Item::Symlink("/opt/lines")),
        ];
        let scratch = Scratch::new();
        scratch.write("a.tar", Layout::with_variables(layer(&items), &[variable]).tar());
        scratch.check("a.tar", A100)
    };
    check("cuda.conf", "# the stubs\r\n/cuda/stubs/\r\n", "").fails("shadowed-driver");
    check("cuda.conf", "/cuda/compat", "").gives(0, "shadowed-driver");
    check("cuda.conf", "", "LD_LIBRARY_PATH=/cuda/compat").gives(0, "shadowed-driver");
    check("zz.conf", "/cuda/stubs", "").passes();
    check("cuda.old", "/cuda/stubs", "").passes();
    check("cuda.conf", "include cuda.conf", "LD_LIBRARY_PATH=/cuda/stubs").passes();
}

#[test]
fn a_wheel_is_held_to_its_name() {
    for (name, libraries, status, rules) in [
        ("ops-1-py3-none-linux_x86_64", "glibcxx.so", 0, ""),
        ("ops-1-py3-none-manylinux_2_39_x86_64", "glibcxx.so", 0, ""),
        (
            "ops-1-py3-none-manylinux_2_39_x86_64.manylinux2014_x86_64",
            "glibcxx.so",
            0,
            "platform-mismatch",
        ),
        ("ops-1-py3-none-manylinux1_x86_64", "", 0, ""),
        ("ops-1-py3-none-linux_x86_64", "stack.so", 0, "platform-mismatch"),
        ("ops-1-py3-none-win_amd64", "", 0, "platform-mismatch"),
        ("ops-1-py3-none-linux_aarch64", "", 1, "platform-mismatch"),
        ("ops_cu13-1-py3-none-any", "cublas-13.so", 0, ""),
        ("ops_cu12-1-py3-none-any", "cublas-13.so", 1, "cuda-mismatch"),
        ("ops-1+cu128-py3-none-any", "cublas-13.so", 1, "cuda-mismatch"),
        ("ops_cuda12x-1-py3-none-any", "cublas-12.so cublas-13.so", 0, ""),
    ] {
        let scratch = Scratch::new();
        scratch.wheel(&format!("{name}.whl"), libraries);
        scratch.check("*.whl", A100).gives(status, rules);
        scratch.run("support *.whl --gpus A100").exits(status);
    }
}

#[test]
fn nvml_is_part_of_the_driver_and_a_shim_spares_an_import() {
    let scratch = Scratch::new();
    scratch.copy(KERNELS, "nvml/kernels.so");
    scratch.lay("nvml", "nvml.so");
    scratch.check("nvml", "driver: 535").fails("driver-too-old");
    scratch.check("nvml", "driver: 550").passes();
    scratch.wheel("ops-1-py3-none-any.whl", "new/libnvidia-ml.so.1");
    scratch.check("*.whl", A100).fails("bundled-driver");

    scratch.copy(KERNELS, "shim/kernels.so");
    scratch.copy("host/front-driver.so", "shim/front.so");
    scratch.check("shim", "driver: 535").fails("driver-too-old");
    scratch.lay("shim", "new/libcore.so");
    scratch.check("shim", "driver: 535\noverrides: [{files: libcore.so, driver: 580}]").passes();
}

#[test]
fn an_images_requirement_and_nvrtcs_ptx_are_warnings() {
    let kernels = fixture("load/parameters-4000.fatbin");
    for (variables, policy, rules) in [
        (
            &["NVIDIA_REQUIRE_CUDA=cuda>=12.8 brand=tesla,driver>=535,driver<536"][..],
            "gpus: RTX 3090\ndriver: 535",
            "driver-too-old",
        ),
        (
            &["NVIDIA_REQUIRE_CUDA=cuda>=12.8 brand=tesla,driver>=535,driver<536"],
            "gpus: A100\ndriver: 535",
            "",
        ),
        (
            &["NVIDIA_REQUIRE_CUDA=cuda>=12.8 brand=tesla,driver>=535,driver<536"],
            "gpus: A100\ndriver: 550",
            "driver-too-old",
        ),
        (&["CUDA_VERSION=12.8.1"], "driver: 550", "driver-too-old"),
        (&["CUDA_VERSION=12.8.1"], "driver: 570", ""),
        (&["CUDA_VERSION=12.8.1", "NVIDIA_DISABLE_REQUIRE=true"], "driver: 550", ""),
    ] {
        let scratch = Scratch::new();
        scratch.write(
            "a.tar",
            Layout::with_variables(layer(&[("k.fatbin", Item::File(&kernels))]), variables).tar(),
        );
        scratch.check("a.tar", policy).gives(0, rules);
    }
    for (user, driver, rules) in
        [("ptx", 535, "driver-too-old"), ("ptx", 555, ""), ("cubin", 535, "")]
    {
        let scratch = Scratch::new();
        scratch.install("env", "sim 1.0", "sim", &format!("nvrtc-{user}.so"));
        scratch.install("env", "nvidia-cuda-nvrtc-cu12 12.6.85", "nvidia", "new/libnvrtc.so.12");
        scratch
            .check("env", &format!("driver: {driver}\nrules: {{no-device-code: off}}"))
            .gives(0, rules);
        let answer = if rules.is_empty() { "the host code loads" } else { "probably not" };
        scratch
            .run(&format!("support env --gpus A100 --driver {driver}"))
            .exits(0)
            .says("run time")
            .says(answer);
    }
}

#[test]
fn a_package_without_kernels_is_gated_on_its_host_code_only_if_that_is_judged() {
    let scratch = Scratch::with(&["host/front-driver.so"]);
    let check =
        |policy: &str| scratch.check("host", &format!("{policy}\nrules: {{no-device-code: off}}"));
    check("driver: 550").passes();
    check("driver: 535").fails("driver-too-old");
    check("driver: 550\narchs: 80").gives(0, "idle-requirement");
    check("archs: 80").gives(2, "");
    scratch.check("host", "driver: 550").fails("no-device-code");
}

#[test]
fn a_helper_serves_no_gpu_that_its_main_library_lacks() {
    // The helper gets PTX, which the main library lacks.
    let (mut helper, other) = (library("core-user.so"), fixture("coverage/ptx-only.fatbin"));
    let own = fixture("coverage/no-ptx.fatbin");
    let at = helper.windows(own.len()).position(|bytes| bytes == own).unwrap();
    helper[at..at + own.len()].fill(0);
    helper[at..at + other.len()].copy_from_slice(&other);
    let scratch = Scratch::new();
    scratch.install("site-packages", "ops 1.0", "ops", "core-user.so new/libcore.so");
    scratch.write("site-packages/ops/core-user.so", helper);
    scratch.run("support site-packages --gpus H100").exits(0);
    scratch
        .run("support site-packages --gpus B200")
        .exits(1)
        .says("in libcore.so, which its other libraries need");
}

#[test]
fn a_baseline_shows_what_a_package_dropped_and_newly_needs() {
    let scratch = Scratch::new();
    let build = |folder: &str, libraries| {
        scratch.wheel(&format!("{folder}/ops-1-py3-none-any.whl"), libraries)
    };
    build("old", "through-nccl.so nccl.so stack.so");
    build("lost", "through-nccl.so stack.so");
    build("smaller", "through-nccl.so nccl.so");
    scratch.run("snapshot old -o old.lock").exits(0);
    for baseline in ["old", "old.lock"] {
        let policy =
            format!("baseline: {baseline}\nrules: {{platform-mismatch: off, lost-file: off}}");
        scratch.check("old", &policy).passes();
        scratch.check("lost", &policy).fails("missing-library");
        assert!(scratch.check("smaller", &policy).passes().notes().contains("stack.so"));
        scratch.run(&format!("diff {baseline} lost")).says("its package no longer has nccl.so");
        scratch
            .run(&format!("diff {baseline} smaller"))
            .says("stack.so`, which had no device code");
    }
    scratch.lay("v1", "unused.so").lay("v2", "unused.so").lay("v3", "unused.so nccl.so");
    scratch.write("v1/front.so", library("stack.so"));
    ["v2", "v3"]
        .iter()
        .for_each(|it| scratch.write(&format!("{it}/front.so"), library("through-nccl.so")));
    scratch.check("v2", "baseline: v1").gives(0, "new-dependency");
    scratch.check("v3", "baseline: v1").passes();

    scratch.copy(KERNELS, "a/k.so");
    scratch.copy("host/runtime.so", "b/k.so");
    let report = scratch.check("b", "baseline: a").gives(0, "new-dependency");
    assert_eq!(
        report.only()["message"],
        "k.so now needs the CUDA 12.2 runtime, for `cudaGraphAddNode`"
    );
    scratch.run("diff a b").says("CUDA 12.2 runtime");
    scratch.check("a", "baseline: b").passes();
}

#[test]
fn a_table_that_cannot_be_read_is_an_error() {
    let mut elf = library("nvml.so");
    let segments = (0..get(&elf, 0x38, 2)).map(|index| 0x40 + 56 * index);
    let dynamic = get(&elf, segments.clone().find(|&at| get(&elf, at, 4) == 2).unwrap() + 8, 8);
    // The first entry names a needed library.
    put(&mut elf, dynamic + 8, 8, 1 << 30);
    let mut dll = fixture("host/front-driver.dll");
    let imports = get(&dll, 0x3C, 4) + 24 + 112 + 8;
    put(&mut dll, imports, 4, 1 << 30);
    for bytes in [elf, dll] {
        let scratch = Scratch::with(&[KERNELS]);
        scratch.write("host/front", bytes);
        scratch.check("host", A100).gives(2, "unreadable");
    }
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_change_to_the_tables_brings_a_panic(which in 0..4usize, edits in prop::collection::vec((0..2048usize, any::<u8>(), any::<bool>()), 1..12)) {
        let mut bytes = match which {
            0 => fixture("host/front-delayed.dll"),
            1 => library("jit-link.so"),
            2 => library("new/libstdc++.so.6"),
            _ => library("repaired.so"),
        };
        for (at, byte, is_from_end) in edits {
            let at = at % bytes.len();
            let at = if is_from_end { bytes.len() - 1 - at } else { at };
            bytes[at] = byte;
        }
        let scratch = Scratch::new();
        scratch.root("root");
        scratch.lay("root/usr/lib", "glibcxx.so old/libnvJitLink.so.12").write("root/usr/lib/libstdc++.so.6", bytes);
        let run = scratch.run("check root --gpus A100");
        prop_assert!(run.status <= 2 && !run.stderr.contains("panicked"), "{}", run.stderr);
    }
}
