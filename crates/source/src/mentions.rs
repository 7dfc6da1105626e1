//! The templates that text outside any function instantiates.

use crate::budget::Budget;
use crate::macros::expand;
use crate::program::Program;
use crate::symbols::Symbols;
use crate::tokens::{Token, after_angles, after_group, code_tokens, spell, text_at};

/// How many macros deep an explicit instantiation may lie.
const MAX_MACROS: usize = 6;

/// A block with one statement for each launcher or kernel that is instantiated: a call of the one, or the name of the other.
pub fn as_block(
    text: &str,
    symbols: &Symbols,
    program: &Program,
    budget: &mut Budget,
) -> Option<String> {
    let mut block = String::new();
    let mut texts = vec![(text.to_owned(), 0)];
    while let Some((text, depth)) = texts.pop() {
        let tokens = code_tokens(&text);
        // A macro may define a whole function, whose calls are no explicit instantiations.
        if depth > 0 && tokens.iter().any(|token| token.text == "{") {
            continue;
        }
        let mut at = 0;
        while let Some(token) = tokens.get(at) {
            let name = token.text;
            at += 1;
            match text_at(&tokens, at) {
                // Another file has the instantiation itself.
                "template" if name == "extern" => {
                    at += tokens[at..].iter().take_while(|token| token.text != ";").count();
                }
                "(" if depth < MAX_MACROS => {
                    let Some(definition) = symbols.macro_with_arguments(name) else { continue };
                    if !budget.spend(definition.text.len()) {
                        continue;
                    }
                    let end = after_group(&tokens, at);
                    let expanded = expand(&definition.text, &spell(&tokens[at..end]));
                    let expanded = expanded.filter(|text| budget.spend(text.len()));
                    texts.extend(expanded.map(|text| (text, depth + 1)));
                    at = end;
                }
                "<" if program.is_kernel(name)
                    || program.launches(name)
                    || is_owner(&tokens, at, program) =>
                {
                    let Some(mut end) = after_angles(&tokens, at) else { continue };
                    if text_at(&tokens, end) == "::" {
                        end = after_name(&tokens, end + 1);
                    }
                    let call = if program.is_kernel(name) { "" } else { "()" };
                    block += &format!("auto _ = {}{call};", spell(&tokens[at - 1..end]));
                    at = end;
                }
                _ => {}
            }
        }
    }
    (!block.is_empty()).then(|| format!("{{{block}}}"))
}

/// Whether the list at `open` is that of a class whose member launches, as in `Runner<256>::run`.
fn is_owner(tokens: &[Token], open: usize, program: &Program) -> bool {
    after_angles(tokens, open).is_some_and(|end| {
        text_at(tokens, end) == "::" && program.launches(text_at(tokens, end + 1))
    })
}

fn after_name(tokens: &[Token], name: usize) -> usize {
    let list = (text_at(tokens, name + 1) == "<").then(|| after_angles(tokens, name + 1)).flatten();
    list.unwrap_or(name + 1).min(tokens.len())
}
