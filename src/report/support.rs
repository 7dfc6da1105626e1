//! The table of packages by GPUs, and the answer for each GPU.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::document::{Block, Document};
use super::escape;
use super::grid::{Cell, Detail, Grid, GridRow};
use super::shortfalls::{branch, file_names, quoted, reason_lines, titles, why};
use crate::device_code::support::{Shortfall, Support};
use crate::device_code::support_table::{SupportRow, SupportTable};
use crate::gpu::Route;
use crate::gpu::driver::Driver;
use crate::input::Place;
use crate::load::{Obstacle, Status};
use crate::prose::{self, count};

/// The answer for one GPU, over all packages.
fn answer(table: &SupportTable, column: usize) -> String {
    let cells = Vec::from_iter(table.column(column));
    let mut floor = None;
    let mut unimportable = 0;
    let mut dropped = None;
    let mut absent: BTreeSet<&str> = BTreeSet::new();
    for cell in &cells {
        floor = floor.max(cell.driver());
        absent.extend(&cell.absent);
        match cell.shortfall {
            Some(Shortfall::CannotImport(..)) => unimportable += 1,
            Some(Shortfall::Blocked { obstacle: Obstacle::Dropped { last }, .. }) => {
                dropped = dropped.or(Some(last))
            }
            _ => {}
        }
    }
    let failing = table.failing(column);
    let is_partly = cells.iter().any(|cell| cell.status == Status::Partial);
    let asked = branch(table.driver);
    let needed = branch(floor);

    if unimportable > 0 {
        return format!("no; {} cannot be imported", packages(unimportable, cells.len()));
    }
    if let Some(last) = dropped {
        return format!("no; the last driver for it is {}", last.short());
    }
    if failing == 0 && !table.unjudged.is_empty() {
        return format!("unknown; {} could not be judged", count(table.unjudged.len(), "file"));
    }
    if cells.iter().all(|cell| cell.floor.is_some())
        && table.driver.is_some()
        && floor > table.driver
    {
        let word = if failing == 0 { "partly" } else { "no" };
        return format!("{word}; {asked} is too old, and {needed} is needed");
    }
    if failing > 0 {
        return format!("no; there is nothing for it in {}", packages(failing, cells.len()));
    }
    if let Some(names) = prose::some_of(3, "library name", absent) {
        let then = if is_partly {
            format!(", and then partly{}", since(", ", floor))
        } else {
            since(", and then ", floor)
        };
        return format!("only if this machine has {names}{then}");
    }
    if table.driver.is_some() && cells.iter().any(|cell| !cell.cautions.is_empty()) {
        return format!("probably not; {asked} is likely to be too old");
    }
    if is_partly {
        return format!("partly{}; {}", since(", ", floor), lacks(table, column).join("; "));
    }
    if cells.iter().any(|cell| cell.status == Status::All(Route::Uncertain)) {
        return format!("uncertain, from {needed}");
    }
    if table.rows.iter().all(|row| row.makes_kernels) {
        return format!(
            "the host code loads from {needed}; kernels are made at run time, and not judged"
        );
    }
    if !table.without_code.is_empty() {
        let others = count(table.without_code.len(), "package");
        return format!(
            "the device code loads{}, but there is none in {others}",
            since(" ", floor)
        );
    }
    match cells.iter().filter(|cell| cell.stubs.is_some()).count() {
        0 => format!("yes{}", since(", ", floor)),
        stubs => format!(
            "yes, from {needed}, though most kernels are stubs in {}",
            packages(stubs, cells.len())
        ),
    }
}

fn packages(count: usize, all: usize) -> String {
    if all == 1 { "the package".into() } else { format!("{count} of {all} packages") }
}

