//! Keeps names from artifacts as text in JSON, Markdown and CSV.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, PrettyFormatter};

use crate::printable::{is_invisible, printable};

/// Pretty JSON that is also safe to print in a terminal or a CI log.
pub(crate) fn write_json(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(
        &mut *out,
        LogSafe(PrettyFormatter::new()),
    ))?;
    writeln!(out)
}

struct LogSafe(PrettyFormatter<'static>);

macro_rules! forward {
    ($($method:ident($($first:ident)?)),*) => {$(
        fn $method<W: ?Sized + Write>(&mut self, out: &mut W $(, $first: bool)?) -> io::Result<()> {
            self.0.$method(out $(, $first)?)
        }
    )*};
}

impl Formatter for LogSafe {
    forward!(
        begin_array(),
        end_array(),
        begin_array_value(first),
        end_array_value(),
        begin_object(),
        end_object(),
        begin_object_key(first),
        begin_object_value(),
        end_object_value()
    );

    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.is_ascii() && memchr::memchr2(b'#', 0x7F, text.as_bytes()).is_none() {
            return out.write_all(text.as_bytes());
        }
        text.char_indices().try_for_each(|(at, c)| {
            if is_invisible(c) || c == '[' && text[..at].ends_with("##") {
                write!(out, "\\u{:04x}", u32::from(c))
            } else {
                write!(out, "{c}")
            }
        })
    }
}

/// A Markdown code span, also inside a table.
pub(super) fn code(text: &str) -> String {
    format!("`{}`", printable(text).replace('`', "'").replace('|', "¦"))
}

/// A sentence of ours in Markdown. Its backquoted parts stay code, and the rest stays plain.
pub(super) fn sentence(text: &str) -> String {
    let mut markdown = String::new();
    for (index, part) in text.split('`').enumerate() {
        markdown += &if index % 2 == 1 && !part.is_empty() { code(part) } else { plain(part) };
    }
    markdown
}

fn plain(text: &str) -> String {
    let text = printable(text);
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        let rest = &text[at + c.len_utf8()..];
        let is_inside_word =
            text[..at].ends_with(char::is_alphanumeric) && rest.starts_with(char::is_alphanumeric);
        // A bare address or mention would become a link.
        let starts_link =
            c == ':' && rest.starts_with("//") || c == '.' && text[..at].ends_with("www");
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            '@' => escaped += "@&#8203;",
            '_' if is_inside_word => escaped.push(c),
            _ if starts_link => escaped += &format!("&#8203;{c}"),
            '\\' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// A sentence of ours inside an HTML block, where Markdown is not read.
pub(super) fn html(text: &str) -> String {
    let mut html = String::new();
    for (index, part) in printable(text).split('`').enumerate() {
        let part = part
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('"', "&quot;");
        match index % 2 {
            1 => html += &format!("<code>{part}</code>"),
            // A mention or an issue's number would become a link.
            _ => {
                html += &part
                    .replace('#', "#&#8203;")
                    .replace('@', "@&#8203;")
                    .replace("://", "&#8203;://")
            }
        }
    }
    html
}

/// A CSV cell that a spreadsheet does not take for a formula.
pub(super) fn cell(text: &str) -> String {
    let quote = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{quote}{}", printable(text))
}
