//! A kernel's name in the forms that people read and type.

use super::Name;
use super::identity::stable;

const ANONYMOUS: &str = "(anonymous namespace)::";

/// A demangled kernel name, taken apart.
pub(crate) struct Signature {
    /// With `(anonymous namespace)` where the source has one.
    pub qualified: String,
    /// The text between the angle brackets; `None` if the kernel is not a template.
    pub arguments: Option<String>,
    /// The text between the parentheses; `None` for an `extern "C"` kernel.
    pub parameters: Option<String>,
}

impl Name {
    pub(crate) fn signature(&self) -> Signature {
        let text = stable(self.demangled());
        let (head, parameters) = split_parameters(&text);
        let split = head.strip_suffix('>').and_then(|head| head.split_once('<'));
        Signature {
            qualified: split.map_or(head, |(qualified, _)| qualified).to_owned(),
            arguments: split.map(|(_, arguments)| arguments.trim().to_owned()),
            parameters: parameters.map(str::to_owned),
        }
    }

    /// The qualified name with its template arguments: `ns::gemm<float, 8>`.
    pub(crate) fn instance(&self) -> String {
        match self.signature().arguments {
            Some(arguments) => format!("{}<{}>", self.template(), plain(&arguments)),
            None => self.template().to_owned(),
        }
    }

    /// `instance` in at most `width` characters. Namespaces go first, then the middle.
    pub(crate) fn short(&self, width: usize) -> String {
        let instance = self.instance();
        if instance.chars().count() <= width {
            return instance;
        }
        shorten(&without_namespaces(&instance), width)
    }
}

fn split_parameters(text: &str) -> (&str, Option<&str>) {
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
    use super::*;
    use crate::names::Interner;

    #[test]
    fn an_instance_reads_like_source_code() {
        let name = Interner::default().intern(b"_ZN2ns12_GLOBAL__N_14gemmIN3c104HalfELj8EEEvPT_");
        assert_eq!(name.instance(), "ns::gemm<c10::Half, 8>");
        assert_eq!(name.short(16), "gemm<Half, 8>");
        assert_eq!(name.signature().qualified, "ns::(anonymous namespace)::gemm");
        assert_eq!(plain("k<8ul, (Color)-1, int4ul>"), "k<8, -1, int4ul>");
    }
}
