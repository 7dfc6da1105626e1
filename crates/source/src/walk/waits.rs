//! Whether code that is not followed may hold a barrier.

use std::collections::HashSet;

use super::Walker;
use crate::symbols::MAX_DEFINITIONS;
use crate::tokens::called_names;

/// In the name of a function that is not visible, these suggest that the threads of a block work together.
const COLLECTIVE: &[&str] = &[
    "sync",
    "barrier",
    "wait",
    "arrive",
    "block",
    "cta",
    "reduce",
    "scan",
    "sort",
    "sum",
    "exchange",
    "broadcast",
];
/// Code that calls more different functions than this, at any depth, is taken to wait.
const MAX_NAMES: usize = 128;
/// And so is code that calls more text than this.
const MAX_BYTES: usize = 16 << 10;

/// Whether a function is the compiler's or the runtime's own, and known neither to wait for a block nor to keep a pointer.
pub(super) fn is_intrinsic(name: &str) -> bool {
    let is_own = ["__", "atomic", "cuda"].iter().any(|prefix| name.starts_with(prefix))
        || name.ends_with("_matrix_sync")
        || name.to_ascii_lowercase().contains("assert")
        || matches!(name, "mma_sync" | "fill_fragment" | "printf" | "sincos" | "sincosf");
    is_own && !name.starts_with("__sync") && !name.contains("barrier")
}

fn is_collective(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace("async", "");
    COLLECTIVE.iter().any(|part| name.contains(part))
}

impl Walker<'_> {
    /// `by_default` is the answer for a function that is not visible, and whose name says nothing.
    pub(super) fn may_wait(&self, name: &str, by_default: bool) -> bool {
        if !self.on_device || is_intrinsic(name) {
            return false;
        }
        let named = self.symbols.named(name);
        if named.functions.is_empty()
            && named.definitions.iter().all(|found| found.macro_at.is_none())
        {
            return by_default || named.classes.is_empty() && is_collective(name);
        }
        *named.may_wait.get_or_init(|| self.may_wait_in(&format!("{name}()")))
    }

    /// Whether a text, or any function or macro that it calls, may.
    pub(super) fn may_wait_in(&self, text: &str) -> bool {
        let mut texts = vec![text];
        let mut seen = HashSet::new();
        let mut bytes = 0;
        while let Some(text) = texts.pop().filter(|_| self.on_device) {
            bytes += text.len();
            if bytes > MAX_BYTES || text.contains("bar.") || text.contains("barrier.") {
                return true;
            }
            for name in called_names(text).filter(|&name| !is_intrinsic(name) && seen.insert(name))
            {
                let named = self.symbols.named(name);
                let macros = named.definitions.iter().filter(|found| found.macro_at.is_some());
                let before = texts.len();
                texts.extend(macros.map(|found| found.text.as_str()));
                texts.extend(named.functions.iter().map(|found| found.code()));
                let is_unseen = texts.len() == before || named.functions.len() > MAX_DEFINITIONS;
                // `i < n` looks like the start of a template's arguments, so only a call's name is judged.
                if is_unseen && is_collective(name) && is_called(text, name) {
                    return true;
                }
            }
            if seen.len() > MAX_NAMES {
                return true;
            }
        }
        false
    }
}

fn is_called(text: &str, name: &str) -> bool {
    text.match_indices(name).any(|(at, _)| {
        let rest = &text[at + name.len()..];
        rest.trim_start().starts_with('(') || rest.starts_with('<')
    })
}
