//! The definitions of a file and the scopes they lie in.
//!
//! This works on tokens, not on a syntax tree: one unknown macro makes a parser misplace every namespace after it,
//! while brackets always pair.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::declaration::Declared;
use crate::definition::Definition;
use crate::parsable::parsable_text;
use crate::preprocess::preprocess;
use crate::scope::{Scope, path, scopes};
use crate::signature::Signature;
use crate::syntax::Snippet;
use crate::template::TemplateParameter;
use crate::tokens::{
    MAX_NESTING, Token, after_group, inside, is_macro_name, list_items, spell, text_at, top_level,
};

pub const ANONYMOUS: &str = "(anonymous namespace)";
/// A member that only hands out dynamic shared memory has fewer tokens than this.
const WRAPPER_TOKENS: usize = 40;

#[derive(Default)]
pub struct FunctionDefinition {
    pub signature: Signature,
    pub scope: Option<Arc<Scope>>,
    /// From `{` to `}`.
    pub body: Range<usize>,
    /// Kept only for a function that others call.
    pub parsed: OnceLock<Option<Snippet>>,
}

impl FunctionDefinition {
    /// Whether it, or a class around it, is a template.
    pub fn is_template(&self) -> bool {
        self.signature.template.is_some()
            || scopes(&self.scope).any(|scope| !scope.template.is_empty())
    }

    /// The names of the scopes around it, outermost first.
    pub fn path(&self) -> Vec<&str> {
        let mut path = path(&self.scope);
        path.extend(self.signature.qualifiers.iter().map(String::as_str));
        path
    }
}

/// Text outside any function that may instantiate a template: an explicit instantiation, a table of kernels, or a macro.
pub struct Mention {
    pub text: String,
    /// Has no name or body, and stands for the place.
    pub place: FunctionDefinition,
}

pub struct ClassDefinition {
    pub scope: Arc<Scope>,
    pub at: usize,
}

