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
        let ends_type =
            |&at: &usize| matches!(first[at].text, "*" | "&" | "&&") || first[at].at == all[0].at;
        if let Some(end) = top_level(first).into_iter().find(ends_type) {
            let common = &first[..end.min(MAX_TYPE_TOKENS)];
            all.extend(others.iter().map(|item| Self::of(&[common, item].concat())));
        }
        all
    }

    /// A type and one declarator. The name may be left out, as that of a parameter may.
    pub fn of(tokens: &[Token]) -> Self {
        let top = top_level(tokens);
        let nested = top.iter().copied().find(|&at| is_nested_name(tokens, at));
        let starts_value = |&at: &usize| match tokens[at].text {
            "(" => nested.is_none() && !ATTRIBUTES.contains(&text_at(tokens, at.wrapping_sub(1))),
            text => text == "=" || text == "{",
        };
        let value_at = top.iter().copied().find(starts_value).unwrap_or(tokens.len());
        let nested = nested.filter(|&at| at < value_at);
        let (brackets, head): (Vec<usize>, Vec<usize>) = top
            .iter()
            .take_while(|&&at| at < value_at)
            .partition(|&&at| tokens[at].text == "[" && text_at(tokens, at + 1) != "[");
        let name = match nested {
            Some(open) => Some(after_group(tokens, open) - 2),
            None => name_in(tokens, &head),
        };
        let name = name.filter(|&at| tokens[at].is_word());

        let type_end = brackets.first().copied().filter(|_| nested.is_none()).unwrap_or(value_at);
        let type_tokens: Vec<Token> =
            (0..type_end).filter(|&at| Some(at) != name).map(|at| tokens[at]).collect();
        let mut parts: Vec<String> = (head.iter().filter(|&&at| Some(at) != name))
            .map(|&at| tokens[at].text.into())
            .collect();
        parts.extend(nested.map(|open| tokens[open + 1].text.into()));
        let brackets = brackets.iter().filter(|_| nested.is_none());
        Self {
            name: name.map(|at| tokens[at].text.into()),
            at: name.map_or(usize::MAX, |at| tokens[at].at),
            type_name: spell(&type_tokens),
            parts,
            dimensions: brackets.map(|&at| spell(inside(tokens, at))).collect(),
            initialiser: match text_at(tokens, value_at) {
                "" => None,
                "=" => Some(spell(&tokens[value_at + 1..])),
                _ => Some(format!("{{{}}}", spell(inside(tokens, value_at)))),
            },
            has_parentheses: text_at(tokens, value_at) == "(",
            is_nested: nested.is_some(),
            is_doubtful: tokens[type_end..].iter().any(|token| token.doubtful),
        }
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

/// The last of `head`, if a type stands before it.
fn name_in(tokens: &[Token], head: &[usize]) -> Option<usize> {
    // The specialisation of a variable template has arguments after its name.
    let has_arguments = head.last().is_some_and(|&at| tokens[at].text == "<");
    let (&last, before) = head[..head.len() - usize::from(has_arguments)].split_last()?;
    let is_type = |&at: &usize| !is_qualifier(tokens[at].text);
    let introduces_a_type =
        matches!(before, [only] if matches!(tokens[*only].text, "typename" | "class"));
    let text = tokens[last].text;
    let is_name = !is_builtin_word(text) && !is_qualifier(text);
    (is_name
        && (introduces_a_type || before.iter().any(is_type))
        && text_at(tokens, last - 1) != "::")
        .then_some(last)
}
