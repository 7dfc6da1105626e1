//! Rewrites the macro idioms that the grammar does not know, leaving every token at its offset.

use crate::tokens::{Token, TokenKind, after_group, inside, is_macro_name, split_list, text_at};
use crate::types::{is_qualifier, is_type_word};

/// The text of the kept tokens, as the parser should see it.
pub fn parsable_text(text: &str, tokens: &[Token]) -> String {
    let mut words: Vec<&str> = tokens.iter().map(|token| token.text).collect();
    let mut needs_semicolon = vec![false; tokens.len()];
    for (at, token) in tokens.iter().enumerate() {
        let previous = text_at(tokens, at.wrapping_sub(1));
        let next = text_at(tokens, at + 1);
        if next == "(" && is_macro_name(token.text) {
            hide_types(tokens, at + 1, &mut words);
        }
        match (token.kind, token.text) {
            (TokenKind::If, _) => words[at] = "#if 1",
            (TokenKind::Elif, _) => words[at] = "#elif 1",
            (TokenKind::Else, _) => words[at] = "#else",
            (TokenKind::Endif, _) => words[at] = "#endif",
            (_, "__align__" | "alignas" | "__attribute__" | "_Pragma") if next == "(" => {
                words[at..after_group(tokens, at + 1)].fill("")
            }
            (_, "__device__" | "__host__") => words[at] = "",
            (_, "typename") if text_at(tokens, at + 2) == "::" => words[at] = "",
            // A pragma, a qualifier, or the `__device__` of a lambda.
            (TokenKind::Word, name)
                if is_macro_name(name)
                    && (next == "for" || name.ends_with("_RESTRICT") || previous == "]") =>
            {
                words[at] = ""
            }
            (TokenKind::Word, name)
                if is_macro_name(name)
                    && at > 0
                    && (needs_semicolon[at - 1]
                        || tokens[at - 1].is_marker()
                        || matches!(previous, ";" | "{" | "}" | ")" | ":" | "else")) =>
            {
                let end = if next == "(" { after_group(tokens, at + 1) } else { at + 1 };
                if next == "(" && text_at(tokens, end) == "{" && name.len() >= "while".len() {
                    // `FOR_EACH(i, n) { … }` parses as `while (i) { … }`.
                    words[at] = "while";
                    if let (true, Some(others)) =
                        (text_at(tokens, at + 3) == ",", words.get_mut(at + 3..end - 1))
                    {
                        others.fill("");
                    }
                } else {
                    needs_semicolon[end - 1] = stands_alone(text, tokens, end, next == "(");
                }
            }
            _ => {}
        }
    }

    let mut code = String::with_capacity(text.len());
    for (at, token) in tokens.iter().enumerate() {
        code.extend(std::iter::repeat_n(' ', token.at.saturating_sub(code.len())));
        // A directive needs a line to itself, and takes the place of the line breaks around it.
        if token.is_marker() && code.pop().is_some() {
            code.push('\n');
        }
        code.push_str(words[at].get(..token.text.len()).unwrap_or(words[at]));
        code.extend(token.is_marker().then_some('\n').or(needs_semicolon[at].then_some(';')));
    }
    code
}

/// Turns each type among a macro's arguments into a name, since `CASE(float, 4)` parses as no call.
fn hide_types(tokens: &[Token], open: usize, words: &mut [&str]) {
    let is_part =
        |token: &Token| is_type_word(token.text) || is_qualifier(token.text) || token.text == "*";
    for argument in split_list(inside(tokens, open)) {
        if argument.iter().all(is_part) {
            let start = tokens.partition_point(|token| token.at < argument[0].at);
            words[start..start + argument.len()].fill("");
            words[start] = "_";
        }
    }
}

/// Whether the macro that ends before `end` is a whole statement, with room for the semicolon it lacks.
fn stands_alone(text: &str, tokens: &[Token], end: usize, has_arguments: bool) -> bool {
    let Some(next) = tokens.get(end) else {
        return false;
    };
    let gap = text.get(tokens[end - 1].end()..next.at).unwrap_or_default();
    let is_type_of_next = matches!(text_at(tokens, end + 1), "=" | ";" | "," | "[" | "{")
        && next.text != "break"
        && !gap.contains('\n');
    let statement_follows =
        next.is_word() && !is_type_of_next && (has_arguments || gap.contains('\n'));
    !gap.is_empty() && (statement_follows || next.text == "}")
}
