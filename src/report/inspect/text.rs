//! About one screen: the files, the GPUs that they reach, their size, and the heaviest kernels.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, Write};

use super::labels::Label;
use super::{Inspection, Sort, code, hosts};
use crate::device_code::{FileCode, Row, sizes};
use crate::gpu::Target;
use crate::input::{Build, shortest_names};
use crate::inventory::resource::{Resource, UNBOUNDED};
use crate::names::readable::{apart, shorten_apart};
use crate::prose::{self, count, number, size};
use crate::report::table::{Align, Table};
use crate::report::{matrix, terminal};

const USUAL_FILES: usize = 10;
const BAR_WIDTH: f64 = 24.0;

/// The columns of the table of files.
const LEAST_NAME_WIDTH: usize = 24;
const NUMBERS_WIDTH: usize = 22;
const ARCHITECTURES_WIDTH: usize = 46;

/// `top` is the number of kernel rows; `None` shows all of them, and every file.
pub(crate) fn write(
    inspection: &Inspection,
    top: Option<usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    if inspection.kernels.is_empty() && inspection.sm.is_empty() {
        let most_files = top.map_or(usize::MAX, |_| USUAL_FILES);
        write_files(inspection, most_files, out)?;
        writeln!(out)?;
        matrix::write_text(&inspection.matrix, most_files, out)?;
        for caveat in inspection.matrix.gpus.iter().filter_map(|gpu| gpu.device.caveat()) {
            terminal::write("note: ", &caveat, out)?;
        }
        writeln!(out)?;
        hosts::write(inspection.build_code, most_files, out)?;
        write_sizes(inspection, out)?;
        writeln!(out)?;
    }
    let (rows, most) = (inspection.shown_rows(), top.unwrap_or(usize::MAX));
    write_kernels(inspection, &rows, most, out)?;
    code::write(&rows, !inspection.kernels.is_empty(), most, out)
}

fn write_files(inspection: &Inspection, most: usize, out: &mut dyn Write) -> io::Result<()> {
    let mut files: Vec<(&FileCode, usize)> =
        inspection.build_code.files.iter().map(|code| (code, code.kernel_count())).collect();
    files.sort_by_key(|&(_, kernels)| Reverse(kernels));
    let names = shortest_names(&files.iter().map(|(code, _)| code.place()).collect::<Vec<_>>());
    let mut table = Table::new([
        ("File", Align::Left),
        ("Kernels", Align::Right),
        ("Size", Align::Right),
        ("Architectures", Align::Left),
    ]);
    let name_width =
        terminal::width().saturating_sub(NUMBERS_WIDTH + ARCHITECTURES_WIDTH).max(LEAST_NAME_WIDTH);
    for (&(code, kernels), name) in files.iter().zip(shorten_apart(&names, name_width)).take(most) {
        let mut lines = architectures(code).into_iter();
        let stored = size(code.file.inventory.stored_bytes());
        table.push([name, number(kernels), stored, lines.next().unwrap_or_default()]);
        lines.for_each(|line| table.push(["", "", "", &line]));
    }
    table.write(out)?;
    match files.len().saturating_sub(most) {
        0 => Ok(()),
        hidden => writeln!(out, "and {}; --all lists them", count(hidden, "smaller file")),
    }
}

/// In lines that fit their column.
fn architectures(code: &FileCode) -> Vec<String> {
    let images: Vec<_> = code.file.inventory.images().collect();
    let targets: BTreeSet<Target> = images.iter().filter_map(|image| image.target()).collect();
    let others: BTreeSet<&str> = images
        .iter()
        .filter(|image| image.target().is_none())
        .map(|image| image.kind.label())
        .collect();
    let debug = images.iter().any(|image| image.debug).then_some("(-G)");
    let is_long = targets.len() > 6;
    let word = |(index, target): (usize, &Target)| match target {
        Target::Cubin(arch) if is_long && index > 0 => arch.to_string(),
        _ => target.to_string(),
    };
    let words = targets
        .iter()
        .enumerate()
        .map(word)
        .chain(others.into_iter().chain(debug).map(String::from));
    prose::wrap(
        &prose::join(words, " "),
        terminal::width().saturating_sub(LEAST_NAME_WIDTH + NUMBERS_WIDTH).min(ARCHITECTURES_WIDTH),
    )
}

/// In two columns.
fn write_sizes(inspection: &Inspection, out: &mut dyn Write) -> io::Result<()> {
    let sizes = sizes::by_architecture(inspection.build.files());
    let sizes: Vec<_> = sizes.iter().map(|it| (it.label(), it.stored_bytes)).collect();
    let largest = sizes.iter().map(|&(_, bytes)| bytes).max().unwrap_or(0).max(1);
    let cells = |(arch, bytes): &(String, u64)| {
        [
            arch.clone(),
            size(*bytes),
            "█".repeat((BAR_WIDTH * *bytes as f64 / largest as f64).round() as usize),
        ]
    };
    let (left, right) =
        sizes.split_at(if sizes.len() > 8 { sizes.len().div_ceil(2) } else { sizes.len() });
    let titles = [("Architecture", Align::Left), ("Stored", Align::Right), ("", Align::Left)];
    let mut table = Table::new(titles.repeat(if right.is_empty() { 1 } else { 2 }));
    for (index, entry) in left.iter().enumerate() {
        table.push([entry].into_iter().chain(right.get(index)).flat_map(cells));
    }
    table.write(out)
}

