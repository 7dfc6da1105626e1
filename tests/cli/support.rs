//! Runs the binary in a scratch folder, and reads what it says.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, fs};

use assert_cmd::Command;
use serde_json::Value;
use tempfile::TempDir;

pub use crate::forge::fixture;

pub const BINARY: &str = env!("CARGO_BIN_EXE_cudagate");
pub const FORMATS: [&str; 7] = ["text", "json", "sarif", "github", "markdown", "junit", "gitlab"];

/// Only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(300);

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Holds these fixtures, each under its own path.
    pub fn with(fixtures: &[&str]) -> Self {
        let scratch = Self::new();
        fixtures.iter().for_each(|name| scratch.copy(name, name));
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub fn copy(&self, fixture_name: &str, name: &str) {
        self.write(name, fixture(fixture_name));
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Splits `line` on blanks.
    pub fn run(&self, line: &str) -> Run {
        self.run_args(&line.split_whitespace().collect::<Vec<_>>())
    }

    pub fn run_args(&self, args: &[&str]) -> Run {
        self.finish(Command::new(BINARY).args(args))
    }

    /// Runs a shell command in which `$0` is the binary.
    #[cfg(unix)]
    pub fn shell(&self, script: &str) -> Run {
        self.finish(Command::new("sh").args(["-c", script, BINARY]))
    }

    fn finish(&self, command: &mut Command) -> Run {
        for name in [
            "CLICOLOR_FORCE",
            "COLUMNS",
            "GITHUB_WORKSPACE",
            "GITHUB_SHA",
            "CI_PROJECT_DIR",
            "CI_COMMIT_SHA",
        ] {
            command.env_remove(name);
        }
        let output = command.current_dir(&self.0).timeout(PATIENCE).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        let status = output.status.code().unwrap_or_else(|| panic!("it was killed: {stderr}"));
        Run { status, stdout, stderr }
    }

    /// Checks with `policy` as cudagate.yml. `line` has the paths and any flags.
    pub fn check(&self, line: &str, policy: &str) -> Report {
        self.write("cudagate.yml", policy);
        self.run(&format!("check {line} --format json")).report()
    }
}

/// Checks one fixture.
pub fn check(fixture: &str, policy: &str) -> Report {
    Scratch::with(&[fixture]).check(fixture, policy)
}

/// Each kernel of a fixture in `inspect`'s JSON, with the name of its image.
pub fn inspected(fixture: &str) -> Vec<(String, Value)> {
    let report = Scratch::with(&[fixture]).run(&format!("inspect {fixture} --format json")).json();
    let images = list(&report["files"][0]["modules"]).iter().flat_map(|it| list(&it["images"]));
    let kernels = |image: &Value| {
        let kernels = list(&image["functions"]).iter().filter(|it| it["kernel"] == true);
        Vec::from_iter(kernels.map(|kernel| (text(&image["arch"]).to_owned(), kernel.clone())))
    };
    images.flat_map(kernels).collect()
}

/// Each row is a fixture, a policy, and the rules that then have a finding at level error.
#[track_caller]
pub fn table(rows: &[(&str, &str, &str)]) {
    let mismatch = |&(fixture, policy, rules): &(&str, &str, &str)| {
        let report = check(fixture, policy);
        (!report.is(i32::from(!rules.is_empty()), rules))
            .then(|| format!("{fixture} under `{policy}` should give [{rules}], not {report}"))
    };
    let mismatches: Vec<String> = rows.iter().filter_map(mismatch).collect();
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{:.3000}{:.3000}", self.stdout, self.stderr);
        self
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let is_said = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(is_said, "no `{text}` in: {:.3000}{:.3000}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON: {}", self.stderr))
    }

    #[track_caller]
    pub fn report(&self) -> Report {
        Report { status: self.status, json: self.json() }
    }
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// What `check --format json` gave.
pub struct Report {
    pub status: i32,
    pub json: Value,
}

impl Report {
    pub fn findings(&self) -> &[Value] {
        list(&self.json["findings"])
    }

    fn is(&self, status: i32, rules: &str) -> bool {
        let found: BTreeSet<_> = self.findings().iter().map(|found| text(&found["rule"])).collect();
        self.status == status && found == rules.split_whitespace().collect()
    }

    /// The status is this one, and these rules alone have findings.
    #[track_caller]
    pub fn gives(self, status: i32, rules: &str) -> Self {
        assert!(self.is(status, rules), "expected status {status} and [{rules}], not {self}");
        self
    }

    #[track_caller]
    pub fn passes(self) -> Self {
        self.gives(0, "")
    }

    #[track_caller]
    pub fn fails(self, rules: &str) -> Self {
        self.gives(1, rules)
    }

    #[track_caller]
    pub fn only(&self) -> &Value {
        assert_eq!(self.findings().len(), 1, "{self}");
        &self.findings()[0]
    }

    pub fn notes(&self) -> String {
        Vec::from_iter(list(&self.json["notes"]).iter().map(text)).join("\n")
    }

    /// One field of every kernel in every finding: sorted, without repeats, and joined by blanks.
    pub fn kernels(&self, field: &str) -> String {
        let kernels = self.findings().iter().flat_map(|finding| list(&finding["kernels"]));
        let values: BTreeSet<_> = kernels.map(|kernel| kernel[field].to_string()).collect();
        Vec::from_iter(values).join(" ").replace('"', "")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "status {}", self.status)?;
        let mut said = list(&self.json["problems"]).iter().chain(self.findings()).take(8);
        said.try_for_each(|item| write!(f, "\n  {} {:.300}", item["rule"], text(&item["message"])))
    }
}
