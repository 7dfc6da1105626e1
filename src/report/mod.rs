//! One file per format or command. These choose what to show and word it; no verdict is made here.

mod comment;
pub(crate) mod diff;
mod document;
mod escape;
mod github;
mod gitlab;
mod grid;
pub(crate) mod inspect;
mod json;
mod junit;
mod markdown;
mod matrix;
mod news;
pub(crate) mod occupancy;
pub(crate) mod pages;
mod repository;
mod sarif;
mod shortfalls;
pub(crate) mod size;
mod summary;
pub(crate) mod support;
mod table;
mod terminal;
pub(crate) mod text;

use std::io::{self, Write};

pub(crate) use document::Document;
pub(crate) use escape::write_json;
pub(crate) use repository::Repository;

use crate::rules::Outcome;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum ReportFormat {
    /// Diagnostics for a terminal or a CI log
    Text,
    /// Every finding and kernel, for scripts
    Json,
    /// SARIF 2.1.0, for GitHub code scanning
    Sarif,
    /// GitHub Actions annotations
    Github,
    /// A step summary
    Markdown,
    /// A pull request comment: what changed, or nothing at all
    Comment,
    /// JUnit XML
    Junit,
    /// GitLab Code Quality
    Gitlab,
}

impl ReportFormat {
    /// Text carries ANSI styles, for the destination to strip.
    pub fn write(
        self,
        outcome: &Outcome,
        repository: &Repository,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        match self {
            Self::Text => text::write(outcome, out),
            Self::Json => json::write(outcome, out),
            Self::Sarif => sarif::write(outcome, repository, out),
            Self::Github => github::write(outcome, repository, out),
            Self::Markdown => markdown::write(outcome, repository, out),
            Self::Comment => comment::write(outcome, repository, out),
            Self::Junit => junit::write(outcome, out),
            Self::Gitlab => gitlab::write(outcome, repository, out),
        }
    }
}
