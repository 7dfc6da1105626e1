//! Looks a name up in a file and in the headers it includes.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::definition::{Definition, Meaning};
use crate::files::SourceFile;
use crate::outline::{ANONYMOUS, FunctionDefinition, Outline};
use crate::scope::{self, Scope, scopes};
use crate::sources::{IncludePath, Sources};
use crate::syntax::Snippet;
use crate::tokens::words;

/// How many headers are followed from one file.
const MAX_HEADERS: usize = 128;
/// A name with more definitions than this means nothing certain.
pub const MAX_DEFINITIONS: usize = 64;
/// How many parsed fragments are kept for a file.
const MAX_FRAGMENTS: usize = 256;

/// The sources by file name, to resolve `#include` without an include path.
pub struct Headers<'a> {
    by_name: HashMap<&'a str, Vec<&'a SourceFile>>,
    include_path: IncludePath,
}

impl<'a> Headers<'a> {
    pub fn new(sources: &'a Sources) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for file in sources.files.iter().chain(&sources.headers) {
            by_name.entry(file.name()).or_default().push(file);
        }
        Self { by_name, include_path: sources.include_path }
    }

    /// The file beside the includer, else the only one whose path ends so.
    fn resolve(&self, from: &SourceFile, include: &str) -> Option<&'a SourceFile> {
        let beside = (self.include_path)(&from.path, include);
        let suffix = format!("/{include}");
        let mut elsewhere = Vec::new();
        for &file in self.by_name.get(include.rsplit('/').next()?)? {
            if file.path == beside {
                return Some(file);
            }
            if file.path.ends_with(&suffix) || file.path == include {
                elsewhere.push(file);
            }
        }
        if let [only] = elsewhere[..] { Some(only) } else { None }
    }
}

/// A function, and the file that defines it.
#[derive(Clone, Copy)]
pub struct Defined<'a> {
    pub file: &'a SourceFile,
    pub outline: &'a Outline,
    pub function: &'a FunctionDefinition,
}

/// Tells a function from all others: the path of its file, and the offset of its name.
pub type FunctionId<'a> = (&'a str, usize);

impl<'a> Defined<'a> {
    pub fn id(self) -> FunctionId<'a> {
        (&self.file.path, self.function.signature.at)
    }

    /// The body as the parser should see it.
    pub fn code(self) -> &'a str {
        self.outline.code.get(self.function.body.clone()).unwrap_or_default()
    }

    pub fn parse(self) -> Option<Snippet> {
        Snippet::block(self.code(), Some(self.function.body.start))
    }

    /// Qualified.
    pub fn name(self) -> String {
        /// Every fact repeats its function's name, so a longer one is cut short.
        const LONGEST: usize = 512;
        let mut name =
            [self.function.path(), vec![&self.function.signature.name]].concat().join("::");
        name.truncate(name.floor_char_boundary(LONGEST));
        name.shrink_to_fit();
        name
    }
}

/// All that bears one name. Each list ends after [`MAX_DEFINITIONS`], with one more to show that it was cut.
#[derive(Default)]
pub struct Named<'a> {
    pub definitions: Vec<&'a Definition>,
    pub functions: Vec<Defined<'a>>,
    pub classes: Vec<&'a Arc<Scope>>,
    /// Whether one of its functions or macros may hold a barrier.
    pub may_wait: OnceLock<bool>,
    /// Whether one of its functions asks which GPU there is.
    pub asks_the_gpu: OnceLock<bool>,
}

/// What one file can see.
pub struct Symbols<'a> {
    /// The file, then its headers.
    files: Vec<(&'a SourceFile, &'a Outline)>,
    by_name: Mutex<HashMap<String, Arc<Named<'a>>>>,
    fragments: Mutex<HashMap<String, Arc<Option<Snippet>>>>,
}

impl<'a> Symbols<'a> {
    pub fn new(file: &'a SourceFile, headers: &Headers<'a>) -> Self {
        let mut queue = vec![file];
        let mut seen = HashSet::from([&file.path]);
        let mut files = Vec::new();
        let mut next = 0;
        while let Some(&file) = queue.get(next).filter(|_| next <= MAX_HEADERS) {
            next += 1;
            let Ok(outline) = file.outline() else { continue };
            let included =
                outline.includes.iter().filter_map(|include| headers.resolve(file, include));
            queue.extend(included.filter(|header| seen.insert(&header.path)));
            files.push((file, outline));
        }
        Self { files, by_name: Mutex::default(), fragments: Mutex::default() }
    }

