//! The tables of what the instructions show: stubs, and counts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, Write};

use crate::advice::Advice;
use crate::device_code::Row;
use crate::gpu::Target;
use crate::inventory::code::{Class, Counts, InstructionKind};
use crate::names::Name;
use crate::names::readable::{apart, shorten_apart};
use crate::prose::{self, number};
use crate::report::table::{Align, Table};
use crate::report::terminal;

/// `by_name` says that the kernels were asked for by name.
pub(super) fn write(
    rows: &[Row],
    by_name: bool,
    most: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    write_stubs(rows, by_name, most, out)?;
    if by_name {
        write_counts(rows, most, out)?;
    } else {
        write_kinds(rows, out)?;
    }
    write_mix(rows, by_name, most, out)?;
    if by_name { write_advice(rows, most, out) } else { Ok(()) }
}

/// For the kernels that have the most of it, each on the newest architecture where it works.
fn write_advice(rows: &[Row], most: usize, out: &mut dyn Write) -> io::Result<()> {
    const MOST_KERNELS: usize = 3;
    let mut newest: BTreeMap<&Name, &Row> = BTreeMap::new();
    for row in rows
        .iter()
        .filter(|row| !row.slot.target.is_ptx() && row.function.class == Some(Class::Real))
    {
        let known = newest.entry(row.kernel.name).or_insert(row);
        if row.slot.target > known.slot.target {
            *known = row;
        }
    }
    let mut all =
        Vec::from_iter(newest.into_values().filter_map(|row| Some((row, Advice::of(row)?))));
    all.sort_by_key(|(row, advice)| Reverse((advice.steps.len(), row.function.registers)));
    let shown =
        &all[..all.len().min(if most == usize::MAX { most } else { most.min(MOST_KERNELS) })];
    let names = apart(&Vec::from_iter(shown.iter().map(|(row, _)| row.kernel.name)));
    for ((row, advice), name) in shown.iter().zip(shorten_apart(&names, 50)) {
        writeln!(out)?;
        terminal::write("", &format!("What could make {name} faster on {}", row.slot.target), out)?;
        advice.bound.iter().try_for_each(|bound| terminal::write("  ", bound, out))?;
        for (rank, step) in (1..).zip(&advice.steps) {
            terminal::write(&format!("  {rank}. "), step, out)?;
        }
        if advice.steps.is_empty() {
            terminal::write("  ", "Its figures show nothing to gain.", out)?;
        }
    }
    match all.len() - shown.len() {
        0 => Ok(()),
        hidden => writeln!(out, "\n--all advises on {} too", prose::count(hidden, "more kernel")),
    }
}

fn write_stubs(rows: &[Row], by_name: bool, most: usize, out: &mut dyn Write) -> io::Result<()> {
    type StubGroup<'a> = (HashSet<&'a Name>, BTreeSet<Target>);
    let mut groups: BTreeMap<(&str, Option<&Name>, Option<Class>), StubGroup> = BTreeMap::new();
    for row in rows.iter().filter(|row| row.is_stub()) {
        let name = row.kernel.name;
        let key = (name.template(), by_name.then_some(name), row.function.class);
        let (kernels, images) = groups.entry(key).or_default();
        kernels.insert(name);
        images.insert(row.slot.target);
    }
    if groups.is_empty() {
        return Ok(());
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, (kernels, _))| Reverse(kernels.len()));
    let mut table = Table::new([
        ("Stub", Align::Left),
        ("Count", Align::Right),
        ("It", Align::Left),
        ("In", Align::Left),
    ]);
    let names = apart(&Vec::from_iter(groups.iter().take(most).filter_map(|(key, _)| key.1)));
    for (at, ((template, _, class), (kernels, images))) in groups.iter().take(most).enumerate() {
        let images = match Vec::from_iter(images)[..] {
            [first, _, _, .., last] => format!("{} images, {first} to {last}", images.len()),
            _ => prose::join(images, " "),
        };
        let name = names.get(at).map_or(*template, String::as_str).to_owned();
        table.push([
            name,
            number(kernels.len()),
            class.map_or("", Class::described).into(),
            images,
        ]);
    }
    writeln!(out)?;
    table.write(out)?;
    match groups.len().saturating_sub(most) {
        0 => Ok(()),
        hidden => writeln!(out, "and {} more; --all lists them", number(hidden)),
    }
}

