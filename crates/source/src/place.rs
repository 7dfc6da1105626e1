//! Finds the definition that a compiled kernel came from. In doubt it finds nothing.
//!
//! For `ops::scale<float, 4>(float*)`, the candidates are the kernels called `scale` in a namespace
//! `ops`. Those whose template or parameters cannot give that name are dropped. If one is left, it is
//! the place. A kernel such as `cutlass::Kernel<Gemm>`, which the sources do not define, is placed on
//! the class that it wraps.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use crate::files::{Position, SourceFile};
use crate::outline::{ANONYMOUS, ClassDefinition, FunctionDefinition, Outline};
use crate::scope;
use crate::signature::Signature;
use crate::sources::Sources;
use crate::tokens::{code_tokens, is_macro_name, list_items, top_level, words};
use crate::types::Type;

/// A compiled kernel's demangled name, in parts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct KernelName {
    /// Without template arguments; an anonymous namespace reads `(anonymous namespace)`.
    pub qualified: String,
    pub template_arguments: Vec<String>,
    /// `None` if the name is not mangled, as under `extern "C"`.
    pub parameters: Option<Vec<String>>,
    /// The translation unit as a mangled name spells it, such as `id_cu`.
    pub file_hint: Option<String>,
}

impl KernelName {
    /// `arguments` and `parameters` are the texts between the brackets.
    pub fn new(
        qualified: String,
        arguments: Option<&str>,
        parameters: Option<&str>,
        file_hint: Option<&str>,
    ) -> Self {
        Self {
            qualified,
            template_arguments: arguments
                .map(|list| list_items(&code_tokens(list)))
                .unwrap_or_default(),
            parameters: parameters.map(|list| list_items(&code_tokens(list))),
            file_hint: file_hint.map(Into::into),
        }
    }
}

/// Where the name stands in a definition.
#[derive(Clone, Copy)]
pub struct DefinitionSite<'a> {
    pub file: &'a SourceFile,
    pub position: Position,
}

/// The definitions that bear one name.
#[derive(Default)]
struct Namesakes<'a> {
    kernels: Vec<Candidate<'a>>,
    classes: Vec<(&'a SourceFile, &'a Outline, &'a ClassDefinition)>,
    /// Definitions that have no line of their own to give.
    unseen: Vec<&'a Signature>,
    /// A file that could not be outlined mentions the name.
    unread: bool,
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    file: &'a SourceFile,
    outline: &'a Outline,
    function: &'a FunctionDefinition,
}

impl<'a> Candidate<'a> {
    fn place(self) -> DefinitionSite<'a> {
        DefinitionSite { file: self.file, position: self.file.position(self.function.signature.at) }
    }
}

type DefinitionIndex<'a> = HashMap<&'a str, Namesakes<'a>>;

impl Sources {
    /// The one definition of each kernel, where that is certain.
    pub fn place(&self, kernels: &[KernelName]) -> Vec<Option<DefinitionSite<'_>>> {
        let index = self.index(kernels);
        kernels.par_iter().map(|kernel| place(kernel, &index)).collect()
    }

    /// All the definitions that each kernel may have come from.
    pub(crate) fn definitions(&self, kernels: &[KernelName]) -> Vec<Vec<DefinitionSite<'_>>> {
        let index = self.index(kernels);
        let fitting = kernels.par_iter().map(|kernel| choose(kernel, in_scope(kernel, &index)));
        fitting.map(|found| found.into_iter().map(Candidate::place).collect()).collect()
    }

    /// Only files that mention one of the names are outlined.
    fn index(&self, kernels: &[KernelName]) -> DefinitionIndex<'_> {
        let mut wanted: HashSet<String> = HashSet::new();
        for kernel in kernels {
            wanted.insert(split_path(&kernel.qualified).1.into());
            if let Some(class) = wrapped_class(kernel) {
                wanted.insert(split_path(&class).1.into());
            }
        }
        let files = self.files.par_iter().chain(&self.headers);
        let outlined: Vec<_> = files
            .filter_map(|file| {
                let words = Vec::from_iter(words(&file.text).filter(|word| wanted.contains(*word)));
                (!words.is_empty()).then(|| (file, words, file.outline()))
            })
            .collect();

        let mut index = DefinitionIndex::new();
        for (file, words, outline) in outlined {
            for word in words {
                index.entry(word).or_default().unread |= outline.is_err();
            }
            let Ok(outline) = outline else { continue };
            for function in &outline.functions {
                if function.signature.may_be_kernel()
                    && let Some(namesakes) = index.get_mut(function.signature.name.as_str())
                {
                    namesakes.kernels.push(Candidate { file, outline, function });
                }
            }
            for signature in &outline.unseen_kernels {
                if let Some(namesakes) = index.get_mut(signature.name.as_str()) {
                    namesakes.unseen.push(signature);
                }
            }
            for class in &outline.classes {
                if let Some(namesakes) = index.get_mut(class.scope.name.as_str()) {
                    namesakes.classes.push((file, outline, class));
                }
            }
        }
        index
    }
}

