//! The definitions of a file and the scopes they lie in.
//!
//! This works on tokens, not on a syntax tree: one unknown macro makes a parser misplace every namespace after it,
//! while brackets always pair.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::parsable::parsable_text;
use super::preprocess::preprocess;
use super::signature::{ATTRIBUTES, Signature, split_declaration, template_parameter};
use super::syntax::Snippet;
use super::tokens::{
    MAX_NESTING, Token, after_group, inside, is_macro_name, spell, split_list, text_at, top_level,
};

pub const ANONYMOUS: &str = "(anonymous namespace)";

/// A namespace or class, linked to the one around it.
#[derive(Debug)]
pub struct Scope {
    pub name: String,
    pub is_class: bool,
    pub template_names: Vec<String>,
    pub outer: Option<Arc<Scope>>,
}

/// The scopes around something, innermost first.
pub fn scopes(innermost: &Option<Arc<Scope>>) -> impl Iterator<Item = &Scope> {
    std::iter::successors(innermost.as_deref(), |scope| scope.outer.as_deref())
}

pub struct Function {
    pub signature: Signature,
    pub scope: Option<Arc<Scope>>,
    /// From `{` to `}`.
    pub body: Range<usize>,
}

impl Function {
    /// The names of the scopes around it, outermost first.
    pub fn path(&self) -> Vec<&str> {
        let mut path: Vec<&str> = scopes(&self.scope).map(|scope| scope.name.as_str()).collect();
        path.reverse();
        path.extend(self.signature.qualifiers.iter().map(String::as_str));
        path
    }
}

pub struct Class {
    pub scope: Arc<Scope>,
    pub at: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// The text is an object-like macro's body.
    Macro,
    /// The text is a constant's initialiser.
    Constant,
    /// The text is the type that the name stands for.
    Alias,
    /// The text declares a variable in shared or global memory.
    Memory,
    /// A variable, or a macro that takes arguments or that the build may replace.
    Other,
}

/// What a name outside any function stands for.
pub struct Definition {
    pub meaning: Meaning,
    pub text: String,
    pub scope: Option<Arc<Scope>>,
    pub parsed: OnceLock<Option<Snippet>>,
}

#[derive(Default)]
pub struct Outline {
    pub functions: Vec<Function>,
    pub classes: Vec<Class>,
    pub definitions: HashMap<String, Vec<Definition>>,
    pub includes: Vec<String>,
    pub unseen_words: HashSet<String>,
    pub unseen_kernels: Vec<Signature>,
    /// The offsets of the tokens in fragments that only some builds compile.
    pub doubtful: HashSet<usize>,
    /// A macro opens namespaces here, so the scopes are not all known.
    pub hidden_namespaces: bool,
    /// The file as the parser should see it, at the same offsets.
    pub code: String,
}

impl Outline {
    pub fn of(text: &str) -> Result<Self, String> {
        let file = preprocess(text)?;
        let too_deep =
            || format!("brackets nest deeper than {MAX_NESTING}, the limit for a source file");
        let nest = |depth: isize, token: &Token| {
            Some((depth + token.nesting()).max(0)).filter(|&depth| depth <= MAX_NESTING as isize)
        };
        file.tokens.iter().try_fold(0, nest).ok_or_else(too_deep)?;
        let mut outline = Self {
            includes: file.includes,
            unseen_words: file.unseen_words,
            unseen_kernels: file.unseen_kernels,
            doubtful: file
                .tokens
                .iter()
                .filter(|token| token.doubtful)
                .map(|token| token.at)
                .collect(),
            code: parsable_text(text, &file.tokens),
            ..Self::default()
        };
        for found in file.macros {
            let meaning = if found.fixed { Meaning::Macro } else { Meaning::Other };
            outline.define(&found.name, meaning, found.body, &None);
        }
        outline.read(&file.tokens).ok_or_else(too_deep)?;
        Ok(outline)
    }

    fn read(&mut self, tokens: &[Token]) -> Option<()> {
        let mut scope: Option<Arc<Scope>> = None;
        let mut outer = Vec::new();
        let (mut start, mut at) = (0, 0);
        // Set once the braces of an initialiser were met, so that a long list is looked at once.
        let mut initialising = false;
        while let Some(token) = tokens.get(at) {
            let head = &tokens[start..at];
            let mut next = at + 1;
            let mut ends = true;
            match token.text {
                ";" => self.declare(head, &scope),
                "}" => scope = outer.pop().flatten(),
                ":" if matches!(
                    text_at(tokens, at.wrapping_sub(1)),
                    "public" | "private" | "protected"
                ) => {}
                "(" | "[" => (next, ends) = (after_group(tokens, at), false),
                "{" => {
                    let opened = if initialising { None } else { self.open(head, &scope) };
                    if let Some(inner) = opened {
                        outer.push(std::mem::replace(&mut scope, inner));
                        if scopes(&scope).count() > MAX_NESTING {
                            return None;
                        }
                    } else {
                        next = after_group(tokens, at);
                        initialising = matches!(text_at(tokens, next), "," | "{");
                        ends = !initialising && self.read_braces(head, &tokens[at..next], &scope);
                        ends |= !initialising && text_at(tokens, next) != ";";
                    }
                }
                word => {
                    ends = token.is_marker();
                    self.hidden_namespaces |= token.is_word() && opens_namespaces(word);
                }
            }
            if ends {
                (start, initialising) = (next, false);
            }
            at = next;
        }
        Some(())
    }

