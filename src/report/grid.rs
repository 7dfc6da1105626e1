//! A table with a row for each file or package, and a cell for each GPU.
//!
//! A cell is a word and some details. A terminal shows each kind of detail on a line of its own under the
//! words, and Markdown puts them in the cell:
//!
//! ```text
//! libops.so         native        | native from r525 |
//!   oldest driver     r525
//! ```

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::escape::{code, sentence};
use super::table::{self, Align, Table};
use super::terminal;
use crate::gpu::{Gpu, Route};
use crate::load::Status;
use crate::names::readable::shorten_apart;

/// What the first column may keep when there are more GPUs than fit in one table.
const MOST_NAME_WIDTH: usize = 32;
const MARKDOWN_NAME_WIDTH: usize = 120;

const DIM: Style = Style::new().dimmed();

pub(super) struct Grid {
    /// Of the first column.
    pub title: &'static str,
    pub gpus: Vec<Gpu>,
    pub rows: Vec<GridRow>,
    /// In Markdown, each row is then a table of its own, in which the GPUs that fare alike share a
    /// line. A column for each GPU would scroll sideways.
    pub is_for_a_narrow_page: bool,
}

pub(super) struct GridRow {
    pub name: String,
    /// To follow the name in Markdown.
    pub remark: String,
    /// One for each kind of detail.
    pub labels: Vec<String>,
    pub cells: Vec<Cell>,
}

pub(super) struct Cell {
    word: &'static str,
    style: Style,
    /// One for each of the row's labels.
    pub details: Vec<Option<Detail>>,
    /// What the policy makes of it, in Markdown.
    pub verdict: Option<Verdict>,
}

pub(super) struct Detail {
    /// To stand under its label.
    pub figure: String,
    /// To follow the word, with its own blank or comma.
    pub phrase: String,
}

pub(super) enum Verdict {
    /// A finding of this rule names the GPU.
    Finding(&'static str),
    Allowed,
}

impl Cell {
    /// `None` is for a GPU that the row has nothing to do with.
    pub fn of(status: Option<Status>) -> Self {
        let (word, style) = match status {
            None => ("n/a", DIM),
            Some(Status::All(Route::Native)) => ("native", AnsiColor::Green.on_default()),
            Some(Status::All(Route::Jit)) => ("JIT", AnsiColor::Cyan.on_default()),
            Some(Status::All(Route::Uncertain)) => ("uncertain", AnsiColor::Yellow.on_default()),
            Some(Status::Partial) => ("partly", AnsiColor::Yellow.on_default()),
            Some(Status::None) => ("no", AnsiColor::Red.on_default()),
        };
        Self { word, style, details: Vec::new(), verdict: None }
    }

    /// Another word, in the colour of a status.
    pub fn worded(word: &'static str, like: Status) -> Self {
        Self { word, ..Self::of(Some(like)) }
    }

    fn markdown(&self) -> String {
        let mut text = self.word.to_owned();
        for detail in self.details.iter().flatten() {
            text += &detail.phrase;
        }
        match self.verdict {
            Some(Verdict::Finding(rule)) => format!("**{text}**: {}", code(rule)),
            Some(Verdict::Allowed) => format!("{text} (allowed)"),
            None => text,
        }
    }
}

/// A line of the terminal's table: a label, and a text for each GPU.
type Line = Vec<(String, Style)>;

impl Grid {
    /// In as many tables as the terminal's width asks for.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let lines = self.lines();
        let mut name_width = self.title.len();
        let mut widths = Vec::from_iter(self.gpus.iter().map(|gpu| gpu.to_string().len()));
        for line in &lines {
            name_width = name_width.max(line[0].0.chars().count());
            for (width, (text, _)) in widths.iter_mut().zip(&line[1..]) {
                *width = text.len().max(*width);
            }
        }
        let mut start = 0;
        while start < self.gpus.len() {
            let mut used = name_width.min(MOST_NAME_WIDTH) + table::GAP + widths[start];
            let mut end = start + 1;
            while end < self.gpus.len() && used + table::GAP + widths[end] <= terminal::width() {
                used += table::GAP + widths[end];
                end += 1;
            }
            if start > 0 {
                writeln!(out)?;
            }
            let mut columns = vec![(self.title.to_owned(), Align::Left)];
            columns.extend(self.gpus[start..end].iter().map(|gpu| (gpu.to_string(), Align::Right)));
            let mut table = Table::new(columns);
            for line in &lines {
                table.push_styled(line[..1].iter().chain(&line[start + 1..=end]).cloned());
            }
            table.write(out)?;
            start = end;
        }
        Ok(())
    }

    fn lines(&self) -> Vec<Line> {
        let mut sms = vec![(String::new(), DIM)];
        sms.extend(self.gpus.iter().map(|gpu| (gpu.device.to_string(), DIM)));
        let mut lines = vec![sms];
        for row in &self.rows {
            let mut words = vec![(row.name.clone(), Style::new())];
            words.extend(row.cells.iter().map(|cell| (cell.word.to_owned(), cell.style)));
            lines.push(words);
            for (at, label) in row.labels.iter().enumerate() {
                let mut line = vec![(format!("  {label}"), DIM)];
                for cell in &row.cells {
                    let figure = cell.details[at].as_ref().map_or("", |detail| &detail.figure);
                    line.push((figure.into(), DIM));
                }
                // A label that is also the remark has something to say by itself.
                let is_remark = !label.is_empty() && *label == row.remark;
                if is_remark || row.cells.iter().any(|cell| cell.details[at].is_some()) {
                    lines.push(line);
                }
            }
        }
        lines
    }

    pub fn markdown(&self) -> String {
        let names = Vec::from_iter(self.rows.iter().map(|row| &row.name));
        let names = shorten_apart(&names, MARKDOWN_NAME_WIDTH);
        if self.is_for_a_narrow_page {
            let tables = self.rows.iter().zip(&names).map(|(row, name)| self.own_table(row, name));
            return crate::prose::join(tables, "\n");
        }
        let mut titles = vec![self.title.to_owned()];
        titles.extend(self.gpus.iter().map(|gpu| gpu.described()));
        let mut rows = Vec::new();
        for (row, name) in self.rows.iter().zip(&names) {
            let title = format!("{} {}", code(name), sentence(&row.remark));
            let mut cells = vec![title.trim_end().to_owned()];
            cells.extend(row.cells.iter().map(Cell::markdown));
            rows.push(cells);
        }
        table::markdown(&titles, rows)
    }

    fn own_table(&self, row: &GridRow, name: &str) -> String {
        let mut alike: Vec<Vec<String>> = Vec::new();
        for (cell, gpu) in row.cells.iter().zip(&self.gpus) {
            let loads = cell.markdown();
            match alike.iter_mut().find(|cells| cells[1] == loads) {
                Some(cells) => cells[0] += &format!(", {}", gpu.described()),
                None => alike.push(vec![gpu.described(), loads]),
            }
        }
        let table = table::markdown(&["GPUs".into(), "Loads".into()], alike);
        format!("{}: {}\n\n{table}", code(name), sentence(&row.remark))
    }
}
