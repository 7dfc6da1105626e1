//! Where a file lies, and globs over that.

use std::fmt;

use globset::{GlobBuilder, GlobMatcher};

/// Stands between a package and its member.
pub(crate) const NESTING: char = '!';

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place {
    /// The path on disk, with `/` as its separator.
    pub file: String,
    /// The path within `file`, through any inner packages: `lib/a.a!b.o`.
    pub member: Option<String>,
    /// `file` from the folder that was searched, which globs treat as a package.
    pub relative: String,
}

impl Place {
    /// A file that is known by its whole path.
    pub fn on_disk(path: &str) -> Self {
        Self { file: path.into(), member: None, relative: path.into() }
    }

    pub fn inside(&self, name: &str) -> Self {
        let name = with_slashes(name);
        let member = match &self.member {
            Some(outer) => format!("{outer}{NESTING}{name}"),
            None => name,
        };
        Self { member: Some(member), ..self.clone() }
    }

    /// The shortest path that a reader would know the file by.
    pub fn short(&self) -> &str {
        self.member.as_deref().unwrap_or(&self.relative)
    }

    pub fn file_name(&self) -> &str {
        file_name(self.short())
    }

    /// The file's own paths, and those of every package around it.
    fn paths(&self) -> impl Iterator<Item = &str> {
        let members = self.member.iter().flat_map(|member| member.split(NESTING));
        [self.file.as_str(), &self.relative]
            .into_iter()
            .chain(self.member.as_deref())
            .chain(members)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.member.iter().try_for_each(|member| write!(f, "{NESTING}{member}"))
    }
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit(['/', NESTING]).next().unwrap_or(path)
}

/// A path or glob with `/` for `\`, and no leading `./`.
pub(crate) fn with_slashes(path: &str) -> String {
    let path = path.replace('\\', "/");
    let trimmed = path.trim_start_matches("./");
    if trimmed.is_empty() { ".".into() } else { trimmed.into() }
}

/// `*` stops at `/`. A glob with no `/` matches the file name at any depth.
#[derive(Clone, Debug)]
pub(crate) struct PathGlob {
    matcher: GlobMatcher,
    by_name: bool,
    /// Whether it names a package too, as in `*aarch64.whl!pkg/_C.so`.
    is_nested: bool,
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
        globset::GlobSet::new([&built]).map_err(|_| "this glob is too large".to_owned())?;
        Ok(Self {
            matcher: built.compile_matcher(),
            by_name: !text.contains(['/', '\\']),
            is_nested: text.contains(NESTING),
        })
    }

    pub fn matches_path(&self, path: &str) -> bool {
        self.matcher.is_match(if self.by_name { file_name(path) } else { path })
    }

    pub fn matches(&self, place: &Place) -> bool {
        let in_package =
            |member: &String| self.matcher.is_match(format!("{}{NESTING}{member}", place.relative));
        place.paths().any(|path| self.matches_path(path))
            || self.is_nested && place.member.as_ref().is_some_and(in_package)
    }
}

pub(crate) fn is_excluded(place: &Place, exclude: &[PathGlob]) -> bool {
    exclude.iter().any(|glob| glob.matches(place))
}

#[cfg(test)]
mod tests {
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
}
