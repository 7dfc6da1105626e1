//! Kernels that load and do no work. The classes expected are those in the comments of `idioms.cu`.

use std::collections::BTreeMap;

use crate::forge::{Entry, Form, fatbin, fixture, get, in_repository, put, section_headers};
use crate::support::{Scratch, check, inspected, list, table, text};

/// Each kernel's class below sm_80, and from it. `None` for those that are real from sm_90.
fn idioms() -> BTreeMap<String, Option<[String; 2]>> {
    let source =
        std::fs::read_to_string(in_repository("tests/fixtures/src/code/idioms.cu")).unwrap();
    let kernel = |line: &str| {
        let (name, rest) = line.strip_prefix("K ")?.split_once('(')?;
        let words: Vec<&str> = rest.split_once("// ")?.1.split([' ', ':']).collect();
        let classes = (words.get(1) == Some(&"/")).then(|| [words[0].into(), words[2].into()]);
        Some((name.to_owned(), classes))
    };
    source.lines().filter_map(kernel).collect()
}

#[test]
fn every_idiom_has_its_class_in_every_toolkit_and_form() {
    let (idioms, mut compared) = (idioms(), 0);
    for name in ["13.5.fatbin", "12.9.fatbin", "12.1.fatbin", "rdc.so"] {
        for (image, kernel) in inspected(&format!("code/idioms-{name}")) {
            let sm: u32 = image.rsplit('_').next().unwrap().parse().unwrap();
            let expected = match &idioms[text(&kernel["name"])] {
                Some(classes) => &classes[usize::from(sm >= 80)],
                None if sm >= 90 => "real",
                None => "empty",
            };
            if sm >= 70 {
                assert_eq!(kernel["class"], expected, "{} in {image} of {name}", kernel["name"]);
                compared += 1;
            }
        }
    }
    assert_eq!(compared, 46 * 14);
}

#[test]
fn the_cautious_scan_finds_most_stubs_and_spares_every_real_kernel() {
    let mut found = 0;
    for (_, kernel) in inspected("code/idioms-12.9.fatbin").iter().filter(|it| it.0 == "sm_52") {
        match &text(&kernel["name"])[..2] {
            "s_" => found += usize::from(kernel["stub"] == true),
            "r_" | "m_" => assert_eq!(kernel["class"], "real", "{}", kernel["name"]),
            _ => {}
        }
    }
    assert_eq!(found, 12);
}

#[test]
fn each_kind_of_stub_is_as_loud_as_it_is_certain() {
    table(&[
        ("code/old-ptx.fatbin", "gpus: H100", "stub-kernel"),
        ("code/old-ptx.fatbin", "gpus: H100\nstubs: true", ""),
        ("code/old-ptx.fatbin", "gpus: A100", ""),
        ("code/old-ptx.fatbin", "gpus: A100\nstubs: false", ""),
        ("code/old-ptx.fatbin", "stubs: false", "stub-kernel"),
        ("code/new-ptx.fatbin", "gpus: H100\nstubs: false", ""),
        (
            "code/idioms-rdc.so",
            "overrides: [{kernels: s_empty, gpus: A100, stubs: false}]",
            "stub-kernel",
        ),
        ("code/idioms-rdc.so", "overrides: [{kernels: r_tiny, gpus: A100, stubs: false}]", ""),
        ("code/emptied/k.fatbin", "gpus: T4\nstubs: false", "stub-kernel"),
        ("code/emptied/k.fatbin", "gpus: L4\nstubs: false", ""),
        ("code/emptied/k.fatbin", "stubs: false\noverrides: [{sm: 75, stubs: true}]", ""),
        ("code/emptied/k.fatbin", "stubs: false\noverrides: [{required-from: 80}]", ""),
        (
            "code/emptied/k.fatbin",
            "archs: 75\noverrides: [{kernels: rev*, stubs: false}]",
            "stub-kernel",
        ),
        ("code/whole/k.fatbin", "stubs: false", ""),
        ("code/no-suffix/k.fatbin", "stubs: false", "stub-kernel"),
        ("code/no-suffix/k.fatbin", "gpus: H100\nrules: {stub-kernel: error}", "stub-kernel"),
        ("code/suffix/k.fatbin", "gpus: H100\nstubs: false", ""),
        ("code/by-tile.fatbin", "gpus: H100", "stub-kernel"),
        ("code/by-tile.fatbin", "gpus: H100\ncoverage: template", ""),
        ("code/unknown-sm.fatbin", "stubs: false", "unmeasured"),
        ("code/unknown-sm.fatbin", "gpus: H100\nstubs: false", ""),
        ("code/unknown-sm.fatbin", "gpus: sm_107", ""),
    ]);
    let trap = check("code/no-suffix/k.fatbin", "gpus: H100").gives(0, "stub-kernel");
    assert!(text(&trap.only()["help"]).contains("`a` suffix"));
    let old_ptx = check("code/old-ptx.fatbin", "gpus: H100");
    assert!(text(&old_ptx.only()["help"]).contains("`8.0+PTX`"));
    assert_eq!(old_ptx.kernels("image"), "compute_75");
}

