//! Reads the value of one YAML entry, and puts a mistake on its line.

use super::yaml::{MapEntry, Node, YamlValue};
use crate::diagnostic::{Origin, Problem};

pub(crate) type Parsed<T> = Result<T, Problem>;

/// A value and where it was typed.
#[derive(Clone, Debug)]
pub(crate) struct Typed<T> {
    pub value: T,
    pub origin: Origin,
}

impl MapEntry {
    /// A flag as the entry that it stands for. `path` is like `limits.local`.
    pub(super) fn of_flag(path: &str, texts: &[String], origin: &Origin) -> Self {
        let (key, value) = match (path.split_once('.'), texts) {
            (Some((outer, inner)), _) => {
                (outer, YamlValue::Map(vec![Self::of_flag(inner, texts, origin)]))
            }
            (None, [text]) => (path, flag_value(text)),
            (None, _) => {
                let items =
                    texts.iter().map(|it| Node { origin: origin.clone(), value: flag_value(it) });
                (path, YamlValue::List(items.collect()))
            }
        };
        let node = Node { origin: origin.clone(), value };
        Self { key: key.into(), key_origin: origin.clone(), origin: origin.clone(), node }
    }

    pub fn one<T>(&self, parse: impl Fn(&str) -> Result<T, String>) -> Parsed<T> {
        self.scalar(&self.node, parse)
    }

    /// Each item of a list, with its place.
    pub fn each<T>(&self, parse: impl Fn(&str) -> Result<T, String>) -> Parsed<Vec<Typed<T>>> {
        let mut all = Vec::new();
        for node in self.items()? {
            all.push(Typed { value: self.scalar(node, &parse)?, origin: node.origin.clone() });
        }
        Ok(all)
    }
    pub fn values<T>(&self, parse: impl Fn(&str) -> Result<T, String>) -> Parsed<Vec<T>> {
        Ok(self.each(parse)?.into_iter().map(|item| item.value).collect())
    }

    /// Reads the items of a list as one text, for values that can span several items.
    pub fn joined<T>(&self, parse: impl Fn(&str) -> Result<T, String>) -> Parsed<T> {
        let words = self.each(super::values::text)?;
        let text: Vec<&str> = words.iter().map(|word| word.value.as_str()).collect();
        parse(&text.join(" ")).map_err(|message| {
            let guilty =
                words.iter().find(|word| parse(&word.value).err().as_ref() == Some(&message));
            Problem::new(&message).at(guilty.map_or(&self.origin, |word| &word.origin))
        })
    }

    /// Whether the value is the word that lifts a requirement.
    pub(super) fn is_none(&self) -> bool {
        matches!(&self.node.value, YamlValue::Text(text) if text.eq_ignore_ascii_case("none"))
    }

    pub(super) fn mapping(&self) -> Parsed<&[MapEntry]> {
        match &self.node.value {
            YamlValue::Map(entries) if !entries.is_empty() => Ok(entries),
            YamlValue::Map(_) | YamlValue::Empty => Err(self.empty()),
            _ => Err(Problem::new(format!("`{}` takes a mapping of keys to values", self.key))
                .at(&self.origin)),
        }
    }

    /// Wherever a list stands, one value will do.
    pub(super) fn items(&self) -> Parsed<&[Node]> {
        match &self.node.value {
            YamlValue::List(items) if !items.is_empty() => Ok(items),
            YamlValue::List(_) | YamlValue::Empty => Err(self.empty()),
            _ => Ok(std::slice::from_ref(&self.node)),
        }
    }

    fn scalar<T>(&self, node: &Node, parse: impl Fn(&str) -> Result<T, String>) -> Parsed<T> {
        let message = match &node.value {
            YamlValue::Text(text) => match parse(text) {
                Ok(value) => return Ok(value),
                Err(message) => message,
            },
            YamlValue::Empty => return Err(self.empty()),
            _ => format!("`{}` takes a plain value here", self.key),
        };
        Err(Problem::new(message).at(&node.origin))
    }

    fn empty(&self) -> Problem {
        Problem::new(format!("`{}` is empty", self.key))
            .at(&self.origin)
            .with_hint("give it a value, or remove it")
    }
}

fn flag_value(text: &str) -> YamlValue {
    match text.trim() {
        "" => YamlValue::Empty,
        text => YamlValue::Text(text.into()),
    }
}
