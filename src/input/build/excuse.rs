//! Root file systems and environments hold much that nobody means to ship.

use crate::fault::{Cause, Fault};
use crate::input::format::Unopened;
use crate::input::name::{NESTING, Place};

/// What lies in these is input to a test, whatever it is called.
const DATA_FOLDERS: [&str; 4] = ["testdata", "test_data", "test-data", "fixtures"];

/// These can also hold programs and libraries that are meant to run.
const TEST_FOLDERS: [&str; 3] = ["test", "tests", "testsuite"];

/// A container runtime mounts the machine's driver over these names, or beside them.
const DRIVER_LIBRARIES: [&str; 8] = [
    "libcuda.",
    "libcudadebugger.",
    "libnvidia-",
    "libnvcuvid.",
    "libnvoptix.",
    "libvdpau_nvidia.",
    "libEGL_nvidia.",
    "libGLX_nvidia.",
];

/// Why a file that could not be judged is no finding.
pub(super) enum Excuse {
    /// It is test data, whose purpose is often to be damaged.
    Sample,
    /// Slim images delete manuals and sources, and leave the links to them.
    NoLoss,
}

/// A file in an installation.
pub(super) struct Installed<'a> {
    pub place: &'a Place,
    /// Where in its path the part below the installation's top starts.
    pub below: usize,
}

impl Installed<'_> {
    /// A fault of this machine, or a limit, says nothing about the file.
    pub fn excuse_for_fault(&self, fault: &Fault) -> Option<Excuse> {
        let is_its_own = matches!(fault.cause, Cause::Damage | Cause::Unsupported);
        (is_its_own && self.is_sample()).then_some(Excuse::Sample)
    }

    pub fn excuse_for(&self, why: Unopened) -> Option<Excuse> {
        let is_drivers =
            DRIVER_LIBRARIES.iter().any(|start| self.place.file_name().starts_with(start));
        match why {
            Unopened::DanglingLink | Unopened::Empty if is_drivers || !self.is_shipped() => {
                Some(Excuse::NoLoss)
            }
            Unopened::Empty if self.is_in(&TEST_FOLDERS) => Some(Excuse::Sample),
            _ => self.is_sample().then_some(Excuse::Sample),
        }
    }

    fn is_shipped(&self) -> bool {
        self.place.has_binary_name() || self.place.has_distribution_name()
    }

    fn is_sample(&self) -> bool {
        self.is_in(&DATA_FOLDERS) || !self.is_shipped() && self.is_in(&TEST_FOLDERS)
    }

    fn is_in(&self, names: &[&str]) -> bool {
        let whole = self.place.path();
        let path = whole.get(self.below..).unwrap_or_default();
        // A user can be called anything.
        let path = path
            .strip_prefix("home/")
            .map_or(path, |rest| rest.split_once('/').map_or("", |it| it.1));
        let parts = path.split_inclusive(['/', NESTING]);
        parts.filter_map(|part| part.strip_suffix('/')).any(|folder| names.contains(&folder))
    }
}
