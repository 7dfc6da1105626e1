//! Reads a declaration from its tokens: of a parameter, of a local, or of a name outside any function.

use crate::tokens::{Token, after_group, inside, spell, split_list, text_at, top_level};
use crate::types::{ATTRIBUTES, is_builtin_word, is_qualifier};

/// One declared name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Declared {
    pub name: Option<String>,
    /// The offset of the name.
    pub at: usize,
    /// All that stands before the name, such as `static const float*`.
    pub type_name: String,
    /// The words and signs of the type, outside its template arguments.
    parts: Vec<String>,
    /// Outermost first, and empty for `[]`.
    pub dimensions: Vec<String>,
    /// What follows `=`. A list stands in braces, even if it was written in parentheses.
    pub initialiser: Option<String>,
    /// Parentheses follow the name, so this may declare a function.
    pub has_parentheses: bool,
    /// The name stands in parentheses, as that of a pointer to a function does.
    pub is_nested: bool,
    /// An `#if` chooses part of its size or value.
    pub is_doubtful: bool,
}

impl Declared {
    /// Each name of a declaration such as `const int a = 1, *b`.
    pub fn all(tokens: &[Token]) -> Vec<Self> {
        let items = split_list(tokens);
        let Some((first, others)) = items.split_first() else { return Vec::new() };
        let mut all = vec![Self::of(first)];
        for end in top_level(first) {
            if matches!(first[end].text, "*" | "&" | "&&") || first[end].at == all[0].at {
                let shared_type = &first[..end.min(MAX_TYPE_TOKENS)];
                for item in others {
                    all.push(Self::of(&[shared_type, item].concat()));
                }
                break;
            }
        }
        all
    }

    /// A type and one declarator. The name may be left out, as that of a parameter may.
    pub fn of(tokens: &[Token]) -> Self {
        let top = top_level(tokens);
        let nested = top.iter().copied().find(|&at| is_nested_name(tokens, at));
        let value_at = start_of_value(tokens, &top, nested.is_some());
        let nested = nested.filter(|&at| at < value_at);
        let mut head = Vec::new();
        let mut brackets = Vec::new();
        for &at in top.iter().take_while(|&&at| at < value_at) {
            if tokens[at].text != "[" || text_at(tokens, at + 1) == "[" {
                head.push(at);
            } else if nested.is_none() {
                brackets.push(at);
            }
        }
        let name = match nested {
            Some(open) => Some(after_group(tokens, open) - 2),
            None => name_in(tokens, &head),
        };
        let name = name.filter(|&at| tokens[at].is_word());
        let type_end = brackets.first().copied().unwrap_or(value_at);
        let mut declared = Self {
            at: usize::MAX,
            initialiser: match text_at(tokens, value_at) {
                "" => None,
                "=" => Some(spell(&tokens[value_at + 1..])),
                _ => Some(format!("{{{}}}", spell(inside(tokens, value_at)))),
            },
            has_parentheses: text_at(tokens, value_at) == "(",
            is_nested: nested.is_some(),
            is_doubtful: tokens[type_end..].iter().any(|token| token.doubtful),
            ..Self::default()
        };
        let mut type_tokens = tokens[..type_end].to_vec();
        if let Some(at) = name {
            declared.name = Some(tokens[at].text.into());
            declared.at = tokens[at].at;
            if at < type_end {
                type_tokens.remove(at);
            }
        }
        declared.type_name = spell(&type_tokens);
        for at in head {
            if Some(at) != name {
                declared.parts.push(tokens[at].text.into());
            }
        }
        if let Some(open) = nested {
            declared.parts.push(tokens[open + 1].text.into());
        }
        for at in brackets {
            declared.dimensions.push(spell(inside(tokens, at)));
        }
        declared
    }

    /// Whether its type has this word or sign.
    pub fn has(&self, part: &str) -> bool {
        self.parts.iter().any(|own| own == part)
    }

    pub fn is_pointer(&self) -> bool {
        self.has("*") || !self.dimensions.is_empty()
    }

    pub fn is_reference(&self) -> bool {
        self.has("&") || self.has("&&")
    }

    pub fn is_restricted(&self) -> bool {
        self.parts.iter().any(|part| part.starts_with("__restrict"))
    }

    /// For a pointer, whether what it points to is const.
    pub fn is_const(&self) -> bool {
        let mut pointee = self.parts.iter().take_while(|&part| part != "*");
        pointee.any(|part| part == "const" || part == "constexpr")
    }

    /// Whether the variable itself can never change.
    pub fn is_constant(&self) -> bool {
        let mut own = self.parts.iter().rev().take_while(|&part| part != "*");
        self.has("constexpr") || own.any(|part| part == "const")
    }

    /// Whether a function can change its caller's variable through this parameter.
    pub fn is_output(&self) -> bool {
        self.is_reference() && !self.is_constant()
    }

    /// The type with its dimensions, such as `float [4]`.
    pub fn full_type(&self) -> String {
        let dimensions: String = self.dimensions.iter().map(|size| format!("[{size}]")).collect();
        format!("{} {dimensions}", self.type_name).trim_end().into()
    }
}

/// Every further name of a declaration repeats its type, so a longer one is cut short.
const MAX_TYPE_TOKENS: usize = 64;

/// Whether `(*name)(…)` or `(&name)[…]` starts here.
fn is_nested_name(tokens: &[Token], at: usize) -> bool {
    tokens[at].text == "("
        && matches!(text_at(tokens, at + 1), "*" | "&")
        && matches!(text_at(tokens, after_group(tokens, at)), "(" | "[")
}

/// The `=`, `{` or `(` that starts the initialiser, or else the end.
fn start_of_value(tokens: &[Token], top: &[usize], has_nested_name: bool) -> usize {
    for &at in top {
        let follows_attribute = ATTRIBUTES.contains(&text_at(tokens, at.wrapping_sub(1)));
        match tokens[at].text {
            "=" | "{" => return at,
            "(" if !has_nested_name && !follows_attribute => return at,
            _ => {}
        }
    }
    tokens.len()
}

/// The last of `head`, if a type stands before it.
fn name_in(tokens: &[Token], head: &[usize]) -> Option<usize> {
    // The specialisation of a variable template has arguments after its name.
    let has_arguments = head.last().is_some_and(|&at| tokens[at].text == "<");
    let (&last, before) = head[..head.len() - usize::from(has_arguments)].split_last()?;
    let text = tokens[last].text;
    if is_builtin_word(text) || is_qualifier(text) {
        return None;
    }
    let introduces_a_type =
        matches!(before, [only] if matches!(tokens[*only].text, "typename" | "class"));
    let follows_a_type = before.iter().any(|&at| !is_qualifier(tokens[at].text));
    ((introduces_a_type || follows_a_type) && text_at(tokens, last - 1) != "::").then_some(last)
}