/// The kernels of that name in that namespace.
fn in_scope<'a>(kernel: &KernelName, index: &DefinitionIndex<'a>) -> Vec<Candidate<'a>> {
    let (path, name) = split_path(&kernel.qualified);
    let Some(namesakes) = index.get(name) else { return Vec::new() };
    let mut candidates = namesakes.kernels.clone();
    // An `extern "C"` kernel has lost its namespace.
    if kernel.parameters.is_some() {
        candidates.retain(|found| same_path(&found.function.path(), &path, found.outline));
    }
    candidates
}

fn may_take_parameters_of(signature: &Signature, kernel: &KernelName) -> bool {
    match &kernel.parameters {
        Some(compiled) => {
            compiled.len() == signature.parameters.len() || has_loose_parameters(signature)
        }
        None => true,
    }
}

fn place<'a>(kernel: &KernelName, index: &DefinitionIndex<'a>) -> Option<DefinitionSite<'a>> {
    if let Some(namesakes) = index.get(split_path(&kernel.qualified).1)
        && (namesakes.unread
            || namesakes.unseen.iter().any(|it| may_take_parameters_of(it, kernel)))
    {
        return None;
    }
    let candidates = in_scope(kernel, index);
    if !candidates.is_empty() {
        return match choose(kernel, candidates)[..] {
            [only] => Some(only.place()),
            _ => None,
        };
    }
    let class = wrapped_class(kernel)?;
    let (path, name) = split_path(&class);
    let mut classes = index.get(name)?.classes.clone();
    classes.retain(|(file, outline, class)| {
        same_path(&scope::path(&class.scope.outer), &path, outline) && may_be_in(file, kernel)
    });
    match classes[..] {
        [(file, _, class)] => Some(DefinitionSite { file, position: file.position(class.at) }),
        _ => None,
    }
}

fn split_path(qualified: &str) -> (Vec<&str>, &str) {
    let mut path: Vec<&str> = qualified.split("::").collect();
    let name = path.pop().unwrap_or_default();
    (path, name)
}

/// The qualified name of `T` in a kernel of the form `wrapper<T>`.
fn wrapped_class(kernel: &KernelName) -> Option<String> {
    let [argument] = &kernel.template_arguments[..] else {
        return None;
    };
    // A wrapper takes the class, or its `Params`, by value; `fill<Pixel>(Pixel*)` is no wrapper.
    if kernel.parameters.iter().flatten().any(|parameter| Type::of(parameter).pointers > 0) {
        return None;
    }
    let tokens = code_tokens(argument);
    let mut class = String::new();
    for at in top_level(&tokens) {
        let token = &tokens[at];
        match token.text {
            "<" => {}
            "(" if argument[token.at..].starts_with(ANONYMOUS) => class += ANONYMOUS,
            text if token.is_word() || text == "::" => class += text,
            _ => return None,
        }
    }
    Some(class)
}

/// A macro such as `MY_NAMESPACE` may stand for any name.
fn same_namespace(written: &str, compiled: &str) -> bool {
    written == compiled || is_macro_name(written) && written.contains('_') && compiled != ANONYMOUS
}
fn same_path(written: &[&str], compiled: &[&str], outline: &Outline) -> bool {
    if !outline.hidden_namespaces && written.len() != compiled.len() {
        return false;
    }
    // The compiled path may have more names between those that are written.
    let mut rest = compiled.iter();
    written.iter().all(|written| rest.any(|compiled| same_namespace(written, compiled)))
}

/// A header may be part of any translation unit; a `.cu` file only of its own.
pub(crate) fn may_be_in(file: &SourceFile, kernel: &KernelName) -> bool {
    kernel.file_hint.is_none() || is_hinted(file, kernel) || !file.path.ends_with(".cu")
}

fn is_hinted(file: &SourceFile, kernel: &KernelName) -> bool {
    kernel.file_hint.as_ref().is_some_and(|hint| {
        *hint == file.name().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
    })
}

fn choose<'a>(kernel: &KernelName, mut candidates: Vec<Candidate<'a>>) -> Vec<Candidate<'a>> {
    candidates
        .retain(|found| may_be_in(found.file, kernel) && fits(&found.function.signature, kernel));
    prefer(&mut candidates, |found| is_hinted(found.file, kernel));
    prefer(&mut candidates, |found| spells_namespace(found, kernel));
    prefer(&mut candidates, |found| is_its_specialisation(found, kernel));
    // Overloads that differ in a class: one that names the compiled class beats one that names another.
    for (index, compiled) in kernel.parameters.iter().flatten().enumerate() {
        let compiled = Type::of(compiled).base;
        if candidates.len() > 1
            && candidates
                .iter()
                .any(|found| parameter_class(found, index).as_ref() == Some(&compiled))
        {
            candidates
                .retain(|found| parameter_class(found, index).is_none_or(|it| it == compiled));
        }
    }
    candidates
}

