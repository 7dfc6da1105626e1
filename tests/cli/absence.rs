//! A library or a family of kernels that drops out of a build.

use crate::forge::fixture;
use crate::pack::{ar, zip};
use crate::support::{Scratch, text};

const CORE: (&str, &str) = ("pkg/_core.abi3.so", "sample.so");
const MOE: (&str, &str) = ("pkg/_moe.abi3.so", "releases/v1/libops.so");
const CPU_MOE: (&str, &str) = (MOE.0, "containers/host-only.so");

fn wheel(scratch: &Scratch, path: &str, members: &[(&str, &str)]) {
    let bytes: Vec<Vec<u8>> = members.iter().map(|(_, name)| fixture(name)).collect();
    let members = members.iter().zip(&bytes).map(|((path, _), bytes)| (*path, bytes.as_slice()));
    scratch.write(path, zip(&Vec::from_iter(members)));
}

/// Each build as a folder and as a wheel.
fn builds() -> Scratch {
    let scratch = Scratch::new();
    for (name, members) in
        [("good", &[CORE, MOE][..]), ("gone", &[CORE]), ("cpu", &[CORE, CPU_MOE])]
    {
        members.iter().for_each(|(path, file)| scratch.copy(file, &format!("{name}/{path}")));
        wheel(
            &scratch,
            &format!("{name}-dist/ops-1.{}-cp311-abi3-linux_x86_64.whl", name.len()),
            members,
        );
    }
    scratch
}

#[test]
fn a_file_that_is_gone_or_has_no_device_code_is_lost() {
    let scratch = builds();
    scratch.run("snapshot good-dist -o good.lock").exits(0);
    for baseline in ["good", "good-dist", "good.lock"] {
        let policy = format!("baseline: {baseline}");
        for (path, said) in [
            ("gone", "is gone"),
            ("gone-dist", "is gone"),
            ("gone-dist/*.whl", "is gone"),
            ("gone/pkg/*.abi3.so", "is gone"),
            ("cpu", "has none now"),
            ("cpu/pkg", "has none now"),
            ("cpu-dist", "has none now"),
        ] {
            let report = scratch.check(path, &policy).fails("lost-file");
            let message = text(&report.only()["message"]);
            assert!(
                message.contains("_moe.abi3.so") && message.contains(said),
                "{baseline}, {path}: {message}"
            );
        }
        scratch.check("good", &policy).passes();
        scratch
            .check(
                "gone",
                &format!("{policy}\noverrides: [{{files: '_moe*', rules: {{lost-file: off}}}}]"),
            )
            .passes();
    }
}

#[test]
fn what_was_not_searched_is_not_lost() {
    let scratch = builds();
    wheel(
        &scratch,
        "good-dist/ops-1.4-cp311-abi3-win_amd64.whl",
        &[CORE, MOE, ("pkg/_extra.so", "sample.so")],
    );
    scratch.copy("sample.so", "good/other/_core.so");
    scratch.run("snapshot good-dist -o good.lock").exits(0);
    scratch.check("good-dist/*x86_64.whl", "baseline: good.lock").passes();
    wheel(
        &scratch,
        "job/ops-2.0-cp311-abi3-linux_x86_64.whl",
        &[CORE, MOE, ("pkg/_extra.so", "sample.so")],
    );
    scratch.check("job", "baseline: good.lock").passes();
    scratch
        .check(
            "good-dist",
            "baseline: good.lock\nexclude: '_moe.abi3.*'\nrules: {platform-mismatch: off}",
        )
        .passes();
    for path in ["good/pkg/_core.abi3.so", "good/pkg/_core*", "good/pkg", "good-dist/*x86_64.whl"] {
        scratch.check(path, "baseline: good").passes();
    }
}

#[test]
fn one_wheel_does_not_stand_in_for_its_twin() {
    let scratch = Scratch::new();
    for (python, now) in [("cp311", &[CORE, MOE][..]), ("cp312", &[CORE])] {
        let name = format!("ops-1.0-{python}-{python}-linux_x86_64.whl");
        wheel(&scratch, &format!("old/{name}"), &[CORE, MOE]);
        wheel(&scratch, &format!("new/{name}"), now);
    }
    let report = scratch.check("new", "baseline: old").fails("lost-file");
    assert!(text(&report.only()["file"]).contains("cp312"));
    scratch.check("new/*cp311*", "baseline: old").passes();
}

#[test]
fn a_static_library_is_lost_from_its_folder() {
    let scratch = builds();
    scratch.write("good/libk.a", ar(&[("k.o", &fixture("containers/object.o"))]).bytes);
    scratch.copy(MOE.1, &format!("gone/{}", MOE.0));
    assert_eq!(
        scratch.check("gone", "baseline: good").fails("lost-file").only()["file"],
        "gone/libk.a"
    );
}