#[test]
fn deliberate_stubs_are_one_note() {
    let scratch = Scratch::new();
    for (stub, name) in [("code/emptied/k.fatbin", "a"), ("code/old-ptx.fatbin", "b")] {
        let work = fatbin(&[vec![Entry::working_ptx("75", &["store"])]], Form::Stored);
        let beside_work = [fixture(stub), work].concat();
        scratch.write(&format!("code/{name}.fatbin"), beside_work);
    }
    let notes = scratch.check("code", "gpus: T4").passes().notes();
    assert!(notes.starts_with("2 kernels are stubs") && notes.lines().count() == 1, "{notes}");
    assert_eq!(scratch.check("code", "gpus: T4\nstubs: true").passes().notes(), "");
}

#[test]
fn nothing_but_stubs_for_a_gpu_is_a_warning() {
    check("code/emptied/k.fatbin", "gpus: T4").gives(0, "stub-kernel");
    check("code/emptied/k.fatbin", "gpus: T4\nstubs: true").passes();
}

#[test]
fn a_kernel_that_never_works_by_design_is_no_stub() {
    let report = check("code/idioms-13.5.fatbin", "gpus: H100\nstubs: false").fails("stub-kernel");
    assert_eq!(report.kernels("name"), "n_always_trap");
    let counts = &report.json["requirements"][1];
    assert_eq!([&counts["met"], &counts["broken"]], [45, 1]);
}

#[test]
fn a_kernel_that_stops_working_is_lost_and_has_not_improved() {
    for (old, new, gpu) in [("whole", "emptied", "sm_75"), ("suffix", "no-suffix", "sm_90")] {
        let [old, new] = [old, new].map(|name| format!("code/{name}/k.fatbin"));
        let scratch = Scratch::with(&[&old, &new]);
        scratch.run(&format!("snapshot {old} -o old.lock")).exits(0);
        scratch.run(&format!("snapshot {new} -o new.lock")).exits(0);
        let report = scratch.check(&new, "baseline: old.lock").fails("lost-coverage");
        assert_eq!(list(&report.only()["missing"]), [gpu]);
        let accepted = "baseline: old.lock\ngrowth: {shared: 0}\nstubs: true";
        assert_eq!(scratch.check(&new, accepted).passes().notes(), "");
        scratch.check(&new, "baseline: new.lock").passes();
        scratch.check(&old, "baseline: new.lock").passes();

        let diff = &scratch.run("diff old.lock new.lock --format json").json()["files"][0];
        assert_eq!(diff["instructions"][0]["kind"], "work");
        assert!(list(&diff["resources"]).iter().all(|change| change["better"] == 0), "{diff}");
    }
}

