//! The files in which packages say what they are called and what they hold.

use std::io::Read;

use serde::Deserialize;

use super::Owner;
use crate::input::name::NESTING;

/// torch's `RECORD` is 1.3 MB, and its record in `conda-meta` ten times that.
const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::input) enum MetadataKind {
    /// `METADATA` or `PKG-INFO`.
    PythonName,
    /// `RECORD`.
    PythonRecord,
    /// `installed-files.txt`.
    EggFiles,
    /// `info/index.json`.
    CondaIndex,
    /// A package's file in `conda-meta`.
    CondaRecord,
    DebianControl,
    DpkgStatus,
    DpkgList,
    /// What an image with no dpkg in it has in place of a list.
    DpkgSums,
    /// No file of its own, but the start of the package.
    RpmHeader,
    /// `ld.so.conf`, and the files that it usually includes.
    LoaderConfig,
}

/// What one such file says.
#[derive(Clone)]
pub(in crate::input) struct Metadata {
    pub kind: MetadataKind,
    pub owners: Vec<Owner>,
    /// One path a line, as the file has them.
    pub files: String,
    pub libraries: Vec<RecordedLibrary>,
}

/// A shared library, as a `RECORD` has it.
#[derive(Clone)]
pub(in crate::input) struct RecordedLibrary {
    pub path: String,
    pub hash: String,
    pub bytes: Option<u64>,
}

#[derive(Deserialize)]
struct CondaPackage {
    name: String,
    version: String,
    #[serde(default)]
    files: Vec<String>,
}

impl MetadataKind {
    pub fn of(path: &str) -> Option<Self> {
        let mut parts = path.rsplit(['/', NESTING]);
        let [name, folder, above] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let is_egg = folder.ends_with(".egg-info") || folder == "EGG-INFO";
        let is_control = folder == "DEBIAN" || folder.starts_with("control.tar");
        Some(match (above, folder, name) {
            (_, _, "METADATA") if folder.ends_with(".dist-info") => Self::PythonName,
            (_, _, "RECORD") if folder.ends_with(".dist-info") => Self::PythonRecord,
            (_, _, "PKG-INFO") if is_egg => Self::PythonName,
            (_, _, "installed-files.txt") if is_egg => Self::EggFiles,
            (_, "info", "index.json") => Self::CondaIndex,
            (_, "conda-meta", _) if name.ends_with(".json") => Self::CondaRecord,
            (_, _, "control") if is_control => Self::DebianControl,
            ("dpkg", "status.d", _) if name.ends_with(".md5sums") => Self::DpkgSums,
            ("lib", "dpkg", "status") | ("dpkg", "status.d", _) => Self::DpkgStatus,
            ("dpkg", "info", _) if name.ends_with(".list") => Self::DpkgList,
            (_, "etc", "ld.so.conf") | (_, "ld.so.conf.d", _) => Self::LoaderConfig,
            _ => return None,
        })
    }

    /// `None` for a file that is damaged or too large.
    pub fn read(self, stream: impl Read) -> Option<Metadata> {
        let bytes = crate::files::read_capped(stream, MAX_FILE_BYTES, "metadata").ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let Metadata { mut owners, mut files, mut libraries, .. } = Metadata::empty(self);
        let mut list = |path: &str| files.extend([path, "\n"]);
        match self {
            Self::PythonName => owners.extend(paragraph(&mut text.lines(), "Name")),
            Self::DebianControl | Self::DpkgStatus => {
                let mut lines = text.lines().peekable();
                while lines.peek().is_some() {
                    owners.extend(paragraph(&mut lines, "Package"));
                }
            }
            Self::PythonRecord => {
                let mut rows = csv::ReaderBuilder::new();
                let mut rows = rows.has_headers(false).flexible(true).from_reader(text.as_bytes());
                let mut row = csv::StringRecord::new();
                while rows.read_record(&mut row).ok()? {
                    let path = row.get(0)?;
                    let hash = row.get(1).unwrap_or_default();
                    list(path);
                    let may_be_library = [".so", ".dll", ".pyd"].iter().any(|it| path.contains(it));
                    if may_be_library && !hash.is_empty() {
                        let bytes = row.get(2).and_then(|bytes| bytes.parse().ok());
                        libraries.push(RecordedLibrary {
                            path: path.into(),
                            hash: hash.into(),
                            bytes,
                        });
                    }
                }
            }
            Self::EggFiles | Self::DpkgList | Self::LoaderConfig => text.lines().for_each(list),
            Self::DpkgSums => {
                for row in text.lines().filter_map(|line| line.split_once("  ")) {
                    list(row.1);
                }
            }
            Self::RpmHeader => return None,
            Self::CondaIndex | Self::CondaRecord => {
                let package: CondaPackage = serde_json::from_str(&text).ok()?;
                for path in package.files.iter() {
                    list(path);
                }
                owners.extend(Owner::new(&package.name, &package.version));
            }
        }
        Some(Metadata { kind: self, owners, files, libraries })
    }
}

impl Metadata {
    pub fn empty(kind: MetadataKind) -> Self {
        Self { kind, owners: Vec::new(), files: String::new(), libraries: Vec::new() }
    }

    /// About the memory that it takes once its paths are joined to one of `base_bytes`.
    pub fn cost(&self, base_bytes: usize) -> u64 {
        let owner_bytes = self.owners.iter().map(|owner| owner.name.len() + owner.version.len());
        let items = 1 + self.owners.len() + self.files.lines().count();
        let library_bytes = self.libraries.iter().map(|it| it.path.len() + it.hash.len() + 96);
        (self.files.len()
            + library_bytes.sum::<usize>()
            + owner_bytes.sum::<usize>()
            + items * (base_bytes + 32)) as u64
    }
}

/// Takes `Key: value` lines up to an empty one.
fn paragraph<'a>(lines: &mut impl Iterator<Item = &'a str>, name_key: &str) -> Option<Owner> {
    let mut name = None;
    let mut version = None;
    for line in lines.take_while(|line| !line.is_empty()) {
        match line.split_once(':') {
            Some((key, value)) if key.eq_ignore_ascii_case(name_key) => name = name.or(Some(value)),
            Some((key, value)) if key.eq_ignore_ascii_case("Version") => {
                version = version.or(Some(value));
            }
            _ => {}
        }
    }
    Owner::new(name?, version?)
}
