//! Few and readable globs that match some kernels of a file, and no others.
//!
//! A template that is wanted whole is named. Otherwise the glob picks a part of the template
//! arguments that no other instantiation has: `gemm<*Sm100*>`, `gemm<half, *>`. The last resort is
//! the mangled name.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::templates;
use crate::names::Name;
use crate::policy::{KernelForms, KernelGlob};

/// More whole templates than this are named by their prefixes.
const MOST_NAMED: usize = 8;

/// Past this many globs, a whole template stands for its kernels where that is allowed.
const MOST_FOR_A_TEMPLATE: usize = 4;

/// These bound the search, which is quadratic. The kernels that are left are named one by one.
const MOST_ROUNDS: usize = 64;
const MOST_PARTS: usize = 200;

pub(crate) struct FileKernels {
    names: Vec<Name>,
    /// A glob for `k` also matches `ns::k`, so kernels are told apart within these groups.
    by_identifier: OnceLock<HashMap<String, Vec<Name>>>,
}

/// The globs are worked out only for the findings that are shown, since that demangles.
#[derive(Clone)]
pub(crate) struct KernelChoice {
    pub wanted: Vec<Name>,
    pub file: Arc<FileKernels>,
}

/// A piece of some template arguments, and whether it is at their start and at their end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Part<'a> {
    text: &'a str,
    starts: bool,
    ends: bool,
}

impl FileKernels {
    pub fn new(names: Vec<Name>) -> Self {
        Self { names, by_identifier: OnceLock::new() }
    }

    fn namesakes(&self, name: &Name) -> &[Name] {
        let all = self.by_identifier.get_or_init(|| {
            let mut all: HashMap<String, Vec<Name>> = HashMap::new();
            for name in &self.names {
                all.entry(name.identifier().into()).or_default().push(name.clone());
            }
            all
        });
        all.get(name.identifier()).map_or(&[], Vec::as_slice)
    }
}

impl KernelChoice {
    pub fn globs(&self, may_take_templates: bool) -> Vec<String> {
        let wanted: HashSet<&Name> = self.wanted.iter().collect();
        let mut sorted = Vec::from_iter(wanted.iter().copied());
        sorted.par_sort_unstable_by_key(|&name| (name.template(), name));
        let is_all = self.file.names.iter().all(|name| wanted.contains(name));
        let mut whole = BTreeSet::new();
        let mut globs = Vec::new();
        for own in sorted.chunk_by(|a, b| a.template() == b.template()) {
            let template = own[0].template();
            let namesakes = if is_all { &[] } else { self.file.namesakes(own[0]) };
            let mut others = Vec::new();
            for name in namesakes {
                if (name.template() == template || name.identifier() == template)
                    && !wanted.contains(name)
                {
                    others.push(name);
                }
            }
            let may_take_all =
                may_take_templates && others.iter().all(|it| it.template() == template);
            let most = if may_take_all { MOST_FOR_A_TEMPLATE } else { usize::MAX };
            if !others.is_empty()
                && let Some(found) = instantiations(own, &others, most)
            {
                globs.extend(found);
            } else {
                whole.insert(template);
            }
        }
        let mut named = match whole.len() {
            ..=MOST_NAMED => Vec::from_iter(whole.into_iter().map(templates::literal)),
            _ => templates::covering(&whole, &self.file.names.iter().map(Name::template).collect()),
        };
        named.append(&mut globs);
        named
    }
}

/// `None` if that takes more than `most` globs.
fn instantiations(wanted: &[&Name], others: &[&Name], most: usize) -> Option<Vec<String>> {
    let own: Vec<String> = wanted.par_iter().copied().map(arguments).collect();
    let rest: Vec<String> = others.par_iter().copied().map(arguments).collect();
    let others = Vec::from_iter(others.iter().copied().map(KernelForms::of));
    let template = templates::literal(wanted[0].template());
    let mut left = Vec::from_iter(0..wanted.len());
    let mut globs = Vec::new();
    while let Some(&first) = left.first() {
        if globs.len() == most {
            return None;
        }
        let mut parts = if globs.len() < MOST_ROUNDS { parts_of(&own[first]) } else { Vec::new() };
        parts = parts.into_par_iter().filter(|part| !rest.iter().any(|it| part.fits(it))).collect();
        // The part that most of the kernels have, and of those the shortest.
        parts.sort_by_key(|part| part.text.len());
        parts.sort_by_cached_key(|part| {
            Reverse(left.iter().filter(|&&at| part.fits(&own[at])).count())
        });
        match parts
            .iter()
            .take(3)
            .find(|part| is_exact(&part.glob(&template), wanted[first], &others))
        {
            Some(part) => {
                globs.push(part.glob(&template));
                left.retain(|&at| !part.fits(&own[at]));
            }
            None => globs.push(templates::literal(wanted[left.remove(0)].mangled())),
        }
    }
    Some(globs)
}