#[test]
fn init_forbids_stubs_where_there_are_none() {
    let scratch = Scratch::new();
    scratch.copy("code/whole/k.fatbin", "dist/ours.fatbin");
    scratch.run("init dist").exits(0);
    assert!(scratch.read("cudagate.yml").contains("\nstubs: false"));

    scratch.copy("code/emptied/k.fatbin", "dist/theirs.fatbin");
    scratch.run("init dist --force").exits(0);
    scratch.run("check --deny-warnings").exits(0);
    scratch.copy("code/emptied/k.fatbin", "dist/ours.fatbin");
    let report = scratch.run("check --format json").report().fails("stub-kernel");
    assert_eq!(report.only()["file"], "dist/ours.fatbin");
}

#[test]
fn the_matrix_counts_stubs_and_inspect_lists_them() {
    let scratch = Scratch::with(&["code/emptied/k.fatbin"]);
    let gpus = &scratch.run("inspect code --gpus T4,L4 --format json").json()["files"][0]["gpus"];
    assert_eq!([&gpus[0]["stubs"], &gpus[1]["stubs"]], [1, 0]);
    scratch.run("inspect code").says("reverse      1  does nothing  sm_75");
    scratch.run("inspect code --format csv").says(",empty,true,");
    for requirement in ["--archs 75", "--max-registers 255"] {
        scratch.run(&format!("check code {requirement} --format markdown")).says(", 1 stub |");
    }
}

#[test]
fn a_stack_that_no_thread_can_have_is_unlaunchable() {
    table(&[
        ("code/stack-above.fatbin", "gpus: A100", "unlaunchable"),
        ("code/stack-below.fatbin", "gpus: A100", ""),
    ]);
    check("code/stack-above.fatbin", "gpus: A100\nblock-size: 32").fails("unlaunchable").only();
}

fn class_of_ptx(body: &str) -> String {
    let scratch = Scratch::new();
    scratch.write("k.ptx", format!(".version 8.0\n.target sm_80\n.entry k() {{ {body} }}"));
    let report = scratch.run("inspect k.ptx --format json").json();
    text(&report["files"][0]["modules"][0]["images"][0]["functions"][0]["class"]).into()
}

#[test]
fn a_repeated_label_belongs_to_its_own_block() {
    let (wait, store) = ("{ L: @p bra L; }", "st.global.u32 [a], 1;");
    assert_eq!(class_of_ptx(&format!("{wait} trap; {wait} {store}")), "trap");
    assert_eq!(class_of_ptx(&format!("{{ @p bra L; }} trap; L: {store}")), "real");
}

/// Each branch leads to the one before it, so a walk that swept until nothing changed would not end.
#[test]
fn long_chains_of_branches_are_walked_in_linear_time() {
    const BRANCHES: usize = 300_000;
    let chain = String::from_iter((1..=BRANCHES).map(|at| format!("L{at}: {{ bra L{};", at - 1)));
    let ends = "}".repeat(BRANCHES);
    let body = format!("bra.uni M; L0: trap; {chain} {ends} M: @p ret; bra L1;");
    assert_eq!(class_of_ptx(&body), "check");

    let instruction = |form: u128, distance: i64| {
        let distance = u128::from(distance as u64 & ((1 << 48) - 1));
        (form | 7 << 12 | distance << 34 | 7 << 87).to_le_bytes()
    };
    let mut cubin = fixture("cubin/13.5-sm_80.cubin");
    let is_code = |header: &usize| get(&cubin, header + 8, 8) & 4 != 0;
    let (header, start) = (section_headers(&cubin).into_iter().find(is_code).unwrap(), cubin.len());
    cubin.extend(instruction(0x947, 4 * BRANCHES as i64));
    cubin.extend(instruction(0x95c, 0));
    (0..BRANCHES).for_each(|_| cubin.extend(instruction(0x947, -8)));
    put(&mut cubin, header + 24, 8, start);
    put(&mut cubin, header + 32, 8, 16 * (BRANCHES + 2));
    let scratch = Scratch::new();
    scratch.write("k.cubin", cubin);
    scratch.run("inspect k.cubin").says("always traps");
}
