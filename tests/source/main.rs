//! What the binary makes of CUDA source text.

#![cfg(feature = "cli")]

mod inspect;
mod launches;
mod lint;
mod placement;

use std::fs;
use std::path::{Path, PathBuf};

use assert_cmd::cargo::cargo_bin_cmd;
use serde_json::Value;

/// A working directory of its own.
struct Project(tempfile::TempDir);

struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(path)
}

impl Project {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn with(self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    /// Copies each fixture to the same path here.
    fn with_fixtures(self, paths: &[&str]) -> Self {
        paths
            .iter()
            .fold(self, |project, path| project.with(path, fs::read(fixture(path)).unwrap()))
    }

    fn run(&self, arguments: &[&str]) -> Run {
        let output = cargo_bin_cmd!("cudagate")
            .current_dir(self.0.path())
            .env("NO_COLOR", "1")
            .env_remove("GITHUB_WORKSPACE")
            .args(arguments)
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    fn check_as(&self, policy: &str, format: &str) -> Run {
        fs::write(self.0.path().join("cudagate.yml"), policy).unwrap();
        self.run(&["check", "--format", format])
    }

    fn check(&self, policy: &str) -> Run {
        self.check_as(policy, "json")
    }
}

impl Run {
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Each finding as `rule path:line`, sorted.
    fn findings(&self) -> Vec<String> {
        let json = self.json();
        let line = |finding: &Value| {
            let (rule, at) = (&finding["rule"], &finding["location"]);
            format!("{} {}:{}", rule.as_str().unwrap(), at["path"].as_str().unwrap(), at["line"])
        };
        let mut findings: Vec<String> =
            json["findings"].as_array().unwrap().iter().map(line).collect();
        findings.sort();
        findings
    }
}