    pub fn named(&self, name: &str) -> Arc<Named<'a>> {
        let mut by_name = self.by_name.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(named) = by_name.get(name) {
            return named.clone();
        }
        let mut named = Named::default();
        for &(file, outline) in &self.files {
            let definitions = outline.definitions.get(name).into_iter().flatten();
            named
                .definitions
                .extend(definitions.take(MAX_DEFINITIONS + 1 - named.definitions.len()));
            for function in
                outline.functions_named(name).take(MAX_DEFINITIONS + 1 - named.functions.len())
            {
                named.functions.push(Defined { file, outline, function });
            }
            for class in outline.classes_named(name).take(MAX_DEFINITIONS + 1 - named.classes.len())
            {
                named.classes.push(&class.scope);
            }
        }
        let named = Arc::new(named);
        by_name.insert(name.into(), named.clone());
        named
    }

    /// The definition of `name` or `qualifier::name` as seen from inside the scopes of `from`, if all that it could mean agree.
    pub fn lookup(
        &self,
        name: &str,
        qualifier: Option<&str>,
        from: &[&str],
    ) -> Option<&'a Definition> {
        let named = self.named(name);
        let mut visible = nearest(&named.definitions, qualifier, from, |found| &found.scope);
        if qualifier.is_none() {
            visible.extend(named.definitions.iter().filter(|found| found.macro_at.is_some()));
        }
        let (&first, others) = visible.split_first()?;
        for other in others {
            if other.meaning != first.meaning || other.text != first.text {
                return None;
            }
        }
        Some(first)
    }
    /// The one macro of this name that takes arguments.
    pub fn macro_with_arguments(&self, name: &str) -> Option<&'a Definition> {
        self.lookup(name, None, &[]).filter(|found| found.meaning == Meaning::MacroWithArguments)
    }

    /// The words in the body of the macro `name`.
    pub fn macro_words(&self, name: &str) -> Vec<&'a str> {
        let named = self.named(name);
        let macros = named.definitions.iter().filter(|definition| definition.macro_at.is_some());
        macros.flat_map(|definition| words(&definition.text)).collect()
    }

    /// Whether `word` is the keyword, or a macro that holds it.
    pub fn spells(&self, word: &str, keyword: &str) -> bool {
        word == keyword || self.macro_words(word).contains(&keyword)
    }

    /// Whether `name` is a function that is seen to take no reference through which it could change an argument.
    pub fn takes_values(&self, name: &str) -> bool {
        let functions = &self.named(name).functions;
        let mut parameters =
            functions.iter().flat_map(|found| &found.function.signature.parameters);
        (1..=MAX_DEFINITIONS).contains(&functions.len()) && !parameters.any(|one| one.is_output())
    }

    /// Whether a class stands for dynamic shared memory, as the usual `SharedMemory<T>` does.
    pub fn wraps_shared_memory(&self, class: &str) -> bool {
        self.files.iter().any(|(_, outline)| outline.shared_wrappers.contains(class))
    }

    /// Parses a block that has no place in a file, such as the expansion of a macro.
    pub fn fragment(&self, block: &str) -> Arc<Option<Snippet>> {
        let mut fragments = self.fragments.lock().unwrap_or_else(PoisonError::into_inner);
        if fragments.len() == MAX_FRAGMENTS {
            fragments.clear();
        }
        fragments.entry(block.into()).or_insert_with(|| Arc::new(Snippet::fragment(block))).clone()
    }

    /// Frees what was kept for speed.
    pub fn forget(&self) {
        *self.fragments.lock().unwrap_or_else(PoisonError::into_inner) = HashMap::new();
        *self.by_name.lock().unwrap_or_else(PoisonError::into_inner) = HashMap::new();
    }
}

/// Of these namesakes, those that a name with this qualifier means from inside the scopes of `from`.
/// A `using` may bring in any namespace, so all are kept unless some lie in a scope around `from`.
pub fn nearest<'s, T: Copy>(
    namesakes: &[T],
    qualifier: Option<&str>,
    from: &[&str],
    scope_of: impl Fn(T) -> &'s Option<Arc<Scope>>,
) -> Vec<T> {
    if namesakes.len() > MAX_DEFINITIONS {
        return Vec::new();
    }
    let mut visible = Vec::new();
    let mut deepest = 0;
    for &found in namesakes {
        let mut path = scope::path(scope_of(found));
        path.retain(|&name| name != ANONYMOUS);
        let in_class = scopes(scope_of(found)).next().is_some_and(|scope| scope.is_class);
        let is_visible = match (path.last(), qualifier) {
            (Some(&scope), Some(qualifier)) => scope == qualifier,
            (Some(scope), None) => !in_class || from.contains(scope),
            (None, qualifier) => qualifier.is_none_or(str::is_empty),
        };
        if is_visible {
            let around = from.iter().filter(|&&name| name != ANONYMOUS).take(path.len());
            let depth = if around.eq(&path) { path.len() } else { 0 };
            if depth > deepest {
                deepest = depth;
                visible.clear();
            }
            if depth == deepest {
                visible.push(found);
            }
        }
    }
    visible
}
