//! Replaces the use of a macro that takes arguments with the macro's body.

use crate::tokens::{Token, code_tokens, inside, spell, text_at};

/// An expansion may repeat its arguments many times, so a longer one is given up.
const LONGEST_EXPANSION: usize = 32 << 10;

/// `definition` is what follows the macro's name in its `#define`, and `call` the arguments with their parentheses.
pub fn expand(definition: &str, call: &str) -> Option<String> {
    let definition = code_tokens(definition);
    let call = code_tokens(call);
    let head = inside(&definition, 0);
    let parameters = split_at_commas(head, usize::MAX);
    let is_variadic = head.last().is_some_and(|last| last.text == "...");
    let most = if is_variadic { parameters.len() } else { usize::MAX };
    let mut arguments = split_at_commas(inside(&call, 0), most);
    if is_variadic && arguments.len() + 1 == parameters.len() {
        arguments.push(&[]);
    }
    if arguments.len() != parameters.len() || parameters.len() > MAX_PARAMETERS {
        return None;
    }

    let body = definition.get(head.len() + 2..)?;
    let mut text = String::new();
    let mut end = 0;
    let mut hashes = 0;
    for token in body {
        if token.text == "#" {
            hashes += 1;
            continue;
        }
        let is_named = |parameter: &&[Token]| match text_at(parameter, 0) {
            "..." => token.text == "__VA_ARGS__",
            name => token.text == name,
        };
        let argument = parameters.iter().position(is_named).map(|index| spell(arguments[index]));
        if hashes == 2 && argument.as_deref() == Some("") && text.ends_with(',') {
            text.pop();
        }
        if hashes != 2 && end < token.at {
            text.push(' ');
        }
        text.push_str(if hashes == 1 { "\"\"" } else { argument.as_deref().unwrap_or(token.text) });
        end = token.end();
        hashes = 0;
        if text.len() > LONGEST_EXPANSION {
            return None;
        }
    }
    Some(text)
}

const MAX_PARAMETERS: usize = 127;

/// At most `most` items. To the preprocessor, only parentheses protect a comma.
fn split_at_commas<'t, 'a>(tokens: &'t [Token<'a>], most: usize) -> Vec<&'t [Token<'a>]> {
    let mut depth = 0;
    let items = tokens.splitn(most, |token| {
        depth += isize::from(token.text == "(") - isize::from(token.text == ")");
        depth == 0 && token.text == ","
    });
    items.collect()
}
