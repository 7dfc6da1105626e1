//! Itanium demangling within limits, after the decorations that CUDA compilers add.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cpp_demangle::error::Error;
use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use super::rehearsal::rehearse;

pub(crate) const MAX_DEPTH: u32 = 256;

/// Back-references let a short symbol expand exponentially. The longest real result is 25 KiB.
pub(crate) const MAX_DEMANGLED_BYTES: usize = 256 * 1024;

/// Each name has this many steps for each of its bytes, which keeps the work linear.
const STEPS_PER_BYTE: u64 = 8;

/// Writing this many bytes counts as a step.
const BYTES_PER_STEP: u64 = 8;

/// The steps that all names together may take beyond their own.
const SHARED_STEPS: u64 = 4_000_000;

#[derive(Debug, PartialEq)]
pub(super) enum DemangleError {
    NotMangled,
    Limit,
}

/// The budget that the names of one run share. A sum does not depend on the order of its terms, so
/// neither threads nor the machine's speed decide whether it runs out.
#[derive(Clone, Default)]
pub(crate) struct DemanglingBudget(Arc<AtomicU64>);

impl DemanglingBudget {
    fn left(&self) -> u64 {
        SHARED_STEPS.saturating_sub(self.0.load(Relaxed))
    }

    /// Once it has run out, names stay mangled and so match nothing. No result can be trusted then.
    #[cfg(feature = "cli")]
    pub fn refusal(&self) -> Option<String> {
        (self.0.load(Relaxed) > SHARED_STEPS).then(|| {
            format!("the kernel names exceed the demangling limit of {SHARED_STEPS} extra steps")
        })
    }

    /// `work` is given the most steps that it may take, and gives those it took.
    fn spend<T>(&self, symbol: &str, work: impl FnOnce(u64) -> (T, u64)) -> T {
        let own = symbol.len() as u64 * STEPS_PER_BYTE;
        let (result, steps) = work(own + self.left());
        if steps > own {
            self.0.fetch_add(steps - own, Relaxed);
        }
        result
    }
}

pub(super) fn demangle(symbol: &str, budget: &DemanglingBudget) -> Result<Box<str>, DemangleError> {
    // The demangler would read a C name such as `f` as a type.
    if !symbol.starts_with("_Z") {
        return Err(DemangleError::NotMangled);
    }
    budget.spend(symbol, |most| match rehearse(symbol, most) {
        Some((_, steps)) => (Ok(()), steps),
        None => (Err(DemangleError::Limit), most + 1),
    })?;
    let parsed = parse(symbol).map_err(|error| match error {
        Error::TooMuchRecursion => DemangleError::Limit,
        _ => DemangleError::NotMangled,
    })?;
    budget.spend(symbol, |most| {
        let most = MAX_DEMANGLED_BYTES.min(((most + 1) * BYTES_PER_STEP) as usize);
        let mut text = Bounded { text: String::new(), most, overflowed: false };
        let options = DemangleOptions::new().no_return_type().recursion_limit(MAX_DEPTH);
        let result = parsed.structured_demangle(&mut text, &options);
        let steps = if text.overflowed { most } else { text.text.len() } as u64 / BYTES_PER_STEP;
        match result {
            Ok(()) => (Ok(text.text.into()), steps),
            Err(_) if text.overflowed => (Err(DemangleError::Limit), steps),
            Err(_) => (Err(DemangleError::NotMangled), steps),
        }
    })
}

fn parse(symbol: &str) -> Result<Symbol<&str>, Error> {
    Symbol::new_with_options(symbol, &ParseOptions::default().recursion_limit(MAX_DEPTH))
}

/// Whether the rehearsal and the demangler agree that a symbol parses. If they take the same
/// choices, they do.
#[cfg(any(test, fuzzing))]
pub(crate) fn rehearsal_agrees(symbol: &str) -> bool {
    rehearse(symbol, 100_000).is_none_or(|(parses, _)| match parse(symbol) {
        Err(Error::TooMuchRecursion) => true,
        result => result.is_ok() == parses,
    })
}

struct Bounded {
    text: String,
    most: usize,
    overflowed: bool,
}

impl fmt::Write for Bounded {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        self.overflowed |= self.text.len() + part.len() > self.most;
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

#[cfg(all(test, feature = "cli"))]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PARTS: &str = "N E E E I I J L X Z F M P K R A _ _ i v S_ S0_ St T_ 1a 1a 2 C1 CI1 D1 Ul \
        Ut U u Dp Dt DT Dv DO DB DF Tn Tp Ts TV Th GR Q B1a cv cl sr gs on dn pl ng nw dl dt fp fl sZ so tl _Z";

    proptest! {
        #![proptest_config(crate::seeded_cases(20_000))]

        #[test]
        fn the_rehearsal_takes_the_demanglers_choices(
            start in "_Z(1kI|N1k|1k|1kIX|1kDt)",
            parts in prop::collection::vec(prop::sample::select(Vec::from_iter(PARTS.split(' '))), 1..7),
            end in "E{0,3}v?",
        ) {
            prop_assert!(rehearsal_agrees(&[start, parts.concat(), end].concat()));
        }
    }

    #[test]
    fn costly_names_share_one_allowance_and_ordinary_ones_need_none() {
        let budget = DemanglingBudget::default();
        let costly = format!("_Z1kI{}", "IS_".repeat(14));
        let tried =
            (0..10_000).take_while(|_| demangle(&costly, &budget) != Err(DemangleError::Limit));
        assert!((2..10_000).contains(&tried.count()));
        assert!(budget.refusal().is_some());
        assert_eq!(demangle("_Z1kIfEvPT_", &budget).as_deref(), Ok("k<float>(float*)"));
    }
}
