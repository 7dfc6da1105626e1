//! The table of what host code needs.

use std::cmp::Reverse;
use std::io::{self, Write};

use crate::device_code::BuildCode;
use crate::gpu::driver::Need;
use crate::input::shortest_names;
use crate::names::readable::shorten_apart;
use crate::prose::{self, count};
use crate::report::table::{Align, Table};
use crate::report::terminal;

const NAME_WIDTH: usize = 32;
const DRIVER_WIDTH: usize = 12;

/// Each library and program that uses CUDA, with or without device code; the newest driver first.
pub(super) fn write(build_code: &BuildCode, most: usize, out: &mut dyn Write) -> io::Result<()> {
    let hosts = build_code.build.hosts().zip(&build_code.hosts).map(|((binary, host), code)| {
        (&binary.place, host.needed_libraries(), code.file.facts.strictest_need())
    });
    let mut hosts: Vec<_> =
        hosts.filter(|(_, libraries, need)| !libraries.is_empty() || need.is_some()).collect();
    if hosts.is_empty() {
        return Ok(());
    }
    hosts.sort_by_key(|(.., need)| Reverse(need.map(Need::driver)));
    let names = shortest_names(&Vec::from_iter(hosts.iter().map(|host| host.0)));
    let names = shorten_apart(&names, NAME_WIDTH);
    let mut table =
        Table::new([("Host code", Align::Left), ("Driver", Align::Right), ("Needs", Align::Left)]);
    for ((_, libraries, need), name) in hosts.iter().zip(names).take(most) {
        let symbol = need.and_then(|need| match need {
            Need::Import(symbol, _) => Some(symbol.to_owned()),
            _ => None,
        });
        let needs =
            prose::join(symbol.into_iter().chain(libraries.iter().map(ToString::to_string)), " ");
        let mut lines =
            prose::wrap(&needs, terminal::width().saturating_sub(NAME_WIDTH + DRIVER_WIDTH))
                .into_iter();
        let driver = need.map_or("any".into(), |need| need.driver().short());
        table.push([name, driver, lines.next().unwrap_or_default()]);
        for line in lines {
            table.push(["", "", &line]);
        }
    }
    table.write(out)?;
    if let hidden @ 1.. = hosts.len().saturating_sub(most) {
        writeln!(out, "and {}; --all lists them", count(hidden, "more file"))?;
    }
    writeln!(out)
}
