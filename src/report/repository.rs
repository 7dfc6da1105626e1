//! Paths as a code host wants them: from the repository's root.

use std::env;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::diagnostic::Location;
use crate::input::{file_name, without_versions};
use crate::paths::{stays_below, with_slashes};
use crate::rules::{Finding, Outcome};

pub(crate) struct Repository {
    root: PathBuf,
    /// The address under which the code host shows the files of this commit.
    files_url: Option<String>,
}

const ESCAPED_IN_URI: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// Where a code host shows a finding.
pub(super) struct Anchor {
    pub path: String,
    pub line: u32,
    pub columns: [u32; 2],
}

impl Anchor {
    pub fn uri(&self) -> String {
        utf8_percent_encode(&self.path, ESCAPED_IN_URI).to_string()
    }
}

fn files_url() -> Option<String> {
    match [
        "GITHUB_SERVER_URL",
        "GITHUB_REPOSITORY",
        "GITHUB_SHA",
        "CI_PROJECT_URL",
        "CI_COMMIT_SHA",
    ]
    .map(env::var)
    {
        [Ok(server), Ok(repository), Ok(commit), ..] => {
            Some(format!("{server}/{repository}/blob/{commit}"))
        }
        [.., Ok(project), Ok(commit)] => Some(format!("{project}/-/blob/{commit}")),
        _ => None,
    }
}

impl Repository {
    /// The CI job's checkout, else the repository around the working directory, else that directory.
    pub fn around_working_directory() -> Self {
        let here = Path::new(".").canonicalize().unwrap_or_default();
        let checkouts = ["GITHUB_WORKSPACE", "CI_PROJECT_DIR"].into_iter().filter_map(env::var_os);
        let checkout = checkouts
            .filter_map(|path| Path::new(&path).canonicalize().ok())
            .find(|root| here.starts_with(root));
        let repository =
            || here.ancestors().find(|folder| folder.join(".git").exists()).map(Path::to_owned);
        Self { root: checkout.or_else(repository).unwrap_or(here), files_url: files_url() }
    }

    /// The top folder of the repository that the working directory is in.
    pub fn top(&self) -> PathBuf {
        let here = Path::new(".").canonicalize().unwrap_or_default();
        self.root_of(&here.join("file")).to_owned()
    }

    pub(super) fn url(&self, anchor: &Anchor) -> Option<String> {
        Some(format!("{}/{}#L{}", self.files_url.as_ref()?, anchor.uri(), anchor.line))
    }

    /// A job can check its repository out into a folder of the workspace. A repository inside that
    /// one is a submodule, whose files keep their paths in the outer one.
    fn root_of<'a>(&'a self, file: &'a Path) -> &'a Path {
        let folders = file.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.root));
        folders.filter(|folder| folder.join(".git").exists()).last().unwrap_or(&self.root)
    }

    fn relative(&self, path: &str) -> String {
        let real = Path::new(path).canonicalize().ok();
        let inside = real.as_deref().and_then(|real| real.strip_prefix(self.root_of(real)).ok());
        match inside {
            Some(inside) => with_slashes(&inside.to_string_lossy()),
            None if stays_below(path) => path.into(),
            None => with_slashes(file_name(path.trim_end_matches('/'))),
        }
    }

    pub(super) fn at(&self, location: &Location) -> Anchor {
        let columns = [location.column, location.column + location.width];
        Anchor { path: self.relative(&location.path), line: location.line, columns }
    }

    /// The source line, else the policy line, else the artifact. A changed path makes a new alert,
    /// so an artifact's has no version in it.
    pub(super) fn anchor(&self, finding: &Finding, outcome: &Outcome) -> Anchor {
        let policy = || outcome.policy.as_ref().filter(|_| finding.place.is_none());
        match finding.location().or_else(policy) {
            Some(location) => self.at(location),
            None => {
                let place = finding.place.as_ref().or(outcome.checked.files.first());
                let path = without_versions(&self.relative(place.map_or(".", |place| &place.file)));
                Anchor {
                    path: with_slashes(path.trim_start_matches('/')),
                    line: 1,
                    columns: [1, 2],
                }
            }
        }
    }
}
