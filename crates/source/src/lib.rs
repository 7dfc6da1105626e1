//! Finds kernels, launches and hazards in CUDA source text, with no compiler and no include path.
//!
//! This crate is a part of cudagate and changes with it. It opens no file: the caller gives it text.
//!
//! ```
//! use cudagate_source::{AnalysisMode, SourceFile, Sources};
//!
//! let text = "const int N = 64; void run() { scale<<<1, 2 * N>>>(); }";
//! let sources = Sources::new(vec![SourceFile::new("a.cu".into(), text.into())], |_, it| it.into());
//! let listing = sources.analyse(AnalysisMode::Launches).remove(0).unwrap();
//! assert_eq!(listing.launches[0].block.value, Some([128, 1, 1]));
//! ```
//!
//! A file is split into `tokens`, its directives are read (`preprocess`) and its definitions found
//! (`outline`). That is enough to `place` a kernel. For the rest, each body is parsed (`syntax`) and
//! followed (`walk`) into a `trace`, which gives the `facts` and the `hazards`. The walks of host code
//! give the `launches`, and those give the template arguments and block sizes at which the `kernels`
//! are walked.

mod analyse;
mod bounds;
mod budget;
mod cuda_words;
mod declaration;
mod definition;
mod facts;
mod files;
mod gather;
mod gpu_test;
mod hazards;
mod kernels;
mod launched;
mod launches;
mod listing;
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

// What goes in.
pub use analyse::AnalysisMode;
pub use files::{Position, SourceFile, is_source_name};
pub use place::KernelName;
pub use sources::Sources;

// What comes out.
pub use facts::{Access, Folded, FunctionFacts, Pattern, identifier};
pub use hazards::{Hazard, HazardKind, Padding};
pub use launched::CompiledKernels;
pub use launches::{Instance, Launch, SkipReason, Unchecked};
pub use listing::{Listing, Summary};
pub use place::DefinitionSite;

#[cfg(test)]
mod tests;
