//! YAML as a tree whose scalars are their text as typed, each with its place in the file.
//!
//! Typed deserialising would turn `12.10` into 12.1 and stop at the first mistake.

use std::cell::OnceCell;
use std::fmt;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Error, MessageFormatter, Spanned, UserMessageFormatter};

use crate::diagnostic::{Location, Origin, Problem};

const MAX_ALIASES: usize = 1000;

/// Values in all, once aliases are expanded.
const MAX_NODES: usize = 100_000;

#[derive(Debug)]
pub(super) struct Node {
    pub origin: Origin,
    pub value: YamlValue,
}

#[derive(Debug)]
pub(super) enum YamlValue {
    Empty,
    Text(String),
    List(Vec<Node>),
    Map(Vec<MapEntry>),
}

#[derive(Debug)]
pub(crate) struct MapEntry {
    pub(super) key: String,
    pub(super) key_origin: Origin,
    /// The key and as much of the value as shares its line.
    pub(super) origin: Origin,
    pub(super) node: Node,
}

/// Gives the tree, and a note if it had to be read otherwise than YAML would.
pub(super) fn parse(path: &str, text: &str) -> Result<(Node, Option<String>), Problem> {
    // YAML also ends a line at a lone CR, and a web page can turn blanks into no-break spaces.
    let text = &text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{A0}', " ");
    let lines = text.lines().map(Arc::from).collect();
    let file = YamlFile { path: path.into(), text, lines, curly_line: OnceCell::new() };
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_aliases: MAX_ALIASES, max_nodes: MAX_NODES, enforce_alias_anchor_ratio: false },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_NODES },
        reject_unsupported_tags: true,
        with_snippet: false,
    };
    let root = serde_saphyr::from_str_with_options(text, options);
    let root = file.node(root.map_err(|error| file.problem(&error))?);
    let note = file.curly_line.get().map(|line| {
        format!("{path}:{line} has a value in curly quotes, which were read as straight ones")
    });
    Ok((root, note))
}

struct YamlFile<'a> {
    path: Arc<str>,
    text: &'a str,
    lines: Vec<Arc<str>>,
    /// The first line with a value in the quotes that word processors write.
    curly_line: OnceCell<u32>,
}

impl YamlFile<'_> {
    fn locate(&self, at: serde_saphyr::Location) -> Location {
        let line = (at.line() as usize).clamp(1, self.lines.len().max(1));
        Location {
            path: self.path.clone(),
            line: line as u32,
            column: at.column().max(1) as u32,
            width: at.span().len().max(1) as u32,
            text: self.lines.get(line - 1).cloned().unwrap_or_default(),
        }
    }

    fn node(&self, raw: Spanned<Raw>) -> Node {
        let mut location = self.locate(raw.referenced);
        let value = match raw.value {
            Raw::Null => YamlValue::Empty,
            Raw::Text(text) if text.trim().is_empty() => YamlValue::Empty,
            Raw::Text(text) => YamlValue::Text(self.unquoted(text.trim(), location.line).into()),
            Raw::Typed => {
                YamlValue::Text(self.as_typed(raw.defined.span()).unwrap_or_default().into())
            }
            Raw::List(items) => {
                YamlValue::List(items.into_iter().map(|item| self.node(item)).collect())
            }
            Raw::Map(entries) => YamlValue::Map(
                entries.into_iter().map(|(key, value)| self.entry(key, value)).collect(),
            ),
        };
        let last = match &value {
            YamlValue::List(items) => items.last(),
            YamlValue::Map(entries) => entries.last().map(|entry| &entry.node),
            _ => None,
        };
        if let Some(last) = last {
            let is_bracketed = location
                .text
                .chars()
                .nth(location.column as usize - 1)
                .is_some_and(|c| "[{".contains(c));
            stretch(&mut location, last, is_bracketed.into());
        }
        Node { origin: Origin::Policy(location), value }
    }

    fn unquoted<'t>(&self, text: &'t str, line: u32) -> &'t str {
        const CURLY: [char; 5] = ['“', '”', '„', '‘', '’'];
        let inner = text.strip_prefix(CURLY).and_then(|rest| rest.strip_suffix(CURLY));
        let Some(inner) = inner.filter(|inner| !inner.is_empty()) else { return text };
        self.curly_line.get_or_init(|| line);
        inner
    }

    fn entry(&self, key: Spanned<String>, value: Spanned<Raw>) -> MapEntry {
        let mut location = self.locate(key.referenced);
        let node = self.node(value);
        let key_origin = Origin::Policy(location.clone());
        stretch(&mut location, &node, 0);
        MapEntry { key: key.value, key_origin, origin: Origin::Policy(location), node }
    }

    fn as_typed(&self, span: serde_saphyr::Span) -> Option<&str> {
        self.text.get(span.byte_offset()? as usize..)?.get(..span.byte_len()? as usize)
    }

    fn problem(&self, error: &Error) -> Problem {
        let location = error.location().map(|at| self.locate(at));
        let cause = UserMessageFormatter.format_message(error.original_error());
        let line = location.as_ref().map_or("", |location| &location.text);
        let starts_value = |sign: &str| {
            [": ", "- ", "[", ", "].iter().any(|before| line.contains(&format!("{before}{sign}")))
        };
        let mut problem = Problem::new(format!("the policy is not valid YAML: {cause}"));
        if exceeds_a_limit(error) {
            problem.message = format!(
                "the policy exceeds the limit of {MAX_ALIASES} aliases, {MAX_NODES} values or 64 levels: {cause}"
            );
        } else if let Some(sign) =
            ["*", ">", "!", "%", "@"].into_iter().find(|sign| starts_value(sign))
        {
            problem.hint = Some(format!(
                "YAML gives a leading `{sign}` its own meaning; quote the value, as in \"{sign}…\""
            ));
        } else if line.contains('\\') && line.contains('"') {
            problem.hint =
                Some("inside double quotes `\\` starts an escape; use `/` or single quotes".into());
        }
        Problem { origin: location.map(Origin::Policy), ..problem }
    }
}

fn exceeds_a_limit(error: &Error) -> bool {
    matches!(
        error.original_error(),
        Error::Budget { .. }
            | Error::AliasReplayCounterOverflow { .. }
            | Error::AliasReplayLimitExceeded { .. }
            | Error::AliasExpansionLimitExceeded { .. }
            | Error::AliasReplayStackDepthExceeded { .. }
    )
}

/// Widens a location to the end of `last`, if that is on the same line.
fn stretch(location: &mut Location, last: &Node, extra: u32) {
    if let Some(end) = last.origin.location().filter(|end| end.line == location.line) {
        location.width =
            (end.column + end.width + extra).saturating_sub(location.column).max(location.width);
    }
}

enum Raw {
    Null,
    Text(String),
    /// A number or a boolean, whose text is then taken from the file.
    Typed,
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<String>, Spanned<Raw>)>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

macro_rules! typed {
    ($($visit:ident: $type:ty),*) => {
        $(fn $visit<E>(self, _: $type) -> Result<Raw, E> { Ok(Raw::Typed) })*
    };
}

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    typed!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text, a list or a mapping")
    }

    fn visit_unit<E>(self) -> Result<Raw, E> {
        Ok(Raw::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Raw, E> {
        Ok(Raw::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Raw::Map)
    }
}
