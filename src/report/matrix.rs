//! The file by GPU matrix, for a terminal and for Markdown.

use std::cmp::Reverse;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::escape::code;
use super::table::{self, Align, Table};
use super::terminal;
use crate::device_code::matrix::{Matrix, MatrixRow};
use crate::diagnostic::Level;
use crate::gpu::Gpu;
use crate::gpu::Route;
use crate::gpu::driver::Driver;
use crate::input::shortest_names;
use crate::load::{Status, Tally};
use crate::names::readable::shorten_apart;
use crate::prose;
use crate::rules::Finding;

/// What the first column may keep when there are more GPUs than fit in one table.
const MOST_NAME_WIDTH: usize = 32;

pub(super) const DIM: Style = Style::new().dimmed();

/// A label, and a cell for each GPU.
pub(super) type Line = Vec<(String, Style)>;

/// The `most` files with the most kernels, and how many others there are.
fn shown(matrix: &Matrix, most: usize) -> (Vec<(String, &MatrixRow)>, usize) {
    let mut rows: Vec<_> = matrix
        .rows
        .iter()
        .filter(|row| row.cells.iter().any(|cell| !cell.all.is_empty()))
        .collect();
    rows.sort_by_key(|row| Reverse(row.kernels));
    let names = shortest_names(&Vec::from_iter(rows.iter().map(|row| &row.place)));
    let shown = names.into_iter().zip(rows.iter().copied());
    (shown.take(most).collect(), rows.len().saturating_sub(most))
}

pub(super) fn word(status: Status) -> (String, Style) {
    let (text, colour) = match status {
        Status::All(Route::Native) => ("native", AnsiColor::Green),
        Status::All(Route::Jit) => ("JIT", AnsiColor::Cyan),
        Status::All(Route::Uncertain) => ("uncertain", AnsiColor::Yellow),
        Status::Partial => ("partly", AnsiColor::Yellow),
        Status::None => ("no", AnsiColor::Red),
    };
    (text.into(), colour.on_default())
}

/// A file has nothing to count for the other vendor's GPUs.
fn word_for(tally: &Tally) -> (String, Style) {
    if tally.is_empty() { ("n/a".into(), DIM) } else { word(tally.status()) }
}

pub(super) fn branch(driver: Option<Driver>) -> String {
    driver.map(Driver::short).unwrap_or_default()
}

/// The kernels without an image, where others have one.
fn gaps(tally: &Tally) -> usize {
    if tally.status() == Status::Partial { tally.lacking } else { 0 }
}

pub(super) fn write_text(matrix: &Matrix, most: usize, out: &mut dyn Write) -> io::Result<()> {
    let mut lines: Vec<Line> = Vec::new();
    for (name, row) in shown(matrix, most).0 {
        let words = row.cells.iter().map(|cell| cell.judged).map(|cell| word_for(&cell));
        lines.push([(name, Style::new())].into_iter().chain(words).collect());
        let mut add = |label: &str, cell: &dyn Fn(&Tally) -> String| {
            let cells: Vec<String> =
                row.cells.iter().map(|cell| cell.judged).map(|tally| cell(&tally)).collect();
            if cells.iter().any(|cell| !cell.is_empty()) {
                let all = [format!("  {label}")].into_iter().chain(cells);
                lines.push(all.map(|text| (text, DIM)).collect());
            }
        };
        let number = |count: usize| if count == 0 { String::new() } else { prose::number(count) };
        add("oldest driver", &|cell| branch(cell.floor.map(|floor| floor.driver)));
        add(&format!("lacking, of {}", prose::number(row.kernels)), &|cell| number(gaps(cell)));
        add("stubs", &|cell| number(cell.stubs));
    }
    write_by_gpu("GPU", &matrix.gpus, &lines, out)
}