fn prefer(candidates: &mut Vec<Candidate>, is_better: impl Fn(&Candidate) -> bool) {
    if candidates.iter().any(&is_better) {
        candidates.retain(is_better);
    }
}

/// A namespace may be named by a macro whose default this file gives.
fn spells_namespace(found: &Candidate, kernel: &KernelName) -> bool {
    let (path, _) = split_path(&kernel.qualified);
    for (written, compiled) in found.function.path().into_iter().zip(path) {
        let mut defaults = found.outline.definitions.get(written).into_iter().flatten();
        if written != compiled && !defaults.any(|default| default.text == compiled) {
            return false;
        }
    }
    true
}

fn is_its_specialisation(found: &Candidate, kernel: &KernelName) -> bool {
    let written = &found.function.signature.specialisation;
    let mut pairs = written.iter().zip(&kernel.template_arguments);
    !written.is_empty()
        && pairs.all(|(written, compiled)| same_argument(written, compiled) == Some(true))
}

/// The type of a parameter, if it is a class that the file defines.
fn parameter_class(found: &Candidate, index: usize) -> Option<String> {
    let signature = &found.function.signature;
    let written = Type::of(&signature.parameters.get(index)?.type_name).base;
    found.outline.classes_named(&written).next()?;
    if template_index(signature, &written).is_some() || has_loose_parameters(signature) {
        return None;
    }
    Some(written)
}

fn template_index(signature: &Signature, name: &str) -> Option<usize> {
    signature
        .template
        .iter()
        .flatten()
        .position(|parameter| parameter.name.as_deref() == Some(name))
}

/// A pack, a macro or an `#if` hides how many parameters there are.
fn has_loose_parameters(signature: &Signature) -> bool {
    signature.doubtful_parameters
        || signature.parameters.iter().any(|parameter| {
            let leading = parameter.type_name.split(['(', ' ']).next().unwrap_or_default();
            parameter.type_name.contains("...")
                || (parameter.name.is_none() && is_macro_name(leading))
        })
}

/// False only if this definition cannot have given that kernel.
fn fits(signature: &Signature, kernel: &KernelName) -> bool {
    let Some(parameters) = &kernel.parameters else {
        return signature.template.is_none();
    };
    let arguments = &kernel.template_arguments;
    template_fits(signature, arguments)
        && (has_loose_parameters(signature) || parameters_fit(signature, arguments, parameters))
}

fn has_pack(signature: &Signature) -> bool {
    signature.template.iter().flatten().any(|parameter| parameter.is_pack)
}

fn template_fits(signature: &Signature, arguments: &[String]) -> bool {
    match &signature.template {
        None => arguments.is_empty(),
        Some(_) if has_pack(signature) => true,
        Some(template) if template.is_empty() => {
            let mut pairs = signature.specialisation.iter().zip(arguments);
            !arguments.is_empty()
                && pairs.all(|(written, compiled)| same_argument(written, compiled) != Some(false))
        }
        Some(template) => {
            let mut pairs = template.iter().zip(arguments);
            template.len() == arguments.len()
                && pairs.all(|(written, compiled)| !written.is_type || number(compiled).is_none())
        }
    }
}

fn parameters_fit(signature: &Signature, arguments: &[String], parameters: &[String]) -> bool {
    if signature.parameters.len() != parameters.len() {
        return false;
    }
    for (written, compiled) in signature.parameters.iter().zip(parameters) {
        let mut written = Type::of(&written.full_type());
        if !written.scoped
            && let Some(index) = template_index(signature, &written.base)
        {
            if has_pack(signature) || index >= arguments.len() {
                continue;
            }
            let argument = Type::of(&arguments[index]);
            written.base = argument.base;
            written.pointers += argument.pointers;
        }
        if same_type(&written, &Type::of(compiled)) == Some(false) {
            return false;
        }
    }
    true
}

/// `None` where an alias could make them the same.
fn same_type(written: &Type, compiled: &Type) -> Option<bool> {
    if written.base == compiled.base && written.pointers == compiled.pointers {
        Some(true)
    } else if written.pointers > compiled.pointers
        || written.base_size().is_some()
        || written.base == "void"
    {
        Some(false)
    } else {
        None
    }
}

fn same_argument(written: &str, compiled: &str) -> Option<bool> {
    match (number(written), number(compiled)) {
        (Some(written), Some(compiled)) => Some(written == compiled),
        (None, None) if !written.contains('<') => {
            same_type(&Type::of(written), &Type::of(compiled))
        }
        _ => None,
    }
}

/// The value of a template argument such as `8`, `8u`, `(Mode)1` or `true`.
pub(crate) fn number(argument: &str) -> Option<i64> {
    let digits = argument
        .strip_prefix('(')
        .and_then(|cast| cast.rsplit_once(')'))
        .map_or(argument, |(_, digits)| digits);
    match digits.trim() {
        "true" => Some(1),
        "false" => Some(0),
        digits => digits.trim_end_matches(['u', 'l', 'U', 'L']).parse().ok(),
    }
}
