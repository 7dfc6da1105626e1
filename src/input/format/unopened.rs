//! Files that may hold device code, and that we recognise but cannot open.

use crate::input::name::Place;

/// The file that marks a folder as a layout of container images.
pub(in crate::input) const LAYOUT_MARKER: &str = "oci-layout";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unopened {
    /// With the format's name, to follow "is".
    Package(&'static str),
    Empty,
    LfsPointer,
    DanglingLink,
    /// A link that became a file with its target's name in it.
    LinkAsText,
    AbsentPlatform,
}

/// What a file's name says that it is. Its bytes come first, but cannot show every case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::input) enum Named {
    Binary,
    Wheel,
    Lzma,
    /// Any other archive.
    Package,
    /// Documents share this format.
    Installer,
    /// Its mark lies far into the file.
    DiscImage,
    /// It has no mark.
    Brotli,
    LayoutMarker,
    Other,
}

impl Named {
    pub fn of(place: &Place) -> Self {
        match () {
            () if place.has_binary_name() => Self::Binary,
            () if place.ends_in(&["whl"]) => Self::Wheel,
            () if place.ends_in(&["lzma", "tlz"]) => Self::Lzma,
            () if place.has_package_name() => Self::Package,
            () if place.ends_in(&["msi"]) => Self::Installer,
            () if place.ends_in(&["iso"]) => Self::DiscImage,
            () if place.file_name().ends_with(".tar.br") => Self::Brotli,
            () if place.file_name() == LAYOUT_MARKER => Self::LayoutMarker,
            () => Self::Other,
        }
    }

    /// Whether something should be there that may hold device code.
    pub fn is_artifact(self) -> bool {
        matches!(self, Self::Binary | Self::Wheel | Self::Lzma | Self::Package)
    }
}

/// Whether a whole file is only the path of a library.
fn is_link_text(head: &[u8]) -> bool {
    let is_path =
        head.len() < 256 && head.iter().all(u8::is_ascii_graphic) && !head.contains(&b'(');
    is_path && Place::on_disk(&String::from_utf8_lossy(head)).has_binary_name()
}

impl Unopened {
    /// `head` starts a file of no format that we read.
    pub(in crate::input) fn of(head: &[u8], named: Named) -> Option<Self> {
        match named {
            _ if head.is_empty() => named.is_artifact().then_some(Self::Empty),
            _ if head.starts_with(b"version https://git-lfs") => {
                named.is_artifact().then_some(Self::LfsPointer)
            }
            Named::Binary if is_link_text(head) => Some(Self::LinkAsText),
            Named::Installer => Some(Self::Package("a Windows installer")),
            Named::DiscImage => Some(Self::Package("a disc image")),
            Named::Brotli => Some(Self::Package("compressed with Brotli")),
            Named::LayoutMarker => {
                Some(Self::Package("the mark of a container image that is not read as one here"))
            }
            // No script has a NUL in its text.
            _ if head.starts_with(b"#!") && head.contains(&0) => {
                Some(Self::Package("a self-extracting script"))
            }
            _ => None,
        }
    }

    /// An AppImage is a small program, followed by a file system that holds the real one.
    pub(in crate::input) fn of_program(head: &[u8]) -> Option<Self> {
        let is_app_image =
            head.starts_with(b"\x7fELF") && matches!(head.get(8..11), Some(b"AI\x01" | b"AI\x02"));
        is_app_image.then_some(Self::Package("an AppImage"))
    }

    /// Whether `head` is a script's, and a payload may yet follow.
    pub(in crate::input) fn is_undecided(head: &[u8]) -> bool {
        head.starts_with(b"#!") && !head.contains(&0)
    }

    /// To follow "is".
    pub fn description(self) -> &'static str {
        match self {
            Self::Package(format) => format,
            Self::Empty => "empty",
            Self::LfsPointer => "a Git LFS pointer",
            Self::DanglingLink => "a link to a file that is not there",
            Self::LinkAsText => "a link that was stored as a line of text, which cannot be loaded",
            Self::AbsentPlatform => "a platform that the image lists and `docker save` left out",
        }
    }

    pub fn cure(self) -> &'static str {
        match self {
            Self::Package(_) => "unpack it and check the folder, or leave it out with `exclude`",
            Self::Empty => "look for a build, copy or download that failed without saying so",
            Self::LfsPointer => "run `git lfs pull`, or set `lfs: true` on the checkout step",
            Self::LinkAsText => {
                "a wheel cannot hold links, so ship the library under the name that is loaded"
            }
            Self::AbsentPlatform => {
                "save every platform with `skopeo copy --all`, or leave it out with `exclude`"
            }
            Self::DanglingLink => {
                "copy the file that it points to as well, or leave it out with `exclude`"
            }
        }
    }
}