/// One sentence on the whole build.
fn write_kinds(rows: &[Row], out: &mut dyn Write) -> io::Result<()> {
    let kinds = [
        (InstructionKind::Tensor, "tensor cores"),
        (InstructionKind::Fp64, "FP64"),
        (InstructionKind::Printf, "printf"),
        (InstructionKind::Assert, "assert"),
        (InstructionKind::Malloc, "malloc"),
    ];
    let mut found = Vec::new();
    for (kind, name) in kinds {
        let mut users: HashSet<&Name> = HashSet::new();
        for row in rows {
            if row.function.counts.as_ref().is_some_and(|it| it.get(kind) > 0) {
                users.insert(row.kernel.name);
            }
        }
        if !users.is_empty() {
            found.push(format!("{name} {}", number(users.len())));
        }
    }
    if found.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    terminal::write("Kernels that use: ", &found.join(", "), out)
}

/// Each count is the highest in the kernel's cubins.
fn write_counts(rows: &[Row], most: usize, out: &mut dyn Write) -> io::Result<()> {
    let mut kernels: BTreeMap<&Name, Counts> = BTreeMap::new();
    for row in rows.iter().filter(|row| !row.slot.target.is_ptx()) {
        if let Some(counts) = &row.function.counts {
            kernels.entry(row.kernel.name).or_insert(**counts).raise_to(counts);
        }
    }
    if kernels.is_empty() {
        return Ok(());
    }
    let titles = ["FP64", "Tensor", "Loads", "printf", "assert", "malloc"];
    let titles = titles.map(|title| (title, Align::Right));
    let mut table = Table::new([("Kernel", Align::Left)].into_iter().chain(titles));
    let names = apart(&Vec::from_iter(kernels.keys().copied().take(most)));
    for (name, counts) in names.into_iter().zip(kernels.values()) {
        let loads = prose::join(InstructionKind::LOADS.map(|kind| counts.get(kind)), "/");
        let [fp64, tensor, printf, assert, malloc] = [
            InstructionKind::Fp64,
            InstructionKind::Tensor,
            InstructionKind::Printf,
            InstructionKind::Assert,
            InstructionKind::Malloc,
        ]
        .map(|kind| number(counts.get(kind)));
        table.push([name, fp64, tensor, loads, printf, assert, malloc]);
    }
    writeln!(
        out,
        "\nInstructions, the most in any cubin; global loads are of 1/2/4/8/16/32 bytes"
    )?;
    table.write(out)
}

/// For kernels that were asked for by name, or that have nothing but PTX.
fn write_mix(rows: &[Row], by_name: bool, most: usize, out: &mut dyn Write) -> io::Result<()> {
    let mut seen = HashSet::new();
    let mut mixes = Vec::new();
    for row in rows.iter().filter(|row| by_name || row.set.is_ptx_only(row.kernel)) {
        if let Some(ptx) = &row.function.ptx
            && mixes.len() < most
            && seen.insert(row.kernel.name)
        {
            mixes.push((row.kernel.name, &ptx.mix));
        }
    }
    if mixes.is_empty() {
        return Ok(());
    }
    let titles = ["Global", "Shared", "Local", "FP16", "FP32", "FP64", "Tensor", "Ops/B"]
        .map(|title| (title, Align::Right));
    let mut table = Table::new([("Kernel", Align::Left)].into_iter().chain(titles));
    let names = apart(&Vec::from_iter(mixes.iter().map(|&(name, _)| name)));
    for (name, (_, mix)) in names.into_iter().zip(mixes) {
        let traffic = [mix.global, mix.shared, mix.local]
            .map(|space| format!("{}/{}", space.loaded_bytes, space.stored_bytes));
        let operations =
            [mix.fp16_operations, mix.fp32_operations, mix.fp64_operations, mix.tensor_operations]
                .map(number);
        let ratio =
            mix.operations_per_global_byte().map_or("?".into(), |ratio| format!("{ratio:.2}"));
        table.push([name].into_iter().chain(traffic).chain(operations).chain([ratio]));
    }
    writeln!(out, "\nStatic counts in the PTX, each instruction once; bytes are loaded/stored")?;
    table.write(out)
}
