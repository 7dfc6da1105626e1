//! Finding the policy, reading it as people save it, and pointing at its mistakes.

use crate::support::{FORMATS, Scratch, check, list, text};

#[test]
fn it_is_found_in_each_usual_place_with_paths_from_the_working_directory() {
    for (name, flag) in [
        ("cudagate.yml", ""),
        ("cudagate.yaml", ""),
        (".github/cudagate.yml", ""),
        ("ci/p.yml", "-p ci/p.yml"),
    ] {
        let scratch = Scratch::with(&["sample.so"]);
        scratch.write(name, "artifacts: sample.so\narchs: 70");
        let report =
            scratch.run(&format!("check --format json {flag}")).report().fails("missing-arch");
        assert_eq!(report.only()["location"]["path"], name);
    }
}

#[test]
fn a_mistake_is_shown_on_its_line_with_a_suggestion() {
    let mut wrong = Vec::new();
    for (mistake, said) in [
        ("arhcs: 80", "`archs`"),
        ("require_ptx: true", "`require-ptx`"),
        ("registers: 64", "limits"),
        ("limits: {regsters: 64}", "`registers`"),
        ("limits: {registers: }", "empty"),
        ("limits: {registers: -1}", "-1"),
        ("limits: {local: 12 parsecs}", "parsecs"),
        ("archs:", "empty"),
        ("archs: []", "empty"),
        ("archs: native", "native"),
        ("archs: 1200", "120"),
        ("archs: 12", "120"),
        ("archs: 12.10", "12.10"),
        ("gpus: H1OO", "H100"),
        ("driver: new", "new"),
        ("coverage: tempalte", "template"),
        ("block-size: 2048", "024"),
        ("min-occupancy: 150%", "150"),
        ("rules: {debug-biuld: off}", "`debug-build`"),
        ("rules: {debug-build: loud}", "warning"),
        ("rules: {unreadable: warning}", "cannot be lowered"),
        ("version: 1", "duplicate"),
        ("growth: {registers: 8}", "baseline"),
        ("exclude: *.so", "quote"),
        ("require-kernels: [k<float, 8>]", "quote"),
        ("overrides: [{sm: >=90, limits: {local: 0}}]", "quote"),
        ("overrides: [{sm: 90, archs: 90}]", "required-from"),
        ("overrides: [{kernels: k}]", "no setting"),
        ("overrides: [{archs: 80, until: 2027-02-30}]", "2027-02-30"),
        ("overrides: [{artifacts: a}]", "override"),
    ] {
        let report = check("sample.so", &format!("version: 1\nallowed-archs: 80\n{mistake}\n"));
        let problem = &report.json["problems"][0];
        if report.status != 2
            || problem["location"]["line"] != 3
            || !problem.to_string().contains(said)
        {
            wrong.push(format!("`{mistake}` should say {said}: {problem}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn all_mistakes_are_shown_at_once() {
    let report = check("sample.so", "version: 2\narhcs: 80\n\ngpus: H1OO\n");
    let problems = list(&report.json["problems"]);
    assert_eq!(
        Vec::from_iter(problems.iter().map(|problem| &problem["location"]["line"])),
        [1, 2, 4]
    );
    assert!(text(&problems[0]["message"]).contains("version"));
}

#[test]
fn marks_line_endings_and_utf16_change_nothing() {
    let scratch = Scratch::with(&["sample.so"]);
    let run = |bytes: &[u8]| {
        scratch.write("cudagate.yml", bytes);
        ["text", "sarif"].map(|format| {
            let run = scratch.run(&format!("check sample.so --format {format}"));
            (run.status, run.stdout, run.stderr)
        })
    };
    for (clean, status) in
        [("archs: 70 # é\nlimits:\n  local: 0\n", 1), ("archs: 80\ngpsu: T4\n", 2)]
    {
        let expected = run(clean.as_bytes());
        assert_eq!(expected[0].0, status);
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect();
        for bytes in
            [windows.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
        {
            assert_eq!(run(&bytes), expected);
        }
    }
}

#[test]
fn windows_separators_work_in_globs_and_never_reach_a_report() {
    let scratch = Scratch::with(&["coverage/no-ptx.fatbin", "coverage/sm120.fatbin"]);
    for (line, artifacts) in [("", r"artifacts: 'coverage\*.fatbin'"), (r".\coverage", "")] {
        let policy = format!("{artifacts}\nexclude: 'coverage\\sm*'\nrequire-ptx: true");
        assert_eq!(scratch.check(line, &policy).only()["file"], "coverage/no-ptx.fatbin");
    }
}

#[test]
fn the_exit_status_is_the_same_in_every_format() {
    let scratch = Scratch::with(&["sample.so"]);
    scratch.write("cut.so", &crate::support::fixture("sample.so")[..30_000]);
    scratch.write("bad.yml", "arhcs: 80");
    scratch.write("empty.yml", "");
    for format in FORMATS {
        for (line, status) in [
            ("sample.so --archs 80", 0),
            ("sample.so --archs 70", 1),
            ("sample.so cut.so --archs 70", 2),
            ("sample.so absent*.so --archs 80", 2),
            ("sample.so -p bad.yml", 2),
            ("sample.so -p empty.yml", 2),
            ("sample.so -p absent.yml", 2),
            ("sample.so", 2),
            ("--archs 80", 2),
            ("--no-such-flag", 2),
        ] {
            assert_eq!(
                scratch.run(&format!("check {line} --format {format}")).status,
                status,
                "{line} as {format}"
            );
        }
    }
    for (line, verdict) in [("sample.so", "fail"), ("cut.so", "error")] {
        assert_eq!(scratch.check(line, "archs: 70").json["verdict"], verdict);
    }
    scratch.check("cut.so sample.so", "archs: 70").gives(2, "unreadable missing-arch");
}
