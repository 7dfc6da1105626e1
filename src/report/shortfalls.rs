//! Says in sentences why a package falls short on a GPU.

use std::collections::BTreeSet;

use super::diff::phrases;
use crate::device_code::support::{Caution, Shortfall, Support};
use crate::device_code::support_table::SupportTable;
use crate::gpu::Gpu;
use crate::gpu::driver::Driver;
use crate::input::{Place, shortest_names};
use crate::load::{Floor, Obstacle};
use crate::names::readable::shorten;
use crate::prose::{self, count};

/// A name and a version for each package. Those that would look alike also get their place.
pub(super) fn titles(table: &SupportTable) -> Vec<(String, String)> {
    let packages = Vec::from_iter(table.rows.iter().map(|row| row.package));
    let places = shortest_names(&Vec::from_iter(packages.iter().map(|it| &it.place)));
    let mut titles = Vec::new();
    for (at, (package, place)) in packages.iter().zip(places).enumerate() {
        // Packages are in the order of their owners.
        let has_namesake = packages.get(at + 1).is_some_and(|next| next.owner == package.owner)
            || at > 0 && packages[at - 1].owner == package.owner;
        titles.push(match &package.owner {
            None => (place, String::new()),
            Some(owner) if has_namesake => {
                (owner.name.clone(), format!("{} in {place}", owner.version))
            }
            Some(owner) => (owner.name.clone(), owner.version.clone()),
        });
    }
    titles
}

pub(super) fn branch(driver: Option<Driver>) -> String {
    driver.map(Driver::short).unwrap_or_default()
}

/// The first few, each in backquotes.
pub(super) fn quoted<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    prose::first(3, "file", names.map(|name| format!("`{}`", name.replace('`', "'")))).join(", ")
}

/// The first few by their file names, each once.
pub(super) fn file_names(places: &[&Place]) -> String {
    quoted(BTreeSet::from_iter(places.iter().map(|place| place.file_name())).into_iter())
}

/// One sentence, without its subject or its full stop.
pub(super) fn why(shortfall: &Shortfall, gpus: &[Gpu], asked: Option<Driver>) -> String {
    let gpus = prose::list(gpus);
    let asked = branch(asked);
    match *shortfall {
        Shortfall::Blocked { obstacle: Obstacle::Processor(processor), .. } => {
            format!("is built for {}, and {gpus} has an Arm processor", processor.described())
        }
        Shortfall::Blocked { obstacle: Obstacle::Retired { need, last }, file } => format!(
            "needs {} for {need}{}, and the last driver for {gpus} is {}",
            need.driver().short(),
            file.map(|file| format!(" in {}", file_names(&[file]))).unwrap_or_default(),
            last.short()
        ),
        Shortfall::Blocked { obstacle: Obstacle::Dropped { last }, .. } => {
            format!(
                "cannot run on {gpus} with {asked}: the last driver for that is {}",
                last.short()
            )
        }
        Shortfall::Blocked { obstacle, file: Some(file) } => {
            format!(
                "has {}, which cannot be loaded on {gpus}, since {obstacle}",
                file_names(&[file])
            )
        }
        Shortfall::Blocked { obstacle, file: None } => {
            format!("cannot run on {gpus}, since {obstacle}")
        }
        Shortfall::CannotImport(file, cause) => {
            format!("cannot be imported, because of {}: {cause}", file_names(&[file]))
        }
        Shortfall::MainLibrary(file) => {
            format!(
                "has nothing that loads on {gpus} in {}, which its other libraries need",
                file_names(&[file])
            )
        }
        Shortfall::BuiltFor(ref built) => {
            format!("has nothing that loads on {gpus}: it is built for {}", prose::join(built, " "))
        }
        Shortfall::OnlySamples => {
            format!(
                "has nothing for {gpus} in the PTX among its sources, and may compile other kernels at run time"
            )
        }
        Shortfall::OnlyStubs => format!("has no kernel with a working body for {gpus}"),
        Shortfall::NewerDriver(Floor { driver, need: Some(need) }) => {
            format!("needs {} on {gpus}, for {need}; {asked} is too old", driver.short())
        }
        Shortfall::NewerDriver(Floor { driver, need: None }) => {
            let first = driver.short();
            format!("needs {first}, the first driver that knows {gpus}; {asked} is too old")
        }
        Shortfall::Libraries(ref places) => {
            format!("has nothing that loads on {gpus} in {}", file_names(places))
        }
        Shortfall::Kernels { lacking, of, ref libraries, ref templates } => {
            let mut parts = Vec::new();
            if !libraries.is_empty() {
                parts.push(format!("all of {}", file_names(libraries)));
            }
            let some = templates.iter().map(|&(name, kernels)| {
                phrases::kernels(kernels, &shorten(name, 48).replace('`', "'"))
            });
            parts.extend(prose::first(2, "template", some));
            let share = if 100 * lacking < of { "only " } else { "" };
            format!(
                "lacks {share}{} of {} on {gpus}: {}",
                prose::number(lacking),
                count(of, "kernel"),
                prose::join(parts, ", ")
            )
        }
        Shortfall::StaleStubs(stubs) => {
            format!(
                "has no working body for {} in the PTX that {gpus} would compile",
                count(stubs, "kernel")
            )
        }
    }
}

