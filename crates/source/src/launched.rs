//! Which compiled kernels a launch in the source can mean.
//!
//! `scale<float, N><<<g, b>>>(x)` with `N` unknown may start `scale<float, 4>` or `scale<float, 8>`, but
//! not `scale<int, 4>`, nor a `scale` that another file keeps to itself.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::facts::identifier;
use crate::files::SourceFile;
use crate::launches::{Instance, Launch};
use crate::outline::ANONYMOUS;
use crate::place::{DefinitionSite, KernelName, may_be_in, number};
use crate::sources::Sources;
use crate::template::{Argument, Segment};
use crate::types::Type;

/// The kernels of one binary. `T` is what the caller knows each by.
pub struct CompiledKernels<'a, T> {
    by_identifier: HashMap<String, (Vec<Compiled<'a, T>>, Instantiations)>,
    answers: BTreeMap<Question<'a>, Option<Arc<[T]>>>,
}

struct Compiled<'a, T> {
    tag: T,
    name: KernelName,
    definitions: Vec<DefinitionSite<'a>>,
}

/// All of a launch that decides which kernels it may start.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Question<'a> {
    path: &'a str,
    scope: &'a str,
    kernel: &'a str,
    arguments: &'a [Argument],
}

enum KernelMatch {
    No,
    /// It, or another that is possible too, such as another instantiation.
    Possible,
    /// Several files define a kernel just like it, and the binary does not say whose it is.
    Doubtful,
}

impl Sources {
    /// Ties the kernels of each binary to their definitions.
    pub fn compiled_kernels<T>(
        &self,
        binaries: Vec<Vec<(T, KernelName)>>,
    ) -> Vec<CompiledKernels<'_, T>> {
        let names = Vec::from_iter(binaries.iter().flatten().map(|(_, name)| name.clone()));
        let mut definitions = self.definitions(&names).into_iter();
        let mut all = Vec::new();
        for binary in binaries {
            let mut kernels =
                CompiledKernels { by_identifier: HashMap::new(), answers: BTreeMap::new() };
            for ((tag, name), definitions) in binary.into_iter().zip(&mut definitions) {
                let entry = kernels.by_identifier.entry(identifier(&name.qualified).into());
                let (namesakes, instantiations) = entry.or_default();
                instantiations.add(&name);
                namesakes.push(Compiled { tag, name, definitions });
            }
            all.push(kernels);
        }
        all
    }
}

impl<'a, T: Clone> CompiledKernels<'a, T> {
    /// The kernels of which this instance of a launch starts one. Launches that may start the same
    /// ones share the list. `None` if one of them may come from any of several files.
    pub fn started_by(
        &mut self,
        file: &'a SourceFile,
        launch: &'a Launch,
        instance: &'a Instance,
    ) -> Option<Arc<[T]>> {
        let question = Question {
            path: &file.path,
            scope: launch.function.rsplit_once("::").map_or("", |(scope, _)| scope),
            kernel: &launch.kernel,
            arguments: &instance.arguments,
        };
        if let Some(answer) = self.answers.get(&question) {
            return answer.clone();
        }
        let answer = self.search(file, launch, instance).map(Arc::from);
        self.answers.insert(question, answer.clone());
        answer
    }

    fn search(&self, file: &SourceFile, launch: &Launch, instance: &Instance) -> Option<Vec<T>> {
        let mut started = Vec::new();
        let Some((namesakes, instantiations)) = self.by_identifier.get(identifier(&launch.kernel))
        else {
            return Some(started);
        };
        for index in instantiations.candidates(instance) {
            let Compiled { tag, name, definitions } = &namesakes[index];
            let compiled = &name.template_arguments;
            if instance.arguments.len() > compiled.len() || !may_be(&instance.arguments, compiled) {
                continue;
            }
            match kernel_match(launch, file, name, definitions) {
                KernelMatch::Doubtful => return None,
                KernelMatch::Possible => started.push(tag.clone()),
                KernelMatch::No => {}
            }
        }
        Some(started)
    }
}

