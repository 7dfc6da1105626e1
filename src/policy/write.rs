//! Writes parts of a policy, and adds overrides to one that exists.

use crate::printable::is_invisible;
use crate::prose;

pub(crate) const WIDTH: usize = 100;

pub(crate) fn explained(setting: String, why: &str) -> String {
    format!("{setting}  # {why}")
}

pub(crate) fn item(entries: impl IntoIterator<Item = String>) -> String {
    format!("  - {}", prose::join(entries, "\n").replace('\n', "\n    "))
}

pub(crate) fn quoted(text: &str) -> String {
    let escaped =
        |c: char| if is_invisible(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    serde_json::Value::from(text).to_string().chars().map(escaped).collect()
}

pub(crate) fn list(key: &str, items: &[String]) -> String {
    match items {
        [only] => format!("{key}: {}", quoted(only)),
        _ => {
            // Blanks inside an item must not become line breaks.
            let items = prose::join(items.iter().map(|item| quoted(item).replace(' ', "\0")), ", ");
            prose::wrap(&format!("{key}: [{items}]"), WIDTH - 6).join("\n  ").replace('\0', " ")
        }
    }
}

/// `text` with these items at the end of its `overrides`, and none of its lines changed. `None` if
/// that is a list in brackets.
pub(crate) fn with_overrides(text: &str, items: &str) -> Option<String> {
    let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    let mut added = String::new();
    let mut indent = "  ";
    let end = match lines
        .iter()
        .enumerate()
        .find_map(|(at, line)| Some((at, after_overrides_key(line)?)))
    {
        Some((_, value)) if !is_blank(value) => return None,
        Some((start, _)) => {
            let mut first_item = None;
            let mut end = start + 1;
            for (at, line) in lines.iter().enumerate().skip(start + 1) {
                if !is_blank(line) {
                    if !line.starts_with([' ', '-']) || line.starts_with("---") {
                        break;
                    }
                    first_item = first_item.or(Some(line));
                }
                // A comment at the margin belongs to what follows.
                if !line.trim().is_empty() && !line.starts_with('#') {
                    end = at + 1;
                }
            }
            let first = first_item?;
            indent = &first[..first.len() - first.trim_start().len()];
            end
        }
        None => {
            added = format!("{ending}overrides:{ending}");
            lines.iter().position(|line| line.trim_end() == "...").unwrap_or(lines.len())
        }
    };
    for line in items.lines() {
        added += &format!("{indent}{}{ending}", line.strip_prefix("  ").unwrap_or(line));
    }
    let before = lines[..end].concat();
    let joint = if before.ends_with('\n') { "" } else { ending };
    Some([before, joint.into(), added, lines[end..].concat()].concat())
}

/// A comment counts as blank.
fn is_blank(line: &str) -> bool {
    line.trim().is_empty() || line.trim_start().starts_with('#')
}

fn after_overrides_key(line: &str) -> Option<&str> {
    let (key, value) = line.trim_start_matches('\u{feff}').split_once(':')?;
    (key.trim_end().trim_matches(['"', '\'']) == "overrides").then_some(value)
}
