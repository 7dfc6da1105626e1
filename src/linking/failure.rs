//! Why a file does not import, in the words that `check` and `support` share.

use super::file::File;
use crate::input::Place;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FailureKind {
    /// It imports a symbol that only nvcc's own output could define.
    NvccSymbol,
    Symbol,
    Library,
    Overwritten,
    BundledDriver,
    ShadowedDriver,
    /// It is not for the platform that its wheel's name gives.
    Platform,
    /// It is not for the release of CUDA that its wheel's name gives.
    Release,
}

pub(crate) struct Failure {
    pub kind: FailureKind,
    /// An index into the build's binaries.
    pub file: usize,
    pub place: Place,
    pub message: String,
    pub details: Vec<String>,
    pub cure: Option<String>,
    /// Tells it from the file's other failures of its kind, in every release.
    pub subject: String,
    /// Otherwise a warning.
    pub is_error: bool,
    /// Whether the import is sure to fail, so that the file serves no GPU.
    pub stops: bool,
    /// Whether another variant loads, or speaks for this one.
    pub is_excused: bool,
}

impl Failure {
    pub(super) fn new(kind: FailureKind, file: &File, is_certain: bool, message: String) -> Self {
        Self {
            kind,
            file: file.binary.index,
            place: file.binary.place.clone(),
            message,
            details: Vec::new(),
            cure: None,
            subject: String::new(),
            is_error: is_certain,
            stops: is_certain,
            is_excused: false,
        }
    }
}

impl File<'_> {
    /// Its package's name, or else its own.
    pub(super) fn subject(&self) -> &str {
        self.owner().map_or(self.binary.place.file_name(), |owner| &owner.name)
    }

    /// How to name it as the cause of another file's failure.
    pub(super) fn blamed_by(&self, other: &File) -> String {
        let place = &self.binary.place;
        match (self.owner(), &self.build.package(self.binary).archive) {
            _ if self.package == other.package => place.file_name().into(),
            (Some(owner), _) => format!("{} {}", owner.name, owner.version),
            (None, Some(archive)) if self.is_lent => {
                format!("{} in {}", place.file_name(), archive.file_name())
            }
            (None, _) => place.short().into(),
        }
    }
}
