//! A kernel's name in the forms that people read and type.

use std::collections::{BTreeSet, HashMap};

use super::Name;
use super::identity::stable;

const ANONYMOUS: &str = "(anonymous namespace)::";

/// A demangled kernel name, taken apart.
pub(crate) struct NameParts {
    /// With `(anonymous namespace)` where the source has one.
    pub qualified: String,
    /// The text between the angle brackets; `None` if the kernel is not a template.
    pub arguments: Option<String>,
    /// The text between the parentheses; `None` for an `extern "C"` kernel.
    pub parameters: Option<String>,
}

impl Name {
    pub(crate) fn signature(&self) -> NameParts {
        let text = stable(self.demangled());
        let (head, parameters) = split_parameters(&text);
        let parameters = parameters.map(str::to_owned);
        match head.strip_suffix('>').and_then(|head| head.split_once('<')) {
            Some((qualified, arguments)) => NameParts {
                qualified: qualified.into(),
                arguments: Some(arguments.trim().into()),
                parameters,
            },
            None => NameParts { qualified: head.into(), arguments: None, parameters },
        }
    }

    /// The qualified name with its template arguments: `ns::gemm<float, 8>`.
    pub(crate) fn instance(&self) -> String {
        match self.signature().arguments {
            Some(arguments) => format!("{}<{}>", self.template(), plain(&arguments)),
            None => self.template().to_owned(),
        }
    }

    fn with_parameters(&self) -> String {
        format!("{}({})", self.instance(), plain(&self.signature().parameters.unwrap_or_default()))
    }

    fn with_file(&self) -> String {
        format!("{} in {}", self.instance(), self.file_hint().unwrap_or(self.mangled()))
    }

    /// `instance` in at most `width` characters.
    pub(crate) fn short(&self, width: usize) -> String {
        shorten_name(&self.instance(), width)
    }
}

/// For each kernel, its `instance` and as much more as tells it from the others.
pub(crate) fn apart(names: &[&Name]) -> Vec<String> {
    let mut texts: Vec<String> = names.iter().map(|name| name.instance()).collect();
    for fuller in [Name::with_parameters, Name::with_file, |name: &Name| name.mangled().into()] {
        for at in clashes(&texts, names).concat() {
            texts[at] = fuller(names[at]);
        }
    }
    texts
}

/// Shortens each text to `width` characters, so that those that differ still do.
pub(crate) fn shorten_apart(texts: &[impl AsRef<str>], width: usize) -> Vec<String> {
    let texts: Vec<&str> = texts.iter().map(AsRef::as_ref).collect();
    let mut shown: Vec<String> = texts.iter().map(|text| shorten_name(text, width)).collect();
    for group in clashes(&shown, &texts) {
        let full = Vec::from_iter(group.iter().map(|&at| texts[at]));
        let mut whole = Vec::from_iter(full.iter().copied().map(without_scopes));
        if !clashes(&whole, &full).is_empty() {
            whole = full.into_iter().map(String::from).collect();
        }
        // A text is most like its neighbours in sorted order.
        let sorted = BTreeSet::from_iter(whole.iter().map(String::as_str));
        for (&at, text) in group.iter().zip(&whole) {
            let before = sorted.range(..text.as_str()).next_back();
            let after = sorted.range(text.as_str()..).nth(1);
            let mut differs_at = 0;
            for other in before.into_iter().chain(after) {
                let alike = text.chars().zip(other.chars()).take_while(|(a, b)| a == b);
                differs_at = differs_at.max(alike.count());
            }
            shown[at] = around_difference(text, differs_at, width);
        }
    }
    for group in clashes(&shown, &texts) {
        let mut numbers: HashMap<&str, usize> = HashMap::new();
        for at in group {
            let next = numbers.len() + 1;
            let mark = format!(" #{}", numbers.entry(texts[at]).or_insert(next));
            shown[at] = shorten(&shown[at], width.saturating_sub(mark.len())) + &mark;
        }
    }
    shown
}

/// The indexes of each set of things that are shown alike and are not the same.
fn clashes<T: PartialEq>(shown: &[String], things: &[T]) -> Vec<Vec<usize>> {
    let mut alike: HashMap<&str, Vec<usize>> = HashMap::new();
    for (at, text) in shown.iter().enumerate() {
        alike.entry(text).or_default().push(at);
    }
    let mut groups = Vec::from_iter(alike.into_values());
    groups.retain(|group| group.iter().any(|&at| things[at] != things[group[0]]));
    groups
}

/// The start of `text`, and the part in which its character `at` stands.
fn around_difference(text: &str, at: usize, width: usize) -> String {
    let chars = Vec::from_iter(text.chars());
    let head = width / 3;
    let earliest = at.saturating_sub(width / 3);
    let mut start = at;
    while start > earliest
        && (chars[start - 1].is_alphanumeric() || "_.".contains(chars[start - 1]))
    {
        start -= 1;
    }
    let mut kept = match start > head {
        true => [&chars[..head], &['…'], &chars[start..]].concat(),
        false => chars,
    };
    if kept.len() > width {
        kept.truncate(width.saturating_sub(1));
        kept.push('…');
    }
    kept.into_iter().collect()
}

