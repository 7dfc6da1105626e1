//! The policy's JSON Schema, made from the table of keys.
//!
//! It holds a policy to its shape. Values are left to the program, which reads their text.

use serde_json::{Map, Value, json};

use super::keys::{KEYS, Shape};
use super::values::{FALSE, TRUE};
use crate::finding::Rule;

pub(crate) fn schema() -> Value {
    let mut schema =
        json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": "cudagate policy"});
    extend(&mut schema, keys(false));
    schema["definitions"] = json!({
        "text": {"type": ["string", "number", "boolean"], "minLength": 1},
        "override": keys(true),
    });
    // A file of comments alone is a policy too, for use with flags.
    schema["type"] = json!(["object", "null"]);
    schema
}

fn keys(is_override: bool) -> Value {
    let keys = KEYS.iter().filter(|key| key.stands_in(is_override));
    object(keys.map(|key| (key.name, described(key.shape, key.meaning))))
}

fn object<'a>(properties: impl Iterator<Item = (&'a str, Value)>) -> Value {
    let properties: Map<_, _> =
        properties.map(|(name, schema)| (name.to_owned(), schema)).collect();
    json!({"type": "object", "additionalProperties": false, "properties": properties})
}

fn described(shape: Shape, meaning: &str) -> Value {
    let mut schema = json!({"description": meaning});
    extend(&mut schema, of(shape));
    schema
}

fn extend(schema: &mut Value, more: Value) {
    if let (Value::Object(schema), Value::Object(more)) = (schema, more) {
        schema.extend(more);
    }
}

fn of(shape: Shape) -> Value {
    let one_or_more = |name: &str| {
        let one = json!({"$ref": format!("#/definitions/{name}")});
        json!({"anyOf": [one, {"type": "array", "items": one, "minItems": 1}]})
    };
    match shape {
        Shape::Version => json!({"enum": [1, "1"]}),
        Shape::Boolean => {
            json!({"anyOf": [{"type": "boolean"}, any_case(&[TRUE, FALSE].concat())]})
        }
        Shape::Text => json!({"allOf": [{"$ref": "#/definitions/text"}]}),
        Shape::Amount => {
            let text = json!({"type": "string", "pattern": r"^\s*[-+]?[0-9._]"});
            json!({"anyOf": [{"type": "number", "minimum": 0}, text, any_case(&["none"])]})
        }
        Shape::Texts => one_or_more("text"),
        Shape::Choice(words) => json!({"anyOf": [{"enum": words}, any_case(words)]}),
        Shape::Amounts(keys) => {
            object(keys.iter().map(|&(name, meaning)| (name, described(Shape::Amount, meaning))))
        }
        Shape::PerRule(words) => {
            // YAML 1.1 readers take `off` for false.
            let level = json!({"anyOf": [{"enum": words}, any_case(words), {"const": false}]});
            let ids: Vec<_> = Rule::ALL.iter().map(|rule| rule.id()).collect();
            json!({"type": "object", "propertyNames": {"enum": ids}, "additionalProperties": level})
        }
        Shape::Overrides => one_or_more("override"),
    }
}

/// JSON Schema's patterns have no flag for letter case.
fn any_case(words: &[&str]) -> Value {
    let either = |c: char| format!("[{}{c}]", c.to_ascii_uppercase());
    let words: Vec<String> = words.iter().map(|word| word.chars().map(either).collect()).collect();
    json!({"type": "string", "pattern": format!(r"^\s*({})\s*$", words.join("|"))})
}
