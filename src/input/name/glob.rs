//! Globs over where a file lies.

use std::fmt;

use globset::{GlobBuilder, GlobSet};

use super::place::{NESTING, Place, file_name};
use super::versions::without_versions;
use crate::paths::with_slashes;
use crate::shortlist::Shortlist;

/// `*` stops at `/`. A glob with no `/` matches the file name at any depth.
#[derive(Clone, Debug)]
pub(crate) struct PathGlob {
    text: String,
    matcher: GlobSet,
}

impl PathGlob {
    pub fn new(text: &str) -> Result<Self, String> {
        let mut glob = with_slashes(text);
        if glob.ends_with('/') {
            glob += "**";
        }
        let built = GlobBuilder::new(&glob).literal_separator(true).backslash_escape(false).build();
        let built =
            built.map_err(|error| format!("`{text}` is not a valid glob: {}", error.kind()))?;
        // Unlike a single matcher, a set reports a glob that is too large to compile.
        let matcher = GlobSet::new([&built]).map_err(|_| "this glob is too large".to_owned())?;
        Ok(Self { text: text.into(), matcher })
    }

    pub fn matches_path(&self, path: &str) -> bool {
        let by_name = !self.text.contains(['/', '\\']);
        self.matcher.is_match(if by_name { file_name(path) } else { path })
    }

    pub fn matches(&self, place: &Place) -> bool {
        // A glob can name the package too, as in `*aarch64.whl!pkg/_C.so`.
        place.paths().any(|path| self.matches_path(path))
            || self.text.contains(NESTING)
                && place.member.is_some()
                && self.matcher.is_match(place.path())
    }

    /// Whether it matches `path`, or could with the versions that `path` has lost.
    pub fn could_match_unversioned(&self, path: &str) -> bool {
        let text =
            self.text.replace(".so.*", ".so").replace(".*.so", ".so").replace(".*.pyd", ".pyd");
        self.matches_path(path)
            || Self::new(&without_versions(&text)).is_ok_and(|glob| glob.matches_path(path))
    }

    /// Python imports `ops.so` and `ops.abi3.so` as one module, so a glob for one then takes both.
    pub fn for_any_abi(&self) -> Self {
        let widened = self.text.rsplit_once('.').filter(|it| ["so", "pyd"].contains(&it.1)).map(
            |(stem, ending)| {
                let (stem, tags) = match stem.strip_suffix(".*") {
                    Some(stem) => (stem, &[".*"][..]),
                    None => (stem, &[".abi3*", ".cpython-*", ".cp[0-9]*", ".pypy*"][..]),
                };
                let tagged = Vec::from_iter(tags.iter().map(|tag| format!("{tag}.{ending}")));
                format!("{stem}{{.{ending},{}}}", tagged.join(","))
            },
        );
        widened.and_then(|text| Self::new(&text).ok()).unwrap_or_else(|| self.clone())
    }

    /// Text that is in every path that it matches.
    fn literals(&self) -> Vec<&str> {
        let start = self.text.find(['[', '{']).unwrap_or(self.text.len());
        let end = self.text.rfind([']', '}']).map_or(start, |at| at + 1).max(start);
        let plain = [&self.text[..start], &self.text[end..]];
        let parts = plain.into_iter().flat_map(|text| text.split(['*', '?', '/', '\\', NESTING]));
        parts.filter(|&part| part != ".").collect()
    }
}

impl fmt::Display for PathGlob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Many globs, matched at once.
#[derive(Default)]
pub(crate) struct PathGlobs {
    globs: Vec<PathGlob>,
    shortlist: Shortlist,
}

impl PathGlobs {
    pub fn new(globs: Vec<PathGlob>) -> Self {
        let literals: Vec<Vec<&str>> = globs.iter().map(PathGlob::literals).collect();
        Self { shortlist: Shortlist::new(&literals), globs }
    }

