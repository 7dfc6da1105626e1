//! The inventory of CUDA source files, as text.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::{self, Write};

use cudagate_source::Position;
use cudagate_source::{Access, Folded, FunctionFacts, Pattern};
use cudagate_source::{Instance, Launch, Unchecked};
use cudagate_source::{Listing, Summary};

use super::SourceView;
use crate::names::readable::shorten;
use crate::printable::printable;
use crate::prose::{self, count, number};
use crate::report::table::{Align, HEADING, Table};
use crate::report::terminal::USUAL_WIDTH;

/// Each file in full or, with `most` set, a row for each of that many.
pub(crate) fn write(
    files: &[SourceView],
    most: Option<usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    if let Some(most) = most {
        return write_overview(files, most, out);
    }
    for (index, file) in files.iter().enumerate() {
        writeln!(
            out,
            "{}{HEADING}{}{HEADING:#}",
            if index > 0 { "\n" } else { "" },
            printable(&file.path)
        )?;
        write_wrapped(&summary(&file.listing.summary), 0, out)?;
        file.listing.functions.iter().try_for_each(|function| write_function(function, out))?;
        write_calls(&file.listing, out)?;
    }
    Ok(())
}

fn write_overview(files: &[SourceView], most: usize, out: &mut dyn Write) -> io::Result<()> {
    let mut files: Vec<&SourceView> = files.iter().collect();
    files.sort_by_key(|file| Reverse(file.listing.summary.kernels));
    let titles = ["Kernels", "Device", "Launches", "Memory", "Syncs", "Strided"]
        .map(|title| (title, Align::Right));
    let mut table = Table::new([("Source file", Align::Left)].into_iter().chain(titles));
    for SourceView { path, listing: Listing { summary, .. } } in files.iter().take(most) {
        let counts = [
            summary.kernels,
            summary.device_functions,
            summary.launches,
            summary.memory_operations,
            summary.synchronisations,
            summary.strided_accesses,
        ];
        table.push([path.clone()].into_iter().chain(counts.map(number)));
    }
    table.write(out)?;
    writeln!(
        out,
        "{} in all; name one, or pass --all, for the details",
        count(files.len(), "source file")
    )
}

fn summary(summary: &Summary) -> String {
    let counts = [
        count(summary.kernels, "kernel"),
        count(summary.device_functions, "device function"),
        count(summary.shared_arrays, "shared array"),
        count(summary.loops, "loop"),
        with_es(summary.branches, "branch"),
        with_es(summary.launches, "launch"),
        count(summary.memory_operations, "memory operation"),
        count(summary.synchronisations, "synchronisation point"),
    ];
    let partly = summary.partly_parsed_functions;
    format!(
        "{}; accesses: {} coalesced, {} strided, {} broadcast, {} unknown{}",
        counts.join(", "),
        summary.coalesced_accesses,
        summary.strided_accesses,
        summary.broadcast_accesses,
        summary.unknown_accesses,
        if partly > 0 {
            format!("; {} parsed only in part", count(partly, "function"))
        } else {
            String::new()
        }
    )
}

fn with_es(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "es" })
}

fn write_wrapped(text: &str, indent: usize, out: &mut dyn Write) -> io::Result<()> {
    for (index, line) in prose::wrap(&printable(text), USUAL_WIDTH - indent - 4).iter().enumerate()
    {
        let indent = indent + if index > 0 { 4 } else { 0 };
        writeln!(out, "{:indent$}{}", "", shorten(line, USUAL_WIDTH - indent))?;
    }
    Ok(())
}

fn at(position: Position) -> String {
    format!("{}:{}", position.line, position.column)
}

fn folded(expression: &Folded) -> String {
    expression.value.map_or_else(|| expression.text.clone(), |value| value.to_string())
}

fn write_function(function: &FunctionFacts, out: &mut dyn Write) -> io::Result<()> {
    let parameters = function.parameters.iter().map(|parameter| {
        prose::join([&parameter.type_name].into_iter().chain(&parameter.name), " ")
    });
    let template =
        function.template_parameters.as_ref().map(|all| format!("template <{}> ", all.join(", ")));
    let head = format!(
        "{} {} {}{}{} {}({})",
        at(function.position),
        if function.kernel { "kernel" } else { "device function" },
        template.unwrap_or_default(),
        if function.inline { "inline " } else { "" },
        function.return_type,
        function.name,
        prose::join(parameters, ", ")
    );
    writeln!(out)?;
    write_wrapped(&head, 0, out)?;

    let bounds = function.launch_bounds.iter().map(|bounds| {
        let values = [&bounds.max_threads].into_iter().chain(&bounds.min_blocks).map(folded);
        format!("launch bounds {}", prose::join(values, ", "))
    });
    let names = |label, names: &[String]| {
        (!names.is_empty()).then(|| format!("{label} {}", names.join(", ")))
    };
    let facts = bounds
        .chain([count(function.loops, "loop"), with_es(function.branches, "branch")])
        .chain(names("calls", &function.calls))
        .chain(function.called_by.as_ref().and_then(|callers| names("called by", callers)))
        .chain((!function.fully_parsed).then(|| "parsed only in part".into()));
    write_wrapped(&prose::join(facts, "; "), 2, out)?;
    for array in &function.shared_arrays {
        let dimensions =
            prose::join(array.dimensions.iter().map(|length| format!("[{}]", folded(length))), "");
        let size = match array.bytes {
            _ if array.dynamic => "sized by the launch".into(),
            Some(bytes) => format!("{} B", number(bytes)),
            None => "size unknown".into(),
        };
        write_wrapped(
            &format!(
                "{} shared {} {}{dimensions}: {size}",
                at(array.position),
                array.type_name,
                array.name
            ),
            2,
            out,
        )?;
    }
    function.accesses.iter().try_for_each(|found| write_wrapped(&access(found), 2, out))
}