fn named_parts(name: &str) -> Vec<&str> {
    name.split("::").map(str::trim).filter(|part| !part.is_empty() && *part != ANONYMOUS).collect()
}

/// Whether a launch made in `file` starts some instantiation of a kernel that has these definitions.
fn kernel_match(
    launch: &Launch,
    file: &SourceFile,
    kernel: &KernelName,
    definitions: &[DefinitionSite],
) -> KernelMatch {
    let compiled = named_parts(&kernel.qualified);
    let omitted = match compiled.strip_suffix(&named_parts(&launch.kernel)[..]) {
        Some(omitted) => omitted,
        // An `extern "C"` kernel has lost its namespace.
        None if kernel.parameters.is_none() => &[],
        None => return KernelMatch::No,
    };
    if !may_be_in(file, kernel) {
        return KernelMatch::No;
    }
    let has_own = file.outline().is_ok_and(|outline| {
        outline.functions_named(identifier(&launch.kernel)).any(|it| it.signature.may_be_kernel())
    });
    match definitions.split_first() {
        None if !has_own && named_parts(&launch.function).starts_with(omitted) => {
            KernelMatch::Possible
        }
        None => KernelMatch::No,
        Some((first, others)) if others.iter().any(|other| other.file.path != first.file.path) => {
            KernelMatch::Doubtful
        }
        Some((first, _)) if has_own && first.file.path != file.path => KernelMatch::No,
        Some(_) => KernelMatch::Possible,
    }
}
/// The instantiations of one template by their arguments, so that a launch is not held against each.
#[derive(Default)]
struct Instantiations {
    count: usize,
    /// By the position of an argument, and by its value or its type.
    by_argument: HashMap<(usize, ArgumentKey), Vec<usize>>,
}

#[derive(PartialEq, Eq, Hash)]
enum ArgumentKey {
    /// `None` for what is no number, and so may be any.
    Number(Option<i64>),
    Type(String),
}

impl Instantiations {
    fn add(&mut self, kernel: &KernelName) {
        for (position, argument) in kernel.template_arguments.iter().enumerate() {
            for key in
                [ArgumentKey::Number(number(argument)), ArgumentKey::Type(Type::of(argument).base)]
            {
                self.by_argument.entry((position, key)).or_default().push(self.count);
            }
        }
        self.count += 1;
    }

    /// The indexes of those that an instance may start, and of some others.
    fn candidates(&self, instance: &Instance) -> Vec<usize> {
        let mut fewest: Option<[&[usize]; 2]> = None;
        for (at, argument) in instance.arguments.iter().enumerate() {
            let lists = match argument {
                Argument::Number(value) => [
                    self.with(at, ArgumentKey::Number(Some(*value))),
                    self.with(at, ArgumentKey::Number(None)),
                ],
                Argument::Type(written) => {
                    [self.with(at, ArgumentKey::Type(written.base.clone())), &[]]
                }
                Argument::Unknown => continue,
            };
            if fewest.is_none_or(|[a, b]| lists[0].len() + lists[1].len() < a.len() + b.len()) {
                fewest = Some(lists);
            }
        }
        match fewest {
            Some(lists) => lists.concat(),
            None => (0..self.count).collect(),
        }
    }

    fn with(&self, position: usize, key: ArgumentKey) -> &[usize] {
        self.by_argument.get(&(position, key)).map_or(&[], Vec::as_slice)
    }
}
/// False only if some argument differs from the one in a demangled name.
fn may_be(arguments: &[Argument], compiled: &[String]) -> bool {
    arguments.iter().zip(compiled).all(|(argument, compiled)| match argument {
        Argument::Unknown => true,
        Argument::Number(written) => number(compiled).is_none_or(|compiled| compiled == *written),
        Argument::Type(written) => {
            let inner = || Segment::path(compiled)?.pop()?.arguments;
            let plain = Type::of(compiled);
            (&plain.base, plain.pointers) == (&written.base, written.pointers)
                && (written.arguments.is_empty()
                    || inner().is_none_or(|inner| may_be(&written.arguments, &inner)))
        }
    })
}