#[test]
fn each_required_file_must_have_device_code() {
    let (scratch, policy) = (builds(), "require-files: ['_core.*', 'pkg/_moe.*']");
    for (path, said) in
        [("gone", "no file"), ("gone-dist", "no file"), ("cpu-dist", "has no CUDA device code")]
    {
        let report = scratch.check(path, policy).fails("missing-file");
        assert!(text(&report.only()["message"]).contains(said), "{report}");
    }
    scratch.check("good", policy).passes();
    scratch.check("good-dist", policy).passes();
}

#[test]
fn a_file_built_without_cuda_has_none_of_its_required_kernels() {
    let (scratch, policy) =
        (builds(), "archs: 80\noverrides: [{files: '_moe*', require-kernels: unchanged}]");
    scratch.check("cpu", policy).fails("missing-kernel");
    scratch.check("cpu-dist", policy).fails("missing-kernel");
    scratch.check("good-dist", policy).passes();
}

#[test]
fn a_lost_template_is_a_note_until_its_rule_is_on() {
    let scratch = Scratch::with(&["releases/v1/libops.so", "releases/v2/libops.so"]);
    let run = |more: &str| scratch.check("releases/v2", &format!("baseline: releases/v1\n{more}"));
    // One with the same parameters has come, so it counts as renamed unless the policy minds.
    assert!(run("").passes().notes().contains("`ops::added` with `ops::removed`"));
    scratch.copy("code/signals-0/k.fatbin", "old/k.fatbin");
    scratch.copy("code/changes-0/k.fatbin", "new/k.fatbin");
    let notes = |more| scratch.check("new", &format!("baseline: old\n{more}")).notes();
    assert!(notes("").contains("`gains_async_copy`"));
    assert!(!notes("rules: {lost-kernel: off}").contains("`gains_async_copy`"));
    assert_eq!(
        run("rules: {lost-kernel: error}").fails("lost-kernel").only()["missing"][0],
        "ops::removed"
    );
    run("rules: {lost-kernel: error}\noverrides: [{kernels: removed, rules: {lost-kernel: off}}]")
        .passes();
    scratch.copy("releases/v1/libops.so", "releases/v2/libmoved.so");
    run("rules: {lost-kernel: error}").passes();
}

#[test]
fn the_policy_that_init_writes_requires_each_file() {
    let scratch = builds();
    for (first, ending) in [("good", ""), ("good-dist/*.whl", "-dist")] {
        scratch.run(&format!("init {first} --force")).exits(0);
        scratch.run("check --deny-warnings").exits(0);
        for next in ["gone", "cpu"] {
            scratch.run(&format!("check {next}{ending}")).exits(1).says("missing-file");
        }
    }
    // A job that checks one of several wheels misses only the files of that one.
    wheel(&scratch, "good-dist/more-1.0-py3-none-any.whl", &[("more/_extra.so", "sample.so")]);
    scratch.run("init good-dist --force").exits(0);
    scratch.run("check good-dist/ops*").exits(0);
    scratch.run("check gone-dist").exits(1).says("missing-file");
}

#[test]
fn the_policy_that_init_writes_cancels_no_later_list() {
    let files = [
        "sample.so",
        "coverage/split-template.so",
        "coverage/one-unit-fewer.so",
        "coverage/sm120a.fatbin",
    ];
    let scratch = Scratch::with(&files);
    let lists = ["--gpus T4", "--gpus V100,A100", "--archs 75", "--archs 8.0,9.0+PTX"];
    let found = |list| scratch.run(&format!("check . {list} --format json")).report();
    let alone = lists.map(|list| found(list).kernels("name"));
    scratch.run("init .").exits(0);
    scratch.run("check --deny-warnings").exits(0);
    assert_eq!(lists.map(|list| found(list).kernels("name")), alone);
}

#[test]
fn the_policy_that_init_writes_keeps_a_template_on_each_of_its_architectures() {
    use crate::forge::{Entry, Form, fatbin, renamed};
    let module = |sm, name: &str| {
        let entry = Entry::cubin("containers/stored.fatbin", sm);
        let mut payload = renamed(&entry.payload, name.as_bytes());
        payload.resize(payload.len().next_multiple_of(8), 0);
        vec![Entry { payload, ..entry }]
    };
    let (scratch, modules) =
        (Scratch::new(), [module(80, "_Z1kILi1EEvv"), module(90, "_Z1kILi2EEvv")]);
    scratch.write("k.fatbin", fatbin(&modules, Form::Zstd));
    scratch.run("init k.fatbin").exits(0);
    scratch.run("check --deny-warnings").exits(0);
    scratch.write("k.fatbin", fatbin(&modules[1..], Form::Zstd));
    scratch.run("check").exits(1).says("no kernel for sm_80");
}