/// The `half, 8` of `gemm<half, 8>`.
fn arguments(name: &Name) -> String {
    let instance = name.instance();
    let list = instance.strip_prefix(name.template()).unwrap_or_default();
    list.strip_prefix('<').and_then(|it| it.strip_suffix('>')).unwrap_or_default().to_owned()
}

/// The policy's own matching has the last word.
fn is_exact(glob: &str, wanted: &Name, others: &[KernelForms]) -> bool {
    let Ok(glob) = KernelGlob::new(glob) else { return false };
    glob.matches(wanted) && !others.par_iter().any(|it| glob.matches_forms(it))
}

/// Its words and their starts, its runs of arguments, and the whole.
fn parts_of(arguments: &str) -> Vec<Part<'_>> {
    let mut parts = BTreeSet::new();
    for word in arguments.split(|c: char| !c.is_alphanumeric() && c != '_') {
        if word.len() <= 2 || !word.starts_with(char::is_alphabetic) {
            continue;
        }
        parts.insert(Part { text: word, starts: false, ends: false });
        // `Sm100` in `MainloopSm100Tma` says the most, and lasts the longest.
        if let Some(at) = word.to_ascii_lowercase().find("sm") {
            let digits = word[at + 2..].bytes().take_while(u8::is_ascii_digit).count();
            if digits > 1 {
                parts.insert(Part { text: &word[at..at + 2 + digits], starts: false, ends: false });
            }
        }
    }
    // A run keeps its commas, so that `8` does not stand for `128`.
    let commas = Vec::from_iter(arguments.match_indices(", ").map(|(at, _)| at));
    for (index, &comma) in commas.iter().enumerate().take(MOST_PARTS / 5) {
        parts.insert(Part::of(arguments, 0, comma + 2));
        parts.insert(Part::of(arguments, comma, arguments.len()));
        for next in commas[index + 1..].iter().take(2) {
            parts.insert(Part::of(arguments, comma, next + 2));
        }
    }
    let mut parts = Vec::from_iter(parts);
    parts.sort_by_key(|part| part.text.len());
    parts.truncate(MOST_PARTS);
    if !arguments.is_empty() {
        parts.push(Part::of(arguments, 0, arguments.len()));
    }
    parts
}

impl<'a> Part<'a> {
    fn of(arguments: &'a str, start: usize, end: usize) -> Self {
        Self { text: &arguments[start..end], starts: start == 0, ends: end == arguments.len() }
    }
    fn fits(&self, arguments: &str) -> bool {
        match (self.starts, self.ends) {
            (true, true) => arguments == self.text,
            (true, false) => arguments.starts_with(self.text),
            (false, true) => arguments.ends_with(self.text),
            (false, false) => arguments.contains(self.text),
        }
    }

    fn glob(&self, template: &str) -> String {
        let mut text = self.text.replace('*', "?");
        if text.matches('<').count() != text.matches('>').count() {
            text = text.replace(['<', '>'], "?");
        }
        let [before, after] =
            [self.starts, self.ends].map(|is_at_edge| if is_at_edge { "" } else { "*" });
        format!("{template}<{before}{text}{after}>")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::names::Interner;

    fn globs(wanted: &[String], all: &[String]) -> Vec<String> {
        let names = |symbols: &[String]| {
            Vec::from_iter(symbols.iter().map(|it| Interner::default().intern(it.as_bytes())))
        };
        KernelChoice { wanted: names(wanted), file: Arc::new(FileKernels::new(names(all))) }
            .globs(false)
    }

    #[test]
    fn a_wrapper_is_told_apart_by_what_it_wraps() {
        let all = ["12MainSm100TmaLi64", "13MainSm100PingLi8", "11MainSm90TmaLi64"]
            .map(|it| format!("_ZN7cutlass13device_kernelI{it}EEEvT_"));
        assert_eq!(globs(&all[..2], &all), ["cutlass::device_kernel<*Sm100*>"]);
        assert_eq!(globs(&all, &all), ["cutlass::device_kernel"]);
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(128))]

        #[test]
        fn globs_match_what_is_wanted_and_nothing_else(
            kernels in prop::collection::btree_map(
                "_Z(1k|N2ns1kE|4gemm)(f|d)|_Z(1kI(f|Pf|4HalfI[fd]E)Li(8|28|128)ELb[01]EE|N2ns1kI[fd]EE)v[if]", any::<bool>(), 1..24),
        ) {
            let all = Vec::from_iter(kernels.keys().cloned());
            let wanted = Vec::from_iter(all.iter().filter(|it| kernels[*it]).cloned());
            let globs = Vec::from_iter(globs(&wanted, &all).iter().map(|it| KernelGlob::new(it).unwrap()));
            for (symbol, &is_wanted) in &kernels {
                let name = Interner::default().intern(symbol.as_bytes());
                prop_assert_eq!(globs.iter().any(|glob| glob.matches(&name)), is_wanted, "{}", symbol);
            }
        }
    }
}