    /// The scope that a `{` after `head` opens, if it opens one.
    fn open(&mut self, head: &[Token], scope: &Option<Arc<Scope>>) -> Option<Option<Arc<Scope>>> {
        let top = top_level(head);
        let find = |words: &[&str]| top.iter().position(|&at| words.contains(&head[at].text));
        let names_after = |keyword: usize| {
            let before_bases =
                top[keyword + 1..].iter().copied().take_while(|&at| head[at].text != ":");
            before_bases.filter(|&at| {
                head[at].is_word()
                    && text_at(head, at + 1) != "("
                    && !matches!(head[at].text, "inline" | "final")
            })
        };
        let nest = |outer, name: &str| {
            Some(Arc::new(Scope {
                name: name.into(),
                is_class: false,
                template_names: Vec::new(),
                outer,
            }))
        };
        if let Some(keyword) = find(&["namespace"]) {
            let mut names: Vec<&str> =
                names_after(keyword).map(|at| head[at].text).take(MAX_NESTING + 1).collect();
            if names.is_empty() {
                names.push(ANONYMOUS);
            }
            return Some(names.into_iter().fold(scope.clone(), nest));
        }
        if matches!(head, [.., keyword, language] if keyword.text == "extern" && language.text.starts_with('"'))
        {
            return Some(scope.clone());
        }
        let keyword = find(&["struct", "class", "union"])?;
        if find(&["enum", "="]).is_some() || Signature::of(head).is_some() {
            return None;
        }
        let name = names_after(keyword).last().map(|at| &head[at]);
        let template = find(&["template"]).map(|index| split_list(inside(head, top[index] + 1)));
        let class = Arc::new(Scope {
            name: name.map_or("", |name| name.text).into(),
            is_class: true,
            template_names: template
                .into_iter()
                .flatten()
                .map(|item| template_parameter(item).name.unwrap_or_default())
                .collect(),
            outer: scope.clone(),
        });
        self.classes.extend(name.map(|name| Class { scope: class.clone(), at: name.at }));
        Some(Some(class))
    }

    /// Records a function or an enumeration; false if the braces are an initialiser.
    fn read_braces(
        &mut self,
        head: &[Token],
        braces: &[Token],
        scope: &Option<Arc<Scope>>,
    ) -> bool {
        if let (Some(signature), [open, .., close]) = (Signature::of(head), braces) {
            self.functions.push(Function {
                signature,
                scope: scope.clone(),
                body: open.at..close.end(),
            });
            return true;
        }
        let is_enum = head.iter().any(|token| token.text == "enum");
        if is_enum && head.iter().all(|token| token.text != "class") {
            for item in split_list(inside(braces, 0)) {
                match item {
                    [name, equals, value @ ..] if equals.text == "=" => {
                        self.define(name.text, Meaning::Constant, spell(value), scope)
                    }
                    _ => self.define(text_at(item, 0), Meaning::Other, String::new(), scope),
                }
            }
        }
        is_enum
    }

    fn declare(&mut self, tokens: &[Token], scope: &Option<Arc<Scope>>) {
        let top = top_level(tokens);
        let has = |words: &[&str]| top.iter().any(|&at| words.contains(&tokens[at].text));
        if let [keyword, name, equals, target @ ..] = tokens
            && (keyword.text, equals.text) == ("using", "=")
        {
            return self.define(name.text, Meaning::Alias, spell(target), scope);
        }
        let in_class = scope.as_ref().is_some_and(|scope| scope.is_class);
        let constant = has(&["const", "constexpr"])
            && !has(&["template", "*", "[", "float", "double"])
            && (!in_class || has(&["static"]));
        let is_dim3 = has(&["dim3"]);
        let in_memory = has(&["__shared__", "__device__", "__managed__"]);
        let is_alias = has(&["typedef"]);
        for (index, item) in split_list(tokens).into_iter().enumerate() {
            let starts_value = |&at: &usize| match item[at].text {
                "(" => !ATTRIBUTES.contains(&text_at(item, at.wrapping_sub(1))),
                text => text == "=" || text == "{",
            };
            let (declared, value) =
                item.split_at(top_level(item).into_iter().find(starts_value).unwrap_or(item.len()));
            let (type_tokens, name) = split_declaration(declared);
            let Some(name) = name.or((index > 0).then(|| text_at(item, 0))) else {
                continue;
            };
            let (meaning, text) = match text_at(value, 0) {
                "" if is_alias && index == 0 => {
                    (Meaning::Alias, spell(type_tokens.get(1..).unwrap_or_default()))
                }
                _ if value.iter().any(|token| token.doubtful) => (Meaning::Other, String::new()),
                "=" if constant => (Meaning::Constant, spell(&value[1..])),
                "(" | "{" if constant && is_dim3 => {
                    (Meaning::Constant, format!("dim3{}", spell(value)))
                }
                "{" if constant => (Meaning::Constant, spell(inside(value, 0))),
                "(" => continue,
                _ if in_memory && index == 0 => (Meaning::Memory, spell(declared)),
                _ => (Meaning::Other, String::new()),
            };
            self.define(name, meaning, text, scope);
        }
    }

    fn define(&mut self, name: &str, meaning: Meaning, text: String, scope: &Option<Arc<Scope>>) {
        self.definitions.entry(name.into()).or_default().push(Definition {
            meaning,
            text,
            scope: scope.clone(),
            parsed: OnceLock::new(),
        });
    }
}

fn opens_namespaces(word: &str) -> bool {
    let has = |parts: &[&str]| word.split('_').any(|part| parts.contains(&part));
    is_macro_name(word) && has(&["NAMESPACE", "NS"]) && has(&["BEGIN", "START", "OPEN"])
}
