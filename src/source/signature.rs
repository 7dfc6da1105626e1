//! Reads the head of a function definition, whatever macros stand in it.

use serde::Serialize;

use super::tokens::{Token, inside, is_macro_name, spell, split_list, text_at, top_level};
use super::types::{is_builtin_word, is_qualifier};

/// Words that take parentheses in a head without being its name.
pub const ATTRIBUTES: &[&str] = &[
    "__launch_bounds__",
    "__maxnreg__",
    "__cluster_dims__",
    "__block_size__",
    "__attribute__",
    "__declspec",
    "__align__",
    "alignas",
    "decltype",
    "noexcept",
    "throw",
    "requires",
    "_Pragma",
];
const INLINE: &[&str] = &["inline", "__inline__", "__inline", "__forceinline__", "__forceinline"];
const SPECIFIERS: &[&str] = &[
    "__global__",
    "__tile_global__",
    "__device__",
    "__host__",
    "__noinline__",
    "static",
    "extern",
    "constexpr",
    "virtual",
    "explicit",
    "friend",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Parameter {
    pub name: Option<String>,
    #[serde(rename = "type")]
    pub type_name: String,
    pub pointer: bool,
    /// For a pointer, whether what it points to is const.
    #[serde(rename = "const")]
    pub is_const: bool,
    pub restrict: bool,
}

#[derive(Clone, Debug)]
pub struct TemplateParameter {
    pub name: Option<String>,
    pub text: String,
    pub is_type: bool,
}

#[derive(Debug, Default)]
pub struct Signature {
    pub name: String,
    /// The offset of the name.
    pub at: usize,
    /// Scopes written before the name, as in `Tile::load`.
    pub qualifiers: Vec<String>,
    pub return_type: String,
    /// Specifiers and macros before the name.
    pub specifiers: Vec<String>,
    pub template: Option<Vec<TemplateParameter>>,
    /// The arguments of an explicit specialisation.
    pub specialisation: Vec<String>,
    pub parameters: Vec<Parameter>,
    pub launch_bounds: Vec<String>,
    /// `#if` chooses part of the launch bounds, or of the parameters.
    pub doubtful_bounds: bool,
    pub doubtful_parameters: bool,
}

impl Signature {
    /// Reads the tokens before a `{`; `None` if they are not a function's.
    pub fn of(head: &[Token]) -> Option<Self> {
        let top = top_level(head);
        let (name, open) = find_name(head, &top)?;
        let word = |index: usize| top.get(index).map_or("", |&at| head[at].text);
        let list = |index: usize| split_list(inside(head, top[index]));
        let mut signature = Self {
            name: head[top[name]].text.into(),
            at: head[top[name]].at,
            parameters: list(open)
                .into_iter()
                .filter(|item| spell(item) != "void")
                .map(parameter)
                .collect(),
            doubtful_parameters: inside(head, top[open])
                .iter()
                .any(|token| token.doubtful != head[top[name]].doubtful),
            ..Self::default()
        };
        if signature.name == "operator" {
            signature.name = spell(&head[top[name]..top[open]]);
        } else if word(name + 1) == "<" {
            signature.specialisation = list(name + 1).into_iter().map(spell).collect();
        }
        let mut start = name;
        while start >= 2 && word(start - 1) == "::" {
            start = (start - 2).saturating_sub(usize::from(word(start - 2) == "<"));
            signature.qualifiers.push(word(start).into());
        }
        signature.qualifiers.reverse();

        let mut returned: Vec<Token> = Vec::new();
        let mut index = 0;
        while index < start {
            let (text, next) = (word(index), word(index + 1));
            if text == "template" && next == "<" {
                let parameters = list(index + 1).into_iter().map(template_parameter);
                signature.template.get_or_insert_default().extend(parameters);
                returned.clear();
                index += 1;
            } else if next == "(" && text != "decltype" {
                if text == "__launch_bounds__" {
                    signature.launch_bounds = list(index + 1).into_iter().map(spell).collect();
                    signature.doubtful_bounds =
                        inside(head, top[index + 1]).iter().any(|token| token.doubtful);
                }
                index += 1;
            } else if SPECIFIERS.contains(&text) || INLINE.contains(&text) || is_macro_name(text) {
                signature.specifiers.push(text.into());
                // A macro may be the type itself, unless another word follows.
                if is_macro_name(text)
                    && (index + 1 == start || !head[top[index + 1]].is_word())
                    && returned.iter().all(|token| is_qualifier(token.text))
                {
                    returned.push(head[top[index]]);
                }
            } else if !text.starts_with(['"', '[']) {
                returned.extend(&head[top[index]..top[index + 1]]);
            }
            index += 1;
        }
        signature.return_type = match (open..top.len()).find(|&index| word(index) == "->") {
            Some(arrow) => spell(&head[top[arrow] + 1..]),
            None => spell(&returned),
        };
        Some(signature)
    }

    pub fn has(&self, specifier: &str) -> bool {
        self.specifiers.iter().any(|word| word == specifier)
    }

    pub fn is_inline(&self) -> bool {
        INLINE.iter().any(|word| self.has(word))
    }
}

/// The places in `top` of the function's name and of its parameter list.
fn find_name(head: &[Token], top: &[usize]) -> Option<(usize, usize)> {
    let word = |index: usize| top.get(index).map_or("", |&at| head[at].text);
    let mut found: Option<(usize, usize)> = None;
    for index in 0..top.len() {
        let open = index + 1 + usize::from(word(index + 1) == "<");
        match word(index) {
            "operator" => {
                return (index + 2..top.len())
                    .find(|&at| word(at) == "(")
                    .map(|open| (index, open));
            }
            "=" => return None,
            ":" | "->" if found.is_some() => break,
            // Whatever came before was a macro without a semicolon.
            "struct" | "class" | "union" | "enum" | "template" | "__global__" => found = None,
            name if head[top[index]].is_word()
                && word(open) == "("
                && !ATTRIBUTES.contains(&name) =>
            {
                let aligns_a_type =
                    index > 0 && matches!(word(index - 1), "struct" | "class" | "union");
                let trails = is_macro_name(name)
                    && found.is_some_and(|(earlier, _)| !is_macro_name(word(earlier)));
                if !aligns_a_type && !trails {
                    found = Some((index, open));
                }
            }
            _ => {}
        }
    }
    found
}

/// Splits a declaration into its type and its name, dropping any default value.
pub fn split_declaration<'a>(tokens: &[Token<'a>]) -> (Vec<Token<'a>>, Option<&'a str>) {
    let mut top = top_level(tokens);
    let default = top.iter().copied().find(|&at| matches!(tokens[at].text, "=" | "{"));
    let tokens = &tokens[..default.unwrap_or(tokens.len())];
    top.retain(|&at| at < tokens.len() && tokens[at].text != "[");
    let name = top.split_last().and_then(|(&last, before)| {
        let text = tokens[last].text;
        let follows_a_type = before
            .iter()
            .any(|&at| !is_qualifier(tokens[at].text) || tokens[at].text == "typename");
        let is_name = tokens[last].is_word() && !is_builtin_word(text) && !is_qualifier(text);
        (is_name && follows_a_type && text_at(tokens, last - 1) != "::").then_some(last)
    });
    let type_tokens = (0..tokens.len()).filter(|&at| Some(at) != name).map(|at| tokens[at]);
    (type_tokens.collect(), name.map(|at| tokens[at].text))
}

fn parameter(tokens: &[Token]) -> Parameter {
    let (type_tokens, name) = split_declaration(tokens);
    let words: Vec<&str> =
        top_level(&type_tokens).into_iter().map(|at| type_tokens[at].text).collect();
    let pointee = words.iter().take_while(|&&word| word != "*");
    Parameter {
        name: name.map(Into::into),
        type_name: spell(&type_tokens),
        pointer: words.contains(&"*") || words.iter().skip(1).any(|&word| word == "["),
        is_const: pointee.into_iter().any(|&word| word == "const"),
        restrict: words.iter().any(|word| word.starts_with("__restrict")),
    }
}

pub fn template_parameter(tokens: &[Token]) -> TemplateParameter {
    let (type_tokens, name) = split_declaration(tokens);
    let introduces_a_type =
        matches!(text_at(tokens, 0), "typename" | "class") && type_tokens.len() <= 2;
    TemplateParameter {
        name: name
            .or_else(|| {
                tokens
                    .get(1)
                    .filter(|_| introduces_a_type)
                    .filter(|token| token.is_word())
                    .map(|token| token.text)
            })
            .map(Into::into),
        text: spell(tokens),
        is_type: introduces_a_type || text_at(tokens, 0) == "template",
    }
}
