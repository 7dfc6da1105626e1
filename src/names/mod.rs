//! Demangling, and a kernel's identity across builds.

mod demangle;
#[cfg(feature = "cli")]
mod identity;
mod interner;
mod module_id;
#[cfg(feature = "cli")]
pub(crate) mod readable;
mod rehearsal;

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

pub(crate) use demangle::DemanglingBudget;
#[cfg(fuzzing)]
pub(crate) use demangle::rehearsal_agrees;
#[cfg(feature = "cli")]
pub(crate) use demangle::{MAX_DEMANGLED_BYTES, MAX_DEPTH};
#[cfg(feature = "cli")]
pub(crate) use identity::Identity;
pub(crate) use interner::Interner;
pub(crate) use module_id::source_file;

/// The longest real name seen is 2,489 bytes.
pub(crate) const MAX_NAME_BYTES: usize = 64 * 1024;

/// A function's symbol. Cheap to clone; demangled at most once, when first asked.
#[derive(Clone)]
pub struct Name {
    symbol: Arc<Symbol>,
    /// Kept outside the shared part, so that a map can grow without visiting every symbol.
    hash: u64,
}

struct Symbol {
    mangled: Box<str>,
    #[cfg(feature = "cli")]
    is_cub_placeholder: bool,
    budget: DemanglingBudget,
    demangled: OnceLock<Result<Box<str>, demangle::DemangleError>>,
    #[cfg(feature = "cli")]
    template: OnceLock<Box<str>>,
    #[cfg(feature = "cli")]
    identity: OnceLock<Identity>,
}

impl Name {
    /// The symbol as it stands in the image.
    pub fn mangled(&self) -> &str {
        &self.symbol.mangled
    }

    /// The C++ name with its template arguments and parameters, without a return type.
    /// A symbol that does not demangle is given as it is. So is one built to stall the
    /// demangler: the names of one file share a fixed number of steps beyond their own.
    pub fn demangled(&self) -> &str {
        let symbol = demangle::undecorated(self.mangled());
        self.symbol
            .demangled
            .get_or_init(|| demangle::demangle(symbol, &self.symbol.budget))
            .as_deref()
            .unwrap_or(symbol)
    }
}

#[cfg(feature = "cli")]
impl Name {
    /// Whether demangling was tried and stopped at one of its limits.
    pub(crate) fn exceeded_demangling_limit(&self) -> bool {
        matches!(self.symbol.demangled.get(), Some(Err(demangle::DemangleError::Limit)))
    }

    /// The qualified name without arguments, anonymous namespaces or library versions.
    pub(crate) fn template(&self) -> &str {
        self.symbol.template.get_or_init(|| identity::template(self).into())
    }

    pub(crate) fn identity(&self) -> Identity {
        *self.symbol.identity.get_or_init(|| self.digest())
    }

    /// The last part of the qualified name.
    pub(crate) fn identifier(&self) -> &str {
        self.template().rsplit("::").next().unwrap_or_default()
    }

    /// CUB puts this kernel, which does nothing, in every file that includes it.
    pub(crate) fn is_cub_placeholder(&self) -> bool {
        self.symbol.is_cub_placeholder
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.symbol, &other.symbol)
            || self.hash == other.hash && self.mangled() == other.mangled()
    }
}

impl Eq for Name {}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        if Arc::ptr_eq(&self.symbol, &other.symbol) {
            return Ordering::Equal;
        }
        self.mangled().cmp(other.mangled())
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.mangled().fmt(f)
    }
}
