//! Globs over kernel names.

use std::fmt;
use std::sync::OnceLock;

use regex::Regex;

use crate::names::Name;
use crate::names::readable::plain;
use crate::shortlist::Shortlist;

/// Knows only `*` and `?`. Never sees a return type or parameters, and ignores blanks.
#[derive(Clone, Debug)]
pub(crate) struct KernelGlob {
    text: String,
    pattern: Regex,
    /// What comes before the first wildcard.
    start: String,
}

/// A kernel as globs see it. Keep one for a kernel that is held to many globs.
pub(crate) struct KernelForms<'a> {
    name: &'a Name,
    /// With its template arguments, which takes demangling.
    instance: OnceLock<String>,
}

impl<'a> KernelForms<'a> {
    pub fn of(name: &'a Name) -> Self {
        Self { name, instance: OnceLock::new() }
    }
}

fn comparable(text: &str) -> String {
    plain(text).split_whitespace().collect()
}

impl KernelGlob {
    pub fn new(text: &str) -> Result<Self, String> {
        let opened = text.matches('<').count();
        let closed = text.matches('>').count();
        if opened != closed {
            return Err(format!(
                "`{text}` has unbalanced <>; write the whole name, in quotes if it has a comma"
            ));
        }
        let glob = comparable(text);
        let pattern = regex::escape(&glob).replace(r"\*", ".*").replace(r"\?", ".");
        let pattern =
            Regex::new(&format!("(?s)^{pattern}$")).map_err(|_| "this glob is too large")?;
        let start = glob.split(['*', '?']).next().unwrap_or_default().to_owned();
        Ok(Self { text: text.into(), pattern, start })
    }

    pub fn matches(&self, name: &Name) -> bool {
        self.matches_forms(&KernelForms::of(name))
    }

    pub fn matches_forms(&self, KernelForms { name, instance }: &KernelForms) -> bool {
        let template = name.template();
        let identifier = name.identifier();
        if [template, identifier, name.mangled()].iter().any(|form| self.pattern.is_match(form)) {
            return true;
        }
        // Demangling is slow, and the start of most globs rules a kernel out without it.
        let may_match = [template, identifier].iter().any(|head| {
            head.starts_with(&self.start)
                || self.start.strip_prefix(head).is_some_and(|rest| rest.starts_with('<'))
        });
        if !may_match {
            return false;
        }
        let instance = instance.get_or_init(|| comparable(&name.instance()));
        let unqualified = instance.get(template.len() - identifier.len()..).unwrap_or_default();
        self.pattern.is_match(instance)
            || self.text.contains('<') && self.pattern.is_match(unqualified)
    }

    /// Whether it is only `*`, and so matches even kernels whose names are not known.
    pub fn matches_everything(&self) -> bool {
        self.text.chars().all(|c| c == '*')
    }

    /// For a qualified name as the sources have it.
    pub fn matches_text(&self, qualified: &str) -> bool {
        let qualified = comparable(qualified);
        let identifier = qualified.rsplit("::").next().unwrap_or_default();
        self.pattern.is_match(&qualified) || self.pattern.is_match(identifier)
    }
}

impl fmt::Display for KernelGlob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Many globs, matched at once.
#[derive(Default)]
pub(crate) struct KernelGlobs {
    globs: Vec<KernelGlob>,
    shortlist: Shortlist,
}

impl KernelGlobs {
    pub fn new(globs: Vec<KernelGlob>) -> Self {
        // Later literals may lie in template arguments, which only demangling shows.
        let heads: Vec<Vec<&str>> =
            globs.iter().map(|glob| glob.start.split('<').take(1).collect()).collect();
        Self { shortlist: Shortlist::new(&heads), globs }
    }

    /// The indexes of those that could match, in order.
    pub fn candidates(&self, name: &Name) -> Vec<usize> {
        self.shortlist.candidates(&[name.template(), name.mangled()])
    }

    pub fn matching(&self, name: &Name) -> impl Iterator<Item = usize> {
        self.candidates(name).into_iter().filter(move |&at| self.globs[at].matches(name))
    }

    pub fn matching_text(&self, qualified: &str) -> impl Iterator<Item = usize> {
        let candidates = self.shortlist.candidates(&[&comparable(qualified)]);
        candidates.into_iter().filter(move |&at| self.globs[at].matches_text(qualified))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::names::Interner;

    #[test]
    fn a_glob_matches_four_forms_and_never_the_parameters() {
        let mangled = "_ZN2ns12_GLOBAL__N_14gemmIfLj8EEEvPT_6Params";
        let name = Interner::default().intern(mangled.as_bytes());
        for (glob, expected) in [
            (mangled, true),
            ("_ZN2ns*", true),
            ("gemm", true),
            ("ns::gem?", true),
            ("ns::(anonymous namespace)::gemm", true),
            ("ns::gemm<float,8>", true),
            ("ns::gemm<float, 8u>", true),
            ("gemm<*, 8>", true),
            ("*float*", true),
            ("ns::gemm<float, 4>", false),
            ("gem", false),
            ("void *", false),
            ("*, Params)", false),
            ("ns::[g]emm", false),
        ] {
            assert_eq!(KernelGlob::new(glob).unwrap().matches(&name), expected, "{glob}");
        }
        assert!(KernelGlob::new("k<float").is_err());
    }
}
