use std::fs;

use crate::{Project, fixture};

const STACK: &str = "artifacts: bin/lines/plain.fatbin\nlimits: {local: 0}\n";

fn project() -> Project {
    Project::new().with_fixtures(&["bin/lines/plain.fatbin", "src/lines.cu", "src/lines.cuh"])
}

fn with_twin() -> Project {
    project().with("copy/lines.cu", fs::read(fixture("src/lines.cu")).unwrap())
}

#[test]
fn names_give_the_lines_that_the_compiler_recorded() {
    let project = project().with_fixtures(&["bin/lines/lineinfo-13.5.fatbin"]);
    let lines = |fatbin| {
        project
            .check(&format!("artifacts: bin/lines/{fatbin}\nlimits: {{registers: 1}}"))
            .findings()
    };
    assert_eq!(
        lines("plain.fatbin"),
        ["registers src/lines.cu:11", "registers src/lines.cu:4", "registers src/lines.cuh:8"]
    );
    assert_eq!(lines("plain.fatbin"), lines("lineinfo-13.5.fatbin"));
}

#[test]
fn the_text_report_shows_the_source_line() {
    let text = project().check_as(STACK, "text").stdout;
    assert!(
        text.contains("--> src/lines.cu:11:") && text.contains("11 | with_stack(float *data"),
        "{text}"
    );
}

#[test]
fn an_ambiguous_kernel_stays_on_the_policy_line() {
    assert_eq!(with_twin().check(STACK).findings(), ["local-memory cudagate.yml:2"]);
}

#[test]
fn a_twin_is_ruled_out_by_sources_exclude_or_gitignore() {
    let placed = ["local-memory src/lines.cu:11"];
    assert_eq!(with_twin().check(&format!("{STACK}sources: src/**")).findings(), placed);
    assert_eq!(with_twin().check(&format!("{STACK}exclude: copy/**")).findings(), placed);
    assert_eq!(with_twin().with(".gitignore", "copy/").check(STACK).findings(), placed);
}

#[test]
fn the_file_in_a_mangled_name_tells_anonymous_twins_apart() {
    let library = "bin/identity/original/libidentity.so";
    let text = fs::read_to_string(fixture("src/identity.cu")).unwrap();
    let line = 1 + text.lines().position(|line| line.contains("void anonymous(")).unwrap();
    let project =
        Project::new().with_fixtures(&[library, "src/identity.cu"]).with("src/another.cu", text);
    let run = project.check(&format!(
        "artifacts: {library}\noverrides: [{{kernels: anonymous, limits: {{registers: 1}}}}]"
    ));
    assert_eq!(run.findings(), [format!("registers src/identity.cu:{line}")]);
}

#[test]
fn a_finding_about_several_templates_stays_on_the_policy_line() {
    let run = project().check("artifacts: bin/lines/plain.fatbin\narchs: 75");
    assert_eq!(run.findings(), ["missing-arch cudagate.yml:2"]);
}
