use std::io::{self, Write};

use super::{
    RESOURCE_TITLES, facts, hidden_changes, kernel_counts, legend, overview, resource_cells,
};
use crate::baseline::diff::Diff;
use crate::names::readable::shorten;
use crate::prose;
use crate::report::escape::{code, sentence};
use crate::report::summary::bounded;
use crate::report::table;

/// These keep a step summary within GitHub's limit.
const MOST_FILES: usize = 20;
const MOST_ROWS: usize = 10;

/// A longer name would make the table scroll sideways.
const NAME_WIDTH: usize = 48;

pub(crate) fn write(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "### Changes\n")?;
    write_body(diff, out)
}

pub(in crate::report) fn write_body(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    overview(diff, MOST_ROWS).iter().try_for_each(|line| writeln!(out, "- {}", sentence(line)))?;
    for file in diff.files.iter().take(MOST_FILES) {
        writeln!(out, "\n#### {}\n\n- {}", code(&bounded(&file.shown_name)), kernel_counts(file))?;
        for (label, fact) in facts(file, MOST_ROWS) {
            writeln!(out, "- {label}: {}", sentence(&fact))?;
        }
        if !file.resources.is_empty() {
            let rows = file.resources.iter().take(MOST_ROWS).map(|change| {
                let mut cells = resource_cells(change);
                cells[0] = code(&shorten(&change.template, NAME_WIDTH));
                cells.to_vec()
            });
            write!(out, "\n{}", table::markdown(&RESOURCE_TITLES.map(String::from), rows))?;
            hidden_changes(file, MOST_ROWS)
                .iter()
                .try_for_each(|line| writeln!(out, "\n…{line}."))?;
        }
    }
    legend(diff, MOST_ROWS).iter().try_for_each(|line| writeln!(out, "\n{line}"))?;
    match diff.files.len().saturating_sub(MOST_FILES) {
        0 => Ok(()),
        hidden => writeln!(out, "\n{} left out.", prose::count(hidden, "more changed file")),
    }
}
