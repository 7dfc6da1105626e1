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
        matrix::document(&inspection.matrix, &[], most_files).write_text(out)?;
        for caveat in inspection.matrix.gpus.iter().filter_map(|gpu| gpu.device.caveat()) {
            terminal::write("note: ", &caveat, out)?;
        }
        writeln!(out)?;
        hosts::write(inspection.build_code, most_files, out)?;
        write_sizes(inspection, out)?;
        writeln!(out)?;
    }
    let rows = inspection.shown_rows();
    let most = top.unwrap_or(usize::MAX);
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
        for line in lines {
            table.push(["", "", "", &line]);
        }
    }
    table.write(out)?;
    match files.len().saturating_sub(most) {
        0 => Ok(()),
        hidden => writeln!(out, "and {}; --all lists them", count(hidden, "smaller file")),
    }
}

/// In lines that fit their column.
fn architectures(code: &FileCode) -> Vec<String> {
    let mut targets = BTreeSet::new();
    let mut others = BTreeSet::new();
    for image in code.file.inventory.images() {
        match image.target() {
            Some(target) => targets.insert(target),
            None => others.insert(image.kind.label()),
        };
    }
    let mut words = Vec::new();
    for target in &targets {
        words.push(match target {
            Target::Cubin(arch) if targets.len() > 6 && !words.is_empty() => arch.to_string(),
            _ => target.to_string(),
        });
    }
    words.extend(others.into_iter().map(String::from));
    if code.file.inventory.images().any(|image| image.debug) {
        words.push("(-G)".into());
    }
    let room = terminal::width().saturating_sub(LEAST_NAME_WIDTH + NUMBERS_WIDTH);
    prose::wrap(&words.join(" "), room.min(ARCHITECTURES_WIDTH))
}

/// In two columns.
fn write_sizes(inspection: &Inspection, out: &mut dyn Write) -> io::Result<()> {
    let sizes = sizes::by_architecture(inspection.build.files());
    let largest = sizes.iter().map(|it| it.stored_bytes).max().unwrap_or(0).max(1);
    let mut rows = Vec::new();
    for arch in &sizes {
        let bar = (BAR_WIDTH * arch.stored_bytes as f64 / largest as f64).round();
        rows.push([arch.label(), size(arch.stored_bytes), "█".repeat(bar as usize)]);
    }
    let (left, right) =
        rows.split_at(if rows.len() > 8 { rows.len().div_ceil(2) } else { rows.len() });
    let titles = [("Architecture", Align::Left), ("Stored", Align::Right), ("", Align::Left)];
    let mut table = Table::new(titles.repeat(if right.is_empty() { 1 } else { 2 }));
    for (index, entry) in left.iter().enumerate() {
        table.push([entry].into_iter().chain(right.get(index)).flatten());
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
    match sort {
        Sort::Constant => columns.push(("Const", sort)),
        Sort::Parameters => columns.push(("Params", sort)),
        _ => {}
    }
    let mut titles = if by_instance { vec!["Kernel", "Worst"] } else { vec!["Template", "Count"] };
    titles.extend(columns.iter().map(|(title, _)| title));
    let mut table = Table::of_figures(&titles);
    let names = apart(&Vec::from_iter(groups.iter().take(most).filter_map(|((_, name), _)| *name)));
    for (at, ((template, _), rows)) in groups.iter().take(most).enumerate() {
        let heaviest = rows
            .iter()
            .max_by_key(|row| (sort.figure(row.function), Resource::Registers.of(row.function)));
        let mut cells = match names.get(at).zip(heaviest) {
            Some((name, row)) => vec![name.clone(), row.slot.target.to_string()],
            None => vec![(*template).to_owned(), number(instances(rows))],
        };
        for &(_, column) in &columns {
            cells.push(match worst(rows, column) {
                None => "?".into(),
                Some(UNBOUNDED) => "unbounded".into(),
                Some(figure) => number(figure),
            });
        }
        table.push(cells);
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

fn worst(rows: &[Row], sort: Sort) -> Option<u64> {
    rows.iter().filter_map(|row| sort.figure(row.function)).max()
}

fn instances(rows: &[Row]) -> usize {
    rows.iter().map(|row| row.kernel.name).collect::<HashSet<_>>().len()
}

pub(crate) fn write_without_code(inspection: &Inspection, out: &mut dyn Write) -> io::Result<()> {
    let build = inspection.build;
    hosts::write(inspection.build_code, USUAL_FILES, out)?;
    let mut signs = Vec::new();
    for (binary, host) in build.hosts_without_code() {
        if let Some(sign) = host.sign_of_cuda() {
            signs.push(format!("{} {sign}", binary.place.short()));
        }
    }
    writeln!(out, "no CUDA device code in {}", count(build.skipped + build.amd().count(), "file"))?;
    for sign in prose::first(USUAL_FILES, "file", signs.into_iter()) {
        writeln!(out, "  {}", crate::printable::printable(&sign))?;
    }
    Ok(())
}
/// The files that may hold GPU code, and that the tables do not show.
pub(crate) fn write_not_judged(
    build: &Build,
    shows_all: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut lines = Vec::new();
    for (place, why) in &build.unopened {
        lines.push(format!("{} is {}, and was not read", place.short(), why.description()));
    }
    for (place, targets) in build.amd() {
        let targets =
            if targets.is_empty() { "targets unknown".into() } else { prose::join(targets, " ") };
        lines.push(format!(
            "{} has code for AMD GPUs in kpack archives or before its device link, which is not read: \
             {targets}",
            place.short()
        ));
    }
    let most = if shows_all { usize::MAX - 1 } else { USUAL_FILES };
    for line in prose::first(most, "file", lines.into_iter()) {
        terminal::write("note: ", &line, out)?;
    }
    Ok(())
}
