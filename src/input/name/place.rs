//! Where a file lies.

use std::fmt;

use crate::paths::with_slashes;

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

    /// The package itself if `name` is empty.
    pub fn inside(&self, name: &str) -> Self {
        if name.is_empty() {
            return self.clone();
        }
        let name = with_slashes(name);
        let member = match &self.member {
            Some(outer) => format!("{outer}{NESTING}{name}"),
            None => name,
        };
        Self { file: self.file.clone(), member: Some(member), relative: self.relative.clone() }
    }

    /// The archive directly around a member.
    pub fn around(&self) -> Self {
        let inner = self.member.as_ref().and_then(|member| member.rsplit_once(NESTING));
        Self { member: inner.map(|(archive, _)| archive.into()), ..self.clone() }
    }

    /// The archive or image that it is released in: the outermost distribution, whose parts can be
    /// archives too, or else the archive directly around it.
    pub fn package(&self) -> Option<Self> {
        let ends = self.member.as_ref()?.match_indices(NESTING).map(|(at, _)| at);
        let inner = ends.map(|end| self.member.as_ref().map(|member| member[..end].to_owned()));
        let mut around =
            [None].into_iter().chain(inner).map(|member| Self { member, ..self.clone() });
        Some(around.find(Self::is_distributed).unwrap_or_else(|| self.around()))
    }

    /// Whether it is named like what a package manager installs.
    pub fn is_distributed(&self) -> bool {
        self.has_distribution_name() || self.ends_in(&["rpm"])
    }

    /// The place whose `path` this is, in the folder `base`.
    pub fn at(base: &str, path: &str) -> Self {
        let (relative, member) = path
            .split_once(NESTING)
            .map_or((path, None), |(file, member)| (file, Some(member.into())));
        Self { file: format!("{base}{relative}"), member, relative: relative.into() }
    }

    /// The folder that it lies in, or its archive if it lies at the top of that.
    pub fn folder(&self) -> Self {
        let Some(member) = &self.member else {
            return Self::on_disk(self.file.rsplit_once('/').map_or(".", |(folder, _)| folder));
        };
        Self {
            member: member.rsplit_once(['/', NESTING]).map(|(folder, _)| folder.into()),
            ..self.clone()
        }
    }

    /// Whether it is `outer`, or a member of it at any depth.
    pub fn is_within(&self, outer: &Self) -> bool {
        let is_below = |start: &String| {
            let rest = self.member.as_deref().and_then(|member| member.strip_prefix(start));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(NESTING))
        };
        self.file == outer.file && outer.member.as_ref().is_none_or(is_below)
    }

    /// Its whole path from the folder that was searched.
    pub fn path(&self) -> String {
        match &self.member {
            Some(member) => format!("{}{NESTING}{member}", self.relative),
            None => self.relative.clone(),
        }
    }

    /// The shortest path that a reader would know the file by.
    pub fn short(&self) -> &str {
        self.member.as_deref().unwrap_or(&self.relative)
    }

    pub fn file_name(&self) -> &str {
        file_name(self.short())
    }

    /// The folder that was searched for this file, with its closing `/` unless it is empty.
    pub fn base(&self) -> &str {
        self.file.strip_suffix(&self.relative).unwrap_or_default()
    }

    /// Whether the file name has one of these endings, before any version as in `.so.1.2`.
    pub fn ends_in(&self, endings: &[&str]) -> bool {
        let Some((_, rest)) = self.file_name().split_once('.') else { return false };
        let ending = rest.rsplit('.').find(|part| part.parse::<u32>().is_err());
        ending.is_some_and(|ending| endings.iter().any(|known| ending.eq_ignore_ascii_case(known)))
    }

    pub fn has_binary_name(&self) -> bool {
        self.ends_in(&["so", "dll", "pyd", "exe", "o", "obj", "a", "lib", "fatbin", "cubin", "ptx"])
    }

    /// Such packages are releases even when they are only found in a folder.
    pub fn has_distribution_name(&self) -> bool {
        self.ends_in(&["whl", "conda", "deb", "nupkg"])
    }

    /// One of NVIDIA's own libraries, or an object in one.
    pub fn is_nvidias(&self) -> bool {
        self.paths().any(|path| crate::gpu::library::is_nvidias(file_name(path)))
    }

    pub fn has_package_name(&self) -> bool {
        self.has_distribution_name()
            || self.ends_in(&[
                "rpm", "zip", "jar", "tar", "tgz", "gz", "zst", "xz", "txz", "bz2", "7z",
            ])
    }

    /// The file's own paths, and those of every package around it.
    pub(super) fn paths(&self) -> impl Iterator<Item = &str> {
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
