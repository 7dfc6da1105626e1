//! Itanium demangling within limits, after the decorations that CUDA compilers add.

use std::fmt;

use cpp_demangle::error::Error;
use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

pub(crate) const MAX_DEPTH: u32 = 256;

/// Back-references let a short symbol expand exponentially. The longest real result is 25 KiB.
pub(crate) const MAX_DEMANGLED_BYTES: usize = 256 * 1024;

#[derive(Debug, PartialEq)]
pub(super) enum Failure {
    NotMangled,
    Limit,
}

pub(super) fn demangle(symbol: &str) -> Result<Box<str>, Failure> {
    let options = ParseOptions::default().recursion_limit(MAX_DEPTH);
    let parsed = Symbol::new_with_options(symbol, &options).map_err(|error| match error {
        Error::TooMuchRecursion => Failure::Limit,
        _ => Failure::NotMangled,
    })?;
    let mut text = Bounded { text: String::new(), overflowed: false };
    let options = DemangleOptions::new().no_return_type().recursion_limit(MAX_DEPTH);
    match parsed.structured_demangle(&mut text, &options) {
        Ok(()) => Ok(text.text.into()),
        Err(_) if text.overflowed => Err(Failure::Limit),
        Err(_) => Err(Failure::NotMangled),
    }
}

struct Bounded {
    text: String,
    overflowed: bool,
}

impl fmt::Write for Bounded {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        self.overflowed |= self.text.len() + part.len() > MAX_DEMANGLED_BYTES;
        if self.overflowed { Err(fmt::Error) } else { self.text.write_str(part) }
    }
}

/// The symbol without what separate compilation adds to one of internal linkage:
/// nvcc's `__nv_static_<n>_<module id>_` prefix, or clang's `__intern__<hash>` suffix.
pub(super) fn undecorated(symbol: &str) -> &str {
    let after_prefix = symbol.strip_prefix("__nv_static_").and_then(|rest| {
        let (length, rest) = rest.split_once('_')?;
        rest.get(length.parse().ok()?..)?.strip_prefix('_')
    });
    let symbol = after_prefix.unwrap_or(symbol);
    match symbol.rsplit_once("__intern__") {
        Some((name, hash)) if hash.bytes().all(|byte| byte.is_ascii_hexdigit()) => name,
        _ => symbol,
    }
}
