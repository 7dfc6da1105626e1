//! Which compiled kernels a launch in the source can mean.

use std::collections::HashMap;

use super::facts::identifier;
use super::files::SourceFile;
use super::launches::{Instance, Launch};
use super::outline::ANONYMOUS;
use super::place::{DefinitionSite, KernelName, may_be_in, number};
use super::template::{Argument, Segment};
use super::types::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelMatch {
    No,
    /// It, or another that is possible too, such as another instantiation.
    Possible,
    /// Several files define a kernel just like it, and the binary does not say whose it is.
    Doubtful,
}

impl Launch {
    /// Whether this launch, made in `file`, starts some instantiation of a kernel of its identifier that has these definitions.
    pub fn targets(
        &self,
        file: &SourceFile,
        kernel: &KernelName,
        definitions: &[DefinitionSite],
    ) -> KernelMatch {
        let parts = |name: &'_ str| -> Vec<String> {
            let named = name
                .split("::")
                .map(str::trim)
                .filter(|part| !part.is_empty() && *part != ANONYMOUS);
            named.map(str::to_owned).collect()
        };
        let (compiled, written) = (parts(&kernel.qualified), parts(&self.kernel));
        // An `extern "C"` kernel has lost its namespace.
        let omitted =
            compiled.strip_suffix(&written[..]).or(kernel.parameters.is_none().then_some(&[]));
        let Some(omitted) = omitted.filter(|_| may_be_in(file, kernel)) else {
            return KernelMatch::No;
        };
        let has_own = file.outline().is_ok_and(|outline| {
            outline
                .functions_named(identifier(&self.kernel))
                .any(|function| function.signature.may_be_kernel())
        });
        match definitions.split_first() {
            None if !has_own && parts(&self.function).starts_with(omitted) => KernelMatch::Possible,
            None => KernelMatch::No,
            Some((first, others))
                if others.iter().any(|other| other.file.path != first.file.path) =>
            {
                KernelMatch::Doubtful
            }
            Some((first, _)) if has_own && first.file.path != file.path => KernelMatch::No,
            Some(_) => KernelMatch::Possible,
        }
    }
}

/// The instantiations of one template by their arguments, so that a launch is not held against each.
#[derive(Default)]
pub struct Instantiations {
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
    pub fn add(&mut self, kernel: &KernelName) {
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
    pub fn candidates(&self, instance: &Instance) -> Vec<usize> {
        let with =
            |position, key| self.by_argument.get(&(position, key)).map_or(&[][..], Vec::as_slice);
        let narrowed =
            instance.arguments.iter().enumerate().filter_map(|(at, argument)| match argument {
                Argument::Number(value) => Some([
                    with(at, ArgumentKey::Number(Some(*value))),
                    with(at, ArgumentKey::Number(None)),
                ]),
                Argument::Type(written) => {
                    Some([with(at, ArgumentKey::Type(written.base.clone())), &[]])
                }
                Argument::Unknown => None,
            });
        let fewest = narrowed.min_by_key(|lists| lists[0].len() + lists[1].len());
        fewest.map_or_else(|| (0..self.count).collect(), |lists| lists.concat())
    }
}

impl Launch {
    /// The same for the launches of one file of which `targets` says the same.
    pub fn target_key(&self) -> (&str, &str) {
        (&self.kernel, self.function.rsplit_once("::").map_or("", |(scope, _)| scope))
    }
}

impl Instance {
    pub fn may_instantiate(&self, kernel: &KernelName) -> bool {
        self.arguments.len() <= kernel.template_arguments.len()
            && may_be(&self.arguments, &kernel.template_arguments)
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
