//! Names from artifacts stay text in every format.

use quick_xml::events::Event;

use crate::forge::{fixture, renamed};
use crate::pack::zip;
use crate::support::{FORMATS, Run, Scratch, list, text};

const NAMES: [&str; 7] = [
    "::error::injected",
    "a\n::error::injected\r\n## injected",
    "a ##[error]injected",
    "a\x1b[2J\x07\u{9b}1m\u{202e}\u{200f}\u{61c}",
    "a`` <img src=x> [link](http://x) | **b** `",
    "a]]></failure><injected a=\"&",
    "=1+{0}",
];

const BIDI: &str = "\u{202e}\u{200f}\u{61c}";

/// A wheel in which each name is that of a member, and of the kernel in it.
fn wheel(cubin: &str) -> Vec<u8> {
    let cubins = NAMES.map(|name| renamed(&fixture(cubin), name.as_bytes()));
    zip(&Vec::from_iter(NAMES.into_iter().zip(cubins.iter().map(Vec::as_slice))))
}

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("old/a.whl", wheel("cubin/13.5-sm_80.cubin"));
    scratch.write("new/a.whl", wheel("cubin/13.5-sm_90a.cubin"));
    #[cfg(unix)]
    for name in NAMES {
        scratch.copy("containers/zstd.fatbin", &format!("new/{}", name.replace('/', "_")));
    }
    scratch
}

fn assert_safe_in_a_log(run: &Run, format: &str) {
    for line in run.stdout.split('\n').chain(run.stderr.split('\n')) {
        let is_ours = format == "github"
            && (line.contains(",title=cudagate") || line.contains(" title=cudagate::"));
        assert!(is_ours || !line.trim_start().starts_with("::"), "{format}: {line}");
        assert!(!line.contains("##[") && !line.starts_with("## injected"), "{format}: {line}");
        assert!(!line.contains(|c: char| c.is_control() || BIDI.contains(c)), "{format}: {line:?}");
    }
    assert!(
        run.stdout.contains("injected") || run.stderr.contains("injected"),
        "{format} shows no name"
    );
}

fn assert_plain_markdown(markdown: &str) {
    let (blocks, lines): (Vec<_>, Vec<_>) =
        markdown.lines().partition(|it| it.starts_with("<details>"));
    // Markdown is not read in an HTML block, so only a tag could do harm there.
    let ours = ["details>", "summary>", "b>", "code>", "p>", "br>"];
    for tag in blocks.iter().flat_map(|line| line.split('<').skip(1)) {
        assert!(ours.iter().any(|it| tag.trim_start_matches('/').starts_with(it)), "{tag}");
    }
    for line in lines {
        // Two backquotes are text inside a span that one has opened. Outside, they would open one.
        let marked = line.replace("``", "\0");
        let outside_code: String = marked.split('`').step_by(2).collect();
        assert!(marked.matches('`').count().is_multiple_of(2), "{line}");
        for markup in ["\0", "<img", "[link](", "**b**", "<injected", "http://x"] {
            assert!(!outside_code.contains(markup), "{line}");
        }
    }
    let rows: Vec<_> = markdown.lines().collect();
    let cells = |row: &str| row.matches('|').count() - row.matches("\\|").count();
    for pair in rows.windows(2).filter(|pair| pair.iter().all(|row| row.starts_with('|'))) {
        assert_eq!(cells(pair[0]), cells(pair[1]), "{}", pair[1]);
    }
}

fn assert_only_junit_elements(xml: &str) {
    let mut reader = quick_xml::Reader::from_str(xml);
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) | Event::Empty(tag) => {
                let tag = format!("{:?}", tag.name());
                assert!(
                    ["testsuite", "testcase", "failure", "error", "system-out"]
                        .iter()
                        .any(|ours| tag.contains(ours)),
                    "{tag}"
                );
            }
            Event::Eof => return,
            _ => {}
        }
    }
}

#[test]
fn in_check() {
    let scratch = scratch();
    scratch.write("cudagate.yml", "limits: {registers: 1}\ngpus: T4\nsize: {device-code: 1}");
    for format in FORMATS {
        for flags in ["", "--baseline old"] {
            let run = scratch.run(&format!("check new --format {format} {flags}")).exits(1);
            assert_safe_in_a_log(&run, format);
            match format {
                "markdown" => assert_plain_markdown(&run.stdout),
                "junit" => assert_only_junit_elements(&run.stdout),
                "gitlab" => assert!(list(&run.json()).len() >= NAMES.len()),
                "sarif" => {
                    for result in list(&run.json()["runs"][0]["results"]) {
                        let message =
                            text(&result["message"]["text"]).replace("{{", "").replace("}}", "");
                        assert!(
                            !message.contains(['{', '}']) && !message.contains("]("),
                            "{message}"
                        );
                    }
                }
                _ => {}
            }
        }
    }
    let report = scratch.run("check new/a.whl --format json").report();
    for name in NAMES {
        let is_exact = |found: &serde_json::Value| {
            found["member"] == name.replace("//", "/") && found["kernels"][0]["name"] == name
        };
        assert!(report.findings().iter().any(is_exact), "{name:?}");
    }
}

#[test]
fn in_inspect() {
    let scratch = scratch();
    for flags in ["text", "text --all", "text --kernel *", "json", "csv"] {
        assert_safe_in_a_log(
            &scratch.run(&format!("inspect new --format {flags}")).exits(0),
            flags,
        );
    }
    let csv = scratch.run("inspect old --format csv").stdout;
    let rows: Vec<_> =
        csv::Reader::from_reader(csv.as_bytes()).into_records().map(Result::unwrap).collect();
    assert_eq!(rows.len(), NAMES.len());
    assert!(rows.iter().flatten().all(|cell| !cell.starts_with(['=', '+', '-', '@'])));
}

#[test]
fn in_snapshots_and_diff() {
    let scratch = scratch();
    scratch.run("snapshot old -o old.lock").exits(0);
    scratch.run("check old --baseline old.lock --format json").report().passes();
    for format in ["text", "markdown", "json"] {
        for old in ["old", "old.lock"] {
            let run = scratch.run(&format!("diff {old} new --format {format}")).exits(0);
            assert_safe_in_a_log(&run, format);
            if format == "markdown" {
                assert_plain_markdown(&run.stdout);
            }
        }
    }
}

#[test]
fn in_the_report_of_an_unreadable_member() {
    let (scratch, cut) = (Scratch::new(), &fixture("sample.so")[..30_000]);
    scratch.write("a.whl", zip(&NAMES.map(|name| (name, cut))));
    for format in FORMATS {
        assert_safe_in_a_log(
            &scratch.run(&format!("check a.whl --archs 80 --format {format}")).exits(2),
            format,
        );
    }
    for line in ["inspect a.whl", "snapshot a.whl -o a.lock", "init a.whl", "diff a.whl a.whl"] {
        assert_safe_in_a_log(&scratch.run(line).exits(2), line);
    }
}

#[test]
fn in_the_policy_that_init_writes() {
    let scratch = scratch();
    scratch.run("init new old").exits(0);
    scratch.run("check").exits(0);
    let policy = scratch.read("cudagate.yml");
    assert!(
        policy.contains("\\u202e")
            && !policy.contains(|c: char| c.is_control() && c != '\n' || BIDI.contains(c))
    );
}
