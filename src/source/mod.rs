//! An index of CUDA source text: where kernels are defined, what each file holds, and the hazards it shows.
//!
//! A file is split into `tokens`, its directives are read (`preprocess`) and its definitions found (`outline`); that is
//! enough to `place` a kernel. For the rest, each body is parsed (`syntax`) and followed (`walk`) into a `trace`, which
//! gives the `facts` and the `hazards`. The walks of host code give the `launches`, and those give the template
//! arguments and block sizes at which the `kernels` are walked.

mod allowance;
mod analyse;
mod bounds;
mod cuda_words;
mod declaration;
mod definition;
pub mod facts;
mod files;
mod gather;
mod gpu_test;
pub mod hazards;
mod kernels;
mod launched;
pub mod launches;
pub mod listing;
mod macros;
mod mentions;
mod op;
mod opt_in;
mod outline;
mod parsable;
mod place;
mod preprocess;
mod program;
mod scope;
mod signature;
mod sources;
mod symbols;
mod syntax;
mod template;
mod threads;
mod tokens;
mod trace;
mod types;
mod value;
mod walk;

pub use self::analyse::Scrutiny;
pub use self::files::{Position, SearchBudget, SourceFile, is_source_name};
pub use self::launched::{Instantiations, KernelMatch};
pub use self::place::KernelName;
pub use self::sources::Sources;

#[cfg(test)]
mod tests;
