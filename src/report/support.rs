//! The table of packages by GPUs, as text, Markdown and JSON.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anstyle::Style;
use serde_json::{Value, json};

use super::escape::{self, code, sentence};
use super::matrix::{self, DIM, Line, branch, word};
use super::shortfalls::{file_names, quoted, reason_lines, titles, why};
use super::{table, terminal};
use crate::device_code::support::{Shortfall, Support};
use crate::device_code::support_table::{SupportRow, SupportTable};
use crate::gpu::Route;
use crate::gpu::driver::Driver;
use crate::input::Place;
use crate::load::{Obstacle, Status};
use crate::prose::{self, count};

fn driver(cell: &Support) -> Option<Driver> {
    cell.floor.map(|floor| floor.driver)
}

/// The answer for one GPU, over all packages.
fn answer(table: &SupportTable, column: usize) -> String {
    let cells = || table.column(column);
    let floor = cells().filter_map(driver).max();
    let packages = |count: usize| match cells().count() {
        1 => "the package".into(),
        all => format!("{count} of {all} packages"),
    };
    let partly = cells().filter(|cell| cell.status == Status::Partial).count();
    let (asked, from) = (branch(table.driver), branch(floor));
    // AMD's drivers are not judged.
    let since = |lead: &str| floor.map(|_| format!("{lead}from {from}")).unwrap_or_default();
    let is_too_old =
        cells().all(|cell| cell.floor.is_some()) && table.driver.is_some() && floor > table.driver;
    let dropped = cells().find_map(|cell| match cell.shortfall {
        Some(Shortfall::Blocked { obstacle: Obstacle::Dropped { last }, .. }) => Some(last),
        _ => None,
    });
    let absent: BTreeSet<&str> = cells().flat_map(|cell| &cell.absent).copied().collect();
    let is_unimportable =
        |cell: &&Support| matches!(cell.shortfall, Some(Shortfall::CannotImport(..)));
    let unimportable = cells().filter(is_unimportable).count();
    match table.failing(column) {
        _ if unimportable > 0 => format!("no; {} cannot be imported", packages(unimportable)),
        _ if let Some(last) = dropped => format!("no; the last driver for it is {}", last.short()),
        0 if !table.unjudged.is_empty() => {
            format!("unknown; {} could not be judged", count(table.unjudged.len(), "file"))
        }
        0 if is_too_old => format!("partly; {asked} is too old, and {from} is needed"),
        _ if is_too_old => format!("no; {asked} is too old, and {from} is needed"),
        failing @ 1.. => format!("no; there is nothing for it in {}", packages(failing)),
        _ if !absent.is_empty() => {
            let names =
                prose::first(3, "library name", absent.iter().map(|&it| it.into())).join(", ");
            let then = match (partly, floor) {
                (0, _) => since(", and then "),
                _ => format!(", and then partly{}", since(", ")),
            };
            format!("only if this machine has {names}{then}")
        }
        _ if table.driver.is_some() && cells().any(|cell| !cell.cautions.is_empty()) => {
            format!("probably not; {asked} is likely to be too old")
        }
        _ if partly > 0 => {
            format!("partly{}; {}", since(", "), lacks(table, column).join("; "))
        }
        _ if cells().any(|cell| cell.status == Status::All(Route::Uncertain)) => {
            format!("uncertain, from {from}")
        }
        _ if table.rows.iter().all(|row| row.makes_kernels) => {
            format!("the host code loads from {from}; kernels are made at run time, and not judged")
        }
        _ if !table.without_code.is_empty() => {
            let others = count(table.without_code.len(), "package");
            format!("the device code loads{}, but there is none in {others}", since(" "))
        }
        _ if cells().any(|cell| cell.stubs.is_some()) => {
            let stubs = cells().filter(|cell| cell.stubs.is_some()).count();
            format!("yes, from {from}, though most kernels are stubs in {}", packages(stubs))
        }
        _ => format!("yes{}", since(", ")),
    }
}

