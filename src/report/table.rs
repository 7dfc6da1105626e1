//! Tables for a terminal and for Markdown.

use std::io::{self, Write};

use anstyle::Style;
use textwrap::core::display_width;

use super::escape::code;
use super::terminal;
use crate::names::readable::shorten_apart;
use crate::printable::printable;

pub(super) const HEADING: Style = Style::new().bold();

pub(super) const GAP: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Align {
    Left,
    Right,
}

/// The first row is the heading. Left-aligned columns give way when the table is too wide.
pub(super) struct Table {
    aligns: Vec<Align>,
    rows: Vec<Vec<(String, Style)>>,
    /// How much Markdown keeps of a name in the first column.
    pub name_width: usize,
}

impl Table {
    pub fn new<T: AsRef<str>>(columns: impl IntoIterator<Item = (T, Align)>) -> Self {
        let (titles, aligns): (Vec<T>, _) = columns.into_iter().unzip();
        let mut table = Self { aligns, rows: Vec::new(), name_width: 120 };
        table.push_styled(titles.iter().map(|title| (title, HEADING)));
        table
    }

    /// A column of names, and then columns of figures.
    pub fn of_figures(titles: &[&str]) -> Self {
        let aligns = [Align::Left].into_iter().chain(std::iter::repeat(Align::Right));
        Self::new(titles.iter().zip(aligns))
    }

    fn column(&self, at: usize) -> Vec<&str> {
        self.rows.iter().map(|row| row.get(at).map_or("", |(cell, _)| cell)).collect()
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.push_styled(cells.into_iter().map(|cell| (cell, Style::new())));
    }

    pub fn push_styled(&mut self, cells: impl IntoIterator<Item = (impl AsRef<str>, Style)>) {
        self.rows.push(
            cells.into_iter().map(|(cell, style)| (printable(cell.as_ref()), style)).collect(),
        );
    }

    fn widths(&self) -> Vec<usize> {
        const LEAST_WIDTH: usize = 12;
        let room = terminal::width();
        let mut widths = Vec::new();
        for at in 0..self.aligns.len() {
            let widest = self.column(at).into_iter().map(display_width).max();
            widths.push(widest.unwrap_or(0).min(room));
        }
        let total = widths.iter().sum::<usize>() + GAP * (widths.len() - 1);
        for _ in room..total {
            let flexible = (0..widths.len()).filter(|&at| self.aligns[at] == Align::Left);
            match flexible.max_by_key(|&at| widths[at]) {
                Some(widest) if widths[widest] > LEAST_WIDTH => widths[widest] -= 1,
                _ => break,
            }
        }
        widths
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let widths = self.widths();
        let mut columns = Vec::new();
        for (at, &width) in widths.iter().enumerate() {
            columns.push(shorten_apart(&self.column(at), width));
        }
        for (index, row) in self.rows.iter().enumerate() {
            let mut pending = 0;
            for (at, (_, style)) in row.iter().enumerate().take(widths.len()) {
                let cell = &columns[at][index];
                if cell.is_empty() {
                    pending += widths[at] + GAP;
                    continue;
                }
                let padding = widths[at].saturating_sub(display_width(cell));
                let before = if self.aligns[at] == Align::Right { padding } else { 0 };
                write!(out, "{:1$}{style}{cell}{style:#}", "", pending + before)?;
                pending = padding - before + GAP;
            }
            writeln!(out)?;
        }
        Ok(())
    }

    /// The first column holds names from artifacts, and the others our own words and figures.
    pub fn markdown(&self) -> String {
        let mut rows: Vec<Vec<String>> = Vec::new();
        for row in &self.rows {
            rows.push(row.iter().map(|(cell, _)| cell.clone()).collect());
        }
        let titles = rows.remove(0);
        for (row, name) in rows.iter_mut().zip(shorten_apart(&self.column(0)[1..], self.name_width))
        {
            row[0] = code(&name);
        }
        markdown(&titles, rows)
    }
}

/// The cells must be Markdown already.
pub(super) fn markdown(titles: &[String], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut text = format!("| {} |\n|{}\n", titles.join(" | "), "---|".repeat(titles.len()));
    for row in rows {
        text += &format!("| {} |\n", row.join(" | "));
    }
    text
}
