//! Which compiled kernels a launch in the source can mean.

use super::facts::Launch;
use super::files::SourceFile;
use super::outline::ANONYMOUS;
use super::place::{KernelName, Place, is_kernel_named, may_be_in, number, same_argument};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    No,
    /// It, or another that is possible too, such as another instantiation.
    Possible,
    /// Several files define a kernel just like it, and the binary does not say whose it is.
    Doubtful,
}

impl Launch {
    /// Whether this launch, made in `file`, starts a kernel of its identifier that has these definitions.
    pub fn targets(&self, file: &SourceFile, kernel: &KernelName, definitions: &[Place]) -> Target {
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
        let Some(omitted) =
            omitted.filter(|_| may_be_in(file, kernel) && self.may_instantiate(kernel))
        else {
            return Target::No;
        };
        let has_own = file.outline().is_ok_and(|outline| {
            outline
                .functions
                .iter()
                .any(|function| is_kernel_named(function, self.kernel_identifier()))
        });
        match definitions.split_first() {
            None if !has_own && parts(&self.function).starts_with(omitted) => Target::Possible,
            None => Target::No,
            Some((first, others))
                if others.iter().any(|other| other.file.path != first.file.path) =>
            {
                Target::Doubtful
            }
            Some((first, _)) if has_own && first.file.path != file.path => Target::No,
            Some(_) => Target::Possible,
        }
    }

    fn may_instantiate(&self, kernel: &KernelName) -> bool {
        let mut pairs = self.template_arguments.iter().zip(&kernel.template_arguments);
        self.template_arguments.len() <= kernel.template_arguments.len()
            && pairs.all(|(written, compiled)| match written.value.zip(number(compiled)) {
                Some((written, compiled)) => written == compiled,
                None => same_argument(&written.text, compiled) != Some(false),
            })
    }
}
