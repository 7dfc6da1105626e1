//! A report that is built once, and rendered as text or as Markdown.
//!
//! A document is a list of sections, and a section a list of blocks. In a terminal a blank line parts
//! the sections. A sentence in a block has its names in backquotes, and each renderer escapes the rest,
//! so a builder never handles Markdown or ANSI itself.
//!
//! ```text
//! Block::Facts([("size", "1.0 MiB to 1.5 MiB")])
//!   size      1.0 MiB to 1.5 MiB        as text
//! - size: 1.0 MiB to 1.5 MiB            as Markdown
//! ```

use std::io::{self, Write};

use super::escape::{code, sentence};
use super::grid::Grid;
use super::summary::bounded;
use super::table::{HEADING, Table};
use super::terminal;
use crate::printable::printable;

#[derive(Default)]
pub(crate) struct Document {
    sections: Vec<Vec<Block>>,
}

pub(super) enum Block {
    /// The name of a file, and a few words on it.
    Heading {
        name: String,
        summary: String,
    },
    Paragraph(String),
    /// Statements that need no bullets in a terminal.
    Lines(Vec<String>),
    Bullets(Vec<String>),
    /// Each with its label, under a heading.
    Facts(Vec<(&'static str, String)>),
    /// Each after its own label.
    Answers(Vec<(String, String)>),
    Notes(Vec<String>),
    Table(Table),
    Grid(Grid),
    /// What was left out, as in `and 3 smaller templates`, and the flag that shows it in a terminal.
    More {
        text: String,
        hint: &'static str,
    },
}

impl Document {
    /// Adds a section, without the lists that have no item.
    pub(super) fn section(&mut self, blocks: impl IntoIterator<Item = Block>) {
        let blocks = Vec::from_iter(blocks.into_iter().filter(|block| !block.is_empty()));
        if !blocks.is_empty() {
            self.sections.push(blocks);
        }
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        for (index, section) in self.sections.iter().enumerate() {
            if index > 0 {
                writeln!(out)?;
            }
            for block in section {
                block.write_text(out)?;
            }
        }
        Ok(())
    }

    pub fn markdown(&self) -> String {
        Vec::from_iter(self.sections.iter().flatten().map(Block::markdown)).join("\n")
    }
}

impl Block {
    fn is_empty(&self) -> bool {
        match self {
            Self::Lines(lines) | Self::Bullets(lines) | Self::Notes(lines) => lines.is_empty(),
            Self::Facts(facts) => facts.is_empty(),
            _ => false,
        }
    }

    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Heading { name, summary } => {
                writeln!(out, "{HEADING}{}{HEADING:#} ({summary})", printable(name))?;
            }
            Self::Paragraph(text) => terminal::write("", text, out)?,
            Self::Lines(lines) => {
                for line in lines {
                    terminal::write("", line, out)?;
                }
            }
            Self::Bullets(lines) => {
                for line in lines {
                    terminal::write("- ", &line.replace('`', ""), out)?;
                }
            }
            Self::Facts(facts) => {
                let mut last = "";
                for &(label, ref fact) in facts {
                    let margin = format!("  {:9} ", if label == last { "" } else { label });
                    terminal::write(&margin, &fact.replace('`', ""), out)?;
                    last = label;
                }
            }
            Self::Answers(answers) => {
                for (label, answer) in answers {
                    terminal::write(&format!("{label}: "), answer, out)?;
                }
            }
            Self::Notes(notes) => {
                for note in notes {
                    terminal::write("note: ", note, out)?;
                }
            }
            Self::Table(table) => table.write(out)?,
            Self::Grid(grid) => grid.write(out)?,
            Self::More { text, hint } => writeln!(out, "{text}; {hint}")?,
        }
        Ok(())
    }

    fn markdown(&self) -> String {
        match self {
            Self::Heading { name, summary } => {
                format!("#### {}\n\n{summary}\n", code(&bounded(name)))
            }
            Self::Paragraph(text) => sentence(text) + "\n",
            Self::Lines(lines) | Self::Bullets(lines) => bullets(lines),
            Self::Facts(facts) => bullets(facts.iter().map(|(label, it)| format!("{label}: {it}"))),
            Self::Answers(answers) => {
                bullets(answers.iter().map(|(label, it)| format!("{label}: {it}")))
            }
            Self::Notes(notes) => bullets(notes.iter().map(|note| format!("Note: {note}."))),
            Self::Table(table) => table.markdown(),
            Self::Grid(grid) => grid.markdown(),
            Self::More { text, .. } => format!("…{text}.\n"),
        }
    }
}

pub(super) fn bullets(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    lines.into_iter().map(|line| format!("- {}\n", sentence(line.as_ref()))).collect()
}