/// What is to be said of a cell, with no subject, for any GPUs of which the same holds.
fn remarks(cell: &Support, gpus: &[Gpu], asked: Option<Driver>) -> Vec<String> {
    let mut remarks = Vec::from_iter(cell.shortfall.iter().map(|it| why(it, gpus, asked)));
    if !cell.serving_variants.is_empty() {
        let names = quoted(cell.serving_variants.iter().map(|place| place.short()));
        remarks.push(format!("serves {} only through {names}", prose::list(gpus)));
    }
    if let Some([stubs, of]) = cell.stubs {
        remarks.push(format!(
            "is mostly stubs on {}: {} of the {} that load do no work there",
            prose::list(gpus),
            prose::number(stubs),
            count(of, "kernel")
        ));
    }
    if !cell.absent.is_empty() {
        let names = quoted(cell.absent.iter().copied());
        remarks.push(format!(
            "loads only if the machine has {names}, since that is not installed here"
        ));
    }
    remarks.extend(cell.cautions.iter().map(|caution| match caution {
        Caution::Ptx(ptx) => {
            format!(
                "seems to give the driver PTX from NVRTC {}, which takes {}",
                ptx.nvrtc,
                ptx.driver.short()
            )
        }
        Caution::Requirement(name, value) => {
            format!(
                "lies in an image whose {name} asks for `{value}`, so it may not start on {}",
                prose::list(gpus)
            )
        }
    }));
    remarks
}

/// A sentence for each reason, with all the packages and GPUs that share it.
fn reasons(table: &SupportTable) -> Vec<(Vec<String>, String)> {
    let mut reasons: Vec<(Vec<String>, String)> = Vec::new();
    for (row, (name, version)) in table.rows.iter().zip(titles(table)) {
        let owners = table.rows.iter().filter_map(|other| other.package.owner.as_ref());
        let is_repeated =
            row.package.owner.is_some() && owners.filter(|it| it.name == name).count() > 1;
        let name = if is_repeated { format!("{name} {version}") } else { name };
        let mut own: Vec<(&Support, Vec<Gpu>)> = Vec::new();
        for (cell, &gpu) in row.cells.iter().zip(&table.gpus) {
            let Some(cell) = cell else { continue };
            let general = remarks(cell, &[], table.driver);
            match own.iter_mut().find(|(known, _)| remarks(known, &[], table.driver) == general) {
                Some((_, gpus)) => gpus.push(gpu),
                None => own.push((cell, vec![gpu])),
            }
        }
        for text in own.into_iter().flat_map(|(cell, gpus)| remarks(cell, &gpus, table.driver)) {
            match reasons.iter_mut().find(|(_, known)| *known == text) {
                Some((names, _)) => names.push(name.clone()),
                None => reasons.push((vec![name.clone()], text)),
            }
        }
    }
    reasons
}

/// Package names stand in backquotes.
pub(super) fn reason_lines(table: &SupportTable) -> Vec<String> {
    let mut lines = Vec::new();
    for (names, text) in reasons(table) {
        let list = prose::list(names.iter().map(|name| format!("`{}`", name.replace('`', "'"))));
        lines.push(match names.len() {
            1 => format!("{list} {text}."),
            all @ 3.. if all == table.rows.len() => format!("Every package {text}."),
            _ => format!("Each of {list} {text}."),
        });
    }
    lines
}
