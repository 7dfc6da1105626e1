//! The file by GPU matrix. It says what loads, and the findings say which of that the policy minds.

use std::cmp::Reverse;

use super::document::{Block, Document};
use super::grid::{Cell, Detail, Grid, GridRow, Verdict};
use crate::device_code::matrix::{Matrix, MatrixRow};
use crate::diagnostic::Level;
use crate::gpu::Gpu;
use crate::input::shortest_names;
use crate::load::{Status, Tally};
use crate::prose::{self, count, number};
use crate::rules::Finding;

/// Of the `most` files with the most kernels.
pub(super) fn document(matrix: &Matrix, findings: &[Finding], most: usize) -> Document {
    let mut files = Vec::from_iter(&matrix.rows);
    files.retain(|file| file.cells.iter().any(|cell| !cell.all.is_empty()));
    files.sort_by_key(|file| Reverse(file.kernels));
    let names = shortest_names(&Vec::from_iter(files.iter().map(|file| &file.place)));
    let mut rows = Vec::new();
    for (file, name) in files.iter().zip(names).take(most) {
        let own =
            Vec::from_iter(findings.iter().filter(|it| it.place.as_ref() == Some(&file.place)));
        rows.push(row(file, name, &matrix.gpus, &own));
    }
    let mut cells = rows.iter().flat_map(|row| &row.cells);
    let has_bold = cells.any(|cell| matches!(cell.verdict, Some(Verdict::Finding(_))));
    let mut blocks = Vec::new();
    if !rows.is_empty() {
        let gpus = matrix.gpus.clone();
        blocks.push(Block::Grid(Grid { title: "GPU", gpus, rows, is_for_a_narrow_page: true }));
    }
    if has_bold {
        blocks.push(Block::Paragraph("A cell is bold if a finding names its GPUs.".into()));
    }
    if files.len() > most {
        let text = format!("and {}", count(files.len() - most, "smaller file"));
        blocks.push(Block::More { text, hint: "--all lists them" });
    }
    let mut document = Document::default();
    document.section(blocks);
    document
}

/// `findings` are the file's, errors first.
fn row(file: &MatrixRow, name: String, gpus: &[Gpu], findings: &[&Finding]) -> GridRow {
    let mut cells = Vec::new();
    for (counts, gpu) in file.cells.iter().zip(gpus) {
        let tally = &counts.judged;
        // A file has nothing to count for the other vendor's GPUs.
        let mut cell = Cell::of(if tally.is_empty() { None } else { Some(tally.status()) });
        cell.details = vec![oldest_driver(tally), gaps(tally, file.kernels), stubs(tally)];
        cell.verdict = verdict(tally, gpu, findings);
        cells.push(cell);
    }
    let lacking = format!("lacking, of {}", number(file.kernels));
    let labels = vec!["oldest driver".into(), lacking, "stubs".into()];
    GridRow { name, remark: result(findings), labels, cells }
}

fn oldest_driver(tally: &Tally) -> Option<Detail> {
    let figure = tally.floor?.driver.short();
    Some(Detail { phrase: format!(" from {figure}"), figure })
}

/// The kernels without an image, where others have one.
fn gaps(tally: &Tally, kernels: usize) -> Option<Detail> {
    let figure = number(tally.lacking);
    let phrase = format!(", {figure} of {} lacking", number(kernels.max(tally.lacking)));
    (tally.status() == Status::Partial).then_some(Detail { figure, phrase })
}

fn stubs(tally: &Tally) -> Option<Detail> {
    let phrase = format!(", {}", count(tally.stubs, "stub"));
    (tally.stubs > 0).then_some(Detail { figure: number(tally.stubs), phrase })
}

fn verdict(tally: &Tally, gpu: &Gpu, findings: &[&Finding]) -> Option<Verdict> {
    let name = gpu.to_string();
    let sm = gpu.device.to_string();
    for finding in findings {
        if finding.missing.iter().any(|it| *it == name || it.trim_end_matches(['a', 'f']) == sm) {
            return Some(Verdict::Finding(finding.rule.id));
        }
    }
    let has_error = findings.iter().any(|finding| finding.level == Level::Error);
    (tally.lacking > 0 && !has_error).then_some(Verdict::Allowed)
}

fn result(findings: &[&Finding]) -> String {
    let Some(first) = findings.first() else { return "no finding".into() };
    let mut rules = Vec::new();
    for finding in findings.iter().filter(|finding| finding.level == first.level) {
        rules.push(format!("`{}`", finding.rule));
    }
    rules.dedup();
    format!("{}: {}", first.level.name(), prose::join(rules, ", "))
}