/// In a few words for each package, so that some rare kernels do not read like a missing library.
fn lacks(table: &SupportTable, column: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for (row, (name, _)) in table.rows.iter().zip(titles(table)) {
        let Some(cell) = row.cells[column].as_ref().filter(|it| it.status == Status::Partial)
        else {
            continue;
        };
        let what = match &cell.shortfall {
            Some(Shortfall::Kernels { libraries, .. } | Shortfall::Libraries(libraries))
                if !libraries.is_empty() =>
            {
                format!("all of {}", file_names(libraries).replace('`', ""))
            }
            Some(Shortfall::Kernels { lacking, of, .. }) => {
                format!("{} of {}", prose::number(lacking), count(*of, "kernel"))
            }
            Some(Shortfall::StaleStubs(stubs)) => format!("a body for {}", count(*stubs, "kernel")),
            _ => "kernels".into(),
        };
        lines.push(format!("{name} lacks {what}"));
    }
    prose::first(3, "package", lines.into_iter())
}

/// Its name in JSON, and its word in a table.
fn status(row: &SupportRow, cell: Option<&Support>) -> (&'static str, (String, Style)) {
    match cell.map(|cell| cell.status) {
        None => ("other-processor", ("n/a".into(), DIM)),
        Some(Status::All(_)) if row.has_unjudged => {
            ("unknown", ("unknown".into(), word(Status::Partial).1))
        }
        Some(Status::All(_)) if cell.is_some_and(|cell| !cell.absent.is_empty()) => {
            ("conditional", ("only if".into(), word(Status::Partial).1))
        }
        Some(Status::All(_)) if row.makes_kernels => {
            ("run-time", ("run time".into(), word(Status::All(Route::Jit)).1))
        }
        Some(status) => (status.name(), word(status)),
    }
}

/// What the words in the table mean, for those that are not plain.
fn legend(table: &SupportTable) -> impl Iterator<Item = &'static str> {
    let meanings = [
        ("jit", "JIT: the driver compiles some kernels at first use, which can take minutes."),
        (
            "run-time",
            "Run time: the package compiles or loads its kernels as it runs, so only its host code is judged.",
        ),
        ("uncertain", "Uncertain: sources disagree on whether this GPU loads the code."),
        ("other-processor", "n/a: the package is for another processor or vendor than this GPU's."),
    ];
    let is_used = |name: &str| {
        table.rows.iter().any(|row| row.cells.iter().any(|it| status(row, it.as_ref()).0 == name))
    };
    meanings.into_iter().filter(move |(name, _)| is_used(name)).map(|(_, meaning)| meaning)
}

/// What the table does not speak for.
fn notes(table: &SupportTable) -> Vec<String> {
    let mut notes = Vec::new();
    if !table.unjudged.is_empty() {
        let names = quoted(table.unjudged.iter().map(|place| place.short()));
        notes.push(format!("the table leaves out what could not be read in {names}"));
    }
    if !table.samples.is_empty() {
        let names = quoted(table.samples.iter().map(|place| place.short()));
        notes.push(format!("test data that cannot be read is not judged: {names}"));
    }
    if !table.without_code.is_empty() {
        let names = quoted(table.without_code.iter().map(|place| place.short()));
        notes.push(format!("there is no CUDA device code in {names}"));
    }
    let warnings = BTreeSet::from_iter(&table.warnings).into_iter().map(|&text| text.into());
    notes.extend(prose::first(3, "such warning", warnings));
    notes.extend(table.gpus.iter().filter_map(|gpu| gpu.device.caveat()));
    notes
}