#[derive(Default)]
pub struct Outline {
    pub functions: Vec<FunctionDefinition>,
    pub classes: Vec<ClassDefinition>,
    /// For each name, its places among the functions and among the classes.
    functions_by_name: HashMap<String, Vec<usize>>,
    classes_by_name: HashMap<String, Vec<usize>>,
    pub mentions: Vec<Mention>,
    /// The names of the classes with a member that declares dynamic shared memory.
    pub shared_wrappers: HashSet<String>,
    /// The names of the kernels that have a prototype here.
    pub declared_kernels: Vec<String>,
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
            format!("brackets nest deeper than {MAX_NESTING}, the limit for a source file");
        let mut depth = 0;
        let mut doubtful = HashSet::new();
        for token in &file.tokens {
            depth = (depth + token.nesting()).max(0);
            if depth > MAX_NESTING as isize {
                return Err(too_deep);
            }
            if token.doubtful {
                doubtful.insert(token.at);
            }
        }
        let mut outline = Self {
            includes: file.includes,
            unseen_words: file.unseen_words,
            unseen_kernels: file.unseen_kernels,
            doubtful,
            code: parsable_text(text, &file.tokens),
            ..Self::default()
        };
        for found in file.macros {
            let name = found.name.clone();
            outline.define(&name, Definition::of_macro(found));
        }
        outline.read(&file.tokens).ok_or(too_deep)?;
        Ok(outline)
    }

    pub fn functions_named(
        &self,
        name: &str,
    ) -> impl Iterator<Item = &FunctionDefinition> + use<'_> {
        let places = self.functions_by_name.get(name).into_iter().flatten();
        places.map(|&index| &self.functions[index])
    }

    pub fn macros(&self) -> impl Iterator<Item = (&str, &Definition)> {
        let all = self
            .definitions
            .iter()
            .flat_map(|(name, all)| all.iter().map(move |found| (name.as_str(), found)));
        all.filter(|(_, found)| found.macro_at.is_some())
    }

    pub fn classes_named(&self, name: &str) -> impl Iterator<Item = &ClassDefinition> + use<'_> {
        self.classes_by_name.get(name).into_iter().flatten().map(|&index| &self.classes[index])
    }

    fn read(&mut self, tokens: &[Token]) -> Option<()> {
        let mut scope: Option<Arc<Scope>> = None;
        let mut outer = Vec::new();
        let mut start = 0;
        let mut at = 0;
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
                "(" | "[" => {
                    next = after_group(tokens, at);
                    ends = false;
                    if head.last().is_some_and(|name| is_macro_name(name.text)) {
                        self.mention(&tokens[at - 1..next], &scope);
                    }
                }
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
                start = next;
                initialising = false;
            }
            at = next;
        }
        Some(())
    }

    /// The scope that a `{` after `head` opens, if it opens one.
    fn open(&mut self, head: &[Token], scope: &Option<Arc<Scope>>) -> Option<Option<Arc<Scope>>> {
        let top = top_level(head);
        if let Some(keyword) = find_word(head, &top, &["namespace"]) {
            let mut names = Vec::new();
            for at in names_among(head, &top[keyword + 1..]).into_iter().take(MAX_NESTING + 1) {
                names.push(head[at].text);
            }
            if names.is_empty() {
                names.push(ANONYMOUS);
            }
            let mut outer = scope.clone();
            for name in names {
                outer = Some(Arc::new(Scope { name: name.into(), outer, ..Scope::default() }));
            }
            return Some(outer);
        }
        if matches!(head, [.., keyword, language] if keyword.text == "extern" && language.text.starts_with('"'))
        {
            return Some(scope.clone());
        }
        let keyword = find_word(head, &top, &["struct", "class", "union"])?;
        if find_word(head, &top, &["enum", "="]).is_some() || Signature::of(head).is_some() {
            return None;
        }
        let mut class = Scope { is_class: true, outer: scope.clone(), ..Scope::default() };
        if let Some(template) = find_word(head, &top, &["template"]) {
            class.template = TemplateParameter::all(head, top[template] + 1);
        }
        let mut bases = Vec::new();
        if let Some(colon) = find_word(head, &top[keyword..], &[":"]) {
            bases = head[top[keyword + colon] + 1..].to_vec();
        }
        bases.retain(|word| !matches!(word.text, "public" | "protected" | "private" | "virtual"));
        class.bases = list_items(&bases);
        let Some(name) = names_among(head, &top[keyword + 1..]).pop() else {
            return Some(Some(Arc::new(class)));
        };
        class.name = head[name].text.into();
        if text_at(head, name + 1) == "<" {
            class.specialisation = list_items(inside(head, name + 1));
        }
        let class = Arc::new(class);
        self.classes_by_name.entry(class.name.clone()).or_default().push(self.classes.len());
        self.classes.push(ClassDefinition { scope: class.clone(), at: head[name].at });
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
            if let Some(class) = scope.as_ref().filter(|scope| scope.is_class)
                && braces.len() < WRAPPER_TOKENS
                && ["extern", "__shared__", "return"].iter().all(|word| has_token(braces, word))
            {
                self.shared_wrappers.insert(class.name.clone());
            }
            let namesakes = self.functions_by_name.entry(signature.name.clone()).or_default();
            namesakes.push(self.functions.len());
            self.functions.push(FunctionDefinition {
                signature,
                scope: scope.clone(),
                body: open.at..close.end(),
                ..FunctionDefinition::default()
            });
            return true;
        }
        let Some(keyword) = head.iter().position(|token| token.text == "enum") else {
            return false;
        };
        let mut scope = scope.clone();
        if matches!(text_at(head, keyword + 1), "class" | "struct") {
            let name = text_at(head, keyword + 2).into();
            scope =
                Some(Arc::new(Scope { name, is_class: true, outer: scope, ..Scope::default() }));
        }
        for (name, definition) in Definition::of_enumerators(inside(braces, 0), &scope) {
            self.define(name, definition);
        }
        true
    }

    fn declare(&mut self, tokens: &[Token], scope: &Option<Arc<Scope>>) {
        if let [keyword, name, _, target @ ..] = tokens
            && keyword.text == "namespace"
        {
            return self.define(name.text, Definition::of_namespace(spell(target), scope));
        }
        let top = top_level(tokens);
        let (template, tokens) = match top[..] {
            [_, open, rest, ..] if (tokens[0].text, tokens[open].text) == ("template", "<") => {
                (TemplateParameter::all(tokens, open), &tokens[rest..])
            }
            _ => (Vec::new(), tokens),
        };

        let is_explicit = tokens.iter().take(2).any(|token| token.text == "template");
        if template.is_empty() && has_token(tokens, "<") && (is_explicit || has_token(tokens, "="))
        {
            self.mention(tokens, scope);
        }
        if is_explicit || text_at(tokens, 0) == "using" && !has_token(tokens, "=") {
            return;
        }
        // Each name would need a copy of the parameters, and a template declares only one.
        let most = if template.is_empty() { usize::MAX } else { 1 };
        for declared in Declared::all(tokens).into_iter().take(most) {
            let Some(name) = declared.name.clone() else { continue };
            if declared.has("__global__") {
                self.declared_kernels.push(name.clone());
            }
            if let Some(found) = Definition::of(declared, &template, scope) {
                self.define(&name, found);
            }
        }
    }

    fn mention(&mut self, tokens: &[Token], scope: &Option<Arc<Scope>>) {
        let Some(first) = tokens.first() else { return };
        if scopes(scope).all(|scope| !scope.is_class) {
            let signature = Signature { at: first.at, ..Signature::default() };
            let place = FunctionDefinition {
                signature,
                scope: scope.clone(),
                ..FunctionDefinition::default()
            };
            self.mentions.push(Mention { text: spell(tokens), place });
        }
    }

    fn define(&mut self, name: &str, definition: Definition) {
        self.definitions.entry(name.into()).or_default().push(definition);
    }
}

fn has_token(tokens: &[Token], text: &str) -> bool {
    tokens.iter().any(|token| token.text == text)
}

/// The first of `indices` whose token is one of these words.
fn find_word(tokens: &[Token], indices: &[usize], words: &[&str]) -> Option<usize> {
    indices.iter().position(|&at| words.contains(&tokens[at].text))
}

/// Those of `indices` that can name a class or a namespace, up to the list of bases.
fn names_among(head: &[Token], indices: &[usize]) -> Vec<usize> {
    let mut names = Vec::new();
    for &at in indices {
        match head[at].text {
            ":" => break,
            "inline" | "final" => {}
            _ if head[at].is_word() && text_at(head, at + 1) != "(" => names.push(at),
            _ => {}
        }
    }
    names
}

fn opens_namespaces(word: &str) -> bool {
    is_macro_name(word)
        && word.split('_').any(|part| matches!(part, "NAMESPACE" | "NS"))
        && word.split('_').any(|part| matches!(part, "BEGIN" | "START" | "OPEN"))
}
