//! Numbers and lists as they appear in a sentence.

use std::fmt::Display;

use textwrap::{Options, WordSplitter};

/// `1,962`.
pub(crate) fn number(value: impl Display) -> String {
    let digits = value.to_string();
    let mut grouped = String::new();
    for (at, digit) in digits.char_indices() {
        if at > 0 && (digits.len() - at).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// `1 kernel`, `2 kernels`.
pub(crate) fn count(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// A size on disk, rounded: `512 B`, `1.5 MiB`.
pub(crate) fn size(bytes: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) => format!("{:.1} {unit}", bytes as f64 / (1u64 << shift) as f64),
        None => format!("{bytes} B"),
    }
}

/// `25%`, `33.3%`.
pub(crate) fn percent(value: f64) -> String {
    format!("{}%", (value * 10.0).round() / 10.0)
}

/// `a, b and c`.
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}

pub(crate) fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// Breaks at blanks into lines of at most `width` characters, where the words allow.
pub(crate) fn wrap(text: &str, width: usize) -> Vec<String> {
    let options = Options::new(width).break_words(false).word_splitter(WordSplitter::NoHyphenation);
    textwrap::wrap(text, options).into_iter().map(String::from).collect()
}

/// The first `most` lines, and then how many more `noun`s there are.
pub(crate) fn first(
    most: usize,
    noun: &str,
    lines: impl ExactSizeIterator<Item = String>,
) -> Vec<String> {
    // "And 1 more" would take the room of the line that it hides.
    let hidden = Some(lines.len().saturating_sub(most)).filter(|&hidden| hidden > 1);
    let shown = lines.take(if hidden.is_some() { most } else { most + 1 });
    shown
        .chain(hidden.map(|hidden| format!("and {}", count(hidden, &format!("more {noun}")))))
        .collect()
}

/// `first` on one line, as in `a, b, and 3 more files`. `None` if there is no item.
pub(crate) fn some_of<I>(most: usize, noun: &str, items: I) -> Option<String>
where
    I: IntoIterator<Item: Display, IntoIter: ExactSizeIterator>,
{
    let shown = first(most, noun, items.into_iter().map(|item| item.to_string()));
    (!shown.is_empty()).then(|| shown.join(", "))
}