/// `answers` says that the GPUs were asked about, so that each gets a last line.
pub(crate) fn write_text(
    table: &SupportTable,
    answers: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let notes = notes(table);
    let mut lines: Vec<Line> = Vec::new();
    for (row, (name, version)) in table.rows.iter().zip(titles(table)) {
        let words = row.cells.iter().map(|cell| status(row, cell.as_ref()).1);
        lines.push([(name, Style::new())].into_iter().chain(words).collect());
        let floor = |cell: &Option<Support>| {
            cell.as_ref().and_then(driver).map(|it| format!("{}+", it.short())).unwrap_or_default()
        };
        let floors = [format!("  {version}")].into_iter().chain(row.cells.iter().map(floor));
        let floors: Line = floors.map(|text| (text, DIM)).collect();
        if floors.iter().any(|(text, _)| !text.trim().is_empty()) {
            lines.push(floors);
        }
    }
    matrix::write_by_gpu("Package", &table.gpus, &lines, out)?;
    let sentences: Vec<String> =
        reason_lines(table).chain(legend(table).map(String::from)).collect();
    if !sentences.is_empty() || !notes.is_empty() {
        writeln!(out)?;
    }
    sentences.iter().try_for_each(|line| terminal::write("- ", &line.replace('`', ""), out))?;
    notes.iter().try_for_each(|note| terminal::write("note: ", note, out))?;
    if answers {
        writeln!(out)?;
        for (column, gpu) in table.gpus.iter().enumerate() {
            terminal::write(&format!("{gpu}: "), &answer(table, column), out)?;
        }
    }
    Ok(())
}

pub(crate) fn write_markdown(table: &SupportTable, out: &mut dyn Write) -> io::Result<()> {
    let gpus = table.gpus.iter().map(|gpu| gpu.described());
    let headings: Vec<String> = ["Package".into()].into_iter().chain(gpus).collect();
    let mut rows = Vec::new();
    for (row, (name, version)) in table.rows.iter().zip(titles(table)) {
        let mut cells =
            vec![format!("{} {}", code(&name), sentence(&version)).trim_end().to_owned()];
        for cell in &row.cells {
            let (name, (word, _)) = status(row, cell.as_ref());
            cells.push(match cell.as_ref().and_then(driver) {
                Some(driver) if name == Status::None.name() => {
                    format!("{word}, needs {}", driver.short())
                }
                Some(driver) => format!("{word}, driver {}+", driver.short()),
                None => word,
            });
        }
        rows.push(cells);
    }
    write!(out, "{}", table::markdown(&headings, rows))?;
    let notes = notes(table).into_iter().map(|note| format!("Note: {note}."));
    let lines: Vec<String> =
        reason_lines(table).chain(legend(table).map(String::from)).chain(notes).collect();
    if !lines.is_empty() {
        writeln!(out)?;
    }
    lines.iter().try_for_each(|line| writeln!(out, "- {}", sentence(line)))
}

/// The fields are an interface: add, never rename.
pub(crate) fn write_json(table: &SupportTable, out: &mut dyn Write) -> io::Result<()> {
    let place = |place: &&Place| json!({"file": place.file, "member": place.member});
    let mut packages = Vec::new();
    for (row, (name, _)) in table.rows.iter().zip(titles(table)) {
        let mut gpus = Vec::new();
        for (cell, &gpu) in row.cells.iter().zip(&table.gpus) {
            let cell = cell.as_ref();
            let shortfall = cell.and_then(|cell| cell.shortfall.as_ref());
            let variants = cell.iter().flat_map(|cell| &cell.serving_variants);
            gpus.push(json!({
                "gpu": gpu.to_string(),
                "sm": gpu.device.to_string(),
                "status": status(row, cell).0,
                "driver": cell.and_then(driver).map(Driver::short),
                "reason": shortfall.map(|it| format!("it {}", why(it, &[gpu], table.driver))),
                "stubs": cell.and_then(|cell| cell.stubs).map(|[stubs, _]| stubs),
                "only_if": cell.map_or(Vec::new(), |cell| Vec::from_iter(&cell.absent)),
                "only_through": variants.map(place).collect::<Value>(),
            }));
        }
        packages.push(json!({
            "name": name,
            "version": row.package.owner.as_ref().map(|owner| &owner.version),
            "files": row.files.iter().map(place).collect::<Value>(),
            "gpus": gpus,
        }));
    }
    let report = json!({
        "version": 1,
        "driver": table.driver.map(Driver::short),
        "packages": packages,
        "unjudged": table.unjudged.iter().map(place).collect::<Value>(),
        "notes": notes(table),
    });
    escape::write_json(&report, out)
}
