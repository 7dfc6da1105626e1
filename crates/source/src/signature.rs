//! Reads the head of a function definition, whatever macros stand in it.

use crate::declaration::Declared;
use crate::template::TemplateParameter;
use crate::tokens::{Token, inside, is_macro_name, spell, split_list, top_level};
use crate::types::{ATTRIBUTES, is_qualifier};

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
    pub parameters: Vec<Declared>,
    /// The members that a constructor initialises before its body, each with its value.
    pub initialised: Vec<(String, String)>,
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
                .map(Declared::of)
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
        if word(open + 1) == ":" {
            let members = split_list(&head[top[open + 1] + 1..]).into_iter();
            signature.initialised =
                members.map(|item| (item[0].text.into(), spell(inside(item, 1)))).collect();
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
            let text = word(index);
            let next = word(index + 1);
            if text == "template" && next == "<" {
                let parameters = TemplateParameter::all(head, top[index + 1]);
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

    /// Judged by the look of its specifiers, since a macro among them may be defined anywhere.
    pub fn may_be_kernel(&self) -> bool {
        self.specifiers.iter().any(|word| {
            word.ends_with("_global__") || word.ends_with("_GLOBAL") || word.ends_with("_KERNEL")
        })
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
