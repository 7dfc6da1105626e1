//! The policy's JSON Schema, made from the keys that the rules declare.
//!
//! It holds a policy to its shape. Values are left to the program, which reads their text.

use serde_json::{Map, Value, json};

use super::key::{FRAME, KeyInfo, OVERRIDES, RULES, Shape, Vocabulary};
use super::values::{FALSE, LEVELS, TRUE};

pub(crate) fn schema(vocabulary: &Vocabulary) -> Value {
    let mut schema =
        json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": "cudagate policy"});
    extend(&mut schema, keys(vocabulary, false));
    schema["definitions"] = json!({
        "text": {"type": ["string", "number", "boolean"], "minLength": 1},
        "override": keys(vocabulary, true),
    });
    // A file of comments alone is a policy too, for use with flags.
    schema["type"] = json!(["object", "null"]);
    schema
}

fn keys(vocabulary: &Vocabulary, is_override: bool) -> Value {
    let names = vocabulary.outer_names(is_override);
    object(names.into_iter().map(|name| (name, outer_key(vocabulary, name))))
}

fn outer_key(vocabulary: &Vocabulary, name: &'static str) -> Value {
    let mut keys = Vec::from_iter(FRAME.iter().copied().filter(|key| key.name == name));
    for key in vocabulary.under(name) {
        keys.push(key.info());
    }
    match &keys[..] {
        [] if name == RULES.name => described(levels(vocabulary), RULES.meaning),
        [] => described(one_or_more("override"), OVERRIDES.meaning),
        [key] if name == "version" => described(json!({"enum": [1, "1"]}), key.meaning),
        [KeyInfo { group: Some(group), .. }, ..] => {
            let members = keys.iter().map(|key| (key.name, described(of(key.shape), key.meaning)));
            described(object(members), group.meaning)
        }
        [key, ..] => described(of(key.shape), key.meaning),
    }
}

fn levels(vocabulary: &Vocabulary) -> Value {
    // YAML 1.1 readers take `off` for false.
    let level = json!({"anyOf": [{"enum": LEVELS}, any_case(&LEVELS), {"const": false}]});
    let ids: Vec<_> = vocabulary.rules.iter().map(|rule| rule.id).collect();
    json!({"type": "object", "propertyNames": {"enum": ids}, "additionalProperties": level})
}

fn object<'a>(properties: impl Iterator<Item = (&'a str, Value)>) -> Value {
    let properties: Map<_, _> =
        properties.map(|(name, schema)| (name.to_owned(), schema)).collect();
    json!({"type": "object", "additionalProperties": false, "properties": properties})
}

fn described(shape: Value, meaning: &str) -> Value {
    let mut schema = json!({"description": meaning});
    extend(&mut schema, shape);
    schema
}

fn extend(schema: &mut Value, more: Value) {
    if let (Value::Object(schema), Value::Object(more)) = (schema, more) {
        schema.extend(more);
    }
}

fn one_or_more(definition: &str) -> Value {
    let one = json!({"$ref": format!("#/definitions/{definition}")});
    json!({"anyOf": [one, {"type": "array", "items": one, "minItems": 1}]})
}

fn of(shape: Shape) -> Value {
    match shape {
        Shape::Boolean => {
            json!({"anyOf": [{"type": "boolean"}, any_case(&[TRUE, FALSE].concat())]})
        }
        Shape::Text => json!({"allOf": [{"$ref": "#/definitions/text"}]}),
        Shape::Amount => {
            let text = json!({"type": "string", "pattern": r"^\s*[-+]?[0-9._]"});
            json!({"anyOf": [{"type": "number", "minimum": 0}, text, any_case(&["none"])]})
        }
        Shape::Texts | Shape::AddedTexts => one_or_more("text"),
        Shape::Choice(words) => json!({"anyOf": [{"enum": words}, any_case(words)]}),
    }
}

/// JSON Schema's patterns have no flag for letter case.
fn any_case(words: &[&str]) -> Value {
    let either = |c: char| format!("[{}{c}]", c.to_ascii_uppercase());
    let words: Vec<String> = words.iter().map(|word| word.chars().map(either).collect()).collect();
    json!({"type": "string", "pattern": format!(r"^\s*({})\s*$", words.join("|"))})
}
