//! Looks a name up in a file and in the headers it includes.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use super::files::SourceFile;
use super::outline::{Definition, Function, Meaning, Outline, scopes};
use super::tokens::words;

/// How many headers are followed from one file.
const MAX_HEADERS: usize = 128;
/// A name with more definitions than this means nothing certain.
const MAX_DEFINITIONS: usize = 64;

/// The sources by file name, to resolve `#include` without an include path.
pub struct Headers<'a>(HashMap<&'a str, Vec<&'a SourceFile>>);

impl<'a> Headers<'a> {
    pub fn new(files: impl Iterator<Item = &'a SourceFile>) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for file in files {
            by_name.entry(file.name()).or_default().push(file);
        }
        Self(by_name)
    }

    /// The file beside the includer, else the only one whose path ends so.
    fn resolve(&self, from: &SourceFile, include: &str) -> Option<&'a SourceFile> {
        let namesakes = self.0.get(include.rsplit('/').next()?)?;
        let (beside, suffix) = (from.beside(include), format!("/{include}"));
        let mut elsewhere =
            namesakes.iter().filter(|file| file.path.ends_with(&suffix) || file.path == include);
        let only = || elsewhere.next().filter(|_| elsewhere.next().is_none());
        namesakes.iter().find(|file| file.path == beside).or_else(only).copied()
    }
}

/// What one file can see.
pub struct Symbols<'a> {
    outlines: Vec<&'a Outline>,
    by_value: OnceLock<HashMap<String, bool>>,
}

impl<'a> Symbols<'a> {
    pub fn new(file: &'a SourceFile, headers: &Headers<'a>) -> Self {
        let mut files = vec![file];
        let mut seen = HashSet::from([&file.path]);
        let mut outlines = Vec::new();
        let mut next = 0;
        while let Some(&file) = files.get(next).filter(|_| next <= MAX_HEADERS) {
            next += 1;
            let Ok(outline) = file.outline() else { continue };
            let included =
                outline.includes.iter().filter_map(|include| headers.resolve(file, include));
            files.extend(included.filter(|header| seen.insert(&header.path)));
            outlines.push(outline);
        }
        Self { outlines, by_value: OnceLock::new() }
    }

    fn all(&self, name: &str) -> impl Iterator<Item = &'a Definition> {
        let definitions =
            self.outlines.iter().filter_map(move |outline| outline.definitions.get(name));
        definitions.flatten().take(MAX_DEFINITIONS + 1)
    }

    /// The definition of `name` or `scope::name` as seen from a function, if all that it could mean agree.
    pub fn lookup(&self, qualified: &str, from: &Function) -> Option<&'a Definition> {
        let mut parts = qualified.rsplit("::").map(str::trim);
        let (name, qualifier) = (parts.next()?, parts.next());
        if self.all(name).count() > MAX_DEFINITIONS {
            return None;
        }
        let path = from.path();
        let mut visible = self.all(name).filter(|definition| {
            match (scopes(&definition.scope).next(), qualifier) {
                (Some(scope), Some(qualifier)) => {
                    scope.name == qualifier && scope.template_names.is_empty()
                }
                (Some(scope), None) => !scope.is_class || path.contains(&scope.name.as_str()),
                (None, qualifier) => qualifier.is_none_or(str::is_empty),
            }
        });
        let first = visible.next()?;
        visible
            .all(|other| (other.meaning, &other.text) == (first.meaning, &first.text))
            .then_some(first)
    }

    /// The words in the body of the macro `name`.
    pub fn macro_words(&self, name: &str) -> impl Iterator<Item = &'a str> {
        let macros = self
            .all(name)
            .filter(|definition| matches!(definition.meaning, Meaning::Macro | Meaning::Other));
        macros.flat_map(|definition| words(&definition.text))
    }

    /// Whether `word` is the keyword, or a macro that holds it.
    pub fn spells(&self, word: &str, keyword: &str) -> bool {
        word == keyword || self.macro_words(word).any(|word| word == keyword)
    }

    /// Whether `name` is a function that is seen to take no reference through which it could change an argument.
    pub fn takes_values(&self, name: &str) -> bool {
        let by_value = self.by_value.get_or_init(|| {
            let mut by_value = HashMap::new();
            for Function { signature, .. } in
                self.outlines.iter().flat_map(|outline| &outline.functions)
            {
                let mut parameters = signature.parameters.iter();
                *by_value.entry(signature.name.clone()).or_insert(true) &= parameters
                    .all(|parameter| parameter.is_const || !parameter.type_name.contains('&'));
            }
            by_value
        });
        by_value.get(name) == Some(&true)
    }
}