fn access(access: &Access) -> String {
    let pattern = match access.pattern {
        Pattern::Coalesced => "coalesced".into(),
        Pattern::Strided { stride } => format!("strided by {stride}"),
        Pattern::Broadcast => "broadcast".into(),
        Pattern::Unknown => "unknown".into(),
    };
    format!(
        "{} {} {} of {}: {pattern}",
        at(access.position),
        label(access.space),
        label(access.mode),
        access.array
    )
}

/// The word that JSON has for it.
fn label(value: impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().into()
}

fn sizes<T: std::fmt::Display + PartialEq + From<u8>>([x, y, z]: [T; 3]) -> String {
    match (y == 1.into(), z == 1.into()) {
        (true, true) => x.to_string(),
        (_, true) => format!("{x}×{y}"),
        _ => format!("{x}×{y}×{z}"),
    }
}

fn extent(extent: &Folded<[i64; 3]>) -> String {
    extent.value.map_or_else(|| extent.text.clone(), sizes)
}

/// The block as it is written, with the sizes that its callers give it.
fn blocks(launch: &Launch) -> String {
    let given: BTreeSet<[u32; 3]> = launch.instances.iter().filter_map(Instance::block).collect();
    match launch.block.value {
        None if !given.is_empty() => {
            format!("{} = {}", launch.block.text, prose::join(given.into_iter().map(sizes), ", "))
        }
        _ if given.len() > 1 => prose::join(given.into_iter().map(sizes), ", "),
        _ => extent(&launch.block),
    }
}

fn write_unchecked(launches: &[Launch], out: &mut dyn Write) -> io::Result<()> {
    let unchecked = launches.iter().filter_map(|launch| Some((launch, launch.unchecked.as_ref()?)));
    for (index, (launch, Unchecked { why, in_part })) in unchecked.enumerate() {
        if index == 0 {
            writeln!(out)?;
        }
        let how_far = if *in_part { "is checked only in part" } else { "is not checked" };
        write_wrapped(
            &format!("{} {} {how_far}: {why}", at(launch.position), launch.kernel),
            0,
            out,
        )?;
    }
    Ok(())
}

fn write_calls(listing: &Listing, out: &mut dyn Write) -> io::Result<()> {
    let launches = listing.launches.iter().map(|launch| {
        let arguments = prose::join(launch.template_arguments.iter().map(folded), ", ");
        let kernel = if arguments.is_empty() {
            launch.kernel.clone()
        } else {
            format!("{}<{arguments}>", launch.kernel)
        };
        let shared = launch.dynamic_shared.as_ref().map(folded).unwrap_or_default();
        [
            at(launch.position),
            kernel,
            extent(&launch.grid),
            blocks(launch),
            shared,
            launch.stream.clone().unwrap_or_default(),
        ]
    });
    write_table(["At", "Launch", "Grid", "Block", "Shared", "Stream"], launches, out)?;
    write_unchecked(&listing.launches, out)?;
    let operations = listing.memory_operations.iter().map(|operation| {
        let size = operation.size.as_ref().map(folded).unwrap_or_default();
        let direction = operation.direction.unwrap_or_default();
        let stream = operation.stream.clone().unwrap_or_default();
        [
            at(operation.position),
            operation.call.clone(),
            operation.pointer.clone(),
            size,
            direction.into(),
            stream,
        ]
    });
    write_table(["At", "Memory", "Pointer", "Bytes", "Direction", "Stream"], operations, out)?;
    let points = listing.synchronisations.iter().map(|point| {
        [at(point.position), point.call.clone(), label(point.scope), point.function.clone()]
    });
    write_table(["At", "Synchronisation", "Scope", "In"], points, out)
}

fn write_table<const N: usize>(
    titles: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
    out: &mut dyn Write,
) -> io::Result<()> {
    if rows.len() == 0 {
        return Ok(());
    }
    let mut table = Table::new(titles.map(|title| (title, Align::Left)));
    for row in rows {
        table.push(row);
    }
    writeln!(out)?;
    table.write(out)
}