/// In as many tables as the terminal's width asks for.
pub(super) fn write_by_gpu(
    title: &str,
    gpus: &[Gpu],
    lines: &[Line],
    out: &mut dyn Write,
) -> io::Result<()> {
    let sm = |gpu: &Gpu| gpu.device.to_string();
    let width = |at: usize| {
        let cells = lines.iter().map(|line| line[at + 1].0.len());
        cells.chain([gpus[at].to_string().len(), sm(&gpus[at]).len()]).max().unwrap_or(0)
            + table::GAP
    };
    let names = lines.iter().map(|line| line[0].0.chars().count());
    let name_width = names.chain([title.len()]).max().unwrap_or(0).min(MOST_NAME_WIDTH);
    let mut start = 0;
    while start < gpus.len() {
        let (mut end, mut used) = (start + 1, name_width + width(start));
        while end < gpus.len() && used + width(end) <= terminal::width() {
            used += width(end);
            end += 1;
        }
        if start > 0 {
            writeln!(out)?;
        }
        let titles = gpus[start..end].iter().map(|gpu| (gpu.to_string(), Align::Right));
        let mut table = Table::new([(title.to_owned(), Align::Left)].into_iter().chain(titles));
        let sms = [String::new()].into_iter().chain(gpus[start..end].iter().map(sm));
        table.push_styled(sms.map(|sm| (sm, DIM)));
        for line in lines {
            table.push_styled(line[..1].iter().chain(&line[start + 1..=end]).cloned());
        }
        table.write(out)?;
        start = end;
    }
    Ok(())
}

/// The table says what loads. The findings say which of that the policy minds.
pub(super) fn markdown(matrix: &Matrix, findings: &[Finding]) -> String {
    const MOST_FILES: usize = 40;
    let (rows, hidden) = shown(matrix, MOST_FILES);
    if rows.is_empty() {
        return String::new();
    }
    // A column for each GPU would scroll sideways, so the GPUs that fare alike share a row.
    let mut text = String::new();
    let names = shorten_apart(&Vec::from_iter(rows.iter().map(|(name, _)| name)), 120);
    for ((_, row), name) in rows.iter().zip(&names) {
        let own =
            Vec::from_iter(findings.iter().filter(|it| it.place.as_ref() == Some(&row.place)));
        let mut alike: Vec<Vec<String>> = Vec::new();
        for (cell, gpu) in row.cells.iter().zip(&matrix.gpus) {
            let loads = markdown_cell(&cell.judged, row.kernels, gpu, &own);
            match alike.iter_mut().find(|cells| cells[1] == loads) {
                Some(cells) => cells[0] += &format!(", {}", gpu.described()),
                None => alike.push(vec![gpu.described(), loads]),
            }
        }
        let table = table::markdown(&["GPUs".into(), "Loads".into()], alike);
        text += &format!("{}: {}\n\n{table}\n", code(name), result(&own));
    }
    if text.contains("| **") {
        text += "A cell is bold if a finding names its GPUs.\n\n";
    }
    if hidden > 0 {
        text += &format!("{} not shown.\n\n", prose::count(hidden, "smaller file"));
    }
    text
}

/// `findings` are one file's, errors first.
fn result(findings: &[&Finding]) -> String {
    let Some(level) = findings.first().map(|finding| finding.level) else {
        return "no finding".into();
    };
    let mut rules: Vec<String> = findings
        .iter()
        .filter(|found| found.level == level)
        .map(|found| code(found.rule.id))
        .collect();
    rules.dedup();
    format!("**{}**: {}", level.name(), rules.join(", "))
}

fn markdown_cell(tally: &Tally, kernels: usize, gpu: &Gpu, findings: &[&Finding]) -> String {
    let mut text = word_for(tally).0;
    if let Some(floor) = tally.floor {
        text += &format!(" from {}", floor.driver.short());
    }
    if let gaps @ 1.. = gaps(tally) {
        text +=
            &format!(", {} of {} lacking", prose::number(gaps), prose::number(kernels.max(gaps)));
    }
    if let stubs @ 1.. = tally.stubs {
        text += &format!(", {}", prose::count(stubs, "stub"));
    }
    let (name, sm) = (gpu.to_string(), gpu.device.to_string());
    let is_this = |missing: &String| *missing == name || missing.trim_end_matches(['a', 'f']) == sm;
    match findings.iter().find(|finding| finding.missing.iter().any(is_this)) {
        Some(finding) => format!("**{text}**: {}", code(finding.rule.id)),
        None if tally.lacking > 0 && findings.iter().all(|found| found.level != Level::Error) => {
            format!("{text} (allowed)")
        }
        None => text,
    }
}