/// Nothing without a floor, as on AMD's GPUs, whose drivers are not judged.
fn since(lead: &str, floor: Option<Driver>) -> String {
    floor.map(|floor| format!("{lead}from {}", floor.short())).unwrap_or_default()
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
fn status(row: &SupportRow, support: Option<&Support>) -> (&'static str, Cell) {
    let Some(support) = support else { return ("other-processor", Cell::of(None)) };
    match support.status {
        Status::All(_) if row.has_unjudged => ("unknown", Cell::worded("unknown", Status::Partial)),
        Status::All(_) if !support.absent.is_empty() => {
            ("conditional", Cell::worded("only if", Status::Partial))
        }
        Status::All(_) if row.makes_kernels => {
            ("run-time", Cell::worded("run time", Status::All(Route::Jit)))
        }
        status => (status.name(), Cell::of(Some(status))),
    }
}

/// What the words in the table mean, for those that are not plain.
fn legend(table: &SupportTable) -> Vec<String> {
    let meanings = [
        ("jit", "JIT: the driver compiles some kernels at first use, which can take minutes."),
        (
            "run-time",
            "Run time: the package compiles or loads its kernels as it runs, so only its host code is judged.",
        ),
        ("uncertain", "Uncertain: sources disagree on whether this GPU loads the code."),
        ("other-processor", "n/a: the package is for another processor or vendor than this GPU's."),
    ];
    let mut used = BTreeSet::new();
    for row in &table.rows {
        used.extend(row.cells.iter().map(|cell| status(row, cell.as_ref()).0));
    }
    meanings.into_iter().filter(|(name, _)| used.contains(name)).map(|(_, it)| it.into()).collect()
}
/// What the table does not speak for.
fn notes(table: &SupportTable) -> Vec<String> {
    let mut notes = Vec::new();
    for (lead, places) in [
        ("the table leaves out what could not be read in", &table.unjudged),
        ("test data that cannot be read is not judged:", &Vec::from_iter(table.samples)),
        ("there is no CUDA device code in", &table.without_code),
    ] {
        if !places.is_empty() {
            notes.push(format!("{lead} {}", quoted(places.iter().map(|place| place.short()))));
        }
    }
    let warnings = BTreeSet::from_iter(&table.warnings).into_iter().map(|&text| text.into());
    notes.extend(prose::first(3, "such warning", warnings));
    notes.extend(table.gpus.iter().filter_map(|gpu| gpu.device.caveat()));
    notes
}

/// `answers` says that the GPUs were asked about, so that each gets a last line.
pub(crate) fn document(table: &SupportTable, answers: bool) -> Document {
    let mut rows = Vec::new();
    for (row, (name, version)) in table.rows.iter().zip(titles(table)) {
        let cells = row.cells.iter().map(|support| cell(row, support.as_ref())).collect();
        rows.push(GridRow { name, labels: vec![version.clone()], remark: version, cells });
    }
    let grid =
        Grid { title: "Package", gpus: table.gpus.clone(), rows, is_for_a_narrow_page: false };
    let mut document = Document::default();
    document.section([Block::Grid(grid)]);
    let sentences = [reason_lines(table), legend(table)].concat();
    document.section([Block::Bullets(sentences), Block::Notes(notes(table))]);
    if answers {
        let all =
            table.gpus.iter().enumerate().map(|(at, gpu)| (gpu.to_string(), answer(table, at)));
        document.section([Block::Answers(all.collect())]);
    }
    document
}

fn cell(row: &SupportRow, support: Option<&Support>) -> Cell {
    let (_, mut cell) = status(row, support);
    cell.details.push(support.and_then(|support| {
        let driver = support.driver()?.short();
        let phrase = match support.status {
            Status::None => format!(", needs {driver}"),
            _ => format!(", driver {driver}+"),
        };
        Some(Detail { figure: format!("{driver}+"), phrase })
    }));
    cell
}

fn place(place: &&Place) -> Value {
    json!({"file": place.file, "member": place.member})
}

/// The fields are an interface: add, never rename.
pub(crate) fn write_json(table: &SupportTable, out: &mut dyn Write) -> io::Result<()> {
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
                "driver": cell.and_then(Support::driver).map(Driver::short),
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