/// By template or, with `--kernel`, by instantiation. Each figure is the worst of its rows.
fn write_kernels(
    inspection: &Inspection,
    rows: &[Row],
    most: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let by_instance = !inspection.kernels.is_empty();
    let mut groups: BTreeMap<_, Vec<Row>> = BTreeMap::new();
    for &row in rows {
        groups
            .entry((row.kernel.name.template(), by_instance.then_some(row.kernel.name)))
            .or_default()
            .push(row);
    }
    if groups.is_empty() {
        return writeln!(out, "no kernel matches");
    }
    let worst =
        |rows: &[Row], sort: Sort| rows.iter().filter_map(|row| sort.figure(row.function)).max();
    let instances =
        |rows: &[Row]| rows.iter().map(|row| row.kernel.name).collect::<HashSet<_>>().len();
    let sort = inspection.sort.unwrap_or(Sort::Registers);
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_cached_key(|(_, rows)| match sort {
        Sort::Name => Reverse((None, None)),
        Sort::Count => Reverse((Some(instances(rows) as u64), None)),
        _ => Reverse((worst(rows, sort), worst(rows, Sort::Local))),
    });

    let mut columns = vec![
        ("Regs", Sort::Registers),
        ("Local", Sort::Local),
        ("Shared", Sort::Shared),
        ("Spills", Sort::Spills),
        ("Code", Sort::Code),
    ];
    columns.extend(
        [("Const", Sort::Constant), ("Params", Sort::Parameters)]
            .into_iter()
            .filter(|column| column.1 == sort),
    );
    let first = if by_instance {
        [("Kernel", Align::Left), ("Worst", Align::Right)]
    } else {
        [("Template", Align::Left), ("Count", Align::Right)]
    };
    let mut table =
        Table::new(first.into_iter().chain(columns.iter().map(|column| (column.0, Align::Right))));
    let names = apart(&Vec::from_iter(groups.iter().take(most).filter_map(|(key, _)| key.1)));
    for (at, ((template, _), rows)) in groups.iter().take(most).enumerate() {
        let heaviest = rows
            .iter()
            .max_by_key(|row| (sort.figure(row.function), Resource::Registers.of(row.function)));
        let first = match names.get(at).zip(heaviest) {
            Some((name, row)) => [name.clone(), row.slot.target.to_string()],
            None => [(*template).to_owned(), number(instances(rows))],
        };
        let figure = |&(_, sort): &(_, Sort)| match worst(rows, sort) {
            None => "?".into(),
            Some(UNBOUNDED) => "unbounded".into(),
            Some(figure) => number(figure),
        };
        table.push(first.into_iter().chain(columns.iter().map(figure)));
    }
    table.write(out)?;
    match groups.len().saturating_sub(most) {
        0 => Ok(()),
        hidden => writeln!(
            out,
            "and {}; see --top, --all, --sort, --kernel and --sm",
            count(hidden, if by_instance { "more kernel" } else { "more template" })
        ),
    }
}

pub(crate) fn write_without_code(inspection: &Inspection, out: &mut dyn Write) -> io::Result<()> {
    let build = inspection.build;
    hosts::write(inspection.build_code, USUAL_FILES, out)?;
    let hosts = build.hosts_without_code();
    let signs: Vec<String> = hosts
        .filter_map(|(binary, host)| {
            Some(format!("{} {}", binary.place.short(), host.sign_of_cuda()?))
        })
        .collect();
    writeln!(out, "no CUDA device code in {}", count(build.skipped + build.amd().count(), "file"))?;
    prose::first(USUAL_FILES, "file", signs.into_iter())
        .iter()
        .try_for_each(|sign| writeln!(out, "  {}", crate::printable::printable(sign)))
}

/// The files that may hold GPU code, and that the tables do not show.
pub(crate) fn write_not_judged(
    build: &Build,
    shows_all: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let amd = build.amd().map(|(place, targets)| {
        let targets =
            if targets.is_empty() { "targets unknown".into() } else { prose::join(targets, " ") };
        format!("{} has code for AMD GPUs in kpack archives or before its device link, which is not read: {targets}", place.short())
    });
    let unopened = build.unopened.iter().map(|(place, why)| {
        format!("{} is {}, and was not read", place.short(), why.description())
    });
    let most = if shows_all { usize::MAX - 1 } else { USUAL_FILES };
    for line in prose::first(most, "file", Vec::from_iter(unopened.chain(amd)).into_iter()) {
        terminal::write("note: ", &line, out)?;
    }
    Ok(())
}