    /// The indexes of those that match, in order.
    pub fn matching(&self, place: &Place) -> impl Iterator<Item = usize> {
        let member = place.member.as_deref().unwrap_or_default();
        let candidates = self.shortlist.candidates(&[&place.file, &place.relative, member]);
        candidates.into_iter().filter(move |&at| self.globs[at].matches(place))
    }

    pub fn matching_path(&self, path: &str) -> impl Iterator<Item = usize> {
        let candidates = self.shortlist.candidates(&[path]);
        candidates.into_iter().filter(move |&at| self.globs[at].matches_path(path))
    }
}

/// The globs of `exclude`. The last that matches decides, and one that starts with `!` keeps.
#[derive(Default)]
pub(crate) struct Exclusions {
    globs: PathGlobs,
    keeps: Vec<bool>,
}

/// One entry of `exclude`.
#[derive(Clone)]
pub(crate) struct Exclusion {
    glob: PathGlob,
    keeps: bool,
}

impl Exclusions {
    pub fn parse(text: &str) -> Result<Exclusion, String> {
        let kept = text.strip_prefix('!');
        Ok(Exclusion { glob: PathGlob::new(kept.unwrap_or(text))?, keeps: kept.is_some() })
    }

    pub fn new(entries: Vec<Exclusion>) -> Self {
        let (globs, keeps) = entries.into_iter().map(|entry| (entry.glob, entry.keeps)).unzip();
        Self { globs: PathGlobs::new(globs), keeps }
    }

    /// Later entries win.
    pub fn extend(&mut self, entries: Vec<Exclusion>) {
        let own = self
            .globs
            .globs
            .iter()
            .zip(&self.keeps)
            .map(|(glob, &keeps)| Exclusion { glob: glob.clone(), keeps });
        *self = Self::new(own.chain(entries).collect());
    }

    pub fn excludes(&self, place: &Place) -> bool {
        !self.keeps.is_empty()
            && self.globs.matching(place).last().is_some_and(|at| !self.keeps[at])
    }

    /// Whether it leaves out a folder whose files are not known: by its name, or whatever they are.
    pub fn excludes_folder(&self, folder: &Place) -> bool {
        let any_file = |path: &str| format!("{}/\0/\0", path.trim_end_matches('/'));
        let below = Place {
            file: any_file(&folder.file),
            member: None,
            relative: any_file(&folder.relative),
        };
        self.excludes(folder) || self.excludes(&below)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn globs_match_the_path_or_a_member() {
        let wheel = Place { file: "dist/a.whl".into(), member: None, relative: "a.whl".into() };
        let place = wheel.inside("pkg\\lib/k.a").inside("./gemm.o");
        assert_eq!(place.to_string(), "dist/a.whl!pkg/lib/k.a!gemm.o");
        for (glob, expected) in [
            ("*.o", true),
            ("k.a", true),
            ("pkg/**", true),
            ("pkg\\lib\\*.a", true),
            ("pkg/", true),
            ("./dist/*.whl", true),
            ("pkg/*.a", false),
            ("lib/*", false),
            ("*.so", false),
        ] {
            assert_eq!(PathGlob::new(glob).unwrap().matches(&place), expected, "{glob}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(256))]

        #[test]
        fn many_globs_match_as_each_would_alone(
            texts in prop::collection::vec(r"(a|b|ab|/|!|\*|\*\*/|\?|\[ab\]|\[\]a\]|\{a,bb\}){1,5}", 1..8),
            file in "[ab]{1,2}(/[ab]{1,2}){0,2}",
            member in prop::option::of("[ab]{1,2}([/!][ab]{1,2}){0,2}"),
        ) {
            let globs: Vec<PathGlob> = texts.iter().flat_map(|text| PathGlob::new(text)).collect();
            let place = Place { member, ..Place::on_disk(&file) };
            let alone = (0..globs.len()).filter(|&at| globs[at].matches(&place));
            let alone: Vec<usize> = alone.collect();
            prop_assert_eq!(Vec::from_iter(PathGlobs::new(globs).matching(&place)), alone);
        }
    }
}