/// Namespaces go first, then the middle.
fn shorten_name(text: &str, width: usize) -> String {
    if text.chars().count() <= width { text.into() } else { shorten(&without_scopes(text), width) }
}

/// An ellipsis shows that namespaces went.
fn without_scopes(text: &str) -> String {
    let bare = without_namespaces(text);
    if bare == text { bare } else { format!("…{bare}") }
}

pub(super) fn split_parameters(text: &str) -> (&str, Option<&str>) {
    let Some(unclosed) = text.strip_suffix(')') else {
        return (text, None);
    };
    let mut depth = 1;
    for (at, bracket) in unclosed.rmatch_indices(['(', ')']) {
        depth += if bracket == ")" { 1 } else { -1 };
        if depth == 0 {
            return (&unclosed[..at], Some(&unclosed[at + 1..]));
        }
    }
    (text, None)
}

/// Template arguments as source code has them: `8` for `(unsigned int)8` or `8u`.
pub(crate) fn plain(text: &str) -> String {
    let text = text.replace(ANONYMOUS, "").replace(" >", ">");
    let mut kept = String::with_capacity(text.len());
    let mut last_open = None;
    let mut in_number = false;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        let before_number = chars.peek().is_some_and(|next| next.is_ascii_digit() || *next == '-');
        match (c, last_open) {
            (')', Some(open)) if before_number => {
                kept.truncate(open);
                last_open = None;
                continue;
            }
            ('u' | 'l', _) if in_number => continue,
            ('(', _) => last_open = Some(kept.len()),
            _ => {}
        }
        let starts_word = !kept.ends_with(|c: char| c.is_alphanumeric() || "_*?".contains(c));
        in_number = c.is_ascii_digit() && (in_number || starts_word);
        kept.push(c);
    }
    kept
}

pub(crate) fn without_namespaces(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    let mut parts = text.split("::").peekable();
    while let Some(part) = parts.next() {
        let before = part.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
        kept += if parts.peek().is_some() { before } else { part };
        // What follows a template or a function is its member, not a namespace's.
        if parts.peek().is_some() && before.len() == part.len() {
            kept += "::";
        }
    }
    kept
}

/// Cuts the middle out of a text that is longer than `width` characters.
pub(crate) fn shorten(text: &str, width: usize) -> String {
    let length = text.chars().count();
    if length <= width {
        return text.to_owned();
    }
    let tail = width / 3;
    let head = text.chars().take(width.saturating_sub(tail + 1));
    head.chain(['…']).chain(text.chars().skip(length - tail)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::names::Interner;

    #[test]
    fn overloads_and_namesakes_are_told_apart() {
        let names = ["_Z1kPf", "_Z1kPd", "_Z1gPf", "_ZN30_GLOBAL__N__216c40c8_4_a_cu_e41kEPf"];
        let names = names.map(|symbol| Interner::default().intern(symbol.as_bytes()));
        assert_eq!(apart(&names.each_ref()), ["k in _Z1kPf", "k(double*)", "g", "k in a_cu"]);
    }

    #[test]
    fn a_shortened_name_shows_where_it_differs() {
        let names = ["128", "64"]
            .map(|tile| format!("gemm<float, float, Tile<{tile}>, true, true, false>"));
        let shown = shorten_apart(&names, 30);
        assert_eq!(shown, ["gemm<float…128>, true, true, …", "gemm<float…64>, true, true, f…"]);
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(512))]

        #[test]
        fn texts_that_differ_are_never_shown_alike(
            texts in prop::collection::vec("a{0,20}[ab:é]{0,6}a{0,20}", 2..8),
            width in 12..40usize,
        ) {
            let shown = shorten_apart(&texts, width);
            prop_assert_eq!(clashes(&shown, &texts), Vec::<Vec<usize>>::new());
            for (shown, text) in shown.iter().zip(&texts) {
                prop_assert!(shown.chars().count() <= width && (shown == text || shown.contains('…')));
            }
        }
    }

    #[test]
    fn an_instance_reads_like_source_code() {
        let name = Interner::default().intern(b"_ZN2ns12_GLOBAL__N_14gemmIN3c104HalfELj8EEEvPT_");
        assert_eq!(name.instance(), "ns::gemm<c10::Half, 8>");
        assert_eq!(name.short(16), "…gemm<Half, 8>");
        assert_eq!(name.signature().qualified, "ns::(anonymous namespace)::gemm");
        assert_eq!(plain("k<8ul, (Color)-1, int4ul>"), "k<8, -1, int4ul>");
    }
}
