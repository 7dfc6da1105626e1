//! The examples in the manual are true.

use std::fs::read_to_string;
use std::path::PathBuf;

use crate::forge::in_repository;
use crate::support::{Scratch, list, text};

/// Each rule's id, and the policy, failing part and passing part of its example.
fn examples() -> Vec<(String, [String; 3])> {
    let reference = Scratch::new().run("explain").exits(0).stdout;
    let example = |page: &str| {
        let block = page.split("```").nth(1).unwrap().strip_prefix("text\npolicy  ").unwrap();
        let (policy, rest) = block.split_once("\nfails   ").unwrap();
        let (fails, passes) = rest.split_once("\npasses  ").unwrap();
        (
            page.lines().next().unwrap().to_owned(),
            [policy, fails, passes].map(|part| part.replace("\n        ", "\n")),
        )
    };
    reference.split("\n## ").skip(1).map(example).collect()
}

#[test]
fn each_examples_policy_is_valid_and_each_one_in_source_or_yaml_behaves_as_shown() {
    let mut tried = 0;
    for (rule, [policy, fails, passes]) in examples() {
        let scratch = Scratch::with(&["sample.so"]);
        scratch.run("snapshot sample.so -o cudagate.lock").exits(0);
        scratch.write("k.cu", "__global__ void k() {}");
        scratch.copy("sample.so", "deps/libother.so");
        assert_eq!(list(&scratch.check("sample.so", &policy).json["problems"]).len(), 0, "{rule}");
        for (part, is_found) in [(fails, true), (passes, false)] {
            let report = if policy == "lint: true" {
                scratch.write("k.cu", &part);
                scratch.check("", &policy)
            } else if part.starts_with("overrides") {
                // In the examples, only some files are meant to lack the GPU.
                scratch.copy("coverage/dropped-sm75.so", "_fa2.so");
                scratch.check(".", &format!("{policy}\n{part}"))
            } else {
                continue;
            };
            tried += 1;
            assert_eq!(
                report.findings().iter().any(|found| text(&found["rule"]) == rule),
                is_found,
                "{rule}: {part}"
            );
        }
    }
    assert_eq!(tried, 18);
}

#[test]
fn each_transcript_that_needs_no_download_prints_what_the_manual_shows() {
    let mut tried = 0;
    for path in manual() {
        if path.ends_with("getting-started.md") {
            continue;
        }
        let page = read_to_string(&path).unwrap().replace("$ cargo run -- ", "$ cudagate ");
        for block in page.split("```console\n$ cudagate ").skip(1) {
            let (line, shown) = block.split("```").next().unwrap().split_once('\n').unwrap();
            let scratch = Scratch::new();
            for word in format!("{line} {shown}").split([' ', ':', '\n']) {
                if word.starts_with("tests/") {
                    scratch.write(word, std::fs::read(in_repository(word)).unwrap());
                }
            }
            assert_eq!(scratch.run(line).stdout, shown, "{}", path.display());
            tried += 1;
        }
    }
    assert!(tried >= 5, "{tried}");
}

fn manual() -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for folder in ["", "docs"] {
        for entry in std::fs::read_dir(in_repository(folder)).unwrap() {
            pages.push(entry.unwrap().path());
        }
    }
    pages.retain(|path| path.extension().is_some_and(|ending| ending == "md"));
    pages
}

/// What GitHub makes of a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
    words.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let mut tried = 0;
    for path in manual() {
        for rest in read_to_string(&path).unwrap().split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            if link.starts_with("https:") {
                continue;
            }
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let is_there = target.exists()
                && (heading.is_empty()
                    || read_to_string(&target)
                        .unwrap()
                        .lines()
                        .any(|line| line.starts_with('#') && anchor(line) == heading));
            assert!(is_there, "{}: {link}", path.display());
            tried += 1;
        }
    }
    assert!(tried >= 100, "{tried}");
}
